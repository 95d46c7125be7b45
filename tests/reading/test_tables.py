"""Tables as surveys, hubs and shared tasks hand them out. The texts are model-written."""

import json
import re
import zipfile

import datasets
import pandas as pd
import pyreadstat
import pytest
import rdata

import chasm
from chasm import InputError
from chasm.commands.cli import main
from fixtures.toy import toy_table

TOY = toy_table()
ROLES = ["text", "topic", "label"]
CODED = TOY.assign(label=TOY["label"].map({"pro": 1, "con": 2}))
NAMES = {"label": {1: "pro", 2: "con"}}


def rows_of(source, **settings):
    return chasm.load_corpus(source, **settings)[ROLES].fillna("").to_numpy().tolist()


def two_files(path, texts=None, labels=None):
    path.mkdir()
    table = TOY.assign(ID=TOY.index + 100)
    (table.drop(columns="label") if texts is None else texts).to_csv(path / "a.csv", index=False)
    labels = table[["ID", "label"]][::-1] if labels is None else labels
    labels.rename(columns=str.lower).to_json(path / "b.jsonl", orient="records", lines=True)
    return path


def two_sheets(path):
    with pd.ExcelWriter(path) as book:
        TOY[["text", "topic"]].to_excel(book, sheet_name="posts", index_label="post_id")
        TOY[["label"]][::-1].to_excel(book, sheet_name="codes", index_label="post_id")


def from_the_hub(path):
    data = datasets.Dataset.from_pandas(CODED.assign(label=CODED["label"] - 1))
    data.cast_column("label", datasets.ClassLabel(names=["pro", "con"])).to_parquet(path)


def with_hidden_sheet(path):
    with pd.ExcelWriter(path) as book:
        TOY[:9].assign(label="old").to_excel(book, sheet_name="old", index=False)
        TOY.to_excel(book, sheet_name="new", index=False)
        book.sheets["old"].sheet_state, book.book.active = "hidden", 1


def rewritten(path, part, pattern, replacement):
    with zipfile.ZipFile(path) as book:
        parts = {name: book.read(name).decode() for name in book.namelist()}
    changed = {n: re.sub(pattern, replacement, t) for n, t in parts.items() if part in n}
    assert changed.items() - parts.items()
    with zipfile.ZipFile(path, "w") as book:
        for name, text in (parts | changed).items():
            book.writestr(name, text)


def with_empty_fill(path):
    TOY.to_excel(path, index=False)
    rewritten(path, "styles", r"<fill><patternFill ?/></fill>", "<fill/>")


FORMS = {
    "a.dta": lambda path: CODED.to_stata(path, write_index=False, value_labels=NAMES),
    "a.sav": lambda path: pyreadstat.write_sav(CODED, path, variable_value_labels=NAMES),
    "a.rds": lambda path: rdata.write_rds(path, TOY.astype(object).astype({"label": "category"})),
    "a.RData": lambda path: rdata.write_rda(path, {"n": 3, "posts": TOY.astype(object)}),
    "hub.parquet": from_the_hub,
    "hidden.xlsx": with_hidden_sheet,
    "fill.xlsx": with_empty_fill,
    "sheets.xlsx": two_sheets,
    "folder": two_files,
}


@pytest.mark.parametrize("name", FORMS)
def test_each_form_reads_as_a_clean_csv_does_in_every_command(tmp_path, name):
    FORMS[name](path := tmp_path / name)
    assert rows_of(path) == rows_of(TOY)
    labelled = chasm.fit(path, model="svm").predict(path)
    assert labelled["text"].tolist() == TOY["text"].tolist()
    assert (labelled["predicted"] == labelled["label"]).all()
    assert chasm.draw_sample(path, 5)["text"].equals(chasm.draw_sample(TOY, 5)["text"])


@pytest.mark.parametrize("name", ["a.dta", "a.sav", "a.rds"])
def test_a_damaged_file_is_named(tmp_path, name):
    FORMS[name](path := tmp_path / name)
    path.write_bytes(path.read_bytes()[:90])
    with pytest.raises(InputError, match=r"Cannot read .* Save it from \w+ as CSV"):
        rows_of(path)


IDS = pd.DataFrame({"id": [1, 2], "text": ["Hum.", "Rust."], "topic": ["bees", "trams"]})


@pytest.mark.parametrize(
    "texts, ids, cause",
    [
        (IDS, [1, 3], "has ids that a lacks: '3'"),
        (IDS, [1, 1, 2], "several rows for an id: '1'"),
        (IDS.assign(id=1), [1], "several texts for an id"),
    ],
)
def test_a_join_that_would_lose_or_multiply_rows_is_refused(tmp_path, texts, ids, cause):
    with pytest.raises(InputError, match=cause):
        rows_of(two_files(tmp_path / "a", texts, pd.DataFrame({"id": ids, "label": "pro"})))


def test_a_text_that_no_row_points_to_is_kept_or_counted(tmp_path, caplog):
    labels = pd.DataFrame({"id": [2], "label": "pro"})
    kept = rows_of(two_files(tmp_path / "a", IDS, labels))
    assert kept == [["Hum.", "bees", ""], ["Rust.", "trams", "pro"]]
    stances = pd.DataFrame({"id": 2, "topic": ["bees", "trams"], "label": ["no", "con"]})
    pointed = rows_of(two_files(tmp_path / "b", IDS.drop(columns="topic"), stances))
    assert pointed == [["Rust.", "bees", "no"], ["Rust.", "trams", "con"]]
    assert "no row points to, which are left out: 1" in caplog.text


