"""For scores, several labels and votes, both intervals cover, "
"and a gap is found only if planted."""

import numpy as np
import pandas as pd
import pytest

from chasm.data.copies import blocks_of
from chasm.data.folds import Split, draw_folds, match_sizes, plan_topics
from chasm.kinds.annotators import voted
from chasm.kinds.kind import CLASSES, kind_called, metric_of
from chasm.kinds.several import as_cell
from chasm.probes.linear import Problem
from chasm.probes.remedies import fit_remedied
from chasm.scoring.intervals import contrast
from chasm.scoring.scores import tally_of
from chasm.shares.means import Scored, mean_score

pytestmark = pytest.mark.slow
TOPICS, SIZE, WIDTH = 6, 120, 8


def corpus(name, shift, levels, topic_seed, seed):
    """Each topic's weights are off by about `shift`, and its mean by about `levels`."""
    outputs, rng = 2 if name == "several" else 1, np.random.default_rng([topic_seed, 1])
    weights = np.eye(WIDTH, outputs) + shift * rng.normal(size=(TOPICS, WIDTH, outputs))
    means, topics = levels * rng.normal(size=TOPICS), np.repeat(np.arange(TOPICS), SIZE)
    rng = np.random.default_rng([seed, 2])
    x, place = rng.normal(size=(len(topics), WIDTH)), np.eye(TOPICS)[topics]
    amounts = np.einsum("nw,nwk->nk", x, weights[topics]) + means[topics, None]
    amounts += rng.normal(size=amounts.shape)
    own = (place[:, :, None] * x[:, None]).reshape(len(x), -1)  # lets a probe learn each topic
    features = np.hstack([x, place, own] if shift else [x, place])
    if name == "score":
        return features, pd.Series(amounts[:, 0]).astype("str"), topics
    if name == "several":
        return (
            features,
            pd.Series([as_cell(np.array(["a", "b"])[t]) for t in amounts > [0, 1]]),
            topics,
        )
    seen = np.repeat(amounts[:, 0], 3) + 0.5 * rng.normal(size=3 * len(x))
    votes = pd.Series(np.where(seen > 0, "pro", "con"), np.repeat(np.arange(len(x)), 3))
    return features, voted("stance", CLASSES, votes, pd.Series(topics)).table["label"], topics


def trial(name, shift, levels, topic_seed, seed):
    """A gap, its margin over topics, and its margin with the topics held fixed."""
    (features, cells, topics), kind = (
        corpus(name, shift, levels, topic_seed, seed),
        kind_called(name),
    )
    labels, names = (
        kind.numbers(cells, classes := kind.classes(cells)),
        pd.Series(topics).astype("str"),
    )
    table = pd.DataFrame({"topic": names.astype("category"), "seed": 0, "seen": False})
    table = table.assign(row=table.index, block=blocks_of(table.index))
    table["gold"], tallies = kind.column(labels, classes, cells), {}
    for setup, roles in match_sizes(
        draw_folds(names, plan_topics(dict(names.value_counts()), 3))
    ).items():
        said, folds = 0 * labels, 0 * topics
        for fold, split in enumerate(map(Split.of, roles)):
            problem = Problem(features, labels, len(classes), split.train, split.dev)
            outputs = fit_remedied(kind.head, problem, topics).probabilities(features, topics)
            options = {} if kind is CLASSES else kind.settle(outputs[split.dev], labels[split.dev])
            said[split.test], folds[split.test] = kind.choose(outputs[split.test], options), fold
        rows = table.assign(predicted=kind.column(said, classes, cells), fold=folds)
        tallies[setup] = tally_of(rows, True, metric_of(kind, None))
    return np.array(contrast([(1, tallies["cross"]), (-1, tallies["in"])]))[:, 0]


def share(what, hits):
    print(f"{what}: {np.mean(hits):.1%}")
    return np.mean(hits)


EACH = pytest.mark.parametrize("name", ["score", "several", "class"])


@EACH
def test_the_interval_over_topics_covers(name):
    gaps, margins, _ = np.transpose([trial(name, 0.15, 0, seed, seed) for seed in range(120)])
    assert share("covered", np.abs(gaps - gaps.mean()) <= margins) >= 0.9


@EACH
def test_the_fixed_interval_covers(name):
    gaps, _, margins = np.transpose([trial(name, 0.15, 0, 0, seed) for seed in range(120)])
    assert share("covered", np.abs(gaps - gaps.mean()) <= margins) >= 0.9


@EACH
def test_a_planted_gap_is_found(name):
    gaps, _, margins = np.transpose([trial(name, 0.7, 0, seed, seed) for seed in range(30)])
    assert share("found", gaps + margins < 0) >= 0.9


@pytest.mark.parametrize(
    "name, levels", [("score", 0.5), ("score", 3), ("several", 0), ("class", 0)]
)
def test_topics_that_differ_only_in_their_mean_score_or_not_at_all_show_no_gap(name, levels):
    gaps, _, margins = np.transpose([trial(name, 0, levels, seed, seed) for seed in range(100)])
    print(f"mean gap {gaps.mean():.2f}")
    assert share("claimed", np.abs(gaps) > margins) <= 0.07 and abs(gaps.mean()) < 1


SHAPES = {
    "normal": lambda rng: rng.normal(size=2000),
    "long tail": lambda rng: rng.exponential(size=2000),
    "near the top": lambda rng: rng.beta(4, 1, size=2000),
    "five grades": lambda rng: rng.choice(5, 2000, p=[0.6, 0.2, 0.1, 0.06, 0.04]),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("size", [20, 50])
@pytest.mark.parametrize("noise", [0.3, 1, 100])
def test_a_topics_mean_score_is_covered(shape, size, noise):
    rng, held = np.random.default_rng(0), []
    truth = SHAPES[shape](rng).astype(float)
    predicted = 0.5 * (truth + noise * truth.std() * rng.normal(size=2000)) + 3
    for _ in range(1000):
        drawn = rng.permutation(2000) < size
        own = Scored(
            predicted, np.where(drawn, truth, np.nan), drawn, np.quantile(truth[drawn], [0, 1])
        )
        found = mean_score(own)
        held.append(found.low[0] <= truth.mean() <= found.high[0])
    assert share("covered", held) >= 0.92
