"""A new system, experiment, metric or remedy takes one definition, as the guide says."""

import json
import os
import re
import shutil
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score

import chasm
from chasm.runs.registry import SYSTEMS
from chasm.systems import protocol
from chasm.systems.protocol import System, certain
from fixtures.pages import ROOT, prose, snippets
from fixtures.processes import units


def extended_package(folder):
    """A copy of the package, with the contributing page's four definitions and two lines."""
    package = shutil.copytree(Path(chasm.__file__).parent, folder / "chasm")
    shutil.copytree(str(files("chasm.experiments")), package / "experiments", dirs_exist_ok=True)
    page = prose(ROOT / "nbs/guides/contributing.ipynb")
    for _, code in snippets(page):
        with (folder / code.split()[1]).open("a") as module:
            module.write(f"\n{code}")
    system, experiment = re.findall(r'^    "\w+": "chasm\..*\n', page, re.MULTILINE)
    source = (registry := package / "runs/registry.py").read_text()
    source = re.sub(r"^SYSTEMS = .*\n", lambda line: line[0] + system, source, flags=re.MULTILINE)
    registry.write_text(source.replace('    "mdl": "chasm', f'{experiment}    "mdl": "chasm'))


@pytest.fixture
def command(tmp_path):
    extended_package(tmp_path)

    def command(*words):
        script = "import sys, chasm.commands.cli\nsys.exit(chasm.commands.cli.main())"
        environment = os.environ | {"PYTHONPATH": str(tmp_path)}
        options = {"cwd": tmp_path, "env": environment, "capture_output": True, "text": True}
        done = subprocess.run([sys.executable, "-c", script, *map(str, words)], **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return command


@pytest.mark.slow
def test_a_new_metric_and_a_new_remedy_are_in_the_terminal_the_report_and_json(
    command, toy_csv, glove, tmp_path
):
    run = ["run", toy_csv, "--model", glove, "--experiment=remedies", "--metric=recall", "--seed=0"]
    printed = " ".join(command(*run).split())
    assert "Mean recall" in printed and " even " in printed

    findings = json.loads(command(*run, "--json"))["findings"]
    (even,) = (f for f in findings if f["facts"].get("name") == "even" and f["facts"]["tries"] == 6)
    rows = chasm.load_predictions(tmp_path / "results", remedy="even", setup="cross")
    expected = 100 * balanced_accuracy_score(rows["gold"], rows["predicted"])
    assert even["metric"] == "recall" and even["facts"]["cross"] == pytest.approx(expected)

    command("report", "results")
    table = pd.read_csv(tmp_path / "results/tables/remedies.csv", index_col="remedy")
    assert table["cross"]["even"] == pytest.approx(expected)
    pages = " ".join(path.read_text() for path in tmp_path.glob("results/site/*.html"))
    assert "mean recall" in pages and "Even weights the classes equally" in pages
    assert "macro F1" not in (tmp_path / "results/site/index.html").read_text()

    fit = ["fit", toy_csv, "--model", glove, "--remedy=even", "--metric=recall", "--json"]
    assert f"mean recall {expected:.1f}" in json.loads(command(*fit))["card"]


@pytest.mark.slow
def test_a_toy_system_in_a_toy_experiment_is_run_reported_ranked_and_kept(
    command, toy_csv, tmp_path
):
    run = ["run", "--corpus", toy_csv, "--model=length", "--task=stance", "--seed=0"]
    run += ["--experiment=half"]
    assert "To do: 12 units" in command(*run, "--dry-run")
    printed = command(*run)
    assert "Cross-Topic" in printed and "length" in printed

    lost, *kept = sorted(units(out := tmp_path / "results"))
    written = [path.stat().st_mtime_ns for path in kept]
    lost.unlink()
    assert command(*run) == printed
    assert lost.exists() and [path.stat().st_mtime_ns for path in kept] == written

    command("report", out)
    stored = chasm.gaps(out).query("topic.isna() and subset == 'all' and metric == 'macro_f1'")
    for name, experiment in {"half": "half", "gaps": "probing"}.items():
        (row,) = pd.read_csv(out / f"tables/{name}.csv").itertuples()
        expected = stored[stored["experiment"] == experiment]["gap"].item()
        assert row.model == "length" and abs(row.gap - expected) < 1e-9
    methods = (out / "methods/methods.txt").read_text()
    assert "nearest in length" in methods and "half of the texts" in methods

    assert "length" in command("run", toy_csv, "--model=length", "--experiment=systems")
    assert "Its score on new topics" in command("fit", toy_csv, "--model=length", "--out=kept")
    command("predict", "kept", toy_csv, "--out=labelled.csv")
    learnt = pd.read_csv(tmp_path / "labelled.csv").query("trained_on")
    assert learnt.groupby(learnt["text"].str.len())["predicted"].nunique().max() == 1
    assert set(learnt["predicted"]) == {"con", "pro"}


def test_a_system_that_only_predicts_a_fold_is_ranked_and_not_kept(toy_csv, tmp_path, monkeypatch):
    class First(System):
        kind = called = "first"

        def predict(self, unit, trial):
            return certain(0, trial)

    monkeypatch.setattr(protocol, "First", First, raising=False)
    monkeypatch.setitem(SYSTEMS, "first", "chasm.systems.protocol:First")
    chasm.run(toy_csv, model="first", experiment="systems", out=tmp_path)
    assert set(chasm.load_predictions(tmp_path)["predicted"]) == {"con"}
    with pytest.raises(chasm.InputError, match="cannot be kept"):
        chasm.fit(toy_csv, model="first")
