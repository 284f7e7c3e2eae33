"""`mtl suggest`, `mtl audit` and `mtl diff`."""

import csv
import io
import itertools
import json
import shutil

import numpy as np
import pytest

import mtl as package
from mtl.analysis.doubts import Answered, confused_labels
from mtl.config.load import load_config
from mtl.core.objectives.one_label import OneLabel
from mtl.core.task import Input, TaskSpec
from mtl.data.origins import find_origins
from stepping import kept_run
from support import (
    CUES,
    as_json,
    config_for,
    contents,
    mtl,
    refusal,
    write_pairs,
    write_texts,
    write_tickets,
)

SHORT = {"max_steps": 30}
FLIPPED = (3, 40, 77)  # lines


def lines_of(*arguments):
    return list(map(json.loads, mtl(*arguments).stdout.splitlines()))


def flip(path, lines, a="neg", b="pos"):
    rows = [row.rsplit("\t", 1) for row in path.read_text().splitlines()]
    for line in lines:
        rows[line - 1][1] = a if rows[line - 1][1] == b else b
    path.write_text("".join(f"{text}\t{label}\n" for text, label in rows))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("labels")
    write_texts(folder / "mine.tsv", 150)
    flip(folder / "mine.tsv", FLIPPED)
    mtl(
        "train",
        config_for(folder, {"mine": {"train": "mine.tsv"}}, train=SHORT),
        "--out",
        folder / "run",
    )
    return folder / "run"


