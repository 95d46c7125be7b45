"""Measures what lower-casing does to spaCy's labels, on a sample of UKP.

python scripts/try_lower_case.py QUARTER    # the folder with a quarter of UKP
"""

import sys
from pathlib import Path

import pandas as pd

from chasm.data.annotations import annotate, find_pipeline
from chasm.data.catalogue import load_corpus
from chasm.data.tasks import token_candidates

TABLE = Path(__file__).parents[1] / "nbs/results/scores/ukp-lower-case.csv"


def compared(cased: pd.DataFrame, lower: pd.DataFrame) -> dict[str, float]:
    "An instance is kept if it has the same place and the same label."
    kept = len(cased.merge(lower))
    return {"as written": len(cased), "lower-cased": len(lower), "% kept": 100 * kept / len(cased)}


def main(folder: str) -> None:
    texts = [text for text in load_corpus(folder).texts if len(text.lower()) == len(text)]
    pipeline = find_pipeline("en_core_web_sm")
    both = [annotate(own, pipeline) for own in (texts, [text.lower() for text in texts])]
    rows = {
        task.upper(): compared(*(token_candidates(task, tokens) for tokens in both))
        for task in ("dep", "pos", "ner")
    }
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("task")
    table.assign(sentences=len(texts)).to_csv(TABLE, float_format="%.3f")


if __name__ == "__main__":
    main(sys.argv[1])
