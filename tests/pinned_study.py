"""The study whose results the first release stored in `pinned/results.tar.xz`.

The archive also holds the study's inputs: a model-written treebank and a tiny random model.
"""

import pandas as pd

COMMON = {"corpus": "corpus.conllu", "model": "tiny", "seed": 0, "out": "results"}
COMMON["recipe"] = "standard"  # which was the default
FROZEN = ["probing", "mdl", "amnesic", "controls", "transfer"]
TUNING = {"epochs": 2, "learning_rate": 3e-3}
STUDIES = [
    COMMON | {"experiment": FROZEN, "task": ["pos", "stance"]},
    COMMON | {"experiment": "finetune", "task": "pos"} | TUNING,
    COMMON | {"experiment": "holdout", "model": ["svm", "tiny"]} | TUNING,
    COMMON | {"task": ["dep", "stance"], "recipe": "released"},
    COMMON | {"task": "stance", "recipe": "converged", "stance_input": "pair"},
]

# A value other than the default for each setting that the first release put in a key.
VARIANTS = {
    "text_column": "text",
    "topic_column": "topic",
    "label_column": "mood",
    "group_column": "author",
    "train_topics": ["bees", "trams"],
    "dev_topics": ["trams"],
    "test_topics": ["harbours", "orchards"],
    "time_column": "year",
    "test_from": "2000",
    "folds": 4,
    "max_instances": 900,
    "pipeline": "en_core_web_md",
    "pooling": "last",
    "stance_input": "pair",
    "erase": "topic",
    "epochs": 3,
    "batch_size": 8,
    "learning_rate": 1e-3,
    "max_pieces": 32,
    "two_labels": "pro",
    "precision": "bfloat16",
    "recipe": "released",
    "corpus_name": "other",
}
NEEDS = {"train_topics": "test_topics", "dev_topics": "test_topics", "test_from": "time_column"}


def studies_around(name, changed=True):
    """Every experiment, with this setting changed or not, and with any other that it needs."""
    names = [NEEDS[name]] if name in NEEDS else []
    if changed and name in VARIANTS:
        names.append(name)
    own = {each: VARIANTS[each] for each in names}
    twins = COMMON | {"experiment": [*FROZEN, "finetune"], "task": ["pos", "stance"]} | own
    if name in NEEDS or name in NEEDS.values():  # holdout refuses a split of the user's own
        return [twins]
    return [twins, COMMON | {"experiment": "holdout", "model": ["svm", "tiny"]} | own]


def assert_holds(now, then):
    """Later releases may add columns, after the old ones, and correct what was wrong.

    The majority class is now scored fold by fold, and a worst topic needs 30 texts.
    """
    assert list(now)[: then.shape[1]] == list(then)
    kept = then.columns.drop(["majority", "worst topic", "its F1"], errors="ignore")
    if "predicted" not in then:
        now, then = (t[~t.isin(["majority", "Majority"]).any(axis=1)] for t in (now, then))
    now, then = (table[kept].reset_index(drop=True) for table in (now, then))
    options = {"check_dtype": False, "check_categorical": False}
    pd.testing.assert_frame_equal(now, then, **options)
