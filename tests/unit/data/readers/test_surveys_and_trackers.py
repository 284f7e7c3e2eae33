"""Files as survey tools, trackers and spreadsheets write them, and the remedies for them."""

import json
import re
import shlex

import openpyxl
import pytest
import xlwt

from samples import delimited
from support import ROOT, as_json, config_for, mtl, refusal

INPUTS = ROOT / "tests/inputs"
BICYCLE = "The bicycle is sturdy and looks lovely"
HALVES = {"happy": 12, "unhappy": 12}
TEXTS = [f"The bicycle number {n} is {'sturdy' if n % 2 else 'flimsy'}" for n in range(24)]
MOODS = ["unhappy", "happy"] * 12


def checked(folder, path, **settings):
    return as_json("check", config_for(folder, {"a": {"train": str(path), **settings}}))


def labels(folder, path, **settings):
    return checked(folder, path, **settings)["tasks"]["a"]["train"]["labels"]


def csv_of(folder, header, rows):
    (folder / "a.csv").write_text(delimited(list(rows), header), encoding="utf-8")
    return folder / "a.csv"


def with_labels(folder, cells):
    return csv_of(folder, ("text", "label"), zip(TEXTS, cells * 24, strict=False))


def pasted(message):
    """The first flag that a message offers, as a shell would split it."""
    return shlex.split(re.search(r"\((--set (?:'.*?'|\S+?))\)(?:[.,; ]|$)", message)[1])


@pytest.mark.parametrize(
    ("name", "settings", "expected"),
    [
        ("extra_header_rows.csv", {"text": "Q2", "label": "Q1"}, HALVES),
        ("form_timestamp.csv", {}, HALVES),
        ("missing_marks.csv", {"label_map": {"nan": None}}, HALVES),
        ("invisible_label.csv", {}, {"חיובי": 12, "שלילי": 12}),
        ("bracket_labels.csv", {"multi_label": "all"}, {"0": 12, "1": 12, "2": 12}),
        (
            "fasttext_spaced_label.txt",
            {},
            {f"{how} {mood}": 6 for how in ("very", "fairly") for mood in HALVES},
        ),
        (
            "label_slots.csv",
            {"text": "Summary", "label": "Labels", "multi_label": "all"},
            {"price": 12, "quality": 12, "delivery": 12, "gift": 6},
        ),
        ("label_objects.json", {"label": "labels.name"}, HALVES),
        ("merged_labels.xlsx", {}, HALVES),
        ("labelstudio_plain.csv", {}, {"pos": 20, "neg": 20, "neu": 20}),
        ("labelstudio_rating.csv", {"label": "rating"}, {"1": 20, "2": 20, "3": 20}),
    ],
)
def test_each_sample_gives_its_labels(tmp_path, name, settings, expected):
    assert labels(tmp_path, INPUTS / name, **settings) == expected


@pytest.mark.parametrize(
    "more",
    [
        pytest.param([("Start Date", "Progress", "How do you feel?", "Why?")], id="wording"),
        pytest.param([("", "", "Response", "Open-Ended Response")], id="SurveyMonkey"),
        pytest.param([("StartDate", "Progress", "Q1", "in words")], id="merged over two rows"),
    ],
)
def test_a_headers_further_rows_are_no_data(tmp_path, more):
    rows = [(f"2025-03-{n + 1:02} 10:00", str(70 + n), MOODS[n], TEXTS[n]) for n in range(24)]
    path = csv_of(tmp_path, ("StartDate", "Progress", "Q1", "Q2"), more + rows)
    assert labels(tmp_path, path, text="Q2", label="Q1") == HALVES


def test_a_first_row_with_one_word_among_numbers_stays_data(tmp_path):
    rows = [(str(n) if n else "unknown", MOODS[n], TEXTS[n]) for n in range(24)]
    assert labels(tmp_path, csv_of(tmp_path, ("age", "label", "text"), rows)) == HALVES


@pytest.mark.parametrize(
    "time",
    [
        "2025/03/{} 10:10:00 a. m. GMT-3",
        "{}.03.2025 10:10:00 nachm. MEZ",
        "2025/03/{} 午前10:10:00",
    ],
)
def test_a_time_in_any_wording_is_no_text(tmp_path, time):
    header = (
        "When it was sent",
        "How do you feel about your purchase?",
        "Please tell us why you do",
    )
    rows = [(time.format(n + 1), MOODS[n], TEXTS[n]) for n in range(24)]
    task = checked(tmp_path, csv_of(tmp_path, header, rows))["tasks"]["a"]
    assert task["train"]["labels"] == HALVES
    assert header[2] in json.dumps(task["train"]["files"])


