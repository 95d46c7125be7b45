"""Ranking systems: the user's own, prompted and tuned ones, on the same folds."""

import io
import json
import re

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.compose import make_column_transformer
from sklearn.ensemble import BaggingClassifier, RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer
from sklearn.metrics import f1_score
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from transformers import AutoModelForSequenceClassification, AutoTokenizer

import chasm
from chasm import InputError, RunError
from chasm.calls.jobs import prepare
from chasm.commands.cli import main, make_parser
from chasm.outputs.overview import note_table
from chasm.results.conditions import open_results
from chasm.runs.settings import make_study
from chasm.studies.systems_findings import rank_findings
from chasm.studies.systems_mistakes import prompt_table
from chasm.systems import likelihoods
from fixtures.findings import verdicts
from fixtures.language_models import tiny_language_model
from fixtures.processes import units
from fixtures.tiny import save_tiny
from fixtures.toy import hashed_words, noisy_table, toy_table

QUICK = {"epochs": 1, "learning_rate": 1e-2, "seed": 0}
TEMPLATE = "{topic}: {text}"


def corpus():
    table = noisy_table().drop(columns="set")
    return table.assign(id=[f"{number:04}" for number in range(len(table))])


def rank(table, out, model, **settings):
    return chasm.run(table, experiment="systems", model=model, out=out, **settings).set_index(
        "model"
    )


def forest(seed=None):
    return make_pipeline(CountVectorizer(), RandomForestClassifier(3, random_state=seed))


def keys(table, model, **settings):
    study = make_study({"corpus": table, "experiment": "systems", "model": model, **settings})
    (job,) = prepare([study], where="nowhere")
    return {job.run.key(unit) for unit in job.units if unit.encoder == job.run.kind}


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    save_tiny("bert", folder := tmp_path_factory.mktemp("models") / "bert")
    return str(folder)


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    tiny_language_model("llama", folder := tmp_path_factory.mktemp("models") / "llama", limit=512)
    return str(folder)


@pytest.fixture(scope="module")
def plain_loop():
    """The predictions of a forest in a loop of the user's own."""
    texts, parts = chasm.load_corpus(corpus()), []
    for (setup, fold), own in chasm.make_folds(corpus()).groupby(["setup", "fold"]):
        train, test = (texts.loc[own["row"][own["role"] == role]] for role in ("train", "test"))
        for seed in (0, 1):
            fitted = forest(seed).fit(train["text"], train["label"])
            made = test[["id", "label", "topic"]].assign(predicted=fitted.predict(test["text"]))
            made[[f"p_{label}" for label in fitted.classes_]] = fitted.predict_proba(test["text"])
            parts.append(made.assign(setup=setup, fold=fold, seed=seed))
    return pd.concat(parts).reset_index()


def macro_f1(lines):
    seeds = (own for _, own in lines.groupby("seed"))
    return np.mean([100 * f1_score(s["label"], s["predicted"], average="macro") for s in seeds])


def test_an_estimator_and_a_file_score_what_a_plain_loop_does(tmp_path, plain_loop):
    plain_loop.drop(columns="row").to_csv(path := tmp_path / "loop.csv", index=False)
    systems = {"Forest": forest(), "Loop": f"predictions:{path}"}
    board = rank(corpus(), tmp_path, systems, seed=[0, 1])
    for setup, lines in plain_loop.groupby("setup"):
        assert board.loc[list(systems), setup].tolist() == pytest.approx(
            [macro_f1(lines)] * 2, abs=1e-9
        )
    assert board["gap"]["Forest"] == board["cross"]["Forest"] - board["in"]["Forest"] != 0
    pd.testing.assert_frame_equal(board, chasm.leaderboard(tmp_path).set_index("model"))

    order, columns = ["setup", "seed", "row"], ["id", "predicted", "p_con", "p_none", "p_pro"]
    expected = plain_loop.set_index(order).sort_index()[columns]
    for name in systems:
        stored = chasm.load_predictions(tmp_path, model=name)
        stored = stored.set_index(order).sort_index()[columns]
        pd.testing.assert_frame_equal(stored, expected, check_dtype=False, check_index_type=False)


