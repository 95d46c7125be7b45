"""Scores, several labels and annotators, from the file to a kept classifier."""

import json
import re

import krippendorff
import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import cohen_kappa_score, f1_score, log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MultiLabelBinarizer, StandardScaler

import chasm
from chasm import InputError
from chasm.commands.cli import main
from chasm.kinds.annotators import alpha
from chasm.results.conditions import open_results
from chasm.studies.experiment import findings_of
from examples import scored_topics, tagged_topics, voted_topics
from fixtures.tiny import save_tiny
from fixtures.toy import PLACES, hashed_words, toy_table

TOY = toy_table()
IS_PRO = TOY["label"] == "pro"
SCORED = TOY.assign(label=(40 + 10 * IS_PRO + np.random.default_rng(0).normal(size=250)).round(2))
TAGS = [
    ["warm"] * pro + ["europe"] * (PLACES[3] not in text) + ["maria"] * ("Maria" in text)
    for pro, text in zip(IS_PRO, TOY["text"], strict=True)
]
TAGGED = TOY.assign(label=TAGS)
CORPORA = {"score": SCORED, "several": TAGGED}
BOTH = pytest.mark.parametrize("kind", CORPORA)


def overall(folder, metric):
    rows = chasm.gaps(folder, metric=metric)
    return rows.query("topic.isna() and subset == 'all' and metric == @metric").iloc[0]


def splits(table):
    for (setup, fold), own in chasm.make_folds(table).groupby(["setup", "fold"]):
        yield (
            setup,
            fold,
            *(own["row"][own["role"] == r].to_numpy() for r in ("train", "dev", "test")),
        )


def vectors_of(table, encoder):
    return encoder(table["text"].tolist(), [(i, 0, 0) for i in range(len(table))])


def test_scores_equal_those_of_plain_ridge(tmp_path):
    table, encoder = scored_topics(seed=0, levels=3, own=0.3, size=60)
    table["label"] = table["label"].round()
    chasm.run(table, model=encoder, seed=0, out=tmp_path, label_kind="score")
    x, y, parts = vectors_of(table, encoder), table["label"], []
    for setup, fold, train, dev, test in splits(table):

        def dev_error(model, dev=dev):
            errors = y[dev] - model.predict(x[dev])
            return (errors - errors.groupby(table["topic"]).transform("mean")).var()

        models = (make_pipeline(StandardScaler(), Ridge(10.0**power)) for power in range(7))
        best = min((model.fit(x[train], y[train]) for model in models), key=dev_error)
        parts.append(table.loc[test].assign(setup=setup, fold=fold, said=best.predict(x[test])))
    for setup, rows in pd.concat(parts).groupby("setup"):
        both = rows[["label", "said"]]
        centred = both - both.groupby([rows["topic"], rows["fold"]]).transform("mean")
        r = centred.groupby(rows["topic"]).corr()["said"].xs("label", level=1).mean()
        marks = both.round().clip(y.min(), y.max()).groupby(rows["topic"])
        kappas = [
            cohen_kappa_score(own["label"], own["said"], weights="quadratic", labels=range(-30, 30))
            for _, own in marks
        ]
        error = np.sqrt(((rows["label"] - rows["said"]) ** 2).mean())
        assert overall(tmp_path, "pearson")[setup] == pytest.approx(100 * r, abs=1e-3)
        assert overall(tmp_path, "rmse")[setup] == pytest.approx(error, abs=1e-4)
        assert overall(tmp_path, "qwk")[setup] == pytest.approx(100 * np.mean(kappas))
    assert chasm.load_predictions(tmp_path)["predicted"].dtype == float


