"""Inputs that once gave a wrong result without a word. All the texts are model-written."""

import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.dummy import DummyClassifier
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from transformers import AutoModelForSequenceClassification, AutoTokenizer, PreTrainedModel

import chasm
from chasm import InputError
from chasm.commands.cli import main
from chasm.results.conditions import open_results
from chasm.studies.curves_gains import breadth_table, curves_in
from fixtures.tiny import save_tiny
from fixtures.toy import hashed_words, hinted_table, one_hot, toy_table

QUICK = {"epochs": 1, "seed": 0}


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def rank(table, model, **settings):
    board = chasm.run(table, experiment="systems", model=model, seed=0, **settings)
    return board.dropna(subset="seeds")["cross"].item()


def ranked_score():
    return chasm.leaderboard("results").dropna(subset="seeds")["cross"].item()


def test_undoing_an_edit_of_a_predictions_file():
    table = toy_table()
    right = pd.DataFrame({"row": table.index, "predicted": table["label"]})
    for answers in (right, right.assign(predicted="pro"), right, right.assign(predicted="pro")):
        answers.to_csv("mine.csv", index=False)
        score = rank(table, "predictions:mine.csv")
        assert ranked_score() == score and (score == 100) == (answers is right)


def test_undoing_an_edit_of_an_estimator():
    good, bad = (make_pipeline(CountVectorizer(), c) for c in (MultinomialNB(), DummyClassifier()))
    scores = [rank(toy_table(), {"mine": estimator}) for estimator in (good, bad, good)]
    assert scores[0] == scores[2] == ranked_score() > scores[1] + 30


@pytest.mark.slow
@pytest.mark.parametrize("column", ["label", "text"])
def test_undoing_an_edit_of_the_corpus(column):
    table = toy_table()
    edited = table.assign(**{column: table[column].sample(frac=1, random_state=0).array})
    scores = [rank(each, "svm") for each in (table, edited, table)]
    assert scores[0] == scores[2] == ranked_score() > scores[1] + 30


@pytest.mark.slow
@pytest.mark.parametrize("stance_input", ["text", "pair"])
def test_a_function_is_known_by_all_its_vectors(stance_input):
    table, settings = hinted_table(right=1), {"task": "stance", "stance_input": stance_input}

    def edited(texts, spans):  # as before on every sixth text, which is all that a sample sees
        numbers = [int(re.search(r"text(\d+)", texts[i])[1]) for i, _, _ in spans]
        return one_hot(texts, spans) * (np.array(numbers)[:, None] % 6 == 0)

    edited.__name__ = one_hot.__name__
    run = [chasm.run(table, model=f, recipe="converged", **settings) for f in (one_hot, edited)]
    assert run[0]["cross"].item() == 100 and run[1]["cross"].item() < 60


@pytest.mark.parametrize("name", ["text", "tweet"])
def test_predictions_for_a_corpus_that_was_sorted_since(name):
    table = toy_table().rename(columns={"text": name})
    answers = table.assign(row=table.index, predicted=table["label"])
    answers[["row", name, "predicted"]].to_csv("mine.csv", index=False)
    assert rank(table, "predictions:mine.csv") == 100
    with pytest.raises(InputError, match="text is not that of their row"):
        rank(table.sort_values(name, ignore_index=True), "predictions:mine.csv")


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".jsonl"])
def test_a_predictions_file_without_its_column(suffix):
    table, path = toy_table().rename_axis("row").reset_index()[["row", "text"]], f"mine{suffix}"
    if suffix == ".jsonl":
        table.to_json(path, orient="records", lines=True)
    else:
        (table.to_csv if suffix == ".csv" else table.to_excel)(path, index=False)
    with pytest.raises(InputError, match="needs the column predicted"):
        rank(toy_table(), f"predictions:{path}")


