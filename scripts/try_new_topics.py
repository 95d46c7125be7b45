"""Holds out each topic in turn, fits a classifier on the others, and adapts it with a few labels.

    python scripts/try_new_topics.py tweeteval argkp ukp

It writes the tables `new-topics-*` of "What works on new topics". `chasm.fit` is handed vectors
that were computed once, since every held-out topic would otherwise encode the corpus again.
"""

import logging
import sys
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score

import chasm
from chasm.data.catalogue import load_corpus
from chasm.data.copies import essence
from chasm.encoders.spans import joined
from chasm.probes.adapting import Space, fit_stage
from chasm.probes.curves import Aside, choose_labels, draw_labels, with_stages
from chasm.runs.known_models import ENGLISH, long_name, parts_of, short_name
from chasm.shares.margins import UNDRAWN, counts_of, share_of
from chasm.studies.systems import line_up
from chasm.systems.probes import SUPPORT, FrozenProbe, as_read

SCORES = Path(__file__).parents[1] / "nbs/results/scores"
SIZES, DRAWS = (10, 20, 50), 5


class System:
    def __init__(self, model: str, rows: pd.DataFrame) -> None:
        prefix, name, _ = parts_of(model)
        self.name, self.rows, self.settings = short_name(model), rows, {"model": model}
        if model != "svm":
            texts = list(zip(rows["topic"], rows["text"], strict=True)) if prefix else rows["text"]
            read = as_read(list(texts), SUPPORT if prefix == "claim:" else None)
            self.vectors = chasm.encode(name, read)
            places = {
                joined(text): at for own in (rows["text"], texts) for at, text in enumerate(own)
            }

            def look_up(texts: list, spans: list) -> np.ndarray:
                return self.vectors[[places[joined(texts[i])] for i, _, _ in spans]]

            self.settings = {"model": look_up, "stance_input": "pair" if prefix else "text"}
        self.balanced = prefix == "claim:"

    def held_out(self, train: pd.Series) -> np.ndarray:
        "Each text's probabilities, from a classifier of the `train` texts of the other topics."
        rows, parts = self.rows[["text", "topic", "label"]], []
        for topic, own in rows.groupby("topic"):
            known = essence(rows["text"]).isin(essence(own["text"]))
            with patch.object(FrozenProbe, "balanced", self.balanced):  # as claim: is
                others = rows[train & (rows["topic"] != topic) & ~known]
                classifier = chasm.fit(others, **self.settings)
            parts.append(classifier.predict(own).filter(like="p_"))
        return pd.concat(parts).sort_index().to_numpy()


def macro_f1(gold: np.ndarray, predicted: np.ndarray) -> float:
    return 100 * f1_score(gold, predicted, average="macro")


def alone(
    vectors: np.ndarray, labels: np.ndarray, topics: np.ndarray, added: np.ndarray
) -> np.ndarray:
    "The classes from a balanced logistic regression on each topic's new labels."
    found = np.zeros(len(labels), int)
    for topic in np.unique(topics):
        own = added[topics[added] == topic]
        several = len(set(labels[own])) > 1
        model = LogisticRegression(class_weight="balanced") if several else DummyClassifier()
        found[topics == topic] = model.fit(vectors[own], labels[own]).predict(
            vectors[topics == topic]
        )
    return found


def points(
    first: np.ndarray, views: list, labels: np.ndarray, rows: pd.DataFrame
) -> Iterator[dict]:
    "Each draw sets aside a third of each topic to take labels from, and tests on the rest."
    topics, same = pd.factorize(rows["topic"])[0], pd.factorize(essence(rows["text"]))[0]
    for draw in range(DRAWS):
        pool = rows.groupby("topic").sample(frac=1 / 3, random_state=draw).index.to_numpy()
        aside = Aside(np.sort(pool), np.flatnonzero(~np.isin(same, same[pool])))
        for how, size in product(["random", "chosen"], SIZES):
            if how == "chosen":
                added = choose_labels(aside, topics, size, views[0])
            else:
                added = draw_labels(aside.pool, topics, size, draw)
            adapted = with_stages(first, views, labels, topics, np.isin(rows.index, added))
            found = {"first stage": first.argmax(axis=1), "adapted": adapted.argmax(axis=1)}
            found["new labels alone"] = alone(views[0], labels, topics, added)
            scores = {n: macro_f1(labels[aside.rest], own[aside.rest]) for n, own in found.items()}
            sure, right = adapted.max(axis=1), found["adapted"] == labels
            scores["overconfidence"] = 100 * (sure - right)[aside.rest].mean()
            yield {"how": how, "labels": size, **scores}


