"""Confidence, and what `mtl predict` can show and write."""

import csv
import io
import itertools
import json

import numpy as np
import openpyxl
import pytest

from mtl.config.task import Reading
from mtl.runtime.load import load
from mtl.workflows.predict import Options, predict
from support import as_json, mtl, refusal, write_texts


def answers(*arguments, **options):
    return [json.loads(line) for line in mtl("predict", *arguments, **options).stdout.splitlines()]


def test_the_threshold_that_evaluate_finds_holds_in_predict(mixed_run, tmp_path):
    model, data = mixed_run / "export/films.pb", tmp_path / "new.tsv"
    write_texts(data, 40, "film", seed=5)
    with data.open("a") as file:
        file.writelines(f"film{n} film2\t{'pos' if n % 2 else 'neg'}\n" for n in range(20))
    at = as_json("evaluate", model, "--data", data, "--precision", 0.99)["tasks"]["films"]["data"][
        "at_precision"
    ]
    found = [a["label"] for a in answers(model, data, "--threshold", at["threshold"])]
    truth = [line.split("\t")[1] for line in data.read_text().splitlines()[1:]]
    assert 0.5 < at["coverage"] == np.mean([label is not None for label in found]) < 1
    assert all(label in (None, true) for label, true in zip(found, truth, strict=True))
    printed = mtl("evaluate", model, "--data", data, "--precision", 0.99).stdout
    assert all(
        part in printed
        for part in (f"--threshold {at['threshold']}", "AUC", "true \\ predicted", "recall")
    )


def test_top_k_and_the_words_that_weighed_most(mixed_run):
    (answer,) = answers(
        mixed_run / "export/films.pb",
        "--top-k",
        1,
        "--explain",
        2,
        stdin="film1 film2 LOVELY film3",
    )
    assert list(answer["prob"]) == ["pos"]
    assert answer["words"][0]["word"] == "lovely"


def test_candidates_are_ranked_against_each_query(mixed_run, tmp_path):
    model, faq = mixed_run / "export/match.pb", tmp_path / "faq.csv"
    faq.write_text("question,answer\nw1 w2 w3,the first\nw4 w5 w6,the second\nw7 w8 w9,the third\n")
    assert "--candidate-column" in refusal("predict", model, "--candidates", faq, stdin="w1")
    options = ["--candidates", faq, "--candidate-column", "question"]
    first, second = answers(model, *options, "--threshold", 0.5, stdin="w6 w4 w5\nw20 w21 w22\n")
    assert [(m["line"], m["columns"]["answer"]) for m in first["matches"]] == [(3, "the second")]
    assert second == {"matches": []}
    (inverse,) = answers(model, *options, "--match", "other", "--top-k", 2, stdin="w6 w4 w5")
    assert {match["line"] for match in inverse["matches"]} == {2, 4}
    mtl("predict", model, *options, "--out", tmp_path / "out.csv", stdin="w9 w8 w7")
    assert read_back(tmp_path / "out.csv")[0]["match_1"] == "w7 w8 w9"
    assert "model of pairs" in refusal(
        "predict", mixed_run / "export/films.pb", *options, stdin="x"
    )


def read_back(path):
    if path.suffix == ".jsonl":
        return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
    if path.suffix == ".csv":
        assert path.read_bytes().startswith(b"\xef\xbb\xbf")
        return list(csv.DictReader(io.StringIO(path.read_text(encoding="utf-8-sig"), newline="")))
    sheet = openpyxl.load_workbook(path).active
    assert not [cell for row in sheet for cell in row if cell.data_type == "f"]
    header, *rows = sheet.values
    return [dict(zip(header, (x or "" for x in row), strict=True)) for row in rows]


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".jsonl"])
def test_an_output_file_keeps_the_rows_and_columns_and_holds_no_formula(
    mixed_run, tmp_path, suffix
):
    (tmp_path / "in.csv").write_text(
        'id,text,label\n007,=1+1 great,x\n\n-3,"awful\n很差 \x07",y\n', encoding="utf-8"
    )
    mtl(
        "predict",
        mixed_run / "export/hotels.pb",
        tmp_path / "in.csv",
        "--out",
        tmp_path / f"out{suffix}",
    )
    rows = read_back(tmp_path / f"out{suffix}")
    given, predicted = (
        ("input_label", "label") if suffix == ".jsonl" else ("label", "predicted_label")
    )
    assert [(row["id"], row[given]) for row in rows] == [("007", "x"), ("", ""), ("-3", "y")]
    assert [row[predicted] for row in rows[::2]] == ["好", "差"]
    assert rows[0]["text"] == "'" * (suffix == ".csv") + "=1+1 great"
    assert rows[2]["text"] == "awful\n很差 " + ("_x0007_" if suffix == ".xlsx" else "\x07")


def test_a_column_that_appears_late_is_kept(mixed_run, tmp_path):
    (tmp_path / "in.jsonl").write_text(
        '{"text": "good"}\n' * 1200 + '{"text": "bad", "late": "here"}\n'
    )
    mtl(
        "predict",
        mixed_run / "export/films.pb",
        tmp_path / "in.jsonl",
        "--out",
        tmp_path / "out.csv",
    )
    assert read_back(tmp_path / "out.csv")[-1]["late"] == "here"


def test_a_text_too_long_for_excel_is_not_cut_in_silence(mixed_run, tmp_path):
    message = refusal(
        "predict", mixed_run / "export/films.pb", "--out", tmp_path / "o.xlsx", stdin="a " * 20_000
    )
    assert "row 2 has a text too long" in message
    assert not list(tmp_path.iterdir())


