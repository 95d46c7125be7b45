"""Nothing is lost or misread: not encoding under way, a user's file, or a damaged record."""

import json
import os
import random
import re
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import chasm
from chasm.calls.jobs import prepare
from chasm.commands import cluster, parameters
from chasm.commands.cli import main
from chasm.commands.notebooks import call_for
from chasm.encoders import features as cache
from chasm.encoders.checkpoints import open_checkpoint
from chasm.encoders.transformer import Transformer
from chasm.reports import writing
from chasm.runs.settings import Slurm, make_study
from chasm.runs.store import Store, open_store, status_table
from chasm.studies import probing
from fixtures.processes import assert_same_results
from fixtures.spans import word_spans
from fixtures.tiny import save_tiny
from fixtures.toy import hashed_words, noisy_table, toy_table

STANCE = {"model": hashed_words, "task": "stance", "seed": 0}
TEXTS = list(toy_table()["text"])
SPANS = {"words": word_spans(TEXTS)[::2, None], "others": word_spans(TEXTS)[1::2, None]}


class Counting(Transformer):
    """Is killed after so many batches, and notes each batch's spans in a file."""

    def encode(self, texts, spans, layers):
        for number, batch in enumerate(super().encode(texts, spans, layers)):
            if number == self.lives:
                self.die()
            with self.log.open("a") as file:
                print(len(batch.positions), file=file)
            yield batch

    def die(self):
        raise KeyboardInterrupt


def counting(folder, lives):
    encoder = Counting(open_checkpoint(str(folder / "model")))
    encoder.lives, encoder.log = lives, folder / "log"
    return encoder


def assert_resumes(folder, encoded_twice):
    resumed = cache.features(counting(folder, None), TEXTS, SPANS, [1, 3], folder / "cache")
    assert (
        sum(map(int, (folder / "log").read_text().split()))
        == len(word_spans(TEXTS)) + encoded_twice
    )
    whole = cache.features(counting(folder, None), TEXTS, SPANS, [1, 3], folder / "other")
    assert all(np.array_equal(resumed[key].vectors, whole[key].vectors) for key in whole)
    assert {path.suffix for path in folder.glob("cache/*")} <= {".npy", ".json", ".lock"}


KILLED = """
import os, pathlib, sys
from commands import test_losses as t
t.cache.EVERY, t.Counting.die = 0, lambda _: os.kill(os.getpid(), 9)
folder = pathlib.Path(sys.argv[1])
for lives in map(int, sys.argv[2:]):
    if not os.fork():
        t.cache.features(t.counting(folder, lives), t.TEXTS, t.SPANS, [1, 3], folder / "cache")
        os._exit(1)
    assert os.wait()[1] == 9
"""


@pytest.mark.slow
def test_encoding_killed_at_seeded_moments_resumes_to_the_same_features(tmp_path):
    save_tiny("llama", tmp_path / "model")
    moments = map(str, random.Random(0).choices(range(5), k=5))
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": "2"}
    subprocess.run([sys.executable, "-c", KILLED, tmp_path, *moments], env=environment, check=True)
    assert_resumes(tmp_path, encoded_twice=0)


@pytest.mark.parametrize("damaged", [False, True])
def test_stopped_encoding_goes_on_unless_its_draft_is_damaged(tmp_path, monkeypatch, damaged):
    save_tiny("llama", tmp_path / "model")
    monkeypatch.setattr(cache, "EVERY", 0)
    with pytest.raises(KeyboardInterrupt):
        cache.features(counting(tmp_path, 3), TEXTS, SPANS, [1, 3], tmp_path / "cache")
    done = sum(map(int, (tmp_path / "log").read_text().split()))
    for path in tmp_path.glob("cache/*.draft") if damaged else ():
        np.load(path, mmap_mode="r+")[:] += 1
    assert_resumes(tmp_path, encoded_twice=done if damaged else 0)


def test_progress_is_counted_in_pieces(tmp_path):
    encoder = Transformer(open_checkpoint(save_tiny("llama", tmp_path)))
    batches = list(encoder.encode(TEXTS, word_spans(TEXTS), [1]))
    pieces = sum(map(len, encoder.checkpoint.tokenizer(TEXTS)["input_ids"]))
    assert sum(batch.pieces for batch in batches) == batches[0].all_pieces == pieces


def edited(changes):
    def vectors(texts, spans):
        scales = [[-1 if changes(texts[i][a:b]) else 1] for i, a, b in spans]
        return hashed_words(texts, spans) * scales

    return vectors