def test_several_labels_equal_a_plain_regression_for_each(tmp_path):
    table, encoder = tagged_topics(seed=0, size=60)
    chasm.run(table, model=encoder, seed=0, out=tmp_path)
    x, y = vectors_of(table, encoder), MultiLabelBinarizer().fit_transform(table["label"])
    said = {"in": 0 * y, "cross": 0 * y}
    for setup, _, train, dev, test in splits(table):
        for at, ticks in enumerate(y.T):
            models = [
                make_pipeline(StandardScaler(), LogisticRegression(C=c)).fit(x[train], ticks[train])
                for c in (0.001, 0.01, 0.1, 1)
            ]
            best = min(models, key=lambda m, t=ticks, d=dev: log_loss(t[d], m.predict_proba(x[d])))
            on_dev = best.predict_proba(x[dev])[:, 1]
            levels = np.r_[np.sort(on_dev)[::-1], 0]
            f1 = (
                2
                * ticks[dev][np.argsort(-on_dev)].cumsum()
                / (ticks[dev].sum() + np.arange(1, len(dev) + 1))
            )
            threshold = levels[f1.argmax() :][:2].mean()
            said[setup][test, at] = best.predict_proba(x[test])[:, 1] >= threshold
    for setup, own in said.items():
        for how in ("macro", "micro"):
            found = overall(tmp_path, f"{how}_f1")[setup]
            assert found == pytest.approx(100 * f1_score(y, own, average=how), abs=0.15)
    rates = y.mean(axis=0)
    assert overall(tmp_path, "macro_f1")["chance"] == pytest.approx(
        np.mean(200 * rates / (1 + rates))
    )
    assert set(map(type, chasm.load_predictions(tmp_path)["predicted"])) == {list}


@pytest.mark.parametrize("level", ["nominal", "interval"])
@pytest.mark.parametrize("seed", range(3))
def test_alpha_agrees_with_an_outside_library(level, seed):
    rng = np.random.default_rng(seed)
    votes = (rng.integers(3, size=40) + rng.integers(2, size=(4, 40))).astype(float)
    votes[rng.random(votes.shape) < 0.4] = np.nan
    given = ~np.isnan(votes)
    ballots = np.eye(4)[votes[given].astype(int)] if level == "nominal" else votes[given, None]
    theirs = krippendorff.alpha(votes, level_of_measurement=level)
    assert alpha(ballots, np.nonzero(given)[1]) == pytest.approx(theirs)


def test_people_get_a_row_and_their_hard_topic_is_named(tmp_path):
    table, encoder = voted_topics(seed=0, size=60)
    board = chasm.run(table, model=encoder, seed=0, experiment="systems", out=tmp_path)
    people, model = (board.query(f"kind == '{k}'").iloc[0] for k in ("people", "pretrained"))
    assert people["cross"] > model["cross"] and model["behind"] == 0 and people["low"] > 50
    found = {f.verdict: f for f in findings_of(["systems"], open_results(tmp_path))}
    assert list(found["hard"].facts["alphas"]) == ["t0"] and "behind a baseline" not in found
    assert len(chasm.load_corpus(table)) == 540
    assert len(chasm.load_corpus(table, annotator_column="none")) == 2700


@pytest.mark.parametrize(
    "votes, label, settings",
    [
        (["a", "b", "a"], "a", {}),
        (["a", "b", None], None, {}),
        ([1, 2, 2], "2", {}),
        ([1, 2, 6], 3.0, {"label_kind": "score"}),
        ([["a", "b"], ["b"], ["b", "c"]], ["b"], {}),
    ],
)
def test_a_texts_votes_become_its_label(votes, label, settings):
    table = pd.DataFrame(
        {"text": "Bees hum.", "topic": "bees", "label": votes, "Rater ID": [1, 2, 3]}
    )
    (found,) = chasm.load_corpus(table, **settings)["label"]
    assert pd.isna(found) if label is None else found == label


def test_another_column_is_voted_on_too(tmp_path):
    rows = [SCORED.assign(annotator=n, grade=SCORED["label"] + n, label="x") for n in range(3)]
    chasm.run(pd.concat(rows), model="svm", task="grade", seed=0, out=tmp_path)
    found = chasm.load_predictions(tmp_path, setup="cross").sort_values("row")
    assert np.allclose(found["gold"], SCORED["label"] + 1)


def test_every_way_to_write_several_labels_reads_the_same(tmp_path):
    wanted = list(map(sorted, TAGS))
    ticks = pd.DataFrame(
        [{name: int(name in own) for name in ("warm", "europe", "maria")} for own in TAGS]
    )
    joined = TOY.assign(label=["; ".join(own) or "None" for own in TAGS])
    TAGGED.to_csv(tmp_path / "a.csv", index=False)
    TAGGED.to_parquet(tmp_path / "a.parquet")
    for source, settings in [
        (tmp_path / "a.csv", {}),
        (tmp_path / "a.parquet", {}),
        (joined, {"label_separator": ";"}),
        (TOY.drop(columns="label").join(ticks), {"label_column": list(ticks)}),
        (TOY.join(ticks.map({1: "x", 0: ""}.get)), {"label_column": list(ticks)}),
    ]:
        assert chasm.load_corpus(source, **settings)["label"].tolist() == wanted
    with pytest.raises(InputError, match='--label-separator ";"'):
        chasm.load_corpus(joined)


