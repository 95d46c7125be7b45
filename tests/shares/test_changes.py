"""Shares of a topic's parts, their differences, and predictions that were corrected by hand."""

import json
import shlex

import numpy as np
import pandas as pd
import pytest

import chasm
from chasm.commands.cli import main
from chasm.shares.comparing import differences
from chasm.shares.counting import Known, cells_of
from examples import example_posts, example_sheet


def dated_posts(rise=0.0, drift=0.0, seed=0, each=200, step=False):
    """Each month's share of `con` is exact. The classifier's false alarms may grow."""
    rng, month = np.random.default_rng(seed), np.repeat(np.arange(12), each)
    share = 0.3 + rise * (month > 5 if step else month / 11)
    against = np.tile(np.arange(each), 12) < share * each
    said = rng.random(len(month)) < np.where(against, 0.85, 0.1 + drift * month / 11)
    table = pd.DataFrame({"text": [f"Post {n}." for n in range(len(month))], "topic": "trams"})
    table["date"] = [f"{13 + n % 9}/{m + 1}/2024" for n, m in enumerate(month)]
    names = np.array(["pro", "con"])
    return table.assign(truth=names[1 * against], predicted=names[1 * said])


def claimed(seed, labels, by_month=False, **made):
    """The kinds of comparison that find a change, without the sheet and its checks."""
    posts, rng = dated_posts(seed=seed, **made), np.random.default_rng([seed, 1])
    month = np.arange(len(posts)) // 200
    stratum = month if by_month else 0 * month
    drawn = pd.Series(rng.random(len(posts))).groupby(stratum).rank() <= labels
    own = {"part": pd.Categorical(month, ordered=True), "typed": posts["truth"].where(drawn)}
    cells = cells_of(posts.assign(stratum=stratum, **own), ["con", "pro"])
    return set(differences(Known(cells, ["con", "pro"], "date", [])).query("differs")["kind"])


@pytest.mark.slow
@pytest.mark.parametrize("drift", [0, 0.4])
@pytest.mark.parametrize(("labels", "by_month"), [(100, False), (50, True)])
def test_with_no_change_one_is_seldom_claimed(drift, labels, by_month):
    rate = np.mean([bool(claimed(seed, labels, by_month, drift=drift)) for seed in range(200)])
    print(f"claimed in {rate:.1%}")
    assert rate <= 0.06


@pytest.mark.slow
@pytest.mark.parametrize(("by_month", "step"), [(False, True), (True, False)])
def test_a_rise_of_thirty_points_is_mostly_found_with_a_hundred_labels(by_month, step):
    rate = np.mean([bool(claimed(seed, 100, by_month, rise=0.3, step=step)) for seed in range(100)])
    print(f"found in {rate:.0%}")
    assert rate > 0.5


def filled(posts, size, **options):
    sheet = chasm.draw_sample(posts, size, **options)
    return sheet.assign(label=posts["truth"].to_numpy()[sheet["row"]])


