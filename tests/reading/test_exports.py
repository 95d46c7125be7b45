"""What other tools export. Every sentence here is model-written."""

import csv
import io
import json
import shutil

import datasets
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import chasm
from chasm import InputError
from chasm.commands.cli import main
from chasm.data.catalogue import load_corpus
from chasm.runs.design import corpus_of
from chasm.runs.settings import Study
from fixtures.files import COLUMNS, TABLE, write

ROWS = TABLE.values.tolist()


def rows_of(source, **flags):
    return chasm.load_corpus(source, **flags)[COLUMNS].fillna("").values.tolist()


def saved(folder, name, content):
    write(folder, {name: content if isinstance(content, str) else json.dumps(content)})
    return folder / name


FROM_R = {
    "write.csv": '"","text","topic","label"\n"4","Hum, NA",{topic},NA\n"7","NA","EU","NA"\n',
    "write.csv2": '"text";"topic";"label"\n"Hum, NA";{topic};NA\n"NA";"EU";"NA"\nNA;"EU";"x"\n',
    "write.table": '"text"\t"topic"\t"label"\n"1"\t"Hum, NA"\t{topic}\tNA\n"2"\t"NA"\t"EU"\t"NA"\n',
}


@pytest.mark.parametrize("form", FROM_R)
def test_in_rs_files_only_a_bare_na_is_missing(tmp_path, form):
    path = saved(tmp_path, "a.csv", FROM_R[form].format(topic='"NA"'))
    assert rows_of(path) == [["Hum, NA", "NA", ""], ["NA", "EU", "NA"]]
    with pytest.raises(InputError, match="no topic"):
        rows_of(saved(tmp_path, "a.csv", FROM_R[form].format(topic="NA")))


def test_without_quotes_row_names_show_that_a_file_is_from_r(tmp_path):
    lines = ",text,topic,label\n{},Hum.,bees,NA\n{},Buzz.,bees,pro\n"
    assert rows_of(saved(tmp_path, "r.csv", lines.format(1, 2)))[0][2] == ""
    from_pandas = load_corpus(str(saved(tmp_path, "pandas.csv", lines.format(0, 1))))
    assert from_pandas.rows["label"][0] == "NA" and "--drop-label NA" in from_pandas.notes[0]
    last = "text,topic,label,\nHum.,bees,NA,1\nBuzz.,bees,pro,2\n"
    assert rows_of(saved(tmp_path, "r.csv", last)) == [
        ["Hum.", "bees", ""],
        ["Buzz.", "bees", "pro"],
    ]


def test_a_surveys_rows_of_questions_are_not_answers(tmp_path):
    header = ["ResponseId", "Q1", "Q2", "Q3"]
    questions = ["Response ID", "Why so?", "On what?", "For it?"]
    ids = [json.dumps({"ImportId": name}) for name in header]
    answers = [[f"R_{n}", *row] for n, row in enumerate(ROWS)]
    (table := pd.DataFrame([questions, ids, *answers], columns=header)).to_csv(tmp_path / "a.csv")
    table.drop(index=1).to_excel(tmp_path / "a.xlsx", index=False)
    for source in (tmp_path / "a.csv", tmp_path / "a.xlsx", table):
        assert rows_of(source, text_column="Q1", topic_column="Q2", label_column="Q3") == ROWS


def task(number, *annotations):
    def made(choices):
        result = {"from_name": "view", "type": "choices", "value": {"choices": choices}}
        return {"was_cancelled": choices == ["skipped"], "result": [result]}

    data = {"text": f"Hive {number}.", "topic": "bees"}
    return {"id": number, "data": data, "annotations": list(map(made, annotations))} | {
        "predictions": [made(["guess"])]
    }


def test_label_studio(tmp_path):
    tasks = [task(1, ["pro"], ["pro"]), task(2, ["skipped"], ["con"]), task(3)]
    path = saved(tmp_path, "a.json", [*tasks, task(4, ["pro"], ["con"])])
    corpus = load_corpus(str(path))
    assert corpus.rows["label"].fillna("").tolist() == ["pro", "con", "", ""]
    assert "left unlabelled: 1. Their ids are: 4." in corpus.notes[0]
    assert rows_of(path, text_column="data.text", label_column="view") == rows_of(path)
    assert rows_of(saved(tmp_path, "one.json", tasks[0])) == [["Hive 1.", "bees", "pro"]]


