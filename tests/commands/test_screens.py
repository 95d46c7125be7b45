"""How every command ends: the answer, one table in 80 columns, and at most one next step."""

import json
import os
import pty
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import chasm
from chasm.calls.jobs import carry_out_all, prepare
from chasm.commands import demo
from chasm.commands.cli import main
from chasm.commands.endings import ending
from chasm.commands.notebooks import call_for
from chasm.commands.running import print_results
from chasm.reports.screens import Screen, show
from chasm.results.conditions import open_results
from chasm.runs.known_models import KNOWN, known_as
from chasm.runs.settings import make_study
from fixtures.findings import found_in
from fixtures.toy import hashed_words, noisy_table

LONG = "a topic whose name is a whole sentence, and goes on for longer than any terminal is wide"


@pytest.fixture
def printed(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")

    def output(*words):
        assert main(list(map(str, words))) == 0
        return capsys.readouterr().out

    return output


def assert_tidy(text):
    answer, _, step = text.partition("\nNext: ")
    assert answer[0] != " " and "\x1b" not in text and step.count("\n") <= 1
    assert all(len(line) <= 80 or " " not in line for line in answer.splitlines())
    assert all(line == line.rstrip() for line in text.splitlines())
    assert sum(part.startswith(" ") for part in answer.split("\n\n")) <= 1  # tables are indented
    assert "NaN" not in text and "fixed_low" not in text


@pytest.mark.parametrize(
    "experiment", ["probing", "mdl", "amnesic", "controls", "transfer", "systems", "remedies"]
)
def test_an_experiment_ends_in_a_verdict_and_a_table_that_fits(experiment, tmp_path, capsys):
    models = {"a model with a rather long name of its own": hashed_words, "b": hashed_words}
    settings = {"model": models, "task": "stance", "seed": 0, "out": tmp_path}
    chasm.run(noisy_table(), experiment=experiment, **settings)
    screen = ending([experiment], open_results(tmp_path))
    capsys.readouterr()
    show(screen)
    assert_tidy(text := capsys.readouterr().out)
    assert screen.answer and screen.table is not None and "--json has" not in text
    if experiment in ("mdl", "amnesic", "controls", "transfer"):
        assert found_in(tmp_path, experiment)[0].kind.name != "gap"


@pytest.mark.slow
def test_each_command_as_text_and_as_json(printed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = noisy_table().rename(columns={"text": "my words"})
    table.replace({"topic": {table["topic"][0]: LONG}}).to_csv("my corpus.csv", index=False)
    corpus = ["my corpus.csv", "--text-column", "my words"]
    of_a_run = "summary metric findings found unsettled advice notes tables results"
    commands = {
        "rows topics labels columns warnings near_copies decided kind agreement counts": [
            "inspect",
            *corpus,
        ],
        "plan": ["run", *corpus, "--model", "SVM", "--dry-run"],
        of_a_run: ["run", *corpus, "--model", "SVM"],
        "runs": ["status", "results"],
        "report files": ["report", "results"],
        "folder card record": ["fit", *corpus, "--model", "SVM"],
        "sheet rows": ["sample", *corpus],
        "folder freed cache": ["cache"],
    }
    for keys, words in commands.items():
        assert_tidy(printed(*words))
        assert list(json.loads(printed(*words, "--json"))) == ["answer", "next", *keys.split()]

    about = json.loads(printed("run", *corpus, "--model", "SVM", "--json"))
    same = chasm.run("my corpus.csv", text_column="my words", model="svm")
    assert about["summary"][0]["gap"] == pytest.approx(same["gap"][0])
    assert list(about["tables"]["leaning"][0]) == [
        *("model", "task", "topic", "label", "true share"),
        *("predicted share, in", "predicted share, cross", "AUC, in", "AUC, cross"),
    ]
    assert (
        about["next"] == "chasm run 'my corpus.csv' --experiment systems --text-column 'my words'"
    )
    assert "To do" in printed(*shlex.split(about["next"])[1:], "--model", "svm", "--dry-run")


def test_json_is_one_object_with_every_corpus_and_folder(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("chasm.outputs.style.Picture", None)  # no figure is drawn for it
    table, calls, studies = noisy_table().replace({"label": {"pro": "topic"}}), [], []
    for corpus, out in [("a", "one"), ("b", "one"), ("a", "two")]:
        settings = {"corpus": table, "corpus_name": corpus, "out": tmp_path / out, "seed": 0}
        study = make_study(settings | {"model": hashed_words, "experiment": "controls"})
        carry_out_all(jobs := prepare([study]), study.out)
        calls.append(call_for(jobs[0]))
        studies.append(study)
    capsys.readouterr()
    print_results(studies, calls, as_json=True)
    about = json.loads(capsys.readouterr().out)
    assert list(about) == ["answer", "next", "folders"]
    one, two = (folder["tables"] for folder in about["folders"])
    for name in ("counts", "topic-words"):
        assert {row["corpus"] for row in one[name]} == {"a", "b"}
    assert sum(row["topic.1"] for row in two["counts"]) == (table["label"] == "topic").sum()
    (glance,) = two["controls-glance"]
    assert glance["lead_fixed_low"] < glance["lead"] < glance["lead_fixed_high"]


def test_a_table_keeps_its_numbers_and_says_what_it_leaves_out(capsys):
    table = pd.DataFrame({f"class {n}": [-1234.5] * 50 for n in range(12)})
    show(Screen(["Wide."], table.set_axis(pd.Index([f"[red]{LONG}"] * 50, name="Topic"))))
    assert_tidy(text := capsys.readouterr().out)
    assert "[red]a" in text and text.count("-1234.5") == 40 * 7
    assert "--json has 10 more rows and 5 more columns." in text


def test_a_terminal_gets_bold_headings():
    reader, terminal = pty.openpty()
    program = "import sys, chasm.commands.cli as cli; sys.exit(cli.main(['cache']))"
    environment = {**os.environ, "TERM": "xterm"}
    subprocess.run([sys.executable, "-c", program], stdout=terminal, env=environment, check=True)
    assert b"\x1b[1m" in os.read(reader, 10_000)


@pytest.mark.parametrize("prefix", ["", "pair:", "lora:", "prompt:"])
def test_a_printed_name_is_taken_back(prefix):
    from chasm.outputs.names import model_name

    others = ["someone/a-model", "runs/a/final", "google/flan-t5-base@v2"]
    for model in (prefix + name for name in [*(each.id for each in KNOWN), *others]):
        for typed in (model_name(model), model_name(model).replace("MiniLM", "minilm")):
            assert make_study({"model": typed}).models == (model,)


def test_a_folder_comes_before_a_short_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("BERT", "roberta-base", "facebook/bart-base", "mine"):
        Path(name).mkdir(parents=True)
        Path(name, "config.json").touch()
    given = ["BERT", "tune:roberta-base", Path("roberta-base"), "BART", "mine", "chat:GPT-2"]
    models = make_study({"model": given}).models
    own = ("./BERT", "tune:./roberta-base", "./roberta-base", "./facebook/bart-base", "mine")
    assert models == (*own, "chat:GPT-2")
    assert not any(map(known_as, models)) and make_study({"model": models}).models == models


def test_a_folder_of_results_does_not_hide_a_short_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("BERT").mkdir()
    assert make_study({"model": "BERT"}).models == ("google-bert/bert-base-uncased",)


@pytest.mark.long
def test_without_argkp_the_demo_says_so_and_finds_a_gap(printed, tmp_path, monkeypatch):
    def missing():
        raise chasm.InputError("Could not download argkp.")

    monkeypatch.setattr(demo, "debates", missing)
    about = json.loads(printed("demo", "--out", tmp_path, "--json"))
    assert "State of the Union" in about["answer"][0] and about["summary"][0]["fixed_high"] < -5
    assert (tmp_path / "site/index.html").exists() and "site/index.html" in about["answer"][-2]


@pytest.mark.parametrize(
    ("called", "said"), [(".venv/bin/chasm", ".venv/bin/chasm"), ("/usr/bin/chasm", "chasm")]
)
def test_the_demos_next_step_runs_as_it_is_printed(called, said, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", [called, "demo"])
    assert demo.program() == said
