"""Models that would give wrong numbers without a word, or a traceback."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import sentencepiece
import torch
from peft import LoraConfig, PromptTuningConfig, get_peft_model
from transformers import (
    AutoConfig,
    AutoModel,
    AutoModelForCausalLM,
    AutoModelForMaskedLM,
    AutoModelForSequenceClassification,
)

from chasm import InputError
from chasm.calls.jobs import prepare
from chasm.commands.estimates import cost_of
from chasm.data.tasks import WHOLE
from chasm.encoders import architectures, devices, transformer
from chasm.encoders.checkpoints import open_checkpoint
from chasm.encoders.transformer import Options, Transformer
from chasm.runs.settings import make_study
from chasm.systems import tuning
from fixtures.spans import TEXTS, encode, word_spans
from fixtures.tiny import BERT, EYES, save_tiny
from fixtures.toy import toy_table

SENTENCE = np.array([[0, WHOLE, WHOLE]])


def opened(folder, **options):
    return Transformer(open_checkpoint(str(folder), trust_remote_code=True), **options)


def vector(encoder):
    return encode(encoder, ["Maria praised the hive."], SENTENCE)[0][0, 0]


def states(model, encoder):
    with torch.no_grad():
        inputs = encoder.checkpoint.tokenizer("Maria praised the hive.", return_tensors="pt")
        return model.eval()(**inputs, output_hidden_states=True).hidden_states[-1][0]


@pytest.mark.parametrize("recipe, first", [("standard", 1), ("converged", 1), ("released", 0)])
def test_a_decoders_first_position_is_left_out_except_under_released(tmp_path, recipe, first):
    settings = {"model": save_tiny("llama", tmp_path), "task": "stance", "recipe": recipe}
    (job,) = prepare([make_study({"corpus": toy_table()} | settings)], where="nowhere")
    expected = states(AutoModel.from_pretrained(tmp_path), job.run.model)[first:].mean(dim=0)
    np.testing.assert_allclose(vector(job.run.model), expected, atol=1e-4)


@pytest.mark.parametrize(
    "name, kind", [("bloom", "decoder"), ("mamba", "decoder"), ("xlnet", "encoder")]
)
def test_the_kind_of_a_model_that_does_not_say(tmp_path, name, kind):
    encoder = opened(save_tiny(name, tmp_path))
    expected = states(AutoModel.from_pretrained(tmp_path), encoder)[int(kind == "decoder") :]
    assert encoder.card["kind"] == kind
    np.testing.assert_allclose(vector(encoder), expected.mean(dim=0), atol=1e-4)


@pytest.mark.parametrize(
    "module, pooling, prompt, own",
    [
        (
            "Normalize",
            {"pooling_mode_mean_tokens": True, "pooling_mode_cls_token": False},
            None,
            False,
        ),
        ("Normalize", {"pooling_mode": "mean"}, None, False),
        ("Normalize", {"pooling_mode_cls_token": True}, None, True),
        ("Dense", {"pooling_mode": "lasttoken"}, "query", True),
    ],
)
def test_a_sentence_transformers_own_reading_is_found(tmp_path, module, pooling, prompt, own):
    (Path(save_tiny("bert", tmp_path)) / "1").mkdir()
    kinds = enumerate(["Transformer", "Pooling", module])
    files = {
        "modules.json": [{"path": str(i), "type": f"sentence_transformers.{k}"} for i, k in kinds],
        "1/config.json": pooling,
        "config_sentence_transformers.json": {"default_prompt_name": prompt},
    }
    for name, content in files.items():
        (tmp_path / name).write_text(json.dumps(content))
    assert bool(opened(tmp_path).pooled_by) == own


@pytest.mark.slow
@pytest.mark.parametrize("beside", [False, True])
@pytest.mark.parametrize(
    "loader, task",
    [
        (AutoModel, None),
        (AutoModelForCausalLM, "CAUSAL_LM"),
        (AutoModelForCausalLM, None),
        (AutoModelForSequenceClassification, "SEQ_CLS"),
    ],
)
def test_an_adapter_is_loaded_and_is_part_of_the_key(tmp_path, loader, task, beside):
    base, folder = (
        save_tiny("llama", tmp_path / "base", loader=AutoModelForCausalLM),
        tmp_path / "a",
    )
    if beside:
        shutil.copytree(base, folder)
    keys = {opened(base).key}
    for _ in range(2):
        config = LoraConfig(task_type=task, target_modules=["v_proj"], init_lora_weights=False)
        model = get_peft_model(loader.from_pretrained(base, num_labels=3), config)
        model.save_pretrained(folder)
        keys.add((encoder := opened(folder)).key)
    expected = states(model.get_base_model().base_model, encoder)[1:].mean(dim=0)
    np.testing.assert_allclose(vector(encoder), expected, atol=1e-4)
    assert len(keys) == 3 and not np.allclose(vector(opened(base)), expected, atol=0.01)


def test_an_adapter_that_cannot_be_added_in_is_refused(tmp_path):
    base = save_tiny("llama", tmp_path / "base", loader=AutoModelForCausalLM)
    configs = {
        "prompt": PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2),
        "lora": LoraConfig(task_type="CAUSAL_LM", target_modules=["v_proj"]),
    }
    for name, config in configs.items():
        get_peft_model(AutoModelForCausalLM.from_pretrained(base), config).save_pretrained(
            tmp_path / name
        )
    with pytest.raises(InputError, match="adds a learnt prompt"):
        opened(tmp_path / "prompt")
    path = tmp_path / "lora/adapter_config.json"
    path.write_text(path.read_text().replace("CAUSAL_LM", "FEATURE_EXTRACTION"))
    with pytest.raises(InputError, match="does not fit its base model"):
        vector(opened(tmp_path / "lora"))
    shutil.rmtree(base)
    with pytest.raises(InputError, match="needs its base model"):
        opened(tmp_path / "lora")


@pytest.mark.parametrize("name", ["xlnet", "modernbert", "gemma3", "qwen3_5", "t5gemma"])
def test_a_heads_batched_logits_equal_its_unbatched_ones(tmp_path, name):
    encoder = opened(save_tiny(name, tmp_path))
    classifier = tuning.Learner(encoder, "abc", tuning.cut_pieces(encoder, TEXTS, 30)[0])
    alone = [tuning.logits_of(classifier, np.array([row]))[0] for row in range(len(TEXTS))]
    np.testing.assert_allclose(
        tuning.logits_of(classifier, np.arange(len(TEXTS))), alone, atol=1e-4
    )
    assert classifier.takes_padding == (name not in ("xlnet", "t5gemma"))


def test_modernbert_keeps_its_pretrained_head_layer(tmp_path):
    checkpoint = open_checkpoint(save_tiny("modernbert", tmp_path, loader=AutoModelForMaskedLM))
    kept = architectures.load_with_head(checkpoint, "ab", pad_id=0).head.dense.weight
    assert torch.equal(kept, AutoModelForMaskedLM.from_pretrained(tmp_path).head.dense.weight)


def test_a_twins_rotary_frequencies_stay_in_float32(tmp_path):
    twin = opened(save_tiny("llama", tmp_path), options=Options(precision="bfloat16")).twin()
    model = transformer.prepare(twin.checkpoint, twin.options, "cpu")
    assert (model.dtype, model.rotary_emb.inv_freq.dtype) == (torch.bfloat16, torch.float32)
    assert twin.methods(whole=False) == ["rotary twin"]


OWN_CODE = """
from transformers import BertModel

