"""Named corpora, their downloads, and spaCy's pipeline."""

import json
import zipfile
from dataclasses import replace
from importlib import resources

import pandas as pd
import pytest

from chasm import InputError
from chasm.data import annotations, catalogue
from chasm.data.catalogue import load_corpus
from chasm.data.copies import essence
from chasm.data.folds import UNUSED
from chasm.data.tasks import token_candidates
from chasm.runs.design import Design
from chasm.runs.settings import make_study

UKP_HEADER = "topic\tretrievedUrl\tarchivedUrl\tsentenceHash\tsentence\tannotation\tset\n"
CONLLU = "# newdoc id = note\n# meta::genre = email\n"
CONLLU += "# sent_id = email-1\n# text = Hello\n1\tHello\t_\tINTJ\t_\t_\t0\troot\t_\t_\n\n"
CLUSTER = {"pids": [1, 1], "stance_label_3": "SUPPORT"}
PERSPECTRUM = {
    "perspectrum": [{"cId": 7, "text": "Towns need bees", "perspectives": [CLUSTER, CLUSTER]}],
    "perspective": [{"pId": 1, "text": "Clover helps."}],
    "dataset": {"7": "dev"},
}


def stand_in(name):
    """Model-written contents for one file of a public corpus."""
    if name.endswith(".csv"):
        return 'arg_id,argument,topic,stance\na,"Hives sting, often",bees,-1\n'
    if name.endswith(".conllu"):
        return CONLLU
    if name.endswith(".json"):
        return json.dumps(PERSPECTRUM[name.split("_")[0]])
    return {"mapping": "0\tnone\n2\tfavor", "labels": "2\n"}.get(
        name[:-4].split("_")[-1], "Hi\u2028x\n"
    )


@pytest.fixture
def serve(server, tmp_path, monkeypatch):
    monkeypatch.setenv("CHASM_DATA", str(tmp_path / "data"))

    def serve(name):
        (folder, address), entry = server, catalogue.CATALOGUE[name]
        contents = {local: stand_in(local).encode() for local in entry.download.files}
        for local, remote in entry.download.files.items():
            (folder / remote).parent.mkdir(parents=True, exist_ok=True)
            (folder / remote).write_bytes(contents[local])
        download = replace(entry.download, address=address, sha256=catalogue.checksum(contents))
        monkeypatch.setitem(catalogue.CATALOGUE, name, replace(entry, download=download))
        return [folder / remote for remote in download.files.values()]

    return serve


@pytest.mark.parametrize(
    "name, rows, text",
    [
        ("argkp", 3, "Hives sting, often"),
        ("tweeteval", 15, "Hi\u2028x"),
        ("ewt", 2, "Hello"),
        ("gum", 2, "Hello"),
        ("perspectrum", 4, "Clover helps."),
    ],
)
def test_a_public_corpus_downloads_once(serve, name, rows, text):
    files = serve(name)
    assert load_corpus(name).texts == [text] * rows
    for file in files:
        file.unlink()
    assert load_corpus(name).texts == [text] * rows


@pytest.mark.parametrize(
    "damage, message",
    [(lambda f: f.write_text("x"), "checksum"), (lambda f: f.unlink(), "Could not.*404")],
)
def test_a_bad_download_leaves_nothing(serve, tmp_path, damage, message):
    damage(serve("argkp")[-1])
    with pytest.raises(InputError, match=message):
        load_corpus("argkp")
    assert not (tmp_path / "data").exists()


@pytest.mark.parametrize("name", ["argq", "ukp", "wtwt"])
def test_a_corpus_with_no_address_says_where_to_get_it(name):
    with pytest.raises(InputError, match="Get it from"):
        load_corpus(name)


def test_every_corpus_cites_references_that_exist():
    references = resources.files("chasm.experiments").joinpath("references.bib").read_text()
    for entry in catalogue.CATALOGUE.values():
        assert catalogue.citations(entry.credit) == entry.cites != ()
        assert all(f"{{{key}," in references for key in entry.cites)