def test_an_edit_that_shows_only_on_pairs_is_noticed(tmp_path):
    settings = STANCE | {"stance_input": "pair", "recipe": "converged"}
    functions = [edited(lambda text: False), edited(lambda text: text.startswith("bees "))]
    scores = [
        chasm.run(toy_table(), **settings | {"model": function, "out": tmp_path / out})["cross"][0]
        for function, out in zip([*functions, functions[1]], "aba", strict=True)
    ]
    assert scores[0] != scores[1] == scores[2]
    assert chasm.gaps(tmp_path / "a")["settings"].nunique() == 2


def test_an_edit_that_shows_only_on_a_tasks_spans_is_noticed(tmp_path):
    table = toy_table()
    spans = pd.DataFrame({"row": table.index, "start": 0, "end": 13, "label": table["label"]})
    settings = {"task": {"openings": spans}, "seed": 0, "recipe": "converged"}
    before, after = edited(lambda text: False), edited(lambda text: re.match("Maria .{7}$", text))
    first = chasm.run(table, model=before, out=tmp_path / "a", **settings)
    fresh, again = (chasm.run(table, model=after, out=tmp_path / out, **settings) for out in "ba")
    assert again.equals(fresh) and not first.equals(fresh)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    out = tmp_path_factory.mktemp("finished")
    chasm.run(toy_table(), out=out, **STANCE)
    return out


@pytest.fixture
def out(finished, tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "save_figure", lambda figure, path: None)
    return shutil.copytree(finished, tmp_path / "out")


@pytest.mark.parametrize("step", [101, pytest.param(1, marks=pytest.mark.slow)])
def test_every_flipped_bit_of_a_unit_is_named_or_harmless(out, step):
    store = Store(out)
    path = store.path("units", key := store.keys("units")[0])
    content, table, about = path.read_bytes(), store.table("units", key), store.about("units", key)
    harmless = 0
    with path.open("r+b", buffering=0) as file:
        for place, bit in (divmod(n, 8) for n in range(0, 8 * len(content), step)):
            os.pwrite(file.fileno(), bytes([content[place] ^ 1 << bit]), place)
            try:
                assert store.about("units", key) == about and store.table("units", key).equals(
                    table
                )
                harmless += 1
            except chasm.InputError as error:
                assert str(path) in str(error)
            os.pwrite(file.fileno(), content[place : place + 1], place)
    assert harmless <= 8 * len("chasm-crc32:")


