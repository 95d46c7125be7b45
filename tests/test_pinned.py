"""What the first release stored is found again: no key moves, and no score but by a correction.

Never change `pinned/`, which holds what that release wrote.
"""

import json
import runpy
from importlib import import_module
from importlib.resources import files
from pathlib import Path

import nbformat
import pandas as pd
import pytest
from sklearn.metrics import f1_score

import chasm
from chasm.calls.jobs import prepare
from chasm.outputs import style
from chasm.reports import writing
from chasm.results.conditions import open_results
from chasm.runs.registry import VERSIONS
from chasm.runs.settings import make_study
from chasm.support.disk import digest
from fixtures.pinned_study import STUDIES, VARIANTS, assert_holds, studies_around

TESTS = Path(__file__).parent
NOTEBOOKS = ["probing", "mdl", "amnesic", "controls", "transfer", "finetune", "holdout"]


@pytest.fixture(autouse=True)
def first_methods(monkeypatch):
    """The pinned model is a rotary decoder, which two corrections since have touched."""
    for method in ("first position", "rotary twin"):
        monkeypatch.setitem(VERSIONS, method, 1)


@pytest.mark.slow
def test_the_correction_for_decoders_redoes_only_their_probes_of_whole_texts(pinned, monkeypatch):
    monkeypatch.setitem(VERSIONS, "first position", 2)
    jobs = prepare([make_study(study) for study in STUDIES], where="nowhere")
    redone = {(job.run.study.recipe, u.task, u.encoder) for job in jobs for u in job.pending()}
    probes = {("standard", "stance", "pretrained"), ("standard", "stance", "random")}
    assert redone == probes | {("converged", "stance", "pretrained")}

    chasm.run(**STUDIES[-1])
    (new,) = open_results("results").where(recipe="converged")
    assert len(new.units) == 6 and "corrected their method: 6 stored" in new["notes"][0]
    assert chasm.gaps("results").query("recipe == 'converged'")["settings"].nunique() == 2


def test_the_same_study_finds_nothing_to_do_and_returns_the_same(pinned):
    before = set(pinned.glob("results/store/*/*"))
    for number, study in enumerate(STUDIES):
        assert_holds(chasm.run(**study), pd.read_parquet(f"expected/run-{number}.parquet"))
    added = set(pinned.glob("results/store/*/*")) - before
    assert {path.parent.name for path in added} == {"topic_words"}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["load_results", "gaps", "load_predictions"])
def test_the_loaders_give_the_same(pinned, name):
    assert_holds(getattr(chasm, name)("results"), pd.read_parquet(f"expected/{name}.parquet"))


@pytest.mark.slow
def test_the_report_has_the_same_tables(pinned, monkeypatch):
    monkeypatch.setattr(writing, "save_figure", lambda figure, path: None)
    chasm.report("results", sentences=True)
    tables = sorted(pinned.glob("expected/tables/*.csv"))
    assert len(tables) > 40
    for path in tables:
        now, then = pd.read_csv(pinned / "results/tables" / path.name), pd.read_csv(path)
        if path.name.startswith("findings"):  # these models are undertrained, and get no verdict
            assert_holds(now[["source", "claim", "value"]], then[["source", "claim", "value"]])
        elif path.name.startswith("errors"):  # which now name a text by its row, and its id
            assert_holds(now.rename(columns={"row": "instance"})[list(then)], then)
        elif not path.name.startswith("notes"):
            assert_holds(now, then)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["default", *VARIANTS])
def test_no_key_has_moved_under_any_setting(pinned, name, monkeypatch):
    monkeypatch.setitem(VERSIONS, "erasure/released", 1)  # a correction, which the changelog lists
    jobs = prepare([make_study(study) for study in studies_around(name)], where="nowhere")
    keys = sorted({key for job in jobs for key in job.keys})
    assert digest(keys) == json.loads((TESTS / "pinned/keys.json").read_text())[name]


def run_cells(notebook, name, out):
    """In this process, to save a kernel's start. test_cli and test_workers use real kernels."""
    study = next(each for each in STUDIES if name in each["experiment"])
    settings = {k: v for k, v in study.items() if k not in ("model", "corpus", "out", "experiment")}
    code = [cell.source for cell in nbformat.read(notebook, 4).cells if cell.cell_type == "code"]
    parameters = f"model, corpus, out, settings = {('tiny', study['corpus'], out, settings)}"
    Path("cells.py").write_text("\n".join([parameters, *code[1:]]))
    names = ("max_rows", "max_colwidth", "float_format")
    with pd.option_context({f"display.{each}": None for each in names}):
        runpy.run_path("cells.py")


@pytest.mark.slow
@pytest.mark.parametrize("name", NOTEBOOKS)
def test_a_notebooks_steps_do_the_whole_experiment(pinned, monkeypatch, name):
    shown = []
    monkeypatch.setattr("chasm.commands.parameters.display", lambda _, made: shown.append(made))
    run_cells(str(files("chasm.experiments") / f"{name}.ipynb"), name, "new")
    assert any(isinstance(each, style.Picture) for each in shown)

    made = set(pinned.glob("new/store/*/*"))
    study = next(each for each in STUDIES if name in each["experiment"])
    chasm.run(**study | {"model": "tiny", "experiment": name, "out": "new"})
    assert set(pinned.glob("new/store/*/*")) == made
    stored = {path.name for path in pinned.glob("results/store/*/*")}
    assert {path.parent.name for path in made if path.name not in stored} == {"topic_words"}


SHOWN = {  # the imports that the last release's guides and notebooks show
    "chasm.commands.parameters": "if_any show start",
    "chasm.outputs.gaps": "mean_gap",
    "chasm.outputs.names": "from_rows named",
    "chasm.outputs.published": "reproduction_table",
    "chasm.results.conditions": "open_results",
    "chasm.runs.settings": "make_study",
    "chasm.studies.experiment": "Experiment Output experiment_called",
    "chasm.systems.probes": "features_for",
    "chasm.systems.protocol": "Fitted Prediction System certain train",
}


@pytest.mark.parametrize("module", SHOWN)
def test_an_import_that_a_released_page_shows(module):
    assert all(getattr(import_module(module), name) for name in SHOWN[module].split())


def test_a_stored_folder_gets_the_fixed_interval_and_the_mended_majority(pinned):
    overall = "topic.isna() and subset == 'all' and metric == 'macro_f1' and task == 'stance'"
    rows = chasm.gaps("results").query(overall)
    assert rows["fixed_low"][rows["experiment"] != "holdout"].notna().all()
    predictions = chasm.load_predictions("results", experiment="controls", encoder="majority")
    folds = predictions.query("task == 'stance' and setup == 'in'").groupby("fold")
    plain = folds.apply(lambda own: 100 * f1_score(own["gold"], own["predicted"], average="macro"))
    majority = rows.query("experiment == 'controls' and encoder == 'majority'")["in"].item()
    assert majority == pytest.approx(plain.mean()) and majority < 20
