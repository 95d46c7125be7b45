"""Every format gives back what was written to it."""

import json
import zipfile

import datasets
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import chasm
from chasm import InputError
from chasm.data.catalogue import load_corpus
from chasm.data.labels import label_key
from fixtures.files import COLUMNS, TABLE, WRITERS
from fixtures.toy import hashed_words, toy_table


def rows_of(source, **named):
    source = source if hasattr(source, "shape") else str(source)
    return load_corpus(source, named).rows[COLUMNS].fillna("").values.tolist()


AWKWARD = [
    *"\"',;\t\n\r |\\=#{}[]_",
    "NA",
    "None",
    "null",
    "1.0",
    "007",
    "=1+1",
    "#N/A",
    "_x000D_",
    "text",
]
PIECES = st.sampled_from(AWKWARD) | st.characters(
    exclude_categories=["Cs"], exclude_characters="\0"
)
CELLS = st.lists(PIECES, min_size=1, max_size=8).map("".join).filter(str.strip)
VALUES = CELLS.filter(lambda cell: cell != "#N/A")  # which a spreadsheet takes for an error


@pytest.mark.slow
@pytest.mark.parametrize("name", [*WRITERS, "DataFrame", "Dataset"])
@settings(max_examples=40)
@given(st.lists(st.tuples(CELLS, VALUES, VALUES), min_size=1, max_size=4))
def test_anything_comes_back_unchanged(tmp_path_factory, name, rows):
    table = pd.DataFrame(rows, columns=COLUMNS)
    if name == "a.conllu":  # a comment is one line, with no space at its ends
        table = table.map(lambda cell: " ".join(cell.split()))
    if name == "a.xlsx":
        table = table.replace("#N/A", "#N/A.")
    if name in WRITERS:
        WRITERS[name](table, source := tmp_path_factory.getbasetemp() / name)
    else:
        source = table if name == "DataFrame" else datasets.Dataset.from_pandas(table)
    found = load_corpus(str(source) if name in WRITERS else source, topic_separator="none").rows
    assert found["text"].tolist() == table["text"].tolist()
    for column in ("topic", "label"):
        assert found[column].map(label_key).tolist() == table[column].map(label_key).tolist()
        assert set(found[column]) <= {" ".join(cell.split()) for cell in table[column]}


@pytest.mark.parametrize(
    "content",
    [
        {"version": 2, "data": TABLE.to_dict("records")},
        TABLE.to_dict("list"),
        {
            topic: own.drop(columns="topic").to_dict("records")
            for topic, own in TABLE.groupby("topic")
        },
        {"train": TABLE[:2].to_dict("records"), "test": TABLE[2:].to_dict("records")},
    ],
)
def test_json_in_other_shapes(tmp_path, content):
    (tmp_path / "a.json").write_text(json.dumps(content, indent=1), encoding="utf-16")
    assert rows_of(tmp_path / "a.json") == TABLE.values.tolist()


def test_numbers_are_the_same_names_in_every_format(tmp_path):
    table = TABLE.assign(topic=[2019, 2019, 2020], label=[1, None, -1])
    table.to_parquet(tmp_path / "a.parquet")
    table.to_excel(tmp_path / "a.xlsx", index=False)
    table.convert_dtypes().to_csv(tmp_path / "a.csv", index=False)
    table.convert_dtypes().to_json(tmp_path / "a.json", orient="records")
    for source in [table, *tmp_path.iterdir()]:
        assert [row[1:] for row in rows_of(source)] == [["2019", "1"], ["2019", ""], ["2020", "-1"]]


def test_a_nested_field_is_named_with_a_dot(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"text": "Hi", "meta": {"site": "a"}}\n' * 2)
    assert rows_of(tmp_path / "a.jsonl", topic="meta.site") == [["Hi", "a", ""]] * 2


def test_a_data_set_gives_its_label_names_and_its_sets():
    features = {"text": datasets.Value("string"), "topic": datasets.Value("string")}
    features["label"] = datasets.ClassLabel(names=["con", "pro"])
    data = datasets.Dataset.from_dict(
        TABLE.assign(label=[1, -1, 0]).to_dict("list"), datasets.Features(features)
    )
    corpus = load_corpus(datasets.DatasetDict(train=data.select([2, 1]), test=data.select([0])))
    assert corpus.rows["label"].fillna("").tolist() == ["con", "", "pro"]
    assert corpus.rows["set"].tolist() == ["train", "train", "test"]


