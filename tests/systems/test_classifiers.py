"""A fitted classifier is saved, loaded and given new files, as a user would."""

import json
import shutil
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

import chasm
from chasm.commands.cli import main
from chasm.probes.remedies import REMEDIES
from chasm.systems.svm import fit_svm
from fixtures.tiny import save_tiny
from fixtures.toy import hashed_words, noisy_table, toy_table

SAVED = Path(__file__).parents[1] / "classifier_1"
NEW = toy_table().sample(frac=1, random_state=0).drop(columns="label")
IN_A_NEW_PROCESS = """
import sys, chasm
for folder in sys.argv[2:]:
    chasm.load_classifier(folder).predict(sys.argv[1]).to_parquet(f"{folder}.parquet")
"""


@pytest.fixture(scope="module")
def kinds(tmp_path_factory, glove):
    """A saved classifier of each kind, and what it predicted before it was saved."""
    root = tmp_path_factory.mktemp("classifiers")
    bert, gpt2 = (save_tiny(name, root / name) for name in ("bert", "gpt2"))
    tuning = {"epochs": 2, "learning_rate": 1e-3, "max_pieces": 16}
    systems = {name: {"model": bert, "remedy": name} for name in REMEDIES} | {
        "pair": {"model": f"pair:{bert}", "layer": 1},
        "glove": {"model": glove},
        "svm": {"model": "svm"},
        "tune": {"model": f"tune:{bert}", "epochs": 2, "learning_rate": 1e-3},
        "lora": {"model": f"lora:{gpt2}", **tuning},
        "prompt": {"model": f"prompt:{gpt2}", "prompt": "{topic}: {text}", "shots": 1},
    }
    NEW.to_csv(root / "new.csv", index=False)
    fitted = {name: chasm.fit(noisy_table(), out=root / name, **s) for name, s in systems.items()}
    return root, {name: each.predict(root / "new.csv") for name, each in fitted.items()}


@pytest.mark.slow
def test_each_kind_predicts_the_same_in_a_new_process(kinds):
    root, before = kinds
    folders = [root / name for name in before]
    subprocess.run([sys.executable, "-c", IN_A_NEW_PROCESS, root / "new.csv", *folders], check=True)
    for name, expected in before.items():
        assert list(expected)[:6] == ["text", "topic", "predicted", "p_con", "p_none", "p_pro"]
        assert expected["p_pro"].nunique() > 1
        pd.testing.assert_frame_equal(pd.read_parquet(root / f"{name}.parquet"), expected, obj=name)
    assert len({before[name]["p_pro"].sum() for name in REMEDIES}) == len(REMEDIES)
    suffixes = {path.suffix for folder in folders for path in folder.iterdir()}
    assert suffixes == {".json", ".safetensors", ".md"}


@pytest.mark.slow
def test_a_tuned_one_loads_in_transformers(kinds):
    root, before = kinds
    model = AutoModelForSequenceClassification.from_pretrained(root / "tune")
    pairs = NEW["topic"].tolist(), NEW["text"].tolist()
    inputs = AutoTokenizer.from_pretrained(root / "tune")(*pairs, padding=True, return_tensors="pt")
    with torch.no_grad():
        sharpness = chasm.load_classifier(root / "tune").record.sharpness
        found = (sharpness * model(**inputs).logits).softmax(dim=1)
    names = [f"p_{model.config.id2label[number]}" for number in range(3)]
    assert np.allclose(found, before["tune"][names], atol=1e-5)


def test_the_svm_is_scikit_learns(kinds):
    learnt = noisy_table().query("set != 'test'")
    plain = fit_svm(learnt["text"], learnt["label"].to_numpy())
    assert kinds[1]["svm"]["predicted"].tolist() == plain.predict(NEW["text"]).tolist()


def test_slices_change_nothing(kinds, monkeypatch):
    monkeypatch.setattr("chasm.encoders.batches.AT_ONCE", 100)
    root, before = kinds
    for name in ("centre", "coral", "prior", "tune"):
        found = chasm.load_classifier(root / name).predict(NEW)
        assert np.allclose(found["p_pro"], before[name]["p_pro"], atol=1e-3)


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    out = tmp_path_factory.mktemp("measured")
    table = noisy_table()
    return chasm.run(table, model=hashed_words, experiment="remedies", seed=0, out=out), out


