"""A file as people save it reads as the clean one does, or is refused with the cause."""

import csv
import io
import json

import pytest

from chasm import InputError
from chasm.data.catalogue import load_corpus
from chasm.runs.design import corpus_of
from chasm.runs.settings import Study

ROWS = [
    ["bees", 'Crème costs 5¢; "too much", señor.', "None"],
    ["bees", "Hives sting.", "NA"],
    ["trams", "Rails rust.", "None"],
]
HEADER = ["topic", "text", "label"]


def saved(rows, **dialect):
    csv.writer(buffer := io.StringIO(), **dialect).writerows(rows)
    return buffer.getvalue()


def read(folder, content, **named):
    path = folder / "corpus.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_corpus(str(path), named).rows[HEADER].values.tolist()


CLEAN = saved([HEADER, *ROWS])
FORMS = {
    "clean": CLEAN,
    "bom": CLEAN.encode("utf-8-sig"),
    "windows-1252": CLEAN.encode("cp1252"),
    "utf-16": CLEAN.encode("utf-16"),
    "bare cr": saved([HEADER, *ROWS], lineterminator="\r"),
    "semicolons": saved([HEADER, *ROWS], delimiter=";"),
    "tabs": saved([HEADER, *ROWS], delimiter="\t"),
    "tabs, unquoted": "\n".join(map("\t".join, [HEADER, *ROWS])),
    "all quoted": saved([HEADER, *ROWS], quoting=csv.QUOTE_ALL),
    "spaces after commas": "\n".join(
        ", ".join(saved([[c]]).strip() for c in r) for r in [HEADER, *ROWS]
    ),
    "a separator hint": "sep=;\n" + saved([HEADER, *ROWS], delimiter=";"),
    "other names": saved([[" Target ", "TWEET", "Stance"], *ROWS]),
    "title and gaps": saved([["Round 2, topic survey"], [], HEADER, ["", "", ""], *ROWS, []]),
    "trailing separators": saved([[*row, ""] for row in [HEADER, *ROWS]]),
    "typed case": saved([HEADER, ROWS[0], ["Bees ", *ROWS[1][1:]], [*ROWS[2][:2], "none"]]),
}


@pytest.mark.parametrize("form", FORMS)
def test_forms_read_as_the_clean_file(tmp_path, form):
    assert read(tmp_path, FORMS[form]) == ROWS


def test_a_file_that_was_saved_garbled_gets_a_warning(tmp_path):
    (path := tmp_path / "stray.csv").write_bytes(CLEAN.encode().decode("cp1252").encode())
    assert "wrongly decoded" in load_corpus(str(path)).notes[-1]


@pytest.mark.parametrize("separator", ",;\t")
def test_a_line_of_a_quoted_text_is_not_taken_for_a_row(tmp_path, separator):
    rows = [["bees", "Two,;\nlines,; here", "pro"], ["trams", "One, two, three, four", "con"]]
    assert read(tmp_path, saved([HEADER, *rows], delimiter=separator)) == rows


def test_columns_can_be_named_or_numbered(tmp_path):
    assert read(tmp_path, saved([["kind", "text", "label"], *ROWS]), topic="1") == ROWS
    with pytest.raises(InputError, match="If that row is a header"):
        read(tmp_path, saved([["a", "b", "c"], *ROWS]), topic="1", text="2")
    assert read(tmp_path, saved([["a", "b", "c"], *ROWS]), topic="A", text="b", label="c") == ROWS
    assert read(tmp_path, saved(ROWS), topic="1", text="2", label="3") == ROWS
    assert read(tmp_path, CLEAN, topic="1", text="2", label="3") == ROWS


@pytest.mark.parametrize(
    "content, message",
    [
        ("", "is empty"),
        ("topic,text\n", "no texts"),
        ("topic,id\nbees,1\n", "no text column"),
        ("text,label\nHi,pro\n", "columns are: text, label.*--topic-column"),
        ("topic,text,tweet\nbees,a,b\n", "several possible text columns"),
        ("topic,text\nbees,Hives, they sting\n", "line 2, .* does not fit"),
        ('topic,text,label\nbees,"Hives\nsting" a lot,pro\n', "line 2, .* does not fit"),
        ("topic,text\nbees,Hi\n,Ho\n", "no topic"),
        (saved(ROWS), "by number"),
        ('"topic,text";;\n"bees,Hi";;\n', "one cell"),
        (b"PK\x03\x04\x00\x00\xff\xfe\x81", "neither text nor"),
    ],
)
def test_bad_files_are_refused_with_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


def test_the_sample_files(shared):
    expected = json.loads((shared / "inputs/expected.json").read_text())
    clean = load_corpus(str(shared / "inputs/clean.csv"))
    refusals = {
        "ids-only.csv": "no text column",
        "no-topic.csv": "columns are: .*--topic-column",
        "no-header.tsv": "by number",
        "one-cell-rows.csv": "each row sits in one cell",
    }
    for name, about in expected.items():
        if "refuse" in about:
            with pytest.raises(InputError, match=refusals[name]):
                load_corpus(str(shared / "inputs" / name))
            continue
        corpus = corpus_of(Study(corpus=str(shared / "inputs" / name)))
        assert corpus.rows["topic"].value_counts().to_dict() == about["topics"], name
        assert corpus.rows["label"].value_counts().to_dict() == about["labels"], name
        assert bool(corpus.notes) == ("with a warning" in about["form"] or "1252" in name), name
        if name not in ("unquoted.tsv", "quoted-multiline.txt", "blank-label.csv"):
            assert corpus.texts == clean.texts, name


@pytest.mark.parametrize("header", ["Quote,Theme,Party", "Quote,Theme,Party,split"])
def test_one_message_names_every_missing_column(tmp_path, header):
    (path := tmp_path / "talks.csv").write_text(f"{header}\nHives hum.,bees,green\n")
    with pytest.raises(InputError, match="--text-column.*--topic-column.*--label-column"):
        load_corpus(str(path))