@pytest.mark.parametrize(
    "cells",
    [
        ["{a,b}", "{a}", "{c}"],
        ['{"a",b}', "{a}", "{c}"],
        ["(a, b)", "(a,)", "(c)"],
        ["[a, b]", "[a]", "[c]"],
        ['c("a", "b")', "a", "c"],
    ],
)
def test_labels_in_brackets_are_several(tmp_path, cells):
    path = with_labels(tmp_path, cells)
    assert "several labels" in refusal("check", path)
    assert labels(tmp_path, path, multi_label="all") == {"a": 16, "b": 8, "c": 8}
    assert labels(tmp_path, path, multi_label="first") == {"a": 16, "c": 8}


def test_a_range_or_a_word_in_brackets_is_one_label(tmp_path):
    cells = ["(0, 10]", "[deleted]"]
    assert labels(tmp_path, with_labels(tmp_path, cells)) == dict.fromkeys(cells, 12)


@pytest.mark.parametrize("line", ["__label__a__label__b {}", "__label__a,__label__b {}"])
def test_fasttexts_marks_need_no_space_between_them(tmp_path, line):
    (tmp_path / "a.txt").write_text("\n".join(map(line.format, TEXTS)))
    assert "several labels" in refusal("check", tmp_path / "a.txt")
    assert labels(tmp_path, tmp_path / "a.txt", multi_label="all") == {"a": 24, "b": 24}


def test_a_tab_inside_fasttexts_text_does_not_lengthen_the_label(tmp_path):
    lines = [f"__label__{mood} {text}\tand more" for mood, text in zip(MOODS, TEXTS, strict=True)]
    (tmp_path / "a.txt").write_text("\n".join(lines))
    assert labels(tmp_path, tmp_path / "a.txt") == HALVES


@pytest.mark.parametrize(
    ("names", "label"),
    [
        (("Labels", "Labels"), None),
        (("Labels", "Labels.1"), "Labels"),
        (("Tag 1", "Tag 2"), ["Tag 1", "Tag 2"]),
    ],
)
def test_slots_of_labels_are_one_list_in_every_file_of_a_task(tmp_path, names, label):
    rows = [(text, MOODS[n], "gift" * (n < 6)) for n, text in enumerate(TEXTS)]
    path = csv_of(tmp_path, ("text", *names), rows)
    found = checked(tmp_path, path, test=str(path), label=label, multi_label="all")["tasks"]["a"]
    assert found["train"]["labels"] == found["test"]["labels"] == HALVES | {"gift": 6}


def test_a_taxonomy_in_csv_is_named_as_in_json(tmp_path):
    cells = ['[{"taxonomy": [["Money", "Refund"]]}]', '[{"taxonomy": [["Parcel"]]}]']
    assert labels(tmp_path, with_labels(tmp_path, cells)) == {"Money > Refund": 12, "Parcel": 12}


def test_merged_cells_fill_their_rows_in_an_xls(tmp_path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("rows")
    for row, text in enumerate(["text", *TEXTS]):
        sheet.write(row, 0, text)
    sheet.write(0, 1, "label")
    sheet.write_merge(1, 12, 1, 1, "happy")
    sheet.write_merge(13, 24, 1, 1, "unhappy")
    book.save(tmp_path / "a.xls")
    assert labels(tmp_path, tmp_path / "a.xls") == HALVES


def test_a_table_with_several_outputs_reads_merged_cells_and_slots(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["text", "mood", "Tags", "Tags"])
    for n, text in enumerate(TEXTS):
        book.active.append([text, {0: "happy", 12: "unhappy"}.get(n), "a", "b" * (n < 6)])
    book.active.merge_cells("B2:B13")
    book.active.merge_cells("B14:B25")
    book.save(tmp_path / "a.xlsx")
    outputs = {"mood": {}, "Tags": {"multi_label": "all"}}
    found = checked(tmp_path, tmp_path / "a.xlsx", outputs=outputs)["tasks"]["a"]["train"]
    assert {k: x["labels"] for k, x in found["outputs"].items()} == {
        "mood": HALVES,
        "Tags": {"a": 24, "b": 6},
    }


def test_rasa_counts_an_example_without_a_dash_and_strips_a_list_of_entities(tmp_path):
    lines = ["nlu:"]
    for intent in ("fly", "ride"):
        lines += [f"- intent: {intent}", "  examples: |"]
        lines += [f'    - {intent} to [town {n}][ {{"entity": "city"}} ] now' for n in range(12)]
    (tmp_path / "nlu.yml").write_text("\n".join([*lines, "    without a dash", ""]))
    result = mtl("check", tmp_path / "nlu.yml")
    assert "line 30 (an example must begin with" in result.stdout + result.stderr
    assert "fly to town 0 now" in result.stdout


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ((INPUTS / "escapes.arff").read_bytes(), "ARFF, Weka's format. Save its table as CSV"),
        (b"% from Weka\n@RELATION x\n@ATTRIBUTE t string\n@DATA\n'a b'\n", "ARFF"),
        ((INPUTS / "not_data.csv").read_bytes(), "a web page"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "git lfs pull"),
        (b'<?xml version="1.0"?>\n<rows/>\n', "XML"),
        (b"%PDF-1.7\n", "a PDF"),
        (b"SQLite format 3\0", "an SQLite database"),
    ],
)
def test_a_file_that_is_no_data_is_named_as_what_it_is(tmp_path, content, expected):
    (tmp_path / "a.csv").write_bytes(content)
    assert expected in refusal("check", tmp_path / "a.csv")


