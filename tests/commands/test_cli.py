"""The command, through real kernels."""

import json
import os
import re
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import nbformat
import pytest

import chasm
from chasm.calls.jobs import prepare
from chasm.commands import notebooks
from chasm.commands.cli import main
from chasm.runs.settings import make_study, read_studies
from fixtures.processes import finish, notebook, start
from fixtures.tiny import BERT_TINY
from fixtures.toy import toy_table

BIN = Path(sys.executable).parent


@pytest.mark.slow
def test_a_run_with_a_failing_model(toy_csv, glove, tmp_path, capfd, monkeypatch):
    impostor = tmp_path / "jupyter/kernels/python3"
    impostor.mkdir(parents=True)
    (impostor / "kernel.json").write_text(json.dumps({"argv": ["false"], "language": "python"}))
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path / "jupyter"))
    monkeypatch.delenv("TQDM_DISABLE", raising=False)
    (tmp_path / "bad.txt").write_text("the 1 2\nhive nan 1\n")
    out = tmp_path / "res{x} {model} 'q'"
    flags = ["run", "--corpus", str(toy_csv), "--out", str(out), "--seed", "0", "--model", glove]
    flags += ["--pipeline", "en_core_web_sm"]  # for all four tasks

    assert main([*flags, "--model", f"glove:{tmp_path / 'bad.txt'}"]) == 1
    first = capfd.readouterr()
    assert "not finite" in first.err and "Probing" in first.err and "stand-in" in first.err
    assert all(task in first.out for task in ("DEP", "POS", "NER", "Stance"))
    (record,) = re.findall("Notebook: (.*)", first.err)
    outputs = [
        o for cell in nbformat.read(record.strip(), 4).cells for o in cell.get("outputs", [])
    ]
    assert sum("image/png" in output.get("data", {}) for output in outputs) == 7
    assert {output.output_type for output in outputs} == {"display_data", "stream"}

    assert main(["status", str(out)]) == 0
    status = capfd.readouterr().out
    assert re.search(r"finished +24 +24", status) and re.search(r"failed +0 +24", status)
    assert "not finite" in " ".join(status.split())
    assert len(list(out.glob("notebooks/*.ipynb"))) == 2


@pytest.mark.slow
def test_plain_papermill_refuses_a_misspelt_parameter(toy_csv, tmp_path):
    words = [
        BIN / "papermill",
        files("chasm.experiments") / "probing.ipynb",
        tmp_path / "out.ipynb",
    ]
    words += ["-p", "corpus", toy_csv, "-p", "out", tmp_path / "r"]
    words += ["-y", "settings: {seed: 0, task: stance}", "-p"]
    environment = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    wrong = subprocess.run(
        [*words, "modle", BERT_TINY], capture_output=True, text=True, env=environment
    )
    assert (
        wrong.returncode
        and "Did you mean 'model'" in wrong.stderr
        and not (tmp_path / "r").exists()
    )


@pytest.mark.parametrize(
    "cell, cause",
    [
        ("raise SystemExit(0)", "6 units to do"),
        ("import os; os.kill(os.getpid(), 9)", "lack of memory"),
    ],
)
def test_a_notebook_that_stops_early_is_a_failure(
    toy_csv, glove, tmp_path, monkeypatch, cell, cause
):
    notebook(tmp_path / "probing.ipynb", cell)
    monkeypatch.setattr(notebooks, "files", lambda package: tmp_path)
    settings = {"corpus": toy_csv, "model": glove, "task": "stance", "seed": 0, "out": tmp_path}
    (job,) = prepare([make_study(settings)])
    with pytest.raises(chasm.RunError, match=cause):
        notebooks.run_notebook(notebooks.call_for(job))


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags, message",
    [
        ("--model no/such/model", "Unknown model 'no/such/model'"),
        ("--model MiniLMM", "Give its whole id, as OWNER/MODEL, or a short name"),
        ("--model glove:missing.txt", "no file 'missing.txt'"),
        ("--task poss", "Did you mean 'pos'"),
        ("--layer 3", "no layer 3"),
        ("--layer top", "Bad layer 'top'"),
        ("--seed -1", "Bad seed '-1'"),
        ("--recipe best", "Unknown recipe"),
        ("--experiment dance", "Unknown experiment"),
        ("--colour red", "--colour"),
        ("--corpus missing.csv", "no file 'missing.csv'"),
        ("--config missing.yml", "Cannot read the study file"),
        ("--folds 9", "cannot be folded"),
        ("--topic-column label", "cannot be folded"),
        ("--text-column body", "no column 'body'"),
        ("--max-instances 3 --task pos", "pos cannot be probed"),
        ("--pipeline no-such", "not a spaCy pipeline"),
        ("--out /dev/null/results", "Cannot write"),
        ("--jobs 0", "Bad --jobs"),
        ("--jobs 2 --slurm", "not allowed with"),
        ("--max-memory lots", "Write it like"),
        ("--max-rows 10", "limit of 10 rows"),
        ("--test-topic bess", "Did you mean 'bees'"),
    ],
)
def test_bad_input_is_one_message_and_exit_2(
    toy_csv, tmp_path, monkeypatch, capsys, flags, message
):
    monkeypatch.chdir(tmp_path)
    assert main(["run", "--corpus", str(toy_csv), "--model", BERT_TINY, *flags.split()]) == 2
    out, err = capsys.readouterr()
    lines = [line for line in err.splitlines() if line and not line.startswith("Annotating: ")]
    assert out == "" and message in err and len(lines) == 1
    assert not any(tmp_path.glob("results/*/*"))


