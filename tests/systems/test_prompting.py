"""Prompts, and the scores of label words against a plain unbatched pass."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoTokenizer

from chasm import InputError
from chasm.data.catalogue import CATALOGUE
from chasm.encoders.spans import tokenise
from chasm.systems import likelihoods
from chasm.systems.likelihoods import Scorer, cached_scores, check_prompts, score_prompts
from chasm.systems.prompts import SHIPPED, Prompt, draw_shots, fill, fit_offsets, wording
from fixtures.language_models import MODELS, tiny_language_model

CHATS = {  # of which the first brings its own start piece
    "with a start": "{{ bos_token }}user\n{{ messages[0].content }}<unk>\nmodel{{ '\n' }}",
    "without": "user: {{ messages[0].content }}<unk> model:",
}
EXAMPLES = ("Maria praised the hive. Say: yes", "Omar blamed the tram. Say: no")
TEXTS = ["Hm. Say:", "Maria blamed the old ferry in Paris. Say:", "Omar praised it. Say:", "Say:"]
WORDS = ["the", "praised", "not the tram", "not the hive"]


@torch.inference_mode()
def summed(model, ids, start, **inputs):
    name = "decoder_input_ids" if inputs else "input_ids"
    log_p = model(**inputs, **{name: torch.tensor([ids])}, use_cache=False).logits[0].log_softmax(1)
    return sum(log_p[at - 1, ids[at]].item() for at in range(start, len(ids)))


def plain_score(model, tokenizer, prompt, word):
    if model.config.is_encoder_decoder:
        ids = [model.config.decoder_start_token_id, *tokenizer.encode(word)[:-1]]
        start = len(ids) - len(tokenizer.encode(word, add_special_tokens=False))
        return summed(model, ids, start, input_ids=torch.tensor([tokenizer.encode(prompt)]))
    return summed(model, tokenizer.encode(f"{prompt} {word}"), len(tokenizer.encode(prompt)))


@pytest.mark.slow
@pytest.mark.parametrize("architecture", MODELS)
def test_scores_equal_a_plain_unbatched_pass(tmp_path, monkeypatch, architecture):
    """With a tokenizer that pads on the left, sliding windows, and several batches on one cache."""
    monkeypatch.setitem(likelihoods.BUDGETS, "cpu", 45)
    model, transformer = tiny_language_model(architecture, tmp_path)
    scorer, tokenizer = Scorer(transformer, WORDS), transformer.checkpoint.tokenizer
    for examples in ((), EXAMPLES):
        prompts = [Prompt(text, examples) for text in TEXTS]
        plain = [[plain_score(model, tokenizer, str(p), word) for word in WORDS] for p in prompts]
        scores, lost = score_prompts(scorer, prompts)
        np.testing.assert_allclose(scores, plain, atol=1e-3, rtol=0)
        assert not lost.any() and np.ptp(scores, axis=0).min() > 2e-3


@pytest.mark.parametrize("chat", CHATS)
@pytest.mark.parametrize("architecture", ["llama", "gemma2"])
def test_a_chat_has_one_start_piece_and_no_space_before_the_answer(tmp_path, architecture, chat):
    model, transformer = tiny_language_model(architecture, tmp_path, CHATS[chat])
    scorer, tokenizer = Scorer(transformer, WORDS), transformer.checkpoint.tokenizer
    prompts = [Prompt(text, EXAMPLES) for text in TEXTS]
    for prompt, scores in zip(prompts, score_prompts(scorer, prompts)[0], strict=True):
        text = f"<s>user: {prompt}<unk> model:"
        if chat == "with a start":
            text = f"<s>user\n{prompt}<unk>\nmodel\n"
        start = len(tokenizer.encode(text, add_special_tokens=False))
        rows = [tokenizer.encode(text + word, add_special_tokens=False) for word in WORDS]
        assert rows[0].count(tokenizer.bos_token_id) == 1
        np.testing.assert_allclose(scores, [summed(model, r, start) for r in rows], atol=1e-3)


@pytest.mark.parametrize("chat", [None, *CHATS])
def test_a_text_is_never_a_template_or_a_command(tmp_path, chat):
    _, transformer = tiny_language_model("llama", tmp_path, CHATS.get(chat))
    question = fill("{topic}: {text} {{x}}", "{text}", "<s> {topic} {0} {{ 7 * 7 }}")
    assert question == "{text}: <s> {topic} {0} {{ 7 * 7 }} {x}"
    query, _ = Scorer(transformer, WORDS).query(Prompt(question))
    assert query.context.count(transformer.checkpoint.tokenizer.bos_token_id) == 1


def test_the_examples_are_read_once_and_logits_are_few(tmp_path):
    _, transformer = tiny_language_model("gpt2", tmp_path)
    scorer, read, logits = Scorer(transformer, ["yes", "no", "maybe"]), [], []
    model, _ = scorer.loaded
    model.get_input_embeddings().register_forward_hook(lambda _, x, y: read.append(x[0].shape))
    model.lm_head.register_forward_hook(lambda _, x, y: logits.append(y.shape[:2].numel()))
    score_prompts(scorer, [Prompt(text, EXAMPLES) for text in TEXTS])
    (one, shared), (rows, _) = read
    assert (one, rows, logits) == (1, 4, [4]) and shared > 15


def test_a_long_prompt_loses_examples_and_never_its_text(tmp_path):
    model, transformer = tiny_language_model("gpt2", tmp_path)
    scorer, tokenizer = Scorer(transformer, ["yes", "no"]), transformer.checkpoint.tokenizer
    prompts = [Prompt("word " * n + "Say:", EXAMPLES) for n in (1, 46, 60)]
    scores, lost = score_prompts(scorer, prompts)
    assert lost.tolist() == [0, 1, 2]
    assert abs(scores[2, 0] - plain_score(model, tokenizer, prompts[2].question, "yes")) < 1e-3
    check_prompts(scorer, prompts)
    with pytest.raises(InputError, match="reads 64 pieces, and 1 prompts are longer"):
        check_prompts(scorer, [*prompts, Prompt("word " * 70)])


def test_scores_are_cached_by_prompt_words_and_model(tmp_path):
    _, transformer = tiny_language_model("llama", tmp_path)

    def needs_the_model(words, prompt):
        list(cached_scores(scorer := Scorer(transformer, words), [prompt]))
        return "loaded" in vars(scorer)

    assert needs_the_model(WORDS, Prompt("Say:")) and not needs_the_model(WORDS, Prompt("Say:"))
    assert needs_the_model(WORDS[::-1], Prompt("Say:"))
    assert needs_the_model(WORDS, Prompt("Say:", EXAMPLES))


@pytest.mark.parametrize(
    "template, words, cause",
    [
        ("{text} {claim}", {}, "unknown field, {claim}"),
        ("{text.__class__}", {}, "unknown field"),
        ("{text!r} {}", {}, "unknown field"),
        ("{text} }", {}, "brace without its partner"),
        ("{topic}", {}, "never shows the text"),
        (None, {"con": "pro"}, "con, pro have the same word"),
        (None, {"cons": "no"}, "Unknown label 'cons'"),
        (None, {"con": " "}, "needs words for these labels: con"),
    ],
)
def test_a_bad_template_or_word_is_refused(template, words, cause):
    with pytest.raises(InputError, match=cause):
        wording(None, ["con", "pro"], template, words)


def test_each_named_corpus_with_labels_brings_its_words():
    assert SHIPPED.keys() >= CATALOGUE.keys() - {"ewt", "gum"}
    for name, (question, words) in SHIPPED.items():
        assert wording(name, list(words), None, {}) == (f"{question}\nAnswer:", [*words.values()])
    with pytest.raises(InputError, match="--label-word=0=yes"):
        wording("argkp", ["0", "1"], None, {})
    template, _ = wording(None, ["{a}", "b"], None, {})
    assert "{a}, b?" in fill(template, "", "")


@given(st.integers(0, 999), st.integers(1, 12))
def test_shots_are_balanced_and_on_topic_where_train_allows(seed, k):
    rng = np.random.default_rng(seed)
    labels, on_topic, train = rng.integers(3, size=200), rng.random(200) < 0.1, np.arange(120)
    shots = draw_shots(labels, train, on_topic, k, rng)
    assert len(set(shots)) == k and set(shots) <= set(train)
    assert np.ptp(np.bincount(labels[shots], minlength=3)) <= 1
    for label in range(3):
        own = shots[labels[shots] == label]
        assert on_topic[own].sum() == min(len(own), (on_topic & (labels == label))[train].sum())


def test_offsets_undo_a_lean_whatever_the_class_sizes():
    rng = np.random.default_rng(0)
    gold = rng.choice(3, 3000, p=[0.8, 0.15, 0.05])
    scores = 2 * np.eye(4)[gold] + rng.normal(scale=2**0.5, size=(3000, 4)) + [5, 0, -3, 9]
    offsets = fit_offsets(scores, gold)
    np.testing.assert_allclose(offsets[:3] - offsets[1], [-5, 0, 3], atol=0.25)
    assert np.isfinite(offsets).all()


@pytest.mark.parametrize("source", ["openai-community/gpt2", "EleutherAI/pythia-70m"])
def test_the_halves_of_a_pair_are_kept_apart(source):
    tokenizer = AutoTokenizer.from_pretrained(source)
    (pieces,) = tokenise(tokenizer, [("gun control", "We should")])
    assert tokenizer.decode(pieces.ids) == "gun control\nWe should"
    assert tokenizer.decode(pieces.ids[pieces.body]) == "We should"
