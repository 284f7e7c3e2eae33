"""The tiny backbone knows the cue words, so those serve as the labels' names."""

import json
import random
from types import SimpleNamespace

import numpy as np
import pytest

import mtl as package
from backbones import write_model
from mtl.analysis.overview import on_an_overview, overview
from mtl.core.objectives.one_label import OneLabel
from stepping import kept_run
from support import as_json, config_for, mtl, read_csv, refusal, write_csv

NAMES = ["awful", "good", "dull"]
OTHERS = ["great", "poor"]


def rows_of(count, seed=0, names=NAMES):
    chance, rows = random.Random(seed), []
    for number in range(count):
        label = names[number % len(names)]
        words = [label, label, *chance.sample("abcdefghijklmnopqrstuvwxyz", 5)]
        rows.append({"text": " ".join(chance.sample(words, 7)), "label": label})
    return rows


def texts_of(rows):
    return [{"text": row["text"]} for row in rows]


def accuracy(model, rows):
    return np.mean(np.array(model.predict(texts_of(rows))) == [row["label"] for row in rows])


TEST = rows_of(90, seed=1)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """It has a backbone, an inbox, and the `run` that its labels' names have trained."""
    folder = tmp_path_factory.mktemp("names")
    write_csv(folder / "inbox.csv", texts_of(rows_of(150)))
    flags = ["--label-names", ",".join(NAMES), "--backbone", write_model(folder / "model")]
    printed = mtl("train", folder / "inbox.csv", *flags, "--out", folder / "run").stdout
    (folder / "printed.txt").write_text(printed, encoding="utf-8")
    return folder


def test_names_alone_give_the_usual_export(folder, tmp_path):
    model = package.load(folder / "run/export/inbox.pb")
    assert (model.labels, accuracy(model, TEST) > 0.9) == (NAMES, True)
    mtl("export", folder / "run", "--int8", "--out", tmp_path / "m.onnx")
    assert accuracy(package.load(tmp_path / "m.onnx"), TEST) > 0.9
    scores = as_json("evaluate", folder / "run", "--data", write_csv(tmp_path / "a.csv", TEST))
    assert scores["tasks"]["inbox"]["data"]["accuracy"] == accuracy(model, TEST)


def test_the_verdict_has_no_score_but_shares_and_typical_rows(folder):
    found = as_json("evaluate", folder / "run")
    assert (found["tasks"], "score" in found["verdict"]) == ({"inbox": {}}, False)
    found = found["overview"]["inbox"]
    assert found["shares"] == pytest.approx(dict.fromkeys(NAMES, 1 / 3), abs=0.05)
    assert all(name in text for name in NAMES for text in found["typical"][name])
    for page in ("printed.txt", "run/report.html"):
        shown = (folder / page).read_text(encoding="utf-8")
        assert "accuracy is unknown" in shown
        assert found["typical"]["good"][0] in shown


def test_a_description_is_read_and_labels_that_cannot_be_told_apart_are_named(folder, tmp_path):
    task = {"unlabeled": str(folder / "inbox.csv"), "labels": [*NAMES, "7"]}
    task["descriptions"] = {"7": "good"}
    run = kept_run(tmp_path, {"a": task}, backbone=f"hf:{folder / 'model'}")
    assert as_json("evaluate", run)["overview"]["a"]["alike"] == [["good", "7"]]


def test_a_label_attracts_nothing_if_it_gets_no_row_or_none_is_near_its_name():
    output = SimpleNamespace(labels=list("abcde"), objective=OneLabel())
    prob = np.eye(5)[np.arange(100) % 4]
    similarities = np.eye(5)[np.arange(100) % 5] * [0.5, 0.6, 0.5, 0.2, 0.5]
    found = overview(output, OneLabel().answer(prob), [("text",)] * 100, similarities)
    assert (found.idle, found.alike) == (["d", "e"], [])
    *_, unused, far = on_an_overview("a", found)
    assert unused.startswith("Hardly a row gets 'e'.")
    assert far.startswith("No row is worded much like 'd',")


def test_a_run_without_labelled_rows_is_not_said_to_lack_its_records(folder, tmp_path):
    result = mtl(
        "diff", folder / "run", folder / "run", "--data", write_csv(tmp_path / "a.csv", TEST)
    )
    assert "records" not in result.stderr


def test_what_needs_labelled_rows_says_so(folder, tmp_path):
    run, inbox = folder / "run", write_csv(tmp_path / "a.csv", rows_of(60))
    assert "too few labelled rows" in refusal("audit", run)
    assert "only one part" in refusal("export", run, "--parts", "ngrams", "--out", tmp_path / "m")
    assert "no network" in refusal("train", inbox, "--from", run, "--out", tmp_path / "new")
    assert "too few" in refusal("compare", run / "config.yaml", "--out", tmp_path / "compare")
    assert "is finished" in mtl("train", run / "config.yaml", "--out", run).stderr


