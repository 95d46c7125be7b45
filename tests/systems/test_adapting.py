"""A few labels of a new topic give a better classifier, and honest numbers about it."""

import json
import shlex

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.utils.class_weight import compute_sample_weight

import chasm
from chasm.commands.cli import main
from chasm.encoders.spans import Claim, tokenise, windows
from chasm.probes.adapting import choose, left_out, solve
from chasm.results.conditions import open_results
from chasm.runs.design import corpus_of
from chasm.runs.known_models import ENGLISH
from chasm.runs.settings import make_study
from chasm.studies.systems import line_up
from chasm.support.disk import file_digest
from fixtures.findings import found_in
from fixtures.tiny import save_tiny
from fixtures.toy import hashed_words, hinted_table, noisy_table, one_hot, toy_table

POINTS = {
    "pro": ["They carry crowds to work", "Cleaner air comes with them", "The ride is smooth"],
    "con": ["Rails cost millions", "Cyclists crash on the tracks", "Wires spoil the skyline"],
}


def trams(n=120, topic="streetcars"):
    """Model-written posts, whose words the toy corpus lacks."""
    rng = np.random.default_rng(0)
    truth = rng.choice(["pro", "con"], n)
    texts = [f"{rng.choice(POINTS[side])}, says reader {i}." for i, side in enumerate(truth)]
    return pd.DataFrame({"text": texts, "topic": topic, "truth": truth})


def filled(posts, size=20, **options):
    sheet = chasm.draw_sample(posts, size, **options)
    return sheet.assign(label=posts["truth"].to_numpy()[sheet["row"]])


def accuracy(classifier, posts):
    return (classifier.predict(posts)["predicted"] == posts["truth"]).mean()


@pytest.fixture(scope="module")
def svm():
    return chasm.fit(toy_table(), model="svm")


@pytest.mark.parametrize("seed", range(5))
def test_leaving_one_out_equals_solving_again(seed):
    rng, n = np.random.default_rng(seed), 2 + 3 * seed
    phi, first = rng.normal(size=(n, 6)), rng.dirichlet([1] * 4, n)
    labels = rng.choice(4, n, p=[0.6, 0.3, 0.1, 0])
    for i, found in enumerate(left_out(phi, first, labels)):
        trust, weights = solve(*(np.delete(each, i, axis=0) for each in (phi, first, labels)))
        assert found == pytest.approx(trust * (first[i] - 1 / 4) + phi[i] @ weights)


def test_a_copy_is_chosen_only_when_nothing_else_is_left():
    rows = choose(np.repeat(np.eye(3), [20, 1, 1], axis=0), 30)
    assert {20, 21} < set(rows[:3]) and sorted(rows) == list(range(22))


@pytest.mark.parametrize("model", ["svm", hashed_words, "estimator"])
def test_any_classifier_learns_a_topic_and_is_itself_unchanged(model):
    model = make_pipeline(CountVectorizer(), LinearSVC()) if model == "estimator" else model
    old, posts, others = chasm.fit(toy_table(), model=model), trams(), toy_table()
    before = old.predict(posts)
    new = old.adapt(posts, filled(posts, choose=True))
    assert accuracy(old, posts) < 0.8 and accuracy(new, posts) > 0.95
    assert old.predict(posts).equals(before) and not old.record.adapted
    assert new.predict(others).equals(old.predict(others))


def test_it_is_saved_and_adapted_again_for_more_labels_and_another_topic(svm, tmp_path):
    posts, buses = trams(), trams(topic="buses").replace({"truth": {"pro": "con", "con": "pro"}})
    first = svm.adapt(posts, filled(posts, 10, choose=True))
    loaded = chasm.load_classifier(first.save(tmp_path))
    assert loaded.predict(posts).equals(first.predict(posts))
    assert json.loads((tmp_path / "classifier.json").read_text())["format"] == 2

    later = posts[60:].reset_index(drop=True).assign(topic="STREETCARS")
    again = loaded.adapt(later, sheet := filled(later, 10)).adapt(buses, filled(buses))
    texts = {*sheet["text"], *filled(posts, 10, choose=True)["text"]}
    assert again.record.adapted["streetcars"]["labels"] == len(texts)
    assert accuracy(again, pd.concat([posts, buses])) > 0.9


