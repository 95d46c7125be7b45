"""`predict` gives the user's table back, with every row and cell as it was."""

import csv
import datetime as dt
import io
import json
import random
import subprocess
import sys
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl.utils.escape import unescape

import chasm
from chasm.calls.classifier import with_labels
from chasm.commands.cli import main
from chasm.data.new_texts import Wanted, read_new
from chasm.data.writers import as_bytes
from chasm.systems.protocol import Prediction
from fixtures.files import write
from fixtures.toy import toy_table

PIECES = [*"\"',;\t\n =+-@|", "\r\n", "🐝", "é", "NA", "007", "-1", "praised", "_x000D_", "\\"]
ADDED = ["predicted", "p_con", "p_pro"]


@pytest.fixture(scope="module")
def svm(tmp_path_factory):
    return chasm.fit(toy_table(), model="svm").save(tmp_path_factory.mktemp("svm"))


def predict(svm, source, out):
    assert main(["predict", str(svm), str(source), "--out", str(out)]) == 0
    return out


def random_table(seed):
    """Columns of Python values, with nulls in all but the last."""
    rng = random.Random(seed)

    def words():
        return "".join(rng.choices(PIECES, k=rng.randint(1, 5)))

    makers = {
        "id": lambda: rng.randrange(2**62, 2**63),
        "text": words,
        "note": words,
        "code": lambda: f"{rng.randrange(1000):05}",
        "day": lambda: dt.date(1990, 1, 1) + dt.timedelta(rng.randrange(20_000)),
        "when": lambda: dt.datetime(2020, 1, 1) + dt.timedelta(seconds=rng.randrange(10**8)),
        "share": lambda: rng.uniform(-1, 1),
        "seen": lambda: rng.random() < 0.5,
    }
    rows = range(rng.randint(1, 12))
    table = {
        n: [make() if rng.random() < 0.7 else None for _ in rows] for n, make in makers.items()
    }
    return table | {"likes": [rng.randint(-9, 9) for _ in rows]}


def as_text(cell):
    return "" if cell is None else str(cell)


def save_delimited(table, path):
    rows = [list(table), *zip(*table.values(), strict=True)]
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter="\t" if path.suffix == ".tsv" else ",").writerows(rows)


def load_delimited(path):
    text = io.StringIO(path.read_bytes().decode("utf-8-sig"), newline="")
    header, *rows = csv.reader(text, delimiter="\t" if path.suffix == ".tsv" else ",")
    return dict(zip(header, map(list, zip(*rows, strict=True)), strict=True))


def save_json(table, path):
    records = (dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True))
    path.write_text("".join(json.dumps(record, default=str) + "\n" for record in records))


def load_json(path):
    records = [json.loads(line) for line in path.read_bytes().splitlines()]
    return {name: [record[name] for record in records] for name in records[0]}


def save_workbook(table, path):
    sheet = (book := openpyxl.Workbook()).active
    for at, (name, cells) in enumerate(table.items(), start=1):
        for row, cell in enumerate([name, *cells], start=1):
            if isinstance(cell, str) or (name == "id" and cell):  # Excel has no such numbers
                text = str(cell).replace("_x", "_x005F_x").replace("\r", "_x000D_")
                sheet.cell(row, at, text).data_type = "s"
            else:
                sheet.cell(row, at, cell)
    book.save(path)


def load_workbook(path):
    columns = openpyxl.load_workbook(path).active.iter_cols()
    plain = ([unescape(c.value) if c.data_type == "s" else c.value for c in own] for own in columns)
    return {name: cells for name, *cells in plain}


FORMATS = {
    ".csv": (save_delimited, load_delimited),
    ".tsv": (save_delimited, load_delimited),
    ".jsonl": (save_json, load_json),
    ".parquet": (
        lambda t, p: pq.write_table(pa.table(t), p),
        lambda p: pq.read_table(p).to_pydict(),
    ),
    ".xlsx": (save_workbook, load_workbook),
}


def is_formula(cell):
    try:
        return float(cell) is None
    except ValueError:
        return cell.lstrip().startswith(("=", "+", "-", "@")) or cell.startswith(("\t", "\r"))


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("suffix", FORMATS)
def test_every_cell_comes_back_in_its_type(svm, tmp_path, suffix, seed):
    save, load = FORMATS[suffix]
    save(random_table(seed), source := tmp_path / f"in{suffix}")
    given, found = load(source), load(out := predict(svm, source, tmp_path / f"out{suffix}"))
    assert list(found) == [*given, *ADDED]
    has_text = [bool(as_text(text).strip()) for text in given["text"]]
    assert [label in ("pro", "con") for label in found["predicted"]] == has_text
    if load is load_delimited:
        assert not any(is_formula(cell) for cells in found.values() for cell in cells)
        for name, cells in given.items():
            assert all(new in (old, f"'{old}") for old, new in zip(cells, found[name], strict=True))
        found = read_new(out, Wanted({"text": ""})).table.to_dict("list")
    assert repr({name: found[name] for name in given}) == repr(given)


