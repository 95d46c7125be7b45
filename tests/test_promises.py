"""What a release promises: its public names keep working, and its results keep opening.

Add to these lists freely. Never remove from them, and never change `format_1`, `classifier_1`,
`pinned_systems.tar.xz` or `pinned_classifiers.tar.xz`.
"""

import inspect
import json
import shutil
import tarfile
from importlib.resources import files
from pathlib import Path

import nbformat
import pandas as pd
import pytest

import chasm
from chasm.calls.jobs import prepare
from chasm.commands.cli import main, make_parser
from chasm.reports import writing
from chasm.runs.registry import VERSIONS
from chasm.runs.settings import CHOICES, Slurm, Study, make_study
from chasm.runs.store import Store, open_store, status_table
from fixtures.pinned_study import assert_holds
from fixtures.pinned_systems import STUDIES

FORMAT_1 = Path(__file__).with_name("format_1")
SIGNATURES = {
    "encode": "(model, texts, spans=None, layer=-1, **settings)",
    "log_odds": "(texts, topics)",
    "Probe": "(recipe='converged', random_state=0, C=None)",
    "online_code": "(X, y, *, dev=None, topics=None, recipe='converged', seed=0, shuffle=True)",
    "INLP": "(rounds=20, random_state=0)",
    "LEACE": "()",
    "run": "(corpus=None, **settings)",
    "load_results": "(folder, *, by_fold=False, metric=None)",
    "load_predictions": "(folder, **where)",
    "gaps": "(folder, *, metric=None)",
    "compare": "(folder, model_a, model_b, *, metric=None)",
    "report": "(folder, *, sentences=False, metric=None)",
    "leaderboard": "(folder, *, metric=None)",
    "load_corpus": "(corpus=None, **settings)",
    "fit": "(corpus=None, *, remedy=None, refit=None, results=None, "
    "with_test_set=False, **settings)",
    "load_classifier": "(folder, **settings)",
    "make_folds": "(corpus=None, **settings)",
    "draw_sample": "(table, size=50, seed=0, *, labels=None, choose=False, by=None, **settings)",
    "estimate_shares": "(predictions, labels, *, margin=5, classes=(), by=None, **settings)",
    "compare_shares": "(predictions, labels, by=None, *, classes=(), **settings)",
}
CORPUS = """text_column topic_column label_column group_column time_column test_from train_topics
    dev_topics test_topics folds tasks pipeline max_gigabytes max_rows max_characters max_topics
    max_depth tag_column topic_pattern drop_labels pair_column encoding topic_separator label_kind
    label_separator scale annotator_column"""
SETTINGS = f"""{CORPUS} corpus models experiments seeds layers recipe out corpus_name max_instances
    pooling stance_input erase epochs batch_size learning_rate max_pieces two_labels save_weights
    precision device max_memory trust_remote_code slurm prompt label_words shots hypothesis
    endpoint concurrency metric"""
READING = """encoding text_column topic_column pair_column topic_pattern max_gigabytes max_rows
    max_characters max_depth"""
COMMANDS = {
    "run": f"{SETTINGS} source config dry_run jobs json",
    "inspect": f"{CORPUS} corpus json",
    "folds": f"{CORPUS} corpus texts".replace("pipeline", "").replace("tag_column", ""),
    "fit": """source corpus models remedy out results refit task seed layer dev_topic corpus_name
        with_test_set json topic_separator metric label_kind label_separator scale annotator_column
        text_column topic_column label_column group_column tag_column topic_pattern drop_labels
        pair_column stance_input epochs batch_size learning_rate max_pieces precision prompt
        label_words shots device max_memory trust_remote_code max_gigabytes max_rows
        max_characters max_topics max_depth encoding hypothesis endpoint concurrency""",
    "predict": f"""folder source out models {READING} device max_memory trust_remote_code
        endpoint concurrency""",
    "sample": f"source size choose by seed out json {READING}",
    "estimate": f"source labels margin by classes label_kind out json {READING}",
    "status": "folder json",
    "report": "folder sentences metric json",
    "cache": "prune older_than json",
    "demo": "out json",
}
COLUMN_FLAGS = "text-column topic-column pair-column topic-pattern encoding"
LIMIT_FLAGS = "max-characters max-depth max-gigabytes max-rows"
LABEL_FLAGS = f"""{COLUMN_FLAGS} {LIMIT_FLAGS} label-column group-column drop-label dev-topic task
    max-topics topic-separator label-kind label-separator scale annotator-column"""
