"""Figures that are drawn from a table show its values, and stay legible small and large."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import PathCollection, QuadMesh

from chasm.studies import amnesic, controls, finetune, mdl
from chasm.studies import holdout_mistakes as mistakes
from chasm.studies import holdout_scores as held_out
from chasm.studies import probing_comparisons as comparisons
from chasm.studies import probing_gaps as gaps
from fixtures.figures import check_legible

TASKS, LABELS, OF = (
    ["DEP", "POS", "NER", "Stance"],
    ["against", "favor", "none"],
    ["in", "cross", "gap"],
)
GAP = "in cross gap low high"
TOPIC = "We should do something about item {} and soon"
ERASERS, CONTROLS = (
    list(amnesic.ERASER_NAMES.values()),
    ["Pre-trained", "Layer 0", "Random twin", "Majority"],
)

# figure -> its table's levels after the model (None is the topics), its columns, and the one shown
FIGURES = {
    gaps.gap_figure: ({"task": TASKS}, GAP, "gap"),
    gaps.topic_figure: ({"task": TASKS, "topic": None}, GAP, "gap"),
    comparisons.layer_figure: ({"task": TASKS[:1], "layer": range(13)}, GAP, "gap"),
    comparisons.size_figure: ({"task": TASKS[:1], "instances": [10_000, 40_000]}, GAP, "cross"),
    comparisons.corpus_figure: ({"task": TASKS, "corpus": ["a", "b"]}, GAP, "gap"),
    mdl.compression_figure: ({"task": TASKS}, ["gap", "F1 gap"], "F1 gap"),
    amnesic.erasure_figure: (
        {"task": TASKS[:1], "eraser": ERASERS, "of": OF[:2]},
        "before after change",
        "after",
    ),
    controls.control_figure: ({"task": TASKS[:1], "control": CONTROLS}, GAP, "cross"),
    finetune.tuned_figure: ({"of": OF[:2]}, "probe tuned", "tuned"),
    finetune.forgetting_figure: (
        {"task": TASKS[:3], "setup": ["In-Topic", "Cross-Topic"]},
        ["change", "stance gap"],
        "change",
    ),
    held_out.train_size_figure: (
        {"trained on": ["other topics"], "topic": None},
        ["train size", "macro F1"],
        "macro F1",
    ),
    held_out.box_figure: ({"topic": None, "label": LABELS[:1], "seed": [0]}, "F1", "F1"),
    mistakes.confusion_figure: (
        {"topic": ["(all)"], "gold": LABELS, "predicted": LABELS},
        "%",
        "%",
    ),
}


def made_up(draw, n_models, n_topics):
    levels, columns, _ = FIGURES[draw]
    levels = {"model": [f"Pythia-{i}B-DD" for i in range(n_models)]} | levels
    values = [
        [TOPIC.format(i) for i in range(n_topics)] if v is None else v for v in levels.values()
    ]
    index = pd.MultiIndex.from_tuples(product(*values), names=list(levels))
    columns = columns.split() if isinstance(columns, str) else columns
    return pd.DataFrame(
        np.random.default_rng(0).uniform(10, 90, (len(index), len(columns))), index, columns
    )


def marks_in(ax):
    """The place of each bar's end, point and cell, and the numbers that it stands for."""
    for bar in (bar for bar in ax.patches if hasattr(bar, "get_width")):
        yield bar.get_center(), [bar.get_width()]
    for line in ax.lines:
        yield from ((point, point) for point in line.get_xydata())
    for marks in ax.collections:
        if isinstance(marks, PathCollection):
            yield from ((point, point) for point in marks.get_offsets())
        elif isinstance(marks, QuadMesh):
            for (y, x), value in np.ndenumerate(marks.get_array()):
                yield (x + 0.5, y + 0.5), [value]


def names_of(ax, place):
    """What a reader takes a mark to be about: its panel's title, and its row's label."""
    ticks = [
        tick
        for other in ax.get_shared_y_axes().get_siblings(ax)
        for tick in other.get_yticklabels()
    ]
    nearest = min(ticks, key=lambda tick: abs(tick.get_position()[1] - place[1]))
    return {*ax.get_title().split(", "), *nearest.get_text().split(", ")}


def is_shown(figure, picture, key, value, others):
    """Whether the value has ink of its own inside a panel, and no other row's name beside it."""
    for ax in figure.axes:
        for place, numbers in marks_in(ax):
            x, y = ax.transData.transform(place)
            if np.isclose(numbers, value).any() and ax.bbox.contains(x, y):
                around = picture[len(picture) - round(y) - 3 :][:6, round(x) - 3 :][:, :6]
                if around.min() < 235 and not names_of(ax, place) & (others - set(key)):
                    return True
    return False


@pytest.mark.slow
@pytest.mark.parametrize("draw", FIGURES, ids=lambda draw: draw.__name__)
def test_a_figure_shows_each_value_under_its_own_name_and_is_legible(draw):
    table = made_up(draw, n_models=1 if draw is gaps.topic_figure else 2, n_topics=5)
    (canvas := FigureCanvasAgg(figure := draw(table))).draw()
    picture = np.asarray(canvas.buffer_rgba())[..., :3]
    names = {name for key in table.index for name in key if isinstance(name, str)}
    for key, value in table[FIGURES[draw][2]].items():
        assert is_shown(figure, picture, key, value, names), key
    check_legible(figure)
    check_legible(
        draw(made_up(draw, n_models=2 if draw is held_out.box_figure else 12, n_topics=71))
    )


@pytest.mark.parametrize("draw", [gaps.topic_figure, held_out.box_figure])
def test_a_figure_of_1000_topics_names_the_extremes(draw):
    table = made_up(draw, n_models=1, n_topics=1000)
    means = table[FIGURES[draw][2]].groupby("topic").mean()
    figure = draw(table)
    names = {label.get_text() for label in figure.axes[0].get_yticklabels()}
    assert {means.idxmin(), means.idxmax()} < names and figure.get_figheight() < 8
    assert "20 of 1,000 topics" in figure.get_suptitle()
    check_legible(figure)