def test_the_intervals_are_a_plain_jackknife_of_each_score_and_difference(tmp_path, plain_loop):
    from scipy.stats import t

    mine = plain_loop.query("setup == 'cross'")
    better = mine.query("seed == 0").assign(seed=7)
    better["predicted"] = better["label"].where(better["row"] % 9 > 0, "pro")
    for name, lines in {"mine": mine, "better": better}.items():
        lines[["row", "seed", "predicted"]].to_csv(tmp_path / f"{name}.csv")
    files = {name: f"predictions:{tmp_path / name}.csv" for name in ("mine", "better")}
    board = rank(corpus(), tmp_path, files)

    def margin(score):
        deleted = [score(topic) for topic in mine["topic"].unique()]
        by_seed = [macro_f1(own) for _, own in mine.groupby("seed")]
        return t.ppf(0.975, 4) * np.sqrt(2 * 4 * np.var(deleted) + np.var(by_seed, ddof=1) / 2)

    def without(lines, topic):
        return macro_f1(lines[lines["topic"] != topic])

    row = board.loc["mine"]
    assert board.index[0] == "better" and board["in"][["mine", "better"]].isna().all()
    assert row["high"] - row["cross"] == pytest.approx(margin(lambda x: without(mine, x)))
    assert row["behind"] == pytest.approx(macro_f1(mine) - macro_f1(better))
    paired = margin(lambda x: without(mine, x) - without(better, x))
    assert row["behind"] - row["behind_low"] == pytest.approx(paired)
    assert board["cross"]["chance"] == pytest.approx(100 / 3)

    blocks = open_results(tmp_path).conditions[0].instances.set_index("row")["block"]
    deleted = [
        macro_f1(mine[blocks[mine["row"]].to_numpy() != block])
        - macro_f1(better[blocks[better["row"]].to_numpy() != block])
        for block in range(20)
    ]
    seeds = np.var([macro_f1(own) for _, own in mine.groupby("seed")], ddof=1) / 2
    fixed = t.ppf(0.975, 19) * np.sqrt(2 * 19 * np.var(deleted) + seeds)
    assert row["behind_fixed_high"] - row["behind"] == pytest.approx(fixed)
    assert row["fixed_low"] < row["cross"] < row["fixed_high"]


@pytest.mark.parametrize("split", [{}, {"test_topic": "bees"}], ids=["folds", "named"])
def test_the_baselines_are_plain_counts_scored_fold_by_fold(tmp_path, split):
    table = corpus()
    table["label"] = table["label"].mask((table["topic"] == "bees") & (table.index % 2 > 0), "pro")
    board = rank(table, tmp_path, "svm", seed=0, **split)
    folds = chasm.make_folds(table, **split).join(table[["topic", "label"]], on="row")
    for setup, own in folds.groupby("setup"):
        scores = {"majority class": [], "topic alone": []}
        for _, fold in own.groupby("fold"):
            train, test = (fold[fold["role"] == role] for role in ("train", "test"))
            usual = train["label"].mode()[0]
            by_topic = train.groupby("topic")["label"].agg(lambda labels: labels.mode()[0])
            guesses = [[usual] * len(test), test["topic"].map(by_topic).fillna(usual)]
            for found, guess in zip(scores.values(), guesses, strict=True):
                found.append(100 * f1_score(test["label"], guess, average="macro"))
        assert board[setup][list(scores)].tolist() == pytest.approx(
            [np.mean(each) for each in scores.values()]
        )


@pytest.mark.slow
def test_the_answer_says_who_cannot_be_told_from_the_leader(tmp_path):
    """From files that have no In-Topic setup."""
    table, other = corpus(), {"pro": "con", "con": "none", "none": "pro"}
    wrong = {
        "Best": table.index % 25 == 0,
        "Near": table.index % 23 == 1,
        "Patchy": (table.index % 25 == 0) | (table["topic"] == "bees"),
        "Poor": table.index % 5 < 2,
        "Guess": table.index % 3 > 0,
    }
    for name, rows in wrong.items():
        predicted = table["label"].mask(rows, table["label"].map(other))
        table[["id"]].assign(predicted=predicted).to_csv(tmp_path / f"{name}.csv")
    files = {name: f"predictions:{tmp_path / name}.csv" for name in wrong}
    board = rank(table, out := tmp_path / "out", files)
    assert list(board.query("at_chance").index) == ["Guess"] and board["input"].isna().all()

    expected = {"Best": "best", "Near": "may lead", "Patchy": "behind here", "Poor": "behind"}
    assert verdicts(rank_findings(open_results(out))) == expected | {"Guess": "behind"}
    chasm.report(out)
    notes = pd.read_csv(out / "tables/leaderboard.csv", index_col="system")["note"].fillna("")
    assert notes[list(wrong)].tolist() == [
        "leads",
        "may lead",
        "behind here",
        "behind",
        "at chance",
    ]
    assert r"$-$0.5 $\pm$ 6.3 ($\pm$ 2.0)" in (out / "tables/leaderboard.tex").read_text()
    assert "jackknife" in (out / "methods/methods.txt").read_text()


