"""The estimate of a share, and its interval."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from scipy.stats import binomtest

from chasm.shares.margins import labels_for, share_of, share_with_gaps
from examples import trial_table, useless
from fixtures.pages import ROOT


def population(share, total, skill=3.0, seed=1):
    y = (np.arange(total) < share * total).astype(float)
    return y, expit(skill * y + np.random.default_rng(seed).normal(size=total) - 2.5)


def as_table(y, f):
    names = np.array(["no", "yes"])
    table = pd.DataFrame({"gold": names[y.astype(int)], "predicted": names[(f > 0.5) * 1]})
    return table.assign(topic="bees", p_no=1 - f, p_yes=f)


@pytest.mark.parametrize(("shares", "least"), [([0.03], 92), ([0.1, 0.2, 0.35, 0.5], 93)])
@pytest.mark.parametrize("total", [200, 2000])
def test_intervals_hold_on_average_however_bad_the_classifier_is(shares, least, total):
    table = pd.concat(as_table(*population(share, total)).assign(topic=share) for share in shares)
    for name, own in {"good": table, **useless(table)}.items():
        found = trial_table(own, [50]).loc[50]
        assert found["coverage"] >= least, name
        assert found["margin"] <= 1.05 * found["margin_alone"], name


def test_a_good_classifier_narrows_them():
    found = trial_table(as_table(*population(0.5, 500, skill=4)), [50]).loc[50]
    assert found["margin"] < 2 / 3 * found["margin_alone"] and found["coverage"] >= 93


def test_the_kept_trials_on_real_predictions():
    trials = pd.read_csv(ROOT / "nbs/results/scores/shares.csv").query("size == 50")
    assert len(trials) == 21 and (trials["coverage"] >= 93).all()
    ratio = (trials["margin"] / trials["margin_alone"]).set_axis(trials[["corpus", "model"]])
    assert ratio.max() <= 1.05 and ratio[[("argkp", "pair:NLI-MiniLM")]].item() <= 2 / 3


@pytest.mark.slow
@pytest.mark.parametrize("skill", [0, 1.5, 3])
def test_a_large_sample_agrees_with_ppi_py(skill):
    import ppi_py

    y, f = population(0.35, 400_000, skill)
    drawn, rest = np.split(np.random.default_rng(2).permutation(len(y)), [4000])
    ours = share_of(y[drawn], f[drawn], f.mean(), len(y))
    theirs = ppi_py.ppi_mean_pointestimate(y[drawn], f[drawn], f[rest])
    ends = ppi_py.ppi_mean_ci(y[drawn], f[drawn], f[rest], alpha=0.05)
    assert ours.value == pytest.approx(theirs.item(), abs=3e-4)
    assert [ours.low, ours.high] == pytest.approx(np.ravel(ends), abs=5e-4)


def test_with_no_classifier_and_many_texts_it_is_wilsons_interval():
    y = (np.arange(2000) < 60).astype(float)
    found = share_of(y, np.zeros(2000), np.zeros(()), 10**9)
    expected = binomtest(60, 2000).proportion_ci(method="wilson")
    assert [found.low, found.high] == pytest.approx(expected, abs=1e-5)


TEXTS = st.lists(st.tuples(st.booleans(), st.floats(0, 1), st.booleans()), min_size=1, max_size=30)


@given(TEXTS, st.integers(0, 50), st.floats(0, 1))
def test_two_shares_mirror_each_other_and_skipping_only_widens(texts, others, elsewhere):
    y, f, skipped = np.array(texts, float).T
    total = len(y) + others
    overall = (f.sum() + others * elsewhere) / total
    both = np.stack([y, 1 - y]), np.stack([f, 1 - f]), np.array([overall, 1 - overall]), total
    found = share_with_gaps(*both)
    assert (np.diff([[0, 0], found.low, found.value, found.high, [1, 1]], axis=0) >= 0).all()
    assert found.value.sum() == pytest.approx(1) == found.low[0] + found.high[1]
    if not others:
        assert found.low[0] == pytest.approx(y.mean()) == found.high[0]
    gaps = share_with_gaps(np.where(skipped, np.nan, both[0]), *both[1:])
    for fill in (0, 1):
        filled = share_of(np.where(skipped, fill, both[0]), *both[1:])
        assert (gaps.low <= filled.low).all() and (filled.high <= gaps.high).all()


def test_the_planned_number_of_labels_reaches_the_margin():
    y, f = population(0.4, 5000)
    draws = np.random.default_rng(3).random((100, 5000)).argsort()
    size = labels_for(0.04, share_of(y[draws[0, :300]], f[draws[0, :300]], f.mean(), 5000), 5000)
    found = share_of(y[draws[:, :size]], f[draws[:, :size]], f.mean(), 5000)
    assert np.mean(found.high - found.low) / 2 == pytest.approx(0.04, abs=0.004)
