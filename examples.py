"""Small corpora, models and results that the notebooks, tests and benchmarks share.

They are not part of the package. Each folder of stage notebooks that needs them links to this file.
Results go to a temporary folder or to `CHASM_EXAMPLES`, where all notebooks find them.
"""

import json
import math
import os
import re
import time
import uuid
import zlib
from contextlib import suppress
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import mkdtemp
from threading import Thread
from typing import Any

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import HashingVectorizer

from chasm.calls.jobs import prepare
from chasm.data.sotu import sotu_table
from chasm.probes.linear import Problem
from chasm.results.conditions import Results, open_results
from chasm.runs.settings import MINILM, TASKS, make_study
from chasm.shares.sheets import draw_sample
from chasm.support.disk import digest, locked


def example_corpus() -> pd.DataFrame:
    "2,000 sentences of the default corpus."
    return sotu_table().sample(2000, random_state=0).reset_index(drop=True)


def word_vectors(texts: list[str], spans: list[tuple[int, int, int]]) -> np.ndarray:
    "Each span's words, counted into 64 dimensions."
    hashing = HashingVectorizer(n_features=64, token_pattern=r"\w+|\S")
    return 20 * hashing.transform([texts[i][start:end] for i, start, end in spans]).toarray()


def _looking_ahead() -> pd.DataFrame:
    "Short sentences, labelled by a rule: something that a tuning can learn from very little."
    rows = sotu_table().query("topic in ['education', 'health', 'military', 'taxes', 'trade']")
    rows = rows[rows["text"].str.len() < 90].sample(400, random_state=0)[["text", "topic"]]
    ahead = rows["text"].str.contains(r"\b(?:will|must|should)\b")
    return rows.assign(label=ahead.map({True: "ahead", False: "other"}))


TINY = "google/bert_uncased_L-2_H-128_A-2"
_TUNING = {"corpus_name": "looking ahead", "learning_rate": 1e-3}
EXAMPLES: dict[str, dict[str, Any]] = {
    "probing": {"model": [TINY, MINILM], "task": ["ner", "stance"], "seed": [0, 1, 2]},
    "mdl": {"task": list(TASKS)},
    "finetune": _TUNING | {"task": "pos", "epochs": 3},
    "systems": {"model": ["svm", TINY, f"pair:{TINY}"], "task": "stance"},
    "remedies": {"task": "stance"},
    "curves": {"task": "stance", "seed": [0, 1]},
    "holdout": _TUNING | {"model": ["svm", TINY], "task": "stance", "seed": [0, 1]},
}


@cache
def _folder() -> Path:
    return Path(os.environ.get("CHASM_EXAMPLES") or mkdtemp())


def example_results(experiment: str, **settings: Any) -> Results:
    "The results of a small study, with any `settings` in place of its own."
    usual = {"model": TINY, "task": ["pos", "ner"], "seed": 0, "corpus_name": "sample"}
    usual["recipe"] = "standard"  # whose probes differ by seed, and can be undertrained
    settings = usual | EXAMPLES.get(experiment, {}) | settings | {"experiment": experiment}
    with locked(done := _folder() / f"{digest(settings)}.json"):
        if not done.exists():
            corpus = _looking_ahead() if "learning_rate" in settings else example_corpus()
            jobs = prepare([make_study(settings | {"corpus": corpus, "out": _folder()})])
            for job in jobs:
                job.experiment.carry_out(job.run)
            done.write_text(json.dumps([key for job in jobs for key in job.keys]))
    return open_results(_folder(), json.loads(done.read_text()))


def example_posts() -> pd.DataFrame:
    "Model-written posts with their `truth`, and a made-up classifier that leans towards pro."
    rng, topics = np.random.default_rng(0), np.repeat(["bees", "trams"], [400, 600])
    against = rng.random(1000) < np.where(topics == "bees", 0.6, 0.3)
    p_con = 1 / (1 + np.exp(3 - 3 * against - rng.normal(size=1000)))
    texts = [f"Post {number} about {topic}." for number, topic in enumerate(topics)]
    table = pd.DataFrame({"text": texts, "topic": topics, "truth": np.where(against, "con", "pro")})
    return table.assign(predicted=np.where(p_con > 0.5, "con", "pro"), p_con=p_con, p_pro=1 - p_con)


def example_sheet(posts: pd.DataFrame, size: int = 50, seed: int = 0) -> pd.DataFrame:
    "A sample of them, filled in with the truth."
    sheet = draw_sample(posts, size, seed)
    return sheet.assign(label=posts["truth"].to_numpy()[sheet["row"]])


