"""The n-grams read the middle of a long text, and the network its window."""

import random

import numpy as np
import pytest

import mtl as package
from backbones import write_model
from mtl.runtime.explain import weighty_words
from mtl.runtime.load import open_export
from mtl.runtime.model import Response
from mtl.text.tokenizer import Tokenizer
from samples import delimited
from support import Constant, as_json, config_for, mtl


def long_text(middle, side, seed):
    words = random.Random(seed).choices([f"filler{n}" for n in range(1000)], k=2 * side)
    return " ".join([*words[:side], middle, *words[side:]])


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder, cues = tmp_path_factory.mktemp("long"), ("refund the invoice", "parcel never came")
    rows = [(long_text(cues[n % 2], 500, n), "xy"[n % 2]) for n in range(60)]
    (folder / "a.csv").write_text(delimited(rows))
    config = config_for(folder, {"a": {"train": "a.csv"}}, train={"max_steps": 10})
    mtl("train", config, "--out", folder / "run")
    return package.Run(folder / "run")


def test_every_export_reads_the_middle(run, tmp_path):
    texts = [long_text(cue, 6_000, 99) for cue in ("refund the invoice", "parcel never came")]
    assert run.evaluate()["verdict"]["score"] > 0.9
    graph = run.path / "export/a.pb"
    others = [run.export("a", tmp_path / "a.onnx"), run.export("a", tmp_path / "a.pb", int8=True)]
    for model in (open_export(graph, on_tensorflow=True), *map(package.load, [graph, *others])):
        assert model.predict(texts) == ["x", "y"]


def test_the_network_reads_only_its_window(run, tmp_path):
    network = package.load(run.export("a", tmp_path / "a.pb", parts="network"))
    first, second = network.predict_proba([long_text(cue, 200, 0) for cue in ("refund", "parcel")])
    assert np.array_equal(first, second)


def test_explaining_finds_a_word_among_thousands_in_few_predictions():
    class Counting(Constant):
        rows = 0

        def _respond(self, rows):
            self.rows += len(rows)
            prob = np.array([[0.9, 0.1] if "refund" in text else [0.5, 0.5] for (text,) in rows])
            return Response([self.outputs[0].objective.answer(prob)], None)

    model, words = Counting(), [f"other{n}" for n in range(3000)]
    model.tokenizer = Tokenizer("auto", 20_000)
    text = " ".join([*words[:1500], "refund", *words[1500:]])
    assert [found["word"] for found in weighty_words(model, (text,), 0, 0, 3)] == ["refund"]
    assert model.rows < 500


def test_check_says_what_each_part_cuts(tmp_path):
    lengths = [5] * 6 + [40, 500, 500, 20_001]
    rows = [(" ".join(["xyz"] * size), "xy"[n % 2]) for n, size in enumerate(lengths)]
    (tmp_path / "a.csv").write_text(delimited(rows))
    found = as_json("check", tmp_path / "a.csv")["tasks"]["a"]["train"]
    assert (found["truncated"], found["ngrams_truncated"]) == (0.3, 0.1)

    backbone = "--backbone", write_model(tmp_path / "model")
    found = as_json("check", tmp_path / "a.csv", *backbone)["tasks"]["a"]["train"]
    # Each word is three pieces, and two more stand around the text. Four windows have 62 each.
    assert (found["backbone_tokens"]["median"], found["max_tokens"]) == (17, 250)
    assert found["truncated"] == 0.3
    printed = mtl("check", tmp_path / "a.csv", *backbone).stdout
    assert "the backbone reads 250 of its tokens" in printed