@pytest.mark.parametrize(
    "labels, cause",
    [
        ([0.5, 0.7, 0.1, 0.9, "n/a"], "not plain numbers: n/a.*--drop-label"),
        ([[0, 1, 0], [1, 0, 0], [1], [0], [1]], "repeat a value"),
    ],
)
def test_labels_that_cannot_be_read_are_refused(labels, cause):
    with pytest.raises(InputError, match=cause):
        chasm.load_corpus(TOY[:5].assign(label=labels))


@BOTH
@pytest.mark.parametrize(
    "settings",
    [
        {"experiment": name}
        for name in ("mdl", "amnesic", "controls", "transfer", "remedies", "curves")
    ]
    + [{"experiment": "holdout"}, {"experiment": "finetune", "task": "pos"}, {"recipe": "released"}]
    + [
        {"experiment": "systems", "model": f"{prefix}:absent"}
        for prefix in ("nli", "prompt", "chat")
    ],
    ids=str,
)
def test_what_cannot_take_a_kind_says_so_before_any_work(tmp_path, kind, settings):
    with pytest.raises(InputError, match="takes one class for each text, and stance has s"):
        chasm.run(CORPORA[kind], out=tmp_path / "out", **{"model": hashed_words} | settings)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("metric", ["accuracy", "macro_f1", "qwk"])
def test_a_metric_that_cannot_score_them_is_refused(tmp_path, metric):
    with pytest.raises(InputError, match=f"{metric} cannot score stance"):
        chasm.run(SCORED, model="svm", metric=metric, out=tmp_path)


@BOTH
def test_systems_are_ranked_and_stored_predictions_score_the_same(tmp_path, kind):
    own = make_pipeline(TfidfVectorizer(), Ridge() if kind == "score" else LogisticRegression(C=10))
    settings = {"experiment": "systems", "seed": 0, "out": tmp_path}
    board = chasm.run(CORPORA[kind], model=["svm", hashed_words, own], **settings).set_index("kind")
    assert (
        board.loc[["svm", "pretrained", "estimator"], "cross"] > board["cross"]["chance"] + 5
    ).all()
    assert board["cross"]["majority"] == pytest.approx(board["cross"]["chance"], abs=0.5)
    kept = chasm.load_predictions(tmp_path, model="svm")
    kept.filter(regex="^(row|setup|predicted|p_.*)$").to_csv(tmp_path / "p.csv", index=False)
    again = chasm.run(CORPORA[kind], model=f"predictions:{tmp_path / 'p.csv'}", **settings)
    assert again.query("kind == 'predictions'")["cross"].item() == pytest.approx(
        board["cross"]["svm"]
    )
    assert json.loads((tmp_path / "chasm.json").read_text())["format"] == 2


def test_the_lowest_rmse_leads(tmp_path):
    settings = {"experiment": "systems", "seed": 0, "out": tmp_path, "metric": "rmse"}
    board = chasm.run(SCORED, model=["svm", hashed_words], **settings)
    assert board["cross"].is_monotonic_increasing and board["kind"][0] == "svm"
    assert 0 < board["low"][0] < board["cross"][0] < board["high"][0] < board["cross"].max()
    pd.testing.assert_frame_equal(board, chasm.leaderboard(tmp_path, metric="rmse"))


def test_the_same_numbers_as_classes_and_as_scores_are_stored_apart(tmp_path):
    table, settings = TOY.assign(label=TOY.index % 2 + 2 * IS_PRO), {"model": "svm", "seed": 0}
    as_classes = chasm.run(table, out=tmp_path, **settings)
    assert json.loads((tmp_path / "chasm.json").read_text())["format"] == 1
    assert chasm.run(table, out=tmp_path, label_kind="score", **settings)["chance"].item() == 0
    assert overall(tmp_path, "macro_f1")["cross"] == as_classes["cross"].item()
    assert overall(tmp_path, "pearson")["cross"] > 60


