"""Chat templates and architectures that a prompt has to cope with, on tiny random models."""

import json
import weakref
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest
import torch
from peft import LoraConfig, get_peft_model
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    AutoModelForSeq2SeqLM,
    AutoTokenizer,
)

import chasm
from chasm import InputError
from chasm.encoders.checkpoints import open_checkpoint
from chasm.encoders.spans import tokenise
from chasm.encoders.transformer import Transformer
from chasm.systems import likelihoods
from chasm.systems.likelihoods import Scorer, score_prompts
from chasm.systems.prompts import Prompt
from fixtures.language_models import save_stirred
from fixtures.tiny import BART, BERT, NEWER, SIZES, llama_style_tokenizer, save_tiny
from fixtures.toy import toy_table

WORDS = ["the", "praised", "not the tram"]
EXAMPLES = ("Maria praised the hive. Say: the",)
PROMPTS = [Prompt(f"{text} Say:", EXAMPLES) for text in ("Hm.", "Maria blamed the ferry in Paris.")]


def save(folder, architecture="llama", sizes=BERT, chat=None, loader=AutoModelForCausalLM):
    tokenizer = llama_style_tokenizer()
    tokenizer.chat_template = chat
    torch.manual_seed(0)
    config = AutoConfig.for_model(architecture, **json.loads(json.dumps(sizes)), vocab_size=470)
    model = loader.from_config(config).eval()
    save_stirred(model, tokenizer, folder)
    return model


def scorer_of(folder):
    return Scorer(Transformer(open_checkpoint(str(folder))), WORDS)


@pytest.mark.parametrize(
    ("ending", "after"),
    [
        ("{% if enable_thinking is false %}<think></think>{% endif %}", " A:<think></think>"),
        ("<think>{{ '\\n' }}", " A:<think>\n\n</think>\n\n"),
    ],
)
def test_a_model_is_not_scored_where_it_would_think(tmp_path, ending, after):
    save(tmp_path, chat="U: {{ messages[0].content }} A:" + ending)
    assert scorer_of(tmp_path).frame[1] == after


def test_a_template_does_not_read_the_clock(tmp_path):
    save(tmp_path, chat="{{ strftime_now('%d %b %Y') }} {{ messages[0].content }}")
    before, _ = scorer_of(tmp_path).frame
    assert before == "<s>26 Jul 2024 " and str(datetime.now().year) not in before


PARTS = "User: {% for part in messages[0].content %}{{ part['text'] }}{% endfor %} Assistant:"


@pytest.mark.parametrize("apart", [False, True])
def test_the_users_turn_holds_the_prompt(tmp_path, apart):
    save(tmp_path, chat=None if apart else PARTS)
    if apart:
        (tmp_path / "chat_template.json").write_text(json.dumps({"chat_template": PARTS}))
    assert scorer_of(tmp_path).frame == ("<s>User: ", " Assistant:")


def test_a_template_that_leaves_the_prompt_out_is_refused(tmp_path):
    save(tmp_path, chat="Assistant:")
    with pytest.raises(InputError, match="leaves out the user's turn"):
        scorer_of(tmp_path)


@pytest.mark.parametrize("whole_tokenizer", [False, True])
def test_an_adapter_is_read_with_its_own_tokenizer_and_template(tmp_path, whole_tokenizer):
    save(base := tmp_path / "base", chat="Base: {{ messages[0].content }}")
    config = LoraConfig(task_type="CAUSAL_LM", init_lora_weights=False)
    adapted = get_peft_model(AutoModelForCausalLM.from_pretrained(base), config)
    adapted.save_pretrained(adapter := tmp_path / "adapter")
    if whole_tokenizer:
        tokenizer = AutoTokenizer.from_pretrained(base)
        tokenizer.add_tokens(["<mine>"])
        tokenizer.save_pretrained(adapter)
    (adapter / "chat_template.jinja").write_text("Mine: {{ messages[0].content }}")
    scorer = scorer_of(adapter)
    assert scorer.frame[0] == "<s>Mine: "
    assert ("<mine>" in scorer.transformer.checkpoint.tokenizer.get_vocab()) == whole_tokenizer
    assert np.isfinite(score_prompts(scorer, PROMPTS)[0]).all()


