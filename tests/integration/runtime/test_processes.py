"""A loaded model in other processes: pickled, spawned and forked."""

import os
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest

import mtl as package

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
    """For the kernels, onnxruntime, a graph on TensorFlow, and a run's own model."""
    onnx = package.Run(mixed_run).export("films", tmp_path / "films.onnx")
    return [mixed_run / "export/films.pb", onnx, mixed_run / "export/match.pb", mixed_run]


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
    assert answers(tmp_path, "fork", paths[:3])[1:] == [["pos", "pos", "spawn"]] * 5
    assert answers(tmp_path, "fork", paths[3:]) == [["pos"], ["spawn"]]


def test_a_pickle_needs_no_file(mixed_run, backbone_runs, tmp_path):
    frozen = backbone_runs["wordpiece"]
    exports = [mixed_run / "export/films.pb", frozen / "export/a.pb"]
    models = [package.load(shutil.copy(path, tmp_path / "m.pb")) for path in exports]
    (tmp_path / "m.pb").unlink()
    for model in [*models, package.Run(frozen).model()]:
        expected = model.predict_proba(["good", "awful"])
        twice = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(model))))
        assert np.array_equal(twice.predict_proba(["good", "awful"]), expected)