def test_each_topics_own_scale_changes_nothing(tmp_path):
    whole = SCORED.assign(label=(3 * SCORED["label"]).round())
    stretched = whole.assign(label=whole["label"] * (1 + 4 * (TOY["topic"] == "bees")))
    with pytest.raises(InputError, match="--scale topic"):
        chasm.run(stretched, model="svm", out=tmp_path)
    found = [
        chasm.run(table, model="svm", scale="topic", seed=0, out=tmp_path / str(n))["cross"].item()
        for n, table in enumerate([whole, stretched])
    ]
    assert found[0] == pytest.approx(found[1]) and overall(tmp_path / "0", "qwk")["cross"] > 70


@pytest.mark.slow
def test_a_class_and_a_score_share_a_study_and_a_report(tmp_path, capsys, caplog):
    joined = [";".join(own) or "none" for own in TAGS]
    TOY.assign(grade=SCORED["label"], tags=TAGS, joined=joined).to_json(
        path := tmp_path / "a.jsonl", orient="records", lines=True
    )
    flags = [
        "run",
        str(path),
        "--model",
        "svm",
        "--seed",
        "0",
        "--out",
        str(tmp_path / "out"),
        "--json",
    ]
    assert main([*flags, "--task", "stance", "--task", "grade", "--task", "tags"]) == 0
    metrics = {f["task"]: f["metric"] for f in json.loads(capsys.readouterr().out)["findings"]}
    assert metrics == {"stance": "macro_f1", "grade": "pearson", "tags": "macro_f1"}
    assert (
        main([*flags, "--task", "joined", "--label-separator", ";", "--experiment", "systems"]) == 0
    )
    assert main([*flags, "--task", "grade", "--experiment", "systems"]) == 0
    chasm.report(tmp_path / "out")
    pages = " ".join(page.read_text() for page in tmp_path.glob("out/site/*.html"))
    assert (
        "could not be made" not in pages + capsys.readouterr().err
        and "no effect" not in caplog.text
    )
    assert all(word in pages for word in ("RMSE", "train mean", "every label", "Lean and AUC"))


def agreement(kind, predicted, labels):
    if kind == "score":
        return 1 - ((predicted - labels) ** 2).mean() / labels.var()
    return np.mean([set(a) == set(b) for a, b in zip(predicted, labels, strict=True)])


@pytest.mark.slow
@BOTH
@pytest.mark.parametrize("system", ["svm", "", "pair:", "claim:", "tune:", "lora:"])
def test_a_kept_system_learns_and_loads_the_same(tmp_path, kind, system):
    model = system if system == "svm" else system + "google/bert_uncased_L-2_H-128_A-2"
    tuning = {"epochs": 25, "learning_rate": 2e-3} if system in ("tune:", "lora:") else {}
    table = CORPORA[kind]
    kept = chasm.fit(table, model=model, out=tmp_path / "kept", **tuning)
    new = pd.concat([table[["text", "topic"]], pd.DataFrame({"text": [""], "topic": "bees"})])
    found, again = (each.predict(new) for each in (kept, chasm.load_classifier(tmp_path / "kept")))
    assert agreement(kind, found["predicted"][:-1], table["label"]) > 0.5
    assert agreement(kind, found["predicted"][:-1], again["predicted"][:-1]) == pytest.approx(1)
    assert pd.isna(found["predicted"].iloc[-1]) and ("p_warm" in found) == (kind == "several")


@pytest.mark.slow
@BOTH
def test_a_tuning_is_ranked(tmp_path, kind):
    model = f"tune:{save_tiny('bert', tmp_path / 'tiny')}"
    settings = {"epochs": 12, "learning_rate": 5e-3, "seed": 0, "out": tmp_path / "out"}
    board = chasm.run(CORPORA[kind], model=model, experiment="systems", **settings).set_index(
        "kind"
    )
    assert board["in"]["tune"] > board["in"]["chance"] + 10 and not board["undertrained"]["tune"]