@pytest.mark.slow
@pytest.mark.parametrize("remedy", REMEDIES)
def test_before_its_refit_a_probe_is_that_folds_unit(measured, remedy):
    corpus = chasm.load_corpus(noisy_table())
    roles = chasm.make_folds(noisy_table()).query("setup == 'cross' and fold == 1")
    known, dev = (roles.query(own)["row"] for own in ("role != 'test'", "role == 'dev'"))
    settings = {"model": hashed_words, "remedy": remedy, "dev_topic": set(corpus["topic"][dev])}
    settings["with_test_set"] = True
    unit = chasm.load_predictions(measured[1], remedy=remedy, setup="cross", fold=1)
    for refit, within in ((False, 1e-5), (True, 1e-3)):
        kept = chasm.fit(corpus.loc[sorted(known)], refit=refit, **settings)
        found = kept.predict(corpus.loc[unit["row"]])
        columns = [f"p_{label}" for label in kept.classes]
        scaled = unit[columns].to_numpy(float) ** kept.record.sharpness
        same = np.allclose(found[columns], scaled / scaled.sum(axis=1, keepdims=True), atol=within)
        assert same != refit
        assert refit or found["predicted"].tolist() == unit["predicted"].tolist()


def test_the_card_quotes_only_the_same_systems_score(measured, caplog):
    summary, out = measured
    settings = {"model": hashed_words, "results": out}
    card = chasm.fit(noisy_table(), remedy="erase", **settings).card
    assert f"macro F1 {summary.set_index('remedy')['cross']['erase']:.1f}" in card
    assert "200 texts on 5 topics" in card and "con, none, pro" in card
    for table, more in [(toy_table(), {}), (noisy_table(), {"stance_input": "pair"})]:
        assert "not measured" in chasm.fit(table, **settings, **more).card
    assert "has no score of this system" in caplog.text


def test_the_committed_classifier_keeps_opening():
    """Never change `classifier_1`. It is a probe of BERT-tiny with `prior`, fitted on toy.py."""
    expected = pd.read_csv(SAVED.with_suffix(".csv"))
    found = chasm.load_classifier(SAVED).predict(expected[["text", "topic"]])
    pd.testing.assert_frame_equal(found, expected, atol=1e-3)


@pytest.mark.parametrize("name", ["classifier.json", "weights.safetensors", "vocabulary.json"])
@pytest.mark.parametrize("damage", ["cut", "changed", "gone"])
def test_a_damaged_folder_is_refused(kinds, tmp_path, name, damage):
    path = shutil.copytree(kinds[0] / "svm", tmp_path / "svm") / name
    data = path.read_bytes()
    path.write_bytes(data[:-9] if damage == "cut" else data.replace(b"e", b"a", 1))
    if damage == "gone":
        path.unlink()
    with pytest.raises(chasm.InputError, match=name):
        chasm.load_classifier(path.parent)


def test_a_later_folder_is_refused(kinds, tmp_path, capsys):
    path = shutil.copytree(kinds[0] / "svm", tmp_path / "svm") / "classifier.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 3}))
    assert main(["predict", str(path.parent), str(kinds[0] / "new.csv")]) == 2
    assert "from a later release. Upgrade chasm" in capsys.readouterr().err


def test_a_model_that_moved_or_changed(tmp_path):
    before = chasm.fit(toy_table(), model=save_tiny("bert", tmp_path / "a"), out=tmp_path / "mine")
    expected = before.predict(NEW[:5])
    (tmp_path / "a").rename(tmp_path / "b")
    with pytest.raises(chasm.InputError, match="needs the model .* new place with --model"):
        chasm.load_classifier(tmp_path / "mine")
    for named in (tmp_path / "b", f"pair:{tmp_path / 'b'}"):
        moved = chasm.load_classifier(tmp_path / "mine", model=named)
        assert moved.predict(NEW[:5]).equals(expected)
    save_tiny("bert", tmp_path / "a", seed=1)
    with pytest.raises(chasm.InputError, match="its revision differs"):
        chasm.load_classifier(tmp_path / "mine")