def test_audit_finds_flipped_labels_and_changes_no_file(run, tmp_path):
    before, found = contents(run.parent), lines_of("audit", run)
    assert sorted(row["line"] for row in found) == list(FLIPPED)
    assert [row["prob"] for row in found] == sorted(row["prob"] for row in found)
    for row in found:
        assert row["file"] == str(run.parent / "mine.tsv")
        line = (run.parent / "mine.tsv").read_text().splitlines()[row["line"] - 1]
        assert line == f"{row['text']}\t{row['label']}"
        assert row["suggested"] != row["label"]
    assert package.Run(run).audit(n=2)["rows"] == found[:2]
    mtl("audit", run, "--out", tmp_path / "doubts.csv")
    assert len((tmp_path / "doubts.csv").read_text().splitlines()) == 4
    assert "exists" in refusal("audit", run, "--out", tmp_path / "doubts.csv")
    assert contents(run.parent) == before
    assert f"mine.tsv:{found[0]['line']}" in (run / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(("name", "line"), [("{label}/{n}.txt", 1), ("{label}.txt", 3)])
def test_a_row_from_a_folder_is_found_in_its_own_file(tmp_path, name, line):
    for label, n in itertools.product(("neg", "pos"), range(4)):
        path = tmp_path / "rows" / name.format(label=label, n=n)
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a") as file:
            file.write(f"{label} text {n}\n")
    config = load_config([config_for(tmp_path, {"mine": {"train": "rows"}})])
    found = find_origins(config, "mine", "mine", 0, ["neg", "pos"], [(("pos text 2",), ["pos"])])
    assert found == [(tmp_path / "rows" / name.format(label="pos", n=2), line)]


def test_audit_of_pairs_and_several_labels_follows_the_files(tmp_path):
    match, tickets = tmp_path / "match.tsv", tmp_path / "tickets.jsonl"
    write_pairs(match, 150)
    flip(match, FLIPPED, "same", "other")
    write_tickets(tickets, 200)
    wrong = json.dumps({"text": "w1 nigol0 w2", "labels": ["billing"]})
    (tmp_path / "more.jsonl").write_text(f"\n{wrong}\n")
    tasks = {
        "match": {"train": "match.tsv"},
        "tickets": {"train": ["tickets.jsonl", "more.jsonl"], "multi_label": "all"},
    }
    run = kept_run(tmp_path, tasks, train={"max_steps": 4})
    (found,) = lines_of("audit", run, "--task", "tickets", "-n", 1)
    assert (found["file"], found["line"]) == (str(tmp_path / "more.jsonl"), 2)
    assert (found["label"], found["suggested"]) == (["billing"], ["login"])

    def doubted(most):
        found = lines_of("audit", run, "--task", "match", "-n", most)
        return [row["line"] for row in found if row["text_b"]]

    first, second, third = doubted(3)
    assert {first, second, third} == set(FLIPPED)
    flip(match, [first], "same", "other")
    match.write_text(match.read_text().replace("\n", "\n\n", 1))
    assert doubted(2) == [second + 1, third + 1]
    lines = match.read_text().splitlines()
    lines[second] = lines[second].rpartition("\t")[0] + "\tnew"
    match.write_text("\n".join(lines))
    assert doubted(1) == [third + 1]
    match.unlink()
    assert doubted(2) == [None, None]

    (tmp_path / "heap.txt").write_text("w1 w2\nw3 gnillib0\n")
    mtl(
        "suggest",
        run,
        tmp_path / "heap.txt",
        "--task",
        "tickets",
        "--out",
        tmp_path / "sheet.jsonl",
    )
    sheet = list(map(json.loads, (tmp_path / "sheet.jsonl").read_text().splitlines()))
    assert {"text": "w3 gnillib0", "suggested": ["billing"], "labels": None} in sheet
    mtl("suggest", run, tmp_path / "heap.txt", "--task", "tickets", "--out", tmp_path / "sheet.csv")
    assert '"[""billing""]"' in (tmp_path / "sheet.csv").read_text("utf-8-sig")
    for name in ("sheet.jsonl", "sheet.csv"):
        unfilled = refusal("diff", run, run, "--task", "tickets", "--data", tmp_path / name)
        assert "no row has a label yet" in unfilled
    (tmp_path / "more.jsonl").unlink()
    assert lines_of("audit", run, "--task", "tickets", "-n", 1)[0]["file"] is None
    write_tickets(tmp_path / "new.jsonl", 30, seed=5)
    same = as_json("diff", run, run, "--task", "tickets", "--data", tmp_path / "new.jsonl")
    assert (same["metric"], same["verdict"], same["difference"]) == ("micro_f1", "no difference", 0)


def test_audit_on_a_fine_tuned_backbone(backbone_runs):
    found = package.Run(backbone_runs["unigram"]).audit("a")
    assert found["examples"] == 150
    assert len(found["rows"]) < 5


def test_labels_that_are_mostly_confused_are_named():
    spec = TaskSpec(name="t", input=Input(), labels=list("abcd"), objective=OneLabel())
    given = np.repeat(np.arange(4), 20)
    answered = given.copy()
    answered[:8], answered[20:26], answered[40:43] = 1, 0, 3
    (found,) = confused_labels(spec, Answered([], given, np.eye(4)[answered]))
    assert (found["labels"], found["rows"], found["share"]) == (["a", "b"], 14, 0.35)


def test_suggest_picks_doubtful_new_rows_into_a_sheet_that_trains(run, tmp_path):
    known = (run.parent / "mine.tsv").read_text().splitlines()[FLIPPED[0] - 1].split("\t")[0]
    doubtful = ["@user thing1 thing2", "=good but bad", "007"]
    texts = [
        *(f"{CUES[n % 2][0]} thing{n}" for n in range(20)),
        known.upper(),
        "",
        *doubtful,
        "007",
    ]
    rows = [
        ["id", "text", "label"],
        *([n, text, ""] for n, text in enumerate(texts)),
        [99, "unclear", "pos"],
    ]
    heap, sheet = tmp_path / "heap.csv", tmp_path / "sheet.csv"
    with heap.open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    assert len(lines_of("suggest", run, heap)) == 23
    found = lines_of("suggest", run, heap, "-n", 3)
    assert {(row["line"], row["text"]) for row in found} == set(
        zip((24, 25, 26), doubtful, strict=True)
    )
    assert [row["line"] for row in package.Run(run).suggest(["good thing", "thing2"], n=1)] == [2]

    mtl("suggest", run, heap, "-n", 3, "--out", sheet)
    header, *cells = csv.reader(io.StringIO(sheet.read_text("utf-8-sig")))
    assert (header, {row[3] for row in cells}) == (["id", "text", "suggested", "label"], {""})
    with sheet.open("w", newline="") as file:
        csv.writer(file).writerows(
            [header, *([*row[:3], x] for row, x in zip(cells, "aab", strict=True))]
        )
    sample = as_json("check", sheet)["tasks"]["sheet"]["train"]["sample"]
    assert sample == [
        {"text": row["text"], "label": x} for row, x in zip(found, "aab", strict=False)
    ]
    assert "exists" in refusal("suggest", run, heap, "--out", sheet)
    assert "not labelled yet" in refusal("suggest", run, run.parent / "mine.tsv")


def test_suggest_passes_over_labels_under_another_name(run, tmp_path):
    heap = tmp_path / "heap.csv"
    heap.write_text("text,sentiment,topic\nthing1 thing2,POS,\nthing3 thing4,,films\n")
    assert [row["line"] for row in lines_of("suggest", run, heap)] == [3]
    heap.write_text("text,sentiment\n")
    assert "holds no rows" in refusal("suggest", run, heap)


def test_suggest_pairs(mixed_run):
    (found,) = package.Run(mixed_run).suggest([("w1 w2 w3", "w3 w1 w2")], task="match")
    assert found == {"line": 1, "text": "w1 w2 w3", "text_b": "w3 w1 w2", "suggested": "same"}


def test_diff_is_a_gate(run, tmp_path):
    three = {"labels": ("neg", "pos", "odd"), "cues": (*CUES, ("weird",))}
    tasks = {"mine": {"train": write_texts(tmp_path / "april.tsv", 150, seed=1, **three)}}
    tasks["mine"]["label_map"] = {"pos": "happy"}
    new, data = kept_run(tmp_path, tasks, train=SHORT), tmp_path / "checked.tsv"
    write_texts(data, 90, seed=2, **three)
    trained = [
        path.read_text().splitlines()[1:6]
        for path in (run.parent / "mine.tsv", tmp_path / "april.tsv")
    ]
    data.write_text(data.read_text() + "\n".join(trained[0] + trained[1]))

    found = as_json("diff", run, new, "--data", data, "--fail-if-worse")
    counts = [found[key] for key in ("verdict", "fixed", "broken", "examples", "trained_on")]
    assert counts == ["better", 30, 0, 90, 10]
    assert (found["labels_added"], found["labels_lost"]) == (["odd"], [])
    assert (found["classes"]["odd"]["change"], found["fixed_rows"][0]["line"]) == (1, 4)
    assert package.diff(run / "export/mine.pb", new, data) == found

    assert "Labels lost: 'odd'" in mtl("diff", new, run, "--data", data).stdout
    assert "is worse" in mtl("diff", new, run, "--data", data, "--fail-if-worse", status=1).stdout
    moved = shutil.copy(run / "export/mine.pb", tmp_path)
    result = mtl("diff", moved, new, "--data", data)
    assert "go unnoticed" in result.stderr
    assert "That leaves out 5 rows" in result.stdout
    assert "trained on all its rows" in refusal("diff", run, new, "--data", tmp_path / "april.tsv")


def test_diff_of_pairs_goes_by_the_exports_task(mixed_run, tmp_path):
    data, pairs = write_pairs(tmp_path / "new.tsv", 20, seed=7), mixed_run / "export/match.pb"
    assert as_json("diff", mixed_run, pairs, "--data", data)["examples"] == 20
    assert "takes pairs" in refusal("diff", mixed_run / "export/films.pb", pairs, "--data", data)
