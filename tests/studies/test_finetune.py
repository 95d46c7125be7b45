"""The fine-tuning experiment."""

import os
from pathlib import Path

import pandas as pd
import pytest
import torch
from sklearn.metrics import f1_score
from transformers import AutoModelForSequenceClassification, AutoTokenizer

import chasm
from chasm.results.conditions import open_results
from chasm.studies import finetune
from chasm.support.errors import Diverged
from chasm.systems import tuning
from fixtures.tiny import save_tiny
from fixtures.toy import hashed_words, toy_table

pytestmark = pytest.mark.slow  # these run whole studies

OVERALL = "topic.isna() and label.isna() and subset == 'all' and metric == 'macro_f1'"
SMALL = {"experiment": "finetune", "task": "pos", "seed": 0, "epochs": 1, "learning_rate": 3e-3}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save_tiny("llama", tmp_path_factory.mktemp("models") / "tiny")


@pytest.fixture(scope="module")
def done(model, tmp_path_factory):
    out = tmp_path_factory.mktemp("finetuned")
    chasm.run(toy_table(), model=model, out=out, save_weights=True, **SMALL)
    return out


@pytest.fixture
def splits(monkeypatch):
    """The split of each tuning that is started."""
    seen, tune = [], tuning.tune
    monkeypatch.setattr(tuning, "tune", lambda *given: seen.append(given[4]) or tune(*given))
    return seen


@pytest.mark.parametrize("recipe", ["standard", "released"])
def test_no_probed_test_token_is_from_a_tuned_sentence(model, tmp_path, splits, recipe, capsys):
    table = toy_table()
    table = pd.concat([table, table.iloc[::7].assign(topic="bees")], ignore_index=True)
    chasm.run(table, model=model, out=tmp_path, recipe=recipe, **SMALL)
    assert "Models to tune: 6." in capsys.readouterr().err
    rows = chasm.load_predictions(tmp_path, encoder="tuned", task="pos")
    places = [(setup, fold) for setup in ("in", "cross") for fold in range(3)]
    for (setup, fold), split in zip(places, splits, strict=True):
        tested = table.iloc[rows[(rows["setup"] == setup) & (rows["fold"] == fold)]["row"]]
        learnt = table.iloc[[*split.train, *split.dev]]
        assert len(tested) and not set(tested["text"]) & set(learnt["text"])
        assert setup == "in" or not set(tested["topic"]) & set(learnt["topic"])
    assert not finetune.reprobe_table(open_results(tmp_path)).empty
    assert not any(Path(os.environ["CHASM_CACHE"]).glob("tunings/[!.]*"))
    assert not (tmp_path / "models").exists()

    chasm.run(table, model=model, out=tmp_path, recipe=recipe, task="pos", seed=0)
    assert not chasm.gaps(tmp_path)["settings"].str.contains("#").any()


def test_saved_weights_are_ordinary_folders_that_give_the_stored_predictions(done, model):
    assert len(list(done.glob("models/*"))) == 6
    (folder,) = done.glob("models/finetune-tiny-cross-fold1-seed0-*")
    head, tokenizer = (
        c.from_pretrained(folder) for c in (AutoModelForSequenceClassification, AutoTokenizer)
    )
    rows = chasm.load_predictions(done, encoder="tuned", task="stance", setup="cross", fold=1)
    with torch.no_grad():
        logits = [
            head(**tokenizer(text, return_tensors="pt")).logits
            for text in toy_table()["text"][rows["row"]]
        ]
    assert [head.config.id2label[each.argmax().item()] for each in logits] == list(
        rows["predicted"]
    )


def test_the_probes_are_those_of_the_tuned_encoder(done, tmp_path):
    (folder,) = done.glob("models/finetune-tiny-in-fold2-seed0-*")
    chasm.run(toy_table(), model=folder, experiment="amnesic", task="pos", seed=0, out=tmp_path)
    for eraser in ("none", "inlp"):
        where = {"task": "pos", "setup": "in", "fold": 2, "eraser": eraser}
        found = chasm.load_predictions(done, encoder="tuned", **where)["predicted"]
        assert found.equals(chasm.load_predictions(tmp_path, **where)["predicted"])
    where = {"task": "pos", "eraser": "none"}
    frozen, after = (
        chasm.load_predictions(done, encoder=e, **where) for e in ("pretrained", "tuned")
    )
    assert not frozen["predicted"].equals(after["predicted"])