SPLIT_FLAGS = "folds test-from test-topic time-column train-topic"
MODEL_FLAGS = "model device max-memory trust-remote-code out endpoint concurrency"
TRAINING_FLAGS = f"""{MODEL_FLAGS} corpus corpus-name batch-size epochs label-word layer
    learning-rate max-pieces precision prompt seed shots stance-input tag-column hypothesis
    metric"""
FLAGS = {  # as they are typed
    "run": f"""{LABEL_FLAGS} {SPLIT_FLAGS} {TRAINING_FLAGS} config dry-run erase experiment jobs
        max-instances pipeline pooling recipe save-weights slurm two-labels json""",
    "inspect": f"{LABEL_FLAGS} {SPLIT_FLAGS} json pipeline tag-column",
    "folds": f"{LABEL_FLAGS} {SPLIT_FLAGS} texts",
    "fit": f"{LABEL_FLAGS} {TRAINING_FLAGS} no-refit remedy results with-test-set json",
    "predict": f"{COLUMN_FLAGS} {LIMIT_FLAGS} {MODEL_FLAGS}",
    "sample": f"{COLUMN_FLAGS} {LIMIT_FLAGS} size choose by seed out json",
    "adapt": f"{COLUMN_FLAGS} {LIMIT_FLAGS} {MODEL_FLAGS} labels class json",
    "estimate": f"{COLUMN_FLAGS} {LIMIT_FLAGS} labels margin by class label-kind out json",
    "status": "json",
    "report": "sentences metric json",
    "cache": "older-than prune json",
    "demo": "out json",
}
PLACE = "corpus model experiment recipe task layer settings encoder eraser target train_topic"
POINT = "remedy target_labels train_topic_count train_share"
BOARD = """model cross low high in gap behind behind_low behind_high fixed_low fixed_high
    behind_fixed_low behind_fixed_high undertrained at_chance kind input seeds layer settings
    corpus task seconds tokens unanswered"""
COLUMNS = {  # of what each function returns, and of what run returns for each new experiment
    "load_results": f"""{PLACE} setup seed subset topic label metric value support chance
        undertrained corpus_version {POINT}""",
    "gaps": f"""{PLACE} subset topic label metric in cross gap low high support fixed_low
        fixed_high chance topics_lower topics undertrained corpus_version {POINT}""",
    "load_predictions": f"""{PLACE} setup seed fold instance row start end head_start head_end
        form topic seen gold predicted {POINT} id p_con p_none p_pro""",
    "leaderboard": BOARD,
    "systems": BOARD,
    "remedies": """model task layer remedy cross gain low high fixed_low fixed_high in in_change
        verdict needs widened_low widened_high""",
    "curves": """model task layer target_labels train_topic_count train_percent train_texts cross
        gain low high fixed_low fixed_high chosen_labels""",
    "make_folds": "row id setup fold role",
    "load_corpus": "text topic label set id",
    "compare": f"""corpus experiment recipe task encoder eraser target model_a model_b layer_a
        layer_b settings_a settings_b subset label metric gap_a gap_b difference low high
        fixed_low fixed_high undertrained corpus_version {POINT}""",
    "probing": """model task layer in cross gap low high fixed_low fixed_high chance topics_lower
        topics undertrained""",
    "predict": "text topic predicted p_con p_none p_pro",
    "draw_sample": "row id topic text label draw",
    "estimate_shares": """topic label share low high counted accuracy accuracy_low accuracy_high
        texts labelled skipped more_labels""",
}


def test_the_public_names_and_their_arguments():
    assert set(chasm.__all__) == {*SIGNATURES, "InputError", "RunError"}
    assert issubclass(chasm.InputError, ValueError) and issubclass(chasm.RunError, RuntimeError)
    for name, expected in SIGNATURES.items():
        parameters = inspect.signature(getattr(chasm, name)).parameters.values()
        assert (
            str(inspect.Signature([p.replace(annotation=p.empty) for p in parameters])) == expected
        )


