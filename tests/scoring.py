"""From arrays of predictions to the counts that chasm scores."""

import numpy as np
import pandas as pd

from chasm.scoring.scores import Tally, count


def tally_of(gold, predicted, topics, folds, pooled=True, seen=True, n_classes=None):
    """`predicted` has a row for each seed."""
    classes = list(map(str, range(n_classes or max(np.max(gold), np.max(predicted)) + 1)))
    table = pd.DataFrame({"topic": pd.Categorical(topics), "seen": seen})
    table["gold"] = pd.Categorical.from_codes(gold, classes)
    counts = []
    for row in predicted:
        table["predicted"] = pd.Categorical.from_codes(row, classes)
        counts.append(np.stack([count(own) for _, own in table.groupby(np.array(folds))], axis=1))
    names = list(table["topic"].cat.categories)
    return Tally(np.stack(counts), list(range(len(counts))), names, classes, pooled)
