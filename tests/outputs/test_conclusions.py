"""A run says what it shows, and nothing that it does not."""

import shlex

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

import chasm
from chasm.commands.cli import make_parser
from chasm.commands.endings import ending
from chasm.outputs.cautions import mendings
from chasm.outputs.wording import holds_elsewhere
from chasm.reports.claims import findings_table
from chasm.reports.first_page import sections
from chasm.results.conditions import Condition, open_results
from chasm.studies import probing_gaps as gaps
from chasm.studies.transfer import topic_alone_table
from fixtures.findings import found_in
from fixtures.tiny import save_tiny
from fixtures.toy import hashed_words, hinted_table, one_hot, toy_table

OVERALL = "topic.isna() and subset == 'all' and metric == 'macro_f1'"
STANCE = {"task": "stance", "seed": 0}


@pytest.fixture(scope="module")
def erased(tmp_path_factory):
    out = tmp_path_factory.mktemp("erased")
    chasm.run(toy_table(), model=hashed_words, experiment="amnesic", out=out, **STANCE)
    return out


def rerun(command):
    flags = vars(make_parser().parse_args(shlex.split(command)[1:]))
    names = ("models", "experiments", "tasks", "seeds", "recipe", "out")
    return chasm.run(flags["source"], **{name: flags.get(name) for name in names})


@pytest.mark.slow
def test_an_undertrained_probe_is_marked_gives_no_verdict_and_its_command_mends_it(tmp_path):
    hinted_table().to_csv(corpus := tmp_path / "my corpus.csv", index=False)
    vectors = tmp_path / "hints.txt"
    vectors.write_text("\n".join(f"hint{i} {i == 0:d} {i == 1:d} {i == 2:d}" for i in range(3)))
    out = tmp_path / "out"
    settings = STANCE | {"model": f"glove:{vectors}", "recipe": "standard", "out": out}
    (row,) = chasm.run(corpus, **settings).itertuples()
    assert row.undertrained and row.cross < 70
    assert chasm.gaps(out)["undertrained"].all() and chasm.load_results(out)["undertrained"].all()

    results = open_results(out)
    assert gaps.gap_table(results)["undertrained"].all()
    assert findings_table(results)["verdict"].iloc[0] == "undertrained"
    assert [found.verdict for found in found_in(out)] == ["undertrained"]

    (mended,) = rerun(ending(["probing"], results).next).itertuples()
    assert not mended.undertrained and mended.cross == pytest.approx(85, abs=2)


@pytest.mark.parametrize("eraser", ["none", "inlp", "random-inlp", "leace"])
def test_erasure_has_no_verdict_if_a_probe_that_it_compares_is_undertrained(
    eraser, erased, monkeypatch
):
    monkeypatch.setattr(Condition, "undertrained", property(lambda c: c["eraser"] == eraser))
    assert (found_in(erased, "amnesic")[0].verdict == "undertrained") == (eraser != "leace")


@pytest.mark.slow
def test_a_tuning_that_has_not_learnt_reverses_no_finding(tmp_path):
    out, model = tmp_path / "out", save_tiny("bert", tmp_path / "tiny")
    settings = {"experiment": "finetune", "epochs": 1, "learning_rate": 1e-7, "recipe": "converged"}
    table = chasm.run(toy_table(), model=model, out=out, **settings, **STANCE)
    assert table.set_index("encoder")["undertrained"].to_dict() == {
        "pretrained": False,
        "tuned": True,
    }
    results = open_results(out)
    raises = findings_table(results).loc["W 6", "Fine-tuning raises stance"]
    assert raises["value"] < 0 and raises["verdict"] == "undertrained"
    (mending,) = mendings(results)
    assert (mending.verdict, mending.next.changes["epochs"]) == ("tuning", 2)


def test_the_code_of_a_converged_probe_does_not_depend_on_the_scale(tmp_path):
    def faint(texts, spans):
        return one_hot(texts, spans) / 1000

    settings = {"experiment": "mdl", "recipe": "converged", "out": tmp_path}
    chasm.run(hinted_table(600), model=[one_hot, faint], **settings, **STANCE)
    ratios = chasm.gaps(tmp_path).query("metric == 'compression'")["cross"]
    assert ratios.min() > 1.2 and ratios.min() == pytest.approx(ratios.max(), abs=0.01)


def test_a_score_at_chance_gets_a_warning_and_no_verdict(tmp_path, caplog):
    table = hinted_table(right=1 / 3)
    (row,) = chasm.run(
        table, model=one_hot, recipe="converged", out=tmp_path, **STANCE
    ).itertuples()
    assert row.chance == pytest.approx(100 / 3) and "no better than chance" in caplog.text
    assert [(f.verdict, f.settled) for f in found_in(tmp_path)] == [("at chance", False)]
    figure = gaps.score_figure(open_results(tmp_path))
    assert "Chance" in [text.get_text() for text in figure.legends[0].texts]


