"""Faults of real services, from a fake that follows their docs. A failure is never an answer."""

import json
import signal
import sqlite3
import subprocess
import sys
import threading
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import chasm
from chasm.commands.cli import main
from chasm.encoders import servers
from fixtures.processes import wait_until
from fixtures.served import TABLE, WORDS, rank, sent


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CHASM_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(servers, "RETRIES", 1)


def asked(body):
    return "".join(body.get("input") or [body["messages"][0]["content"]])


def room(body):
    return body.get("max_tokens") or body["max_completion_tokens"]


def choosing(fake, body, **choice):
    return 200, fake.reply(body) | {"choices": [choice]}


def word_for(fake, body):
    return fake.said(asked(body))[0]


def test_the_reply_decides_where_the_labels_tokens_are_only_its_tail(fake):
    tail = [("against", -12), ("favor", -13)]
    usual = fake.said
    fake.said = lambda m: (f"**{usual(m)[0]}**", [("**", 0), *tail])
    assert rank(fake)["cross"] == 100
    fake.said, fake.digest = lambda m: ("I cannot help.", [("I", 0), *tail]), "another"
    assert rank(fake)["unanswered"] == len(TABLE)


FAILURES = {
    "error": {"choices": [{"message": {"content": "ag"}, "finish_reason": "error"}]},
    "null message": {"choices": [{"message": None, "finish_reason": "stop"}]},
    "no ending": {"choices": [{"message": {"content": None}, "finish_reason": None}]},
    "null vector": {"data": [{"index": 0, "embedding": None}]},
}


@pytest.mark.parametrize("failure", FAILURES)
def test_a_failure_with_status_200_is_retried_and_never_kept(fake, failure):
    model = "embed:toy" if "vector" in failure else "chat:toy"

    def failing(body, tries):
        if "Text 8 " in asked(body) and next(tries):
            return 200, fake.reply(body) | FAILURES[failure]
        return None

    fake.fault = partial(failing, tries=count(1))
    with pytest.raises(chasm.RunError, match="Every reply so far is kept"):
        rank(fake, model)
    fake.fault = partial(failing, tries=iter([True] + [False] * 9))
    row = rank(fake, model)
    assert row["unanswered"] == 0 and row["cross"] > 95


def test_a_failure_that_an_earlier_release_kept_is_asked_again(fake):
    rank(fake)
    with sqlite3.connect(next(Path("cache/replies").glob("*.sqlite"))) as file:
        for n, (key, text) in enumerate(file.execute("SELECT * FROM replies").fetchall()):
            if "text" in (reply := json.loads(text)):
                reply.pop("filtered", None)
                reply |= {"text": "", "top": []} if n % 4 == 0 else {}
                file.execute("REPLACE INTO replies VALUES (?, ?)", [key, json.dumps(reply)])
    fake.posted.clear()
    assert rank(fake, out="again")["cross"] == 100 and 0 < len(sent(fake)) < len(TABLE) / 3


THOUGHTS = {  # a reply that was cut, and what comes before the word in a whole one
    "tagged": ("<think>It sounds against, but", "<think>Hm.</think>"),
    "no opening tag": ("It sounds against, but", "It sounds against, but no.</think>"),
    "hidden": (None, ""),
}


def thinking(fake, kind, enough):
    def reply(body):
        if "Text " not in asked(body) or (enough < 10**6 and "is favor" not in asked(body)):
            return None
        cut, before = THOUGHTS[kind]
        if room(body) < enough:
            return choosing(fake, body, message={"content": cut}, finish_reason="length")
        whole = {"content": before + word_for(fake, body)}
        return choosing(fake, body, message=whole, finish_reason="stop")

    return reply


@pytest.mark.parametrize("kind", THOUGHTS)
def test_a_reply_that_was_cut_is_asked_again_with_more_room(fake, kind):
    fake.fault = thinking(fake, kind, enough=500)
    assert rank(fake)["cross"] == 100
    before = len(fake.posted)
    assert rank(fake, out="again")["cross"] == 100 and len(fake.posted) == before


@pytest.mark.parametrize("lost", ["cut", "filtered"])
def test_a_run_that_is_lost_stops_before_the_rest_is_paid_for(fake, lost):
    def filtering(body):
        return "Text " in asked(body) and choosing(fake, body, finish_reason="content_filter")

    fake.fault = thinking(fake, "hidden", enough=10**6) if lost == "cut" else filtering
    with pytest.raises(chasm.RunError, match="rest were not sent|refused the first 5"):
        rank(fake)
    assert len(sent(fake)) <= 8
    fake.fault = lambda body: None
    assert rank(fake)["unanswered"] <= 2  # those that checked the context


def test_a_reasoning_model_goes_on_with_what_works(fake):
    def reasoning(body):
        if "logprobs" in body:
            return 403, {"error": {"message": "You are not allowed to request logprobs"}}
        message = (
            "Could not finish the message because max_tokens or model output limit was reached"
        )
        return room(body) < 500 and (400, {"error": {"message": message}})

    fake.fault, fake.refuses = reasoning, ["max_tokens"]
    assert rank(fake)["cross"] == 100


FILTERS = {
    "azure": (400, {"error": {"code": "content_filter", "message": "The response was filtered"}}),
    "gemini": (200, {"choices": [{"finish_reason": "content_filter: PROHIBITED_CONTENT"}]}),
}