def test_saving_replaces_a_classifier_and_nothing_else(kinds, tmp_path):
    folder = shutil.copytree(kinds[0] / "tune", tmp_path / "mine")
    svm = chasm.load_classifier(kinds[0] / "svm")
    assert not (svm.save(folder) / "model.safetensors").exists()
    (folder / "notes.txt").write_text("mine")
    with pytest.raises(chasm.InputError, match="holds other files: notes.txt"):
        svm.save(folder)
    assert chasm.load_classifier(folder).classes == svm.classes


@pytest.mark.parametrize(
    "settings, message",
    [
        ({"task": "ner"}, "ner is a token task"),
        ({"model": ["svm", "glove"]}, "has one model"),
        ({"model": "svm", "remedy": "centre"}, "takes no remedy"),
        ({"remedy": "center"}, "Did you mean 'centre'"),
        ({"test_topic": "bees"}, "fit does not take test_topic"),
        ({"dev_topic": "beez"}, "Did you mean 'bees'"),
        ({"dev_topic": set(toy_table()["topic"])}, "No text is left to train on"),
        ({"model": fit_svm(["aa", "bb"], [0, 1])}, "LinearSVC cannot be saved"),
        ({}, "hashed_words cannot be saved"),
    ],
)
def test_what_fit_refuses(tmp_path, settings, message):
    with pytest.raises(chasm.InputError, match=message):
        chasm.fit(toy_table(), **{"model": hashed_words} | settings, out=tmp_path / "mine")
    assert not (tmp_path / "mine").exists()


@pytest.mark.parametrize("topics", [1, 2])
def test_a_corpus_too_small_to_fold_can_be_fitted(topics):
    table = toy_table()[: 40 if topics == 1 else 85]
    assert f"{len(table)} texts" in chasm.fit(table, model=hashed_words, remedy="prior").card


def test_the_column_that_a_classifier_needs(kinds, glove):
    for name in ("centre", "pair", "tune", "prompt"):
        with pytest.raises(chasm.InputError, match="has no topic column.*--topic-column"):
            chasm.load_classifier(kinds[0] / name).predict(NEW[["text"]])
    table = toy_table().rename(columns={"text": "body"}).assign(claim="a hive")
    paired = chasm.fit(table, model=f"pair:{glove}", text_column="body", pair_column="claim")
    with pytest.raises(chasm.InputError, match="has no pair column 'claim'"):
        paired.predict(NEW)
    expected = paired.predict(table[["body", "claim"]])["p_pro"]
    renamed = table.rename(columns={"body": "tweet", "claim": "x"})
    assert paired.predict(renamed, pair_column="x")["p_pro"].equals(expected)


def test_a_remedy_with_too_few_texts(kinds, caplog):
    centred = chasm.load_classifier(kinds[0] / "centre")
    with pytest.raises(chasm.InputError, match="needs 20 texts or more"):
        centred.predict(NEW[:3])
    assert centred.predict(NEW[:30])["predicted"].notna().all()
    assert "has under 20 texts: 30" in caplog.text


AWKWARD = pd.DataFrame(
    {
        "ID": ["007", "12345678901234567890", "3", "4"],
        "Tweet": ['=1+1, "praised"', "", "John blamed\nthe café", "NA"],
        "label": ["", "x", "", ""],
        "Stance": "?",
    }
)
WRITE = {
    "csv": lambda table, path: table.to_csv(path, index=False, sep=";", encoding="cp1252"),
    "tsv.gz": lambda table, path: table.to_csv(path, index=False, sep="\t"),
    "jsonl": lambda table, path: table.to_json(path, orient="records", lines=True),
    "parquet": lambda table, path: table.to_parquet(path),
    "xlsx": lambda table, path: table.to_excel(path, index=False),
}


