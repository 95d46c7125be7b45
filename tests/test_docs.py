"""Every command and snippet in the README and the guides runs, and the notebooks are tidy."""

import os
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import yaml
from transformers import LlamaConfig

from chasm.commands.cli import main
from chasm.data.folds import UKP_PLAN
from fixtures.pages import ROOT, cells, prose, snippets
from fixtures.toy import noisy_table

NOTEBOOKS = sorted(path for path in ROOT.glob("nbs/**/*.ipynb") if "/." not in str(path))
ONLY_PLANNED = ("scale", "recipes")  # these pages' runs need a GPU, a cluster or licensed corpora


def stand_ins(folder):
    """A corpus, the papers' corpora, and a config in place of each model that is only planned."""
    table = noisy_table()
    table.to_csv(folder / "corpus.csv", index=False)
    table[["text", "topic"]].to_csv(folder / "new.csv", index=False)
    for name in ("ukp", "wtwt"):
        (folder / name).mkdir()
    for number, topic in enumerate(UKP_PLAN[0]):
        own = table[number * 31 :][:31].rename(columns={"text": "sentence"})
        own.assign(topic=topic, sentenceHash="0").to_csv(folder / f"ukp/{topic}.tsv", sep="\t")
    table.rename(columns={"topic": "merger"}).assign(tweet_id=1).to_json(
        folder / "wtwt/a.json", orient="records"
    )
    for name in ("studies", "nbs"):
        (folder / name).symlink_to(ROOT / name)
    for path in ROOT.glob("studies/*-20*.yml"):
        for model in re.findall(r"^ +- (\S+/\S+)$", path.read_text(), re.MULTILINE):
            LlamaConfig(num_hidden_layers=1).save_pretrained(folder / model)


def run_line(line, page, done):
    program, *words = shlex.split(line, comments=True)
    if (line := shlex.join([program, *words])) in done:
        return
    done.add(line)
    if program == "chasm":
        planned = page in ONLY_PLANNED and words[0] == "run"
        assert main(words + ["--dry-run"] * planned) == 0, line
        if words[0] == "sample":  # what a person would do next
            sheet = pd.read_excel(words[-1])
            labels = noisy_table()["label"].to_numpy()[sheet["row"]]
            sheet.assign(label=labels).to_excel(words[-1], index=False)
    elif program == "make":  # these run the tests themselves, or take hours
        subprocess.run(["make", "--dry-run", *words], cwd=ROOT, check=True, capture_output=True)
    elif program == "pip":
        options = ["--dry-run", "--no-build-isolation", "--no-index", "--quiet"]
        subprocess.run([sys.executable, "-m", "pip", *words, *options], cwd=ROOT, check=True)
    else:
        subprocess.run([program, *words], check=True)


@pytest.mark.slow
def test_every_snippet_runs(tmp_path, monkeypatch):
    stand_ins(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CHASM_DATA", str(tmp_path))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    done = set()
    for path in [ROOT / "nbs/index.ipynb", *sorted(ROOT.glob("nbs/guides/*.ipynb"))]:
        for language, code in snippets(prose(path)):
            if language == "yaml":
                Path("study.yml").write_text(code)
                run_line(
                    f"chasm run --config study.yml --dry-run --corpus-name {path.stem}", "", done
                )
            elif language == "python" and code.startswith("# chasm/"):
                continue  # test_extending runs these as modules
            elif language == "python":
                Path("snippet.py").write_text(code)
                runpy.run_path("snippet.py")
            else:
                for line in code.splitlines():
                    run_line(line, path.stem, done)
    assert len(done) > 15 and (tmp_path / "results/tables/gaps.tex").exists()


def test_the_readme_has_the_front_pages_snippets():
    assert snippets((ROOT / "README.md").read_text(encoding="utf-8")) == snippets(
        prose(ROOT / "nbs/index.ipynb")
    )


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_has_no_broken_link_and_no_stray_output(path):
    for link in re.findall(r"\]\((?!https?:|#)([^)#]+)", prose(path)):
        assert (path.parent / link).exists(), link
    for output in (output for cell in cells(path) for output in cell.get("outputs", [])):
        assert output.get("name") != "stderr", "Clear the warnings and progress bars."
        assert not re.search(r"/(tmp|home|root|Users)/", "".join(output.get("text", "")))


def test_the_guides_stay_short():
    assert sum(len(prose(path).split()) for path in ROOT.glob("nbs/guides/*.ipynb")) <= 17_000


def test_the_citation_file_has_the_packages_version():
    import chasm

    assert yaml.safe_load((ROOT / "CITATION.cff").read_text())["version"] == chasm.__version__


def test_every_figure_has_alt_text():
    for path in NOTEBOOKS:
        for cell in cells(path):
            drawn = any("image/png" in each.get("data", {}) for each in cell.get("outputs", []))
            assert not drawn or "#| fig-alt: " in "".join(cell["source"]), path
