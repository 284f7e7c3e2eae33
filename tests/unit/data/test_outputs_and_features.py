"""Reading a table with several outputs, numbers and features, as `mtl check` shows it."""

import random
import re
import shlex

import pytest
import yaml

from mtl.data.readers.guards import is_own_table
from support import as_json, mtl, refusal, sentences, table_rows, write_csv

TEXTS = ["--text", "title", "--text", "body"]


def checked(tmp_path, rows, *flags):
    return as_json("check", write_csv(tmp_path / "t.csv", rows), *flags)


def with_column(name, cells):
    return [{"text": text, name: x} for text, x in zip(sentences(len(cells)), cells, strict=True)]


def test_each_output_has_the_rows_that_answer_it(tmp_path):
    flags = [*TEXTS, "--label", "issue", "--label", "hours", "--feature", "age"]
    train = checked(tmp_path, table_rows(63), *flags)["tasks"]["t"]["train"]
    assert train["examples"] == 62  # one row answers neither
    assert [output["examples"] for output in train["outputs"].values()] == [56, 54]
    assert train["features"] == {"age": "numbers"}
    unused = train["files"][0]["unused"]
    assert (unused["product"], "age" in unused, "title" in unused) == ("categories", False, False)


def test_only_outputs_that_depend_on_each_other_are_decoded_together(tmp_path):
    flags = [x for name in ("queue", "team", "issue") for x in ("--label", name)]
    hints = checked(tmp_path, table_rows(200), *TEXTS, *flags)["hints"]
    (together,) = [hint for hint in hints if "together" in hint]
    assert "'queue' and 'issue'" in together
    assert "4 combinations" in together


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        ([f"{n},5" for n in range(30)], (0.5, 29.5)),
        ([f"{n + 0.5}%" for n in range(30)], (0.5, 29.5)),
        ([f"${n * 100 + 0.25:,}" for n in range(30)], (0.25, 2900.25)),
    ],
)
def test_many_numbers_with_a_fraction_are_an_amount(tmp_path, cells, numbers):
    report = checked(tmp_path, with_column("cost", cells), "--label", "cost")
    found = report["tasks"]["t"]["train"]["numbers"]
    assert (found["min"], found["max"]) == numbers
    assert "learnt as a number" in report["hints"][0]


@pytest.mark.parametrize(
    ("values", "advice"), [(range(1, 6), "ordinal"), (range(0, 300, 10), "regression")]
)
def test_whole_numbers_stay_classes_with_advice(tmp_path, values, advice):
    report = checked(tmp_path, with_column("n", [*values] * 4), "--label", "n")
    assert len(report["tasks"]["t"]["train"]["labels"]) == len(values)
    assert f"--objective {advice}" in report["hints"][0]


@pytest.mark.parametrize("others", [[], ["--label", "side"]], ids=["alone", "in a table"])
@pytest.mark.parametrize(
    "grades", [["low", "normal", "high"], ["Strongly Disagree", "Neutral", "Agree"]]
)
def test_the_advice_on_grades_in_words_gives_their_order_when_pasted(tmp_path, grades, others):
    rows = with_column("how much", grades * 10)
    rows = [row | {"side": "ab"[number % 2]} for number, row in enumerate(rows)]
    flags = ["--label", "how much", *others]
    (hint,) = [x for x in checked(tmp_path, rows, *flags)["hints"] if "grades" in x]
    pasted = shlex.split(" ".join(re.findall(r"\((--.*?)\)", hint)))
    report = checked(tmp_path, rows, *flags, *pasted)
    train = report["tasks"]["t"]["train"]
    assert list((train["outputs"]["how much"] if others else train)["labels"]) == grades
    assert not any("grades" in hint for hint in report["hints"])


@pytest.mark.parametrize("labels", [["low", "high"], ["low", "high", "billing"]])
def test_words_that_make_no_scale_get_no_advice_on_grades(tmp_path, labels):
    report = checked(tmp_path, with_column("n", labels * 10), "--label", "n")
    assert not any("grades" in hint for hint in report["hints"])


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ([f"{n},200" for n in range(1, 31)], "t.csv:2: '1,200' is either 1200 or 1.2"),
        (["$4", "5€", "$6"] * 10, "t.csv:3: '5€' has another unit"),
        (["4", "5", "soon"] * 10, "t.csv:4: 'soon' is no number"),
        (["4"] * 30, "the same number in every row"),
    ],
)
def test_a_number_in_doubt_is_refused_with_the_cause(tmp_path, cells, cause):
    file = write_csv(tmp_path / "t.csv", with_column("n", cells))
    assert cause in refusal("check", file, "--label", "n", "--objective", "regression")


