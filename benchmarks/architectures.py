"""Each architecture's encoding, as a share of the fastest matrix product."""

from collections.abc import Iterator
from statistics import median
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from transformers.pytorch_utils import Conv1D

from benchmarks.measuring import BERT, ROUNDS, Row, ratios, seconds
from benchmarks.rows import Bench, fastest_product
from chasm.data.catalogue import load_corpus
from chasm.data.tasks import WHOLE
from chasm.encoders import transformer
from chasm.encoders.architectures import depth, load, plain_reader
from chasm.encoders.checkpoints import open_checkpoint

TEXTS, COMPARED = 100, 5
MODELS = {
    "BERT": BERT,
    "ALBERT": "albert/albert-base-v2",
    "BART, through its decoder": "facebook/bart-base",
    "RoBERTa": "FacebookAI/roberta-base",
    "GPT-2": "openai-community/gpt2",
    "SmolLM2-135M": "HuggingFaceTB/SmolLM2-135M",
}


def plain_pass(encoder: transformer.Transformer, texts: list[str]) -> tuple[np.ndarray, float]:
    """The texts' vectors from an untouched model, and its linear layers' operations for a piece."""
    model, operations, pieces = load(encoder.checkpoint, torch.float32, decoder=True), 0, 0

    def count(layer: Any, inputs: tuple) -> None:  # at each call, as ALBERT has one layer for all
        nonlocal operations
        operations += 2 * layer.weight.numel() * inputs[0].shape[:-1].numel()

    for name, layer in model.named_modules():
        if isinstance(layer, torch.nn.Linear | Conv1D) and not name.startswith("pooler"):
            layer.register_forward_pre_hook(count)
    read, vectors = plain_reader(model, [depth(model, True)], decoder=True), []
    for text in texts:
        inputs = dict(encoder.checkpoint.tokenizer(text, return_tensors="pt"))
        pieces += inputs["input_ids"].numel()
        with torch.inference_mode():
            vectors.append(read(inputs)[0][0].mean(dim=0).numpy())
    return np.stack(vectors), operations / pieces


def share_of_peak(title: str, name: str, texts: list[str]) -> Row:
    options = transformer.Options(decoder=True)
    encoder = transformer.Transformer(open_checkpoint(name), options, keeps_first=True)
    plain, operations = plain_pass(encoder, texts[:COMPARED])
    spans = np.array([(i, WHOLE, WHOLE) for i in range(len(texts))])
    found = np.zeros((len(texts), plain.shape[1]))

    def encode() -> None:
        for batch in encoder.encode(texts, spans, [encoder.depth]):
            found[batch.positions] = batch.vectors[0]

    pieces = sum(map(len, encoder.checkpoint.tokenizer(texts)["input_ids"]))
    model = transformer.prepare(encoder.checkpoint, encoder.options, "cpu")
    with patch.object(transformer, "prepare", return_value=model):  # loading is not timed
        timed = [(seconds(encode), fastest_product()) for _ in range(ROUNDS)]
    rates, peaks = [pieces * operations / took / 1e9 for took, _ in timed], [p for _, p in timed]
    cosine = torch.cosine_similarity(torch.tensor(found[:COMPARED]), torch.tensor(plain)).min()
    detail = f"{median(rates):.0f} against {median(peaks):.0f} GFLOP/s; cosine {cosine:.6f}"
    beside = "the fastest matrix product"
    return Row(f"Encoding with {title}", beside, ratios(rates, peaks), "of its rate", detail)


def architectures(bench: Bench) -> Iterator[Row]:
    rows = load_corpus(bench.corpus).rows
    lengths = rows["text"].str.len()
    # Texts of nearly one length need little padding, like the batches of a whole corpus.
    typical = (lengths - lengths.median()).abs().nsmallest(TEXTS).index
    for title, name in MODELS.items():
        yield share_of_peak(title, name, rows["text"][typical].tolist())
