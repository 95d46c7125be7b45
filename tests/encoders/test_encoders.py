"""Every architecture gives the vectors that the plain model gives, for the right characters."""

from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.version import Version
from safetensors.torch import load_file, save_file
from transformers import AutoModel, T5EncoderModel

from chasm import InputError, RunError
from chasm.data.tasks import WHOLE
from chasm.encoders import architectures
from chasm.encoders.checkpoints import open_checkpoint
from chasm.encoders.spans import align, tokenise
from chasm.encoders.tokenizers import check_offsets
from chasm.encoders.transformer import Options, Transformer, prepare
from fixtures.spans import TEXTS, encode, word_spans
from fixtures.tiny import ARCHITECTURES, NEWER, save_tiny

DECODERS = ["gpt2", "gpt_neox", "llama", "gemma3", "mistral3", "qwen3_5"]
EVERY = [*ARCHITECTURES, *(pytest.param(name, marks=pytest.mark.slow) for name in NEWER)]


@pytest.fixture(scope="module", params=EVERY)
def checkpoint(request, tmp_path_factory):
    return open_checkpoint(save_tiny(request.param, tmp_path_factory.mktemp(request.param)))


def plain_model(checkpoint):
    loader = T5EncoderModel if checkpoint.config.architectures == ["T5EncoderModel"] else AutoModel
    return loader.from_pretrained(checkpoint.name, dtype=torch.float32).eval()


def plain(checkpoint, texts, spans, decoder=False, last=False):
    """One text at a time through the unchanged model, with overlap tested on each character."""
    model, vectors = plain_model(checkpoint), []
    for i, start, end in spans:
        options = {"return_offsets_mapping": True, "split_special_tokens": True}
        inputs = checkpoint.tokenizer(texts[i], return_tensors="pt", **options)
        offsets = inputs.pop("offset_mapping")[0].tolist()
        if model.config.is_encoder_decoder:
            first = torch.tensor([[getattr(model.config, "decoder_start_token_id", 1)]])
            inputs["decoder_input_ids"] = torch.cat([first, inputs["input_ids"][:, :-1]], dim=1)
        with torch.no_grad():
            output = model(**inputs, output_hidden_states=True)
        side = ("decoder_" if decoder else "encoder_") * model.config.is_encoder_decoder
        states = torch.cat(output[f"{side}hidden_states"])
        own = [
            position
            for position, (a, b) in enumerate(offsets)
            if start == WHOLE or texts[i][max(a, start) : min(b, end)].strip()
        ]
        if start == WHOLE and model.config.model_type in DECODERS:
            own = own[1:] or own
        vectors.append(states[:, own[-1:] if last and start != WHOLE else own].mean(dim=1).numpy())
    return np.stack(vectors, axis=1)


@pytest.mark.slow
@pytest.mark.parametrize("layers", [[0, 1, 2, 3], [3], [0], [1, 2]])
def test_fast_features_equal_the_plain_models(checkpoint, layers):
    spans = word_spans(TEXTS)
    vectors, unknown = encode(Transformer(checkpoint), TEXTS, spans, layers)
    np.testing.assert_allclose(vectors, plain(checkpoint, TEXTS, spans)[layers], atol=1e-4)
    assert not unknown.any()


def test_last_piece_pooling(checkpoint):
    spans = word_spans(TEXTS[:3])
    vectors, _ = encode(Transformer(checkpoint, Options(pooling="last")), TEXTS, spans)
    np.testing.assert_allclose(
        vectors[0], plain(checkpoint, TEXTS, spans, last=True)[-1], atol=1e-4
    )


@pytest.mark.slow
def test_the_decoder_is_probed_only_when_asked_for(checkpoint):
    usual, asked = Transformer(checkpoint), Transformer(checkpoint, Options(decoder=True))
    assert (usual.key != asked.key) == checkpoint.config.is_encoder_decoder
    spans = word_spans(TEXTS[:3])
    expected = plain(checkpoint, TEXTS, spans, decoder=True)
    assert asked.depth == len(expected) - 1
    for layer in (1, asked.depth):
        np.testing.assert_allclose(
            encode(asked, TEXTS, spans, [layer])[0][0], expected[layer], atol=1e-4
        )


