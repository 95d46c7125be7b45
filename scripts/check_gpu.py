"""Compares a GPU with the CPU on every path that runs a model. Needs no network and no corpus.

python scripts/check_gpu.py        # the GPU that chasm would pick
python scripts/check_gpu.py cpu    # the CPU against itself
"""

import logging
import os
import sys
import time
from collections.abc import Callable
from contextlib import chdir
from functools import partial
from itertools import product
from tempfile import TemporaryDirectory
from typing import Any

os.environ.update(HF_HUB_OFFLINE="1", TQDM_DISABLE="1")

import numpy as np
import pandas as pd
import torch
import transformers
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from tokenizers import Tokenizer, models, pre_tokenizers, processors

import chasm
from chasm.encoders.batches import vectors_of, whole_spans
from chasm.encoders.devices import choose_device
from chasm.runs.models import open_encoder
from chasm.runs.settings import Study

VERBS = {"pro": ["praised", "welcomed"], "con": ["blamed", "opposed"]}
TABLE = pd.DataFrame(
    {"text": f"{who} {verb} the {topic}{' again' * n} .", "topic": topic, "label": label}
    for topic, who, n, label in product(["bees", "trams", "owls"], ["we", "they"], range(4), VERBS)
    for verb in VERBS[label]
)
TEXTS = TABLE["text"].tolist()
SIZES = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 4}
BERT = SIZES | {"intermediate_size": 48, "initializer_range": 0.2, "max_position_embeddings": 128}
BERT |= {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}  # each device draws its own
T5 = SIZES | {"d_ff": 48, "d_kv": 8, "decoder_start_token_id": 0}


def tokenizer() -> Any:
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *sorted({*" ".join(TEXTS).split(), *VERBS})]
    own = Tokenizer(models.WordLevel({word: n for n, word in enumerate(words)}, "[UNK]"))
    own.pre_tokenizer = pre_tokenizers.Whitespace()
    own.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    special = {"pad_token": "[PAD]", "unk_token": "[UNK]", "model_max_length": 128}
    return transformers.PreTrainedTokenizerFast(tokenizer_object=own, **special)


def build_models() -> None:
    judge = BERT | {"id2label": {0: "contradiction", 1: "entailment"}}
    for folder, loader, kind, sizes in [
        ("encoder", transformers.AutoModel, "bert", BERT),
        ("judge", transformers.AutoModelForSequenceClassification, "bert", judge),
        ("decoder", transformers.AutoModelForCausalLM, "llama", BERT),
        ("both", transformers.AutoModelForSeq2SeqLM, "t5", T5),
    ]:
        torch.manual_seed(0)
        config = transformers.AutoConfig.for_model(kind, vocab_size=len(tokenizer()), **sizes)
        loader.from_config(config).save_pretrained(folder)
        tokenizer().save_pretrained(folder)
    parts = [modules.Transformer("encoder"), modules.Pooling(32, "cls"), modules.Dense(32, 8)]
    SentenceTransformer(modules=parts, device="cpu").save("pooled", create_model_card=False)


def vectors(model: str, device: str, twin: bool = False, layer: int = 3, **more: Any) -> np.ndarray:
    encoder: Any = open_encoder(model, Study(device=device, **more), TEXTS)
    encoder = encoder.twin() if twin else encoder
    batches = vectors_of(encoder, layer, TEXTS, whole_spans(len(TEXTS)), int)
    positions, found = map(np.concatenate, zip(*batches, strict=True))
    return found[np.argsort(positions)]


def probabilities(model: str, device: str, **more: Any) -> np.ndarray:
    classifier = chasm.fit(TABLE, model=model, device=device, **more)
    return classifier.predict(TABLE).filter(like="p_").to_numpy()


def outputs(labels: Any, device: str) -> np.ndarray:
    tuned = chasm.fit(TABLE.assign(label=labels), model="tune:encoder", device=device, **TUNING)
    return tuned.predict(TABLE).select_dtypes("float").to_numpy()


def offloading(device: str) -> dict[str, str]:
    "Room for a layer or two, so that the rest goes to the CPU and the disk."
    first = {"cuda": "0=90KB,", "mps": "mps=90KB,", "cpu": ""}[device]
    return {"max_memory": f"{first}cpu=60KB"}


TUNING = {"epochs": 2, "learning_rate": 1e-3}
# Each check has a function of the device, settings for the tested side alone, and a tolerance.
CHECKS: dict[str, tuple[Callable, Callable[[str], dict], float]] = {}
for name in ("encoder", "decoder", "both", "pooled"):
    CHECKS[f"encoding, {name}"] = partial(vectors, name), lambda device: {}, 1e-3
    CHECKS[f"offloading, {name}"] = partial(vectors, name), offloading, 1e-3
    CHECKS[f"twin, {name}"] = partial(vectors, name, twin=True), lambda device: {}, 1e-3
    CHECKS[f"offloaded twin, {name}"] = partial(vectors, name, twin=True), offloading, 1e-3
CHECKS["a middle layer, offloaded"] = partial(vectors, "encoder", layer=2), offloading, 1e-3
CHECKS["bfloat16"] = partial(vectors, "encoder"), lambda device: {"precision": "bfloat16"}, 0.3
for name, settings, tolerance in [
    ("tune:encoder", TUNING, 0.02),
    ("lora:encoder", TUNING, 0.02),
    ("prompt:decoder", {"shots": 2}, 1e-3),
    ("prompt:both", {}, 1e-3),
    ("nli:judge", {}, 1e-3),
]:
    CHECKS[name] = partial(probabilities, name, **settings), lambda device: {}, tolerance
for kind, labels in [
    ("scores", TABLE.index / 7),
    ("several labels", TABLE["text"].str.split().str[:2]),
]:
    CHECKS[f"tune: with {kind}"] = partial(outputs, labels), lambda device: {}, 0.05


def allocations() -> int:
    return torch.cuda.memory_stats().get("allocation.all.allocated", 0)


def difference(check: Callable, device: str, settings: dict) -> float:
    found, before = [], allocations() if device == "cuda" else 0
    for side, own in [("cpu", {}), (device, settings)]:
        with TemporaryDirectory(ignore_cleanup_errors=True) as cache:
            os.environ["CHASM_CACHE"] = cache  # or one side would read what the other computed
            found.append(check(side, **own))
    if device == "cuda" and allocations() == before:
        raise ValueError("nothing ran on the GPU")
    if not np.ptp(found[0], axis=0).any():
        raise ValueError("every text got the same values, so there is nothing to compare")
    return float(np.abs(found[0] - found[1]).max())


def main(asked: str = "auto") -> int:
    if (device := choose_device(asked)) == "cpu" and asked == "auto":
        sys.exit("PyTorch finds no GPU here. To compare the CPU with itself, give DEVICE=cpu.")
    logging.disable(logging.WARNING)
    print(f"{device} against cpu, with PyTorch {torch.__version__}")
    failed, start = 0, time.monotonic()
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder, chdir(folder):
        build_models()
        for name, (check, settings, tolerance) in CHECKS.items():
            try:
                apart = difference(check, device, settings(device))
                passed, said = (
                    apart <= tolerance,
                    f"differs by {apart:.1e}, of {tolerance:g} allowed",
                )
            except Exception as error:  # the other checks still tell something
                passed, said = False, f"{type(error).__name__}: {error}"
            failed += not passed
            print(f"{'ok' if passed else 'FAILED':<7}{name:<28}{said}")
    print(f"{failed} of {len(CHECKS)} checks failed, in {time.monotonic() - start:.0f} seconds.")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
