"""`chat:` and `embed:` against a fake on loopback, with each fault that real servers have."""

import os
import socket
import subprocess
import sys
import time
from contextlib import closing
from itertools import count
from pathlib import Path
from traceback import format_exception

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

import chasm
from chasm.commands.cli import main
from chasm.systems.replies import shares_of, word_named
from examples import FakeServer
from fixtures.processes import finish, start
from fixtures.served import TABLE, WORDS, rank, sent

KEY = "made-up-key-12345"


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CHASM_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("chasm.encoders.servers.RETRIES", 1)
    TABLE.to_csv("corpus.csv", index=False)


def answering(fake, text, top=()):
    """It says this of the texts that favour, and the right word of the others."""
    usual = fake.said
    fake.said = lambda message: (text, list(top)) if "is favor" in message else usual(message)


def test_no_request_is_paid_for_twice_across_folds_seeds_and_runs(fake):
    row = rank(fake, seed=[0, 1, 2])
    assert row["cross"] == 100 and row["seconds"] > 0 and row["unanswered"] == 0
    assert len(sent(fake)) == len(TABLE) and max(sent(fake).values()) == 1
    assert row["tokens"] == 1000 * (len(next(iter(sent(fake))).split()) + 1)
    before = len(fake.posted)
    assert main(["cache", "--prune"]) == 0
    rank(fake, out="elsewhere")
    chasm.fit(TABLE, model="chat:toy", endpoint=fake.url).predict(TABLE)
    assert len(fake.posted) - before <= 2 and max(sent(fake).values()) == 1


@pytest.mark.slow
@pytest.mark.parametrize("model, shots", [("chat:toy", 0), ("chat:toy", 2), ("embed:toy", 0)])
def test_a_dry_run_sends_nothing_and_counts_what_is_left(fake, model, shots, capsys):
    flags = ["--experiment=systems", f"--model={model}", f"--endpoint={fake.url}", "--seed=0"]

    def planned():
        before = len(fake.headers)
        assert main(["run", "corpus.csv", *flags, f"--shots={shots}", "--dry-run"]) == 0
        assert len(fake.headers) == before
        return int(capsys.readouterr().out.split("To send: ")[1].split()[0])

    first = planned()
    rank(fake, model, "corpus.csv", shots=shots)
    assert first == (2 if "embed" in model else len(sent(fake))) and planned() == 0


@pytest.mark.slow
def test_after_a_kill_only_what_is_missing_is_sent(fake):
    fake.delay, flags = 0.1, ["--experiment=systems", "--model=chat:toy", "--concurrency=2"]
    program = "import sys, chasm; chasm.run('corpus.csv', experiment='systems', model='chat:toy', "
    process = subprocess.Popen(
        [sys.executable, "-c", f"{program}concurrency=2, endpoint='{fake.url}')"]
    )
    while len(sent(fake)) < len(TABLE) // 2:
        assert process.poll() is None
        time.sleep(0.01)
    process.kill()
    process.wait()
    assert len(sent(fake)) < len(TABLE)
    printed = finish(
        start("run", "corpus.csv", *flags, f"--endpoint={fake.url}", CHASM_API_KEY=KEY)
    )
    again = [text for text, n in sent(fake).items() if n > 1]
    assert len(sent(fake)) == len(TABLE) and len(again) <= 2  # those that were in flight
    assert "Tokens" in printed and KEY not in printed and not holding(KEY)


def holding(secret):
    return [p for p in Path().rglob("*") if p.is_file() and secret.encode() in p.read_bytes()]


def test_each_server_gets_a_short_limit_in_the_spelling_that_it_reads(fake):
    rank(fake)
    assert all(body["max_tokens"] <= 16 and body["temperature"] == 0 for body in fake.posted)
    with closing(FakeServer(refuses=["max_tokens"])) as newer:
        assert rank(newer)["cross"] == 100
        assert newer.posted[-1]["max_completion_tokens"] <= 16 and newer.posted[-1]["logprobs"]