@pytest.mark.slow
def test_an_undertrained_tuning_is_marked_and_its_command_runs_it_again(tmp_path, bert, caplog):
    corpus()[::2].to_csv(path := tmp_path / "corpus.csv", index=False)
    settings = {"epochs": 1, "learning_rate": 1e-7, "seed": 0, "stance_input": "text"}
    board = rank(path, tmp_path / "out", ["svm", f"tune:{bert}"], **settings)
    assert list(board.query("undertrained").index) == [f"tune:{bert}"]
    assert verdicts(rank_findings(open_results(tmp_path / "out")))[f"tune:{bert}"] == "undertrained"
    assert f"--model tune:{bert} --experiment systems" in caplog.text
    assert "--epochs 2" in caplog.text and "--stance-input text" in caplog.text


@pytest.mark.parametrize(
    "model, used, idle",
    [
        (
            "prompt:LLAMA",
            {"shots": 1, "prompt": TEMPLATE, "label_word": "pro=praised", "precision": "bfloat16"},
            {"epochs": 1},
        ),
        ("lora:BERT", QUICK | {"batch_size": 4, "max_pieces": 32, "save_weights": True}, {}),
        ("tune:BERT", {"stance_input": "pair", "precision": "bfloat16"}, {"shots": 1}),
        ("pair:BERT", {"layer": 1, "precision": "bfloat16"}, {"learning_rate": 1.0}),
        ("BERT", {"stance_input": "pair"}, {"prompt": TEMPLATE}),
    ],
)
@pytest.mark.parametrize("task", ["stance", "mood"])
def test_only_a_setting_that_no_system_uses_is_called_idle(
    bert, llama, caplog, model, used, idle, task
):
    table = corpus().assign(claim="We should", mood=lambda t: t["label"])
    shared = {"task": task, "pair_column": "claim", "device": "cpu", "folds": 4}
    keys(table, model.replace("BERT", bert).replace("LLAMA", llama), **shared | used | idle)
    flags = re.findall(r"--(\S+) has no effect", caplog.text)
    assert flags == [name.replace("_", "-") for name in idle]


def test_an_estimator_keeps_its_own_choice_and_gets_the_pair_as_a_table(tmp_path):
    table = toy_table().assign(
        claim=lambda t: "It is " + t["label"], text=lambda t: t.index.map("t{}".format)
    )
    reads_claim = make_column_transformer((CountVectorizer(), "topic"))
    never = FixedThresholdClassifier(MultinomialNB(), threshold=1.1)
    systems = {
        "a": make_pipeline(reads_claim, MultinomialNB()),
        "b": make_pipeline(reads_claim, never),
    }
    board = rank(table, tmp_path, systems, stance_input="pair", pair_column="claim", seed=0)
    assert board["cross"]["a"] == 100 and board["input"]["a"] == "pair"
    stored = chasm.load_predictions(tmp_path, model="b", encoder="estimator")
    assert set(stored["predicted"]) == {"con"} and stored["p_pro"].max() > 0.9


class Broken(BaseEstimator):
    def fit(self, texts, labels):
        raise ValueError("no good")

    def predict(self, texts):
        return []


def test_an_estimator_that_raises_fails_alone(tmp_path):
    with pytest.raises(RunError, match="systems failed for Broken: no good"):
        rank(corpus(), tmp_path, [Broken(), "svm"], seed=0)
    assert set(chasm.leaderboard(tmp_path)["model"]) & {"svm", "Broken"} == {"svm"}


