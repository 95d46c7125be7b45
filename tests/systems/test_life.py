"""Every kind of system has one life: what is kept of a fold predicts what was ranked."""

import numpy as np
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

import chasm
from chasm.calls.classifier import classifier_of
from chasm.calls.jobs import prepare
from chasm.probes.confidence import sharpened
from chasm.runs.registry import SYSTEMS, system_class
from chasm.runs.settings import make_study
from chasm.systems.protocol import train
from fixtures.tiny import save_judge, save_tiny
from fixtures.toy import noisy_table

TUNING = {"epochs": 2, "learning_rate": 1e-3}
KINDS = {
    "pretrained": {"model": "{bert}"},
    "pair": {"model": "pair:{bert}"},
    "claim": {"model": "claim:{bert}"},
    "svm": {"model": "svm"},
    "tune": {"model": "tune:{bert}", **TUNING},
    "lora": {"model": "lora:{gpt2}", **TUNING},
    "prompt": {"model": "prompt:{gpt2}", "prompt": "{topic}: {text}"},
    "prompt with shots": {"model": "prompt:{gpt2}", "prompt": "{topic}: {text}", "shots": 1},
    "chat": {"model": "chat:toy"},
    "chat with shots": {"model": "chat:toy", "shots": 2},
    "pretrained embed": {"model": "embed:toy"},
    "nli": {"model": "nli:{nli}"},
    "estimator": {"model": make_pipeline(CountVectorizer(), MultinomialNB())},
}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    tiny = {name: save_tiny(name, folder / name) for name in ("bert", "gpt2")}
    return tiny | {"nli": save_judge("roberta", folder / "nli")}


def test_every_kind_that_a_user_can_fit_is_tried_here():
    inside_experiments = {"random", "tuned"}
    fitted = {kind for kind in SYSTEMS if system_class(kind).fitted}
    assert fitted - inside_experiments == {name.split()[0] for name in KINDS}


@pytest.mark.slow
@pytest.mark.parametrize("setup", ["in", "cross"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_classifier_of_a_fold_predicts_what_was_ranked(kind, setup, models, fake, tmp_path):
    served = {"endpoint": fake.url} if "chat" in kind or "embed" in kind else {}
    table, settings = noisy_table(), KINDS[kind] | served
    if isinstance(settings["model"], str):
        settings["model"] = settings["model"].format(**models)
    study = {"corpus": table, "experiment": "systems", "seed": 0, "out": tmp_path / "results"}
    (job,) = prepare([make_study(study | settings)])
    (unit,) = (unit for unit in job.units if (unit.setup, unit.fold) == (setup, 1))
    train(job.run, [unit])
    ranked = job.run.store.table("units", job.run.key(unit))

    kept = classifier_of(job.run, unit)
    if kind != "estimator":
        kept = chasm.load_classifier(kept.save(tmp_path / "kept"), **served)
    found, columns = kept.predict(table.loc[ranked["instance"]]), ["p_con", "p_none", "p_pro"]
    assert ranked["p_pro"].nunique() > 1 and "trained_on" not in found
    plain = sharpened(found[columns].to_numpy(), 1 / kept.record.sharpness)
    assert np.allclose(plain, ranked[columns], atol=1e-4)
    assert found["predicted"].tolist() == ranked["predicted"].tolist()


def test_an_estimator_is_fitted_on_everything_and_cannot_be_saved(tmp_path):
    table, estimator = noisy_table().drop(columns="set"), KINDS["estimator"]["model"]
    kept = chasm.fit(table, model=estimator)
    plain = make_pipeline(CountVectorizer(), MultinomialNB()).fit(table["text"], table["label"])
    expected = sharpened(plain.predict_proba(table["text"]), kept.record.sharpness)
    assert np.allclose(kept.predict(table).filter(like="p_"), expected)
    with pytest.raises(chasm.InputError, match="stores no code"):
        chasm.fit(table, model=estimator, out=tmp_path / "kept")
    assert not (tmp_path / "kept").exists()


@pytest.mark.parametrize("kind", ["tune:{bert}", "prompt:{gpt2}"])
def test_a_refit_that_cannot_be_done_is_refused(kind, models):
    with pytest.raises(chasm.InputError, match="Leave out refit"):
        chasm.fit(noisy_table(), model=kind.format(**models), refit=True)
