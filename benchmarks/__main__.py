"""[CORPUS=NAME] [CLOCK=cpu] python -m benchmarks [ROW ...]"""

import os
import platform
import re
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import chasm  # noqa: F401  (before PyTorch, as in a run, since it sets how threads wait)

os.environ["TQDM_DISABLE"] = "1"  # read when tqdm is first imported


def hardware() -> str:
    import psutil
    import torch

    from chasm.support.threads import cores

    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return (
        f"{named[1] if named else platform.processor()}, {cores()} cores, "
        f"{torch.backends.cpu.get_cpu_capability()}, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, PyTorch {torch.__version__}"
    )


def main(asked: list[str]) -> None:
    from benchmarks import (
        adapting,
        architectures,
        busy,
        closing,
        first_run,
        learning,
        prompting,
        reading,
        rows,
        runtimes,
        scale,
        served,
        tunings,
    )

    frozen = [rows.default, rows.cold, rows.explanations, rows.probes, rows.encoding, rows.layers]
    frozen += [first_run.first, first_run.labels, first_run.again, architectures.architectures]
    systems = [tunings.tuning, tunings.lora, learning.learning, prompting.prompting]
    systems += [closing.ranking, closing.closing, closing.labelling, adapting.adapting]
    systems += [served.serving, served.entailment]
    limits = [runtimes.onnx, busy.busy, scale.topics, scale.large, scale.plan, reading.reading]
    groups = {each.__name__: each for each in [*frozen, *systems, *limits]}
    if set(asked) - set(groups):
        raise SystemExit(f"Choose rows from: {', '.join(groups)}.")
    print(f"{hardware()}\n\n| Measured | Beside | Median (range) | |\n|---|---|---|---|")
    with TemporaryDirectory() as folder:
        bench = rows.Bench(Path(folder), os.environ.get("CORPUS"))
        for name, measure in groups.items():
            for row in measure(bench) if name in (asked or groups) else ():
                print(row, flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
