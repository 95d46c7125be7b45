"""A finished study is answered at once, and never from results of something else."""

import json
import subprocess
import sys

import pytest

from chasm.runs.store import Store, last_metric
from fixtures.processes import units
from fixtures.tiny import save_tiny
from fixtures.toy import toy_table

SCRIPT = """
import sys
from chasm.commands.cli import main
started = []
sys.addaudithook(lambda event, words: event == "subprocess.Popen" and started.append(words[1]))
assert main(sys.argv[1:]) == 0
print(any("kernel" in str(each) for each in started), "torch" in sys.modules, file=sys.stderr)
"""


def run(folder, *flags):
    """What it printed, its notes, and whether it started a kernel and imported PyTorch."""
    words = ["run", "corpus.csv", "--model", "tiny", "--seed=0", "--json", *flags]
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT, *words], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    *lines, last = done.stderr.splitlines()
    notes = [line for line in lines if line.startswith(("Warning", "Notebook"))]
    return json.loads(done.stdout), notes, last


@pytest.mark.slow
def test_a_repeat_needs_no_kernel_and_no_pytorch_until_something_changes(tmp_path):
    toy_table().to_csv(tmp_path / "corpus.csv", index=False)
    save_tiny("bert", tmp_path / "tiny")
    first, notes, heavy = run(tmp_path, "--epochs=2")
    assert heavy == "True True" and notes[0].startswith("Warning")
    assert run(tmp_path, "--epochs=2") == (first, notes, "False False")

    other, same, heavy = run(tmp_path, "--epochs=2", "--metric=accuracy")
    assert (other["metric"], same, heavy) == ("accuracy", notes, "False False")

    with pytest.raises(AssertionError, match="no label 'typo'"):
        run(tmp_path, "--epochs=2", "--metric=f1:typo")
    assert last_metric(Store(tmp_path / "results")) == "accuracy"

    (tmp_path / "tiny/config.json").touch()  # the same model, as only opening it can tell
    assert run(tmp_path, "--epochs=2") == (first, notes, "False True")

    stored = units(tmp_path / "results")
    toy_table()[:-5].to_csv(tmp_path / "corpus.csv", index=False)
    _, later, heavy = run(tmp_path, "--epochs=2")
    assert heavy == "True True" and later[-1] != notes[-1] and units(tmp_path / "results") > stored
