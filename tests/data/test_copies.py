"""Copies of a text make no gap, and looser ones are measured."""

import json
import unicodedata

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

import chasm
from chasm.commands.cli import main
from chasm.commands.endings import ending
from chasm.data.copies import essence, near_copy_shares
from chasm.data.folds import Split, draw_folds, plan_topics
from chasm.reports.methods import as_plain, statements
from chasm.reports.screens import show
from chasm.results.conditions import open_results
from fixtures.toy import hashed_words


def copied_table(*spellings):
    """Random labels. Each text is there as it is, and in each of these spellings."""
    rng = np.random.default_rng(0)
    texts = [" ".join(f"wé{word}" for word in rng.integers(9000, size=12)) for _ in range(300)]
    table = pd.DataFrame({"text": texts, "label": rng.choice(["pro", "con"], 300)})
    table["topic"] = (table.index % 5).astype(str)
    copies = [table.assign(text=table["text"].map(spelling)) for spelling in spellings]
    return pd.concat([table, *copies], ignore_index=True)


SPELLINGS = {
    "trailing spaces": "{}  ".format,
    "a retweet": "RT @name: {}".format,
    "a link": "{} https://example.org/a?b=1".format,
    "case": str.upper,
    "punctuation": "“{}!”".format,
    "Unicode form": lambda text: unicodedata.normalize("NFD", text),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_a_copy_is_a_repeat(name):
    assert essence(copied_table(SPELLINGS[name])["text"]).nunique() == 300


def test_copies_with_random_labels_make_no_gap(tmp_path):
    table = copied_table(SPELLINGS["trailing spaces"], SPELLINGS["a retweet"])
    settings = {"model": "svm", "task": "stance", "seed": 0, "out": tmp_path}
    (kept_apart,) = chasm.run(table, recipe="released", **settings).itertuples()
    (grouped,) = chasm.run(table, **settings).itertuples()
    assert kept_apart.gap < -25 and abs(grouped.gap) < 8
    assert grouped.fixed_low < 0 < grouped.fixed_high and grouped.low < 0 < grouped.high


def test_the_share_of_near_copies_equals_a_plain_count():
    table = copied_table("{} too".format).iloc[:450]
    folds = draw_folds(table["topic"], plan_topics(table["topic"].value_counts().to_dict(), 3))
    vectors = TfidfVectorizer().fit_transform(table["text"])
    near, plain = (vectors @ vectors.T).toarray() >= 0.7, {}
    for setup, roles in folds.items():
        found = [near[s.test][:, s.train].any(axis=1) for s in map(Split.of, roles)]
        plain[setup] = 100 * np.concatenate(found).mean()
    assert near_copy_shares(table["text"], folds) == pytest.approx(plain) and plain["in"] > 20


def test_a_run_and_inspect_warn_of_looser_copies(tmp_path, caplog, capsys):
    copied_table("{} too".format).to_csv(path := tmp_path / "corpus.csv", index=False)
    chasm.run(path, model=hashed_words, task="stance", seed=0, out=tmp_path / "out")
    assert "near copy in train In-Topic, and 0% Cross-Topic" in caplog.text
    assert main(["inspect", str(path), "--json"]) == 0
    about = json.loads(capsys.readouterr().out)
    assert about["near_copies"]["in"] > 30 and any("near copy" in w for w in about["warnings"])


def test_near_copies_are_named_wherever_a_score_is_quoted(tmp_path, capsys):
    table, out = copied_table("{} too".format), tmp_path / "out"
    table.loc[300:, "topic"] = (table.index[300:] // 60).astype(str).str[-1]  # copies cross topics
    table.to_csv(path := tmp_path / "corpus.csv", index=False)
    chasm.run(path, experiment="systems", model="svm", seed=0, out=out)
    results = open_results(out)
    shares = results.conditions[0].units[0]["near_copies"]
    assert shares["cross"] > 20

    show(ending(["systems"], results))
    assert "both scores may be too high" in " ".join(capsys.readouterr().out.split())
    assert f"and {shares['cross']:.0f}% Cross-Topic have a near copy" in as_plain(
        statements(results)
    )
    card = chasm.fit(path, model="svm", results=out).card
    assert f"may be too high, as {shares['cross']:.0f}% of its test texts" in card
