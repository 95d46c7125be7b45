"""`nli:` is the zero-shot pipeline of transformers."""

import numpy as np
import pandas as pd
import pytest
from transformers import pipeline

import chasm
from fixtures.tiny import save_judge, save_tiny
from fixtures.toy import noisy_table

pytestmark = pytest.mark.slow
TABLE, TEMPLATE = noisy_table().drop(columns="set"), "On {topic}, this is {word}."


@pytest.mark.parametrize(
    "architecture, labels",
    [
        ("bert", ["entailment", "neutral", "contradiction"]),
        ("roberta", ["contradiction", "ENTAILMENT", "neutral"]),
        ("electra", ["entailment", "other"]),
        ("bart", ["not_entailment", "entailment"]),
    ],
)
def test_it_gives_the_pipelines_probabilities(architecture, labels, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("chasm.systems.prompted.helpful_offsets", lambda *_: np.zeros(3))
    model = save_judge(architecture, tmp_path / "model", labels)
    monkeypatch.setattr("chasm.kinds.kind.sharpened", lambda probabilities, _: probabilities)
    kept = chasm.fit(TABLE, model=f"nli:{model}", hypothesis=TEMPLATE)
    new = pd.concat([TABLE[::25], TABLE[:1].assign(text="A long {text}. " * 40)])
    library = pipeline("zero-shot-classification", model, device="cpu")
    for row in kept.predict(new).itertuples():
        template = TEMPLATE.format(topic=row.topic, word="{}")
        found = library(row.text, kept.classes, hypothesis_template=template)
        ours = [getattr(row, f"p_{label}") for label in found["labels"]]
        assert ours == pytest.approx(found["scores"], abs=1e-4)
    assert "too long, and lost their end: 1." in caplog.text


def test_it_is_ranked_by_its_hypothesis_and_scores_each_text_once(tmp_path, monkeypatch):
    from chasm.systems import entailment

    asked, judged = [], entailment.judged
    monkeypatch.setattr(entailment, "judged", lambda j, own: asked.extend(own) or judged(j, own))
    model = f"nli:{save_judge('bert', tmp_path / 'model', ['other', 'entailment'])}"
    study = {"model": model, "experiment": "systems", "out": tmp_path / "out"}
    chasm.run(TABLE, hypothesis="About {topic}: {word}.", **study)
    assert len(asked) == len(TABLE.drop_duplicates(["text", "topic"]))
    chasm.run(TABLE, hypothesis="It is {word}.", label_word="pro=good", **study)
    board = chasm.leaderboard(tmp_path / "out").query("kind == 'nli'")
    assert sorted(board["input"]) == ["pair", "text"] and (board["seconds"] > 0).all()
    assert asked[-1].examples == ("It is con.", "It is none.", "It is good.")


@pytest.mark.parametrize(
    "settings, cause",
    [
        ({"model": "plain"}, "no output named entailment"),
        ({"hypothesis": "About {topic}."}, "never shows the word"),
        ({"hypothesis": "{word} {text}"}, "unknown field"),
        ({"hypothesis": "{word} " + "and " * 70}, "no room for the text"),
    ],
)
def test_what_cannot_be_judged_is_refused_before_any_work(settings, cause, tmp_path):
    save = save_tiny if "model" in settings else save_judge
    settings = settings | {"model": f"nli:{save('bert', tmp_path / 'model')}"}
    with pytest.raises(chasm.InputError, match=cause):
        chasm.run(TABLE, experiment="systems", out=tmp_path / "out", **settings)
