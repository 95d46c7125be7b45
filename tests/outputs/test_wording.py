"""The English of findings. The other tests check their values."""

from dataclasses import replace
from importlib import import_module
from pathlib import Path
from string import Formatter

import pytest

import chasm
from chasm.outputs.cautions import TRAINING
from chasm.outputs.findings import NO_VERDICT, Finding, Kind, Step
from chasm.outputs.gaps import GAP
from chasm.outputs.wording import PHRASES, advice, in_short
from chasm.reports.pages import bullets
from chasm.scoring.metrics import metric_called
from chasm.studies.systems_findings import RANK

LOSS = Finding(GAP, "lower", "SVM", "stance", value=-8.0, low=-12.0, high=-4.0)
LOSS = replace(LOSS, fixed_low=-9.0, fixed_high=-7.0)
PACKAGE = Path(chasm.__file__).parent
MODULES = [*PACKAGE.glob("outputs/[a-z]*.py"), *PACKAGE.glob("studies/[a-z]*.py")]
KINDS = {
    each.name: each
    for path in MODULES
    for each in vars(import_module(f"chasm.{path.parent.name}.{path.stem}")).values()
    if isinstance(each, Kind)
}


def said(*findings):
    return " ".join(in_short(findings))


@pytest.mark.parametrize("name", KINDS)
def test_every_verdict_has_a_whole_sentence(name):
    kind = KINDS[name]
    for verdict, template in {**kind.sentences, **NO_VERDICT}.items():
        fields = {field for _, field, _, _ in Formatter().parse(template) if field}
        facts = dict.fromkeys(fields - PHRASES.keys() - {"model", "metric", "a_metric"}, 1)
        text = said(replace(LOSS, kind=kind, verdict=verdict, facts=facts))
        assert text.endswith(".") and not {*"{}"} & {*text} and "nan" not in text.split(), verdict


def test_a_loss_is_claimed_for_other_topics_only_if_their_interval_allows():
    assert "SVM loses 8.0 points of macro F1 for stance" in said(LOSS)
    assert "expect an average loss of 4.0 to 12.0" in said(LOSS)
    assert "cannot be said of other topics" in said(replace(LOSS, high=2))


def test_the_metric_is_named_with_its_article():
    best = replace(LOSS, kind=RANK, verdict="best", value=61, facts={"board": "", "chance": 0})
    assert "an MCC of 61.0" in said(replace(best, metric=metric_called("mcc")))
    assert "an F1 (a,b) of 61.0" in said(replace(best, metric=metric_called("f1:a,b")))


def test_a_slight_loss_is_bounded_from_above():
    assert "any loss is under 0.4 points" in said(replace(LOSS, verdict="slight", fixed_low=-0.31))


def test_many_models_share_one_sentence():
    text = said(*(replace(LOSS, model=f"M{n}", value=-n) for n in range(1, 9)))
    assert "a loss of 1.0 to 8.0 points of macro F1 for 8 models on stance" in text


def test_a_users_names_stay_text_and_a_command_stays_whole():
    step = Step({"recipe": "converged"}, "chasm run 'a: <b>.csv'")
    weak = Finding(TRAINING, "probe", "{value} <i>", "stance", facts={"within": ""}, next=step)
    page = bullets(advice([weak]))
    assert "{value} &lt;i&gt;" in page and "<code>chasm run " in page and "&lt;b&gt;.csv" in page