def test_the_model_stops_at_the_deepest_layer(checkpoint):
    model = prepare(checkpoint, Options(), "cpu")
    sample = dict(checkpoint.tokenizer(["Bees hum."], return_tensors="pt"))
    read, finished = architectures.layer_reader(model, [1], False, sample), []
    for block in architectures._blocks(model, decoder=False):
        block.register_forward_hook(lambda *_: finished.append(1))
    with torch.inference_mode():
        read(sample)
    assert len(finished) == 1


@pytest.mark.slow
@settings(max_examples=5)
@given(st.lists(st.text("abé 😀,\n", max_size=20).map("w{}".format), min_size=2, max_size=4))
def test_batched_equals_unbatched(checkpoint, texts):
    encoder, spans = Transformer(checkpoint), word_spans(texts)
    together, _ = encode(encoder, texts, spans)
    for i in range(len(texts)):
        alone, _ = encode(encoder, texts, spans[spans[:, 0] == i])
        np.testing.assert_allclose(together[:, spans[:, 0] == i], alone, atol=1e-4)


def test_pieces_spell_their_word_and_no_other(checkpoint):
    text = "the  hive\tand a\nferry"
    (pieces,) = tokenise(checkpoint.tokenizer, [text])
    found, _ = align(pieces, word_spans([text])[:-1, 1:])
    assert [checkpoint.tokenizer.decode(pieces.ids[each]).strip() for each in found] == text.split()


def test_a_piece_across_two_tokens_goes_to_both(checkpoint):
    vectors, unknown = encode(Transformer(checkpoint), ["in the"], np.array([[0, 3, 4], [0, 4, 6]]))
    assert not unknown.any()
    np.testing.assert_array_equal(vectors[0, 0], vectors[0, 1])


@pytest.mark.slow
@pytest.mark.parametrize("odd", ["\ufffd", "\u00ad", "\u200b", "\x07"])
def test_a_dropped_word_is_counted_and_shifts_nothing(checkpoint, odd):
    texts = [f"the {odd} hive", odd]
    spans = word_spans(texts)
    vectors, unknown = encode(Transformer(checkpoint), texts, spans)
    assert np.isfinite(vectors).all() and np.abs(vectors).sum(axis=-1).all()
    np.testing.assert_allclose(
        vectors[0, 2], plain(checkpoint, texts, spans[[2]])[-1, 0], atol=1e-4
    )
    assert not unknown[[0, 2]].any()
    if checkpoint.config.model_type == "bert":
        assert unknown[1]


