"""Copies the tables that the result pages are drawn from out of a results folder.

They hold scores, counts and single words. ArgKP's topics are sentences of that corpus, so they
are numbered in alphabetical order. So are Perspectrum's, so no table lists them.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from chasm.reports.writing import contents
from chasm.results.conditions import Results, open_results
from chasm.studies import curves_gains as curves
from chasm.studies import remedies_gains as gains
from chasm.studies import systems_board as leaderboard

SCORES = Path(__file__).parents[1] / "nbs/results/scores"
OUTPUTS = {output.name: output.make for page in contents().values() for output in page.outputs}
STANCE_CORPORA = ("argkp", "perspectrum", "tweeteval")


def leaderboard_table(results: Results) -> pd.DataFrame:
    "Without what depends on the machine."
    return leaderboard.full_table(results).drop(columns=["seconds", "tokens"])


OF_EACH_STANCE_CORPUS = {
    "leaderboards": leaderboard_table,
    "remedies": gains.gain_table,
    "remedies-setups": gains.setup_table,
}
CONVERGED = {
    "argkp": "gaps seen-accuracy topics tasks compression erasure erasers controls "
    "selectivity sources",
    "tweeteval": "gaps tuned reprobed",
    "gum": "gaps",
    "ewt": "gaps",
}
HELD_OUT = {
    "argkp": "holdout",
    "tweeteval": "holdout holdout-seeds confusion recurrence words findings",
}

Tables = Iterator[tuple[str, pd.DataFrame]]


def usual_size(results: Results) -> Results:
    "Without the runs of POS that only vary the number of instances."
    return Results(
        [c for c in results if c["task"] != "pos" or c["changed"].get("max_instances") == 10_000]
    )


def what_works(results: Results) -> Tables:
    for name, make in OF_EACH_STANCE_CORPUS.items():
        parts = {corpus: make(results.where(corpus=corpus)) for corpus in STANCE_CORPORA}
        yield name, pd.concat(parts, names=["corpus"])
    points = curves.point_table(results.where(corpus="argkp")).query("curve in ['topics', 'texts']")
    yield "curves", pd.concat({"argkp": points}, names=["corpus"])


def quality(results: Results) -> Tables:
    own = results.where(corpus="argq")
    yield "argq-leaderboard", leaderboard_table(own)
    yield "argq-rmse", OUTPUTS["rmse"](own)


def findings(results: Results) -> pd.DataFrame:
    "Of the same runs as the other tables, but for the claim that is about their size."
    usual, every = OUTPUTS["findings"](usual_size(results)), OUTPUTS["findings"](results)
    on_size = every.query("source == 'W B.8'")
    return pd.concat([usual.drop(on_size.index, errors="ignore"), on_size])


def converged(results: Results) -> Tables:
    for corpus, names in CONVERGED.items():
        own = results.where(corpus=corpus, recipe="converged")
        yield f"{corpus}-findings", findings(own)
        for name in names.split():
            shown = usual_size(own) if name == "controls" else usual_size(own).deepest()
            yield f"{corpus}-{name}", OUTPUTS[name](shown)


def held_out(results: Results) -> Tables:
    for corpus, names in HELD_OUT.items():
        own = results.where(corpus=corpus, experiment="holdout")
        for name in names.split():
            yield f"{corpus}-held-out-{name}", OUTPUTS[name](own)


def comparisons(results: Results) -> Tables:
    argkp = results.where(corpus="argkp")
    probes = argkp.where(recipe="converged")
    yield "argkp-recipes", OUTPUTS["recipes"](usual_size(argkp))
    yield "argkp-layers", OUTPUTS["layers"](usual_size(probes))
    yield "argkp-sizes", OUTPUTS["sizes"](probes.deepest())
    cells = OUTPUTS["matrix"](probes.where(task="stance").deepest())
    yield "argkp-matrix", cells.groupby(["task", "train topic", "test topic"])[["accuracy"]].mean()


def main(folder: str) -> None:
    results = open_results(folder)
    topics = sorted(set(results.where(corpus="argkp").conditions[0].instances["topic"]))
    numbers = {topic: f"debate {number:02}" for number, topic in enumerate(topics, start=1)}
    for tables in (what_works, quality, converged, held_out, comparisons):
        for name, table in tables(results):
            table = table.rename(index=numbers).replace(numbers)
            table.to_csv(SCORES / f"{name}.csv", float_format="%.3f")


if __name__ == "__main__":
    main(sys.argv[1])
