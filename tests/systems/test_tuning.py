"""The fine-tuning routine."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from transformers import AutoModelForSequenceClassification

from chasm import InputError, RunError
from chasm.data.folds import Split
from chasm.encoders.architectures import load, load_with_head
from chasm.encoders.checkpoints import open_checkpoint
from chasm.encoders.transformer import Options, Transformer
from chasm.kinds.kind import CLASSES
from chasm.probes.recipes import rate_at, waldis_schedule
from chasm.systems import tuning
from fixtures.tiny import ARCHITECTURES, BERT_TINY, save_tiny
from fixtures.toy import toy_table

TABLE = toy_table()
LABELS = (TABLE["label"] == "pro").to_numpy(int)
SPLIT = Split(*np.split(np.arange(len(TABLE)), [160, 190]))
QUICK = waldis_schedule(batch_size=16, learning_rate=2e-3, epochs=3)
CUDA = pytest.param(
    "cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
)


def tune(encoder, schedule=QUICK, seed=0, texts=TABLE["text"].tolist(), split=SPLIT):  # noqa: B008
    pieces, _ = tuning.cut_pieces(encoder, texts, schedule.max_pieces)
    return tuning.tune(encoder, pieces, LABELS, ["con", "pro"], split, schedule, seed)


def weights(tuned):
    return torch.cat([weight.detach().flatten() for weight in tuned.model.parameters()])


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return Transformer(open_checkpoint(save_tiny("llama", tmp_path_factory.mktemp("model"))))


@pytest.mark.slow
@pytest.mark.parametrize("device", ["cpu", CUDA])
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_every_architecture_learns_a_planted_label(tmp_path, architecture, device):
    checkpoint = open_checkpoint(save_tiny(architecture, tmp_path / "before"))
    texts = [
        (topic, f"{'yes' if label else 'no'} " * (2 + i % 4) + "then!")
        for i, (topic, label) in enumerate(zip(TABLE["topic"], LABELS, strict=True))
    ]
    tuned = tune(Transformer(checkpoint, device=device), replace(QUICK, epochs=4), texts=texts)
    assert (tuned.predicted == LABELS[SPLIT.test]).mean() > 0.95

    tuned.model.save_pretrained(tmp_path / "after")
    checkpoint.tokenizer.save_pretrained(tmp_path / "after")
    saved = load(open_checkpoint(str(tmp_path / "after")), torch.float32, decoder=True)
    before, after = load(checkpoint, torch.float32).state_dict(), saved.state_dict()
    body = tuned.model.base_model.cpu().state_dict()
    assert all(torch.equal(after[name], weight) for name, weight in body.items())
    assert np.mean([not torch.equal(before[name], weight) for name, weight in body.items()]) > 0.9


@pytest.mark.parametrize("architecture", ["gpt2", "llama", "bart"])
def test_padding_does_not_change_a_texts_logits(tmp_path, architecture):
    encoder = Transformer(open_checkpoint(save_tiny(architecture, tmp_path)))
    pieces, _ = tuning.cut_pieces(encoder, ["Yes!", "\u200b", "Maria praised the hive!"], None)
    classifier = tuning.Learner(encoder, ["a", "b"], pieces)
    alone = [tuning.logits_of(classifier, np.array([row]))[0] for row in range(3)]
    np.testing.assert_allclose(tuning.logits_of(classifier, np.arange(3)), alone, atol=1e-5)


def test_it_equals_a_plain_pytorch_loop(encoder, monkeypatch):
    monkeypatch.setitem(tuning.BUDGETS, "cpu", 100)  # several parts to a batch
    schedule, rng = replace(QUICK, epochs=1), np.random.default_rng([0, 1])
    torch.manual_seed(0)
    model = load_with_head(encoder.checkpoint, ["con", "pro"], pad_id=0)  # Llama has no dropout
    optimiser = torch.optim.AdamW(model.parameters())
    for step, rows in enumerate(rng.permutation(SPLIT.train).reshape(-1, 16)):
        optimiser.param_groups[0]["lr"] = rate_at(step, 10, schedule)
        for row in rows:
            inputs = encoder.checkpoint.tokenizer(TABLE["text"][row], return_tensors="pt")
            (model(**inputs, labels=torch.tensor([LABELS[row]])).loss / 16).backward()
        optimiser.step()
        optimiser.zero_grad()
    plain = torch.cat([weight.detach().flatten() for weight in model.parameters()])
    torch.testing.assert_close(weights(tune(encoder, schedule)), plain, atol=2e-4, rtol=0)


def test_the_seed_alone_decides_and_each_tuning_starts_afresh(tmp_path):
    encoder = Transformer(open_checkpoint(save_tiny("electra", tmp_path)))
    state, short = torch.get_rng_state(), replace(QUICK, epochs=1)
    first, other, again = (weights(tune(encoder, short, seed)) for seed in (0, 1, 0))
    assert torch.equal(first, again) and not torch.equal(first, other)
    assert torch.equal(torch.get_rng_state(), state)


def test_dropout_is_on_in_every_epoch_and_off_for_scoring(encoder, monkeypatch):
    modes, parts = [], tuning.Learner.parts

    def spy(self, rows):
        modes.append((self.model.training, bool(set(rows) <= set(SPLIT.train))))
        return parts(self, rows)

    monkeypatch.setattr(tuning.Learner, "parts", spy)
    tune(encoder)
    assert modes.count((True, True)) == 30 and modes.count((False, False)) == 4 == len(modes) - 30


@pytest.mark.parametrize("keep_best, epoch", [(True, 2), (False, 4)])
def test_the_kept_epoch_is_the_first_best_or_the_last(encoder, monkeypatch, keep_best, epoch):
    scores, seen = iter([50, 70, 70, 60]), []
    monkeypatch.setattr(CLASSES, "dev_score", lambda logits, _: seen.append(logits) or next(scores))
    split = replace(SPLIT, test=SPLIT.dev)
    tuned = tune(encoder, replace(QUICK, epochs=4, keep_best=keep_best), split=split)
    classifier = tuning.Learner(
        encoder, "ab", tuning.cut_pieces(encoder, TABLE["text"].tolist(), None)[0]
    )
    classifier.model = tuned.model
    assert tuned.history["epoch"] == epoch
    np.testing.assert_array_equal(tuning.logits_of(classifier, SPLIT.dev), seen[epoch - 1])
    np.testing.assert_array_equal(tuned.logits, seen[epoch - 1])


def test_a_checkpoints_own_head_is_not_kept(tmp_path):
    model = AutoModelForSequenceClassification.from_pretrained(BERT_TINY)
    torch.nn.init.ones_(model.classifier.weight)
    model.save_pretrained(tmp_path)
    open_checkpoint(BERT_TINY).tokenizer.save_pretrained(tmp_path)
    for classes in ("ab", "abc"):
        head = load_with_head(open_checkpoint(str(tmp_path)), classes, 0).classifier.weight
        assert len(head) == len(classes) and head.abs().max() < 0.2


@pytest.mark.slow
@pytest.mark.parametrize("device", ["cpu", CUDA])
@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_half_precision_learns_with_float32_weights(encoder, precision, device):
    tuned = tune(replace(encoder, options=Options(precision=precision), device=device))
    assert weights(tuned).dtype == torch.float32
    assert tuned.history["loss"][-1] < tuned.history["loss"][0]


def test_a_loss_that_is_not_finite_names_its_step(encoder):
    with pytest.raises(RunError, match=r"loss at step \d+ is not finite.*--learning-rate"):
        tune(encoder, replace(QUICK, learning_rate=1e30))


def test_a_topic_that_fills_the_input_is_refused(encoder):
    with pytest.raises(InputError, match="--max-pieces"):
        tuning.cut_pieces(encoder, [("a very long name " * 5, "Text.")], 8)


@pytest.mark.slow
@pytest.mark.parametrize("architecture", ["bert", "deberta-v2", "gpt2", "llama", "bart", "t5"])
def test_lora_changes_each_linear_layer_by_a_low_rank_and_nothing_else(tmp_path, architecture):
    checkpoint = open_checkpoint(save_tiny(architecture, tmp_path))
    texts = ["yes yes then!" if label else "no no then!" for label in LABELS]
    schedule = replace(QUICK, lora_rank=2, learning_rate=1e-2)
    tuned = tune(Transformer(checkpoint), schedule, texts=texts)
    assert (tuned.predicted == LABELS[SPLIT.test]).mean() > 0.95

    before, body = load(checkpoint, torch.float32).state_dict(), tuned.model.base_model
    linear = {n for n, m in body.named_modules() if type(m).__name__ in ("Linear", "Conv1D")}
    assert not any("lora" in name for name in tuned.model.state_dict())
    ranks = []
    for name, weight in body.state_dict().items():
        if name.removesuffix(".weight") in linear:
            ranks.append(int(torch.linalg.matrix_rank(weight - before[name], atol=1e-5)))
        else:
            assert torch.equal(weight, before[name]), name
    assert max(ranks) == 2 and np.mean(np.array(ranks) > 0) > 0.8


def test_lora_tests_the_best_epoch(encoder, monkeypatch):
    scores, seen = iter([50, 70, 60]), []
    monkeypatch.setattr(CLASSES, "dev_score", lambda z, _: seen.append(z) or next(scores))
    tuned = tune(encoder, replace(QUICK, lora_rank=8), split=replace(SPLIT, test=SPLIT.dev))
    np.testing.assert_allclose(tuned.logits, seen[1], atol=1e-5)
    assert not np.allclose(tuned.logits, seen[2], atol=1e-4)