def test_ukp_quotes_are_text_and_missing_sentences_are_refused(tmp_path):
    sentences = ["\" Bees do n't sleep", "They hum", 'all night "', '"Quoted"']
    rows = "".join(f"bees\tu\tu\th\t{sentence}\tNoArgument\tval\n" for sentence in sentences)
    (tmp_path / "bees.tsv").write_text(UKP_HEADER + rows)
    corpus = load_corpus(str(tmp_path))
    assert (corpus.name, corpus.texts) == ("ukp", sentences)
    (tmp_path / "trams.tsv").write_text(UKP_HEADER + "trams\tu\tu\th\t-\tNoArgument\ttest\n")
    for path in (tmp_path, tmp_path / "trams.tsv"):
        with pytest.raises(InputError, match="UKP sentences .* are missing"):
            load_corpus(str(path))


def test_wtwt_needs_its_tweets(tmp_path):
    path, record = tmp_path / "ids.json", {"tweet_id": "1", "merger": "A_B", "stance": "refute"}
    path.write_text(json.dumps([record]))
    with pytest.raises(InputError, match="without its tweets"):
        load_corpus(str(path))
    path.write_text(json.dumps([record | {"text": "No deal.\nReally."}]))
    assert load_corpus(str(path)).rows.iloc[0, :3].tolist() == [
        "No deal.\nReally.",
        "A_B",
        "refute",
    ]


TWEETS = [
    "RT @wire: $AET to buy $HUM 🔥🔥 https://t.co/a1\n\n#deal",
    "$AET to buy $HUM 🔥🔥 https://t.co/b2 #deal",
    "👩\u200d⚕️ \u2066@wire\u2069 says no\r\nreally…",
    "https://t.co/c3",
]


def test_a_partial_wtwt_runs_and_says_what_it_lacks(tmp_path, monkeypatch):
    (folder := tmp_path / "wtwt").mkdir()
    monkeypatch.setenv("CHASM_DATA", str(tmp_path))
    record = {"tweet_id": "1", "merger": "CI_ESRX", "stance": "comment"}
    lost, tweets = [record, record | {"text": None}], [record | {"text": text} for text in TWEETS]
    (folder / "tweets.json").write_text(json.dumps(lost + tweets))
    for source in ("wtwt", str(folder / "tweets.json")):
        corpus = load_corpus(source)
        assert corpus.texts == TWEETS and "has 4 of its 51,284 tweets" in corpus.notes[0]
        assert "2,523 of CI_ESRX" in corpus.notes[0] and "all of DIS_FOX" in corpus.notes[0]
    assert essence(corpus.rows["text"]).nunique() == 3  # a retweet is a copy


@pytest.mark.slow
@pytest.mark.parametrize(
    "name, rows, topics, labels",
    [
        ("argkp", 7238, 31, {"1": 3801, "-1": 3437}),
        ("argq", 30497, 71, {"1": 15448, "-1": 15049}),
        ("tweeteval", 4163, 5, {"none": 996, "against": 2110, "favor": 1057}),
        ("ewt", 4078, 5, {}),
        ("gum", 3039, 15, {}),
        ("perspectrum", 11822, 902, {"SUPPORT": 6117, "UNDERMINE": 5705}),  # 905 spellings
    ],
)
def test_the_real_corpora_have_their_published_counts(
    shared, monkeypatch, name, rows, topics, labels
):
    monkeypatch.setenv("CHASM_DATA", str(shared / "data"))
    corpus = load_corpus(name)
    assert (len(corpus.rows), corpus.rows["topic"].nunique()) == (rows, topics)
    assert corpus.rows["label"].value_counts().to_dict() == labels
    if download := catalogue.CATALOGUE[name].download:
        contents = {file: (shared / "data" / name / file).read_bytes() for file in download.files}
        assert catalogue.checksum(contents) == download.sha256
    if groups := {"gum": 60, "perspectrum": 5095}.get(name):
        assert corpus.rows["group"].nunique() == groups
    if name == "gum":
        assert len(token_candidates("pos", corpus.tokens)) == 56_516
    if name == "ewt":
        assert len(token_candidates("pos", corpus.tokens)) == 50_241
        assert len(token_candidates("dep", corpus.tokens)) == 50_241 - rows


