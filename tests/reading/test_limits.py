"""Each limit is refused by name, without loading what breaks it."""

import gzip
import json
import resource
import subprocess
import sys
import zipfile
from dataclasses import replace

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from chasm import InputError
from chasm.data.catalogue import load_corpus
from chasm.reading import readers, screening
from chasm.runs.settings import read_studies
from chasm.support.errors import Limits
from fixtures.files import TABLE, WRITERS

EXACT = Limits(rows=3, characters=16, topics=2)


@pytest.mark.parametrize("name", WRITERS)
def test_a_corpus_at_the_limits_is_read_and_one_past_is_not(tmp_path, monkeypatch, name):
    monkeypatch.setattr(readers, "PIECE", 0)  # so that it is screened, as a large file is
    WRITERS[name](TABLE, tmp_path / name)
    assert len(load_corpus(str(tmp_path / name), {}, EXACT).rows) == 3
    for limit, value in {"rows": 2, "characters": 15, "topics": 1, "gigabytes": 1e-8}.items():
        with pytest.raises(InputError, match=f"--max-{limit}"):
            load_corpus(str(tmp_path / name), {}, replace(EXACT, **{limit: value}))


def depth_of(value):
    inner = value.values() if isinstance(value, dict) else value
    return 1 + max(map(depth_of, inner), default=0) if isinstance(value, list | dict) else 0


WORDS = st.text('\\"[]{}a', max_size=6)


@given(
    st.recursive(WORDS, lambda inner: st.lists(inner) | st.dictionaries(WORDS, inner)),
    st.integers(1, 9),
)
def test_the_screens_depth_is_that_of_the_parsed_value(tmp_path_factory, value, piece):
    (path := tmp_path_factory.getbasetemp() / "deep.json").write_text(json.dumps([value]))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(screening, "PIECE", piece)
        screening.screen_json(path, Limits(depth=depth_of([value])))
        with pytest.raises(InputError, match="--max-depth"):
            screening.screen_json(path, Limits(depth=depth_of(value)))


def test_yaml_that_multiplies_itself_gets_a_short_message(tmp_path):
    lists = [f"&l{i + 1} [{', '.join([f'*l{i}'] * 9)}]" for i in range(12)]
    merges = [f"&m{i + 1} {{<<: [{', '.join([f'*m{i}'] * 9)}]}}" for i in range(12)]
    for items in (["&l0 [a]", *lists], ["&m0 {a: b}", *merges]):
        (tmp_path / "a.yml").write_text(f"folds: [{', '.join(items)}]")
        with pytest.raises(InputError, match="Bad folds") as caught:
            read_studies(tmp_path / "a.yml", {})
        assert len(str(caught.value)) < 500


def write_oversized(folder):
    with (folder / "size.csv").open("wb") as file:
        file.truncate(2_000_000_001)
    with zipfile.ZipFile(folder / "size.xlsx", "w") as archive:
        archive.writestr("sheet.xml", "")
        archive.infolist()[0].file_size = 2_000_000_001
    (folder / "size.txt.gz").write_bytes(gzip.compress(b"Hi,a\n" * 2_000_000) * 201)
    with zipfile.ZipFile(folder / "size.zip", "w") as archive:  # each is within the limit
        for topic in "abc":
            archive.writestr(f"{topic}.txt.gz", gzip.compress(b"Hi\n" * 3_000_000) * 80)
    (folder / "rows.csv").write_text("text,topic\n" + "Hi,a\n" * 5_000_001)
    (folder / "rows.jsonl").write_text('{"text":"Hi","topic":"a"}\n' * 5_000_001)
    pd.DataFrame({"text": "Hi", "topic": "a"}, range(5_000_001), dtype="category").to_parquet(
        folder / "rows.parquet"
    )
    with (folder / "characters.csv").open("wb") as file:
        file.write(b"text,topic\n" + b"a" * 100_000)
        file.truncate(1_900_000_000)
    (folder / "topics.csv").write_text("text,topic\n" + "".join(f"Hi,{i}\n" for i in range(10_001)))
    (folder / "depth.json").write_text("[" * 1_000_000)
    (folder / "depth.yml").write_text("[" * 1_000_000)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's cap on memory")
def test_the_usual_limits_are_refused_under_a_cap_of_2_gb(tmp_path):
    write_oversized(tmp_path)
    paths = sorted(tmp_path.iterdir())
    script = (
        "import sys; from chasm.commands.cli import main\n"
        "for path in sys.argv[1:]:\n"
        "    assert main(['run', '--config' if path.endswith('yml') else '--corpus', path]) == 2"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, *paths],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9,) * 2),
        capture_output=True,
        text=True,
    )
    for path in paths:
        path.unlink()
    assert done.returncode == 0, done.stderr
    flags = [line.rpartition("--max-")[2] for line in done.stderr.splitlines()]
    assert flags == [path.name.split(".")[0].replace("size", "gigabytes") + "." for path in paths]
