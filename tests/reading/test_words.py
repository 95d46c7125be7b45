"""Tagged words give back the entities that they were written from."""

import json

import datasets
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import chasm
from chasm import InputError
from chasm.data.catalogue import load_corpus
from chasm.data.tasks import read_spans, token_candidates
from chasm.support.errors import Limits
from fixtures.files import write
from fixtures.toy import PEOPLE, PLACES, hashed_words, toy_table


def entities(corpus):
    spans = token_candidates("ner", corpus.tokens).itertuples()
    return [(s.row, corpus.texts[s.row][s.start : s.end], s.label) for s in spans]


def tags_of(phrases, scheme):
    tags, before = [], None
    for words, kind in phrases:
        letters = ["B"] + ["I"] * (len(words) - 1)
        if scheme == "IOB1" and kind != before:
            letters[0] = "I"
        if scheme == "BIOES":
            letters[-1] = "E" if len(words) > 1 else "S"
        tags += [f"{letter}-{kind}" if kind else "O" for letter in letters]
        before = kind
    return tags


WORDS = st.sampled_from(["Mira", "#", "#bees", '"', ",", "O", "7", "é", "text", "=", "1\u00a0kg"])
KINDS = st.sampled_from([None, None, "PER", "LOC", "creative-work"])
SENTENCES = st.lists(st.tuples(st.lists(WORDS, min_size=1, max_size=3), KINDS), min_size=1)
LAYOUTS = {  # what comes first in the file, before each sentence, and on each word's line
    "two columns": ("", "", "{word}\t{tag}"),
    "CoNLL-2003": ("-DOCSTART- -X- -X- O\n\n", "", "{word} NN I-NP {tag}"),
    "numbered": ("# newdoc id = a\n", "# sent_id = 1\n# a remark\n", "{n}\t{word}\t{tag}\t-\t-"),
}


@pytest.mark.slow
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("scheme", ["BIO", "IOB1", "BIOES"])
@given(st.lists(SENTENCES, min_size=1, max_size=3), st.sampled_from(["\n", "\r\n"]))
def test_tagged_sentences_give_back_their_spans(tmp_path_factory, scheme, layout, sentences, end):
    sentences = [[(["Bees"], None)], *sentences]
    text, opening, line = LAYOUTS[layout]
    words = [[word for phrase, _ in phrases for word in phrase] for phrases in sentences]
    for own, phrases in zip(words, sentences, strict=True):
        pairs = enumerate(zip(own, tags_of(phrases, scheme), strict=True), start=1)
        text += opening + "".join(line.format(n=n, word=w, tag=t) + "\n" for n, (w, t) in pairs)
        text += "\n"
    (folder := tmp_path_factory.getbasetemp() / "tagged").mkdir(exist_ok=True)
    (folder / "bees.txt").write_text(text, encoding="utf-8", newline=end)
    corpus = load_corpus(str(folder))
    assert corpus.texts == list(map(" ".join, words))
    assert entities(corpus) == [
        (row, " ".join(phrase), kind)
        for row, phrases in enumerate(sentences)
        for phrase, kind in phrases
        if kind
    ]


def test_comments_give_the_text_and_columns_and_docstart_gives_documents(tmp_path):
    lines = "# genre = news\n# text = Mira's  boat\nMira B-PER\n's O\nboat O\n\n"
    lines += "# genre = blog\n# text = im Boot\nin O\ndem O\nBoot S-X\n\n"
    files = {f"{t}/train.conll": f"-DOCSTART- O\n\n{lines}".replace("Mira", t) * 2 for t in "ab"}
    corpus = load_corpus(write(tmp_path, files), {"group": "document"})
    assert corpus.texts[:2] == ["a's  boat", "in dem Boot"]
    assert corpus.rows["topic"].tolist() == ["news", "blog"] * 4
    assert corpus.rows["group"].value_counts().tolist() == [2] * 4
    assert entities(corpus)[:2] == [(0, "a", "PER"), (1, "Boot", "X")]


def test_two_columns_of_tags_are_asked_about(tmp_path):
    folder = write(tmp_path, {"a.tsv": "1\tWick\tB-ORG\tB-LOC\n2\tRovers\tI-ORG\tO\n"})
    with pytest.raises(InputError, match="tags in the columns 3, 4. Choose with --tag-column"):
        load_corpus(folder)
    assert entities(load_corpus(folder, {"tag": "3"})) == [(0, "Wick Rovers", "ORG")]
    with pytest.raises(InputError, match="no column '9' of tags"):
        load_corpus(folder, {"tag": "9"})


RECORD = {"tokens": ["Mira", "rows", "."], "topic": "boats", "label": ["B-PER", "O", "O"]}


