"""A setting or a method's version gives new keys to the units that it affects, and to no others."""

import shutil

import pytest

import chasm
from chasm.calls.jobs import prepare
from chasm.outputs.overview import note_table
from chasm.results.conditions import open_results
from chasm.runs.registry import VERSIONS
from chasm.runs.settings import AFFECTS, COLUMN, NOTHING, make_study
from fixtures.pinned_study import NEEDS, VARIANTS, studies_around
from fixtures.processes import units
from fixtures.toy import hashed_words, toy_table


def keys_of(studies):
    jobs = prepare([make_study(study) for study in studies], where="nowhere")
    return {(job.run.name, unit): job.run.key(unit) for job in jobs for unit in job.units}


def everything(unit):
    return True


def on_folds(unit):
    return unit.experiment != "holdout"


def tuned(unit):
    return unit.encoder == "tuned"


def reads_labels(unit):
    return unit.task == "stance" or tuned(unit)


def reads_words(unit):
    return unit.task == "pos" or unit.eraser != "none"


def of_a_transformer(unit):
    """Its options are in its key, and so in that of each baseline which is stored beside it."""
    return unit.encoder != "svm"


AFFECTED = {
    **dict.fromkeys(["text_column", "topic_column", "group_column", "topic_pattern"], everything),
    **dict.fromkeys(["recipe", "corpus_name"], everything),
    **dict.fromkeys([*NEEDS, "test_topics", "time_column", "folds"], on_folds),
    **dict.fromkeys(["epochs", "batch_size", "learning_rate", "max_pieces"], tuned),
    **dict.fromkeys(["max_instances", "pipeline"], reads_words),
    **dict.fromkeys(["pooling", "precision"], of_a_transformer),
    **dict.fromkeys(["label_column", "drop_labels"], reads_labels),
    "stance_input": lambda unit: tuned(unit) or (unit.task == "stance" and on_folds(unit)),
    "pair_column": reads_labels,
    "erase": lambda unit: unit.eraser != "none",
    "two_labels": lambda unit: not on_folds(unit),
}
HARMLESS = {
    "out": "elsewhere",
    "save_weights": True,
    "device": "cpu",
    "max_memory": "cpu=30GB",
    "trust_remote_code": True,
    "slurm": {"cpus": 2},
    **dict.fromkeys(["max_gigabytes", "max_rows", "max_characters", "max_topics"], 5000),
    "max_depth": 9,
    "encoding": "utf-8",
    "concurrency": 2,
    "metric": "accuracy",
}
MORE = {"seed": [0, 1], "layer": "all", "task": ["dep", "pos", "stance"]}
OF_PROMPTS = {"prompt", "label_words", "shots", "hypothesis", "endpoint"}  # tried in systems/
OF_FILES = {"tag_column", "topic_separator"}  # tried in reading/
OF_KINDS = {"label_kind", "label_separator", "scale", "annotator_column"}  # in test_kinds
LATER = {  # setting -> a value, for those that later releases added
    "topic_pattern": "^...",
    "drop_labels": ["none"],
    "pair_column": "author",
}


def test_every_setting_is_tried():
    of_columns = {name for name, methods in AFFECTS.items() if methods == {COLUMN}}
    assert {name for name, methods in AFFECTS.items() if methods == {NOTHING}} == set(HARMLESS)
    assert set(AFFECTS) == {*AFFECTED, *HARMLESS, *OF_PROMPTS, *of_columns, *OF_FILES, *OF_KINDS}


@pytest.mark.slow
@pytest.mark.parametrize("name", AFFECTED)
def test_a_setting_moves_the_keys_of_the_units_that_it_affects(pinned, name):
    usual = studies_around(name, changed=False)
    value = {name: (VARIANTS | LATER)[name]}
    before, after = keys_of(usual), keys_of([study | value for study in usual])
    shared = before.keys() & after.keys()
    moved = {place for place in shared if before[place] != after[place]}
    assert moved and moved == {(model, unit) for model, unit in shared if AFFECTED[name](unit)}