def test_an_estimator_is_fitted_again_only_if_it_may_have_changed(tmp_path, caplog):
    assert keys(corpus(), forest()) == keys(corpus(), forest())
    assert keys(corpus(), BaggingClassifier(forest())) != keys(
        corpus(), BaggingClassifier(forest(), 3)
    )
    for cut, perfect in [(lambda text: text.split()[1:2], True), (lambda text: ["a"], False)]:
        own = make_pipeline(CountVectorizer(analyzer=cut), MultinomialNB())
        rank(toy_table(), tmp_path, {"Mine": own}, seed=0)
        (score,) = chasm.leaderboard(tmp_path).query("model == 'Mine'")["cross"]
        assert (score == 100) == perfect
    assert "several versions of Mine" in caplog.text


def spoil(column, value):
    return lambda lines: lines.assign(
        **{column: lines[column].astype(object).mask(lines.index < 2, value)}
    )


@pytest.mark.parametrize(
    "change, cause",
    [
        (lambda t: t[3:], r"Test texts without a prediction: 3, such as '\d+'"),
        (lambda t: t.query("setup == 'in'"), "Test texts without a prediction: 500"),
        (lambda t: pd.concat([t, t[:2]]), r"Lines that repeat a text: 2, such as '\d+'"),
        (spoil("row", 999), "unknown row: 2, such as '999'"),
        (lambda t: spoil("id", "x")(t.drop(columns="row")), "unknown id: 2, such as 'x'"),
        (spoil("id", "0249"), "id is not that of their row: 2"),
        (spoil("predicted", "maybe"), "unknown label: 2, such as 'maybe'"),
        (spoil("predicted", None), "unknown label: 2, such as an empty cell"),
        (spoil("setup", "out"), "unknown setup: 2"),
        (spoil("seed", 0.5), "bad seed: 2"),
        (spoil("fold", 2), "tested in another fold here: 2"),
        (spoil("p_con", 7), "do not add up to 1: 2"),
        (lambda t: t.drop(columns="p_con"), "Give all of p_con, p_none, p_pro"),
        (lambda t: t.drop(columns="predicted"), "needs the column predicted"),
        (lambda t: t[:0], "loop.csv"),
    ],
)
def test_a_bad_predictions_file_is_refused_before_any_work(tmp_path, plain_loop, change, cause):
    change(plain_loop).to_csv(path := tmp_path / "loop.csv", index=False)
    with pytest.raises(InputError, match=cause):
        rank(corpus(), tmp_path, ["svm", f"predictions:{path}"])
    assert not units(tmp_path)


def test_predictions_as_users_save_them_give_the_same_units(tmp_path, plain_loop):
    lines = plain_loop.query("setup == 'cross' and seed == 0")[["id", "predicted"]]
    lines.to_csv(tmp_path / "clean.csv", index=False)
    loud = lines.assign(predicted=" " + lines["predicted"].str.upper()).rename(columns=str.title)
    loud[::-1].to_csv(tmp_path / "a.csv", sep=";", encoding="utf-8-sig", lineterminator="\r\n")
    loud.to_csv(tmp_path / "b.txt", sep="\t", encoding="utf-16", index=False)
    lines.to_json(tmp_path / "c.jsonl", orient="records", lines=True)
    lines.to_excel(tmp_path / "d.xlsx", index=False)
    lines.to_parquet(tmp_path / "e.parquet")
    found = [keys(corpus(), {"m": f"predictions:{path}"}) for path in tmp_path.iterdir()]
    assert len(found) == 6 and all(each == found[0] for each in found)


def test_the_folds_command_gives_the_folds_of_a_run(tmp_path, capsys):
    table = corpus()
    table.loc[3, "text"], table.loc[5, "label"] = " ", None
    table.loc[7, "text"] = 'Two\rlines, "quoted", é\n\x1b.'
    table.to_parquet(path := tmp_path / "c.parquet")
    assert main(["folds", str(path), "--folds=4", "--texts"]) == 0
    printed = pd.read_csv(io.StringIO(capsys.readouterr().out, newline=""), dtype={"id": str})
    folds = chasm.make_folds(path, folds=4)
    assert list(folds) == ["row", "id", "setup", "fold", "role"] and "0005" not in set(folds["id"])
    texts = chasm.load_corpus(path)[["text", "topic", "label"]]
    pd.testing.assert_frame_equal(printed, folds.join(texts, on="row"), check_dtype=False)

    rank(path, tmp_path, "svm", folds=4, seed=0)
    tested = chasm.load_predictions(tmp_path, encoder="svm")[["setup", "fold", "row", "id"]]
    assert len(tested) == 2 * 248 == len(tested.merge(folds.query("role == 'test'")))
    sizes = folds.query("role != 'test'").value_counts(["fold", "role", "setup"]).unstack()
    assert (sizes["in"] == sizes["cross"]).all()