def test_lists_are_read_alike_in_every_kind_of_table(tmp_path):
    data = datasets.Dataset.from_list([RECORD | {"label": [1, 0, 0]}])
    data = data.cast_column("label", datasets.Sequence(datasets.ClassLabel(names=["O", "B-PER"])))
    data.to_parquet(tmp_path / "a.parquet")
    write(tmp_path, {"a.jsonl": json.dumps(RECORD)})
    for source in (data, pd.DataFrame([RECORD]), *map(str, tmp_path.iterdir())):
        corpus = load_corpus(source)
        assert (corpus.texts, entities(corpus)) == (["Mira rows ."], [(0, "Mira", "PER")])


def test_a_text_beside_its_words_is_kept_as_written():
    corpus = load_corpus(pd.DataFrame([RECORD | {"text": t} for t in (" Mira rows.", "", "Other")]))
    assert (corpus.texts, entities(corpus)) == ([" Mira rows.", "Other"], [(0, "Mira", "PER")])
    assert "left out of NER" in corpus.notes[0]


def test_lists_that_are_no_tags_are_named():
    record = {"sentence": ["Mira", "rows"], "topic": "boats", "ner": [[0, 0, "person"]]}
    corpus = load_corpus(pd.DataFrame([record]))
    assert corpus.tokens is None and corpus.notes[0].endswith("not tags like B-PER: ner.")


@pytest.mark.parametrize(
    "files, message",
    [
        ({"a.txt": "Mira B-PER\nrows O\nfar\n"}, "a.txt: line 3, 'far', has no tag in column 2"),
        ({"a.txt": "Mira person\nrows O\n\nFar O\n"}, "line 1, 'Mira person', has no tag"),
        ({"a.txt": "Mira;B-PER\nrows;O\n"}, "a.txt has a tagged word on each line, with commas"),
        ({"a.conllu": ""}, "a.conllu holds no sentences"),
        ({"a.conll": "Mira NOUN\n"}, "no column of tags"),
        ({"a.txt": "Mira B-PER\n", "b.txt": "Bees hum.\n"}, "entity tags with others: b"),
        ({"a.json": json.dumps([RECORD | {"label": ["O"]}])}, "'label': row 1 has 1 tags for 3"),
        ({"a.json": json.dumps([RECORD | {"label": ["O", "O", "X"]}])}, "has 'X' for a tag"),
    ],
)
def test_bad_tags_are_refused_with_the_cause(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        load_corpus(write(tmp_path, files))


def test_a_word_may_be_blank_and_lines_may_differ_in_length(tmp_path):
    lines = "Mira\tB-PER\t-\tnote\n \tO\n\tO\nrows\tO\n\t\nWick\tB-LOC\n"
    corpus = load_corpus(write(tmp_path, {"a.txt": lines}))
    assert entities(corpus) == [(0, "Mira", "PER"), (1, "Wick", "LOC")]


def test_a_table_whose_labels_are_tags_stays_a_table(tmp_path):
    write(tmp_path, {"a.tsv": "row\tstart\tend\tlabel\n0\t0\t4\tB-PER\n0\t5\t9\tO\n"})
    assert read_spans(tmp_path / "a.tsv", Limits())["label"].tolist() == ["B-PER", "O"]


def test_a_note_on_many_files_is_given_once(tmp_path):
    record = json.dumps([{"sentence": ["Mira", "rows"], "ner": [[0, 0, "person"]]}])
    (note,) = load_corpus(write(tmp_path, {f"{topic}.json": record for topic in "abcd"})).notes
    assert note.startswith("a, b, c and 1 more: Lists not used for NER")


def test_tagged_words_run_for_ner_without_spacy(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("chasm.runs.design.find_pipeline", None)
    tags = dict.fromkeys(PEOPLE, "B-PER") | dict.fromkeys(PLACES, "B-LOC")
    table, files = toy_table(), {}
    for topic, texts in table.groupby("topic")["text"]:
        lines = ("".join(f"{w} {tags.get(w, 'O')}\n" for w in text.split()) for text in texts)
        files[f"{topic}/train.txt"] = "\n".join(lines)
    folder = write(tmp_path / "corpus", files)
    scores = chasm.run(folder, model=hashed_words, seed=0, out=tmp_path / "out")
    assert scores["task"].tolist() == ["ner"] and "pos:" not in caplog.text
    tested = chasm.load_predictions(tmp_path / "out", setup="cross")
    assert len(tested) == 2 * len(table)
    assert set(zip(tested["form"], tested["gold"], strict=True)) == {
        (word.lower(), tag[2:]) for word, tag in tags.items()
    }
