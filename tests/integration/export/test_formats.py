"""One contract over every export format, and the clients that do without mtl."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from mtl import errors
from mtl.backend import tf
from mtl.runtime.load import load
from support import ROOT, config_for, mtl, refusal, write_pairs, write_texts


def exported(run, task, path, *options):
    """Also returns the test vectors' rows and probabilities."""
    vectors = path.with_name("vectors.json")
    options = "--test-vectors", vectors, "--overwrite", *options
    result = mtl("export", run, "--task", task, "--out", path, *options)
    cases = json.loads(vectors.read_text(encoding="utf-8"))["cases"]
    rows = [(c["text"], c["text_b"]) if "text_b" in c else c["text"] for c in cases]
    return result.stdout, rows, np.array([case["prob"] for case in cases])


@pytest.mark.parametrize("int8", [[], ["--int8"]], ids=["float32", "int8"])
@pytest.mark.parametrize("task", ["hotels", "match"])
@pytest.mark.parametrize("format", ["pb", "savedmodel", "onnx"])
def test_every_format_gives_the_same_answers(mixed_run, tmp_path, format, task, int8):
    printed, rows, expected = exported(
        mixed_run, task, tmp_path / "model", "--format", format, *int8
    )
    model, usual = load(tmp_path / "model"), load(mixed_run / f"export/{task}.pb")
    np.testing.assert_allclose(model.predict_proba(rows), expected, atol=1e-5)
    np.testing.assert_allclose(model.predict_proba(rows[-1:]), expected[-1:], atol=1e-5)
    np.testing.assert_allclose(usual.predict_proba(rows), expected, atol=0.05 if int8 else 1e-5)
    assert (model.labels, model.meta["format_version"]) == (usual.labels, 3)
    assert model.meta["origin"] == usual.meta["origin"] | ({"int8": True} if int8 else {})
    assert ("in int8" in printed) == bool(int8)


@pytest.mark.parametrize("pairs", ["aligned", "bilinear"])
def test_onnx_covers_the_other_architectures(tmp_path, pairs):
    cues = [["low"], ["mid"], ["high"]]
    tasks = {
        "p": {"train": write_pairs(tmp_path / "p.tsv", 60)},
        "q": {"train": write_pairs(tmp_path / "q.tsv", 60, 1), "symmetric": True},
        "t": {"train": write_texts(tmp_path / "t.tsv", 60, labels="xyz", cues=cues)},
    }
    model = {"pairs": pairs, "sharing": "shared", "ngrams": pairs == "aligned", "widths": [1]}
    mtl(
        "train",
        config_for(tmp_path, tasks, model=model, train={"max_steps": 9}),
        "--out",
        tmp_path / "run",
    )
    for task in tasks:
        _, rows, _ = exported(tmp_path / "run", task, tmp_path / "m.onnx")
        answers = [
            load(p).predict_proba(rows)
            for p in (tmp_path / "m.onnx", tmp_path / f"run/export/{task}.pb")
        ]
        np.testing.assert_allclose(*answers, atol=1e-5)


def test_int8_stores_a_byte_for_each_number_of_the_tables(mixed_run, tmp_path):
    mtl("export", mixed_run, "--task", "films", "--int8", "--out", tmp_path / "m.pb")
    nodes = tf.compat.v1.GraphDef.FromString((tmp_path / "m.pb").read_bytes()).node
    small = {n.name for n in nodes if n.op == "Const" and n.attr["dtype"].type == tf.int8}
    ngrams = "weights/outputs/0/ngrams"
    assert small == {"weights/embedding", f"{ngrams}/kernel", f"{ngrams}/scale"}


def test_the_saved_model_has_a_serving_signature(mixed_run, tmp_path):
    _, rows, expected = exported(mixed_run, "match", tmp_path / "1", "--format", "savedmodel")
    loaded = tf.saved_model.load(str(tmp_path / "1"), tags=["serve"])
    a, b = map(tf.constant, zip(*rows, strict=True))
    answer = loaded.signatures["serving_default"](text=a, text_b=b)
    assert set(answer) == {"label", "prob", "familiarity"}
    np.testing.assert_allclose(answer["prob"], expected, atol=1e-5)


