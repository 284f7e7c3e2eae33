"""Training on a transformer: the store of vectors, fine-tuning, and all that builds on a run."""

import json
import os
import pickle
import shutil
import signal

import numpy as np
import pytest

import mtl as package
from backbones import write_model, write_usage
from mtl.data import holding_out
from mtl.data.records.store import Records
from mtl.encoders import feeders
from mtl.encoders.feeders import TransformerFeeder
from mtl.model.kept import KeptModel
from mtl.parts.sentence import SentenceModels
from mtl.selection import selector as selection
from stepping import at_step, kept_run, records_for
from support import (
    as_json,
    config_for,
    history,
    mtl,
    outcome,
    refusal,
    two_tasks,
    write_pairs,
    write_texts,
)


@pytest.fixture
def encoded(monkeypatch):
    """The key of each text that gets encoded."""
    keys, original = [], TransformerFeeder._encode

    def encode(self, texts):
        for key, data in original(self, texts):
            if key:  # the one without a key only starts the engine
                keys.append(key)
            yield key, data

    monkeypatch.setattr(TransformerFeeder, "_encode", encode)
    return keys


def test_every_part_learns_and_labels_are_pooled(backbone_runs):
    run = backbone_runs["wordpiece"]
    metrics = as_json("evaluate", run)
    assert metrics["tasks"]["a"]["test"]["accuracy"] >= 0.95
    assert len(metrics["parts"]["choices"]) == 7
    assert min(choice["score"] for choice in metrics["parts"]["choices"]) >= 0.75  # chance: 0.5
    assert "Pooled, since the labels" in (run / "train.log").read_text()
    assert "discriminator_accuracy" in history(run, "train")[0]["tasks"]["b"]
    assert "--backbone" not in " ".join(metrics["verdict"]["sentences"])
    assert "on 50 test rows" in (run / "report.html").read_text("utf-8")
    assert "ngrams,network,backbone" in (run / "report.html").read_text("utf-8")
    assert as_json("evaluate", backbone_runs["unigram"])["tasks"]["match"]["dev"]["accuracy"] > 0.9


def test_without_one_the_verdict_of_a_small_run_recommends_it(tmp_path):
    config = config_for(tmp_path, two_tasks(tmp_path), target="a", train={"max_steps": 4})
    assert "--backbone auto" in mtl("train", config, "--out", tmp_path / "run").stdout
    assert not (tmp_path / "cache").exists()


def test_each_text_is_encoded_once_for_all_tasks_runs_and_seeds(tmp_path, encoded):
    tasks = {name: {"train": write_texts(tmp_path / "rows.tsv", 300)} for name in "ab"}
    settings = {"backbone": write_model(tmp_path / "model"), "train": {"max_steps": 20}}
    kept_run(tmp_path, tasks, target="a", **settings)
    assert len(encoded) == len(set(encoded)) == 302  # with the two labels' names
    kept_run(tmp_path, tasks, "other", seed=1, split_seed=1, **settings)
    assert len(encoded) == 302
    for number, change in enumerate([{"seed": 1}, {"num_attention_heads": 2}], 2):
        write_model(tmp_path / "model", **change)
        mtl("prepare", config_for(tmp_path, tasks, **settings), "--out", tmp_path / str(number))
        assert len(encoded) == 300 * number + 2


def test_encoding_tells_its_cost_first_and_goes_on_where_it_stopped(tmp_path, monkeypatch, encoded):
    config = config_for(tmp_path, two_tasks(tmp_path, 500), backbone=write_model(tmp_path / "m"))
    original = TransformerFeeder.fill
    monkeypatch.setattr(feeders, "TIMED_TOKENS", 100)

    def stop(phase, done, total):
        if done > total / 2:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(
            TransformerFeeder, "fill", lambda self, shards, _: original(self, shards, stop)
        )
        log = mtl("prepare", config, "--out", tmp_path / "run", status=1).stderr
    assert "seconds, once. It adds 1 MB to" in log
    assert "what was encoded is stored" in log
    assert 500 < len(encoded) < 900
    mtl("prepare", config, "--out", tmp_path / "run")
    assert len(encoded) == len(set(encoded)) == 1000


