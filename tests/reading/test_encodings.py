"""A file reads as its UTF-8 twin does, or is refused. The texts are model-written."""

import json
from contextlib import suppress

import pandas as pd
import pytest

import chasm
from chasm import InputError
from chasm.commands.cli import main
from chasm.reading import readers, screening
from chasm.reading.decoding import decode
from fixtures.toy import toy_table

WESTERN = [
    "Crème à 5¢, señor.",
    "„Spaß“ für Öl",
    "«\xa0Été\xa0» – l’œuf…”",
    "A ação não é má",
    "¡¿Él?!",
]
OTHERS = {
    "cp1251": "Пчёлы жалят",
    "koi8-r": "нет",
    "cp866": "Пчёлы жалят",
    "gb18030": "支持",
    "big5": "蜜蜂會螫人，請小心。",
    "shift_jis": "蜂は表で刺す",
    "euc_kr": "벌이 쏜다",
    "cp1253": "Οι μέλισσες",
    "cp1250": "Pszczoły żądlą",
    "mac-roman": "Les abeilles préfèrent le trèfle",
    "utf-16-le": "Пчелы, bees",
}


def among_english(text):
    return "text,topic\n" + "Hives sting.,bees\n" * 300 + f"{text},bees\n" + "Hum.,bees\n" * 77


@pytest.mark.parametrize("text", WESTERN)
@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-8-sig", "utf-16"])
def test_a_western_file_needs_no_flag(text, encoding):
    for whole in (text, among_english(text)):
        assert decode("x", whole.encode(encoding)) == whole


@pytest.mark.parametrize("encoding", OTHERS)
def test_any_other_is_read_rightly_or_refused_until_it_is_named(encoding):
    for whole in (OTHERS[encoding] + "\n", among_english(OTHERS[encoding])):
        with suppress(InputError):
            assert decode("x", whole.encode(encoding)) == whole
        assert decode("x", whole.encode(encoding), encoding) == whole
        assert decode("x", whole.encode(), encoding) == whole  # UTF-8 beside it stays UTF-8


@pytest.mark.parametrize(
    "encoding, text",
    [
        ("cp1250", "Příliš drahý přívoz městu nepomůže, a lidé ho nechtějí."),
        ("cp1250", "Zbyt drogi prom nie pomoże miastu, a ludzie go nie chcą."),
        ("cp1251", "Билеты станут дороже, и городу это не поможет."),
        ("gb18030", "渡轮太贵了，对这座城市没有什么帮助。"),
        ("cp1252", "El ferry es demasiado caro, señor, y no ayudará a la ciudad."),
    ],
)
def test_a_file_in_its_own_language_needs_no_flag(tmp_path, caplog, encoding, text):
    table = pd.DataFrame({"text": [f"{text} {n}" for n in range(12)], "topic": "ferries"})
    table.to_csv(path := tmp_path / "a.csv", index=False, encoding=encoding)
    assert chasm.load_corpus(path)["text"].tolist() == table["text"].tolist()
    assert f"Read as {encoding}" in caplog.text


def test_two_odd_lines_far_down_an_english_file_are_read():
    whole = among_english("Fine.") * 40 + "It’s “odd”…,bees\nÑÑ the café ½,bees\n"
    assert decode("x", whole.encode("cp1252")) == whole


@pytest.mark.parametrize("flags", [[], ["--encoding", "cp1251"]])
@pytest.mark.parametrize("name", ["a.pkl", "a.feather", "a.csv"])
def test_a_binary_file_is_never_told_to_name_an_encoding(tmp_path, capsys, name, flags):
    table, path = toy_table(), tmp_path / name
    table.to_pickle(path) if name == "a.pkl" else table.to_feather(path)
    assert main(["inspect", str(path), *flags]) == 2
    assert "--encoding" not in (said := capsys.readouterr().err) and "Save it as CSV" in said


@pytest.mark.parametrize("text", ["café", "it’s", "🐝", "Пчёлы", "蜜蜂", "α"])
def test_one_stray_byte_is_named_by_its_line(text):
    with pytest.raises(InputError, match="see line 380"):
        decode("x", among_english(text).encode() + b"\xa35,bees\n")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "gb18030"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_the_screen_counts_rows_in_any_encoding(tmp_path, monkeypatch, encoding, end):
    monkeypatch.setattr(readers, "PIECE", 0)
    monkeypatch.setattr(screening, "PIECE", 30)
    monkeypatch.setattr(readers, "read_texts", None)  # it must not come to that
    (path := tmp_path / "a.csv").write_bytes(
        end.join(["text,topic"] + ["上蜜蜂,a"] * 300).encode(encoding)
    )
    with pytest.raises(InputError, match="--max-rows"):
        chasm.load_corpus(path, encoding=encoding, max_rows=299)


def test_half_a_letter_is_no_bracket_in_json(tmp_path):
    records = [{"text": "表", "topic": "a"}, {"text": "ー" * 40, "topic": "a"}]
    (path := tmp_path / "a.json").write_text(json.dumps(records, ensure_ascii=False), "shift_jis")
    assert chasm.load_corpus(path, encoding="shift_jis")["text"].tolist() == ["表", "ー" * 40]


def test_the_flag_reaches_every_file_that_is_read(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    table = toy_table().replace({"label": {"pro": "за", "con": "против"}})
    table.to_csv("corpus.csv", index=False, encoding="cp1251")
    guesses = pd.DataFrame({"row": table.index, "predicted": table["label"]})
    guesses.to_csv("guesses.csv", index=False, encoding="cp1251")
    spans = table.assign(row=table.index, start=0, end=4)[["row", "start", "end", "label"]]
    spans.to_csv("spans.csv", index=False, encoding="cp1251")
    for command in [
        "inspect corpus.csv --task spans.csv",
        "folds corpus.csv",
        "fit corpus.csv --model svm",
        "predict classifier corpus.csv --out out.csv",
        "run corpus.csv --experiment systems --model predictions:guesses.csv --dry-run",
    ]:
        assert main([*command.split(), "--encoding", "ascii"]) == 2, command
        assert "not a text file in ascii" in capsys.readouterr().err, command
        assert main([*command.split(), "--encoding", "windows-1251"]) == 0, command
        assert "is not a text file" not in capsys.readouterr().err, command
    assert set(pd.read_csv("out.csv")["predicted"]) == {"за", "против"}
    assert main(["inspect", "corpus.csv", "--encoding", "russian"]) == 2
    assert "Unknown --encoding 'russian'" in capsys.readouterr().err
