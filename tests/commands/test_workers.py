"""`--jobs`, through real kernels."""

import nbformat
import pytest

import chasm
from chasm.commands import notebooks
from chasm.commands.cli import main
from chasm.commands.notebooks import NotebookCall, run_calls
from fixtures.processes import assert_same_results, notebook


@pytest.mark.slow
def test_two_workers_give_the_results_of_one(toy_csv, glove, tmp_path, monkeypatch):
    flags = ["run", "--corpus", str(toy_csv), "--model", glove, "--task=stance", "--seed=0"]
    flags += ["--experiment=mdl", "--experiment=controls"]
    for jobs in "12":
        monkeypatch.setenv("CHASM_CACHE", str(tmp_path / f"cache{jobs}"))
        assert main([*flags, "--jobs", jobs, "--out", str(tmp_path / jobs)]) == 0
    assert_same_results(tmp_path / "1", tmp_path / "2")
    assert set(chasm.gaps(tmp_path / "2")["experiment"]) == {"probing", "mdl", "controls"}


def test_each_worker_gets_its_own_gpu_and_no_token_is_kept(tmp_path, monkeypatch, capfd):
    token = "hf_" + "madeup" * 5
    for name, value in {
        "CUDA_VISIBLE_DEVICES": "3, GPU-b",
        "OMP_NUM_THREADS": "6",
        "HF_TOKEN": token,
    }.items():
        monkeypatch.setenv(name, value)
    meet = f"""
import os, pathlib, time
folder = pathlib.Path({str(tmp_path)!r})
(folder / "{{CUDA_VISIBLE_DEVICES}} {{OMP_NUM_THREADS}}.seen".format(**os.environ)).touch()
for _ in range(1200):
    time.sleep(0.05 * (len(list(folder.glob("*.seen"))) < 2))
raise ValueError("Illegal header: " + os.environ["HF_TOKEN"])
"""
    notebook(tmp_path / "probing.ipynb", meet)
    monkeypatch.setattr(notebooks, "files", lambda package: tmp_path)
    orders = [
        NotebookCall(name, "probing", {"out": str(tmp_path)}, tmp_path / f"{name}.ipynb", ["key"])
        for name in "ab"
    ]
    assert run_calls(orders, workers=2) == []
    assert {path.stem for path in tmp_path.glob("*.seen")} == {"3 3", "GPU-b 3"}
    assert capfd.readouterr().err.count("Illegal header: hf_***") == 2
    assert not any(
        token.encode() in path.read_bytes() for path in tmp_path.glob("**/*.*") if path.is_file()
    )
    assert nbformat.read(orders[0].record, 4).cells and list(tmp_path.glob("store/failures/*"))
