"""Which tasks have no labels, and whose labels they take."""

import json

import pytest

from support import as_json, config_for, mtl, refusal, write_pairs, write_texts

TEXTS = [f"the parcel number {n} is late, by {n} days" for n in range(12)]


def checked(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    general = write_texts(tmp_path / "general.tsv", 40)
    return "check", general, tmp_path / name, "--target", "inbox"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("inbox.txt", "\n".join(TEXTS)),
        ("inbox.csv", "text\n" + "".join(f'"{text}"\n' for text in TEXTS)),
        ("inbox.csv", "ticket,text\n" + "".join(f'T{n},"{x}"\n' for n, x in enumerate(TEXTS))),
        ("inbox.csv", "sent,text\n" + "".join(f'2026-03-01,"{text}"\n' for text in TEXTS)),
        ("inbox.csv", "text,label\n" + "".join(f'"{text}",\n' for text in TEXTS)),
        ("inbox.jsonl", "".join(json.dumps({"text": text}) + "\n" for text in TEXTS)),
    ],
    ids=["lines", "one column", "ids", "dates", "an empty label column", "JSON Lines"],
)
def test_a_target_without_a_label_column_is_unlabeled(tmp_path, name, content):
    result = mtl(*checked(tmp_path, name, content), "--json")
    found = json.loads(result.stdout)["tasks"]["inbox"]
    assert list(found) == ["unlabeled"]
    assert (found["unlabeled"]["examples"], found["unlabeled"]["sample"][0]) == (
        12,
        {"text": TEXTS[0]},
    )
    assert "found no label column" in result.stderr


@pytest.mark.parametrize(
    "content",
    [
        "".join(f"{text}\t{n % 2}\n" for n, text in enumerate(TEXTS)),
        "".join(f"__label__{n % 2} {text}\n" for n, text in enumerate(TEXTS)),
        "text\tqueue\n" + "".join(f"{text}\t{'ab'[n % 2]}\n" for n, text in enumerate(TEXTS)),
    ],
)
def test_a_target_with_labels_keeps_them(tmp_path, content):
    assert (
        len(as_json(*checked(tmp_path, "inbox.txt", content))["tasks"]["inbox"]["train"]["labels"])
        == 2
    )


def test_a_target_that_is_sorted_by_label_keeps_them(tmp_path):
    rows = "".join(f"{n // 1100}\tthe text number {n}\n" for n in range(1200))
    found = as_json(*checked(tmp_path, "inbox.tsv", rows))["tasks"]["inbox"]
    assert found["train"]["labels"] == {"0": 1100, "1": 100}


def test_lines_that_all_begin_alike_could_be_one_label_and_are_asked_about(tmp_path):
    lines = "".join(f"the parcel is late, by {n} days\n" for n in range(12))
    assert "as `unlabeled`" in refusal(*checked(tmp_path, "inbox.txt", lines))


def test_an_unclear_label_column_is_still_refused(tmp_path):
    rows = "".join(f"{text}\t{n % 2}\t{n % 3}\n" for n, text in enumerate(TEXTS))
    assert "Set `label`" in refusal(*checked(tmp_path, "inbox.tsv", "text\tx\tz\n" + rows))


@pytest.fixture
def tasks(tmp_path):
    (tmp_path / "inbox.txt").write_text("\n".join(TEXTS))
    return {
        "inbox": {"unlabeled": "inbox.txt"},
        "a": {"train": write_texts(tmp_path / "a.tsv", 40)},
        "b": {"train": write_texts(tmp_path / "b.tsv", 40, "b", labels=("no", "yes"))},
    }


def test_differing_labels_are_refused_with_the_choice(tmp_path, tasks):
    message = refusal("check", config_for(tmp_path, tasks))
    assert "a has 'neg', 'pos'; b has 'no', 'yes'" in message
    assert 'tasks.inbox.labels_from=["a"]' in message


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ("tasks.inbox.labels_from=b", "'no', 'yes' from 'b'"),
        ("tasks.inbox.labels=[pos, neg]", "'pos', 'neg' from 'a'"),
        ("tasks.b.label_map={'no': neg, 'yes': POS}", "'neg', 'pos' from 'a', 'b'"),
    ],
)
def test_choosing_the_labels(tmp_path, tasks, setting, expected):
    hints = as_json("check", config_for(tmp_path, tasks), "--set", setting)["hints"]
    assert f"inbox takes the labels {expected}." in hints


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"labels_from": "c"}, "'c' is no labelled task"),
        ({"labels": ["x", "y"]}, "are those of no other task"),
        ({"dev": "a.tsv"}, "`dev` needs `train`"),
        ({"test": 0.2}, "no `train` to split `test` off"),
        ({"unlabeled": None}, "`train` is required"),
        ({"train": "a.tsv", "labels_from": "a"}, "for a task without `train`"),
        ({"labels_from": "a", "multi_label": "all"}, "which has one label a row"),
        ({"labels_from": "a", "unlabeled": "empty.txt"}, "empty.txt: holds no rows"),
        ({"labels_from": "a", "test": "b.tsv"}, "b.tsv:2: 40 of 40 test rows have a label"),
        ({"labels_from": "pairs"}, "inbox.txt:1: found one column"),
    ],
)
def test_what_cannot_be_is_refused(tmp_path, tasks, settings, expected):
    (tmp_path / "empty.txt").write_text("\n")
    tasks |= {"pairs": {"train": write_pairs(tmp_path / "pairs.tsv", 40)}}
    tasks["inbox"] |= settings
    assert expected in refusal("check", config_for(tmp_path, tasks))


def test_some_task_needs_labels(tmp_path, tasks):
    assert "Add a labelled corpus" in refusal(
        "check", config_for(tmp_path, {"inbox": tasks["inbox"]})
    )