@pytest.mark.parametrize("into", FORMATS)
@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".parquet", ".xlsx"])
def test_no_cell_is_lost_between_formats(svm, tmp_path, suffix, into):
    save, load = FORMATS[suffix]
    save(random_table(5), source := tmp_path / f"in{suffix}")
    found = read_new(predict(svm, source, tmp_path / f"out{into}"), Wanted({"text": ""})).table

    def spelt(cells):
        texts = ("" if pd.isna(cell) else str(cell) for cell in cells)
        return [text.replace("T", " ").removesuffix(" 00:00:00") for text in texts]

    for name, cells in load(source).items():
        assert spelt(found[name].tolist()) == spelt(cells), name


def test_parquet_keeps_every_type(svm, tmp_path, capsys):
    big = 1234567890123456789
    table = pa.table(
        {
            "text": ["John praised it", None],
            "small": pa.array([1, None], "int8"),
            "huge": pa.array([2**64 - 1, None], "uint64"),
            "ratio": pa.array([float("nan"), None], "float32"),
            "price": [Decimal("1.10"), None],
            "at": pa.array([1, None], pa.timestamp("ns", "Europe/Oslo")),
            "kind": pa.array(["a", None]).dictionary_encode(),
            "replies": [[big, None], None],
            "user": [{"id": big}, {"id": None}],
            "logo": [None, b"\xff"],
            "predicted": [1, 0],
        }
    )
    pq.write_table(table, source := tmp_path / "in.parquet")
    found = pq.read_table(predict(svm, source, tmp_path / "out.parquet")).select(range(11))
    assert found.schema.types == pq.read_schema(source).types
    assert repr(found.rename_columns(table.column_names).to_pylist()) == repr(table.to_pylist())
    assert main(["predict", str(svm), str(source)]) == 2
    assert "column 'logo', row 2: it holds bytes" in capsys.readouterr().err


def test_json_keeps_its_nesting_and_its_gaps(svm, tmp_path, capsys):
    records = [
        {"text": "John praised it", "id": 10**30, "replies": [{"text": "No."}], "by": {"n": 1.0}},
        {"text": "John blamed it", "id": "a7", "by": None},
    ]
    for some in (records[:1], records):
        write(tmp_path, {"in.jsonl": "\n".join(map(json.dumps, some))})
        lines = predict(svm, tmp_path / "in.jsonl", tmp_path / "out.jsonl").read_text().splitlines()
        found = [{k: v for k, v in json.loads(line).items() if k not in ADDED} for line in lines]
        assert repr(found) == repr(some)
    out = predict(svm, tmp_path / "in.jsonl", tmp_path / "out.parquet")
    assert pd.read_parquet(out)["id"].tolist() == [str(10**30), "a7"]
    assert "written as text" in capsys.readouterr().err


def test_parts_that_differ_keep_their_long_ids(svm, tmp_path):
    (folder := tmp_path / "in").mkdir()
    pd.DataFrame({"text": ["Hum"], "id": [2**62 + 1]}).to_parquet(folder / "a.parquet")
    pd.DataFrame({"text": ["Buzz"]}).to_parquet(folder / "b.parquet")
    found = pd.read_parquet(predict(svm, folder, tmp_path / "out.parquet"))
    assert found["id"].tolist() == [2**62 + 1, pd.NA]


@pytest.mark.parametrize(
    "name, content, texts",
    [
        ("a.csv", 'text\nHum\n\n""\nBuzz, too\n""\n', ["Hum", "", "", "Buzz, too", ""]),
        ("a.csv", "id,text\n1,Hum\n,\n\n3,Buzz\n", ["Hum", "", "Buzz"]),
        ("a.csv", 'id,text\n1,"A "b" c"\n2,"Hum, too"\n', ['A "b" c', "Hum, too"]),
        ("a.txt", "Hum\nGood, argument\nYes, sir\nNo, sir\n", None),
        ("a.txt", "Good, argument\nYes, sir\n", None),
        ("a.txt", "Hum\ntopic, comment\nBuzz\n", None),
    ],
)
def test_no_row_is_lost(svm, tmp_path, name, content, texts):
    write(tmp_path, {name: content})
    found = chasm.load_classifier(svm).predict(tmp_path / name)
    assert found["text"].tolist() == (texts or content.splitlines())
    assert found["predicted"].notna().tolist() == [bool(text) for text in found["text"]]


@pytest.mark.parametrize("name", ["a.csv", "a.txt"])
@pytest.mark.parametrize("column", ["body", "tweet"])
def test_the_header_may_have_the_names_of_the_fit_or_the_usual_ones(tmp_path, name, column):
    write(tmp_path, {name: f"Round 2, May\nid;{column}\n1;Hum\n2;Buzz\n"})
    new = read_new(tmp_path / name, Wanted({"text": ""}, fitted={"text": "body"}))
    assert new.roles["text"].tolist() == ["Hum", "Buzz"]
    assert new.notes == [f"{name}: Lines above the header, which are left out: 1."]


