"""A table that mtl wrote reads back with its texts as they were."""

import csv
import io

import pytest

from mtl.config.task import Reading
from mtl.data.readers.reader import open_rows
from mtl.data.writers import write_table
from mtl.errors import InputError
from support import as_json, config_for, refusal

TEXTS = ["@user is late", "=1+1", "- a list", "'@quoted", "''+twice", "'tis plain", "007", "May 5"]
TEXTS += ["'007", "TRUE", "1e5", 'two\nlines, and "quotes"', "＝全角"]


def read(path, **settings):
    with open_rows(path, Reading(**settings), labelled=True) as reader:
        return [(row.text, row.label) for row in reader.rows()], reader.warnings


@pytest.mark.parametrize("name", ["sheet.csv", "sheet.xlsx"])
def test_a_filled_sheet_has_its_texts_and_not_the_suggestions(tmp_path, name):
    rows = [[text, "card arrival", "ab"[n % 2]] for n, text in enumerate(TEXTS)]
    write_table([["text", "suggested", "queue"], *rows], tmp_path / name, "sheet", exact=[0])
    assert read(tmp_path / name) == ([(text, label) for text, _, label in rows], [])


def test_a_spreadsheet_finds_nothing_to_compute_and_may_save_it_its_own_way(tmp_path):
    path, rows = tmp_path / "sheet.csv", [[text, "x", "y"] for text in TEXTS]
    write_table([["text", "suggested", "label"], *rows], path, "sheet", exact=[0])
    cells = list(csv.reader(io.StringIO(path.read_text("utf-8-sig"))))
    assert [row[0] for row in cells[1:] if row[0][0] != "'"] == ['two\nlines, and "quotes"']
    with path.open("w", encoding="utf-16", newline="") as file:
        csv.writer(file, delimiter=";").writerows(cells)
    assert [text for text, _ in read(path)[0]] == TEXTS


def test_predictions_read_back_too(tmp_path):
    rows = [["text", "predicted_label", "confidence"], *([text, "a", 0.5] for text in TEXTS)]
    write_table(rows, tmp_path / "answers.csv", "predictions")
    assert [text for text, _ in read(tmp_path / "answers.csv", label="predicted_label")[0]] == TEXTS


def test_another_file_keeps_its_apostrophes(tmp_path):
    (tmp_path / "own.csv").write_text("text,label\n'@home is a brand,a\nplain words,b\n")
    assert read(tmp_path / "own.csv")[0][0] == ("'@home is a brand", "a")


def test_rows_that_are_not_filled_in_are_left_out(tmp_path):
    path, header = tmp_path / "sheet.csv", "text,suggested,label\n"
    unfilled = "".join(f"row number {n},a,\n" for n in range(30))
    path.write_text(header + "the first row,a,b\n" + unfilled)
    assert read(path) == (
        [("the first row", "b")],
        [f"{path}: left out 30 rows with no class."],
    )
    path.write_text(header + unfilled)
    with pytest.raises(InputError, match="no row has a label yet"):
        read(path)


@pytest.mark.parametrize(
    ("third", "counts"), [("a;b", {"a": 10, "b": 10}), ("none", {"a": 5, "b": 5})]
)
def test_a_sheet_for_several_labels_needs_no_setting(tmp_path, third, counts):
    rows = [
        [f"row number {n}", '["a"]' if n % 2 else "[]", ("a", "b", third)[n % 3]] for n in range(15)
    ]
    write_table([["text", "suggested", "label"], *rows], tmp_path / "sheet.csv", "sheet")
    found = as_json("check", tmp_path / "sheet.csv")["tasks"]["sheet"]["train"]
    assert (found["labels"], "labels_in_a_row" in found) == (counts, True)


def test_a_column_named_label_wins_over_one_after_suggested(tmp_path):
    (tmp_path / "own.csv").write_text("text,label,suggested,reviewer\nsome words,pos,neg,first\n")
    assert read(tmp_path / "own.csv")[0] == [("some words", "pos")]


def labels_of(tmp_path, first, sheet, **settings):
    (tmp_path / "first.csv").write_text(first)
    (tmp_path / "sheet.csv").write_text(sheet)
    config = config_for(tmp_path, {"t": {"train": ["first.csv", "sheet.csv"], **settings}})
    return as_json("check", config)["tasks"]["t"]["train"]


def test_a_sheet_follows_a_file_whose_columns_go_by_position(tmp_path):
    first = "".join(f"{'ab'[n % 2]},row number {n}\n" for n in range(10))
    sheet = "text,suggested,label\none more row,a,b\n"
    found = labels_of(tmp_path, first, sheet, label=0, text=1, header=False)
    assert found["labels"] == {"a": 5, "b": 6}


def test_only_training_rows_make_a_column_for_each_label_multi_label(tmp_path):
    first = "text,a,b\n" + "".join(f"row number {n},{n % 2},{1 - n % 2}\n" for n in range(10))
    sheet = "text,suggested,a,b\none more row,a,,1\nnot filled in,a,,\n"
    found = labels_of(tmp_path, first, sheet, label=["a", "b"])
    assert (found["labels"], "labels_in_a_row" in found) == ({"a": 5, "b": 6}, False)
    (tmp_path / "held.csv").write_text("text,a,b\nneither of them,0,0\n")
    test = f"tasks.t.test={tmp_path / 'held.csv'}"
    assert "held.csv:2" in refusal("check", tmp_path / "config.yaml", "--set", test)