def test_an_endless_input_is_answered_as_it_comes(mixed_run):
    class Endless(io.RawIOBase):
        def readable(self):
            return True

        def readinto(self, buffer):
            buffer[:5] = b"good\n"
            return 5

    found = predict(
        load(mixed_run / "export/films.pb"), io.BufferedReader(Endless()), Reading(), Options()
    )
    assert [answer["label"] for _, answer in itertools.islice(found.answers, 200)] == ["pos"] * 200


@pytest.mark.parametrize(
    ("name", "content", "line"),
    [
        ("a.csv", "id,text\n1,good one\n2,bad one\nlost its id but has text\n", 4),
        ("a.txt", "ok\tthis is good and more\nno\tit is bad in two days\nlove it\n", 3),
        ("a.jsonl", '{"text": "good"}\n{"text": "bad"}\n{"body": "good"}\n', 3),
        ("a.jsonl", '{"text": "good"}\n{"text": "bad"}\n{"id": 3, "text": null}\n', 3),
    ],
)
def test_a_row_without_its_text_gets_no_label(mixed_run, tmp_path, name, content, line):
    (tmp_path / name).write_text(content)
    result = mtl("predict", mixed_run / "export/films.pb", tmp_path / name)
    assert [json.loads(x)["label"] for x in result.stdout.splitlines()] == ["pos", "neg", None]
    assert f"{name}:{line}: no answer for 1 row without the text's field" in result.stderr


def test_an_empty_text_gets_a_guess_and_a_warning(mixed_run, tmp_path):
    (tmp_path / "a.csv").write_text("id,text\n1,good one\n2,\n")
    result = mtl("predict", mixed_run / "export/films.pb", tmp_path / "a.csv")
    assert json.loads(result.stdout.splitlines()[1])["label"] in ("pos", "neg")
    assert "a.csv:3: 1 row has an empty text" in result.stderr


def test_a_misplaced_argument_is_told_where_it_goes(mixed_run):
    model = mixed_run / "export/films.pb"
    assert "pipe it in" in refusal("predict", model, "A fine film.")
    assert "a.csv: to score a labelled file, write --data" in refusal("evaluate", model, "a.csv")


def test_a_caller_that_waits_gets_each_line_answered(mixed_run):
    lines, answered = [b"good\n", b"bad\n", b""], []

    class Waiting(io.RawIOBase):
        def readable(self):
            return True

        def readinto(self, buffer):
            assert len(answered) == 3 - len(lines), "the caller still waits for an answer"
            line = lines.pop(0)
            buffer[: len(line)] = line
            return len(line)

    model = load(mixed_run / "export/films.pb")
    for _, answer in predict(model, io.BufferedReader(Waiting()), Reading(), Options()).answers:
        answered.append(answer["label"])
    assert answered == ["pos", "neg"]


def test_values_keep_their_type(mixed_run, tmp_path):
    row = '{"id": 7, "zip": "007", "price": 1.50, "new": true, "tags": [1, "a"], "note": null'
    (tmp_path / "in.jsonl").write_text(row + ', "text": "good"}\n')
    command = ["predict", mixed_run / "export/films.pb", tmp_path / "in.jsonl", "--out"]
    mtl(*command, tmp_path / "out.jsonl")
    assert (tmp_path / "out.jsonl").read_text().startswith(row)
    mtl(*command, tmp_path / "out.xlsx")
    assert list(read_back(tmp_path / "out.xlsx")[0].values())[:4] == [7, "007", 1.5, True]


def test_c1_controls_are_spelled_out_in_json(mixed_run, tmp_path):
    (tmp_path / "faq.txt").write_text("w1 \x9b2J\n", encoding="utf-8")
    model = mixed_run / "export/match.pb"
    printed = mtl("predict", model, "--candidates", tmp_path / "faq.txt", stdin="w1").stdout
    assert "\x9b" not in printed
    assert json.loads(printed)["matches"][0]["text"] == "w1 \x9b2J"


def test_columns_of_one_name_get_short_names(mixed_run, tmp_path):
    (tmp_path / "a.csv").write_text("text" + ",x" * 200 + "\ngood" + ",1" * 200 + "\n")
    mtl("predict", mixed_run / "export/films.pb", tmp_path / "a.csv", "--out", tmp_path / "b.csv")
    names = (tmp_path / "b.csv").read_text("utf-8-sig").replace('"', "").split(",")
    assert [*names[:5], names[200]] == ["text", "x", "x_", "x__", "x_4", "x_200"]


@pytest.mark.parametrize("task", ["films", "match"])
def test_a_long_text_is_read_once_for_all_its_words_or_candidates(
    mixed_run, tmp_path, monkeypatch, task
):
    kind = type(load(mixed_run / f"export/{task}.pb"))
    predict, characters = kind._respond, []

    def counting(self, rows):
        characters.extend(len(text) for row in rows for text in row)
        return predict(self, rows)

    monkeypatch.setattr(kind, "_respond", counting)
    text = " ".join(f"w{n}" + "x" * 5000 for n in range(50))
    (tmp_path / "faq.txt").write_text("".join(f"w{n} w1\n" for n in range(50)))
    options = ["--explain", 1] if task == "films" else ["--candidates", tmp_path / "faq.txt"]
    mtl("predict", mixed_run / f"export/{task}.pb", *options, stdin=text)
    assert len(characters) >= 50
    assert sum(characters) < 2 * len(text)
