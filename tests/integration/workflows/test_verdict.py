"""Scores that can be believed."""

import json
import random
import re
import shlex

import numpy as np
import pytest

import mtl as package
from mtl.config.load import load_config
from samples import delimited
from support import CUES, as_json, config_for, mtl, sentences, with_copies, write_texts

QUICK = {"max_epochs": 1, "probe": False}


def trained(folder, tasks, name="run", **settings):
    settings["train"] = QUICK | settings.get("train", {})
    printed = mtl("train", config_for(folder, tasks, **settings), "--out", folder / name).stdout
    return as_json("evaluate", folder / name), printed


@pytest.mark.parametrize("where", ["one task", "other groups", "another task"])
def test_near_copies_with_random_labels_teach_nothing(tmp_path, where):
    rows = with_copies(sentences(120))
    tasks = {"a": {"train": "a.csv", "group": "who" if where == "other groups" else None}}
    if where == "another task":
        (tmp_path / "b.csv").write_text(delimited(rows[1::3] + rows[2::3]))
        rows, tasks["b"] = rows[::3], {"train": "b.csv"}
    named = [(text, label, f"c{n % 41}") for n, (text, label) in enumerate(rows)]
    (tmp_path / "a.csv").write_text(delimited(named, ("text", "label", "who")))
    results, printed = trained(tmp_path, tasks, target="a")
    assert max(results["verdict"]["score"], results["verdict"]["baseline"]) < 0.7
    assert "do not show that the model is of use" in printed


def test_near_copies_of_training_rows_count_as_seen(tmp_path):
    rows = with_copies(sentences(90))
    (tmp_path / "a.csv").write_text(delimited(rows[:180:3]))
    (tmp_path / "new.csv").write_text(delimited(rows[1::3]))
    results, printed = trained(tmp_path, {"a": {"train": "a.csv", "test": "new.csv"}})
    assert results["verdict"]["leaked"] == 60
    assert "On the other 30 it is" in printed
    run, data = tmp_path / "run", ["--data", tmp_path / "new.csv"]
    for model in (run, run / "export/a.pb"):
        found = as_json("evaluate", model, *data)["tasks"]["a"]
        assert (found["data"]["trained_on"], found["unseen"]["examples"]) == (60, 30)
    assert as_json("diff", run, run, *data)["trained_on"] == 60


def write_customers(path, first, count):
    """Each has 20 rows with one cue. Every fourth customer means the opposite by it."""
    texts, rows = iter(sentences(20 * count, seed=first)), []
    for customer in range(first, first + count):
        label = "xy"[(customer + (customer % 8 > 5)) % 2]
        cue = CUES[customer % 2][0]
        rows += [(f"{next(texts)} {cue} {cue}", label, f"c{customer}") for _ in range(20)]
    path.write_text(delimited(rows, ("text", "label", "who")))
    path.with_suffix(".tsv").write_text(delimited([row[:2] for row in rows], delimiter="\t"))


def test_every_interval_goes_by_the_groups(tmp_path):
    write_customers(tmp_path / "a.csv", 0, 16)
    write_customers(tmp_path / "new.csv", 16, 8)
    task = {"train": "a.csv", "group": "who", "test": "new.csv"}
    verdict = trained(tmp_path, {"a": task})[0]["verdict"]
    assert verdict["score"] == pytest.approx(0.75, abs=0.02)
    assert verdict["interval"][0] < 0.5  # 160 rows apart would give 0.68

    def lowest(*command):
        found = as_json("evaluate", *command, "--precision", 0.5)["tasks"]["a"]
        return list(found.values())[-1]["at_precision"]["interval"][0]

    moved = package.Run(tmp_path / "run").export("a", tmp_path / "a.pb")
    assert lowest(tmp_path / "run") < 0.5
    assert lowest(moved, "--data", tmp_path / "new.csv") < 0.5
    assert lowest(moved, "--data", tmp_path / "new.tsv") > 0.65

    opposite = (tmp_path / "a.csv").read_text().replace(",x,", ",z,").replace(",y,", ",x,")
    (tmp_path / "a.csv").write_text(opposite.replace(",z,", ",y,"))
    trained(tmp_path, {"a": task}, "opposite")
    both = "diff", tmp_path / "opposite", moved, "--data"
    verdicts = [as_json(*both, tmp_path / name)["verdict"] for name in ("new.csv", "new.tsv")]
    assert verdicts == ["no difference", "better"]

    config = config_for(tmp_path, {"a": task}, train=QUICK)
    found = as_json("compare", config, "--out", tmp_path / "compare", "--seeds", 1)
    assert np.ptp(found["tasks"]["a"]["variants"]["majority"]["interval"]) > 0.8  # else 0.3


