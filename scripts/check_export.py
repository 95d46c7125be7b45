"""Fails if chasm/ is not what the notebooks export. Changes nothing."""

import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory


def modules(root: Path) -> dict[Path, bytes]:
    paths = (path for path in root.glob("chasm/**/*.py") if path.name != "_modidx.py")
    return {path.relative_to(root): path.read_bytes() for path in paths}


def stale_modules(root: Path) -> list[Path]:
    with TemporaryDirectory() as folder:
        fresh = Path(folder)
        shutil.copytree(root / "nbs", fresh / "nbs", symlinks=True)
        (fresh / "chasm").mkdir()
        for name in ("pyproject.toml", "chasm/__init__.py"):
            shutil.copy(root / name, fresh / name)
        subprocess.run([Path(sys.executable).with_name("nbdev-export")], cwd=fresh, check=True)
        return sorted({path for path, _ in modules(root).items() ^ modules(fresh).items()})


if __name__ == "__main__" and (stale := stale_modules(Path(__file__).parents[1])):
    names = ", ".join(map(str, stale))
    sys.exit(f"Not what the notebooks export: {names}. Run `make export`, and delete leftovers.")
