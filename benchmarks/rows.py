"""The measurements. Each function yields rows of the table."""

import json
import os
from collections.abc import Iterator
from functools import cached_property, partial
from pathlib import Path
from statistics import median
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from threadpoolctl import threadpool_limits

import chasm
from benchmarks.measuring import BERT, ROUNDS, Row, command, ratios, seconds
from chasm.data.annotations import find_pipeline
from chasm.data.catalogue import load_corpus
from chasm.data.folds import SETUPS
from chasm.encoders import transformer
from chasm.encoders.architectures import load
from chasm.encoders.checkpoints import open_checkpoint
from chasm.encoders.devices import has_onednn
from chasm.probes.fast import fit_fast
from chasm.probes.linear import Problem, _plain_epochs
from chasm.probes.recipes import STANDARD
from chasm.results.conditions import open_results
from chasm.runs.design import Design
from chasm.runs.runs import Run
from chasm.runs.settings import MINILM, make_study
from chasm.runs.store import create_store
from chasm.runs.units import Unit
from chasm.studies import amnesic, probing
from chasm.studies.probing_gaps import gap_table
from chasm.support.disk import data_folder
from chasm.systems.probes import features_for
from examples import clouds


class Bench:
    """A scratch folder, and the inputs that several rows share."""

    def __init__(self, folder: Path, corpus: str | None = None) -> None:
        self.folder, self.pipeline = folder, str(find_pipeline("en_core_web_sm"))
        self.cache = folder / "cache"
        os.environ["CHASM_CACHE"] = str(self.cache)
        self.corpus = corpus or self.named_or_default("argq")
        fit_fast(clouds(), STANDARD, seed=0)  # compiling and downloading are set-up
        for model in (MINILM, BERT):
            load(open_checkpoint(model), torch.float32)

    @staticmethod
    def named_or_default(name: str) -> str:
        return name if (data_folder() / name).is_dir() else "sotu"

    @cached_property
    def sample(self) -> str:
        path = self.folder / "sample.csv"
        load_corpus(self.corpus).rows.sample(2000, random_state=0).to_csv(path, index=False)
        return str(path)

    def run(self, out: str, **settings: Any) -> Run:
        common = {"out": self.folder / out, "pipeline": self.pipeline, "device": "cpu"}
        common["recipe"] = "standard"  # whose probe is the compiled one
        create_store(self.folder / out)
        return Run(Design(make_study(common | settings)), BERT)

    def command(self, name: str, *flags: object, cache: Path | None = None) -> tuple[float, float]:
        common = ["--out", self.folder / name, "--pipeline", self.pipeline, "--device", "cpu"]
        common += ["--recipe", "standard"] if flags else []  # with none, it is the default study
        return command("run", *common, *flags, cache=cache or self.folder / f"{name}-cache")


def passes(cache: Path) -> list[float]:
    """The seconds that each pass through a model spent in the model, as the cache records."""
    records = (json.loads(path.read_text()) for path in cache.glob("features/*.json"))
    return list({record["model_seconds"] for record in records})


def default(bench: Bench) -> Iterator[Row]:
    took, peak = bench.command("default")
    yield Row("The default study, cold", "", [took], "s", f"peak {peak:.1f} GB")
    helps = [command("--help", cache=bench.cache)[0] for _ in range(ROUNDS)]
    yield Row("`chasm --help`", "", helps, "s")
    for read in (chasm.load_results, chasm.gaps):
        times = [seconds(partial(read, bench.folder / "default")) for _ in range(ROUNDS)]
        yield Row(f"`{read.__name__}` on the default study", "", times, "s")


def cold(bench: Bench) -> Iterator[Row]:
    took, peak = bench.command("cold", "--corpus", bench.corpus, "--model", BERT, cache=bench.cache)
    (forward,) = passes(bench.cache)
    detail = f"{took:.0f} s against {forward:.0f} s"
    name = f"A cold `chasm run` for BERT on `{bench.corpus}`"
    yield Row(name, "its forward passes", [took / forward], "times as long", detail)
    yield Row("Peak memory of that run", "", [peak], "GB")


def probes(bench: Bench) -> Iterator[Row]:
    def one_more_seed(run: Run) -> None:
        gap_table(open_results(run.study.out, probing.measure(run)))

    def plain_loop(run: Run, fold: int) -> None:
        (found,), folded = features_for(run, run.units()).values(), run.design.folded("pos")
        for setup in SETUPS:
            problem = Problem.of(found.vectors, folded.task.labels, folded.split(setup, fold))
            list(_plain_epochs(problem, STANDARD, seed=0))

    one_more_seed(bench.run("probes", corpus=bench.corpus, task="pos", seed=0))
    ours, plain = [], []
    for fold in range(ROUNDS):
        run = bench.run("probes", corpus=bench.corpus, task="pos", seed=1 + fold)
        _ = run.design.notes  # reads the corpus and builds the task, which seeds share
        ours.append(seconds(partial(one_more_seed, run)))
        plain.append(run.study.folds * seconds(partial(plain_loop, run, fold)))
    detail = f"{median(ours):.1f} s against {median(plain):.0f} s"
    name = f"One more seed of POS on `{bench.corpus}`: training, scoring and storing"
    yield Row(name, "training alone in the plain loop", ratios(plain, ours), "times faster", detail)