@pytest.mark.parametrize("model", ["chat:toy", "embed:toy"])
def test_a_text_that_was_cut_is_never_scored(fake, model):
    long = TABLE.assign(
        text=TABLE["text"].where(TABLE.index != 5, "Text 5 " + "so " * 80 + "is favor")
    )
    fake.context = 60
    with pytest.raises(chasm.RunError, match="cuts texts.*OLLAMA_CONTEXT_LENGTH"):
        rank(fake, model, long)
    assert len(sent(fake)) == 1 and not list(Path("results").glob("store/units/*"))
    fake.context = 1000
    rank(fake, model, long)
    assert max(sent(fake).items(), key=lambda each: len(each[0]))[1] >= 2  # it was asked again


def test_a_text_of_few_bytes_and_many_tokens_is_not_cut_either(fake):
    texts = ["Text 0 " + "x" * 400, "Text 1 " + "a " * 80, *TABLE["text"][2:]]
    fake.context = 60
    with pytest.raises(chasm.RunError, match="cuts texts"):
        rank(fake, table=TABLE.assign(text=texts))


def test_a_prompt_that_is_refused_as_too_long_stops_the_run(fake):
    refusal = 400, {"error": {"message": "the request exceeds the available context size"}}
    fake.fault = lambda body: "Text 7 " in body["messages"][0]["content"] and refusal
    with pytest.raises(chasm.RunError, match="exceeds the available context.*--ctx-size"):
        rank(fake)


@pytest.mark.parametrize("model", ["chat:toy", "embed:toy"])
def test_another_endpoint_or_digest_is_another_result(fake, model):
    rank(fake, model)
    fake.posted.clear()
    fake.digest = "retrained"
    rank(fake, model)
    assert len(sent(fake)) == len(TABLE)
    with closing(FakeServer()) as other:
        other.digest = fake.digest
        rank(other, model)
        assert len(sent(other)) == len(TABLE)
    assert (chasm.leaderboard("results")["model"] == model).sum() == 2


def test_a_model_that_changes_half_way_is_not_mixed_with_the_first(fake):
    fake.fault = lambda body: len(fake.posted) >= 20 and setattr(fake, "model", "toy-2")
    with pytest.raises(chasm.RunError, match="was toy, and is now toy-2"):
        rank(fake)
    fake.fault = lambda body: None
    fake.posted.clear()
    rank(fake)
    assert len(sent(fake)) == len(TABLE)


@pytest.mark.parametrize(
    "server, scores",
    [
        ({"scores": False}, False),
        ({"refuses": ["logprobs"]}, False),
        ({"refuses": ["seed", "reasoning_effort", "chat_template_kwargs"]}, True),
    ],
)
def test_it_goes_on_with_what_a_server_can_do(server, scores, caplog):
    with closing(FakeServer(**server)) as own:
        assert rank(own)["cross"] == 100
    assert chasm.load_predictions("results")["p_favor"].notna().all() == scores
    assert ("no log probabilities" in caplog.text) != scores


def test_a_refusal_that_names_nothing_costs_only_its_cause(fake):
    fake.fault = lambda body: "seed" in body and (400, {"error": {"message": "Bad request"}})
    rank(fake)
    assert {"reasoning_effort", "chat_template_kwargs", "top_logprobs"} <= fake.posted[-1].keys()


def test_minus_9999_counts_as_absent(fake):
    answering(fake, "Favor", [("The", -0.1), ("against", -9999)])
    assert rank(fake)["cross"] == 100
    assert shares_of([("fav", -0.5), ("against", -9999.0)], WORDS).tolist() == [0, 1]


@pytest.mark.parametrize("inline", [True, False])
def test_thinking_is_turned_off_and_thoughts_are_never_the_answer(fake, inline, caplog):
    def thinking(body):
        assert body["reasoning_effort"] == "none"
        assert body["chat_template_kwargs"] == {"enable_thinking": False}
        (choice,) = (answer := fake.reply(body))["choices"]
        word = choice["message"]["content"] if body["max_tokens"] > 100 else ""
        choice["message"] = {"content": word, "reasoning": "against"}
        if inline:
            choice["message"] = {"content": f"<think>against{word and '</think>'}{word}"}
        choice["logprobs"] = {"content": [{"top_logprobs": [{"token": "against", "logprob": 0}]}]}
        return 200, answer

    fake.fault = thinking
    assert rank(fake)["cross"] == 100 and "cannot be kept from thinking" in caplog.text