def test_the_decimal_mark_can_be_set(tmp_path):
    rows = with_column("n", [f"{n},200" for n in range(1, 31)])
    report = checked(tmp_path, rows, "--label", "n", "--set", 'tasks.t.decimal=","')
    assert report["tasks"]["t"]["train"]["numbers"]["max"] == 30.2


def test_grades_go_by_their_number_and_words_need_an_order(tmp_path):
    flags = ["--label", "n", "--objective", "ordinal"]
    report = checked(tmp_path, with_column("n", ["10", "9", "2,5"] * 9), *flags)
    assert list(report["tasks"]["t"]["train"]["labels"]) == ["2,5", "9", "10"]
    file = write_csv(tmp_path / "t.csv", with_column("n", ["low", "high"] * 9))
    assert "--set 'tasks.t.labels=" in refusal("check", file, *flags)


def test_an_identifier_and_a_feature_that_gives_an_output_away_are_named(tmp_path):
    chance = random.Random(0)
    rows = [x | {"key": f"T-{chance.random()}", "desk": x["queue"][0]} for x in table_rows(100)]
    flags = [x for name in ("key", "desk", "product") for x in ("--feature", name)]
    report = checked(tmp_path, rows, *TEXTS, "--label", "queue", "--label", "priority", *flags)
    identifier, leak = [warning for warning in report["warnings"] if "the feature" in warning]
    assert "'key' looks like an identifier" in identifier
    assert "'desk' gives the output 'queue' away" in leak


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--label", "queue", "--label", "team", "--feature", "team"], "'team' is given twice"),
        (["--label", "queue", "--label", "teem"], "Did you mean 'team'?"),
        (["--label", "queue", "--objective", "team=ordinal"], "with --label too"),
        ([], "give each with --label"),
    ],
)
def test_columns_that_cannot_serve_are_refused(tmp_path, flags, message):
    assert message in refusal(
        "check", write_csv(tmp_path / "t.csv", table_rows(50)), *TEXTS, *flags
    )


def test_init_writes_the_flags_and_shows_the_columns_that_could_serve(tmp_path):
    file, config = write_csv(tmp_path / "t.csv", table_rows(60)), tmp_path / "c.yaml"
    mtl("init", file, *TEXTS, "--label", "queue", "--label", "hours", "--out", config)
    task = yaml.safe_load(config.read_text())["tasks"]["t"]
    assert (task["text"], list(task["outputs"])) == (["title", "body"], ["queue", "hours"])
    assert '# features: ["product", "age",' in config.read_text()
    assert list(as_json("check", config)["tasks"]["t"]["train"]["outputs"]) == ["queue", "hours"]


def test_a_table_of_predictions_is_known_as_mtls_own():
    assert is_own_table(["title", "hours.predicted_value", "hours.interval_low"])
    assert not is_own_table(["title", "hours"])


def column_of(folder, cells):
    rows = [{"text": x, "label": cells[n % len(cells)]} for n, x in enumerate(sentences(60))]
    return write_csv(folder / "a.csv", rows)


def test_a_gap_among_grades_is_no_answer(tmp_path):
    found = as_json("check", column_of(tmp_path, ["1", "2", "n/a", "3"]), "--objective", "ordinal")
    assert found["tasks"]["a"]["train"]["labels"] == {"1": 15, "2": 15, "3": 15}


def test_half_grades_with_a_comma_are_not_taken_for_lists(tmp_path):
    assert "decimal comma" in refusal("check", column_of(tmp_path, ["1", "1,5", "2", "2,5", "5"]))


def test_numbers_with_a_unit_in_letters_are_named(tmp_path):
    found = as_json("check", column_of(tmp_path, [f"{n}.5h" for n in range(30)]))
    assert "remove the unit" in found["hints"][0]