def random_labels(table):
    return table.assign(label=np.random.default_rng(0).choice(["con", "pro"], len(table)))


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_a_classifiers_own_training_texts_are_marked_and_not_ranked(suffix):
    table = random_labels(toy_table()).rename_axis("id").reset_index()
    table.to_csv("corpus.csv", index=False)
    chasm.fit("corpus.csv", model="svm", out="kept")
    assert main(["predict", "kept", "corpus.csv", "--out", f"mine{suffix}"]) == 0
    with pytest.raises(InputError, match="trained on: 250"):
        rank("corpus.csv", f"predictions:mine{suffix}")
    mixed = chasm.load_classifier("kept").predict([table["text"][0].upper()[:-1], "A new text."])
    assert mixed["trained_on"].tolist() == [True, False]


def bags(texts, spans):
    return HashingVectorizer(n_features=256).transform([texts[i][a:b] for i, a, b in spans])


@pytest.mark.slow
def test_near_copies_give_the_curve_of_labels_no_gain():
    rng, rows = np.random.default_rng(0), []
    for topic in range(5):
        for _ in range(90):
            stem, label = " ".join(f"w{n}" for n in rng.integers(5000, size=12)), rng.integers(2)
            rows += [(f"{stem} end{n}", f"t{topic}", f"l{label}") for n in range(4)]
    table = pd.DataFrame(rows, columns=["text", "topic", "label"])
    points = chasm.run(table, experiment="curves", model=bags).set_index("target_labels")
    assert abs(points["gain"][20]) < 10 and points["fixed_low"][20] < 0


def topical(texts, spans):
    """A hint, which points another way in each topic, under noise."""
    found = []
    for i, _, _ in spans:
        number, hint = map(int, re.findall(r"\d+", texts[i]))
        way = 0.3 + np.random.default_rng(number % 12).normal(size=6)
        found.append((hint - 0.5) * way + np.random.default_rng([1, number]).normal(size=6))
    return np.array(found)


@pytest.fixture(scope="module")
def one_seed_each(tmp_path_factory):
    table, found = hinted_table(1200, right=1, topics=12, classes="ab"), []
    for seed in (0, 10, 20):
        out = tmp_path_factory.mktemp("curves")
        chasm.run(table, experiment="curves", model=topical, seed=seed, out=out)
        found.append(open_results(out))
    return found


@pytest.mark.slow
def test_with_one_seed_the_interval_of_a_curve_covers_other_draws(one_seed_each):
    rows = pd.concat(map(breadth_table, one_seed_each))
    mean = rows["difference"].mean()
    assert ((rows["fixed_low"] < mean) & (mean < rows["fixed_high"])).all()
    (curves,) = curves_in(one_seed_each[0])
    assert list(curves.points["topics"][2].complete["cross"]) == [0, 1, 2]


def test_both_doublings_start_from_one_train_set(one_seed_each):
    (curves,), (_, row) = curves_in(one_seed_each[0]), *breadth_table(one_seed_each[0]).iterrows()
    start, same, more = curves.start, curves.points["topics"][2], curves.points["topics"][4]
    assert 2 * start["n_train"] == same["n_train"] == more["n_train"] == 200
    f1 = {c: c.tallies["cross"].scores()[:, 0].mean() for c in (start, same, more)}
    assert row["topics"] == pytest.approx(f1[more] - f1[start])
    assert row["texts"] == pytest.approx(f1[same] - f1[start])


def test_fit_leaves_out_a_corpuss_own_test_set():
    table = toy_table().assign(set=np.resize(["train", "dev", "Test", "train", "train"], 250))
    table.loc[table["set"] == "Test", "text"] += " secret"
    rank(table, "svm")
    kept = chasm.fit(table, model="svm")
    assert "secret" not in kept.fitted.words and "200 texts" in kept.card
    assert "macro F1" in kept.card
    assert "secret" in chasm.fit(table, model="svm", with_test_set=True).fitted.words