@pytest.mark.parametrize("shots", [pytest.param(0, marks=pytest.mark.slow), 3])
def test_nothing_cross_topic_is_learnt_from_a_test_topic(tmp_path, bert, llama, shots):
    """With other labels in fold 0's test topics, no system's probabilities move there."""
    table = corpus()[::2].reset_index(drop=True)
    test = chasm.make_folds(table).query("setup == 'cross' and fold == 0 and role == 'test'")["row"]
    changed = table.copy()
    changed.loc[test, "label"] = table["label"].map({"pro": "con", "con": "none", "none": "pro"})
    models = [f"prompt:{llama}"]
    if not shots:
        models += ["svm", forest(), *(f"{kind}{bert}" for kind in ("", "pair:", "tune:", "lora:"))]
    settings = QUICK | {"epochs": 2, "shots": shots, "prompt": TEMPLATE}
    made = []
    for name, own in {"a": table, "b": changed}.items():
        rank(own, tmp_path / name, models, **settings)
        stored = chasm.load_predictions(tmp_path / name, fold=0)
        made.append(stored.set_index(["setup", "encoder", "model", "row"]).sort_index())
    moved = made[0].filter(like="p_").ne(made[1].filter(like="p_")).any(axis=1)
    moved = moved.groupby(["setup", "encoder"]).any()
    assert not moved["cross"].any() and moved["in"].sum() == len(models)

    (prompted,) = open_results(tmp_path / "a").where(encoder="prompt")
    for unit in prompted.units:
        roles, topics = prompted.instances[f"{unit['setup']}_{unit['fold']}"], table["topic"]
        for topic, examples in unit["examples"].items():
            assert len(examples) == shots and (roles[examples] == "train").all()
            if unit["setup"] == "cross":
                assert not {*topics[examples]} & {*topics[roles != "train"]}
            elif shots:
                assert topic in {*topics[examples]}


def test_a_prompt_without_shots_scores_each_text_once(tmp_path, llama, monkeypatch, capsys):
    scored, real = [], likelihoods.score_prompts
    monkeypatch.setattr(likelihoods, "score_prompts", lambda s, p: scored.extend(p) or real(s, p))
    table = corpus()[::2].reset_index(drop=True).assign(claim=lambda t: "{text} " + t["topic"])
    words = {"pro": "praised", "con": "blamed", "none": "the"}
    settings = {"prompt": TEMPLATE, "label_words": words, "pair_column": "claim"}
    board = rank(table, tmp_path, {"Asked": f"prompt:{llama}"}, **settings)
    questions = table["claim"] + ": " + table["text"]
    assert sorted(map(str, scored)) == sorted(set(questions))
    shown = capsys.readouterr().err
    assert sum(question in shown for question in questions) == 1 and "'blamed' for con" in shown

    system = prepare(
        [
            make_study(
                {
                    "corpus": table,
                    "experiment": "systems",
                    "out": tmp_path,
                    "model": f"prompt:{llama}",
                }
                | settings
            )
        ]
    )[0].run.system("prompt")
    scores, _ = real(system.scorer, list(map(likelihoods.Prompt, questions)))
    raw = 100 * f1_score(
        table["label"], np.take(["con", "none", "pro"], scores.argmax(1)), average="macro"
    )
    row = prompt_table(open_results(tmp_path)).loc["Asked", "cross"]
    assert row["raw"] == pytest.approx(raw)
    assert row["with offsets"] == pytest.approx(board["cross"]["Asked"])


@pytest.mark.slow
def test_a_setting_moves_the_keys_of_the_systems_that_use_it(bert, llama):
    table = corpus().assign(claim="We should")
    prompt, tuned = f"prompt:{llama}", {f"tune:{bert}", f"lora:{bert}"}
    moved_by = {
        "prompt": (TEMPLATE, {prompt}),
        "label_word": ("pro=praised", {prompt}),
        "shots": (2, {prompt}),
        "epochs": (1, tuned),
        "learning_rate": (2e-5, tuned),
        "stance_input": ("text", tuned),
        "pair_column": ("claim", {"svm", bert, prompt, f"pair:{bert}", *tuned}),
    }
    for model in ["svm", bert, f"pair:{bert}", prompt, *tuned]:
        usual = keys(table, model)
        for name, (value, users) in moved_by.items():
            assert (keys(table, model, **{name: value}) != usual) == (model in users), (model, name)
        claims = [keys(table.assign(claim=c), model, pair_column="claim") for c in ("A", "B")]
        assert (claims[0] != claims[1]) == (model in moved_by["pair_column"][1])


