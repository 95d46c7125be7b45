"""Nothing leaks between splits, and the two setups differ only in topics."""

import math
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from chasm import InputError
from chasm.data import folds
from chasm.data.folds import DEV, TEST, TRAIN, UNUSED, Split
from chasm.runs.design import Design
from chasm.runs.settings import make_study
from fixtures.toy import toy_table

SIZES = st.lists(st.integers(1, 60), min_size=3, max_size=12)


@st.composite
def corpora(draw):
    """Topics, texts with repeats within and across topics, and a plan."""
    sizes = {f"t{i}": size for i, size in enumerate(draw(SIZES))}
    topics = pd.Series(np.repeat(list(sizes), list(sizes.values())))
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    texts = pd.Series(
        rng.integers(draw(st.sampled_from([1, 3, 50])) * len(topics), size=len(topics))
    )
    return topics, texts, folds.plan_topics(sizes, draw(st.integers(3, min(5, len(sizes)))))


def disjoint(values, roles):
    parts = [set(values[roles == role]) for role in (TRAIN, DEV, TEST)]
    return not any(a & b for a, b in combinations(parts, 2))


@given(corpora(), st.booleans())
def test_no_topic_or_text_is_in_two_splits(corpus, by_text):
    topics, texts, plan = corpus
    drawn = folds.draw_folds(topics, plan, texts if by_text else None)
    assert all(disjoint(topics, roles) for roles in drawn["cross"])
    for roles in drawn.values():
        assert ((roles == TEST).sum(axis=0) == 1).all()
        assert not by_text or all(disjoint(texts, role) for role in roles)


@given(corpora())
def test_twins_have_the_same_sizes_and_test_is_never_subsampled(corpus):
    topics, texts, plan = corpus
    drawn = folds.draw_folds(topics, plan, texts)
    matched = folds.match_sizes(drawn)
    for role in (TRAIN, DEV):
        smaller = np.minimum(*((roles == role).sum(axis=1) for roles in drawn.values()))
        assert all(((roles == role).sum(axis=1) == smaller).all() for roles in matched.values())
    for setup, roles in drawn.items():
        assert ((matched[setup] == roles) | ((matched[setup] == UNUSED) & (roles != TEST))).all()
    tested = [(roles == TEST).sum(axis=1) for roles in drawn.values()]
    assert np.abs(tested[0] - tested[1]).max() <= texts.value_counts().max()


@given(SIZES)
def test_dev_is_the_best_subset_that_the_rules_allow(sizes):
    named = {f"t{i:02}": size for i, size in enumerate(sorted(sizes, reverse=True))}
    dev, others = folds.dev_topics(named), list(named)[1:]
    allowed = [c for n in range(1, len(others)) for c in combinations(others, n)]

    def distance(topics):
        return abs(sum(named[topic] for topic in topics) - 0.2 * sum(sizes))

    assert tuple(dev) in allowed
    assert distance(dev) == pytest.approx(min(map(distance, allowed)))


@given(SIZES)
def test_topics_are_dealt_once_each_and_evenly(sizes):
    tests = folds.deal(dict(enumerate(sizes)), 3)
    assert sorted(sum(tests, [])) == list(range(len(sizes)))
    assert all(1 <= len(test) <= math.ceil(len(sizes) / 3) for test in tests)


@pytest.mark.parametrize("topics, n_folds", [(1, 3), (2, 2), (3, 4), (3, 2)])
def test_a_corpus_that_cannot_be_folded_is_refused(topics, n_folds):
    with pytest.raises(InputError, match="cannot be folded"):
        folds.plan_topics({f"t{i}": 9 for i in range(topics)}, n_folds)


def test_seen_is_judged_on_the_train_split_alone():
    split = Split(np.array([0]), np.array([1]), np.array([2, 3, 4]))
    assert folds.seen_in_train(pd.Series(list("ababc")), split).tolist() == [True, False, False]


@pytest.mark.parametrize("recipe", ["standard", "released"])
def test_tasks_inherit_the_texts_folds_only_under_standard(recipe):
    table = toy_table()
    table = pd.concat([table, table.head(10).assign(topic="trams")])
    design = Design(make_study({"corpus": table, "recipe": recipe}))
    assert any("several topics" in note for note in design.notes) == (recipe == "standard")
    for name in ("pos", "dep", "ner"):
        folded = design.folded(name)
        texts = np.array(design.corpus.texts)[folded.task.instances["row"]]
        assert all(disjoint(folded.task.instances["topic"], r) for r in folded.folds["cross"])
        for roles in folded.folds.values():
            assert all(disjoint(texts, role) for role in roles) == (recipe == "standard")


def test_released_uses_the_fixed_folds_on_ukp():
    table = toy_table()
    table["topic"] = np.resize(list(folds.UKP_PLAN[0]), len(table))
    released, standard = (
        Design(make_study({"corpus": table, "recipe": name})) for name in ("released", "standard")
    )
    roles = released.folded("stance").folds["cross"][2]
    assert set(table["topic"][roles == TEST]) == {"nuclear energy", "school uniforms"}
    assert set(table["topic"][roles == DEV]) == {"death penalty"}
    assert set(table["topic"][roles == UNUSED]) == {"minimum wage"}
    assert standard.scheme.plan != released.scheme.plan
