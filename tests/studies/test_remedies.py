"""Remedies undo what was planted, never read a test label, and are not recommended by luck."""

import numpy as np
import pandas as pd
import pytest

import chasm
from chasm.data.copies import blocks_of
from chasm.data.folds import Split, draw_folds, plan_topics
from chasm.outputs.gains import gain_of, gain_verdict
from chasm.probes.linear import Problem, dev_scores
from chasm.probes.remedies import REMEDIES, aligned, fit_remedied
from chasm.reports import pages, writing
from chasm.results.conditions import open_results
from chasm.scoring.baselines import at_chance
from chasm.scoring.scores import tally_of
from examples import planted
from fixtures.findings import found_in
from fixtures.toy import as_corpus, hashed_words, toy_table

TRAIN, DEV, TEST = np.split(np.arange(2400), [1200, 1600])


def macro_f1(remedy, fault):
    scores = []
    for seed in range(5):
        vectors, labels, topics = planted(fault, seed)
        fitted = fit_remedied(REMEDIES[remedy], Problem(vectors, labels, 2, TRAIN, DEV), topics)
        scores += dev_scores(fitted.probabilities(vectors[TEST], topics[TEST]), labels[TEST])[:1]
    return np.mean(scores)


@pytest.mark.parametrize(
    "remedy, fault, share",
    [
        ("centre", "shift", 0.9),
        ("coral", "scale", 0.75),
        ("balance", "giveaway", 0.9),
        ("erase", "giveaway", 0.4),  # it takes some of the label with the topic
    ],
)
def test_a_remedy_wins_back_what_its_fault_cost(remedy, fault, share):
    faultless, plain = macro_f1("none", "none"), macro_f1("none", fault)
    assert faultless - plain > 10
    assert macro_f1(remedy, fault) - plain > share * (faultless - plain)


def test_centring_does_not_undo_a_rescaling():
    assert macro_f1("coral", "scale") > macro_f1("centre", "scale") + 5


def test_prior_finds_the_planted_shares():
    vectors, labels, topics = planted("shares", seed=0)
    fitted = fit_remedied(REMEDIES["prior"], Problem(vectors, labels, 2, TRAIN, DEV), topics)
    found = pd.Series(fitted.probabilities(vectors[TEST], topics[TEST])[:, 1])
    assert np.allclose(found.groupby(topics[TEST]).mean(), [0.1, 0.9, 0.1, 0.9], atol=0.07)
    assert macro_f1("prior", "shares") > macro_f1("none", "shares") + 5


def test_a_small_topic_takes_its_splits_mean():
    vectors, topics = np.arange(25.0)[:, None], np.repeat([0, 1], [20, 5])
    assert aligned(vectors, topics)[[0, 24], 0].tolist() == [-9.5, 12]


@pytest.mark.parametrize("remedy", REMEDIES)
@pytest.mark.parametrize("case", ["constant", "one class", "new class", "one topic", "many topics"])
def test_an_awkward_split_still_gives_probabilities(remedy, case):
    vectors, labels, topics = planted("none", seed=0, n_topics=4, size=60)
    train, dev, test = np.split(np.arange(240), [120, 180])
    if case == "constant":
        vectors[:] = 1
    if case == "one class":
        labels[train] = 0
    if case == "new class":
        labels[dev[:30]] = 2
    if case in ("one topic", "many topics"):
        topics[train] = 9 if case == "one topic" else 9 + train // 2
    fitted = fit_remedied(REMEDIES[remedy], Problem(vectors, labels, 3, train, dev), topics)
    found = fitted.probabilities(vectors[test], topics[test])
    assert np.allclose(found.sum(axis=1), 1) and not found[:, 2].any()


@pytest.fixture(scope="module")
def shifted(tmp_path_factory):
    table, model = as_corpus(*planted("shift", seed=0, n_topics=9, size=90))
    out = tmp_path_factory.mktemp("remedies")
    return chasm.run(table, model=model, experiment="remedies", seed=0, out=out), out


def test_a_run_finds_the_shift_and_advises_on_it(shifted):
    summary, out = shifted
    assert summary["remedy"].tolist() == list(REMEDIES)
    centre = summary.set_index("remedy").loc["centre"]
    assert centre["verdict"] == "helped" and 0 < centre["fixed_low"] < centre["gain"]

    scores = chasm.load_results(out).query("topic.isna() and subset == 'all'")
    cross = scores.query("metric == 'macro_f1' and setup == 'cross'").set_index("remedy")["value"]
    assert np.isclose(centre["gain"], cross["centre"] - cross["none"])
    assert list(scores)[-4:] == ["remedy", "target_labels", "train_topic_count", "train_share"]
    assert scores["target_labels"].isna().all()

    *tried, chosen = found_in(out, "remedies")
    assert [found.facts["tries"] for found in tried] == [5] * 5
    assert chosen.verdict == "chosen, needs texts" and chosen.facts["name"] in ("centre", "coral")


def test_the_report_has_a_page_a_figure_and_the_methods(shifted, monkeypatch):
    figures = []
    monkeypatch.setattr(writing, "save_figure", lambda figure, path: figures.append(path.name))
    chasm.report(out := shifted[1])
    assert figures == ["remedies-plot", "leaning-plot"]
    assert len(pd.read_csv(out / "tables/remedies.csv")) == 6
    assert "saerens2002" in (out / "methods/references.bib").read_text()


