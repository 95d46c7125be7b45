"""The gap of a corpus's label, as one would script it without chasm.

python benchmarks/plain_gap.py CORPUS.csv FOLDS.csv
"""

import sys

import pandas as pd
from sentence_transformers import SentenceTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

corpus, folds = pd.read_csv(sys.argv[1]), pd.read_csv(sys.argv[2])
model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
x, y = model.encode(corpus["text"].tolist()), corpus["label"].to_numpy(str)

for setup, own in folds.groupby("setup"):
    gold, predicted = [], []
    for _, fold in own.groupby("fold"):
        train, dev, test = (fold["row"][fold["role"] == role] for role in ("train", "dev", "test"))
        probes = [
            make_pipeline(StandardScaler(), LogisticRegression(C=strength, max_iter=1000))
            for strength in (0.001, 0.01, 0.1, 1)
        ]
        guesses = [probe.fit(x[train], y[train]).predict(x[dev]) for probe in probes]
        scores = [f1_score(y[dev], guess, average="macro") for guess in guesses]
        gold += list(y[test])
        predicted += list(probes[scores.index(max(scores))].predict(x[test]))
    print(setup, 100 * f1_score(gold, predicted, average="macro"))
