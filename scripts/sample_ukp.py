"""Writes a seeded quarter of each topic of UKP, and of each of its sets, to a folder."""

import os
import sys
from pathlib import Path

import numpy as np


def quarter(rows: list[bytes]) -> list[bytes]:
    "The last cell of a row is its set."
    sets = np.array([row.split(b"\t")[-1].strip() for row in rows])
    chosen: list[int] = []
    for name in np.unique(sets):
        own = np.random.default_rng(0).permutation(np.flatnonzero(sets == name))
        chosen.extend(own[: len(own) // 4])
    return [rows[at] for at in sorted(chosen)]


def main(folder: Path) -> None:
    files = sorted(Path(os.environ.get("CHASM_DATA", "."), "ukp").glob("*.tsv"))
    if not files:
        sys.exit("Put UKP's .tsv files in the folder ukp of CHASM_DATA.")
    folder.mkdir(parents=True, exist_ok=True)
    for file in files:
        header, *rows = file.read_bytes().splitlines(keepends=True)
        (folder / file.name).write_bytes(b"".join([header, *quarter(rows)]))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