def test_a_store_without_room_is_refused(tmp_path, monkeypatch):
    config = config_for(tmp_path, two_tasks(tmp_path, 500), backbone=write_model(tmp_path / "m"))
    full = shutil.disk_usage(tmp_path)._replace(free=10)
    monkeypatch.setattr(feeders.shutil, "disk_usage", lambda _: full)
    assert "Set MTL_CACHE" in mtl("prepare", config, "--out", tmp_path / "run", status=1).stderr


def test_a_far_larger_task_is_sampled_with_a_note_unless_max_train_says(tmp_path, monkeypatch):
    monkeypatch.setattr(holding_out, "ENCODED_ROWS", 50)
    tasks = two_tasks(tmp_path, 400) | {"c": {"train": write_texts(tmp_path / "c.tsv", 25, "c")}}
    tasks["b"]["max_train"] = 300
    records = records_for(tmp_path, tasks, target="c", backbone=write_model(tmp_path / "model"))
    assert [task.rows("train") for task in records.tasks.values()] == [100, 300, 20]
    assert "a: a sample of 100 of its 320 training rows" in records.manifest.warnings[0]
    assert records_for(tmp_path, tasks, target="c").tasks["a"].rows("train") == 320


def test_a_large_task_is_encoded_whole_only_if_its_sample_helps(tmp_path, monkeypatch, encoded):
    monkeypatch.setattr(holding_out, "TRIAL_ROWS", 200)
    tasks = {
        "same": {"train": write_texts(tmp_path / "same.tsv", 1000, "a")},
        "noise": {"train": write_texts(tmp_path / "noise.tsv", 1000, "b", noise=1)},
        "pairs": {"train": write_pairs(tmp_path / "pairs.tsv", 1000)},
        "mine": {"train": write_texts(tmp_path / "mine.tsv", 60, "a", seed=1)},
    }
    config = config_for(tmp_path, tasks, target="mine", backbone=write_model(tmp_path / "model"))
    said = mtl("prepare", config, "--out", tmp_path / "run").stderr
    assert "same: its sample helps mine" in said
    assert "noise: a sample of 200 of its 900 training rows is used, since those do not" in said
    assert "pairs: a sample of 200 of its 900 training rows is used, since the backbone" in said
    tasks = Records(tmp_path / "run/records").tasks
    sizes = {name: (task.rows("train"), task.rows("dev")) for name, task in tasks.items()}
    assert sizes == {"same": (900, 100), "noise": (200, 40), "pairs": (200, 40), "mine": (48, 12)}
    assert len(encoded) == len(set(encoded)) <= 1000 + 240 + 2 * 240 + 60


def test_a_run_holds_the_frozen_weights_once_and_knows_them(backbone_runs, tmp_path):
    run = shutil.copytree(backbone_runs["wordpiece"], tmp_path / "run")
    holding = [x.relative_to(run) for x in run.rglob("*.npz") if "backbone/words" in np.load(x)]
    assert list(map(str, holding)) == ["records/backbone.npz"]
    assert package.Run(run).model().predict(["a1 awful"]) == ["neg"]
    shutil.copy(backbone_runs["unigram"] / "records/backbone.npz", run / "records")
    with pytest.raises(package.InputError, match="is not the backbone that"):
        package.Run(run).model()


@pytest.mark.parametrize(("layers", "step"), [(0, 30), (1, 45)])
def test_a_stopped_run_ends_as_an_unstopped_one(tmp_path, monkeypatch, layers, step):
    train = {"max_steps": 60, "backbone_layers": layers, "eval_every": 10}
    backbone = write_model(tmp_path / "model")
    config = config_for(tmp_path, two_tasks(tmp_path, noise=0.2), backbone=backbone, train=train)
    mtl("train", config, "--out", tmp_path / "whole")
    with monkeypatch.context() as patch:
        at_step(patch, step, lambda _: os.kill(os.getpid(), signal.SIGINT))
        mtl("train", config, "--out", tmp_path / "run", status=1)
    assert f"Resuming from step {step}" in mtl("train", config, "--out", tmp_path / "run").stderr
    assert outcome(tmp_path / "run") == outcome(tmp_path / "whole")


@pytest.mark.parametrize(("layers", "changed"), [(0, set()), (1, {"1"}), ("all", {"0", "1"})])
def test_only_the_top_layers_are_fine_tuned(tmp_path, layers, changed):
    train, backbone = {"max_steps": 60, "backbone_layers": layers}, write_model(tmp_path / "model")
    tasks = {"a": two_tasks(tmp_path)["a"]}
    run = kept_run(tmp_path, tasks, backbone=backbone, train=train)
    before = Records(run / "records").backbone_weights()
    after = KeptModel.load(run / "kept/a.accuracy.npz").encoder.weights
    assert {k.split("/")[1] for k, w in before.items() if (after[k] != w).any()} == changed
    phases = list(dict.fromkeys(entry["phase"] for entry in history(run)))
    assert phases == ["frozen-a"] * bool(layers) + ["alone-a"]


