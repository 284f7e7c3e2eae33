"""Files whose plain reading would give a wrong result without a word."""

import json
import shlex

import pytest

from mtl.config.task import Reading
from mtl.data.queries import file_source
from mtl.errors import InputError
from samples import ROWS, delimited, parquet, read
from support import ROOT, as_json, config_for, refusal, write_texts

INPUTS = ROOT / "tests/inputs"
THIRDS = {"neg": 20, "neu": 20, "pos": 20}


def checked(folder, path, **settings):
    config = config_for(folder, {"a": {"train": str(path), **settings}})
    return as_json("check", config)["tasks"]["a"]["train"]


def with_cells(folder, cells):
    path = folder / "cells.csv"
    path.write_text(delimited([(f"row number {n}", x) for n, x in enumerate(cells)]))
    return path


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
@pytest.mark.parametrize("lines", [92, 700, 3000])
@pytest.mark.parametrize("line", ["step failed after 3 ms", 'at a, b; said "no"', '{"level": 3}'])
def test_cells_of_many_lines_stay_whole(tmp_path, delimiter, lines, line):
    log = "\n".join(["The log says:", *[line] * lines])
    rows = [
        (f"The bicycle {n} is sturdy", f"SHOP-{n}", log + str(n), "ab"[n % 2]) for n in range(24)
    ]
    path, header = tmp_path / "jira.csv", ("Summary", "Issue key", "Description", "Status")
    path.write_text(delimited(rows, header, delimiter=delimiter))

    asked = file_source(path, Reading(text="Summary"), Reading(), pair=False)
    assert [item.texts for item in asked.items] == [row[:1] for row in rows]
    assert read(path, text="Description", label="Status")[0] == [row[2:] for row in rows]
    with pytest.raises(InputError, match="Set `text`"):
        file_source(path, Reading(), Reading(), pair=False)


@pytest.mark.parametrize(
    "name",
    [
        "data/{}-00000-of-00001.parquet",
        "plain/{}/0.parquet",
        "data/{}set.csv",
        "split={}/0.parquet",
    ],
)
def test_a_folder_of_splits_is_not_one_table(tmp_path, name):
    folder = tmp_path / "hub"
    for split in ("train", "validation", "test"):
        path = folder / name.format(split)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(parquet(ROWS) if path.suffix == ".parquet" else delimited(ROWS).encode())
    (folder / "README.md").write_text("A dataset.")
    message = refusal("check", folder)
    assert all(name.format(split) in message for split in ("train", "validation", "test"))


def test_the_parts_of_one_split_are_one_table(tmp_path):
    (tmp_path / "hub/data").mkdir(parents=True)
    (tmp_path / "hub/README.md").write_text("A dataset.")
    for part in range(2):
        (tmp_path / f"hub/data/train-0000{part}-of-00002.parquet").write_bytes(parquet(ROWS))
    assert read(tmp_path / "hub")[0] == ROWS * 2


@pytest.mark.parametrize("name", ["prodigy_old_label.jsonl", "labelstudio_old_label.csv"])
def test_what_was_chosen_in_the_tool_beats_an_imported_label(tmp_path, name):
    assert checked(tmp_path, INPUTS / name)["labels"] == THIRDS
    assert "old_a" in checked(tmp_path, INPUTS / name, label="label")["labels"]


def label_studio(unannotated):
    rows = [
        {"text": f"row number {n}", "label": f"old{n % 2}", "id": n}
        for n in range(12 + unannotated)
    ]
    for n, row in enumerate(rows[:12]):
        row |= {"kind": "xyz"[n % 3], "annotator": 1, "annotation_id": 100 + n}
    return json.dumps(rows)


def test_a_control_of_any_name_is_found_by_the_unannotated_tasks_or_asked_for(tmp_path):
    path = tmp_path / "min.json"
    path.write_text(label_studio(unannotated=3))
    assert checked(tmp_path, path)["labels"] == {"x": 4, "y": 4, "z": 4}
    path.write_text(label_studio(unannotated=0))
    assert "'label', 'kind' was chosen in Label Studio" in refusal("check", path)


@pytest.mark.parametrize("mode", ["all", "error"])
def test_tasks_that_nobody_opened_are_left_out(tmp_path, mode):
    assert (
        checked(tmp_path, INPUTS / "labelstudio_unannotated.csv", multi_label=mode)["examples"]
        == 40
    )


def test_an_ampersand_in_a_label_is_text(tmp_path):
    cells = ["login&registration;billing", "cut&copy;A &amp; B", "caf&eacute;", "a&ndash;b"]
    found = checked(tmp_path, with_cells(tmp_path, cells), multi_label="all")["labels"]
    assert set(found) == {"login&registration", "billing", "cut&copy", "A & B", "café", "a–b"}


def test_cyrillic_in_iso_8859_5():
    first = "Это был очень хороший ресторан, и официант нам понравился 0"
    assert read(INPUTS / "iso8859_5.tsv")[0][0][0] == first


@pytest.mark.parametrize("mode", ["first", "skip", "all"])
@pytest.mark.parametrize(
    "cells",
    [
        ["[1, 0, 0]", "[0, 1, 0]", "[0, 0, 1]"],
        ["[1. 0. 0.]", "[0. 1. 0.]", "[0. 0. 1.]"],
        ["[True, False, False]", "[false, true, false]", "[0.0, 0.0, 1.0]"],
    ],
)
def test_a_list_of_flags_marks_labels_by_their_place(tmp_path, mode, cells):
    found = checked(tmp_path, with_cells(tmp_path, cells * 4), multi_label=mode)
    assert found["labels"] == {"0": 4, "1": 4, "2": 4}


def test_a_target_whose_only_categories_may_be_no_labels_must_say_which(tmp_path):
    inbox, rows = tmp_path / "inbox.csv", [(f"row number {n}", f"c{n % 2}") for n in range(20)]
    inbox.write_text(delimited(rows, ("text", "channel")))
    command = ["check", write_texts(tmp_path / "general.tsv", 40), inbox, "--target", "inbox"]
    _, as_labels, as_unlabeled = refusal(*command).split(": --set ")

    found = as_json(*command, "--set", *shlex.split(as_labels.partition(". If")[0]))
    assert found["tasks"]["inbox"]["train"]["labels"] == {"c0": 10, "c1": 10}
    found = as_json(*command, "--set", *shlex.split(as_unlabeled))
    assert list(found["tasks"]["inbox"]) == ["unlabeled"]


@pytest.mark.parametrize("none", ["none", " None", "[]"])
def test_the_untouched_rows_of_a_multi_label_sheet_are_left_out(tmp_path, none):
    cells = ["a;b", "a", none, "", "", "b"]
    rows = [(f"row number {n}", '["a"]', cell) for n, cell in enumerate(cells)]
    (tmp_path / "sheet.csv").write_text(delimited(rows, ("text", "suggested", "label")))
    found = checked(tmp_path, tmp_path / "sheet.csv")
    assert (found["labels"], found["labels_in_a_row"]) == (
        {"a": 2, "b": 2},
        {"0": 1, "1": 2, "2": 1},
    )


def test_a_sheet_in_json_says_none_with_an_empty_list(tmp_path):
    cells = [["a", "b"], ["a"], [], None]
    rows = [{"text": f"row {n}", "suggested": ["a"], "label": x} for n, x in enumerate(cells)]
    (tmp_path / "sheet.jsonl").write_text("\n".join(map(json.dumps, rows)))
    found = checked(tmp_path, tmp_path / "sheet.jsonl", multi_label="all")
    assert found["labels_in_a_row"] == {"0": 1, "1": 1, "2": 1}
