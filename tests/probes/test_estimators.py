"""The public stages are scikit-learn estimators, and take whatever users hold."""

import warnings

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.exceptions import ConvergenceWarning
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import chasm
from examples import clouds

pytestmark = pytest.mark.filterwarnings("ignore:y itself is erased")
PROBLEM = clouds(600, width=12, n_classes=3)
X, Y = 2 * PROBLEM.features, np.array(["a", "b", "c"])[PROBLEM.labels]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks(
    [chasm.Probe(), chasm.INLP(), chasm.LEACE()],
    expected_failed_checks=lambda estimator: {
        "check_sample_weight_equivalence_on_dense_data": "repeated rows change the held-out fifth"
    },
)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("eraser", [chasm.INLP, chasm.LEACE])
def test_in_a_pipeline_an_eraser_takes_away_what_a_probe_found(eraser):
    assert cross_val_score(chasm.Probe(), X, Y).mean() > 0.6
    assert cross_val_score(make_pipeline(eraser(), chasm.Probe()), X, Y).mean() < 0.45


def test_a_frozen_eraser_removes_another_concept_than_the_label():
    topics = np.arange(len(Y)) % 2
    marked = np.column_stack([X, 9.0 * topics])
    pipeline = make_pipeline(FrozenEstimator(chasm.LEACE().fit(marked, topics)), chasm.Probe())
    assert cross_val_score(pipeline, marked, Y).mean() > 0.6
    assert cross_val_score(pipeline, marked, topics).mean() < 0.6


FORMS = {
    "frame": lambda: (pd.DataFrame(X, np.arange(600)[::-1]).add_prefix("d"), pd.Series(Y)),
    "tensor": lambda: (torch.tensor(X, requires_grad=True), torch.tensor(PROBLEM.labels)),
    "lists": lambda: (X.tolist(), (10 * PROBLEM.labels - 7).tolist()),
    "categories": lambda: (np.asfortranarray(X), pd.Categorical(Y)),
}


@pytest.mark.parametrize("form", FORMS)
def test_any_form_of_the_data_gives_the_same(form):
    x, y = FORMS[form]()
    probe = chasm.Probe().fit(x, y)
    assert np.allclose(probe.predict_proba(x), chasm.Probe().fit(X, Y).predict_proba(X), atol=2e-3)
    assert set(probe.predict(x)) == set(np.asarray(y))
    assert chasm.online_code(x, y).bits == pytest.approx(chasm.online_code(X, Y).bits, rel=1e-2)
    for eraser in (chasm.INLP, chasm.LEACE):
        assert np.allclose(eraser().fit_transform(x, y), eraser().fit_transform(X, Y), atol=1e-3)


def test_half_precision_tensors_are_read():
    half = torch.tensor(X).bfloat16()
    assert chasm.Probe().fit(half, Y).score(half, Y) > 0.6


def test_a_class_that_only_dev_has_is_never_predicted():
    probe = chasm.Probe().fit(X[Y != "a"], Y[Y != "a"], dev=(X, Y))
    assert probe.classes_.tolist() == ["a", "b", "c"] and not probe.predict_proba(X)[:, 0].any()


def test_what_has_not_converged_says_so_and_silences_nothing(monkeypatch):
    with pytest.warns(ConvergenceWarning, match="still improving"):
        chasm.Probe("standard").fit(X, Y)
    with pytest.warns(ConvergenceWarning, match="before the concept was gone"):
        chasm.INLP(rounds=0).fit(X, Y)
    filters = list(warnings.filters)
    chasm.Probe().fit(X, Y)
    assert warnings.filters == filters
    monkeypatch.setattr("chasm.probes.converged.MOST", 1)
    for call in (chasm.Probe().fit, chasm.online_code):
        with pytest.warns(ConvergenceWarning, match="before (it|they) had converged") as said:
            call(X, Y)
        assert len(said) == 1


@pytest.mark.parametrize(
    "call, cause",
    [
        (lambda: chasm.Probe("convergd").fit(X, Y), "Did you mean 'converged'"),
        (lambda: chasm.online_code(X, ["a"] * 600), "only one class"),
        (lambda: chasm.online_code(X, Y, topics=["t"] * 600), "two topics or more"),
        (lambda: chasm.log_odds(["A text."], ["a", "b"]), "1 texts and 2 topics"),
        (lambda: chasm.log_odds(["A text.", None], ["a", "b"]), "missing"),
        (lambda: chasm.log_odds(["A text.", "Another."], ["a", "a"]), "two or more"),
        (lambda: chasm.encode("no/model", "One text."), "a list or a column"),
        (lambda: chasm.encode("no/model", ["A text.", np.nan]), "Cannot encode nan"),
        (lambda: chasm.encode("no/model", ["A text."], [(0, 2, 99)]), "outside its text"),
        (lambda: chasm.encode("no/model", ["A text."], [(0, 2)]), "three whole numbers"),
        (lambda: chasm.encode("no/model", ["A text."], seed=1), "does not take seed"),
    ],
)
def test_bad_input_is_refused_with_its_cause(call, cause):
    with pytest.raises(chasm.InputError, match=cause):
        call()


def test_words_keep_their_apostrophes_and_vowel_signs():
    words = chasm.log_odds(["Don't STOP, don't!", "हिन्दी भाषा"], [1, 2]).set_index("word")
    assert words["count"].to_dict() == {"don't": 2, "stop": 1, "हिन्दी": 1, "भाषा": 1}