@pytest.mark.parametrize("by", [None, "date:month"])
def test_with_every_label_each_months_share_and_each_difference_is_exact(by):
    posts = dated_posts(rise=0.44, each=25)
    sheet = filled(posts, 300, by=by)
    shares = chasm.estimate_shares(posts, sheet, by="Date:Month").query("label == 'con'")
    truth = 100 * (posts["truth"] == "con").groupby(posts.index // 25).mean()
    assert shares["date"].tolist() == [f"2024-{month:02}" for month in range(1, 13)]
    assert shares[["low", "high"]].T.to_numpy() == pytest.approx(np.tile(truth, (2, 1)))
    table = chasm.compare_shares(posts, sheet, by="date:month").query("label == 'con'")
    assert list(table)[:7] == ["topic", "first", "second", "label", "difference", "low", "high"]
    ends = table.query("first == '2024-01' and second == '2024-12'")
    assert len(table) == 66 and ends["low"].item() == pytest.approx(truth[11] - truth[0])


def test_a_sheet_by_parts_weights_them_and_extends_one_by_topic():
    posts = dated_posts().assign(outlet=lambda t: np.where(t.index % 200 < 20, "small", "large"))
    first = filled(posts, 10)
    more = chasm.draw_sample(posts, 60, labels=first, by="outlet")
    assert posts["outlet"][more["row"]].value_counts().tolist() == [60, 60]
    assert set(more["row"][more["label"] != ""]) == set(first["row"])
    assert chasm.estimate_shares(posts, more)["skipped"].sum() == 0
    assert posts["outlet"][more["row"][:6]].value_counts().tolist() == [3, 3]  # they take turns
    (con, _) = chasm.estimate_shares(posts, filled(posts, 60, by="outlet")).itertuples()
    assert con.low < 30 < con.high < 50  # the sample itself is 61% against
    with pytest.raises(chasm.InputError, match="was drawn by outlet"):
        chasm.estimate_shares(posts, more, by="date:year")


def test_a_part_with_no_label_has_no_estimate_and_no_date_is_guessed():
    posts = dated_posts()
    posts.loc[0, "date"] = ""
    shares = chasm.estimate_shares(posts, sheet := filled(posts, 6), by="date:month")
    assert (shares["share"].isna() == (shares["labelled"] == 0)).all()
    assert shares["date"].iloc[-1] == "(empty)"
    with pytest.raises(chasm.InputError, match="day or its month first"):
        chasm.estimate_shares(posts.assign(date="3/4/2024"), sheet, by="date:month")


def corrected(posts, sheet):
    return posts.assign(
        predicted=posts["predicted"].mask(posts.index.isin(sheet["row"]), posts["truth"])
    )


def test_corrected_predictions_give_way_to_their_probabilities(caplog):
    sheet = example_sheet(posts := example_posts())
    found = chasm.estimate_shares(corrected(posts, sheet), sheet)
    assert found.equals(chasm.estimate_shares(posts, sheet)) and "corrected by hand" in caplog.text


@pytest.mark.parametrize("empty", [{}, {"p_con": np.nan, "p_pro": np.nan}])
def test_without_probabilities_they_leave_the_labels_alone(empty):
    sheet = example_sheet(posts := example_posts().drop(columns=["p_con", "p_pro"]).assign(**empty))
    found = chasm.estimate_shares(mended := corrected(posts, sheet).assign(outlet="one"), sheet)
    plain = 100 * sheet.groupby("topic")["label"].value_counts(normalize=True).sort_index()
    assert found["share"].tolist() == pytest.approx(plain.tolist())
    assert found["accuracy"].isna().all()
    longer = chasm.draw_sample(mended, 60, labels=sheet, by="outlet")
    assert chasm.estimate_shares(mended, longer).equals(found)


@pytest.mark.parametrize(
    ("by", "cells", "parts", "in_time"),
    [
        ("party", [10, 2], ["2", "10"], False),
        ("wave", [10, 2], ["2", "10"], True),
        ("when", [2021, 1999], ["1999", "2021"], True),
        ("when:quarter", ["3 May 2024", "1 Feb 2024"], ["2024Q1", "2024Q2"], True),
        ("when:year", [20210304, 19991231], ["1999", "2021"], True),
        ("when:month", ["2024-01-31T20:00-05:00", "1 Feb 2024"], ["2024-01", "2024-02"], True),
    ],
)
def test_only_times_are_taken_for_times(by, cells, parts, in_time):
    name, posts = by.partition(":")[0], example_posts()[:40]
    posts, sheet = posts.assign(**{name: cells * 20}), example_sheet(posts, 20)
    found = chasm.estimate_shares(posts, sheet, by=by)[name]
    assert (list(found.unique()), found.cat.ordered) == (parts, in_time)
    with pytest.raises(chasm.InputError, match="is empty"):
        chasm.estimate_shares(posts.assign(**{name: ""}), sheet, by=by)


def test_another_threshold_or_classifier_is_no_correction(caplog):
    sheet = example_sheet(posts := example_posts())
    other = posts.assign(predicted=np.where(posts["p_con"] > 0.15, "con", "pro"))
    for table in (other, other.drop(columns=["p_con", "p_pro"])):
        found = chasm.estimate_shares(table, sheet)
        right = (other["predicted"] == other["truth"])[sheet["row"]].mean()
        assert found["accuracy"].mean() == pytest.approx(100 * right) and not caplog.text


def test_dated_posts_get_to_a_sentence_a_figure_and_plain_latex(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (posts := dated_posts(rise=0.5)).to_csv("posts.csv", index=False)
    assert main(["sample", "posts.csv", "--by=date:month", "--size=40", "--json"]) == 0
    command = shlex.split(json.loads(capsys.readouterr().out)["next"])[1:]
    sheet = pd.read_excel("to-label.xlsx")
    sheet.assign(label=posts["truth"][sheet["row"]].to_numpy()).to_excel(
        "to-label.xlsx", index=False
    )
    assert main([*command, "--out=paper", "--json"]) == 0
    answer = json.loads(capsys.readouterr().out)
    assert "--by date:month" in answer["next"]
    assert 'share of "con" rose from' in (tmp_path / "paper/shares.txt").read_text()
    assert "allowbreak" not in (tmp_path / "paper/shares.tex").read_text()
    assert (tmp_path / "paper/shares.pdf").stat().st_size > 5000
