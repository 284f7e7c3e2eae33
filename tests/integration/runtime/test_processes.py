"""A loaded model in other processes: pickled, spawned and forked."""

import os
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import mtl as package
from mtl.runtime import travel
from mtl.runtime.session import allowed_threads
from support import ROOT

SCRIPT = """
import multiprocessing, os, sys, threading, mtl

def ask(model):
    try:
        return model.predict([("good", "good") if model.pair else "good"])[0]
    except mtl.RunError as error:
        return "spawn" if "spawn" in str(error) else error

def keep_busy(model):
    for number in range(10**9):
        model.predict([f"film{number % 30}"])

if __name__ == "__main__":
    method, *paths = sys.argv[1:]
    models = [mtl.Run(x).model("films") if os.path.isdir(x) else mtl.load(x) for x in paths]
    print(*map(ask, models), flush=True)
    with multiprocessing.get_context(method).Pool(1) as pool:
        print(*pool.map(ask, models), flush=True)
    if method == "fork" and not any(map(os.path.isdir, paths)):
        threading.Thread(target=keep_busy, args=models[:1], daemon=True).start()
        for _ in range(4):  # as a pre-forking server, whose children end in the usual way
            if not os.fork():
                print(*map(ask, models))
                sys.exit()
            assert os.wait()[1] == 0
        os._exit(0)
"""


@pytest.fixture
def paths(mixed_run, tmp_path):
    """For the kernels, an ONNX file, a twin, a graph on TensorFlow, and a run's own model."""
    onnx = package.Run(mixed_run).export("films", tmp_path / "films.onnx")
    old = ROOT / "tests/stored/v1/int8.pb"
    return [mixed_run / "export/films.pb", onnx, mixed_run / "export/match.pb", old, mixed_run]


def answers(tmp_path, method, paths):
    (tmp_path / "script.py").write_text(SCRIPT)
    command = [sys.executable, tmp_path / "script.py", method, *paths]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return [line.split() for line in done.stdout.splitlines()]


def test_every_model_answers_in_a_spawned_process(paths, tmp_path):
    here, there = answers(tmp_path, "spawn", paths)
    assert (there, here[:2]) == (here, ["pos", "pos"])


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_answers_without_tensorflow_and_else_gives_the_remedy(paths, tmp_path):
    assert answers(tmp_path, "fork", paths[:4])[1:] == [["pos", "pos", "same", "spawn"]] * 5
    assert answers(tmp_path, "fork", paths[4:]) == [["pos"], ["spawn"]]


def test_a_pickle_needs_no_file(mixed_run, backbone_runs, tmp_path):
    frozen = backbone_runs["wordpiece"]
    exports = [mixed_run / "export/films.pb", frozen / "export/a.pb"]
    models = [package.load(shutil.copy(path, tmp_path / "m.pb")) for path in exports]
    (tmp_path / "m.pb").unlink()
    for model in [*models, package.Run(frozen).model()]:
        expected = model.predict_proba(["good", "awful"])
        twice = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(model))))
        assert np.array_equal(twice.predict_proba(["good", "awful"]), expected)


def test_a_model_that_arrives_again_is_not_started_again(mixed_run, backbone_runs, monkeypatch):
    monkeypatch.setattr(travel, "MOST_MODELS", 2)
    exports = [*mixed_run.glob("export/[fm]*.pb"), backbone_runs["wordpiece"] / "export/a.pb"]
    first, second, third = (pickle.dumps(package.load(path)) for path in exports)
    arrived = pickle.loads(first), pickle.loads(second)
    assert arrived[0].task != arrived[1].task
    assert pickle.loads(first) is arrived[0]
    assert pickle.loads(third).task == "a"
    assert pickle.loads(first) is arrived[0]
    assert pickle.loads(second) is not arrived[1]


def test_a_worker_takes_only_the_threads_that_its_engine_gives_it(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "7")
    assert allowed_threads() == 7
    monkeypatch.setenv("OMP_NUM_THREADS", "")
    assert 1 <= allowed_threads() <= os.cpu_count()


def test_the_dask_recipe_labels_as_one_process_does(backbone_runs, tmp_path):
    export = backbone_runs["wordpiece"] / "export/a.pb"
    rows = pd.DataFrame({"id": range(60), "text": ["a1 good", "awful a2", "a3 a4 dull"] * 20})
    (tmp_path / "rows").mkdir()
    for part in range(4):
        rows[part::4].to_parquet(tmp_path / f"rows/{part}.parquet", index=False)
    recipe = [sys.executable, ROOT / "docs/score_with_dask.py", export, "rows", "out"]
    subprocess.run(recipe, cwd=tmp_path, check=True, timeout=200)
    found = pd.read_parquet(tmp_path / "out").sort_values("id")
    assert list(found.predicted_label) == package.load(export).predict(rows)
    assert set(found.predicted_label) == {"neg", "pos"}