def test_the_settings_flags_and_notebook_parameters():
    assert set(Study.model_fields) == set(SETTINGS.split())
    assert list(Slurm.model_fields) == [
        "partition",
        "time",
        "memory",
        "cpus",
        "gpus",
        "at_once",
        "options",
    ]
    assert {name: " ".join(values) for name, values in CHOICES.items()} == {
        "experiments": "probing mdl amnesic controls transfer finetune holdout systems "
        "remedies curves",
        "recipe": "standard released converged",
        "label_kind": "class score several",
        "scale": "shared topic",
        "pooling": "mean last",
        "stance_input": "text pair",
        "erase": "specificity topic",
        "precision": "float32 bfloat16 float16",
        "device": "auto cpu cuda mps",
    }
    positional = {"run": 0, "cache": 0, "demo": 0, "predict": 2}
    for command, names in COMMANDS.items():
        needed = ["--labels", "x"] if command == "estimate" else []
        flags = make_parser().parse_args([command, *["x"] * positional.get(command, 1), *needed])
        assert set(vars(flags)) == {"command", *names.split()}
    for name in CHOICES["experiments"]:
        cells = nbformat.read(str(files("chasm.experiments") / f"{name}.ipynb"), 4).cells
        (cell,) = (cell for cell in cells if "parameters" in cell.metadata.get("tags", ()))
        assert [line.split()[0] for line in cell.source.splitlines()] == [
            "model",
            "corpus",
            "out",
            "settings",
        ]


@pytest.mark.parametrize("command", FLAGS)
def test_each_flag_as_it_is_typed(command):
    parser = make_parser()._subparsers._group_actions[0].choices[command]
    expected = {"-h", "--help", "--help-all", *(f"--{flag}" for flag in FLAGS[command].split())}
    assert set(parser._option_string_actions) == expected


@pytest.mark.parametrize("name", ["load_results", "gaps", "load_predictions"])
def test_a_folder_of_format_1_gives_what_it_gave(name):
    then = pd.read_parquet(FORMAT_1 / f"{name}.parquet")
    assert_holds(getattr(chasm, name)(FORMAT_1 / "results"), then)


def assert_opens_whole(out, monkeypatch):
    read, real = set(), Store._open
    monkeypatch.setattr(Store, "_open", lambda s, *at: read.add(s.path(*at[:2])) or real(s, *at))
    monkeypatch.setattr(writing, "save_figure", lambda figure, path: None)
    chasm.report(out, sentences=True)
    assert read == set(out.glob("store/*/*"))


def test_a_folder_of_format_1_opens_whole(tmp_path, monkeypatch):
    assert_opens_whole(out := shutil.copytree(FORMAT_1 / "results", tmp_path / "out"), monkeypatch)
    assert set(status_table(open_store(out))["state"]) == {"finished", "failed"}


@pytest.fixture
def ranked(pinned):
    with tarfile.open(Path(__file__).with_name("pinned_systems.tar.xz")) as archive:
        archive.extractall(pinned, filter="data")
    return pinned / "ranked"


def assert_columns(table, name):
    """Later releases may add columns, after these."""
    expected = COLUMNS[name].split()
    assert list(table)[: len(expected)] == expected


def assert_same(now, name):
    assert_columns(now, name)
    then = pd.read_parquet(f"then/{name}.parquet")
    if "seeds" in then:  # the release gave every seed to a system that is fitted once
        assert now["seeds"].dropna().le(then["seeds"].dropna()).all()
        then = then.drop(columns="seeds")
    pd.testing.assert_frame_equal(now[list(then)], then, check_dtype=False, check_categorical=False)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["load_results", "gaps", "load_predictions", "leaderboard"])
def test_stored_systems_remedies_and_curves_give_what_they_gave(ranked, name):
    assert_same(getattr(chasm, name)(ranked), name)


@pytest.mark.parametrize(
    ("name", "redone"), [("systems", "prompt tune lora"), ("curves", "pretrained")]
)
def test_their_study_redoes_only_what_the_changelog_lists(ranked, name, redone):
    jobs = prepare([make_study(STUDIES[name] | {"experiment": name})])
    assert {u.encoder for job in jobs for u in job.pending()} - {"estimator"} == {*redone.split()}


