"""Labels, splits and `mtl check`."""

import json
import unicodedata

import numpy as np
import pytest

from mtl.config.load import load_config
from mtl.data.corpus import read_corpus
from mtl.data.splits import hold_out, wanted_rows
from mtl.data.tasks import DEV, TEST, TRAIN
from support import DATA, as_json, config_for, mtl, refusal, write_texts


def with_labels(folder, labels):
    path = folder / "a.jsonl"
    path.write_text(
        "".join(json.dumps({"text": f"text {n}", "label": x}) + "\n" for n, x in enumerate(labels))
    )
    return path


def counted(path, *options):
    report = as_json("check", path, *options)
    return report["tasks"]["a"]["train"]["labels"], " ".join(report["warnings"])


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["NA", "None", "null", "NA"], {"NA": 2, "None": 1, "null": 1}),
        ([1, 1.0, "1.0", 0], {"0": 1, "1": 3}),
        (
            ["Spam", "spam ", "spam", "not spam", "Not  Spam", "not spam"],
            {"not spam": 3, "spam": 3},
        ),
        (["007", "7", "1.10", "1.1"], {"007": 1, "1.1": 1, "1.10": 1, "7": 1}),
        (["Home, Garden", "Food/Drink", "Food"], {"Food": 1, "Food/Drink": 1, "Home, Garden": 1}),
        (["A &amp; B", "C"], {"A &amp; B": 1, "C": 1}),
        ([True, False], {"false": 1, "true": 1}),
    ],
)
def test_labels_stay_the_users_strings(tmp_path, labels, expected):
    found, _ = counted(with_labels(tmp_path, labels))
    assert list(found.items()) == list(expected.items())


def test_merged_spellings_get_a_note(tmp_path):
    assert (
        "a.jsonl:3: read 'POS' as the label 'pos'"
        in counted(with_labels(tmp_path, ["pos", "pos", "POS", "neg"]))[1]
    )


@pytest.mark.parametrize(
    "cell",
    [
        "billing;refund",
        "billing, refund",
        "billing/refund",
        ["billing", "refund"],
        "['billing', 'refund']",
    ],
)
def test_several_labels_in_a_cell_need_a_choice(tmp_path, cell):
    path = with_labels(tmp_path, ["billing", "refund", cell])
    assert "a.jsonl:3: 1 row seems to have several labels" in refusal("check", path)
    choose = lambda choice: counted(path, "--set", f"tasks.a.multi_label={choice}")[0]  # noqa: E731
    assert choose("first") == {"billing": 2, "refund": 1}
    assert choose("skip") == {"billing": 1, "refund": 1}
    assert len(choose("literal")) == 3


def test_too_many_labels_are_refused(tmp_path):
    assert "a.jsonl:10001: a task has at most 10,000 labels" in refusal(
        "check", with_labels(tmp_path, range(10_050))
    )


def test_listed_labels_set_the_order(tmp_path):
    path = with_labels(tmp_path, ["low", "high", "low"])
    assert list(counted(path, "--set", "tasks.a.labels=[low, high]")[0]) == ["low", "high"]
    assert "a.jsonl:2: the label 'high' is not in" in refusal(
        "check", path, "--set", "tasks.a.labels=[low, mid]"
    )


def test_held_out_labels_that_training_never_saw(tmp_path):
    path, option = with_labels(tmp_path, "xyxy"), ["--set", f"tasks.a.test={tmp_path}/t.csv"]
    (tmp_path / "t.csv").write_text("text,label\none a,x\ntwo b,y\nthree c,z\n")
    assert (
        "t.csv:4: 1 of 3 test rows have a label that training never saw"
        in counted(path, *option)[1]
    )
    (tmp_path / "t.csv").write_text("text,label\none a,1\ntwo b,0\n")
    assert "Use the same labels" in refusal("check", path, *option)


def test_a_split_is_stratified_and_a_lone_row_stays_in_train():
    labels = np.array([0] * 800 + [1] * 199 + [2])
    held = hold_out(labels, np.arange(1000), 100, seed=0)
    assert np.bincount(labels[held], minlength=3).tolist() == [80, 20, 0]
    assert (hold_out(labels[::-1], np.arange(1000)[::-1], 100, seed=0)[::-1] == held).all()
    assert (hold_out(labels, np.arange(1000), 100, seed=1) != held).any()


