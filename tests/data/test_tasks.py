"""Instances point at the right characters, and labels are kept or dropped by the rule."""

import conllu
import pandas as pd
import pytest

from chasm import InputError
from chasm.data.annotations import annotate, find_pipeline
from chasm.data.tasks import rare_labels, token_candidates
from chasm.reading.treebanks import gold_tokens, word_records
from chasm.runs.design import Design
from chasm.runs.settings import make_study
from fixtures.toy import toy_table


def design(table=None, **settings):
    return Design(make_study({"corpus": toy_table() if table is None else table, **settings}))


def test_candidates_equal_spacys_own_reading():
    import spacy

    text = "Maria  left\nNew York on Monday, didn't she? 😀"
    pipeline = find_pipeline("en_core_web_sm")
    tokens, doc = annotate([text], pipeline), spacy.load(pipeline)(text)
    words = [token for token in doc if not token.is_space]

    def found(name):
        return [
            (text[c.start : c.end], c.label) for c in token_candidates(name, tokens).itertuples()
        ]

    assert found("pos") == [(token.text, token.pos_) for token in words]
    assert found("ner") == [(entity.text, entity.label_) for entity in doc.ents] != []
    dependents = [token for token in words if token.dep_ != "ROOT" and not token.head.is_space]
    assert found("dep") == [(token.text, token.dep_) for token in dependents]
    assert token_candidates("dep", tokens)["head_start"].tolist() == [
        t.head.idx for t in dependents
    ]


def test_a_pair_is_head_then_dependent():
    task = design().folded("dep").task
    forms = set(task.instances.query("label == 'det'")["form"])
    assert "hive\tthe" in forms and "the\thive" not in forms


@pytest.mark.parametrize(
    "task, n_texts, threshold",
    [("dep", 25_492, 300), ("dep", 90_000, 300), ("dep", 12_746, 150), ("ner", 25_492, 20)]
    + [("ner", 100, 5), ("pos", 25_492, 5)],
)
def test_a_label_must_exceed_its_threshold(task, n_texts, threshold):
    labels = pd.Series(["out"] * threshold + ["in"] * (threshold + 1))
    assert rare_labels(task, labels, n_texts).to_dict() == {"out": threshold}


def test_the_cap_is_for_token_tasks_and_smaller_samples_nest():
    small, large = design(max_instances=100), design(max_instances=300)
    spans = [{*map(tuple, d.folded("pos").task.spans[:, 0])} for d in (small, large)]
    assert 90 < len(spans[0]) <= 100 and spans[0] < spans[1]
    assert len(small.folded("stance").task.labels) == len(toy_table())


@pytest.mark.parametrize(
    "labels, reason",
    [
        (lambda table: None, "no labels"),
        (lambda table: "pro", "only one class"),
        (lambda table: table["label"].where(table["topic"] == "bees"), "only 1 topic"),
    ],
)
def test_an_impossible_task_is_skipped_unless_asked_for(labels, reason):
    table = toy_table().assign(label=labels)
    every = design(table, pipeline="en_core_web_sm")
    assert every.tasks == ["dep", "pos", "ner"]
    assert any("stance: skipped" in note and reason in note for note in every.notes)
    with pytest.raises(InputError, match=reason):
        _ = design(table, task="stance").tasks


def test_words_of_a_contraction_share_its_characters():
    rows = ["1-2 del _ _ _ _ _ _", "1 de _ ADP _ _ 3 case", "2 el _ DET _ _ 3 det"]
    rows += ["2.1 x _ X _ _ _ _", "3 mar _ NOUN _ _ 0 root"]
    lines = ["# text = del mar", *(f"{row} _ _".replace(" ", "\t") for row in rows)]
    tokens = gold_tokens([word_records(each) for each in conllu.parse("\n".join(lines))])
    assert tokens[["start", "end", "head_start"]].values.tolist() == [
        [0, 3, 4],
        [0, 3, 4],
        [4, 7, -1],
    ]