def test_each_set_of_labels_takes_its_own_texts(tmp_path):
    for name in ("train", "test"):
        IDS.assign(text=IDS["text"] + name).to_csv(tmp_path / f"{name}_texts.csv", index=False)
        IDS[["id"]].assign(label=name).to_csv(tmp_path / f"{name}_labels.csv", index=False)
    corpus = chasm.load_corpus(tmp_path)
    assert len(corpus) == 4 and corpus["label"].equals(corpus["set"])
    assert all(row.text.endswith(row.label) for row in corpus.itertuples())


@pytest.mark.parametrize("suffix", [".xlsx", ".csv"])
def test_an_error_cell_is_no_label(tmp_path, suffix):
    table, path = IDS.assign(label=["#N/A", "#REF!"]), tmp_path / f"a{suffix}"
    table.to_csv(path) if suffix == ".csv" else table.to_excel(path)
    assert chasm.load_corpus(path)["label"].isna().all()


def test_an_escaped_emoji_in_a_workbook(tmp_path):
    IDS.to_excel(path := tmp_path / "a.xlsx", index=False)
    rewritten(path, "xl/", "Hum", "_xD83D__xDC1D_")
    assert rows_of(path)[0][0] == "🐝."


def test_one_number_in_several_spellings_is_one_name():
    labels, topics = ["1.0", "1E+00", "1", "0.00", "0", "-1"], ["2019.0", "2019", "1.1", "1.10"]
    table = TOY[:12].assign(label=labels * 2, topic=topics * 3)
    corpus = chasm.load_corpus(table, drop_label="-1.0")
    assert corpus["label"].value_counts().to_dict() == {"1": 6, "0": 4}
    assert set(corpus["topic"]) == {"2019", "1.1", "1.10"}
    stopped = TOY.assign(**{c: TOY[c].mask(TOY.index == 3, TOY[c] + ".") for c in ROLES[1:]})
    assert rows_of(stopped) == rows_of(TOY)


@pytest.mark.parametrize("separator", ",;|")
def test_several_topics_in_a_cell(separator):
    table = TOY[::50].assign(topic=["bees", "trams", "owls", f"bees{separator} owls", "trams"])
    with pytest.raises(InputError, match="--topic-separator"):
        rows_of(table)
    split = rows_of(table, topic_separator=separator)
    assert [row[1] for row in split] == ["bees", "trams", "owls", "bees", "owls", "trams"]
    lists = table["topic"].str.replace(" ", "").str.split(separator)
    assert (
        rows_of(table.assign(topic=lists)) == rows_of(table.assign(topic=lists.map(str))) == split
    )
    assert len(rows_of(table, topic_separator="none")) == 5
    assert len(rows_of(table.assign(topic=["a", "b", "c", f"ferries{separator} boats", "a"]))) == 5


def test_a_stray_topic_is_named_by_its_line(tmp_path):
    three = TOY.query("topic in ['bees', 'trams', 'orchards']").reset_index(drop=True)
    three.loc[60, ["topic", "label"]] = "and so on", "trams"
    with pytest.raises(InputError, match="'and so on' has one text.*line 62"):
        chasm.run(three, model="svm", out=tmp_path)
    (path := tmp_path / "a.tsv").write_text("a\tbees\tpro\n" * 5 + "b\tc\tbees\tcon\n")
    with pytest.raises(InputError, match="line 6,"):
        rows_of(path, text_column="1", topic_column="2", label_column="3")


def test_texts_that_all_stand_under_two_topics_are_the_cause(tmp_path):
    topics = sorted(set(TOY["topic"]))[:3]
    twice = pd.concat([TOY.assign(topic=[topics[(n + k) % 3] for n in TOY.index]) for k in (0, 1)])
    with pytest.raises(InputError, match="100% of the texts stand under several topics"):
        chasm.run(twice, model="svm", out=tmp_path)


@pytest.mark.parametrize("topic", ["topic", "theme"])
def test_the_likeliest_of_many_columns_come_first(tmp_path, topic):
    wide = pd.DataFrame({f"Q{n}": TOY.index % 5 for n in range(60)})
    wide.assign(**{topic: TOY["topic"], "Q99": TOY["text"]}).to_csv(path := tmp_path / "a.csv")
    with pytest.raises(InputError, match=f"columns are: Q99, {topic}"):
        rows_of(path)


def test_excel_on_windows_gets_a_byte_order_mark(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TOY.assign(text="Café: " + TOY["text"]).to_csv("a.csv", index=False)
    chasm.fit("a.csv", model="svm", out="kept")
    assert main(["predict", "kept", "a.csv", "--out", "out.csv"]) == 0
    assert main(["sample", "out.csv", "--out", "sheet.csv"]) == 0
    for name in ("out.csv", "sheet.csv"):
        assert (tmp_path / name).read_bytes().startswith(b"\xef\xbb\xbf")
    assert rows_of("out.csv") == rows_of("a.csv")


def test_the_sample_tables(shared, capsys):
    cases = json.loads((shared / "tables/expected.json").read_text(encoding="utf-8"))
    for name, expected in list(cases.items())[1:]:
        command = ["inspect", str(shared / "tables" / name), "--json"]
        if flag := expected.get("asks_for"):
            assert main(command) == 2 and flag in capsys.readouterr().err, name
        code, said = main([*command, *expected.get("flags", [])]), capsys.readouterr()
        if line := expected.get("or_names_line"):
            assert code == 2 and f"line {line}," in said.err, name
            continue
        found = json.loads(said.out)
        assert found["rows"] == expected["rows"] and found["labels"] == expected.get(
            "labels", {}
        ), name
        assert found["kind"] == expected.get("kind", "class"), name
        assert len(found["topics"]) == expected["topics"], name
        if "a_text" in expected:
            assert expected["a_text"] in set(chasm.load_corpus(command[1])["text"])
