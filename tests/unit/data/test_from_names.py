import pytest

from backbones import write_model
from mtl.config.load import load_config
from mtl.data.corpus import read_corpus
from mtl.data.label_names import read_label_names
from mtl.data.unlabeled import with_unlabeled_target
from mtl.errors import InputError
from support import as_json, config_for, sentences, write_csv

NAMES = ["billing", "delivery", "fault"]
DESCRIBED = {"billing": "money, fees", "fault": ""}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", 'name,description\nbilling,"money, fees"\nfault,\n'),
        ("a.csv", "\ufeffDescription;Label\r\nmoney, fees;billing\r\n;fault\r\n\r\n"),
        ("a.csv", 'id,category,description\n1,billing,"money, fees"\n2,fault,\n'),
        ("a.csv", 'billing,"money, fees"\nfault,\n'),
        ("a.csv", 'code,text\nbilling,"money, fees"\nfault,\n'),
        ("a.csv", 'Our queues,\n\nname,description\nbilling,"money,\xa0fees"\nfault,\n'),
        ("a.txt", "billing: money, fees\nfault\n"),
        ("a.tsv", "billing\tmoney, fees\nfault\n"),
        ("a.jsonl", '{"name": "billing", "description": "money, fees"}\n{"name": "fault"}\n'),
    ],
)
def test_a_table_gives_names_and_descriptions(tmp_path, name, content):
    (tmp_path / name).write_text(content, encoding="utf-8", newline="")
    assert read_label_names(str(tmp_path / name)) == DESCRIBED


@pytest.mark.parametrize("content", ["id,label\n1,queue\n2,bug\n", "queue,bug\n"])
def test_a_table_of_only_names(tmp_path, content):
    (tmp_path / "a.csv").write_text(content)
    assert read_label_names(str(tmp_path / "a.csv")) == {"queue": "", "bug": ""}


def test_a_mistyped_label_column_is_not_taken_for_none(tmp_path):
    with pytest.raises(InputError, match="lable"):
        corpus_of(tmp_path, {"train": inbox(tmp_path / "a.csv", 60), "label": "lable"})


def test_a_list_gives_names(tmp_path):
    (tmp_path / "a.txt").write_text("billing\nlate, lost\n")
    expected = {"billing": "", "late, lost": ""}
    assert read_label_names('billing, "late, lost",') == expected
    assert read_label_names(str(tmp_path / "a.txt")) == expected


@pytest.mark.parametrize(
    ("given", "message"),
    [("billing", "at least two"), ("a,b,A", "'A' stands twice"), ("none.csv", "no such file")],
)
def test_names_that_cannot_be_used(given, message):
    with pytest.raises(InputError, match=message):
        read_label_names(given)


def inbox(path, labelled=0, column="label", rows=60):
    table = [
        {"text": text, "channel": "ab"[n % 2], column: NAMES[n % 3] if n < labelled else ""}
        for n, text in enumerate(sentences(rows))
    ]
    return write_csv(path, table)


def corpus_of(folder, task, backbone="auto", **settings):
    path = config_for(folder, {"a": {"labels": NAMES} | task}, backbone=backbone, **settings)
    return read_corpus(with_unlabeled_target(load_config([path])), lambda *_: None).tasks["a"]


@pytest.mark.parametrize(
    ("labelled", "sizes"),
    [
        (0, [0, 0, 0, 60]),
        (1, [1, 0, 0, 60]),
        (6, [6, 0, 0, 60]),
        (30, [24, 6, 0, 60]),
        (60, [48, 12, 0, 0]),
    ],
)
def test_rows_without_a_label_are_the_pool(tmp_path, labelled, sizes):
    column = "kind" if labelled < 60 else "label"  # the names tell it from `channel`
    task = corpus_of(tmp_path, {"train": inbox(tmp_path / "a.csv", labelled, column)})
    assert [(task.split == split).sum() for split in range(4)] == sizes


def test_a_label_column_with_other_labels_is_not_taken_for_none(tmp_path):
    rows = [{"text": text, "label": n % 2} for n, text in enumerate(sentences(30))]
    with pytest.raises(InputError, match="the label '0' is not in"):
        corpus_of(tmp_path, {"train": write_csv(tmp_path / "a.csv", rows)})


def test_the_files_beside_label_names_are_one_task(tmp_path):
    files = inbox(tmp_path / "inbox.csv"), inbox(tmp_path / "sheet.csv", 9, rows=9)
    flags = ["--label-names", ",".join(NAMES), "--backbone", write_model(tmp_path / "model")]
    found = as_json("check", *files, *flags)
    assert "reads its labels as 'billing', 'delivery', 'fault'" in found["hints"][-1]
    (task,) = found["tasks"].values()
    assert (task["train"]["examples"], task["unlabeled"]["examples"]) == (9, 60)


@pytest.mark.parametrize(
    ("task", "settings", "message"),
    [
        ({}, {"backbone": None}, "needs a backbone: train with --backbone auto"),
        ({"labels": ["1", "2"]}, {}, "no names that say what they mean"),
        ({"text": "text", "text_b": "channel"}, {}, "how two texts relate"),
        ({}, {"train": {"backbone_layers": 1}}, "to train a network on"),
        ({"descriptions": {"falt": "broken"}}, {}, "names 'falt'"),
    ],
)
def test_what_names_cannot_do_is_refused(tmp_path, task, settings, message):
    with pytest.raises(InputError, match=message):
        corpus_of(tmp_path, {"train": inbox(tmp_path / "a.csv")} | task, **settings)
