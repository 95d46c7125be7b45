"""What chasm does with no flags. All the texts are model-written."""

import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import chasm
from chasm import InputError
from chasm.calls.jobs import prepare
from chasm.commands.cli import main
from chasm.data.tasks import WHOLE
from chasm.encoders.checkpoints import open_checkpoint
from chasm.encoders.features import features
from chasm.encoders.transformer import Transformer
from chasm.results.conditions import open_results
from chasm.runs.design import Design
from chasm.runs.settings import make_study
from chasm.systems.prompts import fit_offsets, helpful_offsets
from chasm.systems.tuned_model import schedule_of
from fixtures.tiny import BERT_TINY, save_tiny
from fixtures.toy import hashed_words, hinted_table, one_hot, toy_table


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def design_of(table, **settings):
    return Design(make_study({"corpus": table, **settings}))


@pytest.mark.slow
def test_a_labelled_file_gets_the_converged_gap_of_its_label_without_spacy(toy_csv, glove):
    Path("blocked").mkdir()
    Path("blocked/spacy.py").write_text("raise SystemExit('spaCy was imported')")
    two_cores = os.environ | {"OMP_NUM_THREADS": "2", "PYTHONPATH": "blocked"}
    command = [Path(sys.executable).with_name("chasm"), "run", toy_csv, "--model", glove]
    done = subprocess.run(command, env=two_cores, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    gaps = chasm.gaps("results")
    assert set(gaps["recipe"]) == {"converged"} and set(gaps["task"]) == {"stance"}


def test_the_corpus_is_given_once(toy_csv, capsys):
    assert main(["run", str(toy_csv), "--corpus", "sotu"]) == 2
    assert "given twice" in capsys.readouterr().err


def test_spacys_tasks_run_when_asked_for_or_when_there_are_no_labels():
    table, every = toy_table(), ["dep", "pos", "ner", "stance"]
    assert design_of(table).asked == ["stance"]
    assert design_of(table, task="pos").asked == ["pos"]
    assert design_of(table, pipeline="en_core_web_sm").asked == every
    assert design_of(table.drop(columns="label")).asked == design_of("sotu").asked == every


@pytest.mark.parametrize(
    "text", ["Die Bienen sind gut für den Garten", "Пчёлы полезны для сада", "蜜蜂对花园有好处"]
)
def test_the_english_pipeline_is_not_applied_to_another_language(text):
    table = toy_table(10)
    table["text"] = [f"{text} {number}." for number in table.index]
    unlabelled = table.drop(columns="label")
    for corpus, settings in [(unlabelled, {}), (table, {"experiment": "amnesic"})]:
        with pytest.raises(InputError, match="does not look like English"):
            chasm.run(corpus, model=hashed_words, **settings)
    assert design_of(table).tasks == ["stance"]


@pytest.mark.parametrize("topics", range(3, 9))
def test_default_folds_train_on_two_topics_wherever_they_can(topics):
    table = hinted_table(60 * topics, topics=topics)
    folds = chasm.make_folds(table).query("setup == 'cross' and role == 'train'")
    trained = table["topic"][folds["row"]].groupby(folds["fold"].to_numpy()).nunique()
    assert len(trained) == (4 if topics == 4 else 3) and (trained.min() > 1) == (topics > 3)


def test_four_labelled_topics_get_a_fold_each_unless_the_number_is_given():
    table = hinted_table(360, topics=6)
    table.loc[table["topic"] > "t3", "label"] = None
    assert chasm.make_folds(table)["fold"].nunique() == 4
    assert chasm.make_folds(table, folds=3)["fold"].nunique() == 3


def test_a_probe_that_is_still_learning_in_topic_gives_no_verdict():
    """Each topic leans its own way, so the dev loss of a new topic rises from the start."""
    table = hinted_table(800, topics=4, classes="abcd")
    table["label"] = table["topic"].where(table.index % 10 > 0, table["topic"].shift(-1))
    table["text"] = table["text"].str[:-1] + table["topic"].str[-1]
    gap = chasm.run(table, model=one_hot, recipe="standard", folds=3)
    assert gap["undertrained"].item()


def test_tuning_follows_the_model_and_the_papers_experiments_keep_their_values():
    def schedule(experiment, prefix="", **settings):
        study = {"corpus": toy_table(), "experiment": experiment, "model": prefix + BERT_TINY}
        (job,) = prepare([make_study(study | settings)], where="nowhere")
        found = schedule_of(job.run)
        return found.learning_rate, found.epochs, found.fewest_steps

    assert schedule("finetune") == (2e-5, 5, 0) and schedule("holdout") == (2e-5, 2, 0)
    assert schedule("systems", "tune:") == (3e-4, 3, 600)
    assert schedule("systems", "lora:") == (1e-3, 3, 600)
    assert schedule("systems", "tune:", epochs=5, learning_rate=2e-5) == (2e-5, 5, 0)


@pytest.mark.slow
@pytest.mark.parametrize("prefix", ["tune:", "lora:"])
def test_a_small_model_learns_a_small_corpus_with_no_flags(prefix):
    table = toy_table(10)
    kept = chasm.fit(table.query("topic != 'orchards'"), model=prefix + BERT_TINY)
    new = kept.predict(table.query("topic == 'orchards'"))
    assert (new["predicted"] == new["label"]).mean() > 0.9


def test_offsets_that_only_fit_the_dev_topics_are_not_used():
    rng = np.random.default_rng(0)
    gold, topics = rng.integers(2, size=400), np.arange(400) % 2
    even = 2 * np.eye(2)[gold] + rng.normal(size=(400, 2))
    fickle, leaning = even + np.outer(topics - 0.3, [0, 3]), even + [0, 4]
    assert np.ptp(fit_offsets(fickle, gold)) > 0.2
    assert not helpful_offsets(fickle, gold, topics).any()
    assert np.array_equal(helpful_offsets(leaning, gold, topics), fit_offsets(leaning, gold))


def save_sentence_model(architecture, pooling, dense=False, prompt=None):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer import modules

    torch.manual_seed(0)
    body = modules.Transformer(save_tiny(architecture, Path("body")))
    body.tokenizer.pad_token = body.tokenizer.pad_token or body.tokenizer.unk_token
    parts = [body, modules.Pooling(32, pooling), *([modules.Dense(32, 8)] if dense else [])]
    prompts = {"prompts": {"own": prompt}, "default_prompt_name": "own"} if prompt else {}
    model = SentenceTransformer(modules=parts, device="cpu", **prompts)
    model.save("model", create_model_card=False)
    return model


TEXTS = ["Bees hum.", "The tram is late again today."]
SPANS = {
    "stance": np.array([[[0, WHOLE, WHOLE]], [[1, WHOLE, WHOLE]]]),
    "pos": np.array([[[1, 4, 8]]]),
}


@pytest.mark.slow
@pytest.mark.parametrize(
    "kind",
    [
        ("bert", "cls"),
        ("gpt2", "lasttoken"),
        ("bert", "mean", True),
        ("bert", "mean", False, "Q: "),
    ],
)
def test_a_sentence_model_gives_its_own_vector_at_the_last_layer(kind):
    theirs = save_sentence_model(*kind).encode(TEXTS)
    encoder = Transformer(open_checkpoint("model"))
    own, plain, twin = (
        features(each, TEXTS, SPANS, [1, 3])
        for each in (encoder, replace(encoder, own_pooling=False), encoder.twin())
    )
    np.testing.assert_allclose(own["stance", 3].vectors, theirs, atol=1e-4)
    assert not np.allclose(twin["stance", 3].vectors, theirs, atol=1e-2)
    for place in [("stance", 1), ("pos", 1), ("pos", 3)]:
        np.testing.assert_allclose(own[place].vectors, plain[place].vectors, atol=1e-5)


def test_a_sentence_models_pooling_is_kept_with_a_classifier_and_not_used_under_released():
    theirs, table = save_sentence_model("bert", "cls", dense=True), toy_table(10)
    kept = chasm.fit(table, model="model", out="kept")
    probe = kept.fitted.head.probe
    logits = torch.tensor(theirs.encode(TEXTS) @ probe.weights.T + probe.bias)
    expected = (kept.record.sharpness * logits).softmax(1)
    found = chasm.load_classifier("kept").predict(TEXTS)
    np.testing.assert_allclose(found[["p_con", "p_pro"]], expected, atol=1e-3)
    study = make_study({"corpus": table, "model": "model", "recipe": "released"})
    assert prepare([study], where="nowhere")[0].run.model.pooled_by is None
    chasm.run(table, model="model", stance_input="pair")
    assert "own pooling" in open_results("results").conditions[0]["methods"]
