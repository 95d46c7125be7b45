"""Reading and labelling ten times the rows, or ten times the files."""

import json
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import pandas as pd

import chasm
from benchmarks.measuring import ROUNDS, Row, ratios
from benchmarks.rows import Bench
from benchmarks.scale import made_up

WARM_UP = 4  # rows or files, for a first call that does the imports, which would flatter the ratios
MEASURE = """
import json, sys, time
from pathlib import Path
import chasm
from chasm.commands.labelling import predict_file

def work(path):
    if sys.argv[3]:
        predict_file(Path(sys.argv[3]), path, path.with_stem("out"), {})
    else:
        chasm.load_corpus(path)

def kilobytes(name):
    return int(Path("/proc/self/status").read_text().split(name)[1].split()[0])

work(Path(sys.argv[1]))
Path("/proc/self/clear_refs").write_text("5")  # resets the peak
before, times = kilobytes("VmRSS:"), []
for _ in range(int(sys.argv[4])):
    start = time.process_time()
    work(Path(sys.argv[2]))
    times.append(time.process_time() - start)
    if len(times) == 1:
        grown = kilobytes("VmHWM:") - before
print(json.dumps([times, grown / 1000]))
"""


def with_stray_quotes(table: pd.DataFrame, path: Path) -> None:
    """As R writes it, with a missing label and a stray quote in every tenth row."""
    rows = (
        f'"{i + 1}","{text}","{topic}","{label}"'
        if i % 10
        else f'"{i + 1}","A "{text}","{topic}",NA'
        for i, (text, topic, label) in enumerate(table.to_numpy())
    )
    path.write_text("\n".join(['"","text","topic","label"', *rows]))


def label_studio(table: pd.DataFrame, path: Path) -> None:
    tasks = [
        {
            "data": {"text": text, "topic": topic},
            "annotations": [{"result": [{"from_name": "view", "value": {"choices": [label]}}]}],
        }
        for text, topic, label in table.to_numpy()
    ]
    path.write_text(json.dumps(tasks))


def documents(table: pd.DataFrame, path: Path) -> None:
    for number, (text, topic, _) in enumerate(table.to_numpy()):
        (path / topic).mkdir(parents=True, exist_ok=True)
        (path / topic / f"{number}.txt").write_text(f"{text}\n\n" * 20)


def small_tables(table: pd.DataFrame, path: Path) -> None:
    path.mkdir()
    for number in table.index:
        table.loc[[number] * 50].to_csv(path / f"{number}.csv", index=False)


Write = Callable[[pd.DataFrame, Path], object]
CASES: list[tuple[str, str, int, Write]] = [
    ("Reading {:,} rows of R's CSV, with stray quotes", ".csv", 20_000, with_stray_quotes),
    ("Reading {:,} Label Studio tasks", ".json", 5_000, label_studio),
    ("Reading {:,} documents, a file each", "", 2_000, documents),
    ("Reading {:,} small CSV files", "", 100, small_tables),
    ("`predict` on {:,} rows of CSV", ".csv", 10_000, lambda t, p: t.to_csv(p, index=False)),
    ("`predict` on {:,} rows of Parquet", ".parquet", 10_000, lambda t, p: t.to_parquet(p)),
]


def measured(warm_up: Path, path: Path, classifier: Path | str) -> tuple[list[float], float]:
    """In a new process: each round's CPU seconds, and the megabytes that the first took."""
    words = [sys.executable, "-c", MEASURE, warm_up, path, classifier, ROUNDS]
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr[-2000:])
    times, megabytes = json.loads(done.stdout)
    return times, megabytes


def reading(bench: Bench) -> Iterator[Row]:
    if sys.platform != "linux":
        raise SystemExit("The rows on reading need Linux's count of peak memory.")
    chasm.fit(made_up(1000), model="svm", out=(svm := bench.folder / "reading-svm"))
    for case, (title, suffix, size, write) in enumerate(CASES):
        paths = [bench.folder / f"reading{case}-{n}{suffix}" for n in (WARM_UP, size, 10 * size)]
        for n, path in zip((WARM_UP, size, 10 * size), paths, strict=True):
            write(made_up(n), path)
        classifier = svm if title.startswith("`predict`") else ""
        (short, less), (long, more) = (measured(paths[0], path, classifier) for path in paths[1:])
        name, detail = title.format(10 * size), f"{min(long):.2f} s against {min(short):.2f} s"
        yield Row(name, f"{size:,}", ratios(long, short), "times the CPU time", detail)
        detail = f"{more:.0f} MB against {less:.0f} MB"
        yield Row(
            "Its memory, beyond the imports", f"{size:,}", [more / less], "times as much", detail
        )
