"""Training for a task that has no labels."""

import random

import numpy as np
import pytest

import mtl as package
from backbones import write_model
from mtl.core.objectives.multi_label import MultiLabel
from mtl.core.objectives.one_label import OneLabel
from mtl.data.records.store import Records
from mtl.model.kept import KeptModel
from mtl.model.trained import TrainedModel
from mtl.selection.self_training import surest
from stepping import kept_run, plan_for, records_for, step_once, stepper_for
from support import CUES, as_json, config_for, mtl, refusal, write_pairs, write_texts, write_tickets

OWN_CUES = ("yuck", "zippy")
SHORT = {"max_steps": 40}


def write_inbox(path, rows=200):
    """Each text has a cue that only this task has, beside one of the labelled task's."""
    chance = random.Random(0)
    words = ([f"mail{chance.randrange(30)}", OWN_CUES[n % 4 > 0]] for n in range(rows))
    texts = (x + [chance.choice(CUES[n % 4 > 0])] * 2 for n, x in enumerate(words))
    path.write_text("".join(" ".join(text) + "\n" for text in texts))
    return str(path)


@pytest.fixture
def tasks(tmp_path):
    general = {"train": write_texts(tmp_path / "general.tsv", 200)}
    return {"general": general, "inbox": {"unlabeled": write_inbox(tmp_path / "inbox.txt")}}


def test_a_file_without_labels_gets_an_export_and_an_honest_verdict(tmp_path, tasks):
    files, run = [tmp_path / "general.tsv", tmp_path / "inbox.txt"], tmp_path / "run"
    command = "train", *files, "--target", "inbox", "--out", run, "--set", "train.max_steps=40"
    printed = mtl(*command).stdout
    assert "accuracy on it is unknown" in printed
    assert "75% 'pos' (50%), 25% 'neg' (50%)" in printed
    assert package.load(run / "export/inbox.pb").predict(["awful", "great"]) == ["neg", "pos"]
    results = as_json("evaluate", run)
    assert (results["tasks"]["inbox"], "score" in results["verdict"]) == ({}, False)
    assert results["shares"] == {"inbox": {"neg": 0.25, "pos": 0.75}}
    assert "Give --data" in mtl("evaluate", run, "--task", "inbox").stdout
    page = (run / "report.html").read_text(encoding="utf-8")
    assert "accuracy on it is unknown" in page
    assert "<code>mtl evaluate --data</code>" in page
    assert "is finished" in mtl(*command).stderr
    assert "has no labels" in refusal("audit", run)
    assert len(package.Run(run).suggest(files[1], n=5)) == 5
    assert "no labels to compare by" in refusal("compare", *command[1:5], "--out", tmp_path / "c")


def test_self_training_is_off_unless_it_is_asked_for(tmp_path, tasks):
    plan = plan_for(tmp_path, tasks, target="inbox", backbone=write_model(tmp_path / "m"))
    assert plan.config.train.self_training == 0


def test_self_training_learns_its_own_words_and_no_test_label_changes_the_model(tmp_path, tasks):
    def trained(name, labels, rounds):
        tasks["inbox"]["test"] = write_texts(tmp_path / "test.tsv", 20, "mail", labels=labels)
        train = SHORT | {"self_training": rounds}
        run = kept_run(tmp_path, tasks, name, target="inbox", train=train)
        kept = KeptModel.load(run / "kept/inbox.accuracy.npz")
        yuck, zippy = TrainedModel(kept.only("ngrams")).predict_proba(OWN_CUES)[:, 1]
        return as_json("evaluate", run)["tasks"]["inbox"]["test"]["accuracy"], zippy - yuck, kept

    right, learnt, first = trained("a", ("neg", "pos"), 2)
    wrong, _, second = trained("b", ("pos", "neg"), 2)
    assert right == pytest.approx(1 - wrong)
    np.testing.assert_equal(first.stored()[1], second.stored()[1])
    from_characters = trained("c", ("neg", "pos"), 0)[1]  # "zippy" ends as "lovely" does
    assert learnt > abs(from_characters) + 0.3


def test_it_trains_on_all_its_sources_rows_under_its_own_order_of_labels(tmp_path, tasks):
    tasks["other"] = {"train": write_texts(tmp_path / "other.tsv", 100, "o"), "test": 20}
    tasks["inbox"]["labels"] = ["pos", "neg"]
    records = records_for(tmp_path, tasks)
    for split in ("train", "dev"):
        rows = {
            task: {
                (x, records.tasks[task].labels[label])
                for x, label in zip(
                    records.texts(task, split), records.rows(task, split).labels, strict=True
                )
            }
            for task in tasks
        }
        assert rows["inbox"] == rows["general"] | rows["other"]
    assert list(records.tasks["inbox"].shards) == ["train", "dev", "unlabeled"]


def test_the_discriminator_takes_only_its_unlabeled_rows_for_its_own(tmp_path, tasks):
    (tmp_path / "inbox.txt").write_text("the same text\n" * 50)
    stepper = stepper_for(tmp_path, tasks, model={"word_dropout": 0})
    changes, _, feed = step_once(stepper, "inbox")
    remembered = changes["discriminator/memory"][1]
    assert feed.row_weights.tolist() == [1 / 16] * 16 + [0] * 16
    assert remembered.any()
    np.testing.assert_allclose(remembered, np.tile(remembered[0], (32, 1)), atol=1e-5)


def test_equal_digits_that_mean_different_things_are_not_merged(tmp_path, tasks):
    for name, labels in (("general", "01"), ("other", "10")):
        tasks[name] = {"train": write_texts(tmp_path / f"{name}.tsv", 200, name, labels=labels)}
    config = config_for(tmp_path, tasks)
    assert "tasks.inbox.labels_from" in refusal("train", config, "--out", tmp_path / "run")


def test_pairs_and_several_labels_on_a_backbone_and_without_a_target(tmp_path):
    texts = [text for text, _ in write_tickets(tmp_path / "heap.jsonl", 60, seed=1)]
    (tmp_path / "heap.txt").write_text("\n".join(texts))
    write_tickets(tmp_path / "tickets.jsonl", 200)
    tasks = {
        "tickets": {"train": "tickets.jsonl", "multi_label": "all"},
        "match": {"train": write_pairs(tmp_path / "match.tsv", 200)},
        "heap": {"unlabeled": "heap.txt", "test": "heap.jsonl", "labels_from": "tickets"},
        "asked": {"unlabeled": write_pairs(tmp_path / "asked.tsv", 60, 1), "labels_from": "match"},
    }
    backbone = write_model(tmp_path / "model")
    run = kept_run(tmp_path, tasks, backbone=backbone, train={"max_steps": 20})
    results = as_json("evaluate", run)
    assert results["tasks"]["heap"]["test"]["micro_f1"] > 0.9
    assert results["shares"]["asked"] == pytest.approx({"same": 0.5, "other": 0.5}, abs=0.1)
    assert Records(run / "records").tasks["asked"].pair


def test_the_surer_half_of_each_answer_becomes_a_target():
    first = np.array([0.9, 0.8, 0.7, 0.6, 0.45, 0.3])
    assert surest(OneLabel(), np.stack([first, 1 - first], 1)).tolist() == [0, 0, -1, -1, -1, 1]
    assert surest(MultiLabel(), first[:, None])[:, 0].tolist() == [1, 1, -1, -1, -1, 0]
