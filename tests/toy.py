"""A model-written corpus, made from templates, and an encoder that needs no model."""

import zlib
from functools import cache

import numpy as np
import pandas as pd

NOUNS = {
    "bees": "hive clover honey swarm keeper meadow",
    "trams": "rail depot ticket driver platform route",
    "libraries": "book shelf catalogue reader archive loan",
    "harbours": "crane ferry pier cargo tide pilot",
    "orchards": "apple ladder blossom cider graft harvest",
}
EVERY_TASK = ["dep", "pos", "ner", "stance"]
PEOPLE = ["Maria", "John", "Susan", "David"]
PLACES = ["Paris", "Germany", "London", "Canada"]
VERBS = {"pro": ["praised", "welcomed", "supported"], "con": ["blamed", "opposed", "rejected"]}


def toy_table(per_topic=40):
    rng, rows = np.random.default_rng(0), []
    for number, (topic, nouns) in enumerate(NOUNS.items()):
        for _ in range(per_topic + 5 * number):
            label = str(rng.choice(list(VERBS)))
            first, second = rng.choice(nouns.split(), 2)
            who, verb, where = (rng.choice(words) for words in (PEOPLE, VERBS[label], PLACES))
            year = rng.integers(1950, 2020)
            rows.append(
                (f"{who} {verb} the {first} and a {second} in {where} in {year}.", topic, label)
            )
    return pd.DataFrame(rows, columns=["text", "topic", "label"])


def noisy_table():
    """With a third label that no word gives away, and with sets."""
    table = toy_table()
    table.loc[::4, "label"] = "none"
    return table.assign(set=np.resize(["train", "test", "train", "val", "train"], len(table)))


@cache
def _vector(word):
    return np.random.default_rng(zlib.crc32(word.encode())).normal(size=32)


def hashed_words(texts, spans):
    """A fixed random vector for each word, summed over the span."""
    return 5 * np.array([sum(map(_vector, texts[i][a:b].split())) for i, a, b in spans])


def hinted_table(n=1500, right=0.85, topics=5, classes="abc"):
    """Each text ends in a hint, which is its label for this share of the texts."""
    rng = np.random.default_rng(0)
    labels = rng.integers(len(classes), size=n)
    wrong = (labels + rng.integers(1, len(classes), size=n)) % len(classes)
    hints = np.where(rng.random(n) < right, labels, wrong)
    table = pd.DataFrame({"text": [f"text{i} hint{hint}" for i, hint in enumerate(hints)]})
    return table.assign(
        topic=[f"t{i % topics}" for i in range(n)], label=[classes[i] for i in labels]
    )


def one_hot(texts, spans):
    """The hint that ends each text."""
    return np.eye(10)[[int(texts[i][-1]) for i, _, _ in spans]]
