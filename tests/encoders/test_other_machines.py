"""What a GPU or Windows does differently, with stand-ins for both. `make test-gpu` has the rest."""

from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from peft import LoraConfig, get_peft_model
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from transformers import AutoModel

import chasm
from chasm.encoders import architectures, devices, transformer
from chasm.encoders.batches import vectors_of, whole_spans
from chasm.encoders.checkpoints import open_checkpoint
from chasm.encoders.features import features
from chasm.encoders.spans import Batch
from chasm.encoders.transformer import Options, Transformer
from fixtures.language_models import tiny_language_model
from fixtures.tiny import save_judge, save_tiny
from fixtures.toy import toy_table

TEXTS = toy_table()["text"][::30].tolist()


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return save_tiny("bert", tmp_path_factory.mktemp("plain"))


@pytest.fixture(scope="module")
def pooled(plain, tmp_path_factory):
    parts = [modules.Transformer(plain), modules.Pooling(32, "cls"), modules.Dense(32, 8)]
    folder = str(tmp_path_factory.mktemp("pooled"))
    SentenceTransformer(modules=parts).save(folder, create_model_card=False)
    return folder


def vectors(encoder):
    batches = vectors_of(encoder, encoder.depth, TEXTS, whole_spans(len(TEXTS)), int)
    positions, found = map(np.concatenate, zip(*batches, strict=True))
    return found[np.argsort(positions)]


@pytest.mark.parametrize("model", ["plain", "pooled"])
def test_a_twin_is_the_same_with_its_weights_offloaded(model, request):
    checkpoint = open_checkpoint(request.getfixturevalue(model))
    whole, spread = Transformer(checkpoint), Transformer(checkpoint, max_memory="cpu=20KB")
    assert np.allclose(vectors(spread.twin()), vectors(whole.twin()), atol=1e-5)
    assert not np.allclose(vectors(spread.twin()), vectors(whole), atol=0.01)


def test_the_clock_waits_for_the_gpu(plain, monkeypatch):
    steps, tokenizer = [], open_checkpoint(plain).tokenizer
    monkeypatch.setattr(torch.cuda, "synchronize", lambda: steps.append("wait"))
    monkeypatch.setattr(transformer, "time", Mock(perf_counter=lambda: steps.append("clock") or 0))
    monkeypatch.setattr(torch.Tensor, "to", lambda self, *place: self)
    read = transformer._Pass(lambda _: [torch.ones(1, 9, 2)], tokenizer, 64, "cuda", 1)
    (pieces,) = transformer.tokenise(tokenizer, ["Hum."])
    read([(pieces, np.array([0]), whole_spans(1)[:, 1:])])
    assert steps == ["clock", "wait", "clock"]


def test_a_model_goes_straight_to_the_gpu(plain, monkeypatch):
    monkeypatch.setattr(architectures, "load", load := Mock())
    transformer.prepare(open_checkpoint(plain), Options(), "cuda")
    assert load.call_args.kwargs == {"device_map": {"": "cuda"}}


@pytest.fixture
def gpu(monkeypatch):
    "It has 10 GB, of which PyTorch's own cache holds 9."
    cached = [9 * 10**9]
    monkeypatch.setattr(torch.cuda, "empty_cache", cached.clear)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda n=0: (10**10 - sum(cached), 10**10))
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)


def test_pytorchs_own_cache_counts_as_free(gpu):
    with devices.spreading(5 * 10**9, "cuda", None) as spread:
        assert not spread


def test_a_limit_on_the_cpu_alone_leaves_the_gpu_at_work(gpu):
    with devices.spreading(5 * 10**10, "cuda", "cpu=8GB") as spread:
        assert spread["max_memory"] == {0: 8.5e9, "cpu": 8e9}


MESSAGES = ["not enough memory", "CUBLAS_STATUS_ALLOC_FAILED", "Invalid buffer size: 40 GB"]


@pytest.mark.parametrize("message", MESSAGES)
def test_a_models_own_pooling_goes_on_in_halves(pooled, message, monkeypatch):
    expected, usual = (
        vectors(encoder := Transformer(open_checkpoint(pooled))),
        SentenceTransformer.encode,
    )

    def cramped(self, texts, **options):
        if len(texts) > 3:
            raise RuntimeError(message)
        return usual(self, texts, **options)

    monkeypatch.setattr(SentenceTransformer, "encode", cramped)
    assert np.allclose(vectors(encoder), expected, atol=1e-5)


@pytest.mark.parametrize("kind", ["prompt", "nli"])
def test_a_model_that_does_not_fit_is_named(kind, tmp_path, monkeypatch):
    save_judge("bert", tmp_path) if kind == "nli" else tiny_language_model("gpt2", tmp_path)
    monkeypatch.setattr(architectures, "_load", Mock(side_effect=RuntimeError(MESSAGES[0])))
    with pytest.raises(chasm.RunError, match="does not fit in memory"):
        chasm.fit(toy_table(), model=f"{kind}:{tmp_path}")


def test_an_adapter_beside_its_base_opens_with_no_links(tmp_path, monkeypatch):
    base = chasm.encode(folder := save_tiny("bert", tmp_path), TEXTS)
    config = LoraConfig(target_modules=["query", "value"], init_lora_weights=False)
    get_peft_model(AutoModel.from_pretrained(folder), config).save_pretrained(folder)
    monkeypatch.setattr(Path, "symlink_to", Mock(side_effect=OSError(1314, "No privilege")))
    assert not np.allclose(chasm.encode(folder, TEXTS), base)


def test_a_file_that_cannot_be_deleted_does_not_hide_why_encoding_failed(tmp_path, monkeypatch):
    def encode(texts, spans, layers):
        yield Batch(np.array([0]), [np.ones((1, 2))], np.zeros(1, bool))
        raise chasm.RunError("The true cause")

    def unlink(path, missing_ok=False):
        if path.suffix == ".draft":
            raise PermissionError("The file is in use")

    monkeypatch.setattr(Path, "unlink", unlink)
    encoder = Mock(["key", "card", "encode"], key="k", card={}, encode=encode)
    with pytest.raises(chasm.RunError, match="The true cause"):
        features(encoder, ["a", "b"], {"stance": whole_spans(2)[:, None]}, [0], tmp_path)


def test_encode_has_the_commands_limits(glove):
    with pytest.raises(chasm.InputError, match="100,000 characters"):
        chasm.encode(glove, ["word " * 30_000])
    assert len(chasm.encode(glove, ["word " * 30_000], max_characters=200_000)) == 1
