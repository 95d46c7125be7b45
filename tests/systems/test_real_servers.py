"""`chat:` and `embed:` against real servers on loopback. Each must be on the PATH."""

import json
import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from urllib.request import ProxyHandler, Request, build_opener

import numpy as np
import pytest
from huggingface_hub import snapshot_download

import chasm
from chasm.results.conditions import open_results
from fixtures.toy import toy_table

pytestmark = pytest.mark.slow
TABLE = toy_table().groupby(["topic", "label"]).head(2)[:12]
WORDS = {"con": "no", "pro": "yes"}
PROMPT = "Text: {text}\nIs it praise?"


def by_hand(url, body=None):
    data, kind = body and json.dumps(body).encode(), {"Content-Type": "application/json"}
    with build_opener(ProxyHandler({})).open(Request(url, data, kind), timeout=300) as answer:
        return json.load(answer)


@contextmanager
def serving(program, *words, **environment):
    if not shutil.which(program):
        pytest.skip(f"needs {program}")
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    environment = os.environ | {"OLLAMA_HOST": f"127.0.0.1:{port}"} | environment
    command = [program, *(str(word).format(port=port) for word in words)]
    with subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL) as process:
        try:
            for _ in range(600):
                with suppress(OSError):
                    by_hand(f"http://127.0.0.1:{port}/v1/models")
                    break
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/v1", environment
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def ollama(tmp_path_factory):
    """Its endpoint, and the GGUF file that it made."""
    folder = tmp_path_factory.mktemp("ollama")
    own = {"HOME": str(folder), "OLLAMA_NO_CLOUD": "1", "OLLAMA_CONTEXT_LENGTH": "512"}
    with serving("ollama", "serve", **own) as (endpoint, environment):
        files = ["*.json", "model.safetensors", "merges.txt"]
        name = "HuggingFaceTB/SmolLM2-135M-Instruct"
        shutil.copytree(snapshot_download(name, allow_patterns=files), folder / "smol")
        (folder / "Modelfile").write_text(
            "FROM ./smol\nPARAMETER num_thread 1\n"
        )  # as for each test
        quiet = {"check": True, "capture_output": True}
        subprocess.run(["ollama", "create", "smol"], cwd=folder, env=environment, **quiet)
        yield endpoint, max(folder.glob(".ollama/models/blobs/*"), key=lambda p: p.stat().st_size)


def llama_cpp(weights, *more):
    where = ["--host", "127.0.0.1", "--port", "{port}", "--ctx-size", 512, "--parallel", 1]
    return serving(
        "llama-server", "--model", weights, "--alias", "smol", "--threads", 1, *where, *more
    )


@pytest.fixture(params=["ollama", "llama.cpp"])
def endpoint(request, ollama):
    if request.param == "ollama":
        yield ollama[0]
    else:
        with llama_cpp(ollama[1]) as (url, _):
            yield url


def test_a_leaderboard_has_the_probabilities_of_requests_made_by_hand(
    endpoint, tmp_path, monkeypatch
):
    monkeypatch.setattr("chasm.systems.prompted.helpful_offsets", lambda *_: np.zeros(2))
    study = {"model": "chat:smol", "endpoint": endpoint, "prompt": PROMPT, "label_words": WORDS}
    study |= {"experiment": "systems", "seed": 0, "concurrency": 1}
    for shots in (0, 4):
        board = chasm.run(TABLE, shots=shots, out=tmp_path / str(shots), **study)
        assert board.query("kind == 'chat'")["tokens"].item() > 30_000 * (1 + shots / 2)
        (condition,) = open_results(tmp_path / str(shots))
        units = condition.complete["cross"][0]
        rows = [(unit, row) for unit in units for row in condition.table(unit).itertuples()]
        for unit, row in rows[:10]:
            examples = [TABLE.iloc[i] for i in unit["examples"][row.topic]]
            parts = ["Answer with exactly one of these, and nothing else: no, yes."]
            parts += [f"{PROMPT.format(text=each.text)} {WORDS[each.label]}" for each in examples]
            parts.append(PROMPT.format(text=TABLE["text"].iloc[row.instance]))
            body = {"model": "smol", "messages": [{"role": "user", "content": "\n\n".join(parts)}]}
            body |= {"temperature": 0, "max_tokens": 1, "logprobs": True, "top_logprobs": 20}
            (choice,) = by_hand(f"{endpoint}/chat/completions", body)["choices"]
            top = choice["logprobs"]["content"][0]["top_logprobs"]
            starts = [(each["token"].lstrip().lower(), np.exp(each["logprob"])) for each in top]
            no, yes = (sum(p for t, p in starts if t and w.startswith(t)) for w in WORDS.values())
            assert len(examples) == shots
            assert row.p_pro == pytest.approx(yes / (no + yes), abs=0.01)

    long = TABLE.assign(text=TABLE["text"].where(TABLE.index != 0, "And so on. " * 200))
    with pytest.raises(chasm.RunError, match="Raise the server's context"):
        chasm.run(long, out=tmp_path / "long", **study)


def test_served_embeddings_are_those_of_a_request_made_by_hand_and_are_ranked(ollama, tmp_path):
    with llama_cpp(ollama[1], "--embeddings", "--pooling", "mean") as (url, _):
        board = chasm.run(
            TABLE, experiment="systems", model="embed:smol", endpoint=url, out=tmp_path
        )
        assert board.set_index("model")["tokens"]["embed:smol"] > 10_000
        body = {"model": "smol", "input": [TABLE["text"].iloc[7]]}
        (theirs,) = by_hand(f"{url}/embeddings", body)["data"]
        ours = chasm.encode("embed:smol", TABLE["text"], endpoint=url)
        assert np.allclose(ours[7], theirs["embedding"], atol=2e-3)