@pytest.mark.parametrize("service", FILTERS)
def test_a_filtered_text_has_no_answer_and_is_named(fake, service, caplog):
    fake.fault = lambda body: "Text 7 " in asked(body) and FILTERS[service]
    assert rank(fake)["unanswered"] == 1 and "row 7 " in caplog.text
    chasm.fit(TABLE, model="chat:toy", endpoint=fake.url, out="kept")
    TABLE.to_csv("new.csv", index=False)
    assert main(["predict", "kept", "new.csv", f"--endpoint={fake.url}", "--out=out.csv"]) == 0
    assert "'Text 7 is against'" in caplog.text
    assert main(["sample", "out.csv", "--out=sheet.csv"]) == 0
    sheet = pd.read_csv("sheet.csv")
    shares = chasm.estimate_shares(
        "out.csv", sheet.assign(label=TABLE["label"][sheet["row"]].array)
    )
    true = 100 * TABLE.groupby("topic")["label"].value_counts(normalize=True).sort_index()
    assert np.allclose(shares["share"], true) and set(shares["label"]) == set(WORDS)
    assert shares["accuracy"].min() == pytest.approx(100 * 14 / 15)


def test_fingerprints_are_listed_with_their_counts(fake, caplog):
    def marked(body):
        return 200, fake.reply(body) | {"system_fingerprint": f"fp_{'Text 1' in asked(body):d}"}

    fake.fault = marked
    assert rank(fake)["cross"] == 100 and "fp_0 (34)" in caplog.text and "fp_1 (11)" in caplog.text


@pytest.mark.parametrize("kind", ["chat", "embed"])
def test_a_request_decides_on_a_model_that_is_not_listed(fake, kind):
    assert rank(fake, f"{kind}:my-deployment")["cross"] > 95


def test_a_routers_model_has_one_identity_whether_or_not_it_is_loaded(fake):
    usual = fake.answer

    def answer(path, body):
        loaded = {"meta": {"size": 7}} if fake.posted else {}
        if path == "/v1/models":
            return 200, {"data": [{"id": "toy", **loaded}]}
        return (404, "No") if path == "/api/tags" else usual(path, body)

    fake.answer = answer
    chasm.fit(TABLE, model="chat:toy", endpoint=fake.url, out="kept")
    for _ in range(2):
        labelled = chasm.load_classifier("kept", endpoint=fake.url).predict(TABLE)
        assert labelled.eval("predicted == label").all()
        fake.posted.clear()
    with pytest.raises(chasm.InputError, match="has no model 'toi'"):
        fake.posted.append({})
        rank(fake, "chat:toi")


def test_an_embedding_with_no_index_for_0(fake):
    def gemini(body):
        data = [{k: v for k, v in each.items() if v} for each in fake.reply(body)["data"]]
        return 200, fake.reply(body) | {"data": data}

    fake.fault, texts = gemini, TABLE["text"].tolist()
    vectors = chasm.encode("embed:toy", texts, endpoint=fake.url)
    assert np.allclose(vectors, list(map(fake.vector, texts)), atol=1e-5)


@pytest.mark.parametrize("usage", ["read", "sent", "none"])
def test_no_vector_is_of_a_cut_text(fake, usage):
    def ollama(body):
        cut = [" ".join(text.split()[:512]) for text in body["input"]]
        counts = {"read": fake.reply({"input": cut}), "sent": fake.reply(body), "none": {}}
        return 200, fake.reply({"input": cut}) | {"usage": counts[usage].get("usage")}

    fake.fault, texts = ollama, ["A " + "extraordinary " * 300, "Short.", "B " + "x " * 400]
    vectors = chasm.encode("embed:toy", texts, endpoint=fake.url)
    assert np.allclose(vectors, list(map(fake.vector, texts)), atol=1e-3)
    with pytest.raises(chasm.RunError, match="cuts texts"):
        chasm.encode("embed:toy", [*texts, "1 " * 700], endpoint=fake.url)


def test_a_quota_of_a_minute_is_outlasted(fake, monkeypatch):
    class Clock(threading.Event):
        def wait(self, timeout=None):
            waited.append(timeout)
            return False

    waited = []
    monkeypatch.setattr(servers, "RETRIES", 5)
    monkeypatch.setattr(servers, "Event", Clock)
    fake.fault = lambda body: sum(waited) <= 60 and (429, {"error": {"message": "Quota"}})
    assert rank(fake)["cross"] == 100 and sum(waited) > 60


@pytest.mark.slow
def test_one_ctrl_c_ends_a_request_that_never_answers(fake):
    released = threading.Event()
    fake.fault = lambda body: "Text 8 " in asked(body) and not released.wait(300)
    TABLE.to_csv("corpus.csv", index=False)
    study = f"'corpus.csv', experiment='systems', model='chat:toy', endpoint='{fake.url}'"
    process = subprocess.Popen(
        [sys.executable, "-c", f"import chasm; chasm.run({study})"],
        stderr=subprocess.DEVNULL,
        preexec_fn=partial(signal.signal, signal.SIGINT, signal.SIG_DFL),
    )
    try:
        wait_until(lambda: any("Text 8 " in text for text in sent(fake)))
        process.send_signal(signal.SIGINT)
        process.wait(60)
    finally:
        process.kill()
        released.set()
    assert rank(fake)["cross"] == 100
    assert [text for text, n in sent(fake).items() if n > 1 and "Text 8 " not in text] == []
