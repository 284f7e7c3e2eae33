"""An export of pairs, or on a backbone, gives the graph's answers on onnxruntime."""

import json
import subprocess
import sys

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mtl as package
from backbones import WORDS, write_model
from mtl.encoders.frozen_layers import OnOnnxruntime, OnTensorFlow
from mtl.encoders.pretrained.reading import read_model
from mtl.export import write
from mtl.ops.quantise import dequantise, quantise
from mtl.runtime.frozen import FrozenModel, read_graph
from mtl.runtime.load import open_export
from mtl.runtime.onnx import OnnxModel
from support import mtl, refusal

TEXTS = st.lists(st.sampled_from([*WORDS, "w1", "w2"]) | st.text(max_size=9), max_size=90)
ROWS = st.lists(st.tuples(TEXTS.map(" ".join), TEXTS.map(" ".join)), min_size=1, max_size=4)


def rows_for(model, pairs):
    return pairs if model.pair else [text for text, _ in pairs]


@pytest.fixture(scope="module")
def exports(mixed_run, backbone_runs):
    on_backbones = [
        run / f"export/{x}.pb"
        for run, x in zip(backbone_runs.values(), ["a", "match"], strict=True)
    ]
    return [mixed_run / "export/match.pb", *on_backbones]


@pytest.fixture(scope="module")
def both_ways(exports):
    return [(package.load(path), open_export(path, on_tensorflow=True)) for path in exports]


@pytest.fixture(scope="module")
def in_int8(backbone_runs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("int8")
    frozen, tuned = map(package.Run, backbone_runs.values())
    paths = (
        frozen.export("a", folder / "a.pb", int8=True),
        tuned.export("match", folder / "m.onnx", int8=True),
    )
    return {path: package.load(path) for path in paths}


@settings(max_examples=30, deadline=None)
@given(ROWS)
def test_the_twin_equals_the_graph(both_ways, pairs):
    for twin, graph in both_ways:
        assert (type(twin), type(graph)) == (OnnxModel, FrozenModel)
        rows = rows_for(twin, pairs)
        np.testing.assert_allclose(
            twin.predict_proba(rows), graph.predict_proba(rows), atol=1e-5, rtol=0
        )


@settings(max_examples=30, deadline=None)
@given(ROWS)
def test_in_int8_no_answer_depends_on_its_batch(in_int8, pairs):
    for model in in_int8.values():
        rows = rows_for(model, pairs)
        alone = np.concatenate([model.predict_proba([row]) for row in rows])
        np.testing.assert_allclose(model.predict_proba(rows), alone, atol=1e-6, rtol=0)


def test_in_int8_each_dense_layer_multiplies_integers_that_cannot_overflow(in_int8):
    graph = onnx.load(list(in_int8)[1]).graph
    weights = {x.name: onnx.numpy_helper.to_array(x) for x in graph.initializer}
    kernels = [weights[x.input[1]] for x in graph.node if x.op_type == "MatMulIntegerToFloat"]
    assert [(x.dtype, np.abs(x).max()) for x in kernels] == [(np.int8, 63)] * 8


@pytest.mark.parametrize("family", ["bert", "mpnet"])
def test_frozen_layers_are_equal_on_both_engines_and_close_in_integers(tmp_path, family):
    name = write_model(tmp_path / "model", model_type=family).removeprefix("hf:")
    transformer = read_model(name, 20).in_windows(3)
    ids, lengths = transformer.rows([("good",), ("a1 awful " * 12,), ("",)]).packed()
    batches = [{"pieces": ids, "piece_lengths": lengths}] * 5
    frozen, rounded = transformer.frozen_part(), quantise(transformer).frozen_part()
    (expected,) = OnTensorFlow(frozen)(batches[:1])
    np.testing.assert_allclose(list(OnOnnxruntime(frozen)(batches)), [expected] * 5, atol=1e-5)
    (in_floats,) = OnTensorFlow(dequantise(quantise(transformer)).frozen_part())(batches[:1])
    (in_integers,) = OnOnnxruntime(rounded)(batches[:1])
    assert 0.001 < np.abs(in_integers - in_floats).max() < 0.1


@pytest.mark.parametrize("name", ["a.pb", "a.onnx"])
def test_int8_prints_its_cost_and_its_test_vectors_hold(backbone_runs, tmp_path, name):
    options = "--int8", "--out", tmp_path / name, "--test-vectors", tmp_path / "cases.json"
    assert " in int8 (" in mtl("export", backbone_runs["wordpiece"], *options).stdout
    vectors = json.loads((tmp_path / "cases.json").read_bytes())
    found = package.load(tmp_path / name).predict_proba([x["text"] for x in vectors["cases"]])
    gap = np.abs(found - [case["prob"] for case in vectors["cases"]]).max()
    assert 1e-5 < gap < vectors["tolerance"] < 0.1


@pytest.mark.parametrize("limit", ["MEAN_ROUNDING", "MOST_ROUNDING"])
def test_a_backbone_that_int8_would_spoil_is_refused(backbone_runs, tmp_path, monkeypatch, limit):
    monkeypatch.setattr(write, limit, 1e-7)
    message = refusal("export", backbone_runs["wordpiece"], "--int8", "--out", tmp_path / "a.pb")
    assert "Leave --int8 out" in message
    assert not (tmp_path / "a.pb").exists()


def test_an_edited_graph_does_not_answer_from_its_twin(exports, tmp_path):
    graph = read_graph(exports[1], saved_model=False)
    next(node for node in graph.node if node.name == "prob").op = "LogSoftmax"
    (tmp_path / "edited.pb").write_bytes(graph.SerializeToString(deterministic=True))
    assert package.load(tmp_path / "edited.pb").predict_proba(["good"]).max() <= 0


def test_predicting_imports_no_tensorflow(exports):
    script = (
        "import sys, mtl; models = map(mtl.load, sys.argv[1:]); "
        "[x.predict([('a', 'b') if x.pair else 'a']) for x in models]; "
        "print(sorted({'numba', 'onnx', 'scipy', 'tensorflow'} & sys.modules.keys()))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, *exports], text=True) == "[]\n"
