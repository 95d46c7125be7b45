"""Corpora as their makers release them: headerless, in named files, in folders, and packed."""

import bz2
import gzip
import json
import lzma
import re
import shutil
import zipfile

import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from chasm import InputError
from chasm.commands.cli import main, make_parser
from chasm.data.catalogue import load_corpus
from chasm.reading.roles import USUAL_NAMES
from chasm.runs.design import corpus_of
from chasm.runs.settings import Study, make_study
from chasm.support.errors import Limits
from fixtures.files import TABLE, WRITERS, write

ONE_ROW = "text,label\nHives sting.,con\n"
NAMES = [name for names in USUAL_NAMES.values() for name in names]


def columns(corpus, *names):
    return corpus.rows[list(names)].fillna("").values.tolist()


PIECES = st.sampled_from([*NAMES, *',;|"#= ', "O", "B-PER", "NA", "1", "2", "bees hum"])
CELLS = st.lists(PIECES, min_size=1, max_size=3).map("".join)
CELLS = CELLS.filter(lambda cell: cell.replace('""', "").strip())  # not an empty text
CELLS |= st.sampled_from(NAMES)


def read_bare(folder, rows):
    write(folder, {"bare.tsv": "\n".join(map("\t".join, rows))})
    return load_corpus(str(folder / "bare.tsv"), {"text": "1", "topic": "2"})


@given(st.lists(st.tuples(CELLS, st.just("bees"), CELLS), min_size=2, max_size=8))
def test_a_file_with_no_header_loses_no_row(tmp_path_factory, rows):
    corpus = read_bare(tmp_path_factory.getbasetemp(), rows)
    assert corpus.rows["topic"].tolist() == ["bees"] * len(rows)
    for read, (written, *_) in zip(corpus.texts, rows, strict=True):
        assert read == written or written.startswith('"')  # a whole cell may be in quotes


@given(st.lists(st.tuples(CELLS, st.lists(CELLS, max_size=3)), min_size=2, max_size=8))
@example([('"', ['""']), ("text", ["text"] * 3)] * 2)
def test_a_ragged_one_loses_none_unless_it_is_valid_with_quotes_and_says_so(tmp_path_factory, rows):
    try:
        corpus = read_bare(tmp_path_factory.getbasetemp(), [[a, "bees", *b] for a, b in rows])
    except InputError as error:
        assert '"' in str(rows) and re.search("opens a quote|no other row|no topic", str(error))
    else:
        assert len(corpus.texts) == len(rows) or "quotes join lines" in str(corpus.notes)


def test_quotes_that_open_in_one_cell_and_close_in_the_next_are_text(tmp_path):
    rows = [['"Hives sting', "bees", 'they say"'], ["Clover helps.", "bees", "a lot"]]
    assert read_bare(tmp_path, rows).table.values.tolist() == rows


@given(st.lists(st.tuples(CELLS, CELLS), min_size=2, max_size=8), st.sampled_from(",\t"))
def test_only_a_first_row_that_names_its_columns_is_a_header(tmp_path_factory, rows, separator):
    (folder := tmp_path_factory.getbasetemp() / "bare").mkdir(exist_ok=True)
    pd.DataFrame(rows).to_csv(folder / "bees.csv", sep=separator, header=False, index=False)
    corpus = load_corpus(str(folder), {"text": "1", "label": "2"})
    text, label = (cell.strip() for cell in rows[0])
    if any("Row 1 is taken for the header" in note for note in corpus.notes):
        assert text in NAMES or label in USUAL_NAMES["label"]
        rows = rows[1:]
    assert list(map(str.strip, corpus.texts)) == [text.strip() for text, _ in rows]


def test_the_first_rows_topic_may_be_spelt_in_its_own_way(tmp_path):
    assert len(read_bare(tmp_path, [["Hives sting.", "Bees "], ["Hum on.", "bees"]]).rows) == 2


@pytest.mark.parametrize("first", ["claim", "argument"])
def test_a_label_is_not_taken_for_a_header(tmp_path, first):
    lines = f"Hives sting.\t{first}\nThey hurt.\targument\nBees die.\tclaim\n"
    folder = write(tmp_path, {"bees.tsv": lines})
    corpus = load_corpus(folder, {"text": "1", "label": "2"})
    assert (corpus.texts, corpus.notes) == (["Hives sting.", "They hurt.", "Bees die."], ())
    with pytest.raises(InputError, match="bees.tsv has no text column, or no header.*by number"):
        load_corpus(folder)


