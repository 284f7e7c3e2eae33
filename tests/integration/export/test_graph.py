import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from mtl.backend import tf
from mtl.export import graph, model_ops, write
from mtl.files import read_arrays
from mtl.model.kept import KeptModel
from mtl.parts.ngrams import NgramPart
from mtl.runtime.load import load
from support import ROOT, as_json, config_for, mtl, refusal, two_tasks, write_pairs, write_texts


def graph_def(path):
    return tf.compat.v1.GraphDef.FromString(path.read_bytes())


def test_stock_tensorflow_gets_the_accuracy_that_evaluate_prints(mixed_run, tmp_path):
    data, model = tmp_path / "new.tsv", mixed_run / "export/match.pb"
    write_pairs(data, 100, seed=9)
    rows = [line.split("\t") for line in data.read_text().splitlines()[1:]]
    for row in rows[:10]:
        row[2] = "same"  # so that no accuracy is right by being perfect
    data.write_text("".join("\t".join(row) + "\n" for row in rows))
    without_mtl = (
        "import runpy, sys; sys.modules['mtl'] = None; del sys.argv[0]; runpy.run_path(sys.argv[0])"
    )
    command = [sys.executable, "-c", without_mtl, ROOT / "docs/client.py", model]
    lines = "".join(f"{a}\t{b}\n" for a, b, _ in rows)
    output = subprocess.run(command, input=lines, capture_output=True, text=True, check=True).stdout
    accuracy = np.mean(
        [line.split("\t")[0] == row[2] for line, row in zip(output.splitlines(), rows, strict=True)]
    )
    assert 0.9 < accuracy < 1
    assert (
        as_json("evaluate", model, "--data", data)["tasks"]["match"]["data"]["accuracy"] == accuracy
    )


def test_the_graph_has_the_contracts_tensors(mixed_run):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.import_graph_def(graph_def(mixed_run / "export/hotels.pb"), name="")
        names = ["prob:0", "label:0", "labels:0", "meta:0"]
        prob, label, labels, meta = session.run(names, {"text:0": ["a great hotel", "awful", ""]})
        nothing = session.run("prob:0", {"text:0": np.array([], object)})
    assert [x.decode() for x in labels] == ["好", "差"]
    assert [x.decode() for x in label[:2]] == ["好", "差"]
    assert (prob.dtype, prob.shape, nothing.shape) == (np.float32, (3, 2), (0, 2))
    np.testing.assert_allclose(prob.sum(1), 1, atol=1e-6)
    assert json.loads(meta).items() >= {"format_version": 3, "task": "hotels"}.items()


@pytest.mark.parametrize(("rule", "words"), [("auto", {"dưa", "dừa"}), ("fold_accents", {"dua"})])
def test_accents_tell_words_apart_unless_they_are_folded(tmp_path, rule, words):
    train = write_texts(tmp_path / "a.tsv", 60, cues=(["dưa"], ["dừa"]))
    config = config_for(
        tmp_path, {"a": {"train": train}}, text={"rule": rule}, train={"max_steps": 5}
    )
    mtl("train", config, "--out", tmp_path / "run")
    vocabulary = (tmp_path / "run/records/vocabulary.txt").read_text(encoding="utf-8").split()
    assert {word for word in vocabulary if word.startswith("d")} == words
    model = load(tmp_path / "run/export/a.pb")
    assert model.meta["tokenizer"]["rule"] == rule.replace("auto", "keep_accents")
    melon, coconut, decomposed = model.predict_proba(["dưa", "dừa", "DU\u031b\u0300A"])[:, 1]
    assert coconut == pytest.approx(decomposed)
    assert coconut > 0.5 > melon if rule == "auto" else coconut == pytest.approx(melon)


def test_the_graph_holds_nothing_of_other_tasks_or_the_discriminator(mixed_run):
    step = load(mixed_run / "export/films.pb").meta["origin"]["step"]
    variables, _ = read_arrays(mixed_run / f"checkpoints/step-{step:09d}.npz")
    kept = KeptModel.load(mixed_run / "kept/films.accuracy.npz")
    others = [*kept.output.part(NgramPart).weights.values(), kept.output.bias]
    others += kept.familiarity.weights.values()
    nodes = graph_def(mixed_run / "export/films.pb").node
    floats = [
        tf.make_ndarray(n.attr["value"].tensor)
        for n in nodes
        if n.op == "Const" and n.attr["dtype"].type == tf.float32
    ]
    in_network = sum(x.size for x in floats if x.size > 1) - sum(
        x.size for x in others if x.size > 1 and x.dtype == "f"
    )
    assert in_network == sum(
        variables[name].size for name in ("embedding", "shared", "pool/0", "task/films")
    )
    assert not [n.name for n in nodes if "discriminator" in n.name or "alignment" in n.name]
    assert not [
        n.op for n in nodes if any(word in n.op for word in ("Var", "Table", "Func", "Call"))
    ]


@pytest.mark.parametrize("task", ["films", "match"])
def test_a_rows_answer_does_not_depend_on_its_batch(mixed_run, task):
    model = load(mixed_run / f"export/{task}.pb")
    texts = ["", "w1", "good film3 w2 w1", "unseen " * 900, "w7 w8 w9"]
    rows = list(zip(texts, texts[::-1], strict=True)) if model.pair else texts
    alone = np.concatenate([model.predict_proba([row]) for row in rows])
    np.testing.assert_allclose(model.predict_proba(rows), alone, atol=1e-6)


def test_an_export_that_differs_from_the_model_is_not_written(mixed_run, tmp_path, monkeypatch):
    def freeze_another(kept):
        shares = kept.output.shares
        shares["network"] *= 1.01
        return graph.freeze(replace(kept, outputs=(kept.output.remixed(shares, kept.output.bias),)))

    monkeypatch.setitem(write._BUILDERS, "pb", freeze_another)
    (tmp_path / "m.pb").write_text("the old model")
    command = "export", mixed_run, "--task", "films", "--out", tmp_path / "m.pb", "--overwrite"
    result = mtl(*command, status=1)
    assert "was not written" in result.stderr
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("m.pb", "the old model")]


def test_a_graph_past_the_size_limit_is_refused_before_training(tmp_path, monkeypatch):
    monkeypatch.setattr(model_ops, "MOST_BYTES", 1000)
    message = refusal("train", config_for(tmp_path, two_tasks(tmp_path)), "--out", tmp_path / "run")
    assert "text.max_words" in message
    assert not (tmp_path / "run/checkpoints").exists()


def with_a_file_read(content):
    return (
        content
        + tf.compat.v1.GraphDef(
            node=[{"name": "x", "op": "ReadFile", "input": ["meta"]}]
        ).SerializeToString()
    )


@pytest.mark.parametrize(
    ("damage", "expected"),
    [
        (lambda content: content[: len(content) // 2], "cut short"),
        (lambda content: b"text,label\n", "not a model"),
        (lambda content: b"", "not a model"),
        (
            lambda content: content.replace(b'"format_version": 3', b'"format_version": 9'),
            "Upgrade mtl",
        ),
        (with_a_file_read, "holds the op ReadFile"),
    ],
)
def test_a_file_that_is_no_model_is_refused(mixed_run, tmp_path, damage, expected):
    (tmp_path / "m.pb").write_bytes(damage((mixed_run / "export/films.pb").read_bytes()))
    assert expected in refusal("predict", tmp_path / "m.pb", stdin="text\n")