def test_a_list_of_one_label_is_that_label(tmp_path):
    table = TABLE.assign(label=[["con"], [], ["con"]], mood=[["calm"], ["calm"], ["sad"]])
    table.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    table.to_parquet(tmp_path / "a.parquet")
    table.to_csv(tmp_path / "a.csv")
    for source in [table, *tmp_path.iterdir()]:
        assert [row[2] for row in rows_of(source)] == ["con", "", "con"]
    assert [row[2] for row in rows_of(table, label_column="mood")] == ["calm", "calm", "sad"]


SEVERAL = {
    "doccano.json": [{"text": "Hum.", "topic": "bees", "label": x} for x in (["a"], ["a", "b"])],
    "doccano.csv": "id,text,topic,label,Comments\n1,Hum.,bees,a,\n2,Buzz.,bees,a#b,\n",
    "full.json": [task(1, ["a"]), task(2, ["a", "b"])],
    "short.json": [
        {"text": "Hum.", "topic": "bees", "stance": x} for x in ("a", {"choices": ["a", "b"]})
    ],
    "short.csv": 'text,topic,label\nHum.,bees,a\nBuzz.,bees,"{""choices"": [""a"", ""b""]}"\n',
    "bees.txt": "__label__a Hum.\n__label__a __label__b Buzz.\n",
}


@pytest.mark.parametrize("name", SEVERAL)
def test_several_labels_are_read_as_lists(tmp_path, name):
    saved(tmp_path, name, SEVERAL[name])
    assert [row[2] for row in rows_of(tmp_path)] == [["a"], ["a", "b"]]


def test_conflicting_labels_are_counted_and_named():
    again = TABLE.assign(label=["pro", "None", "pro"], topic=["bees", "bees", "owls"])
    (note,) = corpus_of(Study(corpus=pd.concat([TABLE, again]))).notes
    assert "kept: 1." in note and "'Hives sting.…' is con and pro in rows 0 and 3" in note


@pytest.mark.parametrize(
    "line", ["__label__{} {}", "__label__{}\t{}", "__label__{} , {}", "{1} __label__{0}"]
)
def test_fasttext(tmp_path, line):
    for topic, own in TABLE.groupby("topic"):
        saved(tmp_path, f"{topic}.train", "\n".join(map(line.format, own["label"], own["text"])))
    assert rows_of(tmp_path) == ROWS


def test_a_saved_data_set_reads_as_it_does_in_memory(tmp_path):
    data = datasets.Dataset.from_dict(TABLE.assign(label=[1, -1, 0]).to_dict("list"))
    data = data.cast_column("label", datasets.ClassLabel(names=["con", "pro"]))
    both = datasets.DatasetDict(train=data.select([2, 1]), test=data.select([0]))
    both.save_to_disk(tmp_path / "both", num_shards={"train": 2, "test": 1})
    data.save_to_disk(tmp_path / "one")
    packed = shutil.make_archive(tmp_path / "both", "zip", tmp_path, "both")
    for path, source in [(tmp_path / "both", both), (packed, both), (tmp_path / "one", data)]:
        assert load_corpus(str(path)).key == load_corpus(source).key
    assert [row[2] for row in rows_of(tmp_path / "one")] == ["pro", "", "con"]
    next((tmp_path / "one").glob("*.arrow")).unlink()
    with pytest.raises(InputError, match="not a whole data set"):
        rows_of(tmp_path / "one")


LETTERS = ["Hives\n\nThey sting, at times.", "text,topic\nis all that it says", "Hum."]


@pytest.mark.parametrize("name", ["{}/{}.txt", "{}/10{}", "news-train/{}/letter {}.md"])
def test_a_file_for_each_document(tmp_path, name):
    files = {name.format(t, n): f"{x}\n" for t in ("bees", "owls") for n, x in enumerate(LETTERS)}
    folder = write(tmp_path / "corpus", files | {"README.txt": "About it."})
    expected = [[letter, topic, ""] for topic in ("bees", "owls") for letter in LETTERS]
    assert rows_of(folder) == rows_of(shutil.make_archive(folder, "zip", folder)) == expected


