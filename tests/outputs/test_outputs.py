"""Tables hold the stored scores, and figures stay legible."""

import shutil

import numpy as np
import pandas as pd
import pytest

import chasm
from chasm.outputs import overview
from chasm.outputs.names import marks_if_any
from chasm.results.conditions import open_results
from chasm.studies import probing_comparisons as comparisons
from chasm.studies import probing_gaps as gaps
from chasm.studies import transfer
from fixtures.figures import check_legible
from fixtures.toy import hashed_words, toy_table

pytestmark = pytest.mark.slow  # these run whole studies


@pytest.fixture(scope="module")
def results(toy_results):
    return open_results(toy_results)


@pytest.fixture(scope="module")
def predictions(toy_results):
    rows = chasm.load_predictions(toy_results, model="narrow", task="pos")
    return rows.assign(right=100 * (rows["gold"] == rows["predicted"]))


def test_the_gap_table_averages_and_marks_the_best(results, toy_results):
    table = gaps.gap_table(results, "accuracy")
    stored = chasm.gaps(toy_results).query(
        "topic.isna() and subset == 'all' and metric == 'accuracy'"
    )
    columns = ["in", "cross", "gap", "low", "high"]
    row = stored.query("model == 'narrow' and task == 'ner'")[columns].iloc[0]
    np.testing.assert_allclose(table.loc[("narrow", "NER"), columns].astype(float), row)
    assert table["gap"]["narrow", "Average"] == pytest.approx(
        stored.query("model == 'narrow'")["gap"].mean()
    )
    assert table["in"]["Average", "POS"] == pytest.approx(
        stored.query("task == 'pos'")["in"].mean()
    )
    assert (table["best"]["hashed_words", "DEP"], table["best"]["narrow", "DEP"]) == (
        "in, cross",
        "",
    )


def test_breakdowns_equal_counts_of_the_predictions(results, predictions):
    cross = predictions.query("setup == 'cross'")
    seen = gaps.seen_table(results, "accuracy").loc["narrow", "POS", "Cross-Topic"]
    assert seen["% unseen"] == pytest.approx(100 * (~cross["seen"]).mean())
    assert seen["unseen − all"] == pytest.approx(
        cross["right"][~cross["seen"]].mean() - cross["right"].mean()
    )

    topics = gaps.topic_table(results, "accuracy").xs(("narrow", "POS"))
    expected = predictions.groupby(["topic", "setup"])["right"].mean().unstack()
    np.testing.assert_allclose(topics[["in", "cross"]], expected.loc[topics.index, ["in", "cross"]])

    nouns = gaps.class_table(results).loc["narrow", "POS", "NOUN"]
    shares = cross.query("gold == 'NOUN'")["topic"].value_counts(normalize=True)
    assert (nouns["concentration"], nouns["top_topic"]) == (
        pytest.approx(100 * shares.max()),
        shares.idxmax(),
    )

    missed = [len(set(own["gold"]) - set(own["predicted"])) for _, own in cross.groupby("seed")]
    assert gaps.never_predicted_table(results)["cross"]["narrow", "POS"] == np.mean(missed)
    tasks = overview.task_table(results).loc["dataframe", "POS"]
    assert (tasks["instances"], tasks["classes"]) == (len(cross) / 2, cross["gold"].nunique())


def test_comparisons_vary_one_thing(toy_results, tmp_path):
    out = shutil.copytree(toy_results, tmp_path / "results")
    assert comparisons.size_figure(open_results(out)) is None
    settings = {"model": hashed_words, "task": "pos", "seed": 0, "out": out, "recipe": "standard"}
    small = chasm.run(toy_table(), max_instances=500, **settings)
    chasm.run(toy_table(), max_instances=900, folds=4, **settings)
    other = chasm.run(toy_table(30), corpus_name="other", **settings)
    converged = chasm.run(toy_table(), **settings | {"recipe": "converged"})
    results = open_results(out)
    standard = results.where(recipe="standard")

    sizes = comparisons.size_table(standard.where(corpus="dataframe"), "macro_f1")
    assert sizes.index.get_level_values("instances").tolist() == [500, 3000]
    assert sizes["gap"].iloc[0] == pytest.approx(small["gap"].item())
    corpora = comparisons.corpus_table(standard).droplevel(["model", "task"])
    assert corpora["gap"]["other"] == pytest.approx(other["gap"].item()) and len(corpora) == 2
    recipes = comparisons.recipe_table(results.where(corpus="dataframe", settings="default"))
    assert recipes["gap"]["POS", "hashed_words", "converged"] == pytest.approx(
        converged["gap"].item()
    )
    assert recipes["rank in"]["DEP", "narrow", "standard"] == 2
    assert pd.isna(recipes["rank in"]["POS", "narrow", "standard"])  # it was not run under both
    pair = comparisons.comparison_table(open_results(toy_results)).loc[
        "hashed_words", "narrow", "POS"
    ]
    table = gaps.gap_table(open_results(toy_results))["gap"]
    assert pair["difference"] == pytest.approx(
        table["hashed_words", "POS"] - table["narrow", "POS"]
    )


def test_an_unused_mark_leaves_a_table_with_two_rows_of_headers():
    columns = [("undertrained", ""), ("pos", "in"), ("dep", "in")]
    table = pd.DataFrame([[False, 1.0, 2.0]], columns=pd.MultiIndex.from_tuples(columns))
    assert marks_if_any(table).columns.tolist() == columns[1:]


@pytest.mark.filterwarnings("error::UserWarning")
def test_figures_with_71_awkward_topics(tmp_path):
    table = toy_table(140)
    names = [
        f"We should <b>price</b> item {i} at $5_^ or $6 & more, whatever it takes"
        for i in range(71)
    ]
    table["topic"] = np.resize(names, len(table))
    models = [lambda texts, spans, i=i: hashed_words(texts, spans)[:, i:] for i in range(2)]
    for i, model in enumerate(models):
        model.__name__ = f"model $_{i}^$"
    settings = {"task": "stance", "seed": 0, "out": tmp_path}
    chasm.run(table, model=models, **settings)
    chasm.run(table, model=models[0], experiment="transfer", **settings)
    results = open_results(tmp_path)
    for draw in (gaps.gap_figure, overview.fold_figure, gaps.class_figure, transfer.matrix_figure):
        check_legible(draw(results))
    assert set(gaps.topic_table(results).index.get_level_values("topic")) == set(names)
    assert "<b>" not in pd.DataFrame(gaps.topic_table(results))._repr_html_()
