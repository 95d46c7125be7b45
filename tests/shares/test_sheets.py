"""Drawing a sample, and reading it back as people save it."""

import numpy as np
import pandas as pd
import pytest

import chasm
from chasm.shares.telling import paper_table, share_figure, topic_paragraph
from examples import example_posts, example_sheet
from fixtures.figures import check_legible

POSTS = example_posts()
SHEET = example_sheet(POSTS)
SHARES = chasm.estimate_shares(POSTS, SHEET)
NUMBERS = ["share", "low", "high", "counted", "accuracy"]
BARE = POSTS[["text", "topic", "predicted"]]


def with_labels(sheet, **labels):
    """As in `at3="pro"`."""
    sheet = sheet.astype({"label": object})
    for at, label in labels.items():
        sheet.loc[int(at[2:]), "label"] = label
    return sheet


def test_a_sample_shows_nothing_that_could_sway():
    mine = POSTS.assign(label=POSTS["truth"], ID=POSTS.index + 10**18).set_axis(POSTS.index[::-1])
    sheet = chasm.draw_sample(mine, size=450)
    assert list(sheet) == ["row", "id", "topic", "text", "label", "draw"]
    assert sheet["topic"].value_counts().to_dict() == {"trams": 450, "bees": 400}
    assert sheet["row"].is_unique and (sheet["label"] == "").all()
    assert sheet["text"].tolist() == mine["text"].iloc[sheet["row"]].tolist()
    assert (sheet["id"] == sheet["row"] + 10**18).all()


def test_a_larger_sample_extends_a_smaller_one_and_another_seed_does_not():
    large = chasm.draw_sample(POSTS[["text", "topic"]], size=80)
    assert large.groupby("topic").head(50)["row"].tolist() == SHEET["row"].tolist()
    assert len(set(chasm.draw_sample(POSTS, seed=1)["row"]) & set(SHEET["row"])) < 30
    with pytest.raises(chasm.InputError, match="drawn with seed 0, not 1"):
        chasm.draw_sample(POSTS, 80, seed=1, labels=SHEET)


def test_the_draw_is_unrelated_to_data_made_with_the_same_seed():
    numbers = np.random.default_rng(0).random(1000)
    assert 0.35 < numbers[chasm.draw_sample(POSTS, seed=0)["row"]].mean() < 0.65


def test_the_numbers_by_hand():
    bees, own = SHARES.iloc[0], POSTS.loc[SHEET["row"][:50]]
    y, everyone = (own["truth"] == "con") * 1.0, POSTS[:400]
    expected = everyone["predicted"].map(y.groupby(own["predicted"]).mean()).mean()
    assert bees["share"] == pytest.approx(100 * expected)
    assert bees["counted"] == pytest.approx(100 * (everyone["predicted"] == "con").mean())
    assert bees["accuracy"] == pytest.approx(100 * (own["truth"] == own["predicted"]).mean())
    assert bees[["texts", "labelled", "skipped"]].tolist() == [400, 50, 0]


HARMLESS = {
    "sorted": lambda s: s.sort_values(["label", "text"]),
    "case": lambda s: s.assign(label=" " + s["label"].str.upper()).rename(columns=str.title),
    "columns": lambda s: s.assign(note="sure").iloc[:, ::-1],
    "fewer columns": lambda s: s[["row", "label", "draw"]],
    "floats": lambda s: s.astype({"row": float}),
    "twice": lambda s: pd.concat([s, s[:3], s[3:5].assign(label="")]),
    "empty lines": lambda s: s.reindex(range(103)),
    "topics as dates": lambda s: s.assign(topic=pd.Timestamp("2020-03-01")),
    "a page a topic": lambda s: dict(list(s.groupby("topic")), notes=s[["text"]]),
}


@pytest.mark.parametrize("change", HARMLESS)
def test_a_harmless_change_changes_nothing(change):
    assert chasm.estimate_shares(POSTS, HARMLESS[change](SHEET)).equals(SHARES)


SAVED = {
    "a.xlsx": lambda s, path: s.to_excel(path, index=False),
    "a.csv": lambda s, path: s.to_csv(path, sep=";", encoding="utf-8-sig", index=False),
    "a.txt": lambda s, path: s.to_csv(path, sep="\t", encoding="utf-16", index=False),
    "a.jsonl": lambda s, path: s.to_json(path, orient="records", lines=True),
    "a.parquet": lambda s, path: s.to_parquet(path),
}


