"""Defaults follow the corpus: its language, its groups and its pairs."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import chasm
from chasm.commands.cli import main
from chasm.commands.endings import ending
from chasm.results.conditions import open_results
from chasm.runs.design import Design
from chasm.runs.settings import make_study
from examples import authored_posts
from fixtures.languages import foreign_table
from fixtures.processes import in_this_process
from fixtures.tiny import BERT_TINY
from fixtures.toy import hashed_words, hinted_table, toy_table


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def design(table, **settings):
    return Design(make_study({"corpus": table, **settings}))


def answer(experiment="probing"):
    return " ".join(ending([experiment], open_results("results")).answer)


def test_the_language_picks_the_models():
    english = toy_table()
    for table in (
        foreign_table("zh"),
        foreign_table("es"),
        pd.concat([english, foreign_table("es")]),
    ):
        assert "multilingual" in design(table).study.models[0]
        assert design(table, model="svm").study.models == ("svm",)
    for table in (english, hinted_table(), pd.concat([english, foreign_table("es")[:5]])):
        assert design(table).study.models[0].endswith("all-MiniLM-L6-v2")


def test_a_model_that_cannot_read_the_texts_gets_no_verdict():
    table = foreign_table("zh")
    chasm.run(table, model=BERT_TINY)
    assert "no verdict" in answer() and "cannot read" in answer() and "Why" not in answer()
    board = chasm.run(table, model=[BERT_TINY, "svm"], experiment="systems")
    assert "svm" in set(board["model"]) and BERT_TINY not in set(board["model"])
    with pytest.raises(chasm.InputError, match="cannot read these texts.*mMiniLM"):
        chasm.fit(table, model=BERT_TINY)


def test_the_svm_and_the_word_counts_read_characters_where_there_are_no_spaces():
    table = foreign_table("zh")
    assert chasm.run(table, model="svm")["cross"].item() == 100
    chasm.fit(table, model="svm", out="kept")
    labelled = chasm.load_classifier("kept").predict(["大家都反对修桥", "大家都支持修桥"])
    assert labelled["predicted"].tolist() == ["con", "pro"]
    assert json.loads(Path("kept/classifier.json").read_bytes())["format"] == 2
    words = chasm.log_odds(table["text"], table["topic"]).set_index("word")
    assert words["topic"]["渡轮"] == "渡轮" and words.index.str.len().max() == 3


@pytest.mark.slow
@pytest.mark.parametrize("language", ["zh", "es"])
def test_another_language_goes_the_whole_way_with_no_model_flag(language, capsys, monkeypatch):
    monkeypatch.setattr("chasm.commands.running.run_calls", in_this_process)

    def said(*words):
        assert main([*words, "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    foreign_table(language).to_csv("corpus.csv", index=False)
    first = said("run", "corpus.csv")
    assert "--model names others" in " ".join(first["answer"]) and first["summary"][0]["cross"] > 90
    board = pd.DataFrame(said(*first["next"].split()[1:])["summary"]).dropna(subset="input")
    assert board["model"].str.contains("svm|multilingual|mDeBERTa").tolist() == [True] * 3
    assert board["cross"].min() > 80
    command = said("fit", "corpus.csv")["next"].replace("NEW_FILE", "corpus.csv")
    assert main(command.split()[1:]) == 0
    assert pd.read_csv("labelled.csv").eval("label == predicted").mean() > 0.9


def shows_a_gap(table, out, **settings):
    return chasm.run(table, model="svm", seed=0, out=out, **settings)["fixed_high"].item() < 0


def test_remembered_authors_are_no_topic_gap():
    posts = authored_posts(seed=0)
    assert shows_a_gap(posts, "apart", group_column="none") and not shows_a_gap(posts, "results")
    assert "'author'" in answer() and "--group-column none" in answer()
    assert chasm.make_folds(posts).equals(chasm.make_folds(posts, group_column="author"))


@pytest.mark.slow
def test_in_a_simulation_authors_make_no_gap_and_other_columns_hide_none():
    false = [shows_a_gap(authored_posts(seed), f"a{seed}") for seed in range(40)]
    real = [shows_a_gap(authored_posts(seed, False, True), f"b{seed}") for seed in range(10)]
    assert np.mean(false) <= 0.1 and all(real)


def test_only_a_column_that_nests_in_the_topics_and_tells_the_label_is_a_group():
    posts = authored_posts(seed=0)
    for table in (
        authored_posts(seed=0, of_author=False, of_topic=True),
        posts.assign(author=posts["label"] + (posts.index % 3).astype(str)),
        posts.assign(label=[*"abcd"] * 160).assign(author=lambda t: t["topic"] + t["label"]),
        posts.assign(author=[[name, "x"] for name in posts["author"]]),
    ):
        assert "group" not in design(table).corpus.rows
    assert "group" not in design(posts, recipe="released").corpus.rows
    assert "group" in design(posts.rename(columns={"label": "side"}), task="side").corpus.rows


def test_the_guess_from_a_groups_other_texts_agrees_with_a_plain_loop():
    from chasm.data.groups import giveaway

    def credit(among, label):
        counts = among.value_counts()
        return (counts.get(label, 0) == counts.max()) / (counts == counts.max()).sum()

    rng = np.random.default_rng(0)
    groups, labels = (pd.Series(rng.integers(n, size=200)) for n in (60, 3))
    gains = [
        credit(others, labels[i]) - credit(labels[groups % 4 == groups[i] % 4], labels[i])
        for i in labels.index
        if len(others := labels[groups == groups[i]].drop(i))
    ]
    assert giveaway(groups, groups % 4, labels) == pytest.approx(100 * sum(gains) / 200)


def pairs(first="premise", second="hypothesis"):
    "Only the first text tells the label."
    toy = toy_table()
    own = {first: toy["text"], second: [f"It is case {n}." for n in toy.index]}
    return pd.DataFrame(own | {"label": toy["label"], "genre": toy["topic"]})


@pytest.mark.parametrize(
    "table, settings",
    [
        (pairs(), {}),
        (pairs("Sentence1", "Sentence2"), {}),
        (pairs(), {"text_column": "hypothesis"}),
        (pairs("claim", "text"), {"pair_column": "claim"}),
    ],
)
def test_every_system_reads_a_pair_as_a_pair(table, settings, glove, caplog):
    estimator = make_pipeline(TfidfVectorizer(), LogisticRegression())
    models = ["svm", estimator, hashed_words]
    board = chasm.run(table, experiment="systems", model=models, seed=0, **settings)
    assert board["input"].dropna().tolist() == ["pair"] * 3 and "no effect" not in caplog.text
    assert board.query("kind in ['svm', 'estimator']")["cross"].min() > 90
    assert ("--pair-column none" in answer("systems")) == ("pair_column" not in settings)
    chasm.fit(table, model="svm", out="kept", **settings)
    assert chasm.load_classifier("kept").predict(table).eval("predicted == label").all()


def test_one_flag_reads_the_text_alone():
    assert chasm.run(pairs(), model="svm")["cross"].item() > 90
    for flag in ({"pair_column": "none"}, {"stance_input": "text"}):
        assert chasm.run(pairs(), model="svm", **flag)["cross"].item() < 65
    assert "pair" in chasm.draw_sample(pairs(), 3)
