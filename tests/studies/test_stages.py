"""On a study's own fold, the public calls give that study's numbers."""

import ast
import runpy

import numpy as np
import pandas as pd
import pytest

import chasm
from chasm.data.annotations import annotate, find_pipeline
from chasm.results.conditions import open_results
from fixtures.pages import ROOT, prose, snippets
from fixtures.tiny import save_tiny
from fixtures.toy import noisy_table

TABLE = noisy_table().drop(columns="set")
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture(scope="module", params=["converged", "standard"])
def study(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stages")
    model, recipe = save_tiny("bert", folder / "bert"), request.param
    settings = {"task": "stance", "seed": 1, "experiment": ["mdl", "amnesic"]}
    chasm.run(TABLE, model=model, recipe=recipe, out=folder / "out", **settings)
    return model, recipe, open_results(folder / "out")


def stored(results, **wanted):
    """The table, the description and the instances of the first Cross-Topic fold."""
    (condition,) = results.where(**wanted)
    (unit,) = (u for u in condition.units if (u["setup"], u["fold"]) == ("cross", 0))
    return condition.table(unit), unit, condition.instances


def parts(X, instances):
    roles = (instances["cross_0"] == role for role in ("train", "dev", "test"))
    return [(X[own], instances["label"][own].astype("str")) for own in roles]


@pytest.mark.slow
def test_a_probe(study):
    model, recipe, results = study
    table, _, instances = stored(results, experiment="probing")
    train, dev, test = parts(chasm.encode(model, TABLE["text"]), instances)
    probe = chasm.Probe(recipe, random_state=1).fit(*train, dev=dev)
    assert np.allclose(probe.predict_proba(test[0]), table.filter(like="p_"), atol=2e-3)
    assert probe.predict(test[0]).tolist() == table["predicted"].tolist()


def test_the_online_code(study):
    model, recipe, results = study
    table, _, instances = stored(results, experiment="mdl")
    train, dev, _ = parts(chasm.encode(model, TABLE["text"]), instances)
    topics = instances["topic"][instances["cross_0"] == "train"]
    code = chasm.online_code(*train, dev=dev, topics=topics, recipe=recipe, seed=1)
    pd.testing.assert_frame_equal(code.blocks, table, rtol=1e-3)


def test_log_odds_and_the_erasers(study):
    model, recipe, results = study
    table, unit, instances = stored(results, eraser="inlp")
    store, texts = results.conditions[0].store, TABLE["text"].tolist()

    tokens = annotate(texts, find_pipeline("en_core_web_sm")).query("pos != 'PUNCT'")
    cut = [
        [texts[t.row][t.start : t.end] for t in own.itertuples()]
        for _, own in tokens.groupby("row")
    ]
    words = chasm.log_odds(cut, TABLE["topic"])
    pd.testing.assert_frame_equal(words, store.table("bins", unit["bins"]))

    known = store.table("instances", unit["fitted_on"]).query(
        "cross_0 == 'train' and label != 'PUNCT'"
    )
    vectors = chasm.encode(model, texts, known[["row", "start", "end"]])
    bins = known["form"].astype("str").map(words.set_index("word")["bin"]).astype("str")
    inlp = chasm.INLP().fit(vectors, bins, groups=TABLE["text"][known["row"]])
    assert inlp.rank_ == unit["erasure"]["rank"] > 0
    assert inlp.accuracies_ == pytest.approx(unit["erasure"]["rounds"])
    assert (
        chasm.LEACE().fit(vectors, bins).rank_
        == stored(results, eraser="leace")[1]["erasure"]["rank"]
    )

    train, dev, test = parts(inlp.transform(chasm.encode(model, texts)), instances)
    probe = chasm.Probe(recipe, random_state=1).fit(*train, dev=dev)
    assert np.allclose(probe.predict_proba(test[0]), table.filter(like="p_"), atol=5e-3)


@pytest.mark.slow
def test_the_readmes_script_is_short_and_runs(tmp_path, monkeypatch, capsys):
    (script,) = (code for _, code in snippets(prose(ROOT / "nbs/index.ipynb")) if "INLP" in code)
    imports = [
        node.names[0].name for node in ast.parse(script).body if isinstance(node, ast.Import)
    ]
    assert len(script.splitlines()) <= 20 and imports == ["pandas", "chasm"]
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("corpus.csv", index=False)
    (tmp_path / "script.py").write_text(script)
    runpy.run_path("script.py")
    plain, compression, erased = map(float, capsys.readouterr().out.splitlines()[-3:])
    assert plain > 0.5 and compression > 0 and 0 <= erased <= 1