@pytest.mark.parametrize("name", SAVED)
def test_any_format_will_do(name, tmp_path):
    SAVED[name](SHEET[::-1], sheet := tmp_path / name)
    SAVED[name](POSTS, posts := tmp_path / f"posts {name}")
    pd.testing.assert_frame_equal(chasm.estimate_shares(posts, sheet), SHARES)


ROW = SHEET["row"][3]
BY_HAND = pd.DataFrame({"text": ["One of my own."], "label": "pro"})
REFUSED = {
    "no column draw.*random sample": lambda s: s.drop(columns="draw"),
    "did not draw.*One of my own": lambda s: pd.concat([s, BY_HAND]),
    "does not match": lambda s: s.assign(row=sorted(s["row"])),
    "does not match.* 5000": lambda s: s.assign(row=s["row"].replace(ROW, 5000)),
    "only some columns": lambda s: s.assign(text=s["text"].to_numpy()[::-1]),
    "several seeds": lambda s: pd.concat([s, example_sheet(POSTS, seed=4)]),
    f"different labels.* {ROW}\\.": lambda s: pd.concat([with_labels(s, at3=c) for c in "12"])
    .replace({"label": {"1": "pro", "2": "con"}}),
    f"'por' \\(perhaps pro\\).* {ROW}\\.": lambda s: with_labels(s, at3="por"),
    "'\\?' where.*leave the cell empty": lambda s: with_labels(s, at3="?", at4="?", at5="?"),
    "no labels yet": lambda s: s.assign(label=None),
    "no rows": lambda s: s[:0],
    "several columns called label": lambda s: s.assign(Label="pro"),
}  # fmt: skip


@pytest.mark.parametrize("cause", REFUSED)
def test_a_sheet_that_is_not_the_sample_is_refused(cause):
    with pytest.raises(chasm.InputError, match=cause):
        chasm.estimate_shares(POSTS, REFUSED[cause](SHEET))


OTHER_PREDICTIONS = {
    "has 399 texts, and the draw was from 400": POSTS[1:],
    "does not match": POSTS.sort_values(["topic", "p_con"]),
    "same rows": POSTS.assign(text="New " + POSTS["text"]),
    "same --topic-column": POSTS.drop(columns="topic"),
    "no column predicted": POSTS.drop(columns="predicted"),
    "has no predictions": POSTS.assign(predicted=None),
    "no texts": POSTS[:0],
}


@pytest.mark.parametrize("cause", OTHER_PREDICTIONS)
def test_predictions_of_other_texts_are_refused(cause):
    with pytest.raises(chasm.InputError, match=cause):
        chasm.estimate_shares(OTHER_PREDICTIONS[cause], SHEET)


def test_a_damaged_text_is_named_and_its_label_read(caplog):
    damaged = SHEET.assign(text=SHEET["text"].mask(SHEET["row"] == ROW, "#NAME?"))
    assert chasm.estimate_shares(POSTS, damaged).equals(SHARES)
    assert f"changed since the draw, where the column row has {ROW}." in caplog.text


def test_stopping_early_is_a_smaller_sample():
    stopped = SHEET.assign(label=SHEET["label"].where(SHEET.index % 50 < 20))
    smaller = chasm.estimate_shares(POSTS, example_sheet(POSTS, size=20))
    assert chasm.estimate_shares(POSTS, stopped.sort_values("text")).equals(smaller)


def test_skipped_and_deleted_texts_are_counted_and_widen_the_interval(caplog):
    skipped = chasm.estimate_shares(POSTS, with_labels(SHEET, at3="", at9=None, at20=" "))
    assert skipped.equals(chasm.estimate_shares(POSTS, SHEET.drop([3, 9, 20])))
    assert skipped["skipped"].tolist() == [3, 3, 0, 0] and f"row has {ROW}," in caplog.text
    for low, high in [("low", "high"), ("accuracy_low", "accuracy_high")]:
        assert (skipped[high] - skipped[low] > SHARES[high] - SHARES[low] + 3)[:2].all()
    assert "50 texts, less 3 skipped" in topic_paragraph(skipped[:2])


def test_a_topic_with_no_labels_has_no_estimate(caplog):
    found = chasm.estimate_shares(POSTS, SHEET[:50])
    assert found[:2].equals(SHARES[:2]) and "no estimate: trams" in caplog.text
    assert found[2:]["share"].isna().all() and (found[2:]["high"] - found[2:]["low"] == 100).all()
    assert "no estimate" in topic_paragraph(found[2:]) and found["more_labels"][2] > 200