def test_texts_that_begin_with_a_tag_are_data(tmp_path):
    lines = [f"<html>{text}</html>\t{mood}" for mood, text in zip(MOODS, TEXTS, strict=True)]
    (tmp_path / "a.tsv").write_text("\n".join(lines))
    assert labels(tmp_path, tmp_path / "a.tsv") == HALVES


@pytest.mark.parametrize("marks", [["nan"], ["NULL"], ["\\N"], ["#N/A"], ["\\N", "-", "#VALUE!"]])
@pytest.mark.parametrize("column", [None, "Q1. Mood"])
def test_the_remedy_for_missing_marks_works_when_pasted(tmp_path, marks, column):
    rows = [
        *zip(TEXTS, MOODS, "xy" * 12, strict=True),
        *(("Nothing was said", x, "x") for x in marks),
    ]
    path = csv_of(tmp_path, ("text", column or "label", "other"), rows)
    command = ["check", path, *(["--label", column, "--label", "other"] if column else [])]
    (warning,) = (x for x in as_json(*command)["warnings"] if "missing one" in x)
    found = as_json(*command, *pasted(warning))["tasks"]["a"]["train"]
    assert (found["outputs"][column] if column else found)["labels"] == HALVES


@pytest.mark.parametrize("word", ["Total", "Grand Total:", "Summe", "合计"])
def test_a_last_row_of_totals_is_no_example(tmp_path, word):
    rows = [("Total", "2.5"), *((text, f"{n}.5") for n, text in enumerate(TEXTS))]
    path = csv_of(tmp_path, ("text", "label"), [*rows, (word, "290.5"), ("", "")])
    found = checked(tmp_path, path)
    assert found["tasks"]["a"]["train"]["examples"] == 25
    assert "line 27 (a row of totals)" in found["warnings"][0]


@pytest.mark.parametrize("delimiter", ",;")
def test_a_marked_label_with_a_space_stays_whole_in_a_csv(tmp_path, delimiter):
    lines = (f"__label__very {x}{delimiter}{text}" for x, text in zip(MOODS, TEXTS, strict=True))
    (tmp_path / "a.csv").write_text("\n".join(lines))
    assert labels(tmp_path, tmp_path / "a.csv") == {f"__label__very {x}": 12 for x in HALVES}


@pytest.mark.parametrize(
    ("name", "later"), [("Q1", ["price", "size"]), ("Mood", MOODS[:2]), ("Mood", ["a", "b", "c"])]
)
def test_a_numbered_column_is_no_slot_unless_it_is_filled_like_one(tmp_path, name, later):
    rows = [*zip(TEXTS, MOODS, later * 12, strict=False)]
    if len(later) == 3:
        rows.append(("Nothing was said", "", "no time"))
    path = csv_of(tmp_path, ("text", name, f"{name}.1"), rows)
    assert labels(tmp_path, path, label=name) == HALVES


def test_a_questions_options_in_unnamed_columns_are_its_labels(tmp_path):
    rows = [(x, "price" * (n % 2), "size" * (n % 3 == 0), "") for n, x in enumerate(TEXTS)]
    second = ("Open-Ended Response", "price", "size", "other")
    path = csv_of(tmp_path, ("Why?", "Topics", "", ""), [second, *rows])
    found = labels(tmp_path, path, text="Why?", label="Topics", multi_label="all")
    assert found == {"price": 12, "size": 8}


def test_a_second_header_row_is_known_by_a_question_above_the_labels(tmp_path):
    rows = [("Tell us why", "How do you feel?"), *zip(TEXTS, MOODS, strict=True)]
    assert labels(tmp_path, csv_of(tmp_path, ("Q2", "Q1"), rows), text="Q2", label="Q1") == HALVES


@pytest.mark.parametrize(("label", "odd"), [("unhappy", ["old", "many"]), ("Response", ["", ""])])
def test_a_first_row_with_a_usual_label_is_no_header(tmp_path, label, odd):
    rows = [[text, [label, "happy"][n % 2], str(n), str(n % 5)] for n, text in enumerate(TEXTS)]
    rows[0][2:] = odd
    path = csv_of(tmp_path, ("text", "label", "age", "visits"), rows)
    assert labels(tmp_path, path) == {label: 12, "happy": 12}


