"""Each metric is scikit-learn's, is only a view, and has intervals that cover."""

import json
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import chasm
from chasm.commands.cli import main
from chasm.data.copies import blocks_of
from chasm.data.folds import Split, draw_folds, match_sizes, plan_topics
from chasm.probes.converged import fit_converged
from chasm.probes.linear import Problem
from chasm.scoring.intervals import contrast
from chasm.scoring.metrics import METRICS, metric_called
from chasm.scoring.scores import position, tally_of
from examples import synthetic_topics
from fixtures.processes import in_this_process, units
from fixtures.toy import hashed_words, hinted_table

OUTSIDE = {
    "macro_f1": partial(metrics.f1_score, average="macro"),
    "accuracy": metrics.accuracy_score,
    "f1:c,a": partial(metrics.f1_score, labels=["a", "c"], average="macro"),
    "f1:b": partial(metrics.f1_score, labels=["b"], average="macro"),
    "mcc": metrics.matthews_corrcoef,
    "qwk:b,a,c": partial(metrics.cohen_kappa_score, labels=[*"bac"], weights="quadratic"),
}


@pytest.fixture(scope="module")
def ranked(tmp_path_factory):
    out, table = tmp_path_factory.mktemp("ranked"), hinted_table(900, right=0.7)
    table = table[(table["label"] != "a") | (table.index % 7 < 3)]
    table.to_csv(out / "corpus.csv", index=False)
    chasm.run(table, experiment="systems", model=["svm", hashed_words], seed=0, out=out)
    return out


def test_every_metric_is_checked():
    assert {name.partition(":")[0] for name in OUTSIDE} == set(METRICS)


@pytest.mark.parametrize("name", OUTSIDE)
def test_a_metric_equals_scikit_learns_on_stored_predictions(name, ranked):
    board = chasm.leaderboard(ranked, metric=name).set_index("model")
    gaps = chasm.gaps(ranked, metric=name).query("subset == 'all' and label.isna()")
    gaps = gaps[gaps["metric"] == name].fillna({"topic": ""}).set_index(["model", "topic"])
    for (model, setup), rows in chasm.load_predictions(ranked).groupby(["model", "setup"]):
        for topic, own in [("", rows), *rows.groupby("topic")]:
            expected = 100 * OUTSIDE[name](own["gold"], own["predicted"])
            assert gaps[setup][model, topic] == pytest.approx(expected)
        assert board[setup][model] == pytest.approx(gaps[setup][model, ""])


@pytest.mark.parametrize("name", OUTSIDE)
def test_no_blind_guess_expects_more_than_chance_and_the_best_gets_it(name):
    rng = np.random.default_rng(0)
    gold = rng.choice([*"abc"], 6000, p=[0.2, 0.5, 0.3])
    rates = [[0.2, 0.5, 0.3], [0.4, 0, 0.6], *np.eye(3), *rng.dirichlet([1] * 3, 8)]
    best = max(100 * OUTSIDE[name](gold, rng.choice([*"abc"], 6000, p=p)) for p in rates)
    chance = tally(gold, gold, np.zeros(6000), name).chance()[position()]
    assert best == pytest.approx(chance, abs=3)


def test_another_metric_trains_nothing_and_the_report_follows_it(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("chasm.commands.running.run_calls", in_this_process)
    hinted_table(600, right=0.7).to_csv(corpus := tmp_path / "corpus.csv", index=False)
    run = ["run", str(corpus), "--model=svm", "--out", str(out := tmp_path / "out"), "--json"]
    assert main(run) == 0
    stored, _ = units(out), capsys.readouterr()
    assert main([*run, "--metric", "MCC"]) == 0 and units(out) == stored
    answer = json.loads(capsys.readouterr().out)
    rows = chasm.load_predictions(out, setup="cross", seed=0)
    expected = 100 * metrics.matthews_corrcoef(rows["gold"], rows["predicted"])
    assert answer["findings"][0]["facts"]["cross"] == pytest.approx(expected)
    assert "--metric mcc" in answer["next"]
    chasm.report(out)
    assert pd.read_csv(out / "tables/gaps.csv")["cross"].item() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "cause"),
    [("f2", "Unknown metric"), ("f1:z", "no label 'z'"), ("qwk", "lowest to highest")],
)
def test_a_bad_metric_is_refused_before_any_work(name, cause, tmp_path):
    with pytest.raises(chasm.InputError, match=cause):
        chasm.run(hinted_table(), model="svm", metric=name, out=tmp_path)
    assert not units(tmp_path)


def tally(gold, predicted, topics, name):
    table = pd.DataFrame({"gold": gold, "predicted": predicted})
    table = table.astype(pd.CategoricalDtype([*"abc"])).assign(topic=pd.Categorical(topics))
    table = table.assign(row=table.index, block=blocks_of(table.index), seed=0, seen=0, fold=0)
    return tally_of(table, True, metric_called(name))


def trial(n_topics, topic_seed, seed):
    """For each metric: a gap, its margin over topics, and its margin with the topics fixed."""
    features, labels, topics = synthetic_topics(n_topics, 0.15, topic_seed, seed)
    plan, names, terms = plan_topics(pd.Series(topics).value_counts().to_dict(), 3), [*"abc"], []
    for setup, roles in match_sizes(draw_folds(pd.Series(topics), plan)).items():
        predicted = np.zeros(len(labels), int)
        for split in map(Split.of, roles):
            probe = fit_converged(Problem.of(features, labels, split), strengths=[0.01])
            predicted[split.test] = probe.predict(features, split.test)
        terms.append((1 if setup == "cross" else -1, np.take(names, predicted)))
    gold = np.take(names, labels)
    found = (contrast([(w, tally(gold, own, topics, n)) for w, own in terms]) for n in OUTSIDE)
    return [np.array(estimate)[:, position()] for estimate in found]


@pytest.mark.slow
@pytest.mark.parametrize("n_topics", [3, 5, 8, "fixed"])
def test_each_metrics_interval_covers_the_mean_gap(n_topics):
    fixed = n_topics == "fixed"
    trials = np.array([trial(5, 0, s) if fixed else trial(n_topics, s, s) for s in range(400)])
    gaps, margins = trials[..., 0], trials[..., 2 if fixed else 1]
    covered = (np.abs(gaps - gaps.mean(axis=0)) <= margins).mean(axis=0)
    print(dict(zip(OUTSIDE, covered.tolist(), strict=True)))
    assert covered.min() >= 0.9