@pytest.mark.parametrize("suffix", WRITE)
def test_a_file_comes_back_whole_in_every_format(kinds, tmp_path, suffix, capsys):
    source, out = tmp_path / f"new.{suffix}", tmp_path / f"out.{suffix.removesuffix('.gz')}"
    WRITE[suffix](AWKWARD, source)
    assert main(["predict", str(kinds[0] / "svm"), str(source), "--out", str(out)]) == 0
    assert "Rows with no text, which get no label: 1" in capsys.readouterr().err
    again = chasm.load_classifier(kinds[0] / "svm").predict(out).astype(object).fillna("")
    assert list(again)[:5] == [*AWKWARD, "predicted (source)"]
    assert again[list(AWKWARD)].to_numpy().tolist() == AWKWARD.to_numpy().tolist()
    assert again["predicted (source)"].tolist()[:3] == ["pro", "", "con"]


def test_lines_tagged_words_and_a_folder_of_topics(kinds, tmp_path):
    root, before = kinds
    for topic, own in NEW.groupby("topic"):
        (tmp_path / f"{topic}.txt").write_text("\n".join(own["text"]))
    found = chasm.load_classifier(root / "pair").predict(tmp_path)
    expected = before["pair"].sort_values("topic", kind="stable")
    assert found["(part)"].tolist() == expected["topic"].tolist()
    assert np.allclose(found["p_pro"], expected["p_pro"], atol=1e-3)

    svm = chasm.load_classifier(root / "svm")
    assert len(svm.predict(tmp_path / "bees.txt")) == 40
    (tmp_path / "words.conll").write_text("John B-PER\npraised O\n\nSusan B-PER\nblamed O\n")
    assert svm.predict(tmp_path / "words.conll")["predicted"].tolist() == ["pro", "con"]


def test_a_table_keeps_its_index_and_types_and_is_not_changed(kinds):
    svm = chasm.load_classifier(kinds[0] / "svm")
    mine = NEW.assign(number=1.5).set_axis(NEW["topic"].rename("where"))
    copy, found = mine.copy(), svm.predict(mine)
    assert mine.equals(copy) and found[list(mine)].equals(mine)
    assert svm.predict(mine["text"])["predicted"].equals(found["predicted"])
    assert [*svm.predict(mine[:0]), "trained_on"] == list(found)
    with pytest.raises(chasm.InputError, match="put a single text in a list"):
        svm.predict("John praised the hive. " * 40)


def test_the_commands_never_overwrite_the_input(toy_csv, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["fit", "--corpus", str(toy_csv), "--model", "svm", "--epochs", "2"]) == 0
    said = capsys.readouterr()
    assert "Saved the classifier in classifier" in said.out and "--epochs has no effect" in said.err
    Path("in").mkdir()
    before = Path(shutil.copy(toy_csv, "in/new.csv")).read_bytes()
    Path("soft.csv").symlink_to("in/new.csv")
    Path("hard.csv").hardlink_to("in/new.csv")
    for source in ("in", "in/new.csv"):
        for out in ("in/../in/new.csv", "soft.csv", "hard.csv"):
            assert main(["predict", "classifier", source, "--out", out]) == 2
            assert "is the input" in capsys.readouterr().err
    assert main(["predict", "classifier", "in/new.csv"]) == 0
    assert capsys.readouterr().out.startswith("text,topic,label,predicted,p_con,p_pro")
    assert Path("in/new.csv").read_bytes() == before


@pytest.mark.slow
@pytest.mark.parametrize("remedy", ["centre", "coral"])
def test_the_features_are_never_all_in_memory(remedy):
    vectors = np.random.default_rng(0).normal(size=(100, 512)).astype(np.float32)

    def wide(texts, spans):
        return vectors[[len(texts[i]) for i, _, _ in spans]]

    classifier = chasm.fit(toy_table(), model=wide, remedy=remedy)
    many = NEW.sample(80_000, replace=True, random_state=0).assign(topic="one")
    tracemalloc.start()
    try:
        assert classifier.predict(many)["predicted"].notna().all()
        assert tracemalloc.get_traced_memory()[1] < len(many) * 512 * 4 / 2
    finally:
        tracemalloc.stop()
