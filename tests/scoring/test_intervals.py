"""Both intervals are the stated formula, and they cover."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import t
from sklearn.metrics import f1_score

from chasm.data.copies import blocks_of
from chasm.data.folds import Split, draw_folds, match_sizes, plan_topics
from chasm.probes.fast import fit_fast
from chasm.probes.linear import Problem
from chasm.probes.recipes import STANDARD
from chasm.scoring.intervals import contrast
from examples import synthetic_topics
from fixtures.tallies import tally_of


@pytest.mark.parametrize("pooled", [True, False])
@pytest.mark.parametrize("n_seeds", [1, 3])
def test_the_intervals_equal_a_plain_jackknife(pooled, n_seeds):
    rng = np.random.default_rng(0)
    gold, topics = rng.integers(3, size=300), rng.integers(4, size=300)
    folds = {"in": np.arange(300) % 3, "cross": topics % 3}  # deleting topic 1 or 2 empties a fold
    predicted = {setup: rng.integers(3, size=(n_seeds, 300)) for setup in folds}

    def gaps(kept):
        scores = {}
        for setup, fold in folds.items():
            parts = [kept] if pooled else [kept & (fold == f) for f in np.unique(fold[kept])]
            f1 = [
                [f1_score(gold[p], row[p], average="macro") for p in parts]
                for row in predicted[setup]
            ]
            scores[setup] = 100 * np.mean(f1, axis=1)
        return scores["cross"] - scores["in"]

    def margin(parts):
        n, deleted = parts.max() + 1, np.array([gaps(parts != p).mean() for p in np.unique(parts)])
        variance = 2 * (n - 1) / n * ((deleted - deleted.mean()) ** 2).sum()
        variance += by_seed.var(ddof=1) / n_seeds if n_seeds > 1 else 0
        return t.ppf(0.975, n - 1) * np.sqrt(variance)

    by_seed = gaps(topics >= 0)
    tallies = {s: tally_of(gold, predicted[s], topics, folds[s], pooled) for s in folds}
    found = np.array(contrast([(1, tallies["cross"]), (-1, tallies["in"])]))[:, 0]
    assert found == pytest.approx([by_seed.mean(), margin(topics), margin(blocks_of(range(300)))])


def trial(n_topics, shift, topic_seed, seed, shuffled=False):
    """A gap, its margin over topics, and its margin with the topics held fixed."""
    features, labels, topics = synthetic_topics(n_topics, shift, topic_seed, seed)
    if shuffled:
        topics = np.random.default_rng(seed).permutation(topics)
    plan = plan_topics(pd.Series(topics).value_counts().to_dict(), 3)
    tallies = {}
    for setup, roles in match_sizes(draw_folds(pd.Series(topics), plan)).items():
        predicted, folds = np.zeros((2, len(labels)), int)
        for fold, split in enumerate(map(Split.of, roles)):
            probe = fit_fast(Problem.of(features, labels, split), STANDARD, seed)
            predicted[split.test], folds[split.test] = probe.predict(features, split.test), fold
        tallies[setup] = tally_of(labels, [predicted], topics, folds)
    return np.array(contrast([(1, tallies["cross"]), (-1, tallies["in"])]))[:, 0]


def coverage(gaps, margins):
    covered = (np.abs(gaps - gaps.mean()) <= margins).mean()
    print(f"mean gap {gaps.mean():.1f}, coverage {covered:.1%}")
    return covered


@pytest.mark.parametrize("n_topics", [3, 5, 8])
@pytest.mark.slow
def test_the_interval_over_topics_covers_the_mean_gap_of_new_topics(n_topics):
    gaps, margins, _ = np.transpose([trial(n_topics, 0.15, seed, seed) for seed in range(400)])
    assert coverage(gaps, margins) >= 0.9


@pytest.mark.slow
def test_the_fixed_interval_covers_the_mean_gap_of_new_texts():
    gaps, _, margins = np.transpose([trial(5, 0.15, 0, seed) for seed in range(400)])
    assert coverage(gaps, margins) >= 0.9


@pytest.mark.slow
def test_the_fixed_interval_finds_no_gap_when_the_topics_are_shuffled():
    gaps, _, margins = np.transpose([trial(5, 0.15, 0, seed, True) for seed in range(400)])
    found = (np.abs(gaps) > margins).mean()
    print(f"zero excluded in {found:.1%}")
    assert found <= 0.06


@pytest.mark.slow
def test_a_clear_shift_is_detected_with_eight_topics():
    gaps, margins, _ = np.transpose([trial(8, 0.6, seed, seed) for seed in range(100)])
    detected = (gaps + margins < 0).mean()
    print(f"mean gap {gaps.mean():.1f}, detected in {detected:.0%}")
    assert detected >= 0.95
