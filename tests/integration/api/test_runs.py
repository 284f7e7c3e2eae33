import json
import logging
import shutil
import subprocess
import sys

import pandas as pd
import pytest

import mtl
from support import DATA, SMALL, as_json, contents, write_pairs, write_texts

QUICK = SMALL | {"train": SMALL["train"] | {"max_steps": 60}}


def frame_of(tmp_path, write=write_texts, rows=120):
    return pd.read_csv(write(tmp_path / "rows.tsv", rows), sep="\t")


def test_the_public_names():
    assert sorted(dir(mtl)) == sorted(mtl.__all__)
    assert {name: callable(getattr(mtl, name)) for name in dir(mtl)} == {
        "InputError": True,
        "Model": True,
        "MultiTaskClassifier": True,
        "MultiTaskRegressor": True,
        "Run": True,
        "RunError": True,
        "__version__": False,
        "compare": True,
        "diff": True,
        "load": True,
        "train": True,
    }


def test_paths_lists_and_frames_train_the_same_model(tmp_path):
    frame, answers = frame_of(tmp_path), []
    forms = {
        "path": tmp_path / "rows.tsv",
        "frame": frame,
        "tuples": list(zip(frame.text, frame.label, strict=True)),
        "dicts": frame.to_dict("records"),
        "columns": frame.to_dict("list"),
    }
    for name, rows in forms.items():
        run = mtl.train({"tasks": {"a": {"train": rows}}, **QUICK}, tmp_path / name, verbose=False)
        answers.append(mtl.load(run.path / "export/a.pb").predict_proba(["good", "dull"]).tolist())
    assert answers == answers[:1] * 5
    assert answers[0][0][1] > 0.8 > 0.2 > answers[0][1][1]


def test_a_run_evaluates_exports_resumes_and_moves(tmp_path, capsys):
    pairs = frame_of(tmp_path, write_pairs).rename(columns={"text": "q", "text_b": "c"})
    tasks = {
        "a": {"train": frame_of(tmp_path), "test": 20, "unlabeled": ["good thing", "x.y"]},
        "match": {"train": pairs, "text": "q", "text_b": "c"},
    }
    run = mtl.train({"tasks": tasks, **QUICK}, out=tmp_path / "run", settings={"seed": 3})
    assert "2 unlabeled" in capsys.readouterr().err
    assert (run.tasks, run.report.exists()) == (["a", "match"], True)
    assert run.evaluate() == as_json("evaluate", run.path)
    assert run.evaluate("match", pairs)["tasks"]["match"]["data"]["accuracy"] > 0.9

    model = mtl.load(run.export("match", tmp_path / "match.pb"))
    assert model.meta["origin"]["seed"] == 3
    by_name = model.predict_proba(pairs[["label", "c", "q"]])
    assert (by_name == model.predict_proba(list(zip(pairs.q, pairs.c, strict=True)))).all()
    assert run.model("match").predict_proba(pairs) == pytest.approx(by_name, abs=1e-5)

    before = contents(run.path)
    mtl.train({"tasks": tasks, **QUICK}, out=tmp_path / "run", settings={"seed": 3})
    tasks["a"]["train"] = tasks["a"]["train"][1:]
    with pytest.raises(mtl.InputError, match=r"tasks\.a\.train \(other content\)"):
        mtl.train({"tasks": tasks, **QUICK}, out=tmp_path / "run", settings={"seed": 3})
    assert contents(run.path) == before

    shutil.move(run.path, tmp_path / "moved")
    longer = {"train.max_steps": 70}
    mtl.train(tmp_path / "moved/config.yaml", tmp_path / "moved", settings=longer)
    assert "Resuming from step 60" in capsys.readouterr().err
    mtl.train({"tasks": tasks, **QUICK}, out=tmp_path / "moved", overwrite=True)
    assert len(list((tmp_path / "moved/inputs").iterdir())) == 3
    assert mtl.Run(tmp_path / "moved").model("a").predict(["lovely"]) == ["pos"]


def test_a_dataset_gives_its_label_names(tmp_path):
    datasets = pytest.importorskip("datasets")
    rows = datasets.Dataset.from_pandas(frame_of(tmp_path)).class_encode_column("label")
    assert rows[0]["label"] == 0
    run = mtl.train({"tasks": {"a": {"train": rows}}, **QUICK}, tmp_path / "run", verbose=False)
    assert run.model().predict(rows)[:2] == run.model().predict(rows["text"])[:2] == ["neg", "pos"]
    with pytest.raises(mtl.InputError, match="the splits 'train', 'test'"):
        run.evaluate(data=rows.train_test_split(10))


def test_data_files_train_quietly_and_log_to_the_programs_handlers(tmp_path, capsys, caplog):
    settings = {"vectors.source": "random", "train.max_steps": 9}
    files = [DATA / "products.csv", str(DATA / "restaurants.tsv")]
    with caplog.at_level(logging.INFO):
        run = mtl.train(files, tmp_path / "r", target="products", settings=settings, verbose=False)
    assert capsys.readouterr() == ("", "")
    assert "Phase joint" in caplog.text
    assert "policy" not in caplog.text
    assert run.model().task == "products"