@pytest.mark.parametrize("name", ["systems", "remedies"])
def test_with_the_old_defaults_it_finds_nothing_to_do_and_returns_the_same(
    ranked, monkeypatch, name
):
    monkeypatch.setitem(VERSIONS, "prompt", 1)
    monkeypatch.setattr(
        "chasm.systems.tuned_model.rate_for", lambda *_, lora: 3e-4 if lora else 2e-5
    )
    study = STUDIES[name] | {"experiment": name}
    pending = {unit.encoder for job in prepare([make_study(study)]) for unit in job.pending()}
    assert pending <= {"estimator"}  # whose key follows the version of scikit-learn
    assert_same(chasm.run(**study), name)


def test_their_folder_opens_whole(ranked, monkeypatch):
    assert_opens_whole(ranked, monkeypatch)
    assert {"leaderboard", "remedies", "curves"} <= {p.stem for p in ranked.glob("tables/*.tex")}


def test_the_other_columns(ranked, capsys):
    assert_same(chasm.make_folds("many.csv"), "make_folds")
    assert_columns(corpus := chasm.load_corpus("many.csv"), "load_corpus")
    assert corpus.index.name == "row"
    assert_columns(chasm.compare("results", "tiny", "tiny"), "compare")
    assert_columns(chasm.run("many.csv", model="svm", task="stance", out="new"), "probing")
    capsys.readouterr()
    assert main(["inspect", "many.csv", "--json"]) == 0
    keys = {"rows", "topics", "labels", "columns", "warnings", "near_copies"}
    assert keys <= json.loads(capsys.readouterr().out).keys()


def test_a_classifiers_names_and_columns():
    classifier = chasm.load_classifier(Path(__file__).with_name("classifier_1"))
    assert classifier.classes == ["con", "none", "pro"] and isinstance(classifier.card, str)
    assert list(inspect.signature(classifier.save).parameters) == ["folder"]
    assert list(inspect.signature(classifier.predict).parameters) == ["texts", "settings"]
    texts = pd.DataFrame({"text": [f"Hive {number}" for number in range(20)], "topic": "bees"})
    assert_columns(classifier.predict(texts), "predict")


@pytest.mark.parametrize("kind", ["svm", "probe", "pair", "tune", "lora", "prompt", "pooled"])
def test_each_kind_of_saved_classifier_predicts_what_it_did(ranked, kind):
    """`pooled` is the mean over the pieces of a model that has a pooling of its own."""
    with tarfile.open(Path(__file__).with_name("pinned_classifiers.tar.xz")) as archive:
        archive.extractall(filter="data")
    moved = {"probe": "tiny", "pair": "tiny", "prompt": "writer", "pooled": "pooled"}
    Path(moved.get(kind, "."), ".DS_Store").touch()
    then = pd.read_parquet(f"kept/{kind}.parquet")
    now = chasm.load_classifier(f"kept/{kind}", model=moved.get(kind)).predict(
        then[["text", "topic"]]
    )
    if kind == "svm":  # which gave 0 and 1 for probabilities that it did not have
        then[list(then.filter(like="p_"))] = float("nan")
    pd.testing.assert_frame_equal(now, then, check_dtype=False, atol=1e-4)


def test_a_sheet_that_was_drawn_by_an_earlier_release_is_still_read():
    posts = pd.DataFrame({"id": range(100, 120), "text": [f"Hive {n}" for n in range(20)]})
    posts = posts.assign(topic="bees", predicted=["pro", "con"] * 10)
    stamps = ["1 of 20 seed 0 #7be6e6", "2 of 20 seed 0 #a94645", "3 of 20 seed 0 #2f5013"]
    then = pd.DataFrame({"row": [18, 15, 8], "draw": stamps})
    assert_columns(now := chasm.draw_sample(posts, size=3), "draw_sample")
    assert now["row"].equals(then["row"]) and now["draw"].str[:-4].tolist() == stamps
    assert len(chasm.draw_sample(posts, size=5, labels=then.assign(label="pro"))) == 5
    assert_columns(chasm.estimate_shares(posts, then.assign(label="pro")), "estimate_shares")
