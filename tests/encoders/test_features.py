"""The feature cache, static vectors and users' own functions."""

import zipfile

import numpy as np
import pytest

from chasm import InputError, RunError
from chasm.data.tasks import WHOLE
from chasm.encoders.features import features
from chasm.encoders.functions import OwnEncoder
from chasm.encoders.spans import Batch
from chasm.encoders.word_vectors import StaticVectors
from fixtures.toy import hashed_words

TEXTS = ["Bees hum", "Trams don't hum"]
SPANS = {
    "words": np.array([[[1, 0, 5]], [[0, 0, 4]], [[0, 5, 8]]]),
    "pairs": np.array([[[0, 5, 8], [0, 0, 4]]]),
    "texts": np.array([[[0, WHOLE, WHOLE]], [[1, WHOLE, WHOLE]]]),
}


class Echo:
    """Returns each span and its layer as the vector, backwards, and notes what it was asked."""

    key, depth = "echo", 2

    def __init__(self):
        self.calls = []

    def encode(self, texts, spans, layers):
        self.calls.append((len(spans), list(layers)))
        for i in reversed(range(len(spans))):
            vectors = [np.array([[*spans[i], layer]], np.float32) for layer in layers]
            yield Batch(np.array([i]), vectors, np.array([spans[i, 1] == 5]))


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CHASM_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_one_pass_serves_all_tasks_and_layers():
    found = features(encoder := Echo(), TEXTS, SPANS, [0, 2])
    assert encoder.calls == [(7, [0, 2])]
    assert found["pairs", 2].vectors.tolist() == [[0, 5, 8, 2, 0, 0, 4, 2]]
    assert found["words", 0].vectors[:, :3].tolist() == SPANS["words"][:, 0].tolist()
    assert [found[task, 0].unknown for task in SPANS] == [1, 1, 0]


def test_only_what_is_missing_is_encoded():
    encoder = Echo()
    features(encoder, TEXTS, {"words": SPANS["words"]}, [2])
    features(encoder, TEXTS, SPANS, [2])
    features(encoder, TEXTS, SPANS, [1, 2])
    features(encoder, TEXTS, SPANS, [1, 2])
    features(encoder, ["Wasp hum", TEXTS[1]], SPANS, [2])
    assert encoder.calls == [(3, [2]), (4, [2]), (7, [1]), (7, [2])]


def test_values_that_are_not_finite_fail_and_leave_no_file(cache):
    encoder = OwnEncoder(lambda texts, spans: np.full((len(spans), 2), np.nan), TEXTS)
    with pytest.raises(RunError, match="not finite"):
        features(encoder, TEXTS, SPANS, [0])
    assert not [path for path in cache.rglob("*.*") if path.suffix != ".lock"]


def test_a_function_is_known_by_what_it_does():
    keys = [OwnEncoder(lambda t, s, k=k: k * hashed_words(t, s), TEXTS).key for k in (1, 1, 2)]
    assert keys[0] == keys[1] != keys[2]


@pytest.mark.parametrize("zipped", [False, True])
def test_static_vectors_average_words_and_count_unknown_ones(tmp_path, zipped):
    lines, path = "bees 3 0\nhum 0 3\nn't 0 0\n", tmp_path / "vectors"
    if zipped:
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("glove.6B.300d.txt", lines)
    else:
        path.write_text(lines)
    found = features(StaticVectors(path), TEXTS, SPANS, [0])
    assert found["words", 0].vectors.tolist() == [[1, 1], [3, 0], [0, 3]]
    assert found["texts", 0].vectors.tolist() == [[1.5, 1.5], [0.5, 1.25]]
    assert (found["words", 0].unknown, found["texts", 0].unknown) == (1, 1)
    twin = features(StaticVectors(path).twin(), TEXTS, SPANS, [0])
    assert (twin["words", 0].vectors != found["words", 0].vectors).all()


@pytest.mark.parametrize("content", ["", "2 3\na 1 2 3\n", "a 1 2\nb 1\n", "some plain words\n"])
def test_a_file_that_is_not_glove_is_refused(tmp_path, content):
    (tmp_path / "vectors").write_text(content)
    with pytest.raises(InputError, match="not a GloVe text file"):
        features(StaticVectors(tmp_path / "vectors"), TEXTS, SPANS, [0])