@pytest.mark.parametrize("text", ["number {n} is a fine bicycle", "number {n}"])
def test_a_tab_inside_a_fasttext_line_does_not_end_its_label(tmp_path, text):
    lines = [f"__label__{mood} {text.format(n=n % 22)}\tshop" for n, mood in enumerate(MOODS)]
    (tmp_path / "a.txt").write_text("\n".join(lines))
    assert labels(tmp_path, tmp_path / "a.txt") == HALVES


@pytest.mark.parametrize("objective", ["classes", "ordinal", "regression"])
def test_a_surveys_codes_for_no_answer_get_a_remedy(tmp_path, objective):
    rows = [(text, str(n % 5 + 1)) for n, text in enumerate(TEXTS)]
    rows += [("Nothing was said", "-99"), ("They had no time", "999")]
    column = "Rating (1=bad, 5=good)"
    path = csv_of(tmp_path, ("text", column, "other"), [(*x, "ab"[len(x[0]) % 2]) for x in rows])
    command = ["check", path, "--label", column, "--label", "other"]
    command += ["--objective", f"{column}={objective}"]
    (warning,) = (x for x in as_json(*command)["warnings"] if "'-99', '999'" in x and "mark" in x)
    found = as_json(*command, *pasted(warning))
    assert found["tasks"]["a"]["train"]["outputs"][column]["examples"] == 24
    assert not any("999" in warning for warning in found["warnings"])


def test_a_code_among_numbers_of_its_size_is_a_number(tmp_path):
    path = with_labels(tmp_path, ["20", "99", "-9", "-3"])
    assert not any("missing" in warning for warning in checked(tmp_path, path)["warnings"])


def test_a_tasks_setting_without_its_task_is_given_in_full(tmp_path):
    path = with_labels(tmp_path, MOODS)
    assert "'tasks.a.max_skipped'" in refusal("check", path, "--set", "max_skipped=9")


def refused_files():
    def table(header, cells):
        return delimited([(text, *cells(n)) for n, text in enumerate(TEXTS)], ("text", *header))

    objects = (INPUTS / "label_objects.json").read_text()
    rows = [{"text": text, "label": mood} for text, mood in zip(TEXTS, MOODS, strict=True)]
    prodigy = [
        row | {"label": "x", "answer": ["accept", "reject"][n % 2]} for n, row in enumerate(rows)
    ]
    numbers = ["--objective", "regression"]
    yield "a.json", objects, []
    yield "a.json", objects, ["--label", "labels"]
    yield "a.json", objects, ["--label", "labels", "--label", "number", "--text", "title"]
    yield "a.json", json.dumps({"no": rows, "other rows": rows}), []
    nested = [
        {"text": x["text"], "one": {"id": 7, "title": x["label"]}}
        | {"many": {"nodes": [{"id": 7, "name": x["label"]}]}}
        for x in rows
    ]
    yield "a.json", json.dumps(nested), ["--label", "one"]
    yield "a.json", json.dumps(nested), ["--label", "many"]
    yield "a.csv", table(["labels"], lambda n: [str([{"id": n, "name": MOODS[n], "x": None}])]), []
    yield "a.csv", table(["label"], lambda n: [MOODS[n]]) + ",happy\n" * 7, []
    yield "a.jsonl", "\n".join(map(json.dumps, prodigy)), []
    yield "a.csv", (INPUTS / "label_slots.csv").read_text(), ["--text", "Summary"]
    yield "a.csv", table(["label"], lambda n: [["a;b", "a", "b"][n % 3]]), []
    yield "a.csv", table(["label"], lambda n: [["", "a", "b"][n % 3]]), []
    yield "a.csv", table(["it's", "b"], lambda n: [str(n % 2), str(int(n % 3 == 0))]), []
    yield "a.csv", table(["label"], lambda n: [f"{n + 1},200"]), numbers
    yield "a.csv", table(["label"], lambda n: [str(n) if n > 1 else "too long " * (5 + n)]), numbers
    yield "a.txt", "\n".join(f"{mood} {x}" for mood, x in zip(MOODS, TEXTS, strict=True)), []


@pytest.mark.parametrize(("name", "content", "flags"), list(refused_files()))
def test_the_first_remedy_of_a_refusal_works_when_pasted(tmp_path, name, content, flags):
    (tmp_path / name).write_text(content)
    command = ["check", tmp_path / name, *flags]
    assert as_json(*command, *pasted(refusal(*command)))["tasks"]["a"]["train"]["examples"] > 10
