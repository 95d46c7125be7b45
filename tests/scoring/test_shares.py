"""The estimate of a share, and its interval."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import hypergeom, multivariate_hypergeom

from chasm.shares import margins
from chasm.shares.margins import SKIPPED, UNDRAWN, Counts, counts_of, share_of
from fixtures.pages import ROOT

SIZES = [(20, 400), (50, 400), (100, 400), (50, 60)]
GRID = list(product([1, 3, 8, 20, 50], [50, 90, 100], [0, 3, 12, 50], SIZES))


def exact_coverage(share, recall, alarms, size, total):
    """Summed over the samples. Those too unlikely to be worth the time count as misses."""
    members = max(1, round(total * share / 100))
    hits, false = round(members * recall / 100), round((total - members) * alarms / 100)
    cells = np.array([total - members - false, members - hits, false, hits])
    reach = [np.arange(hypergeom.isf(1e-4, total, n, size) + 1, dtype=int) for n in cells[1:]]
    samples = np.array([[size - sum(rest), *rest] for rest in product(*reach) if sum(rest) <= size])
    chances, covered = multivariate_hypergeom.pmf(samples, cells, size), 0
    sizes = np.r_[cells.reshape(2, 2).sum(axis=1), 0]
    for sample, chance in zip(samples[chances > 1e-5], chances[chances > 1e-5], strict=True):
        found = share_of(Counts(np.r_[sample, 0, 0].reshape(3, 2), 0 * sizes, sizes))
        covered += chance * (found.low[1] - 1e-9 <= members / total <= found.high[1] + 1e-9)
    return 100 * covered


@pytest.mark.parametrize("cell", list(product([1, 3, 8], [50, 100], [0, 3], SIZES[1::2])))
def test_a_rare_class_that_is_half_missed_is_covered(cell):
    assert exact_coverage(*cell[:3], *cell[3]) >= 93


@pytest.mark.slow
def test_every_cell_of_the_grid_is_covered():
    found = pd.Series({str(cell): exact_coverage(*cell[:3], *cell[3]) for cell in GRID})
    print(found.describe(), found.idxmin())
    assert len(found) == 240 and found.min() >= 93


def test_the_kept_trials_on_real_predictions():
    trials = pd.read_csv(ROOT / "nbs/results/scores/new-topics-shares.csv")
    assert len(trials) == 12 and (trials["coverage"] >= 93).all()
    margin = trials.query("corpus == 'argkp' and labels == 50").set_index("with")["margin"]
    assert margin["first stage"] <= 0.75 * margin["labels alone"]


@pytest.mark.parametrize("right", [0, 1, 12, 20])
def test_the_interval_of_the_accuracy_is_the_exact_one(right):
    typed = np.repeat([0, 1, UNDRAWN], [right, 20 - right, 70])
    found = np.ravel(margins.accuracy_of(counts_of(np.zeros(90, int), typed, 2)))
    every = np.arange(91)
    tails = np.minimum(hypergeom.cdf(right, 90, every, 20), hypergeom.sf(right - 1, 90, every, 20))
    assert found == pytest.approx([right / 20, *every[tails > 0.025][[0, -1]] / 90])


TEXTS = st.lists(st.tuples(st.integers(-1, 2), st.integers(0, 2), st.integers(0, 2)), min_size=1)


@given(TEXTS)
def test_shares_add_up_and_skipping_only_widens(texts):
    predicted, gold, fate = np.array([*texts, (0, 0, 0)]).T
    typed = np.select([fate == 0, fate == 1], [gold, SKIPPED], UNDRAWN)
    found = share_of(counts_of(predicted, typed, 3))
    assert (np.diff([[0] * 3, found.low, found.value, found.high, [1] * 3], axis=0) > -1e-9).all()
    assert found.value.sum() == pytest.approx(1)
    exact = share_of(counts_of(predicted, gold, 3))
    assert np.array(exact) == pytest.approx(np.tile(np.eye(3)[gold].mean(axis=0), (3, 1)))
    if not (fate == 2).any():
        assert (found.low <= exact.value + 1e-9).all() and (exact.value <= found.high + 1e-9).all()


def test_a_huge_topic_has_the_interval_of_a_large_one():
    labelled, sizes = np.array([[25, 3], [4, 18], [0, 0]]), np.array([6, 4, 0])
    large, huge = (share_of(Counts(labelled, 0 * sizes, n * sizes)) for n in (500, 10**6))
    assert np.array(huge) == pytest.approx(np.array(large), abs=0.003)


def test_the_planned_number_of_labels_reaches_the_margin():
    rng, gold = np.random.default_rng(3), (np.arange(5000) < 2000).astype(int)
    predicted = np.where(rng.random(5000) < 0.85, gold, 1 - gold)

    def drawn(size):
        return counts_of(predicted, np.where(rng.permutation(5000) < size, gold, UNDRAWN), 2)

    size = margins.labels_for(0.04, drawn(600))
    widths = [np.ptp(share_of(drawn(size)), axis=0)[0] for _ in range(30)]
    assert np.mean(widths) / 2 == pytest.approx(0.04, abs=0.004)
