"""`adapt` beside SetFit, on the same few labels. SETFIT_PYTHON names a Python that has SetFit."""

import json
import os
import subprocess
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

import pandas as pd
from sklearn.metrics import f1_score

import chasm
from benchmarks.measuring import Row, ratios
from benchmarks.rows import Bench

TEXTS = 300  # of each topic


def by_setfit(texts: pd.DataFrame, folder: Path) -> tuple[list[str], float]:
    texts.to_csv(path := folder / "setfit.csv", index=False)
    script, out = Path(__file__).with_name("plain_setfit.py"), folder / "setfit.json"
    subprocess.run(
        [os.environ["SETFIT_PYTHON"], script, path, out], check=True, capture_output=True
    )
    found = json.loads(out.read_text())
    return found["predicted"], found["seconds"]


def adapting(bench: Bench) -> Iterator[Row]:
    if "SETFIT_PYTHON" not in os.environ:
        return
    name = bench.named_or_default("tweeteval")
    rows = chasm.load_corpus(name)[["text", "topic", "label"]].sample(frac=1, random_state=0)
    rows, tested, times = rows.groupby("topic").head(TEXTS), defaultdict(list), defaultdict(list)
    for number, (topic, own) in enumerate(rows.groupby("topic")):
        others, own = rows[rows["topic"] != topic], own.reset_index(drop=True)
        old = chasm.fit(others, model="claim:NLI-DeBERTa-xs", device="cpu")
        for size in (20, 50):
            sheet = chasm.draw_sample(own, size)
            sheet["label"] = own["label"][sheet["row"]].to_numpy()
            with patch.dict(os.environ, CHASM_CACHE=str(bench.folder / f"cold-{number}-{size}")):
                start = time.process_time()
                ours = old.adapt(own, sheet).predict(own)
                took = time.process_time() - start
            known = own.index.isin(sheet["row"])
            theirs, seconds = by_setfit(own.assign(label=own["label"].where(known)), bench.folder)
            tested[size].append(ours.assign(setfit=theirs)[~known])
            times[size].append((took, seconds))
    for size, parts in tested.items():
        both = pd.concat(parts)
        first, second = (
            f1_score(both["label"], both[n], average="macro") for n in ("predicted", "setfit")
        )
        measured = f"`adapt` with {size} random labels, and labelling {TEXTS} texts of `{name}`"
        detail = f"macro F1 {100 * first:.1f} against {100 * second:.1f}"
        shares = ratios(*zip(*times[size], strict=True))
        yield Row(measured, "SetFit on MiniLM", shares, "of its CPU time", detail)
