"""A first run on a small file, beside a plain script, and the same run again."""

import os
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median

import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer

import chasm
from benchmarks.measuring import ROUNDS, Row, command, ratios, seconds
from benchmarks.rows import Bench

TEXTS = 3000


def first(bench: Bench) -> Iterator[Row]:
    name = bench.named_or_default("tweeteval")
    corpus, folds = bench.folder / "first.csv", bench.folder / "first-folds.csv"
    rows = chasm.load_corpus(name).sample(TEXTS, random_state=0)
    rows[["text", "topic", "label"]].to_csv(corpus, index=False)
    chasm.make_folds(corpus).to_csv(folds, index=False)
    script = [sys.executable, Path(__file__).with_name("plain_gap.py"), corpus, folds]
    plain = partial(subprocess.run, script, check=True, capture_output=True)

    ours, theirs = [], []
    for number in range(ROUNDS):
        out = bench.folder / f"first-{number}"
        ours.append(command("run", corpus, "--device", "cpu", "--out", out, cache=out / "cache")[0])
        theirs.append(seconds(plain))
    measured = f"A cold `chasm run FILE` on {TEXTS:,} texts of `{name}`"
    beside = "a plain script of `sentence-transformers` and scikit-learn"
    detail = f"{median(ours):.0f} s against {median(theirs):.0f} s"
    yield Row(measured, beside, ratios(ours, theirs), "times as long", detail)


def labels(bench: Bench) -> Iterator[Row]:
    rows = chasm.load_corpus(bench.named_or_default("tweeteval")).sample(TEXTS, random_state=0)
    words = CountVectorizer(binary=True, max_features=20).fit(rows["text"])  # each is a label
    ticks = pd.DataFrame(words.transform(rows["text"]).toarray(), rows.index).add_prefix("has")
    rows[["text", "topic"]].join(ticks).to_csv(corpus := bench.folder / "labels.csv", index=False)

    def cold(count: int, number: int) -> float:
        out, flags = bench.folder / f"labels-{count}-{number}", ticks.columns[:count]
        named = (f"--label-column={name}" for name in flags)
        return command("run", corpus, *named, "--device", "cpu", "--out", out, cache=out / "cache")[
            0
        ]

    twenty, one = zip(*((cold(20, n), cold(1, n)) for n in range(ROUNDS)), strict=True)
    detail = f"{median(twenty):.0f} s against {median(one):.0f} s"
    measured = f"A cold run on {TEXTS:,} texts with twenty labels"
    yield Row(measured, "one label", ratios(twenty, one), "times as long", detail)


def again(bench: Bench) -> Iterator[Row]:
    def cpu_seconds(*words: object) -> float:
        before = os.times()
        command(*words, cache=bench.cache)
        return sum(os.times()[2:4]) - sum(before[2:4])

    corpus, out = bench.folder / "again.csv", bench.folder / "again"
    rows = chasm.load_corpus(bench.named_or_default("tweeteval")).sample(TEXTS, random_state=0)
    rows[["text", "topic", "label"]].to_csv(corpus, index=False)
    for experiment in ("probing", "systems"):
        run = ["run", corpus, "--experiment", experiment, "--device", "cpu", "--out", out]
        command(*run, cache=bench.cache)
        pairs = [(cpu_seconds(*run), cpu_seconds("status", out)) for _ in range(ROUNDS)]
        ours, theirs = zip(*pairs, strict=True)
        detail = f"{median(ours):.1f} s against {median(theirs):.1f} s"
        measured = f"A finished `{experiment}` study of {TEXTS:,} texts, asked for again"
        yield Row(measured, "`chasm status`", ratios(ours, theirs), "times the CPU time", detail)