@pytest.mark.parametrize("named", [False, True])
def test_prior_can_predict_a_class_of_the_held_out_topic(named):
    table = hinted_table(500, right=1, classes="ab")
    (held_out,) = chasm.fit(table, model=one_hot).record.training["dev_topics"]
    own = (table["topic"] == held_out) & (table.index % 2 == 0)
    table.loc[own, "label"], table.loc[own, "text"] = "c", table["text"].str[:-1] + "2"
    kept = chasm.fit(table, model=one_hot, remedy="prior", dev_topic=held_out if named else None)
    assert kept.predict(table)["predicted"].tolist() == table["label"].tolist()


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    """A tuned decoder, whose tokenizer puts nothing between the halves of a pair."""
    base, out = save_tiny("gpt2", tmp_path_factory.mktemp("base")), tmp_path_factory.mktemp("kept")
    chasm.fit(toy_table(), model=f"tune:{base}", out=out, **QUICK)
    return out


@pytest.mark.slow
@pytest.mark.parametrize("prefix", ["", "pair:", "tune:"])
def test_fit_does_not_save_over_its_own_model(tuned, prefix):
    shutil.copytree(tuned, "mine")
    Path("link").symlink_to("mine")
    before = {path.name: path.read_bytes() for path in Path("mine").iterdir()}
    with pytest.raises(InputError, match="would delete it"):
        chasm.fit(toy_table(), model=f"{prefix}mine", out="link")
    if prefix != "tune:":
        with pytest.raises(InputError, match="would delete it"):
            chasm.fit(toy_table(), model=f"{prefix}mine").save("mine")
    assert {path.name: path.read_bytes() for path in Path("mine").iterdir()} == before


def test_a_card_has_no_score_once_the_pair_column_is_edited(glove):
    table = toy_table().assign(claim=lambda t: t["label"].map({"pro": "hive", "con": "rail"}))
    settings = {"model": f"pair:{glove}", "pair_column": "claim"}
    rank(table, **settings)
    assert "macro F1" in chasm.fit(table, **settings).card
    assert "not measured" in chasm.fit(table.assign(claim="hive"), **settings).card


def test_a_model_that_was_tuned_on_the_texts_has_no_score(tuned, caplog):
    board = chasm.run(toy_table(), experiment="systems", model=[str(tuned), "svm"])
    card = chasm.fit(toy_table(), model=str(tuned)).card
    assert "macro F1" not in card and "tuned on these texts" in card
    assert board.dropna(subset="seeds")["model"].tolist() == ["svm"]
    assert "Not ranked, as it was tuned on the test texts" in caplog.text


def test_following_a_decoders_card_gives_its_probabilities(tuned):
    kept, new = chasm.load_classifier(tuned), {"topic": "bees", "text": "John praised the hive."}
    call = re.search(r"tokenizer\(topic \+ \"\\n\", text, .*max_length=(\d+),", kept.card)
    tokenizer = AutoTokenizer.from_pretrained(tuned)
    inputs = tokenizer("bees\n", new["text"], truncation="only_second", max_length=int(call[1]))
    model = AutoModelForSequenceClassification.from_pretrained(tuned)
    factor = float(re.search(r"multiplies its logits by (\S+)\.\n", kept.card)[1])
    theirs = (factor * model(torch.tensor([inputs["input_ids"]])).logits).softmax(1).detach()
    ours = kept.predict(pd.DataFrame([new]))[["p_con", "p_pro"]]
    np.testing.assert_allclose(ours, theirs, atol=1e-4)
    assert kept.card == (tuned / "README.md").read_text()


def test_only_a_models_own_files_count():
    model = save_tiny("bert", Path("model"))
    Path(model, "README.md").write_text("A model.")
    expected = chasm.fit(toy_table(), model=model, out="kept").predict(["A hive."])
    for name in (".DS_Store", "README.md", "scores.json", "train.py", "._model.safetensors"):
        Path(model, name).write_text("later")
    pd.testing.assert_frame_equal(chasm.load_classifier("kept").predict(["A hive."]), expected)
    save_tiny("bert", Path("model"), seed=1)
    with pytest.raises(InputError, match="revision differs"):
        chasm.load_classifier("kept")


