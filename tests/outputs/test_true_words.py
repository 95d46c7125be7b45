"""An answer says nothing that is false of this corpus."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.pipeline import make_pipeline

import chasm
from chasm.commands.endings import ending
from chasm.outputs.headings import readable
from chasm.results.conditions import open_results
from chasm.studies.experiment import experiment_called
from fixtures.findings import found_in
from fixtures.toy import hinted_table, one_hot


def shown(experiment, name, folder):
    own = experiment_called(experiment)
    (output,) = (each for each in [*own.outputs, *own.first_page] if each.name == name)
    return output, output.made(open_results(folder))


def test_classes_that_were_not_in_train_are_the_cause(tmp_path):
    table = hinted_table(600, topics=6).assign(label=[*"aabbcc"] * 100)
    table["text"] = [f"text{n} hint{n % 6 // 2}" for n in table.index]
    table["topic"] = table["topic"].replace({"t1": "t3", "t3": "t4", "t4": "t2", "t2": "t1"})
    assert chasm.run(table, model=one_hot, out=tmp_path)["cross"].item() == 0
    (why,) = found_in(tmp_path, kind="why")
    assert (why.verdict, why.facts) == ("unlearnt", {"unlearnt": 100})


def test_a_narrow_interval_round_zero_bounds_the_loss(tmp_path):
    chasm.run(hinted_table(right=0.9), model=one_hot, out=tmp_path)
    (gap,) = found_in(tmp_path)
    assert gap.verdict == "slight" and gap.settled and gap.fixed_low > -0.1
    assert "lacks some classes" not in shown("probing", "topic-plot", tmp_path)[0].caption


@pytest.fixture(scope="module")
def ranked(tmp_path_factory):
    folder, table = tmp_path_factory.mktemp("ranked"), hinted_table(600, classes="ab")
    wrong = table["label"].map({"a": "b", "b": "a"}).mask(table.index % 7 == 0, table["label"])
    wrong.rename("predicted").to_csv(folder / "wrong.csv", index_label="row")
    models = {"right": one_hot, "wrong": f"predictions:{folder / 'wrong.csv'}"}
    return folder / "out", chasm.run(table, experiment="systems", model=models, out=folder / "out")


def test_below_chance_is_not_at_chance_and_a_baseline_is_neither(ranked):
    table = readable(shown("systems", "leaderboard-full", ranked[0])[1])
    assert table["Note"]["wrong"] == "below chance" and "no" not in set(table.loc["topic alone"])


def test_plus_or_minus_means_the_same_in_the_terminal_and_in_a_report(ranked):
    screen = ending(["systems"], open_results(ranked[0]))
    report = readable(shown("systems", "leaderboard", ranked[0])[1])
    best = ranked[1].iloc[0]
    margins = f"± {best['fixed_high'] - best['cross']:.1f} (± {best['high'] - best['cross']:.1f})"
    assert screen.table["Cross-Topic"]["right"] == report["Cross-Topic"]["right"]
    assert report["Cross-Topic"]["right"].endswith(margins)


@pytest.mark.parametrize("eraser", [chasm.LEACE, chasm.INLP])
def test_a_pipeline_erases_the_concept_and_never_the_label_in_silence(eraser):
    rng = np.random.default_rng(0)
    y, topics = rng.integers(2, size=(2, 600))
    X = pd.DataFrame(rng.normal(size=(600, 6)) + 4 * np.eye(6)[y] + 4 * np.eye(6)[2 + topics])
    pipeline = make_pipeline(eraser(), chasm.Probe())
    pipeline.fit(X, y, **{f"{eraser.__name__.lower()}__concept": topics})
    erased = pipeline[0].transform(X)
    assert (
        pipeline.score(X, y) > 0.95
        and chasm.Probe().fit(erased, topics).score(erased, topics) < 0.65
    )
    with sklearn.config_context(enable_metadata_routing=True):
        assert pipeline.fit(X, y, concept=topics).score(X, y) > 0.95
    with pytest.warns(UserWarning, match="y itself is erased"):
        pipeline.fit(X, y)