def leaning_table(shares, per_topic=200):
    """No word tells the label, and each topic has its own share of `pro`."""
    rows = [
        (f"text{topic}x{i} hint0", f"t{topic}", "pro" if i < share * per_topic else "con")
        for topic, share in enumerate(shares)
        for i in range(per_topic)
    ]
    return pd.DataFrame(rows, columns=["text", "topic", "label"])


def test_the_majority_class_gets_no_credit_for_folds_that_chose_differently(tmp_path):
    table = leaning_table([0.52, 0.48, 0.51, 0.49, 0.53, 0.47])
    chasm.run(table, model=one_hot, experiment="controls", out=tmp_path, **STANCE)
    predictions = chasm.load_predictions(tmp_path, encoder="majority", setup="cross")
    assert f1_score(predictions["gold"], predictions["predicted"], average="macro") > 0.42
    (row,) = chasm.gaps(tmp_path).query(f"encoder == 'majority' and {OVERALL}").itertuples()
    assert row.cross == pytest.approx(33, abs=1)


def test_topic_alone_shows_what_needs_no_text(tmp_path):
    chasm.run(leaning_table([0.9, 0.1] * 3), model=one_hot, out=tmp_path, **STANCE)
    (row,) = topic_alone_table(open_results(tmp_path)).to_dict("records")
    assert row["topic alone, in"] == pytest.approx(90, abs=1) and row["topic alone, cross"] < 50


@pytest.fixture(scope="module")
def lopsided(tmp_path_factory):
    """In one topic the hints mean the opposite. So they do in another, of only four texts."""
    table, out = hinted_table(right=0.95, classes="ab"), tmp_path_factory.mktemp("lopsided")
    table.loc[:3, ["topic", "label"]] = [
        ["tiny", "ba"[int(text[-1])]] for text in table["text"][:4]
    ]
    odd = table["topic"] == "t1"
    table.loc[odd, "label"] = table["label"].map({"a": "b", "b": "a"})

    def hint_by_topic(texts, spans):
        topics = table.set_index("text")["topic"].astype("category").cat.codes
        signs = np.array([2 * int(texts[i][-1]) - 1 for i, _, _ in spans])
        own = np.eye(6)[topics[[texts[i] for i, _, _ in spans]]]
        return np.column_stack([signs, own * signs[:, None]])

    chasm.run(table, model=hint_by_topic, recipe="converged", out=out, **STANCE)
    return out


def test_a_gap_on_these_topics_is_not_claimed_for_others(lopsided):
    rows = chasm.gaps(lopsided).query("subset == 'all' and metric == 'macro_f1'")
    (row,) = rows.query("topic.isna()").itertuples()
    assert row.fixed_high < 0 < row.high
    assert (row.topics_lower, row.topics) == ((rows["gap"][rows["topic"].notna()] < 0).sum(), 6)
    (found,) = found_in(lopsided, kind="gap")
    assert found.verdict == "lower" and not holds_elsewhere(found)
    assert (found.value, found.high) == pytest.approx((row.gap, row.high))
    assert (found.facts["topics_lower"], found.facts["topics"]) == (row.topics_lower, 6)


def test_a_topic_needs_30_texts_for_a_headline_and_100_for_an_interval(lopsided):
    by_topic = (
        chasm.gaps(lopsided).query("subset == 'all' and metric == 'macro_f1'").set_index("topic")
    )
    assert by_topic["gap"]["tiny"] < -30 and np.isnan(by_topic["fixed_low"]["tiny"])
    assert by_topic["fixed_high"]["t1"] < 0 and np.isnan(by_topic["low"]["t1"])
    named = gaps.topic_means(gaps.topic_table(open_results(lopsided)))
    assert "tiny" not in set(named["topic"]) and named["topic"][0] == "t1"


def test_one_test_topic_has_the_fixed_interval(tmp_path):
    settings = {"recipe": "converged", "test_topic": "t0", "out": tmp_path}
    (row,) = chasm.run(hinted_table(), model=one_hot, **settings, **STANCE).itertuples()
    assert np.isnan(row.low) and row.fixed_low <= row.gap <= row.fixed_high


@pytest.mark.slow
def test_a_comparison_has_both_intervals(toy_results):
    row = chasm.compare(toy_results, "hashed_words", "narrow").query("label.isna()").iloc[0]
    assert row["fixed_low"] < row["difference"] < row["fixed_high"] != row["high"]


def test_an_edited_corpus_is_named_by_date_and_the_newest_is_reported(tmp_path):
    table, settings = toy_table(), {"model": hashed_words, "out": tmp_path} | STANCE
    chasm.run(table, **settings)
    table.loc[::3, "label"] = "none"
    newest = chasm.run(table, **settings)
    both = chasm.gaps(tmp_path).query(OVERALL)
    assert len(both) == 2 and both["corpus_version"].str.match(r"20\d\d-\d\d-\d\d ").all()
    assert gaps.gap_table(open_results(tmp_path))["gap"].tolist() == pytest.approx(newest["gap"])
    cautions = sections(open_results(tmp_path))["Before you quote this"]
    assert any("several versions of" in each.text for each in cautions)