def test_compare_takes_rows_and_reports(tmp_path):
    tasks = {name: {"train": frame_of(tmp_path), "test": 20} for name in "ab"}
    config = {"tasks": tasks, **SMALL, "train": {"max_steps": 4}}
    summary = mtl.compare(config, tmp_path / "out", seeds=1, verbose=False)
    assert summary["mean"]["variants"]["tfidf"]["mean"] == 1
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    places = [summary["mean"]["sentence"], "Each task, as configured", "Learning curves", "Config"]
    assert [page.index(part) for part in places] == sorted(map(page.index, places))


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ({"train": ["good", "bad"]}, "good: "),
        ({"train": [("a", "b", "c", "d")]}, r"Row 1 .* Give \(text, label\)"),
        ({"train": [{"text": "good"}, {"text": "bad"}]}, r"^tasks\.a\.train"),
        ({"train": {"text": ["a", "b"], "label": ["x"]}}, "differ in length"),
        ({"train": pd.DataFrame({"text": [], "label": []})}, r"^tasks\.a\.train"),
        ({"train": [("good", "pos"), ("bad", "neg")], "lable": "y"}, "Did you mean"),
        ([("good", "pos")], "is a dict"),
    ],
)
def test_bad_rows_are_refused_and_leave_nothing(task, message, tmp_path):
    with pytest.raises(mtl.InputError, match=message):
        mtl.train({"tasks": {"a": task}}, tmp_path / "run", verbose=False)
    assert list(tmp_path.iterdir()) == []


def test_importing_changes_no_global_setting_and_fitting_only_the_documented_one():
    script = """
import json, logging, os, random, signal, warnings
import numpy as np, sklearn.svm, tensorflow as tf, threadpoolctl

def state():
    root, own = logging.getLogger(), logging.getLogger("mtl")
    return {
        "logging": [root.level, root.handlers, own.level, own.handlers, own.propagate],
        "tensorflow's log": tf.get_logger().level,
        "seeds": [hash(random.getstate()), *map(np.sum, np.random.get_state()[1:3])],
        "environment": dict(os.environ),
        "threads": [
            tf.config.threading.get_intra_op_parallelism_threads(),
            {pool["num_threads"] for pool in threadpoolctl.threadpool_info()},
        ],
        "ops side by side": tf.config.threading.get_inter_op_parallelism_threads(),
        "signals": [signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)],
    }

def changed():
    return [name for name, value in state().items() if repr(value) != before[name]]

before = {name: repr(value) for name, value in state().items()}
from mtl import *
imported = changed()
texts = [f"{word} {n}" for n in range(9) for word in ("good", "bad")]
MultiTaskClassifier(max_steps=2, verbose=True).fit(texts, [1, 0] * 9).predict(texts)
print(json.dumps([imported, changed()]))
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert json.loads(result.stdout or "null") == [[], ["ops side by side"]], result.stderr


def test_gaps_odd_names_and_sections(tmp_path, caplog):
    frame = frame_of(tmp_path).assign(features="x")
    labels = (frame.label == "pos").astype(float).mask(frame.index < 1)
    tasks = {
        "test": {"train": frame.assign(label=labels)},
        "b": {"train": [("good", pd.NA), *zip(frame.text, frame.label, strict=True)]},
    }
    settings = {"train": {"patience": 9}}
    run = mtl.train({"tasks": tasks, **QUICK}, tmp_path / "run", settings=settings, verbose=False)
    assert isinstance(tasks["test"]["train"], pd.DataFrame)
    assert (run.model("test").labels, run.model("b").labels) == (["0", "1"], ["neg", "pos"])
    assert "tasks.b.train" in caplog.text
    assert str(tmp_path) not in caplog.text + run.report.read_text(encoding="utf-8")
    assert "max_steps: 60" in (run.path / "config.yaml").read_text(encoding="utf-8")

    model = run.model("b")
    assert len(model.predict(frame)) == len(model.predict(pd.DataFrame({"x": frame.text}))) == 120
    for bad in (pd.DataFrame({"id": [1]}), pd.DataFrame({"text": [None]}), pd.Series([pd.NA])):
        with pytest.raises(mtl.InputError, match="takes a string"):
            model.predict(bad)
    with pytest.raises(mtl.InputError, match="`data=`"):
        run.evaluate(frame)
    with pytest.raises(mtl.InputError, match="is a file"):
        mtl.train({"tasks": tasks}, tmp_path / "rows.tsv")


def test_a_run_is_safe_from_those_that_build_on_it(tmp_path, caplog):
    config = {"tasks": {name: {"train": frame_of(tmp_path)} for name in "ab"}, **QUICK}
    first = mtl.train(config, tmp_path / "first", verbose=False)
    for settings in ({"start_from": first}, {"teacher": first.path / "export/a.pb"}):
        with pytest.raises(mtl.InputError, match="which this run would replace"):
            mtl.train(config, first, settings=settings, overwrite=True)

    settings = {"teacher": first.path / "export/a.pb"}
    mtl.train(
        first.path / "config.yaml", tmp_path / "b", target="b", settings=settings, verbose=False
    )
    assert "teaches 'a', and not the target 'b'" in caplog.text
    shutil.rmtree(first.path / "inputs")
    for name in ("history.jsonl", "report.html"):
        (tmp_path / "b" / name).unlink()
    run = mtl.train(tmp_path / "b/config.yaml", tmp_path / "b", verbose=False)
    assert "The report could not be written" in caplog.text
    assert run.model().predict(["good"]) == ["pos"]


def test_a_message_names_the_argument_and_not_the_flag(mixed_run, tmp_path):
    with pytest.raises(mtl.InputError, match="Choose a task with `task`"):
        mtl.Run(mixed_run).model()
    with pytest.raises(mtl.InputError, match=r"another `out`, or train with `overwrite`"):
        mtl.train(mixed_run / "config.yaml", mixed_run, settings={"seed": 9}, verbose=False)