def test_a_run_stopped_while_probing_keeps_its_tuning(model, done, tmp_path, splits, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(finetune, "reprobe", stop)
        chasm.run(toy_table(), model=model, out=tmp_path, **SMALL)
    chasm.run(toy_table(), model=model, out=tmp_path, **SMALL)
    assert len(splits) == 6
    pd.testing.assert_frame_equal(chasm.load_results(tmp_path), chasm.load_results(done))


def test_one_diverged_tuning_does_not_stop_the_others(model, tmp_path, monkeypatch):
    tune = tuning.tune

    def diverge(*given):
        if "cross, fold 0" in given[-2]:
            raise Diverged("The loss is not finite.")
        return tune(*given)

    monkeypatch.setattr(tuning, "tune", diverge)
    with pytest.raises(chasm.RunError, match=r"1 of 6 tunings failed: \(cross, fold 0.*not finite"):
        chasm.run(toy_table(), model=model, out=tmp_path, **SMALL | {"task": "stance"})
    assert (
        len(chasm.load_predictions(tmp_path, encoder="tuned").value_counts(["setup", "fold"])) == 5
    )


@pytest.mark.parametrize("experiment", ["finetune", "holdout"])
def test_what_cannot_be_tuned_is_refused_by_name(model, tmp_path, experiment):
    (tmp_path / "v.txt").write_text("the 1 2\n")
    common = {"experiment": experiment, "out": tmp_path}
    for wrong, name in [(hashed_words, "hashed_words"), (f"glove:{tmp_path}/v.txt", "v.txt")]:
        with pytest.raises(chasm.InputError, match=f"{name} cannot be tuned"):
            chasm.run(toy_table(), model=[model, wrong], **common)
    with pytest.raises(chasm.InputError, match="bare has no sentence labels"):
        chasm.run(toy_table().drop(columns="label"), model=model, corpus_name="bare", **common)
    assert not any(tmp_path.glob("store/units/*"))


def test_the_tables_hold_the_scores_of_the_predictions(done, model):
    results, rows, name = open_results(done), chasm.load_predictions(done), str(model)
    f1 = rows.groupby(["task", "encoder", "eraser", "setup"]).apply(
        lambda own: (
            100
            * f1_score(own["gold"], own["predicted"], labels=own["gold"].unique(), average="macro")
        )
    )
    stance, probes = (
        finetune.tuned_table(results).loc[name],
        finetune.reprobe_table(results).loc[name, "POS"],
    )
    lost, summary = (
        finetune.forgetting_table(results).loc[name, "POS"],
        finetune.tuned_summary(results),
    )
    for setup, title in [("in", "In-Topic"), ("cross", "Cross-Topic")]:
        expected = [f1["stance", encoder, "none", setup] for encoder in ("pretrained", "tuned")]
        assert list(stance.loc[setup, ["probe", "tuned"]]) == pytest.approx(expected)
        assert stance.loc[setup, "majority"] == pytest.approx(33.3, abs=3)
        change = f1["pos", "tuned", "none", setup] - f1["pos", "pretrained", "none", setup]
        erasure = f1["pos", "tuned", "inlp", setup] - f1["pos", "tuned", "none", setup]
        assert list(probes.loc[setup, ["change", "erasure change"]]) == pytest.approx(
            [change, erasure]
        )
        assert list(lost.loc[title].drop("undertrained")) == pytest.approx(
            [change, stance.loc["gap", "tuned"]]
        )
        assert summary.loc[(name, "POS"), f"Δ {setup}"] == pytest.approx(change)
        assert finetune.reprobe_class_table(results).sort_index().loc[name, "POS"][
            title
        ].mean() == pytest.approx(change)
    points = finetune.tuned_figure(results).axes[0].collections[0].get_offsets()
    assert list(points[-1]) == pytest.approx(list(stance["tuned"][["in", "cross"]]))