@pytest.mark.parametrize("odd", ["Comment", "topic", "Well,text,then", "It is\tworth it."])
@pytest.mark.parametrize("at", [1, 2])
def test_any_line_of_plain_lines_is_a_text(tmp_path, odd, at):
    lines = ["Hives sting.", "Clover helps."]
    lines.insert(at, odd)
    assert load_corpus(write(tmp_path, {"bees.txt": "\n".join(lines)})).texts == lines


def test_a_tab_under_a_lone_header_is_text_and_tabs_in_every_line_are_a_table(tmp_path):
    assert load_corpus(write(tmp_path, {"bees.txt": "Text\nHi\tho\nHum"})).texts == [
        "Hi\tho",
        "Hum",
    ]
    with pytest.raises(InputError, match="by number"):
        load_corpus(write(tmp_path, {"bees.txt": "Hi there\tpro\nHum on\tcon"}))


def test_an_unquoted_tsv_may_be_ragged(tmp_path):
    texts = ['"Hives sting', 'A 5" comb, wax, honey.', 'all night"', "Clover."]
    lines = [f"bees\t{text}" for text in texts]
    write(tmp_path, {"a.tsv": "\n".join(lines) + "\tnote\tnote"})
    corpus = load_corpus(str(tmp_path / "a.tsv"), {"topic": "1", "text": "2"})
    assert corpus.texts == texts and "a.tsv: Rows have 2 to 4 cells" in corpus.notes[0]
    write(tmp_path, {"a.tsv": "\n".join(["topic\ttext\tnote", *lines]) + "\tnote"})
    assert load_corpus(str(tmp_path / "a.tsv")).texts == texts
    write(tmp_path, {"a.tsv": 'topic\ttext\tlabel\nbees\t"Hives\nsting" a lot\tpro\n'})
    with pytest.raises(InputError, match="line 2, .* opens a quote"):
        load_corpus(str(tmp_path / "a.tsv"))


@pytest.mark.parametrize(
    "names",
    [
        {"ai-dev": "ai dev", "ai-train": "ai train", "art-test": "art test"},
        {"raw_train_bees": "bees train", "raw_val_bees": "bees val", "raw_val_owls": "owls val"},
        {"Bookstest": "Books test", "Bookstrain": "Books train", "protest": "protest "},
        {"contest-test": "contest test", "contest-train": "contest train", "dev_x": "x dev"},
        {"animal testing": "animal testing ", "night train": "night train ", "owls": "owls "},
        {"a-test": "a test", "b-test": "b test"},
        {"Toys/Toystest": "Toys test", "Toys/Toystrain": "Toys train", "X/all": "X "},
        {"bees/test": "bees test", "bees/train": "bees train", "owls/more/all": "owls "},
        {"test/bees": "bees test", "train/bees": "bees train", "train/owls": "owls train"},
        {"v1/a/a_dev": "a dev", "v1/a/a_test": "a test", "v1/b/b_dev": "b dev"},
        {"a/train-00000-of-00002": "a train", "a/train-00001-of-00002": "a train", "b/x": "b "},
    ],
)
def test_names_give_topics_and_sets(tmp_path, names):
    corpus = load_corpus(write(tmp_path, {f"{name}.csv": ONE_ROW for name in names}))
    assert list(map(" ".join, columns(corpus, "topic", "set"))) == list(names.values())


def test_a_name_that_may_be_more_of_another_topic_is_warned_of(tmp_path):
    names = ["ai-test", "ai-test2", "ai-train", "art-train"]
    (note,) = load_corpus(write(tmp_path, {f"{name}.csv": ONE_ROW for name in names})).notes
    assert note.startswith("Counted as topics of their own: ai-2 beside ai.")


def test_labels_that_pass_for_texts_are_warned_of(tmp_path):
    files = {"bees/train_text.txt": "Hives sting.\nHum on.", "bees/train_labels.txt": "0\n2"}
    notes = load_corpus(write(tmp_path / "apart", files)).notes
    assert any(note.startswith("train_labels: The texts look like labels") for note in notes)
    lines = "Hives sting.\targument\n" + "Bees die.\tclaim\n" * 60
    (note,) = load_corpus(write(tmp_path / "bare", {"bees.tsv": lines})).notes
    assert "look like labels" in note


