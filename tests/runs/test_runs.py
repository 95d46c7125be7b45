"""`chasm.run`, the store, and the four functions that read it."""

import json
import os
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

import chasm
from chasm.encoders.transformer import Transformer
from chasm.results.conditions import open_results
from chasm.scoring.intervals import BOUNDS
from chasm.studies.probing_gaps import gap_table
from fixtures.tiny import save_tiny
from fixtures.toy import EVERY_TASK, hashed_words, toy_table

OVERALL = "topic.isna() and label.isna() and subset == 'all' and metric == 'macro_f1'"


def run(out, corpus=None, **settings):
    usual = {"model": hashed_words, "task": "stance", "seed": 0, "out": out}
    return chasm.run(toy_table() if corpus is None else corpus, **usual | settings)


def units(out):
    return {path.name: path.stat().st_mtime_ns for path in out.glob("store/units/*")}


@pytest.mark.slow
def test_stored_scores_are_those_of_the_stored_predictions(toy_results):
    scores = chasm.load_results(toy_results).query(OVERALL)
    keys = ["model", "task", "setup", "seed"]
    groups = chasm.load_predictions(toy_results).groupby(keys)
    assert len(groups) == len(scores) == 2 * 4 * 2 * 2
    for key, value in scores.set_index(keys)["value"].items():
        own = groups.get_group(key)
        assert sorted(own["instance"]) == list(range(len(own)))
        expected = f1_score(
            own["gold"], own["predicted"], labels=own["gold"].unique(), average="macro"
        )
        assert value == pytest.approx(100 * expected)


def test_predictions_point_into_the_corpus(toy_results):
    rows, table = chasm.load_predictions(toy_results, task="pos", seed=0, fold=[0]), toy_table()
    assert set(rows["task"]) == {"pos"} and set(rows["fold"]) == {0}
    assert [table["text"][r.row][r.start : r.end].lower() for r in rows.itertuples()] == list(
        rows["form"]
    )
    assert list(table["topic"][rows["row"]]) == list(rows["topic"])


def test_a_word_lookup_fails_on_exactly_the_new_words(toy_results):
    rows = chasm.load_predictions(toy_results, model="hashed_words", task="pos", setup="cross")
    assert not rows.query("form in ['hive', 'ferry', 'cider']")["seen"].any()
    assert rows.query("form == 'the'")["seen"].all()
    gap = chasm.gaps(toy_results).query(
        "model == 'hashed_words' and task == 'pos' and topic.isna()"
    )
    assert gap.query("label == 'NOUN' and metric == 'recall'")["gap"].item() < -5


def test_gaps_are_cross_minus_in_with_intervals_only_over_topics(toy_results):
    results, gaps = chasm.load_results(toy_results), chasm.gaps(toy_results)
    keys = ["model", "task", "subset", "topic", "label", "metric"]
    means = results.groupby([*keys, "setup"], dropna=False)["value"].mean().unstack().dropna()
    both = gaps.merge(means.reset_index(), on=keys, suffixes=("", "_mean"), validate="1:1")
    assert len(both) == len(gaps) == len(means)
    np.testing.assert_allclose(both["gap"], both["cross_mean"] - both["in_mean"], atol=1e-9)
    assert gaps.query("topic.notna()")["low"].isna().all()
    assert gaps.query(OVERALL).eval("low <= gap <= high").all()
    assert set(results) - set(gaps) == {"setup", "seed", "value"}
    assert set(gaps) - set(results) == {"in", "cross", "gap", *BOUNDS, "topics_lower", "topics"}


def test_compare_is_the_difference_of_the_gaps(toy_results):
    gaps = chasm.gaps(toy_results).query(OVERALL).set_index(["model", "task"])["gap"]
    table = chasm.compare(toy_results, "hashed_words", "narrow").assign(topic=None).query(OVERALL)
    expected = (gaps["hashed_words"] - gaps["narrow"])[table["task"]]
    np.testing.assert_allclose(table["difference"], expected, atol=1e-9)
    with pytest.raises(chasm.InputError, match="Did you mean 'narrow'"):
        chasm.compare(toy_results, "hashed_words", "narow")


@pytest.mark.slow
def test_released_scores_are_the_mean_of_the_folds(tmp_path):
    run(tmp_path, recipe="released", task="pos")
    whole, folds = (chasm.load_results(tmp_path, by_fold=by).query(OVERALL) for by in (False, True))
    assert sorted(folds["fold"]) == [0, 0, 1, 1, 2, 2]
    np.testing.assert_allclose(
        folds.groupby("setup")["value"].mean()[whole["setup"]], whole["value"]
    )


def test_converged_gives_every_seed_the_same_probe(tmp_path):
    assert run(tmp_path, recipe="converged", seed=[0, 1])["in"].item() > 90
    assert (
        chasm.load_results(tmp_path).query(OVERALL).groupby("setup")["value"].nunique().max() == 1
    )


