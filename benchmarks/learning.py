"""Whether `tune:` and `lora:` learn with no flags, beside the frozen model's probe."""

import os
from collections.abc import Iterator

from sklearn.metrics import f1_score

from benchmarks.measuring import Row
from benchmarks.rows import Bench
from chasm.calls.jobs import prepare
from chasm.runs.settings import MINILM, make_study
from chasm.systems.protocol import train


def learning(bench: Bench) -> Iterator[Row]:
    """On the first In-Topic fold, or on as many as FOLDS says."""
    corpus, n_folds = bench.named_or_default("argkp"), int(os.environ.get("FOLDS", 1))
    models = [f"{prefix}:{MINILM}" for prefix in ("pair", "lora", "tune")]
    study = {"corpus": corpus, "experiment": "systems", "models": models, "seed": 0}
    for job in prepare([make_study(study | {"out": bench.folder / "learning"})]):
        units = [unit for unit in job.units if unit.setup == "in" and unit.fold < n_folds]
        train(job.run, units)
        tables = [job.run.store.table("units", job.run.key(unit)) for unit in units]
        gold, predicted = ([v for t in tables for v in t[name]] for name in ("gold", "predicted"))
        score = 100 * f1_score(gold, predicted, average="macro")
        name = f"`{job.run.kind}:` of MiniLM with no flags, In-Topic on `{corpus}`"
        yield Row(name, "", [score], "macro F1", f"{len(gold):,} test texts")
