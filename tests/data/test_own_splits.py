"""Named topics, time order and groups, each with its size-matched twin."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import chasm
from chasm.data.folds import DEV, TEST, TRAIN, UNUSED
from chasm.data.splits import read_times
from chasm.results.conditions import open_results
from chasm.runs.design import Design
from chasm.runs.settings import make_study
from chasm.studies.probing_gaps import gap_figure
from fixtures.toy import hashed_words, toy_table

SMALL = {"model": hashed_words, "seed": 0, "task": "stance"}


def dated(seed=0):
    table, rng = toy_table(), np.random.default_rng(seed)
    table["year"] = rng.integers(2010, 2020, len(table))
    table["author"] = table["topic"] + rng.integers(12, size=len(table)).astype(str)
    table.loc[rng.integers(len(table), size=6), "author"] = "everywhere"
    table.loc[rng.integers(len(table), size=6), "text"] = "The same again."
    return table


def folds_of(table, **settings):
    return Design(make_study({"corpus": table, **settings})).folded("stance").folds


SPLITS = [
    {"train_topic": ["bees", "trams"], "dev_topic": "harbours", "test_topic": "Orchards"},
    {"train_topic": "bees", "test_topic": "trams"},
    {"test_topic": ["bees", "trams", "libraries"], "recipe": "released"},
    {"time_column": "year"},
    {"time_column": "year", "test_from": 2016},
]


@pytest.mark.parametrize("split", SPLITS)
def test_both_setups_test_the_same_texts_once_and_train_on_as_many(split):
    folds = folds_of(table := dated(), **split)
    assert np.array_equal(folds["in"] == TEST, folds["cross"] == TEST)
    assert np.array_equal(np.sort(folds["in"]), np.sort(folds["cross"]))
    tested = (folds["cross"] == TEST).sum(axis=0)
    if "test_topic" in split:
        names = {name.lower() for name in np.atleast_1d(split["test_topic"])}
        assert np.array_equal(tested, table["topic"].isin(names))
        assert not names & set(table["topic"][(folds["cross"] < TEST).any(axis=0)])
        assert names <= set(table["topic"][folds["in"][0] == TRAIN])
    else:
        years = [table["year"][(folds["cross"] == role).any(axis=0)] for role in (TRAIN, DEV, TEST)]
        assert years[0].max() < years[1].min() and years[1].max() < years[2].min()
        assert np.array_equal(tested, table["year"] >= split.get("test_from", 2018))
    if "train_topic" in split:
        assert set(table["topic"][folds["cross"][0] == TRAIN]) == set(
            np.atleast_1d(split["train_topic"])
        )


@settings(max_examples=25)
@given(
    st.integers(0, 1000),
    st.sampled_from([{}, {"recipe": "released"}, {"experiment": "holdout"}, *SPLITS[:3]]),
)
def test_no_group_and_no_text_straddles_splits(seed, split):
    table = dated(seed)
    for roles in np.concatenate(list(folds_of(table, group_column="author", **split).values())):
        used = table.assign(role=roles)[roles != UNUSED]
        assert used.groupby("author")["role"].nunique().max() == 1
        assert used.groupby("text")["role"].nunique().max() == 1


def test_a_few_uneven_groups_still_fill_every_split():
    table = dated()
    table["author"] = table["topic"] + np.where(
        np.arange(len(table)) % 10, "most", table.index % 20
    )
    for roles in folds_of(table, group_column="author", test_topic="bees").values():
        assert all({TRAIN, DEV, TEST} <= set(fold) for fold in roles)


def test_an_interval_needs_three_test_topics(tmp_path, caplog):
    two = chasm.run(dated(), test_topic=["bees", "trams"], out=tmp_path, **SMALL)
    assert two["gap"].notna().all() and "Too few test topics (2)" in caplog.text
    assert chasm.gaps(tmp_path)[["low", "high"]].isna().all(axis=None)
    assert gap_figure(open_results(tmp_path))._repr_png_()
    three = chasm.run(dated(), test_topic=["bees", "trams", "harbours"], out=tmp_path, **SMALL)
    assert three["low"].item() < three["gap"].item() < three["high"].item()
    assert set(chasm.gaps(tmp_path)["settings"]) == {
        "test_topics=bees+trams",
        "test_topics=bees+harbours+trams",
    }


@pytest.mark.slow
def test_years_stand_in_for_topics_and_every_frozen_experiment_runs(tmp_path):
    table = dated().drop(columns="topic")
    table["year"] = table["year"].map("14.3.{}".format)
    names = ["probing", "mdl", "amnesic", "controls", "transfer"]
    chasm.run(table, time_column="year", test_from="2017", experiment=names, out=tmp_path, **SMALL)
    scores = chasm.load_results(tmp_path)
    assert set(scores["topic"].dropna()) == {"2017", "2018", "2019"} and set(
        scores["experiment"]
    ) == set(names)


@pytest.mark.parametrize(
    "typed",
    [
        ["2019-12-31", "2020-01-02", "2020-02-01T10:00:00Z"],
        ["31/12/2019", "02/01/2020", "1.2.2020 10:00"],
        ["12/31/2019", "01/02/2020", "2/1/2020"],
        ["31 Dec 2019", "January 2, 2020", "1 feb 2020"],
        ["12.2019", "01.2020", "02.2020"],
        ["999", "1000", "2020"],
    ],
)
def test_date_spellings_give_the_same_order(typed):
    assert read_times(pd.Series(typed)).rank().tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    "typed", [["3/4/2020", "5/6/2020"], ["13/4/2020", "4/13/2020"], ["3/4/20"], ["soon"]]
)
def test_unclear_dates_are_refused(typed):
    with pytest.raises(chasm.InputError, match="YYYY-MM-DD"):
        read_times(pd.Series(typed))


@pytest.mark.parametrize(
    "split, message",
    [
        ({"train_topic": "bees"}, "Add --test-topic"),
        ({"train_topic": "bees", "test_topic": "BEES"}, "both train and test"),
        ({"test_topic": list(set(toy_table()["topic"]))}, "No topic is left"),
        ({"test_from": 2015}, "Add --time-column"),
        ({"time_column": "year", "test_from": 2030}, "from 2010 to 2019"),
        ({"time_column": "year", "test_topic": "bees"}, "not both"),
        ({"time_column": "when"}, "no column 'when'"),
        ({"test_topic": "bees", "experiment": "holdout"}, "makes its own splits"),
        ({"group_column": "label", "label_column": "label"}, "finer --group-column"),
    ],
)
def test_bad_splits_are_refused(tmp_path, split, message):
    with pytest.raises(chasm.InputError, match=message):
        chasm.run(dated(), out=tmp_path, **SMALL, **split)
