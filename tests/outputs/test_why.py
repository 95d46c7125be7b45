"""A report tells a lean from a loss of the classes, and names texts and words as the user would."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import chasm
from chasm.commands.endings import ending
from chasm.outputs import why
from chasm.outputs.headings import readable
from chasm.outputs.wording import in_short
from chasm.reports import first_page, methods, writing
from chasm.reports.formats import html_text
from chasm.results.conditions import open_results
from chasm.studies import curves_gains as curves
from chasm.studies import holdout_mistakes as mistakes
from chasm.studies import mdl
from chasm.studies import systems_findings as best_system
from chasm.studies import systems_mistakes as diagnoses
from fixtures.toy import noisy_table


def planted(fault, out, **settings):
    """Each topic moves all its vectors, or has its own mix of labels or direction for them."""
    rng, topics = np.random.default_rng(0), np.repeat(np.arange(9), 200)
    labels, vectors = rng.integers(2, size=1800), rng.normal(size=(1800, 12))
    if fault == "leans":
        vectors[:, 0] += 3 * labels + np.resize([-3, 0, 3, 2, -2], 9)[topics]
        vectors[np.arange(1800), 1 + topics] += 8
    elif fault == "knows only the topic":
        labels = (rng.random(1800) < np.resize([0.15, 0.85], 9)[topics]).astype(int)
        vectors[np.arange(1800), 1 + topics] += 8
    elif fault == "blind":
        vectors[np.arange(1800), topics] += 4 * (labels - 0.5)
    table = pd.DataFrame({"text": [f"text {n}" for n in range(1800)], "topic": topics})

    def model(texts, spans):
        return vectors[[int(texts[i].split()[1]) for i, _, _ in spans]]

    chasm.run(table.assign(label=labels), model=model, out=out, **settings)
    return open_results(out)


def test_a_first_page_says_why_once(tmp_path):
    results = planted("leans", tmp_path, experiment="transfer", seed=0)
    (said,) = in_short(why.why_findings(results))
    opening = "".join(first_page.opening_blocks({}, results, level=2))
    assert opening.count(html_text(said)) == 1 and 'href="transfer.html"' in opening


@pytest.mark.parametrize(
    ("fault", "verdicts"),
    [("leans", ["leans"]), ("blind", ["blind", "both"]), ("knows only the topic", ["never"])],
)
def test_the_verdict_names_the_planted_fault(fault, verdicts, tmp_path):
    (found,) = why.why_findings(results := planted(fault, tmp_path))
    assert found.verdict in verdicts

    table = why.leaning_table(results).xs("1", level="label").droplevel(["model", "task"])
    for (setup, topic), own in chasm.load_predictions(tmp_path, seed=0).groupby(["setup", "topic"]):
        row = table.loc[topic]
        assert row["true share"] == pytest.approx(100 * (own["gold"] == "1").mean())
        assert row[f"predicted share, {setup}"] == pytest.approx(
            100 * (own["predicted"] == "1").mean()
        )
        folds = [fold for _, fold in own.groupby("fold")]
        aucs = [100 * roc_auc_score(fold["gold"], fold["p_1"]) for fold in folds]
        pairs = [(fold["gold"] == "0").sum() * (fold["gold"] == "1").sum() for fold in folds]
        assert row[f"AUC, {setup}"] == pytest.approx(np.average(aucs, weights=pairs))


def test_noise_is_called_no_better_than_chance_and_gets_no_credit(tmp_path):
    results = planted("noise", tmp_path, experiment=["controls", "transfer", "remedies"], seed=0)
    for experiment in ("controls", "transfer", "remedies"):
        verdicts = {found["verdict"] for found in ending([experiment], results).data()["findings"]}
        assert "at chance" in verdicts and not verdicts & {"above", "other mix", "helped"}


def test_compression_that_differs_by_luck_is_seldom_called_a_gap():
    noise = np.random.default_rng(0).normal(2, 0.1, size=(1000, 2, 3))
    assert 0.93 < np.mean([mdl.kind_of(*folds) == "unclear" for folds in noise]) < 0.97
    assert mdl.kind_of(np.array([3.0]), np.array([1.5])) == "unclear"
    assert mdl.kind_of(np.array([3, 3.1, 2.9]), np.array([2, 2, 2.1])) == "lower"


@pytest.mark.parametrize(("fault", "loses"), [("blind", True), ("none", False)])
def test_a_ranking_names_a_loss_only_if_it_is_clear(fault, loses, tmp_path):
    if loses:
        results = planted(fault, tmp_path, experiment="systems")
    else:
        chasm.run(noisy_table(), model="svm", experiment="systems", out=tmp_path)
        results = open_results(tmp_path)
    row = chasm.gaps(tmp_path).query("topic.isna() and metric == 'macro_f1'").iloc[0]
    assert row["gap"] < -1 and (row["fixed_high"] < 0) == loses
    assert any(f.verdict == "loses most" for f in best_system.rank_findings(results)) == loses


def test_a_curves_band_is_the_interval_of_its_score(tmp_path):
    table = curves.point_table(planted("leans", tmp_path, experiment="curves"))
    points = table.xs("labels", level="curve")
    assert np.allclose(points["cross_low"] + points["cross_high"], 2 * points["cross"])
    band = curves.label_figure(table).axes[0].collections[0].get_paths()[0].vertices
    first = band[band[:, 0] == 0, 1]
    assert [first.min(), first.max()] == pytest.approx(points[["cross_low", "cross_high"]].iloc[0])
    assert first.max() - first.min() > 1


@pytest.fixture(scope="module")
def ranked(tmp_path_factory):
    table, out = noisy_table(), tmp_path_factory.mktemp("ranked")
    table = table.assign(ID=[f"post-{n}" for n in range(len(table))])
    chasm.run(table, model="svm", experiment=["systems", "holdout"], out=out)
    return open_results(out)


def test_errors_carry_the_users_id(ranked):
    for table in (diagnoses.confident_error_table(ranked), mistakes.error_table(ranked)):
        rows = table.reset_index()
        assert len(rows) and (rows["id"] == "post-" + rows["row"].astype(str)).all()


def test_a_system_that_is_fitted_once_has_one_seed(ranked):
    board = chasm.leaderboard(ranked.conditions[0].store.folder).set_index("model")
    assert board["seeds"]["svm"] == 1 == diagnoses.confident_error_table(ranked)["seeds"].max()


def test_an_svm_in_two_experiments_is_reported_with_each_topics_words(ranked, monkeypatch):
    monkeypatch.setattr(writing, "save_figure", lambda figure, path: None)
    out = chasm.report(ranked.conditions[0].store.folder).parents[1]
    words = pd.read_csv(out / "tables/topic-words.csv", index_col="topic")["words"]
    best = chasm.log_odds(noisy_table()["text"], noisy_table()["topic"]).drop_duplicates("topic")
    assert words.str.split(", ").str[0].to_dict() == best.set_index("topic")["word"].to_dict()


def test_a_model_with_no_paper_that_we_know_is_still_cited(ranked):
    (own,) = other = open_results(ranked.conditions[0].store.folder).where(experiment="systems")
    own.units[0] |= {"source": "pair:someone/a_model", "revision": "0" * 40}
    (entry,) = methods.model_references(other).values()
    assert "{{someone/a\\_model}}" in entry and "revision 0000000" in entry
    assert methods.statements(other)[0][1] == ["model-someone-a_model"]


def test_no_class_is_left_off_a_confusion_matrix():
    labels = [f"a long name that is the same up to its end, or nearly {n:02}" for n in range(30)]
    gold = pd.Categorical(labels[:-1], labels)
    counts = mistakes.confusion_of(pd.DataFrame({"gold": gold, "predicted": gold}))
    (ax,) = mistakes.confusion_figure(
        pd.concat({("A", "(all)"): counts}, names=["model", "topic"])
    ).axes
    assert len(ax.get_xticklabels()) == len(ax.get_yticklabels()) == 30


def test_labels_called_low_and_high_are_not_taken_for_an_interval():
    counts = pd.DataFrame({"low": [1], "in": [2], "high": [3]})
    assert readable(counts, own_headings=True).to_dict("list") == counts.astype(str).to_dict("list")