def test_spans_past_the_limit_get_a_further_window(checkpoint):
    encoder = Transformer(checkpoint)
    room = encoder.limit - checkpoint.tokenizer.num_special_tokens_to_add()
    text = " the" * (room * (600 // room + 1)) + " hive"
    spans = np.array([[0, len(text) - 4, len(text)], [0, WHOLE, WHOLE]])
    vectors, unknown = encode(encoder, [text], spans)
    assert np.isfinite(vectors).all() and not unknown.any()
    alone = plain(checkpoint, [" hive"], [(0, 1, 5)])
    np.testing.assert_allclose(vectors[0, 0], alone[-1, 0], atol=1e-4)


def test_a_pair_is_encoded_as_the_tokenizer_pairs_it(checkpoint):
    vectors, _ = encode(Transformer(checkpoint), [("bees", "Hives sting.")], word_spans([""]))
    model = plain_model(checkpoint)
    stack = model.get_encoder() if model.config.is_encoder_decoder else model
    topic = "bees\n" if model.config.model_type in ("gpt2", "gpt_neox", "qwen3_5") else "bees"
    with torch.no_grad():
        states = stack(**checkpoint.tokenizer(topic, "Hives sting.", return_tensors="pt"))[0]
    first = int(model.config.model_type in DECODERS)
    np.testing.assert_allclose(vectors[0, 0], states[0, first:].mean(dim=0), atol=1e-4)


def test_the_twin_keeps_no_trained_weight(checkpoint):
    trained = dict(prepare(checkpoint, Options(), "cpu").named_parameters())
    twin, again = (prepare(checkpoint, Options(untrained=True), "cpu") for _ in range(2))
    assert trained.keys() == dict(twin.named_parameters()).keys()
    for (name, weight), repeated in zip(twin.named_parameters(), again.parameters(), strict=True):
        assert (weight == trained[name]).float().mean() < 1e-4, name
        assert torch.equal(weight, repeated)
    assert Transformer(checkpoint).twin().key != Transformer(checkpoint).key


def test_the_card_names_the_kind_of_model(checkpoint):
    kinds = dict.fromkeys(DECODERS, "decoder")
    if checkpoint.config.architectures != ["T5EncoderModel"]:
        kinds |= dict.fromkeys(["bart", "t5", "t5gemma"], "encoder-decoder")
    assert Transformer(checkpoint).card["kind"] == kinds.get(
        checkpoint.config.model_type, "encoder"
    )


def test_bfloat16_is_close_and_keyed_apart(checkpoint):
    if checkpoint.config.model_type == "deberta" and Version(version("transformers")) < Version(
        "5.24"
    ):
        pytest.skip("these versions of transformers cannot run DeBERTa in bfloat16")
    spans, full = word_spans(TEXTS), Transformer(checkpoint)
    half = replace(full, options=Options(precision="bfloat16"))
    assert half.key != full.key
    np.testing.assert_allclose(
        encode(half, TEXTS, spans)[0], encode(full, TEXTS, spans)[0], atol=0.15
    )


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize(
    "precision, tolerance", [("float32", 1e-3), ("bfloat16", 0.15), ("float16", 0.03)]
)
@pytest.mark.parametrize("layers", [[0, 3], [1]])
def test_cuda_features_equal_the_cpus(checkpoint, precision, tolerance, layers):
    spans = word_spans(TEXTS)
    on_gpu, _ = encode(
        Transformer(checkpoint, Options(precision=precision), "cuda"), TEXTS, spans, layers
    )
    np.testing.assert_allclose(on_gpu, plain(checkpoint, TEXTS, spans)[layers], atol=tolerance)


def test_half_precision_weights_are_run_in_float32(tmp_path):
    checkpoint = open_checkpoint(save_tiny("gpt_neox", tmp_path, dtype=torch.float16))
    assert prepare(checkpoint, Options(), "cpu").dtype == torch.float32


def test_new_weights_in_a_folder_are_a_new_revision(tmp_path):
    revisions = [open_checkpoint(save_tiny("bert", tmp_path, seed)).revision for seed in (0, 0, 1)]
    assert revisions[0] == revisions[1] != revisions[2]


def test_missing_weights_are_not_made_up(tmp_path):
    file = Path(save_tiny("bert", tmp_path), "model.safetensors")
    kept = {name: each.clone() for name, each in load_file(file).items() if "layer.2" not in name}
    save_file(kept, file, {"format": "pt"})
    with pytest.raises(RunError, match="lacks weights"):
        prepare(open_checkpoint(str(tmp_path)), Options(), "cpu")


def test_a_folder_without_a_tokenizer_is_refused(tmp_path):
    for file in Path(save_tiny("bert", tmp_path)).glob("tokenizer*"):
        file.unlink()
    with pytest.raises(InputError, match="tokenizer"):
        open_checkpoint(str(tmp_path))


@pytest.mark.parametrize("offsets", [[(0, 0), (0, 0)], [(0, 9), (0, 9)], [(3, 3), (9, 9)]])
def test_useless_offsets_are_refused_by_name(offsets):
    class Careless:
        is_fast = True

        def __call__(self, texts, **options):
            each = SimpleNamespace(
                ids=[5, 6], type_ids=[0, 0], sequence_ids=[0, 0], offsets=offsets
            )
            return SimpleNamespace(encodings=[each])

    with pytest.raises(InputError, match=r"some/model \(Careless\)"):
        check_offsets("some/model", Careless())
