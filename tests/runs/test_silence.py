"""Nothing is ignored in silence."""

import pytest

import chasm
from chasm.calls.jobs import prepare
from chasm.runs.design import Design
from chasm.runs.settings import make_study
from fixtures.tiny import save_tiny
from fixtures.toy import hashed_words, noisy_table, toy_table

STANCE = {"model": hashed_words, "task": "stance", "seed": 0}


def warnings_of(caplog, table, **settings):
    prepare([make_study({"corpus": table} | STANCE | settings)], where="nowhere")
    return caplog.text


@pytest.mark.parametrize(
    "name, value",
    [
        ("save_weights", True),
        ("epochs", 2),
        ("erase", "topic"),
        ("two_labels", "pro"),
        ("pooling", "last"),
        ("precision", "bfloat16"),
        ("max_instances", 900),
        ("pipeline", "en_core_web_md"),
        ("shots", 4),
    ],
)
def test_a_setting_that_no_unit_uses_is_named(caplog, name, value):
    assert f"--{name.replace('_', '-')} has no effect" in warnings_of(
        caplog, toy_table(), **{name: value}
    )


def test_a_setting_that_is_used_is_not(caplog, tmp_path):
    tuning = {"model": save_tiny("bert", tmp_path), "experiment": "finetune", "task": "pos"}
    used = {"save_weights": True, "epochs": 2, "pooling": "last", "max_instances": 900}
    assert "no effect" not in warnings_of(caplog, toy_table(), **tuning, **used, device="cpu")


def test_official_sets_that_the_folds_do_not_use_are_named(caplog):
    assert "own sets" not in warnings_of(caplog, noisy_table(), model="svm", experiment="holdout")
    assert "own sets (test, train, val) are not used" in warnings_of(caplog, noisy_table())


def test_unlabelled_topics_are_left_out_by_name(tmp_path, caplog):
    table = toy_table()
    unlabelled = table["topic"].isin(["bees", "trams"])
    partly = chasm.run(
        table.assign(label=table["label"].mask(unlabelled)), out=tmp_path / "a", **STANCE
    )
    assert "as they have no sentence labels: bees, trams" in caplog.text
    without = chasm.run(table[~unlabelled], out=tmp_path / "b", **STANCE)
    same = ["in", "cross", "low", "high", "topics"]
    assert partly[same].equals(without[same]) and partly["topics"].item() == 3


def test_many_numbers_as_labels_get_a_warning(caplog):
    table = toy_table().assign(stars=lambda t: t.index % 5, price=lambda t: t.index % 20)
    assert "treated as classes" not in warnings_of(caplog, table, task="stars")
    assert "20 different numbers, which are treated as classes" in warnings_of(
        caplog, table, task="price"
    )


@pytest.mark.parametrize("recipe, fewest", [("standard", range(6, 100)), ("released", range(1, 6))])
def test_a_label_is_judged_rare_after_sampling_too(recipe, fewest):
    table = toy_table()
    table.loc[::10, "text"] += " Hello!"
    study = make_study({"corpus": table, "task": "pos", "max_instances": 300, "recipe": recipe})
    task = Design(study).folded("pos").task
    assert task.instances["label"].value_counts().min() in fewest
    assert any("rare after sampling" in note for note in task.notes) == (recipe == "standard")
