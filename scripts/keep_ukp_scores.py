"""Copies the tables of the reproduction page out of a results folder of `studies/ukp.yml`.

With `quarter` after the folder, it is one of `studies/ukp-quarter.yml`.

They hold scores, counts and single words, and no sentence of the corpus.
"""

import sys
from pathlib import Path

import pandas as pd
from sklearn.metrics import f1_score

from chasm.outputs.names import model_name
from chasm.outputs.published import reproduction_table
from chasm.reports.writing import contents
from chasm.results.conditions import Results, open_results

SCORES = Path(__file__).parents[1] / "nbs/results/scores"
OUTPUTS = {output.name: output.make for page in contents().values() for output in page.outputs}
OUTPUTS["published"] = reproduction_table
TABLES = {
    "released": "published gaps seen never-predicted findings compression erasure bins",
    "converged": "gaps never-predicted findings",
}
PAPERS_WORDS = {  # some of the examples in Table 7 of Waldis et al.
    "low": "joking validate latitude poignantly informative ameliorate bonding mentors brigade",
    "medium": "as on take some like how so one these",
    "high": "cloning uniform wage marijuana minimum gun cloned wear clone",
}


def word_table(results: Results) -> pd.DataFrame:
    "Our count, log odds and bin for the paper's examples, and their bin by thirds of the words."
    erased = results.where(experiment="amnesic").conditions[0]
    ours = erased.store.table("bins", erased["bins"]).set_index("word")
    ours["bin by words"] = pd.qcut(ours["log_odds"], 3, labels=list(PAPERS_WORDS))
    theirs = {word: name for name, words in PAPERS_WORDS.items() for word in words.split()}
    table = pd.Series(theirs, name="published").rename_axis("word").to_frame()
    return table.join(ours[["count", "log_odds", "bin", "bin by words"]])


def seen_pair_table(results: Results) -> pd.DataFrame:
    "The % of DEP's test instances that count as seen, by what must have occurred in train."
    instances = results.where(experiment="probing", task="dep").conditions[0].instances
    pair = instances["form"]
    head, dependent = (pair.str.split("\t").str[at] for at in (0, 1))
    rows = {}
    for setup in ("in", "cross"):
        shares = []
        for _, role in instances.filter(regex=rf"^{setup}_\d+$").items():
            train, test = role == "train", role == "test"
            forms = {"the pair": pair, "the head": head, "the dependent": dependent}
            shares.append(pd.DataFrame({n: f[test].isin(f[train]) for n, f in forms.items()}))
        rows[setup] = 100 * pd.concat(shares).mean()
    return pd.DataFrame(rows).rename_axis("seen")


def run_table(results: Results) -> pd.DataFrame:
    "For each probe of a token task: its macro F1, and how many classes it ever gets right."
    rows = []
    for condition in results.where(experiment="probing"):
        for unit in () if condition.whole else condition.units:
            made = condition.table(unit)
            row = {"model": model_name(unit["model"])}
            row |= {name: unit[name] for name in ("task", "setup", "fold", "seed")}
            row["macro F1"] = 100 * f1_score(made["gold"], made["predicted"], average="macro")
            right = made["predicted"][made["predicted"] == made["gold"]]
            rows.append(row | {"classes found": right.nunique()})
    return pd.DataFrame(rows).set_index(["model", "task", "setup", "fold", "seed"]).sort_index()


def whole_tables(results: Results) -> dict[str, pd.DataFrame]:
    tables = {}
    for recipe, names in TABLES.items():
        if own := results.where(recipe=recipe):
            tables |= {f"{name}-{recipe}": OUTPUTS[name](own) for name in names.split()}
    if released := results.where(recipe="released"):
        tables |= {"seen-pairs": seen_pair_table(released), "runs": run_table(released)}
    if results.where(experiment="amnesic"):
        tables["words"] = word_table(results)
    return tables


def quarter_tables(results: Results) -> dict[str, pd.DataFrame]:
    tables = {}
    for recipe in TABLES:
        own = results.where(recipe=recipe)
        tables[f"quarter-gaps-{recipe}"] = OUTPUTS["gaps"](own.where(settings="default").deepest())
        tables[f"quarter-findings-{recipe}"] = OUTPUTS["findings"](own)
    return tables


def main(folder: str, part: str = "whole") -> None:
    make = {"whole": whole_tables, "quarter": quarter_tables}[part]
    for name, table in make(open_results(folder).where(corpus="ukp")).items():
        if table is not None and not table.empty:  # a study that was stopped lacks some
            table.to_csv(SCORES / f"ukp-{name}.csv", float_format="%.3f")


if __name__ == "__main__":
    main(*sys.argv[1:])
