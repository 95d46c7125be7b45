"""The findings compare like with like, and the methods text is true of each run."""

import numpy as np
import pytest

import chasm
from chasm.outputs.names import model_name
from chasm.reports import claims as findings
from chasm.reports import methods
from chasm.results.conditions import open_results
from fixtures.toy import hashed_words, hinted_table, one_hot, toy_table

OVERALL = "topic.isna() and subset == 'all' and metric == 'macro_f1'"
WIDTHS = {  # models of the papers, each played by the first columns of a toy encoder
    "albert-base-v2": 32,
    "bert-base-uncased@0123abc": 20,
    "roberta-base": 14,
    "pythia-70m": 8,
    "pythia-70m-deduped": 26,
    "Llama-2-13b-hf": 11,
    "Llama-2-13b-chat-hf": 17,
}


def playing(*names):
    return {
        name: lambda texts, spans, width=WIDTHS[name]: hashed_words(texts, spans)[:, :width]
        for name in names
    }


def values_of(folder):
    return findings.findings_table(open_results(folder)).droplevel("source")


@pytest.mark.slow
def test_each_claim_about_models_has_the_value_worked_by_hand(tmp_path):
    chasm.run(toy_table(), model=playing(*WIDTHS), task="stance", seed=0, out=tmp_path)
    rows = chasm.gaps(tmp_path).query(OVERALL)
    rows = rows.set_index(rows["model"].str.removesuffix("@0123abc").map(model_name))
    cross, gap, both = rows["cross"], rows["gap"], (rows["in"] + rows["cross"]) / 2
    expected = {
        findings.CLAIMS[5].text: cross["ALBERT"] - cross[["BERT", "RoBERTa"]].mean(),
        "Deduplicated pre-training raises scores": both["Pythia-70M-DD"] - both["Pythia-70M"],
        "Deduplicated pre-training narrows the gap": gap["Pythia-70M-DD"] - gap["Pythia-70M"],
        "Size widens the gap": gap["Llama-2-13B"] - gap[["BERT", "RoBERTa", "Pythia-70M"]].mean(),
        "Instruction tuning widens the gap": gap["Llama-2-13B-Chat"] - gap["Llama-2-13B"],
    }
    assert values_of(tmp_path)["value"][list(expected)].to_dict() == pytest.approx(expected)
    marked = values_of(tmp_path).query("verdict.str.contains('stand-in')").index
    assert marked.tolist() == [claim for claim in expected if claim.startswith("Deduplicated")]


@pytest.mark.slow
def test_each_claim_about_erasure_has_the_value_worked_by_hand(tmp_path):
    models = playing("albert-base-v2", "roberta-base")
    chasm.run(toy_table(), model=models, task="stance", experiment="amnesic", seed=0, out=tmp_path)
    rows = chasm.gaps(tmp_path).query(OVERALL).set_index(["model", "eraser"])
    albert, roberta = (rows.loc[name, ["in", "cross"]].mean(axis=1) for name in models)
    expected = [
        (roberta["inlp"] - roberta["none"]) - (albert["inlp"] - albert["none"]),
        roberta["inlp"] - roberta["random-inlp"],
    ]
    assert values_of(tmp_path)["value"].filter(like="hurts").tolist() == pytest.approx(expected)


def test_models_on_different_labels_are_not_compared(tmp_path):
    table = toy_table().assign(
        noise=lambda t: np.random.default_rng(0).permutation(list(t["label"]))
    )
    common = {"task": "stance", "seed": 0, "recipe": "converged", "out": tmp_path}
    chasm.run(table, model=playing("albert-base-v2"), **common)
    chasm.run(table, model=playing("roberta-base"), label_column="noise", **common)
    assert values_of(tmp_path)["verdict"][findings.CLAIMS[5].text] == "not run"


@pytest.mark.parametrize("rho", [-1, -0.8, 1])
def test_a_rank_correlation_on_four_classes_settles_nothing(rho):
    low, high = findings.fisher_interval(rho, 4)
    assert low <= rho <= high and low < 0 < high


@pytest.mark.parametrize(
    "rho, verdict", [(-0.95, "reversed"), (0.95, "reversed"), (0, "unsettled")]
)
def test_train_size_explains_nothing_only_if_the_correlation_is_weak(rho, verdict):
    (claim,) = (each for each in findings.CLAIMS if each.text.startswith("Train size"))
    found = findings.Evidence(rho, *findings.fisher_interval(rho, 8))
    assert findings.verdict(claim, found) == verdict


def methods_text(folder):
    return methods.as_plain(methods.statements(open_results(folder)))


def test_the_methods_say_which_runs_read_the_topic(tmp_path):
    common = {"task": "stance", "seed": 0, "out": tmp_path}
    chasm.run(toy_table(), model=playing("albert-base-v2", "roberta-base"), **common)
    assert "input is the text alone." in methods_text(tmp_path)
    chasm.run(toy_table(), model=playing("roberta-base"), stance_input="pair", **common)
    text = methods_text(tmp_path)
    assert "the topic with the text (for RoBERTa (stance_input=pair) on Stance)" in text
    assert "the text alone (for ALBERT" in text


def test_a_probe_with_no_randomness_has_no_seeds_and_the_doubling_is_explained(tmp_path):
    chasm.run(hinted_table(300), model=one_hot, task="stance", recipe="converged", out=tmp_path)
    text = methods_text(tmp_path)
    assert "seed" not in text and "fitted once" in text
    assert "We double the jackknife's variance because" in text
