"""The reproduction check, and the batch files, on a stand-in in UKP's format."""

from pathlib import Path

import pytest

import chasm
from chasm.calls.jobs import prepare
from chasm.data.folds import UKP_PLAN
from chasm.outputs.published import order_table, published_scores, reproduction_table
from chasm.results.conditions import open_results
from chasm.runs.settings import read_studies
from fixtures.tiny import save_tiny
from fixtures.toy import noisy_table

STUDIES = Path(__file__).parents[2] / "studies"
PAPERS = ["waldis-2024.yml", "reuver-2021.yml"]


@pytest.fixture(scope="module")
def ukp(tmp_path_factory):
    folder, table = (
        tmp_path_factory.mktemp("ukp"),
        noisy_table().rename(columns={"text": "sentence"}),
    )
    for number, topic in enumerate(UKP_PLAN[0]):
        own = table.iloc[number * 31 : number * 31 + 31].assign(topic=topic, sentenceHash="0")
        own.to_csv(folder / f"{topic}.tsv", sep="\t", index=False)
    return folder


def test_the_batch_files_have_every_published_model_and_size():
    studies = [study for name in PAPERS for study in read_studies(STUDIES / name, {})]
    stated = {
        (study.corpus, Path(model).name, experiment, study.max_instances)
        for study in studies
        for model in study.models
        for experiment in study.experiments
    }
    feeds = {"probe": "probing", "random": "controls", "holdout": "holdout"}
    for row in published_scores().itertuples():
        experiment = feeds.get(row.measure.split()[0], "finetune")
        assert (row.corpus, row.model, experiment, row.max_instances) in stated


def test_the_published_scores_add_up_to_the_papers_own_means():
    scores = published_scores()
    bert = scores.query("model == 'bert-base-uncased' and corpus == 'ukp'")
    assert bert.query("measure == 'probe F1' and setup == 'cross'")[
        "published"
    ].mean() == pytest.approx(44.4, abs=0.05)
    for _, own in scores.query("topic != ''").groupby("model"):
        whole = scores.query(
            "measure == 'holdout F1' and topic == '' and setup == 'cross'"
        ).set_index("model")
        assert own["published"].mean() == pytest.approx(
            whole["published"][own["model"].iloc[0]], abs=0.4
        )


@pytest.mark.long
def test_both_batch_files_run_through_and_meet_the_published_scores(ukp, tmp_path):
    model = save_tiny("llama", tmp_path / "bert-base-uncased")
    small = {"corpus": ukp, "model": model, "seed": 0, "epochs": 1, "out": tmp_path / "out"}
    for job in prepare([study for name in PAPERS for study in read_studies(STUDIES / name, small)]):
        job.experiment.carry_out(job.run)
        assert not job.run.missing(job.units)
    chasm.run(ukp, model="svm", experiment="holdout", recipe="released", out=tmp_path / "out")

    results, scores = open_results(tmp_path / "out"), chasm.load_results(tmp_path / "out")
    table = reproduction_table(results).reset_index()
    assert set(table["measure"]) >= set(published_scores()["measure"]) - {
        "holdout F1 without collapsed seeds"
    }
    assert (table["SD"] == 0.5).all() and table["reproduced"].equals(table["difference"].abs() <= 1)
    row = table.query("model == 'SVM' and topic == 'cloning'").iloc[0]
    ours = scores.query(
        "encoder == 'svm' and setup == 'cross' and topic == 'cloning' "
        "and subset == 'all' and metric == 'macro_f1'"
    )
    assert (row["published"], row["ours"]) == (58.5, ours["value"].item())
    row = table.query(
        "measure == 'probe accuracy' and settings == 'max_instances=80000' and task == 'POS'"
    )
    assert sorted(row["published"]) == [91.5, 92.0]

    order = order_table(results).reset_index().query("topic == ''").iloc[0]
    means = table.query(
        "measure == 'holdout F1' and topic == '' and setup == 'Cross-Topic'"
    ).set_index("model")["ours"]
    assert (order["worse"], order["published lead"]) == ("SVM", pytest.approx(10))
    assert order["holds"] == (means[str(model)] > means["SVM"])