def test_an_empty_file_among_others_is_named(tmp_path):
    corpus = load_corpus(write(tmp_path, {"bees.txt": "Hives sting.", "owls.txt": ""}))
    assert corpus.notes == ("owls: No texts in it.",)


def test_a_file_named_for_its_set_may_be_plain_lines(tmp_path):
    lines = ["Wax, honey, and more", "Hives, they sting"]
    files = dict.fromkeys(["bees.train", "owls.train"], "\n".join(lines))
    assert load_corpus(write(tmp_path, files)).texts == lines * 2


def test_a_folder_may_hold_a_zip_for_each_topic(tmp_path):
    for name in ("bees.csv.zip", "owls.zip"):
        with zipfile.ZipFile(tmp_path / name, "w") as archive:
            archive.writestr("all.csv", ONE_ROW)
    assert columns(load_corpus(str(tmp_path)), "topic") == [["bees"], ["owls"]]


def test_a_suffix_may_be_the_set(tmp_path):
    names = ["eng.task.testa", "eng.task.train", "ned.task.testb", "ned.task.unlabel"]
    corpus = load_corpus(write(tmp_path, dict.fromkeys(names, ONE_ROW)))
    assert columns(corpus, "topic", "set") == [["eng", "dev"], ["eng", "train"], ["ned", "test"]]
    assert "ned.task.unlabel" in corpus.notes[0]


def test_a_column_counts_for_more_than_a_name(tmp_path):
    files = {f"raw_{s}_x.csv": "text,topic\nHi,bees\n" for s in ("test", "train")}
    corpus = load_corpus(write(tmp_path, files))
    assert columns(corpus, "topic", "set") == [["bees", "test"], ["bees", "train"]]


def test_subfolders_are_read_only_where_a_folder_has_no_files(tmp_path):
    folder = write(tmp_path, {"bees.csv": ONE_ROW, "old/owls.csv": ONE_ROW})
    (tmp_path / "bees.csv.gz").write_bytes(gzip.compress(ONE_ROW.encode()))
    corpus = load_corpus(folder)
    assert len(corpus.rows) == 1 and corpus.notes[0].endswith(": bees.csv.gz, old.")


def test_a_treebanks_splits_have_no_topic_but_its_ids_may(tmp_path):
    sentence = "# sent_id = {}_{}\n1\tHum\t_\tX\t_\t_\t0\troot\t_\t_\n\n"
    text = "".join(sentence.format(t, n) for t in ("bees", "owls") for n in range(3))
    files = {f"en_x-ud-{part}.conllu": text for part in ("dev", "train")}
    folder = write(tmp_path, files | {"en_x-ud-dev.txt": "Hum Hum"})
    with pytest.raises(InputError, match="only the set.*sent_id.*--topic-pattern"):
        load_corpus(folder)
    for pattern in ("^[a-z]+", r"(.*)_\d"):
        corpus = load_corpus(folder, {"topic": "sent_id"}, Limits(topics=2), pattern)
        assert corpus.rows.groupby(["topic", "set"]).size().tolist() == [3] * 4
    for pattern, message in {"bees": "no topic in 'owls_0'", "(": "not a regular"}.items():
        with pytest.raises(InputError, match=message):
            load_corpus(folder, {"topic": "sent_id"}, topic_pattern=pattern)


def test_ids_do_not_count_against_the_limit_on_topics(tmp_path):
    TABLE.assign(topic=["a1", "a2", "b1"]).to_parquet(path := tmp_path / "a.parquet")
    assert len(load_corpus(str(path), {}, Limits(topics=2), "[ab]").rows) == 3
    with pytest.raises(InputError, match="--max-topics"):
        load_corpus(str(path), {}, Limits(topics=1), "[ab]")


def test_a_dash_is_warned_of_and_can_be_dropped():
    table = TABLE.assign(label=["-", "Pro", "con"])
    assert "--drop-label=-" in load_corpus(table).notes[0]
    corpus = load_corpus(table, drop_labels=["-", "pro"])
    assert columns(corpus, "label") == [[""], [""], ["con"]] and "'-'" not in str(corpus.notes)
    with pytest.raises(InputError, match="Unknown label to drop 'cons'. Did you mean 'con'"):
        load_corpus(table, drop_labels=["cons"])
    with pytest.raises(InputError, match="finds no labels"):
        load_corpus(table.drop(columns="label"), drop_labels=["-"])


