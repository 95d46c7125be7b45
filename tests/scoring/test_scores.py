"""Scores equal scikit-learn's."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import accuracy_score, f1_score, precision_recall_fscore_support

from chasm.probes.linear import dev_scores
from chasm.results.frames import score_rows
from chasm.scoring.intervals import contrast
from fixtures.tallies import tally_of

CLASS, THREE = st.integers(0, 4), st.integers(0, 2)
ROWS = st.lists(
    st.tuples(CLASS, CLASS, st.sampled_from("ab"), THREE, st.booleans()), min_size=1, max_size=40
)


def by_scikit_learn(table, metric, label, pooled):
    values = []
    for part in [table] if pooled else [own for _, own in table.groupby("fold")]:
        gold, predicted = part["gold"], part["predicted"]
        if metric == "accuracy":
            values.append(100 * accuracy_score(gold, predicted))
        elif metric in ("main", "macro_f1"):
            labels = gold.unique() if pooled else None
            values.append(
                100 * f1_score(gold, predicted, labels=labels, average="macro", zero_division=0)
            )
        elif metric == "never_predicted":
            values.append(len(set(gold) - set(predicted)))
        elif int(label) in {*gold, *predicted}:
            scores = precision_recall_fscore_support(
                gold, predicted, labels=[int(label)], zero_division=0
            )
            values.append(100 * scores[["precision", "recall", "f1"].index(metric)][0])
    return np.mean(values)


@given(ROWS, st.booleans())
def test_every_slice_equals_scikit_learn(rows, pooled):
    table = pd.DataFrame(rows, columns=["gold", "predicted", "topic", "fold", "seen"])
    tally = tally_of(
        table["gold"], [table["predicted"]], table["topic"], table["fold"], pooled, table["seen"]
    )
    scored = score_rows(tally)
    for row in pd.concat(
        [scored.head(2), scored.sample(6, replace=True, random_state=0)]
    ).itertuples():
        own = table if pd.isna(row.topic) else table[table["topic"] == row.topic]
        own = own if row.subset == "all" else own[own["seen"] == (row.subset == "seen")]
        assert row.value == pytest.approx(by_scikit_learn(own, row.metric, row.label, pooled))
        assert row.support == (
            len(own) if pd.isna(row.label) else (own["gold"] == int(row.label)).sum()
        )
    on_dev, _ = dev_scores(np.eye(5)[table["predicted"]], table["gold"].to_numpy())
    assert on_dev == pytest.approx(by_scikit_learn(table, "macro_f1", None, pooled=True))


@pytest.mark.parametrize("pooled", [True, False])
def test_an_absent_class_does_not_lower_macro_f1(pooled):
    assert tally_of([0, 0], [[0, 0]], ["a", "a"], [0, 0], pooled, n_classes=2).scores()[0, 0] == 100


def test_identical_predictions_give_a_gap_of_exactly_zero():
    rng = np.random.default_rng(0)
    topics = rng.integers(6, size=500)
    gold = np.where(topics == 0, rng.integers(5, size=500), rng.integers(3, size=500))
    predicted = rng.integers(4, size=(3, 500))
    inside, cross = (tally_of(gold, predicted, topics, f) for f in (np.arange(500) % 3, topics % 3))
    assert not np.array(contrast([(1, cross), (-1, inside)]))[:, :2].any()


@pytest.mark.parametrize("pooled", [True, False])
@pytest.mark.parametrize("size", [2**14 - 1, 2**16])
def test_large_counts_do_not_overflow(size, pooled):
    gold, topics = np.zeros(3 * size, int), np.repeat([0, 1, 2], size)
    tally = tally_of(gold, [gold], topics, gold, pooled, n_classes=2)
    assert np.array(contrast([(1, tally)]))[:, 0].tolist() == [100, 0, 0]
    assert set(score_rows(tally).query("metric == 'macro_f1'")["value"]) == {100}