def test_choosing_every_label_is_no_merit(tmp_path):
    chance = random.Random(0)
    rows = [{"text": x, "labels": chance.sample("abcd", 2)} for x in sentences(200)]
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    results, printed = trained(tmp_path, {"a": {"train": "a.jsonl", "multi_label": "all"}})
    assert results["verdict"]["majority"] == pytest.approx(2 / 3)
    assert "always answering every label gets 66.7%, so they do not show" in printed
    assert "ahead" not in printed


def write_uneven(path, rows, seed):
    """A cue makes the rare label 60% likely, and without one it is 10% likely."""
    chance, found = random.Random(seed), []
    for text in sentences(rows, seed=seed, words=3):
        cued = chance.random() < 0.15
        rare = chance.random() < (0.6 if cued else 0.1)
        found.append((f"{'awful' if cued else 'fine'} {text}", "rare" if rare else "usual"))
    path.write_text(delimited(found))
    return found


@pytest.mark.parametrize("weights", ["auto", "balanced"])
def test_class_weights_leave_the_probabilities_true(tmp_path, weights):
    write_uneven(tmp_path / "a.csv", 1000, seed=0)
    texts = [text for text, _ in write_uneven(tmp_path / "new.csv", 2000, seed=1)]
    task = {"train": "a.csv", "test": "new.csv", "class_weights": weights}
    results, _ = trained(tmp_path, {"a": task})
    assert results["tasks"]["a"]["test"]["ece"] < 0.06
    run = package.Run(tmp_path / "run")
    exports = [
        tmp_path / "run/export/a.pb",
        run.export("a", tmp_path / "a.onnx"),
        run.export("a", tmp_path / "ngrams.pb", parts="ngrams"),
    ]
    for model in map(package.load, exports):
        rare = model.predict_proba(texts)[:, 0]
        chosen, cued = np.array(model.predict(texts)) == "rare", np.char.startswith(texts, "awful")
        assert np.array_equal(chosen, rare > 0.5)
        assert chosen[cued].mean() > 0.9
        assert rare[~chosen].mean() == pytest.approx(0.1, abs=0.035)
        assert rare[cued].mean() == pytest.approx(0.6, abs=0.1)


def test_the_verdict_knows_the_rows_of_a_sheet(tmp_path):
    write_texts(tmp_path / "random.tsv", 60)
    hard = [(text, "pos", ("neg", "pos")[n % 2]) for n, text in enumerate(sentences(40))]
    (tmp_path / "sheet.csv").write_text(delimited(hard, ("text", "suggested", "label")))
    results, printed = trained(tmp_path, {"a": {"train": ["random.tsv", "sheet.csv"]}})
    assert results["verdict"]["suggested"] == 40
    assert "picked 40 of those rows for being the hardest" in printed
    assert "On the other 60 it is" in printed
    assert "optimistic" not in printed.lower()


@pytest.mark.parametrize("files", [1, 2])
def test_two_columns_of_a_table_get_no_label_map(tmp_path, files):
    chance, rows = random.Random(0), []
    for n, text in enumerate(sentences(300, words=4)):
        priority = ("low", "high")[n % 2 if chance.random() < 0.75 else 1 - n % 2]
        cues = f"{CUES[n % 2][0]} {priority[::-1]}"
        rows.append((f"{text} {cues}", ("billing", "outage")[n % 2], priority))
    for name in ("a.csv", "b.csv"):
        (tmp_path / name).write_text(delimited(rows, ("text", "queue", "priority")))
    tasks = {"queue": {"train": "a.csv", "label": "queue"}}
    tasks["priority"] = {"train": "ab"[files - 1] + ".csv", "label": "priority"}
    assert "label_map=" not in trained(tmp_path, tasks, target="queue")[1]


@pytest.mark.parametrize("columns", [{"label": "kind"}, {"outputs": ["kind", "mood"]}])
def test_the_flags_offered_for_a_rare_label_can_be_pasted(tmp_path, columns):
    rows = [
        (text, "usual" if n % 8 else "rare", "ab"[n % 3 == 0])
        for n, text in enumerate(sentences(300))
    ]
    (tmp_path / "a.csv").write_text(delimited(rows, ("text", "kind", "mood")))
    task = {"train": "a.csv", "class_weights": None} | columns
    config = config_for(tmp_path, {"a": task}, train=QUICK | {"metric": "accuracy"})
    mtl("train", config, "--out", tmp_path / "run")
    offered = re.search(
        r'train a new run with: ([^"]+)', json.dumps(as_json("evaluate", tmp_path / "run"))
    )
    pasted = shlex.split(offered[1])
    mtl("train", config, "--out", tmp_path / "next", *pasted)
    used = load_config([tmp_path / "next/config.yaml"])
    assert next(iter(used.tasks["a"].each_output().values())).class_weights == "balanced"
    assert used.train.metric == "macro_f1"