def test_a_label_found_in_one_topic_counts_as_an_error(tmp_path):
    table = toy_table()
    table.loc[table["topic"] == "bees", "label"] = "buzz"
    run(tmp_path, table, recipe="converged")
    row = chasm.gaps(tmp_path).query("label == 'buzz' and metric == 'f1' and topic.isna()").iloc[0]
    assert row["cross"] == 0 < row["in"] and np.isnan(row["low"])


def test_a_second_run_trains_nothing_and_a_killed_one_resumes(tmp_path, caplog):
    first, before = run(tmp_path), units(tmp_path)
    pd.testing.assert_frame_equal(run(tmp_path), first)
    assert units(tmp_path) == before

    (tmp_path / "store/units" / (lost := next(iter(before)))).rename(
        tmp_path / "store/units/.x.part"
    )
    assert chasm.gaps(tmp_path).empty and "Units not scored" in caplog.text
    assert chasm.load_results(tmp_path)["setup"].nunique() == 1
    pd.testing.assert_frame_equal(run(tmp_path), first)
    assert [name for name in before if units(tmp_path)[name] != before[name]] == [lost]


@pytest.mark.slow
def test_results_do_not_depend_on_threads_or_on_the_rest_of_the_run(
    tmp_path, toy_results, monkeypatch
):
    expected = chasm.load_predictions(toy_results, model="hashed_words", task="dep", seed=1)
    for threads in ("1", "5"):
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        run(tmp_path / threads, task="dep", seed=1, recipe="standard")
        found = chasm.load_predictions(tmp_path / threads)
        pd.testing.assert_frame_equal(found, expected, check_dtype=False)


def test_folders_merge_by_copying(tmp_path):
    for seed in (0, 1):
        run(tmp_path / str(seed), seed=seed)
    shutil.copytree(tmp_path / "1", tmp_path / "0", dirs_exist_ok=True)
    assert sorted(chasm.load_results(tmp_path / "0").query(OVERALL)["seed"]) == [0, 0, 1, 1]


@pytest.mark.slow
def test_unlike_runs_are_never_averaged_together(tmp_path):
    edited = toy_table()
    edited.loc[0, "text"] = "Another sentence."
    run(tmp_path)
    run(tmp_path, folds=4)
    assert sorted(chasm.gaps(tmp_path).query(OVERALL)["settings"]) == ["default", "folds=4"]
    run(tmp_path, edited)
    for scale in (1, 2):
        run(tmp_path, model=lambda texts, spans, scale=scale: scale * hashed_words(texts, spans))
    table = chasm.gaps(tmp_path).query(OVERALL)
    assert len(table) == len(table.drop_duplicates(["model", "settings"])) == 5


def test_two_corpora_under_one_name_are_told_apart_across_models(tmp_path):
    run(tmp_path)
    run(tmp_path, toy_table(30), model=lambda texts, spans: hashed_words(texts, spans))
    assert chasm.gaps(tmp_path)["settings"].nunique() == 2
    table = gap_table(open_results(tmp_path))
    assert list(table.index.unique("model")) == ["<lambda>"]  # which ran on the newest
    with pytest.raises(chasm.InputError, match="layer=-1. Choose from: 0"):
        chasm.load_predictions(tmp_path, layer=-1)


def test_one_models_failure_does_not_stop_the_others(tmp_path):
    def broken(texts, spans):
        return hashed_words(texts, spans) * np.inf

    with pytest.raises(chasm.RunError, match="failed for broken: .*not finite"):
        run(tmp_path, model=[broken, hashed_words])
    assert set(chasm.load_results(tmp_path)["model"]) == {"hashed_words"}


@pytest.mark.slow
def test_each_text_goes_through_the_model_once(tmp_path, monkeypatch):
    calls, encode = [], Transformer.encode
    monkeypatch.setattr(Transformer, "encode", lambda *given: calls.append(given) or encode(*given))
    model = save_tiny("llama", tmp_path / "model", seed=7)
    assert len(run(tmp_path / "a", model=model, task=EVERY_TASK, layer="all")) == 4 * 4
    run(tmp_path / "b", model=model, task=EVERY_TASK, layer=2, seed=1)
    assert len(calls) == 1
    run(tmp_path / "b", model=model, stance_input="pair")
    assert calls[1][1][0] == ("bees", toy_table()["text"][0])


def test_the_store_is_readable_by_colleagues_and_holds_no_text(tmp_path):
    mask = os.umask(0o022)
    try:
        run(tmp_path / "out")
    finally:
        os.umask(mask)
    assert all(path.stat().st_mode & 0o044 == 0o044 for path in tmp_path.rglob("*"))
    (condition,) = open_results(tmp_path / "out")
    assert condition.instances["form"].isna().all()
    assert condition["versions"]["chasm"] == chasm.__version__ and condition["study"]["folds"] == 3
    assert json.loads((tmp_path / "out/chasm.json").read_text()) == {"format": 1}


def test_a_damaged_unit_is_named(tmp_path):
    run(tmp_path)
    (path := next(tmp_path.glob("store/units/*"))).write_bytes(b"half a file")
    with pytest.raises(chasm.InputError, match=path.name):
        chasm.load_results(tmp_path)