@pytest.mark.parametrize(
    ("size", "rows", "expected"),
    [(None, 300, 60), (None, 5000, 500), (None, 10**6, 5000), (0.25, 80, 20), (7, 80, 7)],
)
def test_the_size_of_a_split(size, rows, expected):
    assert wanted_rows(size, rows) == expected


def corpus_of(folder, **task):
    rows = (
        f"question {n // 4},answer {n},{n % 2},user{n // 10},{'Shop A' if n < 120 else 'b'}\n"
        for n in range(200)
    )
    (folder / "a.csv").write_text("question,candidate,label,user,shop\n" + "".join(rows))
    config = load_config([config_for(folder, {"a": {"train": "a.csv", **task}})])
    return read_corpus(config, lambda *_: None).tasks


@pytest.mark.parametrize(("task", "size"), [({}, 4), ({"group": "user"}, 10)])
def test_a_group_stays_on_one_side(tmp_path, task, size):
    split = corpus_of(tmp_path, dev=40, test=0.1, **task)["a"].split
    assert np.bincount(split)[[TRAIN, DEV, TEST]].tolist() == [140, 40, 20]
    assert all(len(set(group)) == 1 for group in split.reshape(-1, size).tolist())


def test_a_column_splits_one_file_into_tasks(tmp_path):
    tasks = corpus_of(tmp_path, split_by="shop", max_train=50)
    assert {name: (len(t.split), (t.split == TRAIN).sum()) for name, t in tasks.items()} == {
        "a-Shop_A": (120, 50),
        "a-b": (80, 50),
    }


def test_check_reports_what_it_read():
    report = as_json("check", DATA / "questions_zh.csv", "--set", "text.max_tokens=7")
    train = report["tasks"]["questions_zh"]["train"]
    assert (train["examples"], train["labels"]) == (16, {"0": 8, "1": 8})
    assert train["sample"][0] == {
        "text": "怎么修改密码？",
        "text_b": "密码在哪里改？",
        "label": "1",
    }
    assert train["files"][0]["columns"] == {
        "text": ["query1"],
        "text_b": ["query2"],
        "label": "label",
    }
    assert (train["tokens"]["max"], train["truncated"]) == (11, 0.5)
    assert "Raise text.max_tokens" in report["warnings"][0]
    assert "(CSV, utf-8)" in mtl("check", DATA / "questions_zh.csv").stdout


def test_check_finds_duplicates_conflicts_leaks_and_coverage(tmp_path):
    (tmp_path / "a.csv").write_text(
        "text,label\nred fox,x\nRed  fox,x\nred fox,y\nblue hen,y\nold owl,x\n"
    )
    (tmp_path / "t.csv").write_text("text,label\nblue hen,y\ngrey cat,x\nnew text,x\n")
    (tmp_path / "b.csv").write_text("text,label\ngrey cat,p\nbig dog,q\nsmall dog,q\n")
    (tmp_path / "v.txt").write_text("red 1 2\nfox 1 2\n")
    tasks = {"a": {"train": "a.csv", "test": "t.csv", "dev": "t.csv"}, "b": {"train": "b.csv"}}
    config = config_for(tmp_path, tasks, vectors={"source": "v.txt", "dim": 2})
    a = as_json("check", config)["tasks"]["a"]
    assert (a["train"]["duplicates"], a["train"]["conflicts"], a["train"]["vector_coverage"]) == (
        2,
        1,
        0.6,
    )
    assert a["test"]["leaks"] == {"a": 1, "b": 1}
    warnings = mtl("check", config).stderr
    assert "2 of 3 test rows leak" in warnings
    assert "2 training rows are duplicates" in warnings
    assert (
        "1 training row has a conflicting label for an earlier text, the first on line 4"
        in warnings
    )