def shares(
    first: np.ndarray, views: list, labels: np.ndarray, rows: pd.DataFrame
) -> Iterator[dict]:
    "Whether a share's interval holds, where one random sheet both adapts and estimates."
    for own in rows.groupby("topic").indices.values():
        vectors, gold, k = np.hstack([view[own] for view in views]), labels[own], first.shape[1]
        space, truth = Space.of(vectors, views[0].shape[1]), np.eye(k)[gold].mean(axis=0)
        for seed, size in product(range(100), SIZES[1:]):
            drawn = np.random.default_rng(seed).permutation(len(own)) < size
            stage = fit_stage(space, vectors[drawn], first[own][drawn], gold[drawn])
            given, typed = stage(vectors, first[own]), np.where(drawn, gold, UNDRAWN)
            given[drawn] = stage.own
            predictions = {
                "adapted": given.argmax(axis=1),
                "first stage": first[own].argmax(axis=1),
            }
            for name, predicted in (predictions | {"labels alone": 0 * gold - 1}).items():
                found = share_of(counts_of(predicted, typed, k))
                holds = (found.low - 1e-9 <= truth) & (truth <= found.high + 1e-9)
                own_row = {
                    "coverage": 100 * holds.mean(),
                    "margin": 50 * np.mean(found[2] - found[1]),
                }
                yield {"labels": size, "with": name} | own_row


def keep(name: str, corpus: str, table: pd.DataFrame) -> None:
    "In place of that corpus's earlier rows."
    path, table = SCORES / f"new-topics-{name}.csv", table.reset_index()
    table.insert(0, "corpus", corpus)
    if path.exists():
        table = pd.concat([pd.read_csv(path).query("corpus != @corpus"), table])
    table.to_csv(path, index=False, float_format="%.3f")


def reuver(rows: pd.DataFrame, labels: np.ndarray, models: list[str]) -> pd.DataFrame:
    "Trained on the other topics' train sets, and tested on each topic's test set."
    scores = {}
    for system in (System(model, rows) for model in models):
        predicted = system.held_out(rows["set"] == "train").argmax(axis=1)
        tests = rows.query("set == 'test'").groupby("topic").groups.items()
        scores[system.name] = {t: macro_f1(labels[own], predicted[own]) for t, own in tests}
    return pd.DataFrame(scores).T.rename_axis("system")


def main(corpus: str) -> None:
    rows = chasm.load_corpus(corpus).reset_index(drop=True)
    labels, models = (
        pd.factorize(rows["label"], sort=True)[0],
        line_up(ENGLISH, load_corpus(corpus)),
    )
    kept, counts, systems = {}, {}, [System(model, rows) for model in models]
    for system in systems:
        first = system.held_out(rows["label"].notna())
        kept[system.name] = {
            "cross": macro_f1(labels, first.argmax(axis=1)),
            "accuracy": 100 * (first.argmax(axis=1) == labels).mean(),
            "confidence": 100 * first.max(axis=1).mean(),
        }
        counted = np.eye(first.shape[1])[first.argmax(axis=1)] - np.eye(first.shape[1])[labels]
        off = 100 * pd.DataFrame(counted).groupby(rows["topic"]).mean().abs().to_numpy()
        counts[system.name] = {"on average": off.mean(), "at worst": off.max()}
    keep("confidence", corpus, pd.DataFrame(kept).T.rename_axis("system"))
    last = first, [systems[1].vectors, systems[2].vectors], labels, rows
    keep("labels", corpus, pd.DataFrame(points(*last)).groupby(["how", "labels"]).mean())
    if corpus == "ukp":
        keep("reuver", corpus, reuver(rows, labels, [models[-1], long_name("claim:NLI-DeBERTa")]))
    else:
        keep("counting", corpus, pd.DataFrame(counts).T.rename_axis("system"))
        keep("shares", corpus, pd.DataFrame(shares(*last)).groupby(["labels", "with"]).mean())


if __name__ == "__main__":
    logging.getLogger("chasm").setLevel("ERROR")
    for name in sys.argv[1:]:
        main(name)
