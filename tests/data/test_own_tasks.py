"""A column, or a table of spans, is a task like the built-in ones."""

import pandas as pd
import pytest

import chasm
from chasm.results.conditions import open_results
from chasm.runs.design import Design
from chasm.runs.settings import make_study
from chasm.studies.experiment import experiment_called, summaries
from chasm.studies.probing_gaps import seen_table
from fixtures.toy import hashed_words, toy_table

pytestmark = pytest.mark.slow  # these run whole studies

SMALL = {"model": hashed_words, "seed": 0}


@pytest.fixture(scope="module")
def table():
    table = toy_table().drop_duplicates("text")
    return table.assign(
        id=[f"t{i}" for i in range(len(table))], Speaker=table["text"].str.split().str[0]
    )


@pytest.fixture(scope="module")
def spans(table):
    """The first word of each text, labelled by its length, with the year as its head."""
    ends, lengths = table["Speaker"].str.len(), table["text"].str.len()
    pairs = {"head_start": lengths - 5, "head_end": lengths - 1}
    return pd.DataFrame({"id": table["id"], "start": 0, "end": ends, "label": ends} | pairs)


def test_a_column_gives_the_scores_that_it_gives_as_the_label(table, tmp_path, monkeypatch):
    monkeypatch.setattr("chasm.runs.design.find_pipeline", None)  # no spaCy model is needed
    own = chasm.run(table, task="SPEAKER", max_instances=10, out=tmp_path, **SMALL)
    usual = chasm.run(table, task="stance", label_column="speaker", out=tmp_path, **SMALL)
    assert own["task"].item() == "speaker"
    pd.testing.assert_frame_equal(own.drop(columns="task"), usual.drop(columns="task"))


def test_spans_copied_from_pos_give_its_scores(table, tmp_path):
    usual = chasm.run(table, task="pos", out=tmp_path, **SMALL)
    words = chasm.load_predictions(tmp_path, setup="in").rename(columns={"gold": "label"})
    words[["row", "start", "end", "label"]].to_csv(tmp_path / "pos.csv", index=False)
    own = chasm.run(table, task=tmp_path / "pos.csv", out=tmp_path, **SMALL)
    assert own["task"].item() == "pos.csv"
    pd.testing.assert_frame_equal(own.drop(columns="task"), usual.drop(columns="task"))


def test_id_text_and_row_name_the_same_spans_past_an_empty_text(table, spans):
    corpus = pd.concat([table[:1].assign(text="", id="gone"), table])
    keyed = [
        spans,
        spans.drop(columns="id").assign(Sentence=table["text"]),
        spans.drop(columns="id").assign(row=range(1, len(spans) + 1))[::-1].astype(str),
    ]
    tasks = [
        Design(make_study({"corpus": corpus, "task": {"x": each}})).folded("x").task
        for each in keyed
    ]
    assert len({task.key for task in tasks}) == 1
    text = table["text"].iloc[0].lower().split()
    assert tasks[0].instances["form"][0] == f"{text[-1][:-1]}\t{text[0]}"


def test_every_frozen_experiment_works_on_them(table, spans, tmp_path):
    tasks = ["speaker", {"pairs": spans, "names": spans[["id", "start", "end", "label"]]}]
    names = ["probing", "mdl", "amnesic", "controls", "transfer"]
    chasm.run(table, task=tasks, experiment=names, out=tmp_path, **SMALL)
    results = open_results(tmp_path)
    for name in names:
        tables = [output.made(results) for output in experiment_called(name).headline]
        shown = {task for table in tables for task in table.index.unique("task")}
        assert name == "probing" or shown >= {"speaker", "pairs", "names"}
    assert len(*summaries(names, results)) == 3
    assert {c["task"] for c in results.where(target="control")} == {"pairs", "names"}
    assert set(seen_table(results).index.unique("task")) == {"pairs", "names"}


@pytest.mark.parametrize(
    "change, message",
    [
        (lambda s: s.drop(columns="id"), "add a column id, text or row"),
        (lambda s: s.assign(id="nobody"), "such as 'nobody'"),
        (lambda s: s.drop(columns="label"), "one column label"),
        (lambda s: s.drop(columns="head_end"), "one column head_end"),
        (lambda s: s.assign(end=500), "from 0 to 500"),
        (lambda s: s.assign(end=0), "holds no word"),
        (lambda s: s.assign(start="first"), "holds no word"),
        (lambda s: s.assign(start=0.5), "holds no word"),
        (lambda s: s.assign(label="same"), "only one class"),
        (lambda s: s[:0], "no labels"),
        (lambda s: "missing.csv", "needs a DataFrame"),
    ],
)
def test_bad_spans_are_refused(table, spans, tmp_path, change, message):
    with pytest.raises(chasm.InputError, match=message):
        chasm.run(table, task={"mine": change(spans)}, out=tmp_path, **SMALL)