def authored_posts(seed: int, of_author: bool = True, of_topic: bool = False) -> pd.DataFrame:
    "Made-up posts by 80 authors, each with one topic and words of their own, and perhaps one side."
    rng, rows = np.random.default_rng(seed), []
    for author in range(80):
        topic, side = f"topic{author % 8}", rng.choice(["pro", "con"])
        for _ in range(8):
            label = side if of_author else rng.choice(["pro", "con"])
            hint = label if rng.random() < 0.7 else {"pro": "con", "con": "pro"}[label]
            words = [f"word{n}" for n in rng.integers(200, size=5)] + [f"sounds{hint}"]
            words += [f"pet{author}x{n}" for n in rng.integers(4, size=2)]
            words += [f"{topic}{label}"] if of_topic else []
            day = f"2024-03-{rng.integers(1, 29):02}"
            rows.append((" ".join(words), topic, label, f"author{author}", day))
    table = pd.DataFrame(rows, columns=["text", "topic", "label", "author", "day"])
    return table.assign(id=table.index + 1000)


def clouds(n: int = 3000, width: int = 32, n_classes: int = 5, seed: int = 0) -> Problem:
    "A problem for examples and tests. The last fifth is dev."
    rng = np.random.default_rng(seed)
    labels = rng.integers(n_classes, size=n)
    means = rng.normal(scale=2 / math.sqrt(width), size=(n_classes, width))
    features = (means[labels] + rng.normal(size=(n, width))).astype(np.float32)
    train, dev = np.split(np.arange(n), [n * 4 // 5])
    return Problem(features, labels, n_classes, train, dev)


def planted(fault: str, seed: int, n_topics: int = 12, size: int = 200) -> tuple[np.ndarray, ...]:
    "Vectors, labels and topics. The fault is shift, scale, shares, giveaway or none."
    rng, topics = np.random.default_rng(seed), np.repeat(np.arange(n_topics), size)
    shares = np.resize([0.1, 0.9] if fault in ("shares", "giveaway") else [0.5], n_topics)
    if fault == "giveaway":  # the last third of the topics do not give their labels away
        shares[2 * n_topics // 3 :] = 0.5
    labels = (rng.random(len(topics)) < shares[topics]).astype(int)
    vectors = rng.normal(size=(len(topics), 24))
    vectors[:, :8] += 0.7 * (labels[:, None] - 0.5)
    if fault == "shift":
        vectors += rng.normal(scale=2, size=(n_topics, 24))[topics]
    if fault == "scale":
        vectors *= rng.lognormal(sigma=1.3, size=(n_topics, 24))[topics]
    if fault == "giveaway":  # every second topic has a mark, in dimensions that hold no label
        vectors[:, 8:] += 2 * (topics[:, None] % 2)
    return vectors.astype(np.float32), labels, topics


def synthetic_topics(
    n_topics: int, shift: float, topic_seed: int, text_seed: int
) -> tuple[np.ndarray, ...]:
    "Features, labels and topics of a made-up task with three classes."
    shared = np.random.default_rng(0).normal(scale=0.25, size=(3, 32))
    rng = np.random.default_rng([topic_seed, n_topics])
    topics = np.repeat(np.arange(n_topics), rng.integers(100, 400, n_topics))
    own = rng.normal(scale=shift, size=(n_topics, 3, 32))
    rng = np.random.default_rng([text_seed, n_topics, 1])
    labels = rng.integers(3, size=len(topics))
    features = shared[labels] + own[topics, labels] + rng.normal(size=(len(topics), 32))
    return 4 * features.astype(np.float32), labels, topics.astype(str)


def _planted(vectors: np.ndarray, topics: np.ndarray, labels: Any) -> tuple[pd.DataFrame, Any]:
    "A table, and an encoder that gives each of its texts its vector."

    def planted(texts: list[str], spans: list[tuple[int, int, int]]) -> np.ndarray:
        return vectors[[int(texts[i].split()[-1]) for i, _, _ in spans]]

    texts = [f"text {number}" for number in range(len(topics))]
    return pd.DataFrame(
        {"text": texts, "topic": [f"t{t}" for t in topics], "label": labels}
    ), planted


def _amounts(
    seed: int, own: float, n_topics: int, size: int, outputs: int
) -> tuple[np.ndarray, ...]:
    "Each topic has six features of its own, on which a share `own` of the signal lies."
    rng, topics = np.random.default_rng([seed, n_topics]), np.repeat(np.arange(n_topics), size)
    shared, words = rng.normal(size=(2, len(topics), 6))
    weights = np.random.default_rng(0).normal(size=(6, outputs))
    weights /= np.linalg.norm(weights, axis=0)
    amounts = ((1 - own) ** 0.5 * shared + own**0.5 * words) @ weights
    place = np.eye(n_topics)[topics]
    features = [shared, place, (place[:, :, None] * words[:, None]).reshape(len(topics), -1)]
    return np.hstack(features[: 3 if own else 2]), topics, amounts + rng.normal(size=amounts.shape)


def scored_topics(
    seed: int, levels: float = 0, own: float = 0, n_topics: int = 9, size: int = 100
) -> Any:
    "Made-up scores, whose means differ between topics by about `levels`."
    vectors, topics, amounts = _amounts(seed, own, n_topics, size, 1)
    means = levels * np.random.default_rng([seed, 1]).normal(size=n_topics)
    return _planted(vectors, topics, amounts[:, 0] + means[topics])


def tagged_topics(seed: int, own: float = 0, n_topics: int = 9, size: int = 100) -> Any:
    "Made-up sets of three labels, the last of which is rare."
    vectors, topics, amounts = _amounts(seed, own, n_topics, size, 3)
    names = np.array(["cost", "nature", "safety"])
    return _planted(vectors, topics, [names[ticks].tolist() for ticks in amounts > [0, 0.7, 1.5]])


def voted_topics(
    seed: int, own: float = 0, n_topics: int = 9, size: int = 100, hard: int = 1
) -> Any:
    "Five made-up annotators, who only guess on the first `hard` topics."
    vectors, topics, amounts = _amounts(seed, own, n_topics, size, 1)
    noise, votes = np.random.default_rng([seed, 2]).normal(size=(5, len(topics))), []
    for number, seen in enumerate(amounts[:, 0] * (topics >= hard) + 0.5 * noise):
        table, encoder = _planted(vectors, topics, np.where(seen > 0, "pro", "con"))
        votes.append(table.assign(annotator=f"a{number}"))
    return pd.concat(votes, ignore_index=True), encoder


class FakeServer:
    """OpenAI's protocol on this machine, for a made-up model called toy.

    It picks the label's word that ends last in the final text, and counts words as tokens. A test
    may replace `said`, or set `fault` to a function of a request's body that gives a whole answer.
    """

    def __init__(self, refuses: Any = (), scores: bool = True, delay: float = 0) -> None:
        self.refuses, self.scores, self.delay, self.context = list(refuses), scores, delay, 10**6
        self.digest, self.model = uuid.uuid4().hex, "toy"  # so that no two share their replies
        self.fault: Any = lambda body: None
        self.posted: list[dict] = []
        self.headers: list[dict] = []
        self.http = ThreadingHTTPServer(("127.0.0.1", 0), type("Own", (_Handler,), {"fake": self}))
        self.url = f"http://127.0.0.1:{self.http.server_port}/v1"
        Thread(target=self.http.serve_forever, args=[0.02], daemon=True).start()

    def close(self) -> None:
        self.http.shutdown()
        self.http.server_close()

    def vector(self, text: str) -> list[float]:
        seeds = (zlib.crc32(word.encode()) for word in text.split())
        return np.sum([np.random.default_rng(seed).normal(size=32) for seed in seeds], 0).tolist()

    def said(self, message: str) -> tuple[str, list[tuple[str, float]]]:
        "A reply, and its likeliest first tokens."
        offered = re.search(r"nothing else: (.*)\.\n", message)
        words = offered[1].split(", ") if offered else ["yes", "no"]
        text = message.rpartition("Text:")[2].partition("\n")[0]
        words.sort(key=text.rfind, reverse=True)
        noise = zlib.crc32(message.encode()) % 100 / 100
        return words[0], [(word, -0.2 - rank * (1 + noise)) for rank, word in enumerate(words)]

    def answer(self, path: str, body: dict | None) -> tuple:
        "A status and what to send, with any headers."
        if path == "/v1/models":
            return 200, {"data": [{"id": "toy"}]}
        if path == "/api/tags":
            return 200, {"models": [{"name": "toy", "digest": self.digest}]}
        if body is None or not path.startswith("/v1/"):
            return 404, "404 page not found"
        self.posted.append(body)
        time.sleep(self.delay)
        if refused := [name for name in self.refuses if name in body]:
            return 400, {"error": {"message": f"Unsupported parameter: '{refused[0]}'."}}
        return self.fault(body) or (200, self.reply(body))

    def reply(self, body: dict) -> dict:
        texts = body.get("input") or [body["messages"][0]["content"]]
        tokens = sum(min(len(text.split()), self.context) for text in texts)
        about = {"model": self.model, "usage": {"prompt_tokens": tokens, "completion_tokens": 1}}
        if "input" in body:
            data = [{"index": i, "embedding": self.vector(text)} for i, text in enumerate(texts)]
            return about | {"data": data[::-1]}
        text, top = self.said(texts[0])
        choice: dict = {"message": {"content": text}, "finish_reason": "stop"}
        if self.scores and body.get("logprobs"):
            tops = [{"token": token, "logprob": log_p} for token, log_p in top]
            choice["logprobs"] = {"content": [{"top_logprobs": tops}]}
        return about | {"choices": [choice]}


class _Handler(BaseHTTPRequestHandler):
    fake: FakeServer
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_POST(self) -> None:
        self.fake.headers.append({name.lower(): v for name, v in self.headers.items()})
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, content, *headers = self.fake.answer(self.path, json.loads(sent or "null"))
        if status is None:  # a dropped connection
            self.close_connection = True
            return
        kind = "text/html" if isinstance(content, str) else "application/json"
        data = (content if isinstance(content, str) else json.dumps(content)).encode()
        with suppress(ConnectionError):  # the client was killed
            self.send_response(status)
            for name, value in [("Content-Type", kind), ("Content-Length", len(data)), *headers]:
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(data)

    do_GET = do_POST

    def log_message(self, *arguments: Any) -> None:
        pass
