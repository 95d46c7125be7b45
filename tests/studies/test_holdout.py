"""Leaving one topic out."""

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import confusion_matrix, f1_score, precision_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import chasm
from chasm.data.catalogue import load_corpus
from chasm.outputs.cautions import chance_findings
from chasm.outputs.wording import in_short
from chasm.reports.writing import contents, groups
from chasm.results.conditions import open_results
from chasm.studies import holdout_mistakes as mistakes
from chasm.studies import holdout_scores as held_out
from chasm.systems import tuning
from chasm.systems.protocol import certain
from chasm.systems.svm import Svm
from fixtures.tiny import save_tiny
from fixtures.toy import NOUNS, hashed_words, noisy_table

MACRO = "label.isna() and subset == 'all' and metric == 'macro_f1'"


def svm(out, table, **settings):
    return chasm.run(table, model="svm", experiment="holdout", out=out, **settings)


def plain_scores(table):
    """By setup and topic, the macro F1 of a plain scikit-learn pipeline."""
    scores = {}
    for topic, test in table[table["set"] == "test"].groupby("topic"):
        own = table["topic"] == topic
        for setup, source in {"cross": ~own, "in": own | True, "within": own}.items():
            train = table[source & (table["set"] == "train")]
            model = make_pipeline(TfidfVectorizer(), LinearSVC(random_state=0)).fit(
                train["text"], train["label"]
            )
            scores[setup, topic] = 100 * f1_score(
                test["label"], model.predict(test["text"]), average="macro"
            )
    return pd.Series(scores).sort_index()


def check_against_plain(out, table):
    scores, expected = chasm.load_results(out).query(MACRO), plain_scores(table)
    found = scores.dropna(subset="topic").set_index(["setup", "topic"])["value"].sort_index()
    np.testing.assert_allclose(found, expected)
    means = scores.query("topic.isna()").set_index("setup")["value"].sort_index()
    np.testing.assert_allclose(means, expected.groupby(level=0).mean())


def test_the_svm_equals_a_plain_pipeline(tmp_path):
    svm(tmp_path, noisy_table())
    check_against_plain(tmp_path, noisy_table())


def test_a_warning_says_that_its_score_is_of_a_held_out_topic(tmp_path, caplog):
    table = noisy_table()
    svm(tmp_path, table.assign(label=np.random.default_rng(0).permutation(table["label"])))
    (found,) = chance_findings(open_results(tmp_path))
    assert found.facts["how"] and str(*in_short([found])) in caplog.text


def test_its_recipe_is_not_compared_with_that_of_the_probes(tmp_path):
    svm(tmp_path, noisy_table())
    probes = {"model": hashed_words, "task": "stance", "seed": 0, "out": tmp_path}
    for recipe, tables in {"converged": 0, "standard": 1}.items():
        chasm.run(noisy_table(), recipe=recipe, **probes)
        assert len(list(groups(open_results(tmp_path), contents()["probing"], "recipe"))) == tables


@pytest.mark.slow
def test_the_svm_equals_a_plain_pipeline_on_tweeteval(shared, tmp_path, monkeypatch):
    monkeypatch.setenv("CHASM_DATA", str(shared / "data"))
    svm(tmp_path, "tweeteval", recipe="released")
    check_against_plain(tmp_path, load_corpus("tweeteval").rows)


def test_no_word_of_a_held_out_topic_is_in_the_vocabulary(tmp_path, monkeypatch):
    fitted, fit = [], Svm.fit
    monkeypatch.setattr(Svm, "fit", lambda *given: fitted.append(fit(*given)) or fitted[-1])
    svm(tmp_path, noisy_table())
    for topic, model in zip(sorted(NOUNS), fitted[5:10], strict=True):
        known = {t for t, nouns in NOUNS.items() if set(nouns.split()) & set(model.words)}
        assert known == NOUNS.keys() - {topic}


@pytest.mark.parametrize("recipe, leaked", [("standard", False), ("released", True)])
def test_the_recipe_decides_whether_a_repeated_test_text_is_trained_on(tmp_path, recipe, leaked):
    table = noisy_table()
    copy = table.query("topic == 'bees' and set == 'test'").assign(topic="trams", set="train")
    svm(tmp_path, pd.concat([table, copy]), recipe=recipe)
    rows = chasm.load_predictions(tmp_path, setup="cross").query("topic == 'bees'")
    assert set(rows["seen"]) == {leaked}


def test_sets_are_drawn_where_the_corpus_has_none_that_will_do(tmp_path, caplog):
    table = noisy_table().assign(set=lambda t: np.where(t["topic"] == "bees", "test", "train"))
    svm(tmp_path, table, two_labels="PRO")
    assert "70/10/20" in caplog.text
    rows = chasm.load_predictions(tmp_path, setup="within")
    assert set(rows["gold"]) == {"pro", "not pro"}
    tested = rows.value_counts(["topic", "gold"]).xs("pro", level="gold")
    assert (tested - 0.2 * table.query("label == 'pro'").value_counts("topic")).abs().max() <= 1


@pytest.mark.parametrize(
    "change, message",
    [
        ({"corpus": noisy_table().assign(topic="one")}, "two topics or more"),
        ({"two_labels": "pros"}, "Did you mean 'pro'"),
        ({"task": "pos"}, "one task is stance"),
        ({"experiment": ["holdout", "mdl"]}, "svm has no vectors"),
        ({"experiment": "probing", "task": "pos"}, "svm reads whole texts"),
    ],
)
def test_bad_requests_are_refused(tmp_path, change, message):
    with pytest.raises(chasm.InputError, match=message):
        chasm.run(
            **{"corpus": noisy_table(), "model": "svm", "experiment": "holdout", "out": tmp_path}
            | change
        )