def test_exports_come_back_as_they_were(svm, tmp_path):
    from_r = ['"","text","region"', '"1","John praised it",NA', '"2",NA,"NA"']
    survey = ["ResponseId,text", "Response ID,Why?", "R_1,John praised it"]
    for lines, labels in [(from_r, ['"pro"', "NA"]), (survey, ["", "pro"])]:
        write(tmp_path, {"in.csv": "\n".join(lines)})
        found = predict(svm, tmp_path / "in.csv", tmp_path / "out.csv").read_text().splitlines()
        assert [line.rsplit(",", 3)[0] for line in found] == lines
        assert [line.split(",")[-3] for line in found[1:]] == labels
    tasks = [{"id": 1, "data": {"text": "John praised it"}, "annotations": []}]
    write(tmp_path, {"in.json": json.dumps(tasks)})
    found = json.loads(predict(svm, tmp_path / "in.json", tmp_path / "out.jsonl").read_text())
    assert found | tasks[0] == found and found["predicted"] == "pro"


@pytest.mark.parametrize("labels", [(-1, 1), (False, True), (0.5, 1.0), ("0", "1")], ids=str)
@pytest.mark.parametrize("suffix", ["", ".jsonl", ".xlsx"])
def test_labels_come_back_in_their_type(tmp_path, labels, suffix):
    table = source = toy_table()[::3].reset_index(drop=True)
    table["label"] = table["label"].map(dict(zip(["con", "pro"], labels, strict=True)))
    if suffix:
        FORMATS[suffix][0](table.to_dict("list"), source := tmp_path / f"corpus{suffix}")
    fitted = chasm.fit(source, model="svm", label_kind="class")
    classifier = chasm.load_classifier(fitted.save(tmp_path / "svm"))
    found = classifier.predict(table)
    assert classifier.classes == list(labels) and found["predicted"].equals(table["label"])
    assert classifier.predict([" ", table["text"][0]])["predicted"].isna().tolist() == [True, False]


@pytest.mark.parametrize("kind, first", [("text", "1"), ("integer", 1), ("float", 1.0)])
def test_a_text_with_no_answer_gets_no_label(svm, kind, first):
    record = chasm.load_classifier(svm).record
    record = record.model_copy(update={"classes": ["0", "1"], "label_type": kind})
    found = Prediction(np.full((2, 2), np.nan), chosen=np.array([1, -1]))
    labels = with_labels(read_new(["Hum", "Buzz"], Wanted({"text": ""})), record, found)[
        "predicted"
    ]
    assert labels[0] == first and labels.isna().tolist() == [False, True]


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_out_replaces_only_what_chasm_wrote(svm, toy_csv, tmp_path, capsys, suffix):
    out = tmp_path / f"out{suffix}"
    edited = predict(svm, toy_csv, predict(svm, toy_csv, out)).read_bytes() + b"\n"
    for content in (edited, b"text,predicted,p_con,p_pro\nMine,pro,0,1\n"):
        out.write_bytes(content)
        assert main(["predict", str(svm), str(toy_csv), "--out", str(out)]) == 2
        assert "did not write it" in capsys.readouterr().err and out.read_bytes() == content


def test_only_chasms_own_apostrophes_are_taken_off(tmp_path):
    mine = pd.DataFrame({"text": ["'@ann hi", "'=1"], "topic": "bees"})
    mine.to_csv(tmp_path / "mine.csv", index=False)
    assert chasm.load_corpus(tmp_path / "mine.csv")["text"].tolist() == ["'@ann hi", "'=1"]
    own = mine.assign(text=["@ann hi", "'=1"], topic="=bees", predicted="-1")
    (path := tmp_path / "own.csv").write_bytes(as_bytes(own, ".csv"))
    assert path.read_text().splitlines()[1:] == ["'@ann hi,'=bees,-1", "''=1,'=bees,-1"]
    assert chasm.load_corpus(path)[list(own)].values.tolist() == own.values.tolist()


@pytest.mark.slow
def test_standard_output_is_guarded_in_a_file_and_plain_in_a_pipe(svm, tmp_path):
    write(tmp_path, {"in.csv": "text\n=1+1\n"})
    script = "import sys; from chasm.commands.cli import main; sys.exit(main())"
    words = [sys.executable, "-c", script, "predict", svm, tmp_path / "in.csv"]
    with (tmp_path / "out.csv").open("w") as file:
        subprocess.run(words, stdout=file, check=True)
    assert (tmp_path / "out.csv").read_text().splitlines()[1].startswith("'=1+1,")
    piped = subprocess.run(words, capture_output=True, text=True, check=True)
    assert piped.stdout.splitlines()[1].startswith("=1+1,") and "formulas: 1" in piped.stderr