@pytest.mark.slow
@pytest.mark.parametrize("kind, scale", [("score", None), ("score", "topic"), ("several", None)])
def test_one_sheet_adapts_and_estimates(tmp_path, monkeypatch, capsys, kind, scale):
    monkeypatch.chdir(tmp_path)
    table = CORPORA[kind]
    old, new = (table[(table["topic"] == "orchards") == is_new] for is_new in (False, True))
    truth = new["label"].reset_index(drop=True)
    truth = truth + 25 if kind == "score" else truth.map(lambda own: [*own, "fruit"])
    chasm.fit(old, model="svm", scale=scale, out="kept")
    new[["text", "topic"]].to_csv("new.csv", index=False)
    assert main(["predict", "kept", "new.csv", "--out", "first.xlsx"]) == 0
    assert main(["sample", "first.xlsx", "--size", "30", "--out", "sheet.xlsx"]) == 0
    sheet = pd.read_excel("sheet.xlsx")
    typed = truth if kind == "score" else truth.map(", ".join)
    sheet.assign(label=typed[sheet["row"]].array).to_excel("sheet.xlsx", index=False)
    named = ["--class", "fruit"] * (kind == "several")
    assert main(["adapt", "kept", "new.csv", "--labels", "sheet.xlsx", *named]) == 0
    assert main(["predict", "adapted", "new.csv", "--out", "second.csv"]) == 0
    assert main(["estimate", "second.csv", "--labels", "sheet.xlsx", "--out", "paper"]) == 0
    before, after = (chasm.load_classifier(name).predict("new.csv") for name in ("kept", "adapted"))
    assert (
        agreement(kind, after["predicted"], truth)
        > 0.7
        > agreement(kind, before["predicted"], truth)
    )
    found = chasm.estimate_shares("second.csv", "sheet.xlsx")
    true = (
        truth.mean()
        if kind == "score"
        else 100 * truth.explode().value_counts()[found["label"]] / 60
    )
    assert ((found["low"].to_numpy() <= true) & (true <= found["high"].to_numpy())).all()
    twice = chasm.load_classifier("adapted").adapt("new.csv", "sheet.xlsx").predict("new.csv")
    assert agreement(kind, twice["predicted"], after["predicted"]) == pytest.approx(1)


@BOTH
def test_two_topics_are_compared_and_corrections_by_hand_do_not_count(kind):
    rng = np.random.default_rng(0)
    truth = rng.normal(size=600) + 2 * (np.arange(600) < 300)
    both = [truth.round(3), (truth + rng.normal(size=600)).round(3)]
    if kind == "several":
        both = [[["high"] * int(x > 1) + ["low"] * int(x < 0) for x in own] for own in both]
    posts = pd.DataFrame(
        {"text": [f"post {i}" for i in range(600)], "topic": ["a"] * 300 + ["b"] * 300}
    )
    sheet = chasm.draw_sample(posts := posts.assign(predicted=both[1]))
    sheet["label"] = pd.Series(both[0])[sheet["row"]].array
    first = chasm.compare_shares(posts, sheet).iloc[0]
    assert first["differs"] and first["difference"] < 0
    mended = posts.assign(
        predicted=posts["predicted"].mask(posts.index.isin(sheet["row"]), pd.Series(both[0]))
    )
    found = chasm.estimate_shares(mended, sheet)
    plain = (
        sheet["label"] if kind == "score" else 100 * sheet["label"].map(lambda own: "high" in own)
    )[:50].mean()
    assert found["mean" if kind == "score" else "share"][0] == pytest.approx(plain)
    assert found["pearson" if kind == "score" else "accuracy"].isna().all()


@pytest.mark.parametrize(
    "cells, settings, wanted",
    [
        ([["x"], [], ["y"]], {"label_kind": "several"}, [["x"], [], ["y"]]),
        ([["x", None], ["x", "y"], []], {}, [["x"], ["x", "y"], []]),
        (["[ 1 10]", "[1]", "[10]"], {}, [["1", "10"], ["1"], ["10"]]),
        ([["x"], ["x", "y"], ["z"]], {"drop_label": "y"}, [["x"], None, ["z"]]),
        (["2,05", "2", "5,125"], {}, [2.05, 2, 5.125]),
    ],
    ids=str,
)
def test_labels_as_people_save_them(cells, settings, wanted):
    found = chasm.load_corpus(TOY[:3].assign(label=cells), **settings)["label"]
    assert found.astype(object).where(found.notna(), None).tolist() == wanted


def test_commas_that_could_be_either_are_asked_about():
    with pytest.raises(InputError, match='--label-kind score.*--label-separator ","'):
        chasm.load_corpus(TOY[:3].assign(label=["1,5", "1", "5"]))