def test_a_study_file_holds_a_list_and_flags_override_it(tmp_path):
    path = tmp_path / "study.yml"
    path.write_text(
        "- {corpus: argkp, seeds: [4, 5], max-instances: 9}\n- {model: [a, b], seed: 1}"
    )
    first, second = read_studies(path, {"seeds": ["7"], "recipe": None})
    assert (first.corpus, first.max_instances, second.models) == ("argkp", 9, ("a", "b"))
    assert first.seeds == second.seeds == (7,)
    for content, message in [
        ("modle: x", "Did you mean 'model'"),
        ("- x", "must hold"),
        ("[", "Cannot"),
        ("slurm: {time: soon}", "Bad slurm time 'soon'"),
        ("slurm: {queue: gpu}", "Bad slurm queue"),
        ("model: !!python/name:os.system", "Cannot"),
    ]:
        path.write_text(content)
        with pytest.raises(chasm.InputError, match=message):
            read_studies(path, {})


def test_inspect_counts_and_only_warns_of_too_few_topics(tmp_path, capsys):
    table = toy_table().query("topic in ['bees', 'trams']")
    table.to_csv(tmp_path / "two.csv")
    assert main(["inspect", str(tmp_path / "two.csv"), "--json"]) == 0
    about = json.loads(capsys.readouterr().out)
    assert (about["rows"], about["topics"]) == (85, {"bees": 40, "trams": 45})
    assert about["labels"] == table["label"].value_counts().to_dict()
    assert any("cannot be folded" in warning for warning in about["warnings"])


def test_help_shows_the_usual_flags_and_help_all_the_rest(capsys):
    shown = {}
    for flag in ("--help", "--help-all"):
        with pytest.raises(SystemExit, match="0"):
            main(["run", flag])
        shown[flag] = set(re.findall(r"^  (--[a-z-]+)", capsys.readouterr().out, re.MULTILINE))
    assert {"--model", "--experiment", "--help-all"} <= shown["--help"] and len(
        shown["--help"]
    ) <= 12
    assert shown["--help"] < shown["--help-all"] and len(shown["--help-all"]) > 50


def test_inspect_says_what_will_hurt(tmp_path, capsys):
    table = toy_table().rename(columns={"text": "Tweet"})
    table.loc[:7, "label"] = "unsure"
    table.loc[8, "label"] = "odd"
    table.loc[50, "Tweet"] = table["Tweet"][10]
    table.loc[60, "Tweet"] = " "
    table.loc[70, "topic"] = "kites\x1b[2J"
    table.assign(author=[f"a{n}" for n in table.index]).to_csv(
        path := tmp_path / "hurt.csv", index=False
    )
    assert main(["inspect", str(path), "--task", "stance", "--task", "author"]) == 0
    out, err = capsys.readouterr()
    assert "text from Tweet" in out and "\x1b" not in out + err
    for warning in [
        "no text: 1",
        "more than one topic: 1",
        "Tiny topics, with under 20 texts: kites",
        "unsure in bees",
        "which have these counts: odd (1)",
        "author: skipped",
    ]:
        assert warning in err


@pytest.mark.slow
def test_a_terminal_that_has_only_ascii(tmp_path):
    toy_table().replace("bees", "abeilles é").to_csv(tmp_path / "a.csv")
    assert "abeilles \\xe9" in finish(
        start("inspect", tmp_path / "a.csv", PYTHONIOENCODING="ascii")
    )


def test_help_imports_nothing_heavy():
    script = "import sys, chasm.commands.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"torch", "pandas", "numpy", "spacy", "transformers"} & set(loaded)
