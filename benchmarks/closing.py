"""Ranking systems, the remedies and the curves, and labelling a large file."""

import os
from collections.abc import Iterator

import chasm
from benchmarks.measuring import Row, command
from benchmarks.rows import Bench
from benchmarks.scale import TINY, made_up


def _timed(bench: Bench, *arguments: object) -> tuple[float, float, float]:
    """A command's seconds on the clock, its seconds of CPU time, and its peak memory in GB."""
    before = os.times()
    took, peak = command(*arguments, "--device", "cpu", cache=bench.cache)
    after = os.times()
    user, system = (
        after.children_user - before.children_user,
        after.children_system - before.children_system,
    )
    return took, user + system, peak


def ranking(bench: Bench) -> Iterator[Row]:
    corpus, out = bench.named_or_default("argkp"), bench.folder / "ranking"
    flags = ["--corpus", corpus, "--experiment", "systems", "--device", "cpu", "--out", out]
    took, peak = command("run", *flags, cache=bench.folder / "empty cache")
    yield Row(f"The default `systems` on `{corpus}`, cold", "", [took], "s", f"peak {peak:.2f} GB")


def closing(bench: Bench) -> Iterator[Row]:
    corpus, out = bench.named_or_default("argkp"), bench.folder / "closing"
    chasm.fit(corpus, model="MiniLM", device="cpu")  # to fill the cache
    both = ["--experiment", "remedies", "--experiment", "curves"]
    took, cpu, peak = _timed(bench, "run", "--corpus", corpus, *both, "--out", out)
    name = f"`remedies` and `curves` on `{corpus}`, with MiniLM's features cached"
    yield Row(name, "", [took], "s", f"{cpu:.0f} s of CPU time; peak {peak:.2f} GB")


def labelling(bench: Bench) -> Iterator[Row]:
    out = bench.folder / "labelled.csv"
    for remedy in ("none", "coral"):
        folder, runs = bench.folder / f"classifier-{remedy}", []
        chasm.fit(made_up(2000), model=TINY, remedy=remedy, device="cpu", out=folder)
        for size in (30_000, 300_000):
            made_up(size).to_csv(path := bench.folder / "new.csv", index=False)
            runs.append(_timed(bench, "predict", folder, path, "--out", out))
        (short, short_cpu, small), (long, long_cpu, large) = runs
        name = f"`chasm predict` on 300,000 texts, BERT-tiny with the remedy `{remedy}`"
        detail = (
            f"{long:.0f} s against {short:.0f} s; in CPU time {long_cpu:.0f} s against "
            f"{short_cpu:.0f} s; peak {large:.2f} against {small:.2f} GB"
        )
        yield Row(name, "30,000", [long / short], "times as long", detail)