def test_a_phase_is_skipped_if_the_frozen_one_before_it_got_no_step(tmp_path):
    train = {"backbone_layers": 1, "max_epochs": 1, "finetune": False, "max_steps": 5}
    tasks, backbone = two_tasks(tmp_path, 20), write_model(tmp_path / "model")
    run = kept_run(tmp_path, tasks, target="a", backbone=backbone, train=train)
    assert "Skipping the phase alone-a" in (run / "train.log").read_text()


def test_texts_that_the_backbone_cuts_draw_a_warning(tmp_path):
    text = {"max_tokens": 9, "max_windows": 1}
    settings = {"backbone": write_model(tmp_path / "model"), "text": text}
    records = records_for(tmp_path, two_tasks(tmp_path), **settings)
    assert "longer than 9 of the backbone's tokens" in records.manifest.warnings[0]


def test_the_backbones_rate_is_obeyed(tmp_path):
    tasks, backbone, moved = two_tasks(tmp_path), write_model(tmp_path / "model"), []
    for rate in (1e-6, 1e-3):
        train = {"max_steps": 10, "backbone_layers": 1, "backbone_rate": rate}
        run, name = (
            kept_run(tmp_path, tasks, str(rate), backbone=backbone, train=train),
            "backbone/1/mix/kernel",
        )
        after = KeptModel.load(run / "kept/a.accuracy.npz").encoder.weights[name]
        moved.append(np.abs(after - Records(run / "records").backbone_weights()[name]).max())
    assert moved[1] > 100 * moved[0] > 0


@pytest.mark.parametrize(("kind", "frozen"), [("wordpiece", True), ("unigram", False)])
def test_a_run_starts_from_one_with_its_backbone_as_it_was_left(
    backbone_runs, tmp_path, kind, frozen
):
    tasks = {"new": {"train": write_texts(tmp_path / "new.tsv", 60, "a", seed=5), "test": 20}}
    train = {"max_steps": 3, "freeze_shared": frozen, "learning_rate": 1e-6}
    settings = {"start_from": str(backbone_runs[kind]), "text": {"max_tokens": 60}}
    config = config_for(tmp_path, tasks, train=train, **settings)
    log = mtl("train", config, "--out", tmp_path / "run").stderr
    assert "the backbone; the shared encoder" in log
    old = KeptModel.load(backbone_runs[kind] / "kept/a.accuracy.npz")
    new = KeptModel.load(tmp_path / "run/kept/new.accuracy.npz")
    for name in ("backbone/1/mix/kernel", "backbone/centre"):
        assert np.array_equal(new.encoder.weights[name], old.encoder.weights[name])
    assert (new.encoder.fingerprint == old.encoder.fingerprint) == frozen
    assert new.encoder.max_tokens == 60
    assert history(tmp_path / "run", "dev")[0]["tasks"]["new"]["accuracy"] > 0.8
    assert (
        "is finished"
        in mtl("train", tmp_path / "run/config.yaml", "--out", tmp_path / "run").stderr
    )


def test_a_start_with_other_vectors_is_refused(backbone_runs, mixed_run, tmp_path):
    command = "train", write_texts(tmp_path / "new.tsv", 60), "--out", tmp_path / "run", "--from"
    assert "has no backbone" in refusal(*command, mixed_run, "--backbone", "auto")
    assert "fit no other" in refusal(*command, backbone_runs["unigram"], "--backbone", "hf:a/b")
    other = write_model(tmp_path / "model", seed=1)
    assert "fit no other" in refusal(*command, backbone_runs["wordpiece"], "--backbone", other)