def test_a_file_with_no_topic_is_one_topic(svm, caplog):
    posts = trams().drop(columns="topic")
    assert accuracy(svm.adapt(posts, filled(posts)), posts) > 0.9
    assert accuracy(svm.adapt(trams(), filled(trams())), posts) > 0.9
    assert "adapted to streetcars. The texts have no topic column" in caplog.text
    both = svm.adapt(trams(topic="buses"), filled(trams(topic="buses"))).adapt(posts, filled(posts))
    assert accuracy(both, posts) > 0.9 and both.predict(toy_table()).equals(
        svm.predict(toy_table())
    )


def test_a_new_class_that_is_a_number_keeps_the_labels_numbers():
    old = chasm.fit(toy_table().assign(label=lambda t: (t["label"] == "pro") * 1), model="svm")
    sheet = chasm.draw_sample(trams(), 4).assign(label=[0, 1, None, 2])
    assert old.adapt(trams(), sheet).classes == [0, 1, 2]


def test_a_sample_of_unequal_parts_gives_no_accuracy(svm):
    posts = trams().assign(outlet=["a"] * 100 + ["b"] * 20)
    assert svm.adapt(posts, filled(posts, 10, by="outlet")).record.adapted == {
        "streetcars": {"labels": 20}
    }


def test_a_class_that_only_the_sheet_has_is_learnt_and_a_slip_is_refused(svm):
    posts = trams()
    posts.loc[posts["text"].str.startswith("Rails"), "truth"] = "money"
    new = svm.adapt(posts, sheet := filled(posts, 30))
    assert new.classes == [*svm.classes, "money"] and accuracy(new, posts) > 0.95
    assert (new.predict(toy_table())["p_money"] == 0).all()
    with pytest.raises(chasm.InputError, match="perhaps pro"):
        svm.adapt(posts, sheet.replace({"label": {"money": "proo"}}))
    with pytest.raises(chasm.InputError, match="none of the classifier's classes"):
        svm.adapt(posts, sheet.assign(label="yes"))


def test_a_labelled_text_is_predicted_without_its_own_label(svm):
    """With labels that are noise, fitted predictions would be nearly all right."""
    posts = trams(400).assign(truth=np.random.default_rng(1).choice(["pro", "con"], 400))
    new = svm.adapt(posts, sheet := filled(posts, 60))
    (shares,) = chasm.estimate_shares(new.predict(posts), sheet)[:1].to_dict("records")
    on_card = new.record.adapted["streetcars"]["accuracy"]
    assert on_card == pytest.approx([shares[f"accuracy{end}"] for end in ("", "_low", "_high")])
    assert on_card[1] < 100 * accuracy(new, posts) < on_card[2] and on_card[0] < 70

    row = sheet["row"][0]
    without = svm.adapt(posts, sheet.assign(label=["", *sheet["label"][1:]]))
    order = [each.predict(posts).filter(like="p_").loc[row].argsort() for each in (new, without)]
    assert order[0].equals(order[1])


def test_a_chosen_sheet_extends_and_gives_no_shares_and_no_accuracy(svm):
    posts = trams()
    small, large = filled(posts, 6, choose=True), filled(posts, 12, choose=True)
    assert small["text"].str[:4].nunique() >= 5 and large[:6].equals(small)
    longer = chasm.draw_sample(posts, 12, labels=small.drop(index=2), choose=True)
    assert len(longer) == 12 and (longer["label"] != "").sum() == 5
    assert "accuracy" not in svm.adapt(posts, large).record.adapted["streetcars"]
    with pytest.raises(chasm.InputError, match="were chosen to teach"):
        chasm.estimate_shares(svm.predict(posts), large)
    with pytest.raises(chasm.InputError, match="Add --choose"):
        chasm.draw_sample(posts, 20, labels=small)
    with pytest.raises(chasm.InputError, match="does not match"):
        svm.adapt(posts[::-1], small)


