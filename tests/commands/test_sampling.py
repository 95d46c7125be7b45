"""`chasm sample` and `chasm estimate`, as they are typed."""

import shlex
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

import chasm
from chasm.commands.cli import main
from examples import example_posts, example_sheet
from fixtures.toy import toy_table

POSTS = example_posts()


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    POSTS.to_csv("posts.csv", index=False)

    def run(line, code=0):
        assert main(shlex.split(line)[1:]) == code
        return capsys.readouterr()

    return run


def next_of(said):
    return said.splitlines()[-1].removeprefix("Next: ")


def fill(path, truth=POSTS["truth"]):
    """Type the labels into the workbook itself."""
    page = (book := openpyxl.load_workbook(path)).active
    at = [cell.value for cell in page[1]].index("label")
    for row in page.iter_rows(min_row=2):
        row[at].value = truth[int(row[0].value)].upper()
    book.save(path)


@pytest.mark.slow
def test_each_command_gives_the_next(run):
    table = toy_table().rename(columns={"text": "my words"})
    chasm.fit(table[:90], model="svm", text_column="my words", out="kept")
    new = table[135:].reset_index(drop=True)
    new.drop(columns="label").to_csv("new.csv", index=False)
    said = run("chasm predict kept new.csv")
    assert "Do not count" in said.err and "Next" not in said.out
    said = run("chasm predict kept new.csv --out 'my labels.csv'")
    drew = run(next_of(said.err))
    fill("random-sample.xlsx", new["label"])
    found = run(next_of(drew.out) + " --margin 1")
    assert 'Of the 60 texts on "orchards", an estimated' in found.out
    assert max(map(len, found.out.splitlines()[:-1])) <= 80
    assert "kept its 100 labels" in run(next_of(found.out)).out
    fill("random-sample.xlsx", new["label"])
    assert "margin is within ±1 points" in run(next_of(drew.out) + " --margin 1").out


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_a_larger_size_keeps_all_that_was_typed(run, suffix):
    write = {"csv": pd.DataFrame.to_csv, "xlsx": pd.DataFrame.to_excel}
    sheet = example_sheet(POSTS, 10, seed=7).assign(note=[f"note {n}" for n in range(20)])
    sheet.loc[0, "label"] = "a slip"
    path = Path(f"sheet.{suffix}")
    write.get(suffix, pd.DataFrame.to_parquet)(sheet.sort_values("text"), path, index=False)
    before = path.read_bytes()
    assert "left as it is" in run(f"chasm sample posts.csv --size 5 --out {path}").out
    assert "seed 7, not 0" in run(f"chasm sample posts.csv --seed 0 --out {path}", 2).err
    assert path.read_bytes() == before
    assert "Added 10 texts" in run(f"chasm sample posts.csv --size 15 --out {path}").out
    assert Path(f"sheet.old1.{suffix}").read_bytes() == before
    now = {"csv": pd.read_csv, "xlsx": pd.read_excel}.get(suffix, pd.read_parquet)(path)
    assert now["row"].tolist() == chasm.draw_sample(POSTS, 15, seed=7)["row"].tolist()
    assert now.dropna(subset="note").to_dict("list") == sheet.to_dict("list")


def test_no_other_file_is_replaced(run):
    Path("mine.csv").write_text("text,label\nMy only copy.,pro\n")
    example_sheet(POSTS[:500]).to_csv("other.csv", index=False)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    causes = {"mine.csv": "not a sheet", "other.csv": "does not match", "posts.csv": "is the input"}
    for out, cause in (causes | {"sheet.doc": "ends in one of"}).items():
        assert cause in run(f"chasm sample posts.csv --out {out}", 2).err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("sample posts.csv --size 0", "--size 0"),
        ("sample posts.csv --seed -1", "--seed -1"),
        ("sample absent.csv", "no file"),
        ("sample posts.csv --topic-column theme", "posts.csv has no topic column"),
        ("estimate posts.csv --labels absent.xlsx", "no file"),
        ("estimate posts.csv --labels posts.csv", "not a sheet from chasm sample"),
        ("estimate posts.csv --labels x --margin nan", "Bad margin"),
        ("estimate posts.csv --labels x --out table.tex", "takes a folder"),
    ],
)
def test_bad_input_is_one_message(run, line, cause):
    said = run(f"chasm {line}", 2)
    assert cause in said.err and said.err.count("\n") == 1 and not said.out


def test_a_folder_of_topics(run):
    Path("in").mkdir()
    for topic, own in POSTS.groupby("topic"):
        own[["text", "predicted"]].to_csv(f"in/{topic}.csv", index=False)
    drew = run("chasm sample in")
    fill("to-label.xlsx")
    assert 'Of the 600 texts on "trams"' in run(next_of(drew.out)).out


@pytest.mark.slow
def test_files_for_a_paper_keep_text_as_text_and_spare_the_users_edits(run):
    posts = POSTS.replace({"bees": "=2+3 & $5_\x1b[2J"}).assign(text="=" + POSTS["text"])
    posts.to_parquet("odd.parquet")
    run("chasm sample odd.parquet")
    cells = (cell for row in openpyxl.load_workbook("to-label.xlsx").active for cell in row)
    assert all(cell.data_type != "f" for cell in cells)
    fill("to-label.xlsx")
    line = "chasm estimate odd.parquet --labels to-label.xlsx --out paper"
    assert "\x1b" not in run(line).out + run(line).out
    assert r"=2+3 \& \$5\_" in Path("paper/shares.tex").read_text()
    assert pd.read_csv("paper/shares.csv")["topic"][0].startswith("'=2+3")
    assert Path("paper/shares.pdf").read_bytes().startswith(b"%PDF")
    Path("paper/shares.txt").write_text("My own words.")
    assert "has been edited" in run(line, 2).err
    assert Path("paper/shares.txt").read_text() == "My own words."


def test_a_sheet_that_was_saved_in_another_encoding(run):
    posts = POSTS.drop(columns=["p_con", "p_pro"]).assign(text="Пчёлы " + POSTS["text"])
    posts = posts.replace({"pro": "за", "con": "против"})
    posts.to_csv("posts.csv", index=False)
    example_sheet(posts).to_csv("sheet.csv", index=False, encoding="cp1251")
    line = "chasm estimate posts.csv --labels sheet.csv"
    guessed, said = run(line), run(f"{line} --encoding cp1251")
    assert "Read as cp1251" in guessed.err and guessed.out[:300] == said.out[:300]
    assert 'are "против"' in " ".join(said.out.split()) and not said.err
