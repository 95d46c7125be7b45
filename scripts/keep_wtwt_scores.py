"""Copies the reproduction page's tables on WT-WT out of a results folder.

They hold scores and counts, and no tweet. UKP's tables must be there already. The folder may hold
only some of the models: the rows of the others are kept.
"""

import sys
from dataclasses import replace
from pathlib import Path

import pandas as pd

from chasm.outputs.names import model_name
from chasm.outputs.published import reproduction_table
from chasm.reports.claims import Evidence, Mean, effect_of, pick, sum_of
from chasm.reports.writing import contents
from chasm.results.conditions import Results, open_results
from chasm.studies.probing_gaps import gap_table

SCORES = Path(__file__).parents[1] / "nbs/results/scores"
OUTPUTS = {output.name: output.make for page in contents().values() for output in page.outputs}


def against_ukp(results: Results, tasks: str = "") -> Evidence | None:
    "Mean macro F1 less that on UKP, for the same models and tasks. UKP's is taken as given."
    if not (found := sum_of(Mean(probes := pick(results, tasks=tasks), "both"))):
        return None
    ukp = pd.read_csv(SCORES / "ukp-gaps-released.csv", index_col=["model", "task"])
    ukp = ukp.rename(index=str.lower, level="task").loc[
        [(model_name(c["model"]), c["task"]) for c in probes]
    ]
    level, names = ukp[["in", "cross"]].mean(axis=None), ("value", "low", "high")
    names += ("fixed_low", "fixed_high")
    return replace(found, **{name: getattr(found, name) - level for name in names})


def claim_table(results: Results) -> pd.DataFrame:
    "The numbers behind the three claims of appendix B.1, as a whole and for each task."
    erased = {"experiment": "amnesic", "eraser": "inlp", "models": "RoBERTa"}
    rows = {}
    for task in ("", "dep", "pos", "ner", "stance"):
        own = {
            "gap": sum_of(Mean(pick(results, tasks=task), "gap")),
            "against UKP": against_ukp(results, task),
            "erasure": effect_of(results, tasks=task, **erased),
        }
        rows |= {(name, task or "all"): vars(found) for name, found in own.items() if found}
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis(["measure", "task"])
    return table.drop(columns="stand_in")


def keep(new: pd.DataFrame, path: Path) -> None:
    column = "model" if "model" in new else "models"
    new, old = new[new[column] != "Average"], pd.read_csv(path) if path.exists() else new[:0]
    redone = {*new[column].str.split(", ").explode(), "Average"}
    others = old[old[column].str.split(", ").map(redone.isdisjoint).astype(bool)]
    table = pd.concat([others, new]).sort_values(column, kind="stable")
    table.to_csv(path, index=False, float_format="%.3f")


def main(folder: str) -> None:
    results = open_results(folder).where(corpus="wtwt")
    released, converged = results.where(recipe="released"), results.where(recipe="converged")
    tables = {"published-released": reproduction_table(released), "claims": claim_table(released)}
    tables |= {f"{name}-released": OUTPUTS[name](released) for name in ("gaps", "erasure")}
    tables["gaps-converged"] = gap_table(converged)
    for name, table in tables.items():
        if not table.empty:  # a study that was stopped lacks some
            keep(table.reset_index(), SCORES / f"wtwt-{name}.csv")


if __name__ == "__main__":
    main(sys.argv[1])