@pytest.mark.parametrize("reply", ["Not against", "favor or against", "", None, "I can't help."])
def test_a_reply_that_names_no_label_is_wrong_and_is_counted(fake, reply, caplog):
    answering(fake, reply)
    row, silent = rank(fake), TABLE["label"] == "favor"
    said = TABLE["label"].where(~silent, "nothing")
    assert row["cross"] == 100 * f1_score(TABLE["label"], said, labels=WORDS, average="macro") == 50
    assert row["unanswered"] == silent.sum() and f"no label for {silent.sum()} test" in caplog.text
    stored = chasm.load_predictions("results")
    assert stored["predicted"].isna().equals(stored["gold"] == "favor")


@pytest.mark.slow
def test_unanswered_texts_reach_the_report_and_a_labelled_file(fake, monkeypatch, caplog):
    answering(fake, "Hm.")
    rank(fake)
    chasm.report("results", sentences=True)
    assert "could not be made" not in caplog.text
    assert "(no answer)" in Path("results/tables/system-confusion.csv").read_text()
    assert "served as toy" in Path("results/methods/methods.txt").read_text()
    labelled = chasm.fit(TABLE, model="chat:toy", endpoint=fake.url).predict(TABLE)
    assert labelled["predicted"].isna().equals(TABLE["label"] == "favor")


@pytest.mark.parametrize(
    "reply, finished, expected",
    [
        ("Answer: FOR", True, 0),
        ("no stance.", True, 2),
        ("No, it", False, 1),
        ("No idea", True, None),
        ("It is hard to say, for", False, None),
        ("I'm sorry, but no.", True, None),
        ("Therefore", True, None),
    ],
)
def test_a_word_must_be_named_and_not_merely_used(reply, finished, expected):
    assert word_named(reply, ["for", "no", "no stance"], finished) == expected


def test_where_two_words_share_their_first_token_the_reply_decides(fake):
    fake.said = lambda m: ("pro-tram" if "is favor" in m else "pro-car", [("pro", -0.1)])
    assert rank(fake, label_words={"favor": "pro-tram", "against": "pro-car"})["cross"] == 100


FAULTS = {
    "busy": (429, {"error": {"message": "Slow down"}}, ("Retry-After", "0.01")),
    "broken": (503, "Try later", ("Retry-After", "0.01")),
    "dropped": (None, None),
}


@pytest.mark.slow
@pytest.mark.parametrize("fault", FAULTS)
def test_a_passing_fault_is_retried_and_a_lasting_one_loses_nothing(fake, fault):
    answered, calls = set(), count()

    def failing(body):
        if (n := next(calls)) == 5 or n > 25:
            return FAULTS[fault]
        return answered.add(body["messages"][0]["content"])

    fake.fault = failing
    with pytest.raises(chasm.RunError, match="Every reply so far is kept"):
        rank(fake, concurrency=1)
    fake.fault = lambda body: None
    fake.posted.clear()
    assert rank(fake)["cross"] == 100 and len(answered) == 25 and not answered & set(sent(fake))


@pytest.mark.parametrize("kind", ["chat", "embed"])
@pytest.mark.parametrize("fault", ["key", "model", "unlisted", "no v1", "page", "shape", "none"])
def test_a_wrong_server_gets_one_message_before_any_work(fake, kind, fault, capsys):
    model, endpoint, answer, cause = {
        "key": ("toy", fake.url, (401, {"error": "No"}), "Set CHASM_API_KEY"),
        "model": ("toi", fake.url, (404, {"error": "No such model"}), "It lists: toy"),
        "unlisted": ("toy", fake.url, (404, {"error": {"message": "no such model"}}), "no such"),
        "no v1": ("toy", fake.url.removesuffix("/v1"), None, "usually ends in /v1"),
        "page": ("toy", fake.url, (200, "<html>Log in</html>"), "not with JSON"),
        "shape": ("toy", fake.url, (200, {"ok": True}), f"gave no {kind} reply"),
        "none": ("toy", None, None, "none is named"),
    }[fault]
    fake.fault, flags = lambda body: answer, [f"--endpoint={endpoint}"] if endpoint else []
    assert (
        main(["run", "corpus.csv", "--experiment=systems", f"--model={kind}:{model}", *flags]) == 2
    )
    (message,) = capsys.readouterr().err.splitlines()
    assert cause in message and not sent(fake) and not Path("results").exists()