@pytest.mark.parametrize("written", [json.dumps, repr, lambda words: json.dumps([words])])
def test_lists_written_in_cells_are_warned_of(written):
    table = TABLE.assign(post=TABLE["text"], text=TABLE["text"].str.split().map(written))
    (note,) = load_corpus(table).notes
    assert "look like lists" in note and note.endswith("are: post.")
    assert not load_corpus(table, {"text": "post"}).notes
    assert not load_corpus(TABLE.assign(text="[laughs] " + TABLE["text"] + " [sighs]")).notes


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_may_be_packed(tmp_path, name):
    WRITERS[name](TABLE, plain := tmp_path / name)
    for suffix, module in {"gz": gzip, "bz2": bz2, "xz": lzma}.items():
        (tmp_path / f"{name}.{suffix}").write_bytes(module.compress(plain.read_bytes()))
    with zipfile.ZipFile(tmp_path / f"{name}.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(tmp_path / f"{name}.gz", f"release/{name}.gz")
        archive.writestr(f"__MACOSX/release/{name}", b"\0")
    for path in tmp_path.iterdir():
        assert load_corpus(str(path)).key == load_corpus(str(plain)).key


def test_a_zip_reads_as_its_folder_and_its_limit_covers_all_of_it(tmp_path):
    files = {f"{t}/{s}.csv": ONE_ROW for t in ("bees", "owls") for s in ("train", "test")}
    folder = write(tmp_path / "corpus", files)
    packed = shutil.make_archive(folder, "zip", tmp_path, "corpus")
    assert load_corpus(packed).key == load_corpus(folder).key
    with pytest.raises(InputError, match="corpus.zip is past the limit"):
        load_corpus(packed, limits=Limits(gigabytes=3 * len(ONE_ROW) / 1e9))


@pytest.mark.parametrize(
    "name, content, message",
    [
        ("a.csv.gz", gzip.compress(ONE_ROW.encode())[:-9], "Cannot unpack .*a.csv.gz"),
        ("a.csv.xz", b"text,topic", "Cannot unpack"),
        ("a.csv.bz2", b"text,topic", "Cannot unpack"),
        ("a.zip", b"text,topic", "Cannot unpack"),
        ("a.tar.gz", gzip.compress(b"\0" * 1024), "Unpack it first"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_archive_is_refused_with_the_cause(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        load_corpus(str(tmp_path / name))


WARNINGS = {"lists-in-cells.csv": "look like lists.*post, topic_str", "dash-label.jsonl": "'-'"}


def test_the_sample_forms(shared, capsys):
    def inspect(*words):
        code = main(["inspect", str(shared / "forms" / name), "--json", *words])
        out, err = capsys.readouterr()
        return json.loads(out) if code == 0 else err

    for name, expected in json.loads((shared / "forms/expected.json").read_text()).items():
        flags = expected.get("flags", [])
        about = inspect(*flags)
        assert all(about[key] == expected[key] for key in ("rows", "topics", "labels")), name
        given = vars(make_parser().parse_args(["inspect", str(shared / "forms" / name), *flags]))
        corpus = corpus_of(make_study({k: v for k, v in given.items() if k in Study.model_fields}))
        assert corpus.rows["set"].value_counts().to_dict() == expected.get("sets", {}), name
        found = corpus.tokens["entity"].value_counts().to_dict() if corpus.has_gold("ner") else None
        assert found == expected.get("entities"), name
        if name in WARNINGS:
            assert re.search(WARNINGS[name], str(inspect()["warnings"]))
        elif "without_flags" in expected:
            assert "gives only the set" in inspect()


def test_the_flags_reach_the_reader(tmp_path, capsys):
    table = TABLE.assign(topic=["bees_1", "bees_2", "owls_1"], label=["-", "-1", "pro"])
    table.to_csv(path := tmp_path / "a.csv", index=False)
    flags = ["--topic-pattern", "^[a-z]+", "--drop-label", "-", "--drop-label", "-1"]
    assert main(["inspect", str(path), "--json", *flags]) == 0
    about = json.loads(capsys.readouterr().out)
    assert (about["topics"], about["labels"]) == ({"bees": 2, "owls": 1}, {"pro": 1})
