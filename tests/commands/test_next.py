"""Each printed `Next:` line runs as pasted, and reads the same corpus in the same way."""

import shlex
from pathlib import Path

import pandas as pd
import pytest

from chasm.commands import labelling, running
from chasm.commands.cli import main
from chasm.data.new_texts import read_new
from chasm.runs import design
from chasm.shares import population
from examples import authored_posts
from fixtures.processes import in_this_process
from fixtures.toy import noisy_table

TOY = noisy_table().drop(columns="set")
CLAIMS = TOY.assign(claim="On " + TOY["topic"])
PAIRS = CLAIMS.rename(columns={"claim": "premise", "text": "hypothesis"})
JOINED = TOY.assign(topic=TOY["topic"].mask(TOY.index % 9 == 0, "bees;trams"))
OWN = TOY.set_axis(["my words", "-theme", "side"], axis=1)
CASES = {  # a table, how it is saved, and the flags that read it
    "plain": (TOY, {}, ""),
    "columns": (OWN, {}, "--text-column 'my words' --topic-column=-theme --label-column side"),
    "numbers": (TOY, {"header": False}, "--text-column 1 --topic-column 2 --label-column 3"),
    "encoding": (TOY.assign(text=TOY["text"] + " ½ é"), {"encoding": "cp850"}, "--encoding cp850"),
    "pair": (CLAIMS, {}, "--pair-column claim"),
    "half a pair": (CLAIMS, {}, "--pair-column claim --stance-input text"),
    "found pair": (PAIRS, {}, ""),
    "no pair": (PAIRS, {}, "--pair-column none"),
    "pattern": (TOY.assign(topic=TOY["topic"] + "_7"), {}, "--topic-pattern '^[a-z]+'"),
    "separator": (JOINED, {}, "--topic-separator ';'"),
    "no separator": (JOINED, {}, "--topic-separator none"),
    "dropped": (TOY, {}, "--drop-label none --corpus-name mine"),
    "group": (TOY.assign(thread=TOY.index // 4), {}, "--group-column thread"),
    "no group": (authored_posts(0)[:320], {}, "--group-column none"),
    "limit": (
        TOY.assign(text=TOY["text"].mask(TOY.index == 0, "so " * 40_000)),
        {},
        "--max-characters 200000",
    ),
    "folds": (TOY, {}, "--folds 5"),
    "split": (TOY, {}, "--test-topic bees --dev-topic trams"),
    "time": (TOY.assign(year=2000 + TOY.index % 6), {}, "--time-column year --test-from 2004"),
}


@pytest.fixture
def follow(tmp_path, monkeypatch, capsys, glove):
    "Runs a command. Returns the next one, and each way in which it read a corpus or new texts."
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(running, "run_calls", in_this_process)
    monkeypatch.setattr(design, "with_models", quick_models(glove), raising=False)
    read, usable = set(), design._usable

    def noted(own):
        paired = getattr(own, "of_pairs", False)
        read.add((own.corpus.name, own.corpus.key, paired, own.folded("stance").key))
        return usable(own)

    def noted_texts(source, wanted):
        new = read_new(source, wanted)
        read.update((role, *column) for role, column in new.roles.items())
        return new

    monkeypatch.setattr(design, "_usable", noted)
    for module in (labelling, population):
        monkeypatch.setattr(module, "read_new", noted_texts)

    def run(command):
        read.clear()
        assert main(shlex.split(command)[1:]) == 0, (command, capsys.readouterr().err)
        return "".join(capsys.readouterr()).rpartition("Next: ")[2].partition("\n")[0], set(read)

    return run


def quick_models(glove):
    def with_models(study, corpus, blueprint):
        given = "models" in study.model_fields_set
        return study if given else study.model_copy(update={"models": (glove,)})

    return with_models


def saved(case):
    table, options, flags = CASES[case]
    table.to_csv("my corpus.csv", index=False, **options)
    return f"'my corpus.csv' {flags}"


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_from_inspect_to_the_report(follow, case):
    corpus = saved(case)
    ranking, asked = follow(f"chasm run {corpus} --model svm --seed 0")
    last, ranked = follow(ranking)
    assert "--experiment systems" in ranking and ranked == asked and len(asked) == 1
    report = follow("chasm status results")[0]
    assert report == "chasm report results"
    assert last in (report, "chasm sample NEW_FILE --choose --size 20")  # if nothing is usable
    if "--stance-input" not in corpus and "--corpus-name" not in corpus:  # which inspect lacks
        assert follow(follow(f"chasm inspect {corpus}")[0] + " --seed 0")[1] == asked
    if case == "plain":
        assert follow(report)[0] == "chasm fit 'my corpus.csv'" and Path("results/paper").exists()


@pytest.mark.slow
@pytest.mark.parametrize("case", ["pair", "encoding", "limit"])
def test_the_command_that_mends_an_undertrained_probe(follow, case, glove):
    again, asked = follow(f"chasm run {saved(case)} --model {glove} --seed 0 --recipe standard")
    assert "--recipe converged" in again and follow(again)[1] == asked


@pytest.mark.slow
@pytest.mark.parametrize(
    "case", ["plain", "columns", "numbers", "encoding", "pair", "found pair", "pattern", "limit"]
)
def test_from_fit_to_a_larger_sample(follow, case):
    predict, _ = follow(f"chasm fit {saved(case)} --model svm")
    sample, labelled = follow(predict.replace("NEW_FILE", "'my corpus.csv'"))
    estimate, drawn = follow(sample.replace("--size 50", "--size 10"))
    (path,) = Path().glob("to-label.*")
    kind = "csv" if path.suffix == ".csv" else "excel"
    sheet = getattr(pd, f"read_{kind}")(path)
    sheet["label"] = TOY["label"][sheet["row"]].to_numpy()
    getattr(sheet, f"to_{kind}")(path, index=False)
    more, estimated = follow(estimate)
    assert ("topic", *TOY["topic"]) in drawn and labelled <= drawn == estimated == follow(more)[1]
    assert any(own[0] == "text" and own[-1].startswith(TOY["text"].iloc[-1]) for own in labelled)


def test_the_next_line_names_the_file_that_was_given_now(follow):
    follow(f"chasm run {saved('plain')} --model svm --seed 0")
    Path("moved").mkdir()
    Path("my corpus.csv").rename("moved/my corpus.csv")
    follow(follow("chasm run 'moved/my corpus.csv' --model svm --seed 0")[0])
