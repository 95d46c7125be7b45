"""What is shipped."""

import re
import shutil
import subprocess
import sys
import tarfile
import zipfile
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import chasm
from chasm.runs.registry import EXPERIMENTS, SYSTEMS, system_class
from chasm.studies.experiment import experiment_called
from fixtures.pages import prose

ROOT = Path(__file__).parents[1]


@pytest.mark.slow
def test_the_wheel_has_every_module_and_experiment(tmp_path):
    skipped = shutil.ignore_patterns(".*", "_docs", "_proc", "*.egg-info", "__pycache__")
    source = shutil.copytree(ROOT, tmp_path / "source", ignore=skipped)
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, source]
    subprocess.run(build, check=True, capture_output=True)  # the wheel is built from the sdist
    with tarfile.open(next(tmp_path.glob("*.tar.gz"))) as sdist:
        assert any(name.endswith("/settings.ini") for name in sdist.getnames())
    with zipfile.ZipFile(next(tmp_path.glob("chasm_probing-*.whl"))) as wheel:
        names, info = set(wheel.namelist()), f"chasm_probing-{chasm.__version__}.dist-info"
        assert b"chasm = chasm.commands.cli:main" in wheel.read(f"{info}/entry_points.txt")
        assert b"Requires-Dist: papermill" in wheel.read(f"{info}/METADATA")
    assert {path.relative_to(ROOT).as_posix() for path in ROOT.glob("chasm/**/*.py")} <= names
    assert {f"chasm/experiments/{name}.ipynb" for name in [*EXPERIMENTS, "any"]} <= names


def test_imports_point_one_way():
    order = re.findall(
        r"^\| `(\w+)` \| [A-Zp`]", prose(ROOT / "nbs/guides/contributing.ipynb"), re.M
    )
    layers = ["support", *order[order.index("reading") : order.index("support")]]
    imported = {}
    for path in ROOT.glob("chasm/*/*.py"):
        own, source = path.parent.name, path.read_text(encoding="utf-8")
        others = re.findall(r"from (?:\.\.|chasm\.)(\w+)\.?(\w*)", source)
        assert all(layers.index(other) <= layers.index(own) for other, _ in others), path
        assert "unittest" not in source, path
        imported[own, path.stem] = {
            *others,
            *((own, name) for name in re.findall(r"from \.(\w+)", source)),
        }
        imported[own, path.stem].discard((own, path.stem))
    TopologicalSorter(imported).prepare()  # which fails on a circle


def test_every_public_call_has_an_example():
    for name in set(chasm.__all__) - {"InputError", "RunError"}:
        assert re.search(rf">>> .*chasm\.{name}\(", getattr(chasm, name).__doc__), name


def test_every_public_name_and_experiment_exists():
    assert all(callable(getattr(chasm, name)) for name in chasm.__all__)
    assert all(experiment_called(name).name == name for name in EXPERIMENTS)
    assert all(system_class(kind).kind == kind for kind in SYSTEMS)