class Own(BertModel):
    @classmethod
    def from_pretrained(cls, *arguments, **options):
        options.pop("output_loading_info", None)
        return super().from_pretrained(*arguments, **options)
"""


def test_own_code_that_returns_only_a_model(tmp_path, monkeypatch):
    monkeypatch.setattr(
        "transformers.models.auto.auto_factory._BaseAutoModelClass.register", lambda *a, **k: 0
    )
    expected, path = vector(opened(save_tiny("bert", tmp_path))), tmp_path / "config.json"
    (tmp_path / "own.py").write_text(OWN_CODE)
    path.write_text(
        json.dumps(json.loads(path.read_text()) | {"auto_map": {"AutoModel": "own.Own"}})
    )
    assert type(architectures.load(opened(tmp_path).checkpoint, torch.float32)).__name__ == "Own"
    np.testing.assert_allclose(vector(opened(tmp_path)), expected, atol=1e-5)


def test_a_folder_with_only_a_sentencepiece_model(tmp_path):
    AutoModel.from_config(
        AutoConfig.for_model("deberta-v2", vocab_size=80, **BERT)
    ).save_pretrained(tmp_path)
    special = {"pad_id": 0, "bos_id": 1, "eos_id": 2, "unk_id": 3, "pad_piece": "[PAD]"}
    special |= {"bos_piece": "[CLS]", "eos_piece": "[SEP]", "unk_piece": "[UNK]"}
    with (tmp_path / "spm.model").open("wb") as file:
        texts, size = iter(toy_table()["text"]), {"vocab_size": 70, "minloglevel": 2}
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=texts, model_writer=file, **size, **special
        )
    vectors, unknown = encode(opened(tmp_path), ["the hive"], word_spans(["the hive"]))
    assert np.isfinite(vectors).all() and not unknown.any()


@pytest.mark.parametrize(
    "name, sizes", [("vit", EYES), ("resnet", {"depths": [1], "hidden_sizes": [4]})]
)
def test_an_unknown_layout_is_a_clear_error(tmp_path, name, sizes):
    save_tiny("bert", tmp_path)
    AutoModel.from_config(AutoConfig.for_model(name, **sizes)).save_pretrained(tmp_path)
    with pytest.raises(InputError, match=rf"\({name}\) is not a text model"):
        vector(opened(tmp_path))


def test_onednn_is_not_called_where_it_is_missing(tmp_path, monkeypatch):
    expected = vector(encoder := opened(save_tiny("bert", tmp_path)))
    monkeypatch.setattr(torch.ops, "mkldnn", object())
    np.testing.assert_allclose(vector(encoder), expected, atol=1e-4)
    assert "no fast bfloat16" in devices.precision_notes("bfloat16", "cpu")[0]


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a PyTorch with no GPU")
def test_a_run_names_its_device_and_an_idle_gpu(tmp_path, monkeypatch, caplog, capfd):
    (tool := tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho GPU 0: A made-up card")
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    settings = {"model": save_tiny("bert", tmp_path / "bert"), "out": tmp_path / "out"}
    prepare([make_study({"corpus": toy_table(), "task": "stance"} | settings)])
    assert "Models run on: " in capfd.readouterr().err and "has a GPU, but PyTorch" in caplog.text


def test_what_does_not_fit_is_a_clear_error_and_the_plan_counts_the_twin(tmp_path):
    settings = {"model": save_tiny("llama", tmp_path), "task": "stance", "precision": "bfloat16"}
    study = make_study({"corpus": toy_table(), "experiment": ["probing", "controls"]} | settings)
    plain, twin = (cost_of(job, job.units).model for job in prepare([study], where="nowhere"))
    assert twin == 2 * plain == 4 * (encoder := opened(tmp_path)).card["parameters"]
    for each, fix in [(encoder, "--max-memory"), (encoder.twin(), "Leave out controls")]:
        each.card["parameters"] = 10**15
        with pytest.raises(InputError, match=f"GB of memory, and this machine has.*{fix}"):
            vector(each)