def test_users_text_cannot_steer_the_terminal(tmp_path):
    path = write_texts(tmp_path / "a.tsv", 20, "\x1b[2J")
    assert "\\x1b[2J" in mtl("check", path).stdout


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_c1_controls_cannot_steer_it_either(tmp_path, options):
    result = mtl("check", write_texts(tmp_path / "a.tsv", 20, "\x9b2J"), *options)
    assert "9b2J" in result.stdout
    assert "\x9b" not in result.output


@pytest.mark.parametrize(
    ("name", "content"),
    [("u.json", json.dumps([{"text": "a b"}] * 10)), ("u.txt", "a b\n\n" * 10)],
)
def test_unlabeled_rows_are_dealt_out_in_turn(tmp_path, name, content):
    rows = (f"text {n},{n % 2},shop{n // 20}\n" for n in range(40))
    (tmp_path / "a.csv").write_text("text,label,shop\n" + "".join(rows))
    (tmp_path / name).write_text(content)
    config = config_for(tmp_path, {"a": {"train": "a.csv", "split_by": "shop", "unlabeled": name}})
    tasks = as_json("check", config)["tasks"].values()
    assert [task["unlabeled"]["examples"] for task in tasks] == [5, 5]


def test_skipped_rows_are_no_imbalance(tmp_path):
    path = with_labels(tmp_path, ["x", "y"] * 5 + ["x;y"] * 200)
    assert "have one label" not in counted(path, "--set", "tasks.a.multi_label=skip")[1]


def test_a_text_is_known_however_its_accents_are_encoded(tmp_path):
    composed = write_texts(tmp_path / "a.tsv", 60, "café")
    decomposed = tmp_path / "b.tsv"
    decomposed.write_text(unicodedata.normalize("NFD", (tmp_path / "a.tsv").read_text("utf-8")))
    config = config_for(tmp_path, {"a": {"train": composed}}, train={"max_steps": 1})
    assert as_json("check", config, f"--set=tasks.a.test={decomposed}")["tasks"]["a"]["test"][
        "leaks"
    ] == {"a": 48}


def test_a_label_map_renames_merges_and_skips(tmp_path):
    path = with_labels(tmp_path, [0, 1, 2, "-", "Other", "a;b"])
    mapping = '{0: low, 1: high, 2: high, "-": null, other: low, "a;b": low, 7: high}'
    labels, warnings = counted(path, f"--set=tasks.a.label_map={mapping}")
    assert labels == {"high": 2, "low": 3}
    assert "label_map names '7', which no row has" in warnings
    assert "read " not in warnings


@pytest.mark.parametrize(
    ("mapping", "message"),
    [
        ("{x: null, z: null}", "every row of the task 'a' is skipped"),
        ('{x: " "}', "gives a blank label"),
        ("{x: one, X: two}", "has one label twice"),
    ],
)
def test_a_senseless_label_map_is_refused(tmp_path, mapping, message):
    path = with_labels(tmp_path, ["x", "z", "x", "z"])
    assert message in refusal("check", path, f"--set=tasks.a.label_map={mapping}")


def test_a_bad_sample_weight_is_named_with_its_line(tmp_path):
    (tmp_path / "a.csv").write_text("text,label,w\none a,x,1\ntwo b,y,-2\n")
    assert "a.csv:3: the `sample_weight` is '-2'" in refusal(
        "check", tmp_path / "a.csv", "--set=tasks.a.sample_weight=w"
    )


@pytest.mark.parametrize("other", [{}, {"dev": "dev.tsv"}, {"test": 50}])
def test_no_task_trains_on_a_text_that_another_has_split_off(tmp_path, other):
    write_texts(tmp_path / "dev.tsv", 10, "dev")
    tasks = {
        "b": {"train": write_texts(tmp_path / "b.tsv", 300), **other},
        "a": {"train": write_texts(tmp_path / "a.tsv", 200), "test": 30},
    }
    corpus = read_corpus(load_config([config_for(tmp_path, tasks)]), lambda *_: None)
    assert len(np.intersect1d(*(task.content for task in corpus.tasks.values()))) == 200
    assert len(np.intersect1d(corpus.hashes(TRAIN), corpus.hashes(DEV, TEST))) == 0