@pytest.mark.slow
def test_a_transformer_is_tuned_on_topic_and_text_of_the_other_topics(tmp_path, monkeypatch):
    calls, tune, table = [], tuning.tune, noisy_table()
    monkeypatch.setattr(tuning, "tune", lambda *given: calls.append(given) or tune(*given))
    model = save_tiny("llama", tmp_path / "tiny")
    chasm.run(table, model=model, experiment="holdout", seed=3, out=tmp_path)
    for topic, (encoder, pieces, _, _, split, schedule, seed, *_) in zip(
        sorted(NOUNS), calls, strict=True
    ):
        own = table["topic"] == topic
        assert list(split.train) == list(table.index[~own & (table["set"] == "train")])
        assert list(split.dev) == list(table.index[~own & (table["set"] == "val")])
        tested = chasm.load_predictions(tmp_path).query("topic == @topic")["row"]
        assert list(tested) == list(table.index[own & (table["set"] == "test")])
        assert (
            list(pieces[0].ids)
            == encoder.checkpoint.tokenizer("bees", table["text"][0])["input_ids"]
        )
        assert (schedule.epochs, schedule.max_pieces, schedule.keep_best, seed) == (2, 64, False, 3)


@pytest.mark.slow
def test_the_tables_hold_the_scores_of_the_predictions(tmp_path, monkeypatch):
    def guess(system, unit, trial, folder):
        test = trial.split.test
        rng, gold = np.random.default_rng([unit.seed, test[0]]), trial.labels[test]
        predicted = np.where(rng.random(len(gold)) < 0.5, gold, (gold + 1) % 3)
        return certain(0 if (unit.fold, unit.seed) == (1, 4) else predicted, trial)

    monkeypatch.setattr("chasm.systems.tuned_model.tune_once", guess)
    monkeypatch.setattr("gc.collect", lambda: 0)  # 50 of them would take most of the time
    model, table = save_tiny("llama", tmp_path / "tiny"), noisy_table()
    chasm.run(table, model=["svm", model], experiment="holdout", out=tmp_path)
    results, rows = open_results(tmp_path), chasm.load_predictions(tmp_path, encoder="tuned")
    runs = rows.groupby(["seed", "topic"])
    f1 = runs.apply(lambda r: 100 * f1_score(r["gold"], r["predicted"], average="macro")).unstack()
    means, system = f1.mean(axis=1), (str(model), "other topics")

    sizes, worst = runs.size()[0], f1.mean().idxmin()
    expected = [means.mean(), means.std(), 10, worst, f1.mean().min(), 1]
    expected += [means.drop(4).mean(), means.drop(4).std(), sizes[worst], 100 / 3, False]
    assert held_out.holdout_table(results)["worst topic"].isna().all() and sizes.max() < 30
    monkeypatch.setattr(held_out, "TEXTS_TO_NAME_TOPIC", 1)
    assert list(held_out.holdout_table(results).loc[system]) == pytest.approx(expected)
    topics = held_out.holdout_topic_table(results).sort_index().loc[system]
    np.testing.assert_allclose(topics["minus SVM"], f1.mean() - plain_scores(table)["cross"])
    assert list(topics["collapsed"]) == [0, 1, 0, 0, 0]
    rho = f1.mean().corr(topics["train size"], "spearman")
    assert held_out.train_size_table(results).loc[str(model), "spearman"] == pytest.approx(rho)
    precision = runs.apply(
        lambda r: precision_score(r["gold"] == "pro", r["predicted"] == "pro", zero_division=0)
    )
    assert held_out.holdout_class_table(results).loc[
        (*system, "pro"), "precision"
    ] == pytest.approx(100 * precision.mean())
    assert held_out.seed_table(results).loc[
        (str(model), "bees", "(macro)", 2), "F1"
    ] == pytest.approx(f1.loc[2, "bees"])

    matrices = [
        confusion_matrix(r["gold"], r["predicted"], normalize="true")
        for _, r in rows.groupby("seed")
    ]
    found = mistakes.confusion_table(results).sort_index().loc[str(model), "(all)"]["%"].unstack()
    np.testing.assert_allclose(found, 100 * np.mean(matrices, axis=0))
    counts = rows.query("gold != predicted").value_counts(["row", "predicted"])
    errors = mistakes.error_table(results, sentences=True).loc[str(model)].reset_index()
    assert errors.set_index(["row", "predicted"])["seeds"].to_dict() == counts.to_dict()
    assert list(errors["text"]) == list(table["text"][errors["row"]])
    assert "text" not in mistakes.error_table(results)
    most = 100 * counts[counts > 5].sum() / counts.sum()
    assert mistakes.recurrence_table(results).loc[str(model), "% in most seeds"] == pytest.approx(
        most
    )

    words = mistakes.word_table(results)
    top = {t: words.loc[("SVM", t, "pro", "con"), "words"].split(", ") for t in ("(all)", "bees")}
    assert set(top["(all)"][:3]) == {"praised", "welcomed", "supported"}
    assert words.loc[("SVM", "bees", "pro", "con"), "shared"] == len(
        set(top["bees"]) & set(top["(all)"])
    )