def test_a_topic_with_no_tick_at_all_is_unlabelled():
    ticks = pd.DataFrame({"a": ["x", "", "", ""], "b": ["", "x", "", ""]})
    table = TOY[:4].assign(topic=["t", "t", "t", "new"]).join(ticks)
    assert chasm.load_corpus(table, label_column=["a", "b"])["label"].isna().tolist() == [
        0,
        0,
        0,
        1,
    ]


def test_an_annotators_blank_row_erases_nothing_and_many_answers_are_refused():
    table = pd.DataFrame({"text": "Hum.", "topic": "bees", "annotator": [*"xyzx"]})
    assert chasm.load_corpus(table.assign(label=["a", "a", "b", None]))["label"].item() == "a"
    with pytest.raises(InputError, match="several different rows"):
        chasm.load_corpus(table.assign(label=[*"aabc"]))


def test_rmse_and_its_chance_ignore_a_large_constant(tmp_path):
    settings = {"model": "svm", "seed": 0, "metric": "rmse"}
    near, far = (
        chasm.run(SCORED.assign(label=SCORED["label"] + n), out=tmp_path / str(n), **settings)
        for n in (0, 10**9)
    )
    assert np.allclose(near[["cross", "chance"]], far[["cross", "chance"]], atol=1e-3)


def filled(predicted, truth, size=20):
    posts = TOY[["text", "topic"]].assign(predicted=predicted)
    sheet = chasm.draw_sample(posts, size)
    return posts, sheet.assign(label=pd.Series(truth)[sheet["row"]].array)


def test_a_topics_own_scale_spoils_no_other_estimate():
    first = (SCORED["label"] - 35) / 20
    plain = chasm.estimate_shares(*filled(first, SCORED["label"]))
    both = filled(first, SCORED["label"] * (1 + 9 * (TOY["topic"] == "trams")))
    pd.testing.assert_frame_equal(chasm.estimate_shares(*both)[:-1], plain[:-1])
    assert plain["counted"].isna().all() and chasm.compare_shares(*both).empty


def test_too_little_to_tell_gives_no_interval(tmp_path, capsys):
    assert chasm.estimate_shares(*filled(SCORED["label"], [3] * 250))["low"].isna().all()
    for name, table in zip("ab", filled(SCORED["label"], SCORED["label"], 2), strict=True):
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    assert main(["estimate", str(tmp_path / "a.csv"), "--labels", str(tmp_path / "b.csv")]) == 0
    assert "of 0 of 5 topics" in (said := capsys.readouterr().out) and "differ" not in said


def test_another_tools_predictions_are_known_for_their_kind():
    joined = [";".join(own) or "none" for own in TAGS]
    assert set(chasm.estimate_shares(*filled(joined, joined))["label"]) == {
        "warm",
        "europe",
        "maria",
    }
    grades = filled(1 + 2 * IS_PRO, SCORED["label"] / 10)
    assert chasm.estimate_shares(*grades, label_kind="score")["mean"].between(4, 5).all()


@pytest.mark.slow
@pytest.mark.parametrize("experiments", [["systems"], ["probing", "systems"]])
def test_a_report_opens_with_what_a_paper_needs_and_leads_to_fit(
    tmp_path, monkeypatch, capsys, experiments
):
    monkeypatch.chdir(tmp_path)
    SCORED.rename(columns={"topic": "theme"}).to_csv("a.csv", index=False)
    chasm.run("a.csv", model="svm", seed=0, experiment=experiments, topic_column="theme")
    assert main(["report", "results"]) == 0
    assert "Next: chasm fit a.csv --topic-column theme" in capsys.readouterr().out
    page, files = (
        (tmp_path / "results/site/index.html").read_text(),
        tmp_path.glob("results/paper/*"),
    )
    headings = re.findall("<h2>([^<,]*)</h2>", page)
    wanted = (
        ["The gap", "Why", "The leaderboard"] if experiments[1:] else ["The leaderboard", "Why"]
    )
    assert [h for h in headings if h in wanted] == wanted and "could not be made" not in page
    names = {path.name for path in files}
    assert {"leaderboard.tex", "methods.tex", "references.bib"} <= names and len(names) <= 8
