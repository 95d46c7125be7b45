"""Tries cheap ways to a better start on a new topic, for "What works on new topics".

It takes 300 texts of each topic, and none from a corpus's test set. Each topic is held out in turn.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score

import chasm
from chasm.data.folds import dev_topics
from chasm.probes.converged import fit_converged, quiet_solver
from chasm.probes.linear import Linear, Problem

SCORES = Path(__file__).parents[1] / "nbs/results/scores"
FOR, AGAINST = "I support {}.", "I am against {}."
TRIALS = {  # a model, its hypotheses (None reads the topic as pair: does), and whether to balance
    "pair:": ("NLI-MiniLM", [None], False),
    "I support": ("NLI-MiniLM", [FOR], False),
    "I support, balanced": ("NLI-MiniLM", [FOR], True),
    "I am against, balanced": ("NLI-MiniLM", [AGAINST], True),
    "is good, balanced": ("NLI-MiniLM", ["{} is good."], True),
    "The author supports, balanced": ("NLI-MiniLM", ["The author of this text supports {}."], True),
    "I support and I am against, balanced": ("NLI-MiniLM", [FOR, AGAINST], True),
    "NLI-DeBERTa-xs": ("NLI-DeBERTa-xs", [FOR], False),
    "NLI-DeBERTa-xs, is good": ("NLI-DeBERTa-xs", ["{} is good."], False),
    "NLI-DeBERTa-xs, balanced": ("NLI-DeBERTa-xs", [FOR], True),
    "NLI-DeBERTa": ("NLI-DeBERTa", [FOR], False),
    "NLI-DeBERTa, balanced": ("NLI-DeBERTa", [FOR], True),
}


def vectors_of(rows: pd.DataFrame, model: str, hypothesis: str | None) -> np.ndarray:
    pairs = zip(rows["topic"], rows["text"], strict=True)
    read = [(text, hypothesis.format(t)) if hypothesis else (t, text) for t, text in pairs]
    return chasm.encode(model, read)


def held_out(vectors: np.ndarray, rows: pd.DataFrame, balanced: bool) -> np.ndarray:
    "Each text's class, from a probe of the other topics whose C was chosen on some of those."
    (labels, classes), topics = pd.factorize(rows["label"]), rows["topic"]
    predicted = np.zeros(len(rows), int)

    def fit(train: np.ndarray, dev: np.ndarray, **options: Any) -> Linear:
        problem = Problem(vectors, labels, len(classes), train, dev, balanced)
        return fit_converged(problem, **options)

    for topic in topics.unique():
        others = np.flatnonzero(topics != topic)
        in_dev = topics[others].isin(dev_topics(topics[others].value_counts().to_dict()))
        strength = fit(others[~in_dev], others[in_dev]).history["C"]
        probe, own = fit(others, others[:0], strengths=[strength]), np.flatnonzero(topics == topic)
        predicted[own] = probe.predict(vectors, own)
    return classes[predicted]


def trials(corpus: str) -> pd.DataFrame:
    "Each trial's macro F1 on all the topics, and on all but each one."
    rows = chasm.load_corpus(corpus).query("set != 'test'").sample(frac=1, random_state=0)
    rows, found = rows.groupby("topic").head(300).reset_index(drop=True), {}
    kept = {"all": rows["topic"].notna()} | {t: rows["topic"] != t for t in rows["topic"].unique()}
    for name, (model, hypotheses, balanced) in TRIALS.items():
        vectors = np.hstack([vectors_of(rows, model, each) for each in hypotheses])
        predicted = held_out(vectors, rows, balanced)
        found[name] = {
            key: 100 * f1_score(rows["label"][own], predicted[own], average="macro")
            for key, own in kept.items()
        }
    return pd.DataFrame(found).T


def main(corpora: list[str]) -> None:
    "`chosen` counts the topics without which a trial is the best of the small models."
    tables = {corpus: trials(corpus) for corpus in corpora}
    scores = pd.DataFrame({corpus: table["all"] for corpus, table in tables.items()})
    small, chosen = [name for name, own in TRIALS.items() if own[0] != "NLI-DeBERTa"], []
    for corpus, table in tables.items():
        others = scores.drop(columns=corpus).sum(axis=1)
        chosen += table.drop(columns="all").add(others, axis=0).loc[small].idxmax().tolist()
    scores["chosen"] = [chosen.count(name) for name in scores.index]
    scores.rename_axis("trial").to_csv(SCORES / "claims.csv", float_format="%.3f")


if __name__ == "__main__":
    with quiet_solver():
        main(sys.argv[1:])
