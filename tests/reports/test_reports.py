"""`chasm report`: every output, on whole and partial folders, with users' text staying text."""

import csv
import html
import random
import re
import shutil

import pandas as pd
import pytest

import chasm
from chasm.commands.cli import main
from chasm.outputs import overview
from chasm.reports import claims as findings
from chasm.reports import writing
from chasm.reports.formats import latex_text
from chasm.reports.latex import as_latex
from chasm.reports.writing import contents, groups
from chasm.results.conditions import open_results
from chasm.studies import probing_comparisons as comparisons
from chasm.studies import probing_gaps as gaps
from fixtures.latex import compiled, needs_latex
from fixtures.processes import units
from fixtures.tiny import save_tiny
from fixtures.toy import hashed_words, noisy_table

AWKWARD = ["<b>x</b>", "{{< env HOME >}}", "a|b_c & 50%", "$x$", "=1+1"]
LABELS = {"pro": "@SUM(1)", "con": "-1", "none": r"[\input{x}]^~ ``` 中"}
PAGES = contents()
OUTPUTS = [output for page in PAGES.values() for output in page.outputs]
pytestmark = pytest.mark.slow  # they share one run and one report of every experiment


def awkward_table():
    table = noisy_table()
    table["topic"] = table["topic"].map(dict(zip(table["topic"].unique(), AWKWARD, strict=True)))
    return table.assign(label=table["label"].map(LABELS))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Every experiment, with awkward names for topics, labels, the corpus and a model."""

    def narrow(texts, spans):
        return hashed_words(texts, spans)[:, :8]

    narrow.__name__ = "$x$ <i>{{< env HOME >}}"
    out, model = tmp_path_factory.mktemp("all"), save_tiny("llama", tmp_path_factory.mktemp("tiny"))
    common = {"corpus_name": AWKWARD[1], "out": out, "seed": 0, "task": ["pos", "stance"]}
    common["recipe"] = "standard"
    frozen = ["probing", "mdl", "amnesic", "controls", "transfer"]
    chasm.run(awkward_table(), model=[hashed_words, narrow], experiment=frozen, **common)
    chasm.run(awkward_table(), model=model, experiment="finetune", epochs=1, layer=[1, 3], **common)
    chasm.run(awkward_table(), model=hashed_words, max_instances=900, **common)
    chasm.run(
        awkward_table(),
        model=hashed_words,
        **common | {"task": "stance", "corpus_name": "b", "recipe": "released"},
    )
    chasm.run(
        awkward_table(), model=hashed_words, **common | {"task": "stance", "recipe": "released"}
    )
    advice = {"task": "stance", "experiment": ["systems", "remedies", "curves"]}
    chasm.run(awkward_table(), model=[hashed_words, narrow], **common | advice)
    common |= {"task": "stance", "seed": [0, 1], "epochs": 1}
    chasm.run(awkward_table(), model=["svm", model], experiment="holdout", **common)
    return out


@pytest.fixture(scope="module")
def reported(folder, tmp_path_factory):
    out = shutil.copytree(folder, tmp_path_factory.mktemp("report") / "res {x}")
    with pytest.MonkeyPatch.context() as patch:
        for loader in ("runs.design.load_corpus", "systems.protocol.open_encoder"):
            patch.setattr(f"chasm.{loader}", None)
        assert main(["report", str(out)]) == 0
    return out


def table_of(out, name):
    (path,) = out.glob(f"tables/{name}-_env_HOME_-standard-*.csv")
    return pd.read_csv(path, keep_default_na=False, na_values=[""])


def test_every_output_is_written_in_both_its_formats(reported):
    files = {path.name for path in reported.glob("[tf]*/*")}
    made = {
        o.name
        for o in OUTPUTS
        if any(re.match(rf"{o.name}-(_env|released)", name) for name in files)
    }
    others = {"published", "published-order", "prompts", "breadth"}  # need other corpora or systems
    others |= {"levels", "levels-plot", "rmse", "agreement"}  # or other kinds of label
    assert {output.name for output in OUTPUTS} - made == others
    twins = {"csv": "tex", "tex": "csv", "png": "pdf", "pdf": "png"}
    assert all(name[:-3] + twins[name[-3:]] in files for name in files)
    assert not any(b"/Type3" in path.read_bytes() for path in reported.glob("figures/*.pdf"))


def test_the_tables_hold_the_stored_scores_and_no_formula(reported):
    stored = chasm.gaps(reported).query(
        "model == 'hashed_words' and experiment == 'probing' and recipe == 'standard' "
        "and task == 'stance' and metric == 'macro_f1' and subset == 'all'"
    )
    overall = stored[stored["topic"].isna()].iloc[0]
    row = table_of(reported, "gaps").query("model == 'hashed_words' and task == 'Stance'").iloc[0]
    assert row[["in", "gap", "low"]].tolist() == pytest.approx(
        overall[["in", "gap", "low"]].tolist()
    )
    wide = table_of(reported, "scores").set_index("model")
    assert wide["Stance Cross"]["hashed_words"] == pytest.approx(overall["cross"])
    counts = table_of(reported, "counts").set_index("topic")
    assert list(counts.index) == sorted(AWKWARD)[:2] + ["'=1+1"] + sorted(AWKWARD)[3:]
    assert counts["-1"]["$x$"] == len(awkward_table().query("topic == '$x$' and label == '-1'"))
    for path in reported.glob("tables/*.csv"):
        for row in csv.reader(path.read_text(encoding="utf-8").splitlines()):
            assert not any(re.match(r"[=@+]|-\D", cell) for cell in row), path


def test_the_site_has_every_page_no_broken_link_and_names_as_text(reported):
    site = reported / "site"
    assert {path.stem for path in site.glob("*.html")} == set(PAGES)
    for path in site.glob("*.html"):
        page = path.read_text(encoding="utf-8")
        for link in re.findall(r'(?:href|src)="([^"#:]+)"', page):
            assert (site / link).exists(), link
        assert "<b>x" not in page and "<i>{" not in page and 'class="math' not in page
        assert not re.search(r"<script|<link|url\(|@import|https?:|NaN|fixed_low", page)
        assert page.count("<img ") == len(re.findall(r'<img [^>]*alt="[^"]{20}', page))
        assert re.search(r"{{< env HOME >}}, (standard|converged) recipe</h2>", html.unescape(page))
    first = (site / "index.html").read_text(encoding="utf-8").partition(" recipe</h2>")[2]
    assert re.findall("<h3>(.*?)</h3>", first)[:3] == ["The gap", "The gap, as a figure", "Why"]
    shown = html.unescape((site / "probing.html").read_text(encoding="utf-8"))
    assert all(f">{name}</td>" in shown for name in [*AWKWARD, *LABELS.values()])


@needs_latex
def test_the_latex_compiles(reported, tmp_path):
    sources = [*reported.glob("tables/*.tex"), reported / "methods/methods.tex"]
    every = pd.DataFrame({"a": [chr(code) for code in [*range(0x250), 0x2013, 0x202E, 0x1F41D]]})
    compiled(tmp_path, as_latex(every), *(path.read_text(encoding="utf-8") for path in sources))
    assert (tmp_path / "all.pdf").exists()


@needs_latex
def test_every_table_fits_the_page_of_an_acl_paper(reported, tmp_path):
    tables = {path.name: path.read_text(encoding="utf-8") for path in reported.glob("tables/*.tex")}
    assert "Overfull" not in compiled(tmp_path, *tables.values())
    for name, text in tables.items():
        if re.match("(gaps|scores|leaderboard|remedies|holdout|tuned|controls)-_env", name):
            assert len(set(re.findall(r"toprule\n(.*)", text))) == 1, name  # all its columns in one
        if re.match("(gaps|leaderboard|remedies)-_env", name):
            assert re.search(r"\d \$\\pm\$ \d", text), name


def test_latex_escapes():
    row = " & ".join(map(latex_text, [*AWKWARD, "[a--b"])) + r" \\"
    assert row == (
        r"\textless{}b\textgreater{}x\textless{}/b\textgreater{} & "
        r"\{\{\textless{} env HOME \textgreater{}\}\} & a\textbar{}b\_c \& 50\% & "
        r"\$x\$ & =1+1 & {[}a-{}-b \\"
    )


def test_the_methods_follow_the_stored_settings_and_cite_what_they_name(reported):
    text, bib = (
        (reported / "methods" / name).read_text() for name in ("methods.tex", "references.bib")
    )
    cited = {key for keys in re.findall(r"\\cite\{(.*?)\}", text) for key in keys.split(",")}
    assert (
        cited == set(re.findall(r"@\w+\{(\w+),", bib)) >= {"waldis2024", "pedregosa2011", "chasm"}
    )
    for phrase in ("has 5 topics", "for 1 epoch with", "softmax outputs", "2 seeds (holdout)"):
        assert phrase in text


def test_sentences_only_when_asked_for_and_the_users_files_stay(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(writing, "save_figure", lambda figure, path: None)
    chasm.run(noisy_table(), model="svm", experiment="holdout", out=tmp_path)
    (tmp_path / "tables").mkdir()
    (tmp_path / "tables/errors.csv").write_text("mine")
    assert chasm.report(tmp_path) and "errors.csv is kept, as it is yours" in caplog.text
    (tmp_path / "tables/errors.csv").rename(tmp_path / "tables/mine.csv")

    def sentences():
        written = "".join(path.read_text() for path in tmp_path.glob("[tm]*/*"))
        return sum(text in written for text in noisy_table()["text"])

    assert chasm.report(tmp_path, sentences=True) == tmp_path / "site/index.html"
    assert sentences() > 5
    assert chasm.report(tmp_path) and sentences() == 0
    assert (tmp_path / "tables/mine.csv").read_text() == "mine"


@pytest.mark.parametrize("share", [0.03, 0.15, 0.6, 1])
def test_a_partial_run_says_what_is_missing(folder, tmp_path, monkeypatch, share):
    monkeypatch.setattr(writing, "save_figure", lambda figure, path: None)
    out, every = shutil.copytree(folder, tmp_path / "out"), sorted(units(folder))
    for path in random.Random(0).sample(every, int(share * len(every))):
        (out / path.relative_to(folder)).unlink()
    (tmp_path / "draft").mkdir()
    made = writing._build(writing.open_store(out), tmp_path / "draft", False, metric=None)
    first = html.unescape(" ".join(made["index"][1]))
    assert "What is missing" in first and ">missing<" in first
    assert all(not blocks[-1].startswith("<h") for _, blocks in made.values())


def test_the_findings_are_differences_of_stored_scores(folder):
    *_, (_, results) = (each for each in groups(open_results(folder), PAGES["holdout"]))
    table = findings.findings_table(results).droplevel("source")
    rows = chasm.gaps(folder).query(
        "recipe == 'standard' and topic.isna() and label.isna() and layer != 1"
    )
    plain = rows.query("experiment == 'probing' and settings == 'default'")
    f1 = plain.query("subset == 'all' and metric == 'macro_f1'")
    accuracy = (
        plain.query("task == 'pos' and metric == 'accuracy'")
        .groupby("subset")[["in", "cross"]]
        .mean()
        .mean(axis=1)
    )
    tuned = rows.query(
        "encoder == 'tuned' and task == 'stance' and subset == 'all' and metric == 'macro_f1'"
    ).iloc[0]
    frozen = f1[(f1["model"] == tuned["model"]) & (f1["task"] == "stance")].iloc[0]
    held = chasm.load_results(folder).query("experiment == 'holdout' and setup == 'cross'")
    held = held.query("subset == 'all' and metric == 'macro_f1'")
    means, by_topic = (
        held.groupby("encoder")["value"].mean(),
        held.query("encoder == 'tuned'").groupby("topic")["value"].mean(),
    )
    expected = {
        "Cross-Topic scores are lower": f1["gap"].mean(),
        findings.CLAIMS[1].text: f1.groupby("task")["gap"].mean().diff().iloc[1],
        "Unseen instances score worse": accuracy["unseen"] - accuracy["seen"],
        "Fine-tuning raises stance": (tuned[["in", "cross"]] - frozen[["in", "cross"]]).mean(),
        "A tuned transformer beats the SVM": means["tuned"] - means["svm"],
        "Its score varies widely by held-out topic": by_topic.max() - by_topic.min(),
    }
    assert table["value"][list(expected)].to_dict() == pytest.approx(expected)
    classes = (
        gaps.class_table(findings.Results(findings.pick(results)))
        .groupby(["task", "label"])[["gap", "concentration"]]
        .mean()
    )
    assert table["value"]["Classes bound to one topic have the largest gaps"] == pytest.approx(
        classes.corr("spearman").iloc[0, 1], abs=0.02
    )
    assert table["high"]["Unseen instances score worse"] < 0
    assert table["verdict"]["Size widens the gap"] == "not run"


@pytest.mark.parametrize(
    "low, high, verdict",
    [
        (1, 3, "holds"),
        (-1, 3, "unsettled"),
        (-3, -1, "reversed"),
        (float("nan"), float("nan"), "agrees, no interval"),
    ],
)
def test_verdicts(low, high, verdict):
    claim = findings.Claim("", "", "", ">", None)
    assert findings.verdict(claim, findings.Evidence(2, low, high, "")) == verdict


def test_the_tables_of_what_was_run(folder):
    results = open_results(folder).where(recipe="standard", settings="default")
    assert overview.task_table(results).loc[(AWKWARD[1], "Stance")].tolist() == [
        250,
        3,
        "the corpus",
    ]
    card = overview.model_table(results).query("kind == 'decoder'").iloc[0]
    assert (card["parameters"], card["layers"]) == (
        450 * 32 + 3 * (4 * 32 * 32 + 3 * 32 * 48 + 64) + 32,
        3,
    )


def test_the_layers_and_the_map_are_the_stored_ones(folder):
    results = open_results(folder).where(recipe="standard", task="pos", settings="default")
    stored = chasm.gaps(folder).query("experiment == 'probing' and task == 'pos' and layer > 0")
    stored = stored.query("topic.isna() and subset == 'all' and metric == 'macro_f1'")
    assert comparisons.layer_table(results)["gap"].tolist() == pytest.approx(stored["gap"].tolist())

    (probe,) = own = results.where(experiment="probing", model="hashed_words")
    unseen = probe.store.table("maps", probe["pairing"]).query("setup == 'cross' and not seen")
    marks = gaps.map_figure(own).axes[1].collections[-1].get_offsets()
    assert marks.tolist() == unseen[["x", "y"]].values.tolist()