def test_the_tag_column_moves_the_keys_of_ner_and_not_of_stance():
    table = toy_table().assign(text=lambda table: table["text"].str.split())
    table["tags"] = [["B-PER", *["O"] * (len(words) - 2), "B-DATE"] for words in table["text"]]
    usual = {"corpus": table, "model": hashed_words, "task": ["ner", "stance"], "seed": 0}
    before, after = keys_of([usual]), keys_of([usual | {"tag_column": "tags"}])
    assert {place[1].task for place in before if before[place] != after[place]} == {"ner"}


@pytest.mark.slow
def test_the_other_settings_move_no_key(pinned):
    usual = studies_around("default")
    before = keys_of(usual)
    assert keys_of([study | HARMLESS for study in usual]) == before
    wording = {"prompt": "{text}", "label_words": "pro=yes", "shots": 2}
    assert keys_of([study | wording for study in usual]) == before
    twins, held_out = usual
    more = [twins | MORE, held_out | {"seed": MORE["seed"]}]
    assert keys_of(more).items() > before.items()


@pytest.mark.slow
@pytest.mark.parametrize(
    "method, uses",
    {
        "erasure": lambda unit: unit.eraser != "none",
        "tuning": tuned,
        "svm": lambda unit: unit.encoder == "svm",
        "mdl/standard": lambda unit: unit.experiment == "mdl",
        "held-out": lambda unit: not on_folds(unit),
        "probe": lambda unit: (
            unit.encoder in ("pretrained", "random") or (tuned(unit) and unit.task == "pos")
        ),
    }.items(),
)
def test_a_version_moves_the_keys_of_the_units_that_use_it(pinned, monkeypatch, method, uses):
    before = keys_of(studies_around("default"))
    monkeypatch.setitem(VERSIONS, method, 9)
    after = keys_of(studies_around("default"))
    assert {p for p in before if before[p] != after[p]} == {p for p in before if uses(p[1])}


OVERALL = "topic.isna() and subset == 'all' and metric == 'macro_f1'"


def test_a_corrected_method_is_done_again_and_never_joined_with_the_old(tmp_path, monkeypatch):
    settings = {"model": hashed_words, "task": "stance", "seed": 0, "experiment": "controls"}
    settings["recipe"] = "standard"
    chasm.run(toy_table(), out=(out := tmp_path / "out"), **settings)
    old = units(out)
    monkeypatch.setitem(VERSIONS, "probe", 9)
    chasm.run(toy_table(), out=out, **settings)
    assert len(units(out) - old) == 6  # the probes, and not the majority class

    probes = chasm.gaps(out).query(f"{OVERALL} and experiment == 'probing'")
    assert sorted(probes["settings"]) == ["default", "default#probe v1"]
    (shown,) = open_results(out).where(experiment="probing")
    assert shown["methods"]["probe"] == 9
    assert any("6 stored results" in note for note in note_table(open_results(out))["note"])

    mixed = shutil.copytree(out, tmp_path / "mixed")  # In-Topic is old, and Cross-Topic new
    for condition in open_results(mixed, outdated=True).where(experiment="probing"):
        for unit in condition.units:
            if (unit["setup"] == "in") == (unit["methods"]["probe"] == 9):
                condition.store.path("units", unit["key"]).unlink()
    assert chasm.gaps(mixed).query("experiment == 'probing'").empty
    assert not open_results(mixed).where(experiment="probing").paired()


def test_a_correction_outdates_the_first_releases_units_too(pinned, monkeypatch):
    monkeypatch.setitem(VERSIONS, "probe", 9)
    chasm.run("corpus.conllu", model="tiny", task="pos", seed=0, recipe="standard", out="results")
    standard = open_results("results").where(recipe="standard")
    assert not standard.where(experiment="amnesic") and standard.where(encoder="svm")
    assert standard.where(encoder="tuned", task="stance", experiment="finetune")
