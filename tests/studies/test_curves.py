"""Curves add only what they may, test on the same texts throughout, and say what they lack."""

import numpy as np
import pandas as pd
import pytest

import chasm
from chasm.probes.curves import budget_of, draw_topics
from chasm.results.conditions import open_results
from chasm.studies.curves_gains import breadth_figure, curve_findings, curve_table, label_figure
from examples import planted
from fixtures.toy import as_corpus, hashed_words, toy_table


def units_of(folder, **where):
    return [(c, unit) for c in open_results(folder).where(**where) for unit in c.units]


@pytest.fixture(scope="module")
def traced(tmp_path_factory):
    """Nine shifted topics, in which every text comes a second time in capitals."""
    vectors, labels, topics = planted("shift", seed=0, n_topics=9, size=75)
    vectors[:, :8] += 0.5 * labels[:, None]  # enough to be learnt from 25 different texts
    table, model = as_corpus(vectors, labels, topics)
    table = pd.concat([table, table.assign(text=table["text"].str.upper())], ignore_index=True)
    out = tmp_path_factory.mktemp("curves")
    return table, chasm.run(table, model=model, experiment="curves", seed=[0, 1], out=out), out


@pytest.mark.slow
def test_no_text_is_both_added_and_tested(traced):
    table, _, out = traced
    texts, tested = table["text"].str.lower(), {}
    for c, unit in units_of(out):
        if (count := unit["target_labels"]) is not None:
            test = c.table(unit)["instance"]
            assert set(texts[unit["added"]]).isdisjoint(texts[test])
            assert table["topic"][unit["added"]].value_counts().tolist() == [count] * 3 * bool(
                count
            )
            assert tested.setdefault(unit["fold"], set(test)) == set(test)
    assert 9 * 95 < sum(map(len, tested.values())) <= 9 * 100  # less a few near copies


def test_the_points_and_their_train_sets(traced):
    _, summary, out = traced
    assert summary["target_labels"].dropna().tolist() == [0, 5, 10, 20, 50]
    assert summary["chosen_labels"].dropna().tolist() == [0, 5, 10, 20, 50]
    topics, texts = (summary.dropna(subset=n) for n in ("train_topic_count", "train_percent"))
    assert topics["train_topic_count"].tolist() == [2, 4] and set(topics["train_texts"]) == {300}
    assert np.allclose(texts["train_texts"] / texts["train_percent"], 7.5, rtol=0.02)
    draws = {
        tuple(u["added"])
        for _, u in units_of(out, target_labels=5, remedy="none")
        if u["fold"] == 0
    }
    assert len(draws) == 3
    assert set(chasm.load_results(out)["train_topic_count"].dropna()) == {2, 4}


def test_labels_of_a_shifted_topic_help_and_the_advice_says_so(traced):
    _, summary, out = traced
    assert summary.query("target_labels == 50")["fixed_low"].item() > 0
    *_, most, breadth = curve_findings(results := open_results(out))
    assert (most.verdict, most.facts["labels"], breadth.kind.name) == ("helped", 50, "breadth")
    assert len(label_figure(results).axes) == 1 and len(breadth_figure(results).axes) == 2


def test_a_stopped_run_shows_what_it_has(traced):
    *_, out = traced
    keys = [
        u["key"] for _, u in units_of(out) if u["target_labels"] != 0 and u["train_share"] != 0.25
    ]
    results = open_results(out, keys)
    assert len(curve_table(results)) == 4 + 4 + 2 + 3
    assert next(curve_findings(results)).verdict == "no curve"


@pytest.mark.slow
def test_no_label_of_a_test_topic_moves_a_choice(tmp_path):
    table, model = as_corpus(*planted("shift", seed=1, n_topics=7, size=130))

    def run(name, flipped):
        corpus = table.assign(label=table["label"].mask(flipped, 1 - table["label"]))
        own = {"test_topic": [5, 6], "dev_topic": 4, "folds": 2, "out": tmp_path / name}
        chasm.run(corpus, model=model, experiment="curves", seed=0, **own)
        found = [(c, u) for c, u in units_of(tmp_path / name) if u["setup"] == "cross"]
        found.sort(key=lambda pair: (str(pair[0].columns), pair[1]["fold"], pair[1]["seed"]))
        choices = [(u["history"], u.get("added")) for _, u in found]
        return choices, pd.concat([c.table(u)["p_1"] for c, u in found])

    choices, probabilities = run("before", np.zeros(len(table), bool))
    added = table.index.isin([row for _, rows in choices for row in rows or ()])
    assert added.any() and run("all", table["topic"] >= 5)[0] == choices
    assert run("tested", (table["topic"] >= 5) & ~added)[1].equals(probabilities)


def test_a_small_corpus_names_the_points_that_it_lacks(tmp_path, caplog):
    table = toy_table().groupby("topic").head(18)
    summary = chasm.run(table, model=hashed_words, experiment="curves", seed=0, out=tmp_path)
    assert summary["target_labels"].dropna().tolist() == [0, 5]
    assert summary["train_topic_count"].isna().all()
    stored = " ".join(open_results(tmp_path).conditions[0]["notes"])
    for words in (
        "leaves out 10, 20, 50 and 100 labels",
        "needs 4 train topics",
        "out 1/8 and 1/4",
    ):
        assert words in caplog.text and words in stored


@pytest.mark.slow
def test_a_group_is_never_both_added_and_tested(tmp_path):
    table = toy_table().assign(author=lambda t: t["topic"] + (t.index % 7).astype(str))
    own = {"group_column": "author", "seed": 0, "out": tmp_path}
    chasm.run(table, model=hashed_words, experiment="curves", **own)
    for c, unit in (found := units_of(tmp_path, target_labels=10)):
        added, tested = table["author"][unit["added"]], table["author"][c.table(unit)["instance"]]
        assert len(added) and set(added).isdisjoint(tested)
    assert found


@pytest.mark.parametrize("seed", range(5))
def test_uneven_topics_fill_the_same_budget(seed):
    topics = np.repeat(np.arange(9), [3, 5, 8, 20, 30, 31, 90, 200, 400])
    train = np.arange(len(topics))
    for count in (2, 4, 8):
        drawn = draw_topics(train, topics, count, seed)
        assert len(set(drawn)) == budget_of(train, topics) and len(set(topics[drawn])) == count