def test_fit_adapts_to_a_small_topic_and_keeps_it_out_of_train_and_dev(tmp_path):
    old, posts = toy_table(per_topic=100), trams()
    few = posts[:20].rename(columns={"truth": "label"})
    plain, kept = (chasm.fit(table, model="svm") for table in (old, pd.concat([old, few])))
    assert list(kept.record.adapted) == ["streetcars"] and accuracy(kept, posts[20:]) > 0.9
    assert kept.predict(old).equals(plain.predict(old))
    assert kept.predict(posts)["trained_on"].tolist() == [True] * 20 + [False] * 100
    assert chasm.load_classifier(kept.save(tmp_path)).predict(posts).equals(kept.predict(posts))


@pytest.mark.parametrize("model", ["svm", one_hot])
@pytest.mark.parametrize("right", [0.45, 0.85])
def test_a_classifier_is_as_sure_on_a_new_topic_as_it_is_right(model, right):
    table = hinted_table(3000, right, topics=6)
    found = chasm.fit(table.query("topic != 't0'"), model=model).predict(
        table.query("topic == 't0'")
    )
    sure = found.filter(like="p_").max(axis=1).mean()
    assert sure == pytest.approx((found["predicted"] == found["label"]).mean(), abs=0.05)


def test_every_command_says_when_nothing_is_usable(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    hinted_table(right=0.42).to_csv("corpus.csv", index=False)
    assert main(["fit", "corpus.csv", "--model=svm", "--json"]) == 0
    fitted = json.loads(capsys.readouterr().out)
    assert "not usable" in fitted["card"] and "--choose --size 20" in fitted["next"]
    assert main(["predict", "classifier", "corpus.csv", "--out=labelled.csv"]) == 0
    assert "not usable" in (said := capsys.readouterr().err) and said.endswith("--choose\n")
    chasm.run("corpus.csv", model="svm", experiment="systems")
    best, *_ = found_in("results", "systems")
    assert best.verdict == "not usable" and "--choose" in best.next.command
    assert "not usable" not in chasm.fit(hinted_table(), model="svm").card


@pytest.mark.slow
def test_four_commands_give_a_better_classifier_by_following_each_next(
    tmp_path, monkeypatch, capsys
):
    def after(command):
        assert main(shlex.split(command)[1:]) == 0
        return capsys.readouterr().out.rpartition("Next: ")[2].strip()

    monkeypatch.chdir(tmp_path)
    noisy_table().to_csv("old.csv", index=False)
    (posts := trams()).rename(columns={"text": "my words"}).to_csv("new file.csv", index=False)
    after("chasm fit old.csv")
    saved = {path: file_digest(path) for path in tmp_path.glob("classifier/*")}
    adapt = after("chasm sample 'new file.csv' --choose --size 20 --text-column 'my words'")
    sheet = pd.read_excel("to-label.xlsx")
    sheet["label"] = posts["truth"][sheet["row"]].str.upper().to_numpy()
    sheet[::-1].to_excel("to-label.xlsx", index=False)
    adapt = adapt.replace("CLASSIFIER", "classifier")
    assert main([*shlex.split(adapt)[1:], "--out=classifier"]) == 2
    after(after(adapt))
    assert pd.read_csv("labelled.csv").eval("predicted == truth").mean() > 0.95
    assert saved == {path: file_digest(path) for path in tmp_path.glob("classifier/*")}


@pytest.mark.slow
def test_fit_keeps_the_leader_whether_or_not_it_was_stored(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    unasked = chasm.fit(table := noisy_table())
    assert not list(tmp_path.iterdir())
    chasm.run(
        table, experiment="systems", model=unasked.record.system, test_topic="bees", out="one"
    )
    assert chasm.fit(table, results="one").record.score == unasked.record.score
    best = chasm.run(table, experiment="systems").dropna(subset="seeds").iloc[0]
    monkeypatch.setattr("chasm.calls.fitting.train", None)
    for kept in (unasked, chasm.fit(table)):
        assert kept.record.system == best["model"]
        assert kept.record.score["cross"] == pytest.approx(best["cross"])
    two = chasm.fit(table[table["topic"].isin(table["topic"].unique()[:2])])
    assert two.record.score is None and "too few topics" in two.record.training["why"]


def test_curves_gives_what_adapt_gives(tmp_path):
    table = noisy_table()[["text", "topic", "label"]]
    chasm.run(table, model=hashed_words, experiment="curves", out=tmp_path)
    plain, point = (open_results(tmp_path).where(target_labels=n, remedy="none") for n in (0, 10))
    (c,), (before,) = point, plain
    unit = next(u for u in c.units if (u["fold"], u["seed"]) == (0, 0))
    role = before.instances["cross_0"].to_numpy()
    dev_topics = table["topic"][role == "dev"].unique()
    known = table[np.isin(role, ["train", "dev"])]
    classifier = chasm.fit(known, model=hashed_words, dev_topic=dev_topics, refit=False)
    new = table[role == "test"]
    sheet = chasm.draw_sample(new, len(new))
    rows = new.index[sheet["row"]]
    sheet["label"] = new["label"][rows].where(rows.isin(unit["added"]), "").to_numpy()
    found, stored = classifier.adapt(new, sheet).predict(new), c.table(unit)
    same = found["predicted"][stored["instance"]].to_numpy() == stored["predicted"].to_numpy()
    assert same.all()
    assert found["p_pro"][stored["instance"]].tolist() == pytest.approx(stored["p_pro"], abs=0.01)


@pytest.mark.parametrize(
    ("topics", "prefix"),
    [
        (["gun_control", "Climate Change is a Real Concern", "bees"], "claim:"),
        (["We should ban cars", "Bees ought to be kept", "Trams are worth it"], "pair:"),
        (["电车", "养蜂", "核能发电"], "claim:"),
        (["我们应该禁止私家汽车", "城市里应该允许养蜂", "有轨电车值得投资建设"], "pair:"),
    ],
)
def test_names_get_a_claim_and_sentences_are_read_as_they_are(topics, prefix):
    table = pd.DataFrame({"text": ["One.", "Two.", "Three."], "topic": topics, "label": [*"aab"]})
    assert line_up(ENGLISH, corpus_of(make_study({"corpus": table})))[-1].startswith(prefix)


def test_a_claim_is_a_probe_of_the_text_and_its_hypothesis(tmp_path):
    model, table = str(save_tiny("bert", tmp_path / "tiny")), toy_table()
    kept = chasm.fit(table, model=f"claim:{model}", hypothesis="We like {topic} .")
    pairs = [(row.text, f"We like {row.topic} .") for row in table.itertuples()]
    vectors = chasm.encode(model, pairs)
    plain = chasm.Probe(C=kept.fitted.head.probe.history["C"])
    plain.fit(
        vectors, table["label"], sample_weight=compute_sample_weight("balanced", table["label"])
    )
    found = chasm.load_classifier(kept.save(tmp_path / "kept")).predict(table)
    assert found["predicted"].tolist() == plain.predict(vectors).tolist()

    tokenizer = kept.fitted.encoder.checkpoint.tokenizer
    (pieces,) = tokenise(tokenizer, [Claim("we " * 100, "we like")])
    assert all(len(window) <= 32 for window in windows(pieces, 32))
    with pytest.raises(chasm.InputError, match="unknown field"):
        chasm.fit(table, model=f"claim:{model}", hypothesis="It is {word}.")


def test_a_probe_takes_c_and_weights():
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(200, 5)), rng.uniform(0, 3, 200)
    y = X[:, 0] + rng.normal(size=200) > 0
    plain = make_pipeline(StandardScaler(), LogisticRegression(C=0.05))
    plain.fit(X, y, logisticregression__sample_weight=weights)
    ours = chasm.Probe(C=0.05).fit(X, y, sample_weight=weights)
    assert ours.predict_proba(X) == pytest.approx(plain.predict_proba(X), abs=1e-3)
    with pytest.raises(chasm.InputError, match="converged"):
        chasm.Probe("standard", C=1).fit(X, y)