def test_the_pair_column_is_read_while_topics_are_held_out(tmp_path):
    table = toy_table().assign(claim=lambda t: t["label"], text=lambda t: t.index.map("t{}".format))

    def first_word(texts, spans):
        return np.array([[texts[i].startswith("pro"), 1] for i, _, _ in spans], float)

    settings = {"model": first_word, "task": "stance", "recipe": "converged", "seed": 0}
    settings |= {"stance_input": "pair", "out": tmp_path}
    assert chasm.run(table, pair_column="claim", **settings)["cross"].item() == 100
    assert chasm.run(table, **settings)["cross"].item() < 60
    table.loc[4, "claim"] = " "
    with pytest.raises(
        InputError, match=r"nothing in the pair column \(1\). The first begins 't4'"
    ):
        chasm.run(table, pair_column="claim", **settings)


@pytest.mark.slow
def test_a_column_can_be_ranked_on_and_a_saved_model_knows_its_texts(tmp_path, bert, caplog):
    table = corpus()[::2].reset_index(drop=True).rename(columns={"label": "mood"})
    table["claim"] = "We like " + table["topic"]
    settings = QUICK | {"task": "mood", "pair_column": "claim", "save_weights": True}
    rank(table, tmp_path, {"Mine": f"lora:{bert}"}, **settings)
    (folder,) = tmp_path.glob("models/*-cross-fold0-*")
    stored = chasm.load_predictions(tmp_path, encoder="lora", setup="cross", fold=0)
    own = table.loc[stored["row"]]
    inputs = AutoTokenizer.from_pretrained(folder)(
        [*own["claim"]], [*own["text"]], padding=True, return_tensors="pt"
    )
    with torch.inference_mode():
        logits = AutoModelForSequenceClassification.from_pretrained(folder)(**inputs).logits
    np.testing.assert_allclose(stored[["p_con", "p_none", "p_pro"]], logits.softmax(1), atol=1e-4)
    assert "was tuned on" not in caplog.text
    assert "praised" not in json.dumps(json.loads((folder / "tuned_texts.json").read_text()))

    again = {"model": folder, "task": "mood", "recipe": "converged", "seed": 0, "out": tmp_path}
    chasm.run(table.assign(text="Then " + table["text"]), corpus_name="other", **again)
    assert "was tuned on" not in caplog.text
    chasm.run(table.assign(text=table["text"].str.upper()), **again)
    leak = f"was tuned on {len(table) - len(own)} of the {len(table)} texts"
    assert leak in caplog.text and any(
        leak in n for n in note_table(open_results(tmp_path))["note"]
    )


def test_a_label_word_may_begin_with_a_minus():
    flags = make_parser().parse_args(["run", "--label-word", "-1=no", "--layer", "-1"])
    assert flags.label_words == ["-1=no"]


def test_a_function_may_return_a_sparse_matrix(tmp_path):
    def thin(texts, spans):
        return HashingVectorizer(n_features=64).transform([texts[i][a:b] for i, a, b in spans])

    assert sparse.issparse(thin(["bees"], [(0, 0, 4)]))
    board = rank(corpus(), tmp_path, {"a": thin, "b": lambda *both: thin(*both).toarray()}, seed=0)
    assert board["cross"]["a"] == board["cross"]["b"] > 40


def test_any_experiment_shows_a_models_given_name(tmp_path):
    settings = {"task": "stance", "seed": 0, "out": tmp_path}
    named = chasm.run(toy_table(), model=[{"Words": hashed_words}, "svm"], **settings)
    assert set(named["model"]) == set(chasm.load_results(tmp_path)["model"]) == {"Words", "svm"}