@torch.inference_mode()
def plain_scores(model, tokenizer):
    def summed(prompt, word):
        name, ids = "input_ids", tokenizer.encode(f"{prompt} {word}")
        start, source = len(tokenizer.encode(prompt)), {}
        if model.config.is_encoder_decoder:
            name, ids, start = "decoder_input_ids", tokenizer.encode(word), 1
            source = {"input_ids": torch.tensor([tokenizer.encode(prompt)])}
        logits = model(**source, **{name: torch.tensor([ids])}, use_cache=False).logits
        return sum(
            logits[0].log_softmax(1)[at - 1, ids[at]].item() for at in range(start, len(ids))
        )

    return [[summed(str(prompt), word) for word in WORDS] for prompt in PROMPTS]


MAMBA = {"hidden_size": 32, "num_hidden_layers": 2}
HYBRID = BERT | {"num_key_value_heads": 2}
JAMBA = {"attn_layer_period": 2, "attn_layer_offset": 1, "use_mamba_kernels": False}
BAMBA = {"attn_layer_indices": [1], "mamba_n_heads": 4, "mamba_d_state": 8, "mamba_chunk_size": 8}
OTHERS = {
    "mamba": (MAMBA, AutoModelForCausalLM),
    "falcon_mamba": (MAMBA, AutoModelForCausalLM),
    "jamba": (HYBRID | JAMBA | {"num_experts": 2}, AutoModelForCausalLM),
    "bamba": (HYBRID | BAMBA, AutoModelForCausalLM),
    "t5gemma": (NEWER["t5gemma"][1], AutoModelForSeq2SeqLM),
    "mistral3": (NEWER["mistral3"][1], AutoModelForImageTextToText),
}


@pytest.mark.parametrize("architecture", OTHERS)
def test_scores_equal_a_plain_pass(tmp_path, architecture):
    sizes, loader = OTHERS[architecture]
    model, scorer = save(tmp_path, architecture, sizes, loader=loader), scorer_of(tmp_path)
    plain = plain_scores(model, scorer.transformer.checkpoint.tokenizer)
    np.testing.assert_allclose(score_prompts(scorer, PROMPTS)[0], plain, atol=1e-3, rtol=0)


def test_a_model_that_does_not_say_how_its_answer_begins_is_refused_by_name(tmp_path):
    sizes = SIZES | BART | {"decoder_layers": 1}
    save(model := tmp_path / "model", "mbart", sizes, loader=AutoModelForSeq2SeqLM)
    with pytest.raises(InputError, match=r"\(mbart\) cannot be prompted"):
        chasm.run(toy_table(), experiment="systems", model=f"prompt:{model}", out=tmp_path / "out")


def test_a_special_piece_in_a_text_stays_text(tmp_path):
    model, table = save_tiny("t5", tmp_path), toy_table(10)
    tokenizer = open_checkpoint(model).tokenizer
    for special in ("</s>", "<pad>", "<extra_id_0>"):
        (pieces,) = tokenise(tokenizer, [f"Use {special} or a{special}b."])
        assert tokenizer.convert_tokens_to_ids(special) not in pieces.ids[pieces.body]
    table.loc[::7, "text"] += " </s>"
    kept = chasm.fit(table, model=f"tune:{model}", epochs=1)
    assert kept.predict(table)["predicted"].notna().all()


@pytest.mark.slow
def test_prompted_models_are_in_memory_one_at_a_time(tmp_path, monkeypatch):
    loaded, alive, real = [], [], likelihoods.load_language_model

    def spy(*arguments):
        alive.append(sum(each() is not None for each in loaded))
        loaded.append(weakref.ref(model := real(*arguments)))
        return model

    monkeypatch.setattr(likelihoods, "load_language_model", spy)
    for name in "abc":
        save(tmp_path / name, chat=name + ": {{ messages[0].content }}")
    models = [f"prompt:{Path(tmp_path, name)}" for name in "abc"]
    settings = {"prompt": "{text}", "label_words": {"pro": "praised", "con": "blamed"}}
    chasm.run(toy_table(10), experiment="systems", model=models, out=tmp_path / "out", **settings)
    assert alive == [0, 0, 0]
