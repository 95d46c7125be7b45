"""Tests get a cache and a data folder of their own. Only spaCy's pipeline is shared."""

import logging
import os
import tarfile
import threading
from contextlib import closing
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from hypothesis import settings

import chasm
from chasm.data.annotations import find_pipeline
from examples import FakeServer
from fixtures.toy import EVERY_TASK, NOUNS, hashed_words, toy_table

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def own_folders(tmp_path_factory):
    pipeline = find_pipeline("en_core_web_sm")
    cache = tmp_path_factory.mktemp("cache")
    (cache / "pipelines").mkdir()
    (cache / "pipelines" / pipeline.name).symlink_to(pipeline)
    data = tmp_path_factory.mktemp("data")
    os.environ.update(CHASM_CACHE=str(cache), CHASM_DATA=str(data))


@pytest.fixture(autouse=True)
def no_stale_handler():
    """The command logs to the stream of the test that called it."""
    yield
    logging.getLogger("chasm").handlers.clear()


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).parents[2] / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("needs the real corpora, which are not part of the repository")
    return folder


@pytest.fixture
def server(tmp_path):
    """A folder, and the loopback address that serves it."""
    folder = tmp_path / "served"
    folder.mkdir()
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as http:
        threading.Thread(target=http.serve_forever, args=[0.05], daemon=True).start()
        yield folder, f"http://127.0.0.1:{http.server_port}"
        http.shutdown()


@pytest.fixture
def fake():
    """A server of OpenAI's protocol, on loopback."""
    with closing(FakeServer()) as own:
        yield own


@pytest.fixture(scope="session")
def toy_csv(tmp_path_factory):
    path = tmp_path_factory.mktemp("corpus") / "toy.csv"
    toy_table().to_csv(path, index=False)
    return path


@pytest.fixture(scope="session")
def glove(tmp_path_factory):
    """A model that a command can name, and that loads at once."""
    words = [*" ".join(NOUNS.values()).split(), "praised", "blamed", "paris"]
    path = tmp_path_factory.mktemp("glove") / "vectors.txt"
    path.write_text("\n".join(f"{w} {i % 3} {i % 5} {i % 7}" for i, w in enumerate(words)))
    return f"glove:{path}"


@pytest.fixture(scope="session")
def toy_results(tmp_path_factory):
    """All tasks, two seeds and two encoders. Tests must not write to it."""

    def narrow(texts, spans):
        return hashed_words(texts, spans)[:, :8]

    out = tmp_path_factory.mktemp("results")
    settings = {"task": EVERY_TASK, "recipe": "standard", "seed": [0, 1]}
    chasm.run(toy_table(), model=[hashed_words, narrow], out=out, **settings)
    return out


@pytest.fixture
def pinned(tmp_path, monkeypatch):
    """The current folder holds what the first release stored, and its inputs."""
    with tarfile.open(Path(__file__).parent / "pinned/results.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return tmp_path