def test_run_takes_a_data_set(tmp_path):
    tables = [
        chasm.run(corpus, model=hashed_words, task="stance", seed=0, out=tmp_path / str(i))
        for i, corpus in enumerate([toy_table(), datasets.Dataset.from_pandas(toy_table())])
    ]
    pd.testing.assert_frame_equal(*tables)


def test_a_folder_and_a_workbook_name_their_topics(tmp_path):
    (folder := tmp_path / "corpus").mkdir()
    bees, trams = (own.drop(columns="topic") for _, own in TABLE.groupby("topic"))
    bees.rename(columns={"text": "Tweet"}).to_csv(folder / "bees.csv", index=False, sep=";")
    trams.to_parquet(folder / "trams.parquet")
    for name in ("README.txt", "notes.pdf", ".DS_Store", "~$bees.xlsx"):
        (folder / name).write_text("Not a table")
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        bees.to_excel(book, sheet_name="bees", index=False)
        trams.to_excel(book, sheet_name="trams", startrow=3, startcol=1, index=False)
    assert rows_of(folder) == rows_of(tmp_path / "a.xlsx") == TABLE.values.tolist()
    assert load_corpus(str(folder)).notes == ("Not read in corpus: README.txt, notes.pdf.",)


@pytest.mark.parametrize("header", ["", "Text\n"])
def test_a_folder_of_plain_lines(tmp_path, header):
    lines = ['"Hives sting, they say; so what', "Clover, at last."]
    (tmp_path / "bees.txt").write_text(header + "\n\n".join(lines))
    assert rows_of(tmp_path) == [[line, "bees", ""] for line in lines]


def test_files_named_for_sets_are_not_taken_for_topics(tmp_path):
    for name in ("train", "test"):
        TABLE.drop(columns="topic").to_csv(tmp_path / f"{name}.csv", index=False)
    with pytest.raises(InputError, match="test in .* has no topic column"):
        rows_of(tmp_path)


def test_a_treebank_in_another_language_needs_no_pipeline(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("chasm.runs.design.find_pipeline", None)
    (folder := tmp_path / "corpus").mkdir()
    for topic in ("Bienen", "Bahnen", "Boote"):
        words = f"1 {topic} _ NOUN _ _ 2 nsubj _ _\n2 zählen _ VERB _ _ 0 root _ _\n"
        words += "3 {} _ NUM _ _ 2 obj _ SpaceAfter=No\n4 . _ _ _ _ 2 _ _ _\n"
        sentences = (
            f"# newdoc id = {topic}{i}\n" * (i % 2 == 0) + words.format(i).replace(" ", "\t")
            for i in range(20)
        )
        (folder / f"{topic}.conllu").write_text(
            "\n".join(sentences), encoding="utf-8", newline="\r\n"
        )
    corpus = load_corpus(str(folder), {"group": "document"})
    assert corpus.texts[1] == "Bahnen zählen 1." and corpus.rows["group"].nunique() == 30
    table = chasm.run(folder, model=hashed_words, seed=0, out=tmp_path / "out")
    assert table["task"].tolist() == ["dep", "pos"] and "ner" not in caplog.text
    assert set(chasm.load_predictions(tmp_path / "out", task="pos")["gold"]) == {
        "NOUN",
        "VERB",
        "NUM",
    }


@pytest.mark.parametrize(
    "name, content, message",
    [
        ("a.json", '[{"text": "a", "topic": "b"}', "not valid JSON"),
        ("a.jsonl", '{"text": "a", "topic": "b"}\n{"text": }', "line 2"),
        ("a.json", '["a", "b"]', "one JSON object for each text"),
        ("a.json", "", "one JSON object for each text"),
        ("a.json", '[{"text": [["a"]], "topic": "b"}]', "a.json, column 'text'.* holds a list"),
        ("a.json", '[{"text": "cut \\ud83d", "topic": "b"}]', "half a character"),
        ("a.parquet", "text,topic", "not a whole Parquet"),
        ("a.xlsx", "text,topic", "not a workbook"),
        ("a.conllu", "one two", "not valid CoNLL-U"),
        ("a.conllu", "1\tHi\t_\tX\t_\t_\t7\tdep\t_\t_\n", "head within its sentence"),
    ],
)
def test_bad_files_are_refused_with_the_cause(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message):
        rows_of(tmp_path / name)


def test_a_zip_that_is_no_workbook_and_an_empty_folder(tmp_path):
    with pytest.raises(InputError, match="holds no corpus"):
        rows_of(tmp_path)
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w") as archive:
        archive.writestr("a.txt", "text")
    with pytest.raises(InputError, match="not a workbook"):
        rows_of(tmp_path)