def test_documents_may_be_in_sets_and_either_reading_can_be_asked_for(tmp_path):
    names = [f"{s}/{t}/{n}.txt" for s in ("test", "train") for t in ("bees", "owls") for n in "12"]
    corpus = load_corpus(folder := write(tmp_path / "a", dict.fromkeys(names, LETTERS[0])))
    assert corpus.rows.groupby(["topic", "set"]).size().tolist() == [2] * 4
    assert "--text-column 1" in corpus.notes[0] and len(rows_of(folder, text_column="1")) == 16

    corpus = load_corpus(folder := write(tmp_path / "b", dict.fromkeys(names, "Hum on.\n" * 30)))
    assert len(corpus.rows) == 240 and "--text-column file" in corpus.notes[0]
    assert len(rows_of(folder, text_column="file")) == 8


def test_tagged_words_in_such_folders_are_not_documents(tmp_path):
    names = [f"{topic}/{n}.txt" for topic in ("bees", "owls") for n in "12"]
    corpus = load_corpus(write(tmp_path, dict.fromkeys(names, "Mira B-PER\nrows O\n\nHum O\n")))
    assert corpus.texts == ["Mira rows", "Hum"] * 4


TEXTS = st.sampled_from(["Hum.", "Hum, then buzz.", 'A "spare" hive.', "Two\nlines", "a;b"])


@settings(max_examples=40)
@given(
    st.lists(TEXTS, min_size=3, max_size=6),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
    st.sampled_from(['"Safer" it is', '"Hives sting', 'A comb of 5"', 'That "spare" hive']),
    st.integers(0, 3),
)
def test_one_stray_quote_changes_no_other_row(tmp_path_factory, texts, separator, quoting, odd, at):
    rows = [[text, "bees", "pro"] for text in texts]
    rows.insert(at, ["ODD", "bees", "con"])
    csv.writer(buffer := io.StringIO(), delimiter=separator, quoting=quoting).writerows(
        [COLUMNS, *rows]
    )
    path = tmp_path_factory.getbasetemp() / "stray.csv"
    path.write_bytes(buffer.getvalue().replace("ODD", odd).encode())
    rows[at][0] = odd
    assert rows_of(path) == rows


def test_two_stray_quotes_do_not_join_rows(tmp_path):
    texts = ['"Hives sting', "Clover helps.", 'A comb of 5"', "Hum."]
    path = saved(tmp_path, "a.csv", "text,topic\n" + "".join(f"{text},bees\n" for text in texts))
    assert [row[0] for row in rows_of(path)] == texts


def test_a_row_that_cannot_be_read_is_named_by_its_line(tmp_path):
    lines = '"text","topic"\n"Two\nlines","bees"\n\n"Hives sting,"bees"\n"Hum.","bees"\n'
    with pytest.raises(InputError, match="line 5, starting 'Hives sting"):
        rows_of(saved(tmp_path, "a.csv", lines))


def test_spaces_after_commas_survive_a_spreadsheet(tmp_path):
    typed = "\n".join(", ".join(f'"{cell}"' for cell in row) for row in [COLUMNS, *ROWS])
    csv.writer(again := io.StringIO()).writerows(csv.reader(io.StringIO(typed)))
    for content in (typed, again.getvalue()):
        assert rows_of(saved(tmp_path, "a.csv", content)) == ROWS


def test_the_sample_exports(shared, capsys):
    cases = json.loads((shared / "exports/expected.json").read_text(encoding="utf-8"))
    refusals = {"r-missing-topic.csv": "no topic (3)"}
    for name, expected in list(cases.items())[1:]:
        path, flags = shared / "exports" / name, expected.get("flags", [])
        named = {k[2:].replace("-", "_"): v for k, v in zip(flags[::2], flags[1::2], strict=True)}
        if name == "several-labels.jsonl":  # which the list expects to be refused
            assert corpus_of(Study(corpus=str(path))).kind == "several"
            continue
        if {"refuse", "or_names_line"} & set(expected):
            assert main(["inspect", str(path)]) == 2, name
            said, line = capsys.readouterr().err, expected.get("or_names_line")
            assert refusals.get(name, f"line {line}.") in said, name
            continue
        corpus = chasm.load_corpus(path, **named)
        assert len(corpus) == expected["rows"] and expected["a_text"] in set(corpus["text"]), name
        for role in ("topic", "label"):
            assert corpus[role].value_counts().to_dict() == expected[f"{role}s"], name