@pytest.mark.slow
def test_nothing_listening_is_named(fake):
    with socket.socket() as own:  # which holds the port, and takes no call
        own.bind(("127.0.0.1", 0))
        with pytest.raises(chasm.InputError, match="Nothing answers at.*Start the server"):
            rank(fake, endpoint=f"http://127.0.0.1:{own.getsockname()[1]}/v1")


def test_no_variable_of_openais_is_used_and_no_redirect_is_followed(fake, monkeypatch):
    with closing(FakeServer()) as other:
        names = ["API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID", "WEBHOOK_SECRET"]
        for name in names:
            monkeypatch.setenv(f"OPENAI_{name}", "theirs")
        monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Own: theirs")
        monkeypatch.setenv("OPENAI_BASE_URL", other.url)
        monkeypatch.setenv("http_proxy", other.url.removesuffix("/v1"))
        rank(fake)
        assert "theirs" not in str(fake.headers) and os.environ["OPENAI_ORG_ID"] == "theirs"
        fake.fault = lambda body: (307, "Moved", ("Location", f"{other.url}/chat/completions"))
        with pytest.raises(chasm.RunError, match="answered 307"):
            rank(fake, shots=1)
        assert not other.headers


def test_the_key_reaches_the_server_and_nothing_else(fake, monkeypatch, capsys):
    monkeypatch.setenv("CHASM_API_KEY", KEY)
    answering(fake, f"Your key is {KEY}")
    rank(fake)
    assert main(["fit", "corpus.csv", "--model=chat:toy", f"--endpoint={fake.url}"]) == 0
    assert {each["authorization"] for each in fake.headers} == {f"Bearer {KEY}"}
    fake.fault = lambda body: (402, {"error": {"message": f"No credit on {KEY}"}})
    with pytest.raises(chasm.RunError, match="No credit on") as failed:
        rank(fake, shots=1)
    for url in (
        f"{fake.url}?key=secret",
        f"{fake.url}/{KEY}",
        fake.url.replace("//", "//a:secret@"),
    ):
        assert main(["run", "corpus.csv", "--model=embed:toy", f"--endpoint={url}"]) == 2
    said = str(capsys.readouterr()) + "".join(format_exception(failed.value))
    assert KEY not in said and "secret" not in said and not holding(KEY)


@pytest.mark.parametrize("model", ["chat:toy", "embed:toy"])
def test_a_saved_classifier_never_supplies_an_endpoint(fake, model, capsys):
    chasm.fit(TABLE, model=model, endpoint=fake.url, out="kept")
    before, port = len(fake.headers), str(fake.http.server_port)
    assert main(["predict", "kept", "corpus.csv"]) == 2 and len(fake.headers) == before
    assert "--endpoint" in capsys.readouterr().err
    assert not any(f":{port}" in path.read_text("latin-1") for path in Path("kept").iterdir())
    assert main(["predict", "kept", "corpus.csv", f"--endpoint={fake.url}", "--out=new.csv"]) == 0
    assert pd.read_csv("new.csv").eval("predicted == label").mean() > 0.9
    fake.digest = "retrained"
    with pytest.raises(chasm.InputError, match="not the model that this classifier was fitted on"):
        chasm.load_classifier("kept", endpoint=fake.url)


@pytest.mark.slow
def test_embeddings_are_batched_and_matched_by_index(fake):
    texts = [f"Text {i} " + "long " * (i % 9) for i in range(2100)]
    vectors = chasm.encode("embed:toy", texts, endpoint=fake.url)
    assert np.allclose(vectors, list(map(fake.vector, texts)), atol=1e-5)
    sizes = [len(body["input"]) for body in fake.posted]
    assert len(sizes) < 100 and max(sizes) <= 2048 and all(all(b["input"]) for b in fake.posted)


@pytest.mark.slow
def test_embeddings_serve_every_experiment_on_whole_texts(fake):
    study = {"model": "embed:toy", "endpoint": fake.url, "seed": 0}
    chasm.run(TABLE, experiment=["probing", "remedies", "curves"], **study)
    assert set(chasm.load_results("results")["experiment"]) == {"probing", "remedies", "curves"}
    assert sum(sent(fake).values()) <= len(TABLE) + 2
    for more in ({"task": "pos"}, {"experiment": "amnesic"}):
        with pytest.raises(chasm.InputError, match="reads whole texts|no vectors of words"):
            chasm.run(TABLE, **study, **more)