@pytest.mark.parametrize(
    "settings, cause",
    [
        ({"task": "pos"}, "one sentence task"),
        ({"task": ["stance", "id"]}, "one sentence task"),
        ({"recipe": "released"}, "Leave out --recipe"),
        ({"model": [forest(), forest(1)]}, "same name, 'CountVectorizer \\+ RandomForest"),
        ({"model": {"a/b": "svm"}}, "without a slash"),
        ({"model": {"a": 3}}, "A model is a name"),
        ({"model": MultinomialNB}, r"Give an instance: MultinomialNB\(\)"),
        ({"model": forest(), "experiment": "mdl"}, "Run it with --experiment systems"),
        ({"model": "predictions:nowhere.csv"}, "There is no file 'nowhere.csv'"),
        ({"model": "tune:"}, "needs a model"),
        ({"model": "predictions:"}, "needs a file"),
        ({"model": {"a": "promt:gpt2"}}, "Did you mean 'prompt:'"),
        ({"model": "prompt:BERT"}, "cannot be prompted"),
        ({"model": "prompt:LLAMA", "prompt": "{claim} {text}"}, "unknown field, {claim}"),
        ({"model": "prompt:LLAMA", "label_word": "pro=con"}, "have the same word"),
        ({"model": "prompt:LLAMA", "label_word": "pro"}, "LABEL=WORD"),
        ({"model": "prompt:LLAMA", "shots": 999}, "fewer --shots"),
        ({"model": "prompt:LLAMA", "task": "number"}, "needs words for these labels: 0, 1"),
    ],
)
def test_a_bad_request_is_refused_before_any_work(tmp_path, bert, llama, settings, cause):
    settings = {"experiment": "systems", "model": "svm", "out": tmp_path} | settings
    if isinstance(settings["model"], str):
        settings["model"] = settings["model"].replace("BERT", bert).replace("LLAMA", llama)
    with pytest.raises(InputError, match=cause):
        chasm.run(corpus().assign(number=lambda t: t.index % 2), **settings)
    assert not units(tmp_path)


@pytest.mark.slow
def test_a_study_file_is_planned_run_resumed_and_reported(
    tmp_path, llama, plain_loop, capsys, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    corpus().to_csv("corpus.csv", index=False)
    plain_loop.query("setup == 'cross' and seed == 0")[["id", "predicted"]].to_csv("hosted.csv")
    (tmp_path / "study.yml").write_text(
        "corpus: corpus.csv\nexperiment: systems\nseed: 0\nshots: 1\nlabel_words: {pro: yes}\n"
        f"models:\n  Hosted & co: predictions:hosted.csv\n  Asked: prompt:{llama}"
    )
    assert main(["run", "--config=study.yml", "--dry-run"]) == 0
    planned = capsys.readouterr()
    assert "'yes' for pro" in planned.err and not (out := tmp_path / "results").exists()
    assert main(["run", "--config=study.yml", "--jobs=2"]) == 0
    printed = capsys.readouterr().out
    assert f"To do: {len(units(out))} units" in planned.out
    assert all(word in printed for word in ("Hosted & co", "Asked", "leads", "at chance"))

    (hosted,) = open_results(out).where(encoder="predictions")
    hosted.store.path("units", hosted.units[0]["key"]).unlink()
    kept = {path: path.stat().st_mtime_ns for path in units(out)}
    assert main(["run", "--config=study.yml"]) == 0
    assert capsys.readouterr().out == printed
    assert kept == {path: path.stat().st_mtime_ns for path in kept}

    chasm.report(out)
    paper = pd.read_csv(out / "tables/leaderboard.csv")
    np.testing.assert_allclose(paper["cross"], chasm.leaderboard(out)["cross"])
    assert r"Hosted \& co" in (out / "tables/leaderboard.tex").read_text()
    methods = (out / "methods/methods.txt").read_text()
    assert "Asked is prompted with 1 example" in methods and f"Asked (prompt:{llama}" in methods
    (notebook, *_) = sorted(out.glob("notebooks/*.ipynb"), key=lambda path: -path.stat().st_mtime)
    assert "### The answer" in notebook.read_text(encoding="utf-8")
    assert "text" not in pd.read_csv(out / "tables/confident-errors.csv")
    chasm.report(out, sentences=True)
    errors = pd.read_csv(out / "tables/confident-errors.csv").query("model == 'Asked'")
    stored = chasm.load_predictions(out, encoder="prompt", setup="cross").query("gold != predicted")
    surest = stored.set_index("row").filter(like="p_").max(axis=1).nlargest(10)
    np.testing.assert_allclose(errors["confidence"], 100 * surest, rtol=1e-5)
    assert errors["text"].tolist() == corpus()["text"][errors["row"]].tolist()