def test_an_export_overwrites_nothing_of_another_kind(mixed_run, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    command = ["export", mixed_run, "--task", "films", "--out"]
    assert "holds something else" in refusal(*command, tmp_path, "--format", "savedmodel")
    assert "is no model that mtl exported" in refusal(*command, tmp_path / "notes.txt")
    assert "belongs to the run" in refusal(*command, mixed_run / "metrics.json")


def test_onnx_runs_without_tensorflow(mixed_run, tmp_path):
    mtl("export", mixed_run, "--task", "hotels", "--out", tmp_path / "m.onnx")
    script = (
        "import sys; sys.modules['tensorflow'] = None; import mtl; "
        "print(mtl.load(sys.argv[1]).predict(['great', 'awful']) == ['好', '差'])"
    )
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path / "m.onnx"]) == b"True\n"


@pytest.mark.parametrize("format", ["savedmodel", "onnx"])
def test_a_short_or_newer_file_is_refused(mixed_run, tmp_path, format):
    mtl("export", mixed_run, "--task", "films", "--format", format, "--out", tmp_path / "m")
    file = tmp_path / ("m" if format == "onnx" else "m/saved_model.pb")
    content = file.read_bytes()
    file.write_bytes(content[:-100])
    assert "cut short" in refusal("predict", tmp_path / "m", stdin="x")
    assert content.count(b"format_version") == 1
    file.write_bytes(
        content.replace(b'_version": 3', b'_version": 4').replace(b'_version":3', b'_version":4')
    )
    assert "Upgrade mtl" in refusal("predict", tmp_path / "m", stdin="x")


def test_a_missing_extra_is_named(mixed_run, tmp_path, monkeypatch):
    monkeypatch.setattr(errors.importlib.util, "find_spec", lambda name: None)
    assert "'.[serve]'" in refusal("serve", mixed_run / "export/films.pb")


@pytest.mark.heavy("needs a C compiler and Linux")
def test_the_c_client(mixed_run, tmp_path):
    library = Path(tf.__file__).parent
    links = [
        "-L",
        library,
        "-l:libtensorflow_cc.so.2",
        "-l:libtensorflow_framework.so.2",
        f"-Wl,-rpath,{library}",
    ]
    build = ["cc", "-Wall", ROOT / "docs/client.c", "-isystem", library / "include", *links]
    subprocess.run([*build, "-o", tmp_path / "client"], check=True)
    for task, row in (("hotels", ("a great hôtel",)), ("match", ("w1 w2", "w2 w1"))):
        path = mixed_run / f"export/{task}.pb"
        output = subprocess.check_output([tmp_path / "client", path, *row], text=True)
        labels, prob = zip(*(line.split("\t") for line in output.splitlines()), strict=True)
        assert list(labels) == load(path).labels
        np.testing.assert_allclose(np.float32(prob), load(path).predict_proba([row])[0], atol=1e-5)


OLD_CLIENT = """
import json, sys, numpy as np, tensorflow as tf
cases = json.load(open(sys.argv[2]))["cases"]
with tf.Graph().as_default(), tf.compat.v1.Session() as session:
    tf.import_graph_def(tf.compat.v1.GraphDef.FromString(open(sys.argv[1], "rb").read()), name="")
    prob = session.run("prob:0", {k + ":0": [c[k] for c in cases] for k in cases[0] if k != "prob"})
print(tf.__version__, np.abs(prob - [c["prob"] for c in cases]).max())
"""


@pytest.mark.heavy("installs TensorFlow 2.12, which needs Python 3.11")
def test_the_oldest_promised_tensorflow_runs_the_graphs(mixed_run, backbone_runs, tmp_path):
    python = ROOT / "build/oldest-tensorflow/bin/python"  # from `make heavy`
    for run, task, options in (
        (mixed_run, "hotels", ["--int8"]),
        (mixed_run, "match", []),
        (backbone_runs["wordpiece"], "a", ["--int8"]),
        (backbone_runs["unigram"], "match", []),
    ):
        exported(run, task, tmp_path / "m.pb", *options)
        output = subprocess.check_output(
            [python, "-c", OLD_CLIENT, tmp_path / "m.pb", tmp_path / "vectors.json"]
        )
        version, gap = output.split()
        assert version == b"2.12.1"
        assert float(gap) <= 1e-5
