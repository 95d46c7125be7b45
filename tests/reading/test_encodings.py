"""A file reads as its UTF-8 twin does, or is refused. The texts are model-written."""

import json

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
    "utf-16-le": "Пчелы",
}


def among_english(text):
    return "text,topic\n" + "Hives sting.,bees\n" * 300 + f"{text},bees\n" + "Hum.,bees\n" * 77


@pytest.mark.parametrize("text", WESTERN)
@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-8-sig", "utf-16"])
def test_a_western_file_needs_no_flag(text, encoding):
    for whole in (text, among_english(text)):
        assert decode("x", whole.encode(encoding)) == whole


@pytest.mark.parametrize("encoding", OTHERS)
def test_any_other_is_refused_until_it_is_named(encoding):
    for whole in (OTHERS[encoding] + "\n", among_english(OTHERS[encoding])):
        with pytest.raises(InputError, match="--encoding"):
            decode("x", whole.encode(encoding))
        assert decode("x", whole.encode(encoding), encoding) == whole
        assert decode("x", whole.encode(), encoding) == whole  # UTF-8 beside it stays UTF-8


@pytest.mark.parametrize("text", ["café", "it’s", "🐝", "Пчёлы", "蜜蜂", "α"])
def test_one_stray_byte_is_named_by_its_line(text):
    with pytest.raises(InputError, match="see line 380"):
        decode("x", among_english(text).encode() + b"\xa35,bees\n")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "gb18030"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_the_screen_counts_rows_in_any_encoding(tmp_path, monkeypatch, encoding, end):
    monkeypatch.setattr(readers, "PIECE", 0)
    monkeypatch.setattr(screening, "PIECE", 30)
    monkeypatch.setattr(readers, "read_text", None)  # it must not come to that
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
        assert main(command.split()) == 2 and "--encoding" in capsys.readouterr().err, command
        assert main([*command.split(), "--encoding", "windows-1251"]) == 0, command
        assert "is not a text file" not in capsys.readouterr().err, command
    assert set(pd.read_csv("out.csv")["predicted"]) == {"за", "против"}
    assert main(["inspect", "corpus.csv", "--encoding", "russian"]) == 2
    assert "Unknown --encoding 'russian'" in capsys.readouterr().err