def test_a_full_size_ukp_loses_no_row(shared, tmp_path):
    published = shared / "data" / "ukp-without-sentences"
    with pytest.raises(InputError, match="25,487 of the 25,487"):
        load_corpus(str(published))
    filler = pd.read_csv(shared / "data/argq/arg_quality_rank_30k.csv")["argument"]
    texts = iter('" ' + " ".join(text.split()) for text in filler)
    for file in published.glob("*.tsv"):
        lines = [
            line.replace("\t-\t", f"\t{next(texts)}\t") for line in file.read_text().splitlines()
        ]
        (tmp_path / file.name).write_text("\n".join(lines))
    counts = load_corpus(str(tmp_path)).rows["label"].value_counts().to_dict()
    assert counts == {"NoArgument": 14_352, "Argument_against": 6192, "Argument_for": 4943}


@pytest.fixture
def releases(server, tmp_path, monkeypatch):
    monkeypatch.setenv("CHASM_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(annotations, "RELEASES", server[1])
    return server[0]


def test_a_pipeline_comes_from_its_release(releases):
    release = f"xx_toy_sm-{annotations._series()}.0"
    (releases / release).mkdir()
    with zipfile.ZipFile(releases / release / f"{release}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"xx_toy_sm/{release}/config.cfg", "from the wheel")
    assert (annotations.find_pipeline("xx_toy_sm") / "config.cfg").read_text() == "from the wheel"


def test_a_pipeline_comes_from_conda_or_the_error_says_how_to_install_it(releases, tmp_path):
    with pytest.raises(InputError, match="GitHub: 404.*conda-forge: .*spacy download xx_toy_sm"):
        annotations.find_pipeline("xx_toy_sm")
    script = (
        'while [ "$1" != -p ]; do shift; done; /bin/mkdir -p "$2/m"; echo "$3" >"$2/m/config.cfg"'
    )
    (tmp_path / "conda").write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / "conda").chmod(0o755)
    asked = (annotations.find_pipeline("xx_toy_sm") / "config.cfg").read_text()
    assert asked.startswith("spacy-model-xx_toy_sm=")


@pytest.mark.parametrize("recipe", ["standard", "released"])
def test_perspectrums_clusters_stay_in_one_split(tmp_path, monkeypatch, recipe):
    clusters = [
        {"pids": [3 * n, 3 * n + 1, 3 * n + 2], "stance_label_3": ["SUPPORT", "UNDERMINE"][n % 2]}
        for n in range(36)
    ]
    claims = [{"cId": c, "text": f"Claim {c}", "perspectives": clusters[c::9]} for c in range(9)]
    pool = [{"pId": n, "text": f"View number {n}"} for n in range(108)]
    contents = [claims, pool, dict.fromkeys(range(9), "train")]
    (tmp_path / "perspectrum").mkdir()
    for name, content in zip(catalogue.PERSPECTRUM.files, contents, strict=True):
        (tmp_path / "perspectrum" / name).write_text(json.dumps(content))
    monkeypatch.setenv("CHASM_DATA", str(tmp_path))
    folded = Design(make_study({"corpus": "perspectrum", "recipe": recipe})).folded("stance")
    assert_whole(folded, folded.task.instances["row"].to_numpy() // 3)


def assert_whole(folded, groups):
    for roles in (roles for setup in folded.folds.values() for roles in setup):
        used = roles != UNUSED
        assert pd.Series(roles[used]).groupby(groups[used]).nunique().max() == 1


@pytest.mark.parametrize("name, task", [("perspectrum", "stance"), ("gum", "pos")])
def test_the_real_groups_stay_in_one_split(shared, monkeypatch, name, task):
    monkeypatch.setenv("CHASM_DATA", str(shared / "data"))
    design = Design(make_study({"corpus": name, "recipe": "released"}))
    folded = design.folded(task)
    assert_whole(folded, design.corpus.rows["group"].to_numpy()[folded.task.instances["row"]])