def test_it_teaches_a_small_network(backbone_runs, tmp_path):
    unlabeled = write_texts(tmp_path / "more.tsv", 400, "a", seed=7)
    noisy = write_texts(tmp_path / "a.tsv", 40, "a", noise=1, seed=8)
    task = {
        "train": noisy,
        "unlabeled": unlabeled,
        "dev": write_texts(tmp_path / "d.tsv", 60, "a", seed=9),
    }
    config = config_for(tmp_path, {"a": task}, teacher=str(backbone_runs["wordpiece"]))
    assert "Encoding 500 texts" in mtl("train", config, "--out", tmp_path / "run").stderr
    assert as_json("evaluate", tmp_path / "run")["tasks"]["a"]["dev"]["accuracy"] > 0.9
    assert "backbone" not in package.load(tmp_path / "run/export/a.pb").meta


def test_compare_trains_its_variants_on_it(tmp_path):
    settings = {"backbone": write_model(tmp_path / "model"), "train": {"max_steps": 30}}
    config = config_for(
        tmp_path, two_tasks(tmp_path), target="a", model={"ngrams": False}, **settings
    )
    mtl("compare", config, "--seeds", 1, "--out", tmp_path / "out")
    assert "adversarial" in json.dumps(json.loads((tmp_path / "out/compare.json").read_text()))
    assert len(list((tmp_path / "cache").glob("tokens-*"))) == 1


def test_the_estimator_takes_one_and_its_pickle_stands_alone(tmp_path):
    write_texts(tmp_path / "r.tsv", 120)
    rows = [line.split("\t") for line in (tmp_path / "r.tsv").read_text().splitlines()]
    texts, labels = map(list, zip(*rows[1:], strict=True))
    model = package.MultiTaskClassifier(backbone=write_model(tmp_path / "model"), max_steps=40)
    stored = pickle.dumps(model.fit(texts[:90], labels[:90]))
    shutil.rmtree(tmp_path / "model")
    assert pickle.loads(stored).score(texts[90:], labels[90:]) > 0.9
    assert package.load(model.export(tmp_path / "m.pb")).meta["backbone"]["source"] == "model"


def test_each_refitted_model_is_fitted_on_its_own_sentence_vectors(tmp_path, monkeypatch):
    """Two metrics keep two steps, whose fine-tuned layers give different vectors."""
    fitted_on, original = [], SentenceModels.__init__

    def watched(self, trained, *others):
        fitted_on.append(trained.snapshot["backbone"].tobytes())
        original(self, trained, *others)

    def first_or_last(task, evaluations, metric, target):
        return evaluations[0 if metric == "loss" else -1]

    monkeypatch.setattr(SentenceModels, "__init__", watched)
    monkeypatch.setattr(selection, "best_for", first_or_last)
    train = {"backbone_layers": 1, "also_keep": ["loss"], "max_epochs": 3, "eval_every": "epoch"}
    tasks = {"a": {"train": write_texts(tmp_path / "a.tsv", 500)}}
    kept_run(tmp_path, tasks, backbone=write_model(tmp_path / "model"), train=train)
    assert len(set(fitted_on)) == 4  # each before and after its refit


@pytest.mark.parametrize(("layers", "pooling"), [(0, "max"), ("all", "cls")])
def test_an_mpnet_with_its_middle_layer_answers_alike_from_the_store_and_each_export(
    tmp_path, layers, pooling
):
    backbone = write_model(tmp_path / "model", model_type="mpnet", max_position_embeddings=64)
    write_usage(tmp_path / "model", pooling={"pooling_mode": pooling})
    tasks = {"a": two_tasks(tmp_path, 200)["a"] | {"test": 40}}
    train = {"max_steps": 30, "backbone_layers": layers}
    run = kept_run(tmp_path, tasks, backbone=backbone, train=train)
    kept, records = KeptModel.load(run / "kept/a.accuracy.npz"), Records(run / "records")
    assert (kept.encoder.middle, kept.encoder.sentence_dim) == (1, 64)
    stored = kept.predict_splits(records, ["test"])["test"][0].prob
    assert np.mean(stored.argmax(1) == records.rows("a", "test").labels) > 0.9
    for name, int8, within in (("m.pb", False, 2e-3), ("m.onnx", True, 0.05)):
        model = package.load(package.Run(run).export("a", tmp_path / name, int8=int8))
        assert model.predict_proba(records.texts("a", "test")) == pytest.approx(stored, abs=within)


def test_a_run_whose_vectors_pass_the_stores_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("MTL_CACHE_GB", "0.0001")
    config = config_for(tmp_path, two_tasks(tmp_path), backbone=write_model(tmp_path / "model"))
    assert "Raise MTL_CACHE_GB" in refusal("prepare", config, "--out", tmp_path / "run")
