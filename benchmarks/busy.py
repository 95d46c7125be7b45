"""Tuning and prompting while other work takes a core."""

import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from statistics import median

from benchmarks.measuring import ROUNDS, Row, ratios, seconds
from benchmarks.prompting import _prompts
from benchmarks.rows import Bench
from benchmarks.tunings import Epoch
from chasm.encoders.checkpoints import open_checkpoint
from chasm.encoders.transformer import Transformer
from chasm.systems.likelihoods import Scorer, score_prompts


def _beside_a_busy_core(work: Callable[[], object]) -> float:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as other:
        try:
            return seconds(work)
        finally:
            other.kill()


def busy(bench: Bench) -> Iterator[Row]:
    prompts, words = _prompts(bench.named_or_default("argkp"), shots=0, count=96)
    scorer = Scorer(Transformer(open_checkpoint("distilbert/distilgpt2")), words)
    works: dict[str, Callable[[], object]] = {
        "Tuning MiniLM": partial(Epoch(bench).ours, count=192),
        "Prompting distilgpt2": partial(score_prompts, scorer, prompts),
    }
    for name, work in works.items():
        work()
        timed = [(_beside_a_busy_core(work), seconds(work)) for _ in range(ROUNDS)]
        shared, idle = zip(*timed, strict=True)
        detail = f"{median(shared):.1f} s against {median(idle):.1f} s"
        yield Row(
            f"{name} beside a busy core", "idle", ratios(shared, idle), "times as long", detail
        )