def test_classes_that_are_numbers_keep_their_type():
    code = {"con": -1, "pro": 1}
    posts = BARE.assign(predicted=BARE["predicted"].map(code))
    sheet = SHEET.assign(label=SHEET["label"].map({"con": -1.0, "pro": "+1"}))
    found = chasm.estimate_shares(posts, sheet)
    assert found["label"].tolist() == [-1, 1, -1, 1]
    assert found[NUMBERS].equals(chasm.estimate_shares(BARE, SHEET)[NUMBERS])


def test_a_class_that_was_never_predicted(caplog):
    found = chasm.estimate_shares(BARE.assign(predicted="pro"), SHEET)
    assert found["counted"].tolist() == [0, 100, 0, 100] and "for classes: con" in caplog.text
    assert found["share"][0] == pytest.approx(100 * (SHEET["label"][:50] == "con").mean())
    once = with_labels(SHEET, at3="off-topic")
    for posts in (BARE, POSTS):
        with pytest.raises(chasm.InputError, match="--class"):
            chasm.estimate_shares(posts, once)
        found = chasm.estimate_shares(posts, once, classes=["Off-topic"])
        assert found.set_index(["topic", "label"])["share"]["bees", "Off-topic"].round() == 2


def test_probabilities_that_are_empty_or_are_none_leave_the_labels(caplog):
    expected = chasm.estimate_shares(BARE, SHEET)
    assert chasm.estimate_shares(POSTS.assign(p_con="", p_pro=None), SHEET).equals(expected)
    assert not caplog.text
    assert chasm.estimate_shares(BARE.assign(p_value=0.05), SHEET).equals(expected)
    assert "not a probability for each class: p_value" in caplog.text


def test_a_classifier_that_learnt_from_the_sample_does_not_narrow_the_interval(caplog):
    learnt = POSTS.index.isin(SHEET["row"])
    posts = BARE.assign(predicted=POSTS["truth"].where(learnt, "pro"), trained_on=learnt)
    alone = chasm.estimate_shares(BARE.assign(predicted="pro"), SHEET)
    assert chasm.estimate_shares(posts, SHEET)[NUMBERS[:3]].equals(alone[NUMBERS[:3]])
    assert "trained on texts of the sample, in: bees, trams" in caplog.text


def test_predictions_without_texts(caplog):
    assert chasm.estimate_shares(POSTS.drop(columns="text"), SHEET).equals(SHARES)
    assert "order cannot be checked" in caplog.text
    sheet = example_sheet(posts := POSTS.assign(id=POSTS.index))
    assert chasm.estimate_shares(posts := posts.drop(columns="text"), sheet).equals(SHARES)
    with pytest.raises(chasm.InputError, match="different ids"):
        chasm.estimate_shares(posts.sort_values(["topic", "p_con"]), sheet)


def test_a_file_with_no_topics_and_some_empty_rows(caplog):
    posts = POSTS.drop(columns="topic")
    posts.loc[:9, ["text", "predicted", "p_con", "p_pro"]] = None
    found = chasm.estimate_shares(posts, sheet := example_sheet(posts, size=1000))
    assert sheet["row"].min() == 10 and "so it is one topic" in caplog.text
    assert found["low"][0] == pytest.approx(100 * (posts["truth"][10:] == "con").mean())
    assert topic_paragraph(found).startswith("Of the 990 texts, all of which were labelled")
    assert (found["more_labels"] == 0).all()


@pytest.mark.parametrize("bad", [{"size": 0}, {"size": 2.5}, {"seed": -1}, {"epochs": 2}])
def test_bad_arguments(bad):
    with pytest.raises(chasm.InputError, match=next(iter(bad))):
        chasm.draw_sample(POSTS, **bad)


@pytest.mark.parametrize("n_topics", [1, 12, 60])
def test_the_figure_and_the_table_show_each_value_under_its_name(n_topics):
    def printed(column):
        return pytest.approx(list(map(float, column)), abs=0.051)

    posts = POSTS.assign(topic=[f"topic {number % n_topics}" for number in POSTS.index])
    shares = chasm.estimate_shares(posts, example_sheet(posts, size=8))
    check_legible(figure := share_figure(shares))
    table, ticks = paper_table(shares), figure.axes[0].get_yticklabels()
    for ax in figure.axes:
        own = table.loc[[(tick.get_text(), ax.get_title()) for tick in ticks]]
        _, dots, crosses = ax.collections
        assert dots.get_offsets()[:, 0].tolist() == printed(own["Share (%)"])
        assert crosses.get_offsets()[:, 0].tolist() == printed(own["Counted (%)"])