def test_the_first_sheet_covers_every_label_and_trains_on(folder, tmp_path):
    sheet = tmp_path / "sheet.csv"
    mtl("suggest", folder / "run", folder / "inbox.csv", "-n", 3, "--out", sheet)
    rows = read_csv(sheet)
    assert [row["suggested"] for row in rows] == NAMES
    write_csv(sheet, [row | {"label": row["suggested"]} for row in rows])
    flags = ["--label-names", ",".join(NAMES), "--backbone", f"hf:{folder / 'model'}"]
    flags += ["--set", f"tasks.inbox.test={write_csv(tmp_path / 'checked.csv', TEST)}"]
    printed = mtl("train", folder / "inbox.csv", sheet, *flags, "--out", tmp_path / "run").stdout
    assert "3 labelled rows, which are too few to hold any out" in printed
    assert as_json("evaluate", tmp_path / "run")["verdict"]["score"] > 0.9


def test_it_teaches_a_small_model(folder, tmp_path):
    flags = ["--label-names", ",".join(NAMES), "--set", f"teacher={folder / 'run'}"]
    printed = mtl("train", folder / "inbox.csv", *flags, "--out", tmp_path).stdout
    assert "learnt from its teacher, so its accuracy is unknown" in printed
    model = package.load(tmp_path / "export/inbox.pb")
    assert ("backbone" in model.meta, accuracy(model, TEST) > 0.9) == (False, True)


def test_each_output_of_a_table_and_several_labels_a_row(folder, tmp_path):
    def table(count, seed):
        pairs = zip(rows_of(count, seed), rows_of(count, seed + 9, OTHERS), strict=True)
        return [
            {"title": a["text"], "body": b["text"], "kind": a["label"], "tags": b["label"]}
            for a, b in pairs
        ]

    inbox = [{key: row[key] for key in ("title", "body")} for row in table(150, 0)]
    task = {
        "unlabeled": write_csv(tmp_path / "a.csv", inbox),
        "test": write_csv(tmp_path / "checked.csv", table(60, 1)),
        "text": ["title", "body"],
        "outputs": {"kind": {"labels": NAMES}, "tags": {"labels": OTHERS, "multi_label": "all"}},
    }
    config = config_for(tmp_path, {"a": task}, backbone=f"hf:{folder / 'model'}")
    mtl("train", config, "--out", tmp_path / "run")
    assert (
        as_json("evaluate", tmp_path / "run")["tasks"]["a"]["test"]["all_right"] > 0.6
    )  # chance: 1 in 6
    line = mtl("predict", tmp_path / "run/export/a.pb", stdin="dull dull a\tpoor poor b\n").stdout
    outputs = json.loads(line)["outputs"]
    assert (outputs["kind"]["label"], outputs["tags"]["labels"]) == ("dull", ["poor"])
    assert (
        len(mtl("suggest", tmp_path / "run", tmp_path / "a.csv", "-n", 9).stdout.splitlines()) == 9
    )


@pytest.mark.parametrize("multi_label", ["error", "all"])
def test_a_label_without_rows_stands_beside_labels_with_some(folder, tmp_path, multi_label):
    train = write_csv(tmp_path / "a.csv", rows_of(60, names=NAMES[:2]))
    task = {"train": train, "labels": NAMES, "multi_label": multi_label}
    settings = {"backbone": f"hf:{folder / 'model'}", "train": {"max_steps": 20}}
    printed = mtl("train", config_for(tmp_path, {"a": task}, **settings), "--out", tmp_path / "run")
    assert "No training row has 'dull'" in printed.stdout
    mtl("export", tmp_path / "run", "--parts", "backbone", "--out", tmp_path / "m.onnx")
    prob = package.load(tmp_path / "m.onnx").predict_proba(texts_of(TEST))
    right = prob.argmax(1) == np.arange(90) % 3
    assert (right[2::3].mean() > 0.6, right.mean() > 0.8) == (True, True)


def test_names_and_the_pool_join_a_run_with_few_rows_unless_turned_off(folder, tmp_path):
    task = {
        "train": write_csv(tmp_path / "a.csv", rows_of(30)),
        "unlabeled": str(folder / "inbox.csv"),
    }

    def mix(name, model, train):
        settings = {"backbone": f"hf:{folder / 'model'}", "model": model}
        run = kept_run(tmp_path, {"a": task}, name, train={"max_steps": 5} | train, **settings)
        log = (run / "train.log").read_text(encoding="utf-8")
        return "the labels' names" in log, "self-trained" in log

    assert mix("both", {}, {}) == (True, True)
    assert mix("neither", {"names": False}, {"self_training": 0}) == (False, False)


def test_the_estimator_learns_from_one_row_a_label(folder):
    rows = rows_of(3)
    fitted = package.MultiTaskClassifier(backbone=f"hf:{folder / 'model'}")
    fitted.fit([row["text"] for row in rows], [row["label"] for row in rows])
    assert fitted.score([row["text"] for row in TEST], [row["label"] for row in TEST]) > 0.9