def test_a_flipped_bit_in_a_first_release_unit_gives_no_raw_exception(pinned):
    store, rng, named = Store(pinned / "results"), random.Random(0), 0
    content = (path := store.path("units", key := store.keys("units")[0])).read_bytes()
    for place in rng.sample(range(len(content)), 300):
        path.write_bytes(content[:place] + bytes([content[place] ^ 4]) + content[place + 1 :])
        try:
            store.about("units", key), store.table("units", key)
        except chasm.InputError:
            named += 1
    assert named > 0


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["units", "instances", "maps", "plans"])
def test_deleting_a_damaged_file_and_running_again_mends_the_folder(finished, out, kind):
    content = bytearray((path := next(out.glob(f"store/{kind}/*"))).read_bytes())
    content[len(content) // 3] ^= 1
    path.write_bytes(content)
    with pytest.raises(chasm.InputError, match=f"{path.name} is missing or damaged"):
        chasm.report(out)
    for spoil in (lambda: None, path.unlink):
        spoil()
        if kind in ("units", "instances"):
            assert "finished" not in set(status_table(open_store(out))["state"])
    chasm.run(toy_table(), out=out, **STANCE)
    assert path.exists() and set(status_table(open_store(out))["state"]) == {"finished"}
    assert_same_results(out, finished)


@pytest.mark.slow
@pytest.mark.parametrize("own", ['{"accuracy": 0.9}', '["notes.txt"]', "not JSON", "[[1, 2]]"])
def test_a_report_leaves_the_users_report_json(out, own):
    (out / "report.json").write_text(own)
    chasm.report(out)
    assert (out / "report.json").read_text() == own and (out / "tables/gaps.csv").exists()


@pytest.mark.slow
@pytest.mark.parametrize("first_release", [False, True])
def test_a_report_keeps_an_edited_file_and_replaces_the_rest(out, caplog, first_release):
    chasm.report(out)
    if first_release:
        names = [name for name, _ in json.loads((out / "store/report.json").read_bytes())]
        (out / "store/report.json").unlink()
        (out / "report.json").write_text(json.dumps(names))
    (methods := out / "methods/methods.txt").write_text("My own wording.")
    os.utime(methods, (4e9, 4e9))
    chasm.run(toy_table(), out=out, **STANCE | {"seed": 1, "recipe": "standard"})
    for _ in range(2):
        chasm.report(out)
    assert methods.read_text() == "My own wording." and "methods.txt is kept" in caplog.text
    assert [path.name for path in out.glob("*/*.new*")] == ["methods.new.txt"]
    assert all(
        "20 epochs" in (out / "methods" / n).read_text() for n in ("methods.new.txt", "methods.tex")
    )


def test_a_figure_that_fails_costs_nothing_else_and_gives_its_cause(
    out, monkeypatch, caplog, capsys
):
    def too_large(results):
        raise MemoryError("A made-up cause")

    broken = [replace(probing.EXPERIMENT.first_page[1], make=too_large)]
    experiment = replace(
        probing.EXPERIMENT, first_page=broken, outputs=probing.EXPERIMENT.first_page[:1]
    )
    monkeypatch.setattr(probing, "EXPERIMENT", experiment)
    chasm.report(out)
    cause = "“The gap, as a figure” could not be made (MemoryError: A made-up cause)"
    assert cause in caplog.text and (out / "tables/gaps.csv").exists()
    (job,) = prepare([make_study({"corpus": toy_table(), "out": out} | STANCE)])
    parameters.show(job.run)
    assert cause in capsys.readouterr().out


def test_a_notebook_that_dies_after_its_units_still_prints_the_scores(
    tmp_path, monkeypatch, capsys
):
    def killed(*arguments):
        raise chasm.RunError("Its process was killed.")

    noisy_table().to_csv(corpus := tmp_path / "corpus.csv", index=False)
    chasm.run(corpus, model="svm", task="stance", out=tmp_path)
    monkeypatch.setattr("chasm.commands.notebooks.execute", killed)
    assert (
        main(["run", f"--corpus={corpus}", "--model=svm", "--task=stance", f"--out={tmp_path}"])
        == 1
    )
    said = capsys.readouterr()
    assert "Cross-Topic" in said.out and "was killed" in said.err


@pytest.fixture
def call(toy_csv, tmp_path):
    settings = {"corpus": toy_csv, "model": "svm", "task": "stance", "out": tmp_path / "out"}
    return call_for(*prepare([make_study(settings)]))


def pretend(folder, monkeypatch, **commands):
    for name, script in commands.items():
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")


@pytest.mark.parametrize("tasks", [1, 2])
def test_any_option_can_be_kept_from_sbatch(call, tmp_path, monkeypatch, tasks):
    pretend(
        tmp_path,
        monkeypatch,
        srun="",
        sbatch=f"echo $@ >{tmp_path}/sent; echo Submitted batch job 7",
    )

    def sent(**slurm):
        cluster.submit([call] * tasks, Slurm(**slurm))
        return set(re.findall(r"--([\w-]+)", (tmp_path / "sent").read_text()))

    usual = sent()
    assert "mem" in usual and "wckey" not in usual
    own = sent(
        memory=None, options={"nodes": None, "open_mode": None, "wckey": "a", "exclusive": ""}
    )
    assert own == usual - {"mem", "nodes", "open-mode"} | {"wckey", "exclusive"}


def test_options_are_arguments_and_another_clusters_queue_is_asked(call, tmp_path, monkeypatch):
    sbatch = f"echo $@ >{tmp_path}/sent; echo Submitted batch job 7 on cluster far"
    name = f"$(grep -o 'job-name=[^ ]*' {tmp_path}/sent | cut -d= -f2)"
    squeue = f'case "$*" in *"-M far"*) echo CLUSTER: far; echo 7_0 {name} PENDING;; esac'
    pretend(tmp_path, monkeypatch, sbatch=sbatch, squeue=squeue)
    cluster.submit([call], Slurm(time="90", options={"clusters": "far"}))
    assert {"--time=90", "--clusters=far"} <= set((tmp_path / "sent").read_text().split())
    assert cluster.queued_units(call.store) == set(call.keys)


@pytest.mark.parametrize(
    "state, time, cause",
    [
        ("PREEMPTED", "60", "was pre-empted"),
        ("RUNNING", "2", "out of time"),
        ("COMPLETING", "60", "cancelled"),
    ],
)
def test_a_stopped_job_says_why(call, tmp_path, monkeypatch, state, time, cause):
    def stopped(calls):
        raise KeyboardInterrupt

    pretend(tmp_path, monkeypatch, squeue=f"echo {state}")
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    monkeypatch.setattr(cluster, "run_calls", stopped)
    with pytest.raises(KeyboardInterrupt):
        cluster.on_a_node(call, Slurm(time=time))
    assert cause in status_table(call.store)["cause"].item()


def test_a_job_that_asked_for_a_gpu_fails_without_one(call, monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    with pytest.raises(chasm.RunError, match="asked for a GPU"):
        cluster.on_a_node(call, Slurm(gpus=1))
    assert status_table(call.store)["state"].item() == "failed"
