"""Exports of a run on a transformer, and of only some of a model's parts."""

import json

import numpy as np
import pytest

import mtl as package
from mtl.backend import tf
from mtl.runtime import frozen
from mtl.runtime.load import open_export
from support import as_json, mtl, refusal, write_texts

TEXTS = ["", "good a1", "Awful, a2 AB!", "你好 aaa " * 200, "a3 a4 a5 lovely"]
KINDS = [("wordpiece", "a"), ("unigram", "match")]


def rows_for(model):
    return list(zip(TEXTS, TEXTS[::-1], strict=True)) if model.pair else TEXTS


@pytest.mark.parametrize(("kind", "task"), KINDS)
@pytest.mark.parametrize("format", ["pb", "savedmodel", "onnx"])
@pytest.mark.parametrize("int8", [False, True])
def test_each_format_gives_the_runs_answers(backbone_runs, tmp_path, kind, task, format, int8):
    run = package.Run(backbone_runs[kind])
    model = package.load(run.export(task, tmp_path / "model", format=format, int8=int8))
    expected = run.model(task).predict_proba(rows_for(model))
    np.testing.assert_allclose(
        model.predict_proba(rows_for(model)), expected, atol=0.05 if int8 else 1e-5
    )


@pytest.mark.parametrize(("kind", "task"), KINDS)
def test_stock_tensorflow_runs_it_and_no_row_depends_on_its_batch(backbone_runs, kind, task):
    path = backbone_runs[kind] / f"export/{task}.pb"
    model, graph = package.load(path), tf.compat.v1.GraphDef.FromString(path.read_bytes())
    assert not graph.library.function
    alone = np.concatenate([model.predict_proba([row]) for row in rows_for(model)])
    feeds = dict(zip(["text:0", "text_b:0"][: 1 + model.pair], [TEXTS, TEXTS[::-1]], strict=False))
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.import_graph_def(graph, name="")
        np.testing.assert_allclose(session.run("prob:0", feeds), alone, atol=1e-5)
        assert session.run("prob:0", dict.fromkeys(feeds, np.array([], object))).shape == (0, 2)
    np.testing.assert_allclose(model.predict_proba(rows_for(model)), alone, atol=1e-5)


def test_a_huge_table_that_is_fed_gives_the_same_answers(backbone_runs, monkeypatch):
    path = backbone_runs["wordpiece"] / "export/a.pb"
    expected = open_export(path, on_tensorflow=True).predict_proba(TEXTS)
    monkeypatch.setattr(frozen, "HUGE_VALUES", 2_000)
    found = open_export(path, on_tensorflow=True).predict_proba(TEXTS)
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_explain_and_candidates_keep_the_text_as_it_is(backbone_runs, tmp_path):
    model = backbone_runs["wordpiece"] / "export/a.pb"
    answer = json.loads(mtl("predict", model, "--explain", 1, stdin="a1, AWFUL! a2\n").stdout)
    assert [word["word"] for word in answer["words"]] == ["awful"]
    model = backbone_runs["unigram"] / "export/match.pb"
    (tmp_path / "faq.txt").write_text("W1, w2!你好\n")
    options = "--candidates", tmp_path / "faq.txt", "--match", "same"
    (match,) = json.loads(mtl("predict", model, *options, stdin="w2 W1.\n").stdout)["matches"]
    direct = package.load(model).predict_proba([("w2 W1.", "W1, w2!你好")])[0, 1]
    assert match["prob"] == pytest.approx(direct, abs=1e-6)


@pytest.mark.parametrize("parts", ["ngrams", "backbone", "network", "backbone,ngrams"])
@pytest.mark.parametrize("name", ["m.pb", "m.onnx"])
def test_a_choice_of_parts_is_as_the_report_says(backbone_runs, tmp_path, parts, name):
    run = backbone_runs["wordpiece"]
    assert (
        "with these parts" in mtl("export", run, "--parts", parts, "--out", tmp_path / name).stdout
    )
    choices = as_json("evaluate", run)["parts"]["choices"]
    (choice,) = (c for c in choices if set(c["parts"]) == set(parts.split(",")))
    content = (tmp_path / name).read_bytes()
    assert ("backbone" in package.load(tmp_path / name).meta) == (parts != "ngrams")
    if name == "m.pb":
        assert (b"weights/outputs/0/ngrams/kernel" in content) == ("ngrams" in parts)
        assert (b"weights/cnns/taps" in content) == ("network" in parts)
        # The size leaves out which ops there are, in the graph and in its twin.
        assert len(content) == pytest.approx(choice["bytes"], abs=2 * 50_000)
    data = write_texts(tmp_path / "new.tsv", 200, "a", seed=3)
    scores = as_json("evaluate", tmp_path / name, "--data", data)["tasks"]["a"]["data"]
    assert scores["accuracy"] == pytest.approx(choice["score"], abs=0.1)
    assert scores["loss"] < 0.45  # chance: 0.69


def test_the_parts_are_timed_only_on_request(backbone_runs, mixed_run):
    run = backbone_runs["wordpiece"]
    stored = as_json("evaluate", run)["parts"]["choices"]
    timed = as_json("evaluate", run, "--time-parts")["parts"]["choices"]
    assert [choice["rows_per_second"] for choice in stored] == [None] * 7
    assert all(choice["rows_per_second"] > 0 for choice in timed)
    assert [choice | {"rows_per_second": None} for choice in timed] == stored
    assert "no table of parts" in refusal("evaluate", mixed_run, "--time-parts")


@pytest.mark.parametrize("task", ["films", "match"])
@pytest.mark.parametrize("parts", ["ngrams", "network"])
def test_a_run_without_a_backbone_has_parts_too(mixed_run, tmp_path, task, parts):
    options = "--task", task, "--parts", parts, "--out", tmp_path / "m.pb"
    assert float(mtl("export", mixed_run, *options).stdout.split()[4]) > 0.9
    assert (tmp_path / "m.pb").stat().st_size < (mixed_run / f"export/{task}.pb").stat().st_size


def test_all_parts_are_the_runs_own_model(backbone_runs, tmp_path):
    run = package.Run(backbone_runs["wordpiece"])
    whole = run.export(None, tmp_path / "m.pb", parts=["backbone", "network", "ngrams"])
    np.testing.assert_allclose(
        package.load(whole).predict_proba(TEXTS), run.model().predict_proba(TEXTS), atol=1e-5
    )


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        ("ngram", "Did you mean 'ngrams'"),
        ("", "no part ''"),
        ("backbone", "has no part 'backbone'"),
    ],
)
def test_a_part_that_is_not_there_is_refused(mixed_run, tmp_path, parts, expected):
    options = "--task", "films", "--parts", parts, "--out", tmp_path / "m.pb"
    assert expected in refusal("export", mixed_run, *options)
