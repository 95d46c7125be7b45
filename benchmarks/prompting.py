"""Scoring label words, beside the Hugging Face back end of `lm-eval`."""

from collections.abc import Iterator
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec
from statistics import median
from typing import Any
from unittest.mock import patch

import numpy as np
import torch

from benchmarks.measuring import ROUNDS, Row, ratios, seconds
from benchmarks.rows import Bench
from chasm.data.catalogue import load_corpus
from chasm.encoders.architectures import load_language_model
from chasm.encoders.checkpoints import open_checkpoint
from chasm.encoders.transformer import Transformer
from chasm.systems.likelihoods import Scorer, score_prompts
from chasm.systems.prompts import Prompt, answered, draw_shots, fill, wording

TEXTS = {  # by model and number of shots
    "distilbert/distilgpt2": {0: 96, 8: 24},
    "google/flan-t5-small": {0: 96, 8: 8},
}
BATCH_SIZES = (1, 4, 16, 64)


def _prompts(corpus: str, shots: int, count: int) -> tuple[list[Prompt], list[str]]:
    "Texts of the largest topic, after the same examples."
    rows = load_corpus(corpus).rows
    labels, classes = rows["label"].factorize(sort=True)
    template, words = wording(corpus, list(classes), None, {})
    rng, own = np.random.default_rng(0), (rows["topic"] == rows["topic"].mode()[0]).to_numpy()
    test = rng.permutation(np.flatnonzero(own))[:count]

    def question(row: int) -> str:
        return fill(template, rows["topic"][row], rows["text"][row])

    drawn = draw_shots(labels, np.setdiff1d(rows.index, test), own, shots, rng)
    examples = tuple(answered(question(row), words[labels[row]]) for row in drawn)
    return [Prompt(question(row), examples) for row in test], words


def _peer(name: str) -> Any:
    from lm_eval.models.huggingface import HFLM

    # Under transformers 5 it would replace Flan-T5's output layer with the input embeddings.
    model = load_language_model(open_checkpoint(name), torch.float32)
    with patch.object(model, "tie_weights"):
        return HFLM(model, tokenizer=name, max_length=1024)


def _compare(name: str, corpus: str, shots: int) -> Row:
    from lm_eval.api.instance import Instance

    prompts, words = _prompts(corpus, shots, TEXTS[name][shots])
    scorer = Scorer(Transformer(open_checkpoint(name)), words)
    scorer.transformer.limit = 1024  # so that T5 keeps all its examples, as it does in the peer
    peer = _peer(name)
    space = "" if scorer.transformer.checkpoint.config.is_encoder_decoder else " "
    pairs = [(str(prompt), space + word) for prompt in prompts for word in words]
    requests = [Instance("loglikelihood", {}, pair, i) for i, pair in enumerate(pairs)]
    ours = partial(score_prompts, scorer, prompts)
    found: list[float] = []

    def theirs(batch_size: int) -> None:
        peer.batch_size_per_gpu = batch_size
        found[:] = [score for score, _ in peer.loglikelihood(requests, disable_tqdm=True)]

    best = min(BATCH_SIZES, key=lambda size: seconds(partial(theirs, size)))
    if (apart := np.abs(ours()[0].ravel() - found).max()) > 1e-3:
        raise SystemExit(f"The log probabilities of {name} differ by {apart}.")
    timed = [(seconds(ours), seconds(partial(theirs, best))) for _ in range(ROUNDS)]
    mine, other = zip(*timed, strict=True)
    what = f"Scoring {len(prompts)} texts of `{corpus}` with {name.split('/')[1]}, {shots} shots"
    detail = f"{median(mine):.1f} s against {median(other):.1f} s; scores within {apart:.0e}"
    beside = f"`lm-eval` {version('lm-eval')}, at its best batch size ({best})"
    return Row(what, beside, ratios(other, mine), "times faster", detail)


def prompting(bench: Bench) -> Iterator[Row]:
    if not find_spec("lm_eval"):
        print("| Scoring prompts | `lm-eval` | Skipped | It needs: pip install lm-eval |")
        return
    for name, counts in TEXTS.items():
        for shots in counts:
            yield _compare(name, bench.named_or_default("argkp"), shots)