def fastest_product() -> float:
    """The best float32 rate, in GFLOP/s, of PyTorch, oneDNN and NumPy."""
    x, weight = torch.randn(2048, 3072), torch.randn(768, 3072)
    products = [partial(torch.mm, x, weight.T), partial(np.matmul, x.numpy(), weight.numpy().T)]
    if has_onednn("_reorder_linear_weight", "_linear_pointwise"):
        packed = torch.ops.mkldnn._reorder_linear_weight(weight, len(x))
        products.append(
            partial(torch.ops.mkldnn._linear_pointwise, x, packed, None, "none", [], "")
        )
    best = min(seconds(product) for product in products for _ in range(10))
    return 2 * x.numel() * len(weight) / best / 1e9


def encoding(bench: Bench) -> Iterator[Row]:
    from sentence_transformers import SentenceTransformer

    run = bench.run("encoding", corpus=bench.sample)
    encoder, texts = run.model, run.design.corpus.texts
    assert isinstance(encoder, transformer.Transformer)
    spans = np.concatenate(
        [run.design.folded(t).task.spans.reshape(-1, 3) for t in run.design.tasks]
    )
    model, baseline = (
        transformer.prepare(encoder.checkpoint, encoder.options, "cpu"),
        SentenceTransformer(BERT, device="cpu"),
    )
    pieces = sum(map(len, encoder.checkpoint.tokenizer(texts)["input_ids"]))
    weights = sum(
        m.weight.numel() for m in model.encoder.modules() if isinstance(m, torch.nn.Linear)
    )

    ours, theirs, peaks = [], [], []
    with patch.object(transformer, "prepare", return_value=model):  # neither side is timed loading
        for _ in range(ROUNDS):
            ours.append(seconds(lambda: list(encoder.encode(texts, spans, run.layers))))
            peaks.append(fastest_product())
            theirs.append(seconds(partial(baseline.encode, texts)))
    detail = f"{median(ours):.0f} s against {median(theirs):.0f} s"
    name = "Encoding with BERT, all four tasks' spans"
    yield Row(name, "`sentence-transformers`", ratios(theirs, ours), "times faster", detail)
    rates = [2 * pieces * weights / took / 1e9 for took in ours]
    detail = f"{median(rates):.0f} against {median(peaks):.0f} GFLOP/s"
    yield Row("The same", "the fastest matrix product", ratios(rates, peaks), "of its rate", detail)


def layers(bench: Bench) -> Iterator[Row]:
    flags = ["--corpus", bench.sample, "--model", BERT, "--seed", 0, "--max-instances", 10_000]
    _, one = bench.command("one", *flags)
    _, every = bench.command("all", *flags, "--layer", "all")
    count = len(passes(bench.folder / "all-cache"))
    detail = f"{every:.2f} against {one:.2f} GB; passes through the model: {count}"
    yield Row("`--layer all`", "one layer", [every - one], "GB more", detail)


def explanations(bench: Bench) -> Iterator[Row]:
    corpus, names = bench.named_or_default("argkp"), ("mdl", "amnesic", "controls", "transfer")
    flags = ["--corpus", corpus, "--model", BERT, "--seed", 0]
    took, peak = bench.command(
        "explained", *flags, *(f"--experiment={n}" for n in names), cache=bench.cache
    )
    yield Row(
        f"Peak memory of the four experiments on `{corpus}`",
        "",
        [peak],
        "GB",
        f"{took:.0f} s, cold",
    )

    run = bench.run("explained", corpus=corpus, task="pos", seed=0)
    (found,), folded = features_for(run, run.units()).values(), run.design.folded("pos")
    bins = amnesic.bin_words(run)
    erasers, probes = [], []
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # a probe has one core, so the erasers get one too
    with threadpool_limits(1):
        for fold in range(ROUNDS):
            unit = Unit("pos", run.layers[0], "cross", fold, seed=0)
            problem = Problem.of(found.vectors, folded.task.labels, folded.split("cross", fold))
            erasers.append(seconds(partial(amnesic.erasers_for, run, [unit], bins)))
            probes.append(seconds(partial(fit_fast, problem, STANDARD, 0)))
    torch.set_num_threads(threads)
    detail = f"{median(erasers):.1f} s against {median(probes):.1f} s"
    yield Row(
        "Fitting both erasers for a fold",
        "one POS probe",
        ratios(erasers, probes),
        "times as long",
        detail,
    )