def test_a_tokenizer_with_several_chat_templates_is_saved():
    tokenizer = AutoTokenizer.from_pretrained(model := save_tiny("llama", Path("model")))
    tokenizer.chat_template = {"default": "{{ messages[0].content }}", "tool_use": "tools"}
    tokenizer.save_pretrained(model)
    chasm.fit(toy_table(), model=f"tune:{model}", out="kept", **QUICK)
    assert chasm.load_classifier("kept").classes == ["con", "pro"]
    assert AutoTokenizer.from_pretrained("kept").chat_template == tokenizer.chat_template


def test_no_kernel_is_fetched_without_trust(monkeypatch):
    asked, real = [], PreTrainedModel.from_pretrained.__func__

    def spy(kind, *arguments, **options):
        asked.append(options.get("use_kernels"))
        return real(kind, *arguments, **options)

    model = save_tiny("bert", Path("model"), seed=41)  # of which no features are cached
    monkeypatch.setattr(PreTrainedModel, "from_pretrained", classmethod(spy))
    chasm.fit(toy_table(), model=f"tune:{model}", out="kept", **QUICK)
    chasm.load_classifier("kept")
    chasm.fit(toy_table(), model=model)
    assert asked == [False] * 3


def test_a_system_without_probabilities_is_given_none():
    table = toy_table()
    pd.DataFrame({"row": table.index, "predicted": table["label"]}).to_csv("mine.csv", index=False)
    chasm.run(table, experiment="systems", model=["predictions:mine.csv", "svm", hashed_words])
    stored = chasm.load_predictions("results", encoder="predictions")
    assert stored[["p_con", "p_pro"]].isna().all(axis=None)
    kept = chasm.fit(table, model="svm").predict(table)
    for rows in (chasm.load_predictions("results", encoder="svm"), kept):
        assert rows["p_pro"].between(0, 1, inclusive="neither").all()
        assert ((rows["p_pro"] > 0.5) == (rows["predicted"] == "pro")).all()


def test_tables_show_the_function_that_was_run_last():
    def blind(texts, spans):
        return 0 * one_hot(texts, spans)

    blind.__name__, table = "one_hot", hinted_table(300, right=1)
    for function in (one_hot, blind, one_hot):
        score = chasm.run(table, model=function, task="stance")["cross"].item()
        (shown,) = open_results("results")
        assert shown.tallies["cross"].scores()[0, 0] == score
        assert (score == 100) == (function is one_hot)


def test_a_leak_is_marked_in_probing_and_refused_in_remedies(tuned):
    assert chasm.run(toy_table(), model=str(tuned), task="stance")["leaked"].item()
    with pytest.raises(InputError, match="was tuned on these texts"):
        chasm.run(toy_table(), model=str(tuned), experiment="remedies")


def test_saving_leaves_an_editors_backup_alone():
    Path("kept/old~").mkdir(parents=True)
    Path("kept/thesis.tex~").write_text("mine")
    for _ in range(2):
        chasm.fit(toy_table(), model="svm", out="kept")
    assert Path("kept/thesis.tex~").read_text() == "mine" and Path("kept/old~").is_dir()


def test_a_card_quotes_the_default_folds_of_four_topics():
    table = random_labels(toy_table().query("topic != 'bees'"))
    usual, other = rank(table, "svm"), rank(table, "svm", folds=3)
    assert usual != other and chasm.fit(table, model="svm").record.score["cross"] == usual


def test_empty_probabilities_count_as_none():
    table = toy_table()
    answers = pd.DataFrame({"row": table.index, "predicted": table["label"]})
    answers.assign(p_con=np.nan, p_pro=np.nan).to_csv("mine.csv", index=False)
    assert rank(table, "predictions:mine.csv") == 100
