"""The fast trainer is the plain one, and the converged probe is scikit-learn's."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from transformers import get_linear_schedule_with_warmup

from chasm.probes import fast
from chasm.probes.converged import fit_converged
from chasm.probes.fast import adamw, fit_fast
from chasm.probes.linear import fit_plain, learning_rates
from chasm.probes.recipes import RELEASED, STANDARD
from chasm.support.threads import in_threads
from examples import clouds


@pytest.mark.parametrize("recipe", [STANDARD, RELEASED], ids=lambda recipe: recipe.name)
@pytest.mark.parametrize(
    "n, width, n_classes, scale",
    [(700, 33, 17, 1), (403, 7, 2, 20), (6, 8, 3, 1), (900, 96, 40, 5)],
)
def test_without_dropout_the_weights_match(recipe, n, width, n_classes, scale):
    problem, recipe = clouds(n, width, n_classes), replace(recipe, dropout=0.0)
    problem = replace(problem, features=scale * problem.features)
    ours, plain = fit_fast(problem, recipe, 1), fit_plain(problem, recipe, 1)
    assert ours.history["epoch"] == plain.history["epoch"]
    np.testing.assert_allclose(ours.history["dev_loss"], plain.history["dev_loss"], rtol=1e-4)
    np.testing.assert_allclose(ours.weights, plain.weights, atol=2e-5)
    np.testing.assert_allclose(ours.bias, plain.bias, atol=2e-5)


@pytest.mark.slow
@pytest.mark.parametrize("recipe", [STANDARD, RELEASED], ids=lambda recipe: recipe.name)
def test_with_dropout_the_scores_agree_within_the_spread_over_seeds(recipe):
    problem = clouds(1500, 64)
    problem = replace(problem, features=8 * problem.features)
    histories = [
        [fit(problem, recipe, s).history for s in range(5)] for fit in (fit_fast, fit_plain)
    ]
    for score in (lambda h: max(h["dev_f1"]), lambda h: h["dev_loss"][-1]):
        ours, plain = ([score(history) for history in each] for each in histories)
        assert abs(np.mean(ours) - np.mean(plain)) < np.std(plain, ddof=1)
    undropped = fit_fast(problem, replace(recipe, dropout=0.0), 0).history
    assert undropped["dev_loss"] != histories[0][0]["dev_loss"]


def test_every_input_is_dropped_at_the_rate_and_apart_from_its_neighbour():
    rng = np.random.default_rng(0)
    strip = fast.dropout_strip(0.2, 50, rng)
    masks = np.stack([strip[place : place + 50] for place in rng.integers(0, fast.STRIP, 20_000)])
    assert set(np.unique(masks)) == {0, 1.25}
    assert np.abs((masks == 0).mean(axis=0) - 0.2).max() < 0.015
    assert np.abs(np.corrcoef(masks.T) - np.eye(50)).max() < 0.07


def test_the_schedule_is_linear_warm_up_and_decay():
    rates = learning_rates(clouds(1000), STANDARD).ravel()
    optimiser = torch.optim.SGD([torch.zeros(1)], lr=5e-4)
    (share,) = get_linear_schedule_with_warmup(optimiser, len(rates) // 10, len(rates)).lr_lambdas
    np.testing.assert_allclose(rates, [5e-4 * share(step) for step in range(20 * 13)])


def test_the_best_epoch_is_the_one_returned():
    problem = clouds(400)
    labels = problem.labels.copy()
    labels[problem.dev] = (labels[problem.dev] + 1) % 5  # so that training only makes dev worse
    probe = fit_fast(replace(problem, labels=labels), STANDARD, 0, by="loss")
    loss = -probe.log_probabilities(problem.features, problem.dev)[range(80), labels[problem.dev]]
    assert probe.history["epoch"] < 20
    assert loss.mean() == pytest.approx(min(probe.history["dev_loss"]), rel=1e-5)


def test_results_depend_on_the_seed_alone():
    problem = clouds()
    alone = {seed: fit_fast(problem, STANDARD, seed).weights for seed in range(4)}
    crowd = in_threads(lambda seed: (seed, fit_fast(problem, STANDARD, seed).weights), alone, 4)
    assert all(np.array_equal(weights, alone[seed]) for seed, weights in crowd)
    assert not np.array_equal(alone[0], alone[1])


def test_the_optimiser_never_holds_a_denormal_number():
    state, gradient = (
        np.ones((3, 1, 8), np.float32),
        np.geomspace(1e-44, 1e-12, 8, dtype=np.float32),
    )
    state[1:] = 1e-28
    for step in range(1, 20_000):
        adamw(state, gradient, 1.0, step, 5e-4, 0.01)
    assert not ((state != 0) & (np.abs(state) < np.finfo(np.float32).tiny)).any()


@pytest.mark.parametrize("n_classes", [2, 5])
def test_converged_is_a_scikit_learn_pipeline(n_classes):
    problem = clouds(n_classes=n_classes)
    probe = fit_converged(problem)
    model = make_pipeline(StandardScaler(), LogisticRegression(C=probe.history["C"], tol=1e-8))
    model.fit(problem.features[problem.train], problem.labels[problem.train])
    ours = np.exp(probe.log_probabilities(problem.features, problem.dev))
    np.testing.assert_allclose(ours, model.predict_proba(problem.features[problem.dev]), atol=5e-3)


def test_converged_ignores_the_scale_of_each_feature():
    problem = clouds()
    scales = np.geomspace(1e-3, 1e3, 32, dtype=np.float32)
    scaled = replace(problem, features=problem.features * scales)
    first, second = (fit_converged(p).predict(p.features, p.dev) for p in (problem, scaled))
    assert np.array_equal(first, second)


@pytest.mark.parametrize("kept", [[0], [1, 3], [0, 2, 4]])
def test_converged_never_predicts_a_class_that_train_lacks(kept):
    problem = clouds(600)
    problem = replace(problem, train=problem.train[np.isin(problem.labels[problem.train], kept)])
    assert set(fit_converged(problem).predict(problem.features, problem.dev)) == set(kept)