@pytest.mark.slow
def test_no_test_label_moves_a_prediction(tmp_path):
    table, model = as_corpus(*planted("shares", seed=1, n_topics=6, size=90))
    changed = table.assign(label=table["label"].mask(table["topic"] >= 4, table.index % 2))
    found = []
    for name, corpus in {"before": table, "after": changed}.items():
        own = {"test_topic": [4, 5], "dev_topic": 3, "folds": 2, "out": tmp_path / name}
        chasm.run(corpus, model=model, experiment="remedies", seed=0, **own)
        found.append(chasm.load_predictions(tmp_path / name, setup="cross"))
    before, after = (each.sort_values(["remedy", "row"], ignore_index=True) for each in found)
    assert set(before["remedy"]) == set(REMEDIES) and (before["gold"] != after["gold"]).any()
    assert before[["predicted", "p_0", "p_1"]].equals(after[["predicted", "p_0", "p_1"]])


@pytest.mark.slow
@pytest.mark.parametrize("model", [hashed_words, "pair"])
def test_the_plain_probe_and_its_features_are_those_of_probing(tmp_path, model, glove, monkeypatch):
    settings = {"task": "stance", "seed": 0, "out": tmp_path, "model": model}
    if model == "pair":
        settings |= {"model": glove, "stance_input": "pair"}
    chasm.run(toy_table(), recipe="converged", **settings)
    chasm.encode("MiniLM", toy_table()["text"].tolist())  # by which curves tells what is alike
    monkeypatch.setattr("chasm.encoders.features._write", lambda *_: pytest.fail("encoded again"))
    if model == "pair":
        settings |= {"model": f"pair:{glove}", "stance_input": None}
    chasm.run(toy_table(), experiment=["remedies", "curves"], **settings)
    plain, ours, whole = (
        chasm.load_predictions(tmp_path, seed=0, **where).sort_values(["setup", "row"])["p_pro"]
        for where in [{"experiment": "probing"}, {"experiment": "remedies", "remedy": "none"}]
        + [{"train_share": 1}]
    )
    assert np.allclose(plain, ours, atol=1e-5) and np.allclose(plain, whole, atol=1e-5)
    units = [unit for condition in open_results(tmp_path) for unit in condition.units]
    assert any("under 20 texts" in note for unit in units for note in unit["notes"])


@pytest.mark.parametrize("experiment", ["remedies", "curves"])
@pytest.mark.parametrize(
    "settings, message",
    [
        ({"task": "pos"}, "pos is a token task"),
        ({"task": ["stance", "ner"]}, "ner is a token task"),
        ({"model": "svm"}, "need a frozen encoder, unlike svm"),
        ({"recipe": "released"}, "Leave out --recipe"),
    ],
)
def test_what_is_refused(tmp_path, experiment, settings, message):
    with pytest.raises(chasm.InputError, match=message):
        chasm.run(
            toy_table(), **{"model": hashed_words} | settings, experiment=experiment, out=tmp_path
        )


def test_a_file_of_spans_is_refused_by_name(tmp_path):
    spans = pd.DataFrame({"row": range(200), "start": 0, "end": 4, "label": ["a", "b"] * 100})
    spans.to_csv(path := tmp_path / "names.csv", index=False)
    with pytest.raises(chasm.InputError, match="names is a token task"):
        chasm.run(toy_table(), model=hashed_words, task=path, experiment="remedies", out=tmp_path)


def test_a_gain_that_only_reaches_chance_is_not_recommended(tmp_path):
    vectors, _, topics = planted("none", seed=0, n_topics=6, size=150)
    labels = (np.random.default_rng(1).random(len(topics)) < 0.2).astype(int)
    table, model = as_corpus(vectors[:, :2], labels, topics)
    chasm.run(table, model=model, experiment="remedies", seed=0, out=tmp_path)
    assert found_in(tmp_path, "remedies")[-1].verdict == "none chosen"


def verdicts_with_nothing_planted(seed):
    """The real folds, probes, intervals and verdicts, without the store."""
    vectors, labels, topics = planted("none", seed, n_topics=6, size=80)
    names = pd.Series(topics).astype(str)
    table = pd.DataFrame({"topic": pd.Categorical(names), "gold": pd.Categorical(labels)})
    table = table.assign(row=table.index, block=blocks_of(table.index), seed=0, seen=0, fold=0)
    folds, tallies = draw_folds(names, plan_topics(names.value_counts().to_dict(), 3))["cross"], {}
    for remedy in REMEDIES:
        predicted = np.zeros(len(labels), int)
        for split in map(Split.of, folds):
            fitted = fit_remedied(REMEDIES[remedy], Problem.of(vectors, labels, split), topics)
            found = fitted.probabilities(vectors[split.test], topics[split.test])
            predicted[split.test] = found.argmax(axis=1)
        tallies[remedy] = tally_of(table.assign(predicted=pd.Categorical(predicted, [0, 1])), True)
    plain = tallies.pop("none")
    gains = [(gain_of([(1, t), (-1, plain)], tries=5), at_chance(t)) for t in tallies.values()]
    return [gain_verdict(*each) for each in gains]


@pytest.mark.slow
def test_with_nothing_planted_a_remedy_is_seldom_recommended():
    assert sum("helped" in verdicts_with_nothing_planted(seed) for seed in range(100)) <= 10


@pytest.mark.slow
def test_the_first_page_does_not_suggest_what_ran_under_another_recipe(tmp_path):
    table, model = as_corpus(*planted("shift", seed=0, n_topics=6, size=60))
    chasm.run(
        table, model=model, experiment=["controls", "remedies"], task="stance", seed=0, out=tmp_path
    )
    results = open_results(tmp_path)
    page = " ".join(writing._first_page([], results.where(recipe="converged"), results, level=2))
    assert pages.html_text("--experiment curves") in page
    assert pages.html_text("--experiment controls") not in page
