"""Pairs, the n-gram path, pooled labels, the guard and the adversary."""

import shlex

import numpy as np
import pandas as pd
import pytest

from mtl.config.load import load_config
from mtl.errors import InputError
from mtl.linear import sample as sampling
from mtl.model.kept import KeptModel
from mtl.ngrams import table
from mtl.parts import network as network_part
from mtl.parts.ngrams import NgramPart
from mtl.planning.plan import make_plan
from mtl.preparing import vectors
from mtl.runs.state import Inheritance
from mtl.runtime.load import load
from mtl.training import validation
from stepping import plan_for, records_for
from support import (
    CUES,
    as_json,
    config_for,
    history,
    mtl,
    two_tasks,
    write_csv,
    write_pairs,
    write_texts,
)


def run_of(folder, tasks, name="run", **settings):
    result = mtl("train", config_for(folder, tasks, **settings), "--out", folder / name)
    return folder / name, result.stderr


def test_aligned_pairs_match_words_that_training_never_saw(tmp_path):
    run, _ = run_of(
        tmp_path,
        {"p": {"train": write_pairs(tmp_path / "p.tsv", 200)}},
        model={"ngrams": False},
        train={"max_steps": 80},
    )
    model = load(run / "export/p.pb")
    assert model.predict([("red fox ran", "ran fox red"), ("red fox ran", "old owl sat")]) == [
        "same",
        "other",
    ]
    ab, ba = model.predict_proba([("w1 w2 w3 w4", "w1 w2"), ("w1 w2", "w1 w2 w3 w4")])
    assert abs(np.log(ab[0] / ab[1]) - np.log(ba[0] / ba[1])) > 1e-3


@pytest.mark.parametrize("pairs", ["aligned", "bilinear"])
def test_swapping_the_sides_of_a_symmetric_task_changes_nothing(tmp_path, pairs):
    task = {"train": write_pairs(tmp_path / "p.tsv", 100), "symmetric": True}
    run, _ = run_of(
        tmp_path, {"p": task}, model={"pairs": pairs, "calibrate": False}, train={"max_steps": 10}
    )
    model, rows = (
        load(run / "export/p.pb"),
        [("w1 w2 w3 w4", "w1 w2"), ("w5 new", "w6 w7 w5 w5"), ("", "w1")],
    )
    prob = model.predict_proba(rows)
    np.testing.assert_allclose(prob, model.predict_proba([row[::-1] for row in rows]), atol=1e-6)
    assert len(set(prob[:, 0])) == 3


def test_the_ngram_path_carries_an_untrained_network(tmp_path):
    tasks = {"a": {"train": write_texts(tmp_path / "a.tsv", 200), "test": 60}}
    train = {"max_steps": 1, "learning_rate": 1e-9}
    runs = [
        run_of(tmp_path, tasks, str(n), model={"ngrams": n}, train=train)[0] for n in (True, False)
    ]
    with_path, without = (
        as_json("evaluate", run)["tasks"]["a"]["test"]["accuracy"] for run in runs
    )
    assert with_path == 1
    assert without < 0.8
    assert b"ngrams" not in (runs[1] / "export/a.pb").read_bytes()


def test_without_calibration_the_mix_is_the_default(tmp_path, mixed_run):
    run, _ = run_of(
        tmp_path,
        {"a": two_tasks(tmp_path)["a"]},
        model={"calibrate": False},
        train={"max_steps": 5},
    )
    default = {"network": 0.5, "ngrams": 1.5}
    assert KeptModel.load(run / "kept/a.accuracy.npz").output.shares == default
    assert KeptModel.load(mixed_run / "kept/match.accuracy.npz").output.shares != default


def test_the_ngram_path_is_bounded_in_rows_and_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(table, "MOST_WEIGHTS", 4000)
    monkeypatch.setattr(sampling, "MOST_TOKENS", 2000)
    labels = [f"c{n}" for n in range(40)]
    tasks = {
        "a": {
            "train": write_texts(tmp_path / "a.tsv", 800, labels=labels, cues=[[x] for x in labels])
        }
    }
    (sample,) = sampling.training_sample(records_for(tmp_path, tasks), ["a"])
    assert 1500 < sample.lengths.sum() < 2200
    run, _ = run_of(tmp_path, tasks, train={"max_steps": 1})
    part = KeptModel.load(run / "kept/a.accuracy.npz").output.part(NgramPart)
    assert part.model.kernel.shape == (100, 40)


def four_tasks(folder):
    other = (("red", "pink"), ("blue", "teal"))
    kinds = {
        "base": (("0", "1"), CUES),
        "opposite": (("1", "0"), CUES),
        "words": (("no", "yes"), CUES),
        "colour": (("0", "1"), other),
    }
    return {
        t: {"train": write_texts(folder / f"{t}.tsv", 200, t, labels=x, cues=c)}
        for t, (x, c) in kinds.items()
    }


def test_pools_follow_the_data_and_not_the_spelling(tmp_path):
    (pool,) = plan_for(tmp_path, four_tasks(tmp_path)).config.model.pools
    assert pool == {"base": ["0", "1"], "opposite": ["1", "0"], "words": ["no", "yes"]}


@pytest.mark.parametrize("rows", [(42, 60), (74, 60), (76, 60)])  # where D rounds to over 1
def test_tasks_that_predict_each_other_perfectly_are_pooled(tmp_path, rows):
    tasks = {}
    for task, count in zip("ab", rows, strict=True):
        lines = (f"{task}{n} {('bad', 'good')[n % 2]}\t{n % 2}" for n in range(count))
        (tmp_path / f"{task}.tsv").write_text("\n".join(["text\tlabel", *lines]))
        tasks[task] = {
            "train": f"{task}.tsv",
            "dev": write_texts(tmp_path / "dev.tsv", 9, labels="01"),
        }
    assert plan_for(tmp_path, tasks).config.model.pools == [{"a": ["0", "1"], "b": ["0", "1"]}]


def test_the_config_overrules_the_pools(tmp_path):
    tasks, forced = four_tasks(tmp_path), [{"base": ["0", "1"], "colour": ["1", "0"]}]
    assert plan_for(tmp_path, tasks, model={"pools": []}).pools == []
    plan = plan_for(tmp_path, tasks, model={"pools": forced})
    colour, words = map(plan.phases[0].networks.get, ("colour", "words"))
    assert (colour.pool_order(0).tolist(), words.shape.outputs[0].pooled) == ([1, 0], False)
    with pytest.raises(InputError, match="with some of its labels"):
        plan_for(tmp_path, tasks, model={"pools": [{"base": ["0", "1"], "words": ["0", "1"]}]})


@pytest.mark.parametrize("ngrams", [True, False])
def test_a_pool_teaches_a_task_words_that_its_own_rows_lack(tmp_path, ngrams):
    cues = [("bad", "worse"), ("fair", "middling"), ("good", "better")]
    tasks = {
        "big": {"train": write_texts(tmp_path / "big.tsv", 600, labels="xyz", cues=cues)},
        "small": {
            "train": write_texts(
                tmp_path / "small.tsv", 90, labels="bca", cues=[c[:1] for c in cues], seed=1
            ),
            "dev": write_texts(tmp_path / "dev.tsv", 60, labels="bca", cues=cues, seed=2),
        },
    }
    run, log = run_of(
        tmp_path, tasks, model={"ngrams": ngrams}, train={"max_steps": 1 if ngrams else 300}
    )
    assert "big 'x' = small 'b'; big 'y' = small 'c'; big 'z' = small 'a'" in log
    assert load(run / "export/small.pb").predict([f"thing1 {c[1]} thing2" for c in cues]) == [
        "b",
        "c",
        "a",
    ]


@pytest.mark.parametrize(
    ("rows", "kept"), [(3, "the shared model"), (30, "the model trained alone")]
)
def test_a_few_dev_rows_do_not_make_the_guard_drop_sharing(tmp_path, monkeypatch, rows, kept):
    tasks = two_tasks(tmp_path)
    tasks["a"]["dev"] = write_texts(tmp_path / "dev.tsv", 130, "a", seed=1)

    def with_some_wrong(network, snapshot, dev):
        """Each model gets ten rows of its own wrong, and the shared one `rows` more."""
        truth = dev.labels.copy()
        wrong = slice(10, 20 + rows) if "shared" in network.shape.cnns.names else slice(10)
        truth[wrong] = 1 - truth[wrong]
        return [2 * np.eye(2, dtype=np.float32)[truth]]

    for module in (validation, network_part):
        monkeypatch.setattr(module, "network_logits", with_some_wrong)
    settings = {"target": "a", "train": {"max_epochs": 1}, "model": {"ngrams": False}}
    assert f"so {kept} is kept" in run_of(tmp_path, tasks, "run", **settings)[1]


def test_the_guard_falls_back_to_exactly_the_model_trained_alone(tmp_path, monkeypatch):
    tasks, settings = two_tasks(tmp_path), {"target": "a", "train": {"max_epochs": 20}}
    alone, _ = run_of(
        tmp_path, tasks, "alone", model={"ngrams": False, "sharing": "none"}, **settings
    )
    real = validation.network_logits

    def harmed_by_sharing(network, *arguments):
        (logits,) = real(network, *arguments)
        return [0 * logits if "shared" in network.shape.cnns.names else logits]

    for module in (validation, network_part):
        monkeypatch.setattr(module, "network_logits", harmed_by_sharing)
    guarded, log = run_of(tmp_path, tasks, "guarded", model={"ngrams": False}, **settings)
    assert "with sharing and 1.0000 alone, so the model trained alone is kept" in log
    assert as_json("evaluate", guarded)["tasks"]["a"] == as_json("evaluate", alone)["tasks"]["a"]


@pytest.mark.parametrize(
    ("model", "train", "expected"),
    [
        ({}, {}, ["joint", "finetune", "alone-a"]),
        ({}, {"finetune": False}, ["joint", "alone-a"]),
        ({"sharing": "shared_private"}, {}, ["joint"]),
        ({"sharing": "shared"}, {"guard": True}, ["joint", "alone-a"]),
    ],
)
def test_only_auto_adds_phases(tmp_path, model, train, expected):
    plan = plan_for(tmp_path, two_tasks(tmp_path), target="a", model=model, train=train)
    assert [phase.name for phase in plan.phases] == expected


@pytest.mark.parametrize("is_a_sheet", [True, False])
def test_a_sheets_labels_are_pooled_although_its_rows_are_hard(tmp_path, is_a_sheet):
    """The general task's model tells little of such rows, which is why they were picked."""
    rows = read_tsv(write_texts(tmp_path / "b.tsv", 1500, "b", noise=0.9))
    if is_a_sheet:
        rows = [{"text": x["text"], "suggested": "pos", "label": x["label"]} for x in rows]
    tasks = {"a": {"train": write_texts(tmp_path / "a.tsv", 1500, "a", noise=0.9)}}
    tasks["b"] = {"train": write_csv(tmp_path / "b.csv", rows)}
    assert len(plan_for(tmp_path, tasks, target="b").pools) == is_a_sheet


def read_tsv(path):
    return pd.read_csv(path, sep="\t").to_dict("records")


def test_class_weights_move_the_decision(tmp_path):
    rows = [f"row{n} same words\t{'rare' if n % 5 == 0 else 'usual'}\n" for n in range(300)]
    (tmp_path / "a.tsv").write_text("".join(rows))
    plan = plan_for(tmp_path, {"a": {"train": "a.tsv", "class_weights": "balanced"}})
    assert plan.outputs["a"].class_weights.tolist() == [2.5, 0.625]
    for name, weights in (("usual", None), ("rare", {"rare": 20})):
        task = {"train": "a.tsv", "class_weights": weights}
        run, _ = run_of(tmp_path, {"a": task}, name, train={"max_steps": 30}, text={"max_words": 2})
        assert load(run / "export/a.pb").predict(["new same words"]) == [name]


@pytest.mark.parametrize(("rows", "batch", "epochs"), [(300, 32, 20), (300_000, 128, 3)])
def test_defaults_adapt_to_the_size_of_the_data(tmp_path, rows, batch, epochs):
    records = records_for(tmp_path, {"a": two_tasks(tmp_path)["a"]}, train={"batch_size": "auto"})
    records.tasks["a"].shards["train"] = {"a.train.00000.tfrecord": rows}
    train = make_plan(load_config([tmp_path / "config.yaml"]), records, Inheritance()).config.train
    assert (train.batch_size, train.max_epochs) == (batch, epochs)


def test_the_adversary_hides_the_task_from_the_discriminator_and_a_fresh_probe(tmp_path):
    tasks = {task: {"train": f"{task}.tsv", "dev": 200} for task in "ab"}
    for task in tasks:
        # One word gives the task away, and says nothing about the label.
        path = tmp_path / f"{task}.tsv"
        write_texts(path, 500, seed=task)
        path.write_text(path.read_text().replace("\n", f"\n{task} ").removesuffix(f"{task} "))
    train = {"max_steps": 500, "max_epochs": 99, "patience": None, "eval_every": 500}
    found = []
    for weight in (1e-9, 0.3):
        model = {"adversarial": weight, "ngrams": False, "word_dropout": 0, "filters": 32}
        run, _ = run_of(tmp_path, tasks, str(weight), model=model, train=train)
        guessed = history(run, "train")[-1]["tasks"]["a"]["discriminator_accuracy"]
        found.append(as_json("evaluate", run)["probe"] | {"discriminator": guessed})
    unopposed, opposed = found
    assert opposed["chance"] == 0.5
    assert opposed["discriminator"] < unopposed["discriminator"] - 0.1
    assert opposed["shared"] < unopposed["shared"] - 0.08
    run, _ = run_of(tmp_path, tasks, train={"max_steps": 2, "probe": False})
    assert "probe" not in as_json("evaluate", run)


@pytest.mark.parametrize(("target", "features"), [("a", 16), ("many", 0), (None, 0)])
def test_a_task_with_many_labels_gets_no_bottleneck(tmp_path, target, features):
    labels = list("abcdefghijklmnopq")
    many = write_texts(tmp_path / "many.tsv", 170, labels=labels, cues=labels)
    tasks = {"a": {"train": write_texts(tmp_path / "a.tsv", 60)}, "many": {"train": many}}
    assert plan_for(tmp_path, tasks, target=target).config.model.bottleneck == features


MOODS = {"sad": ("bad", "awful"), "glad": ("good", "fine"), "calm": ("even",), "new": ("odd",)}


def moods(folder, name, *labels, spelled=None):
    cues, path = [MOODS[label] for label in labels], folder / f"{name}.tsv"
    return {"train": write_texts(path, 150, name, labels=spelled or labels, cues=cues)}


@pytest.mark.parametrize("target", [None, "b"])
def test_tasks_share_the_labels_that_they_have_in_common(tmp_path, target):
    tasks = {"a": moods(tmp_path, "a", "sad", "glad", "calm"), "b": {"train": "b.tsv"}}
    cues = [("bad",), ("good",), ("odd",)]
    write_texts(tmp_path / "b.tsv", 150, "b", labels=("sad", "glad", "new"), cues=cues)
    run, log = run_of(tmp_path, tasks, target=target, train={"max_steps": 40})
    assert "Pooled, since the labels 'glad', 'sad' mean the same: a, b." in log
    assert load(run / "export/b.pb").predict(["b1 awful", "b1 fine", "b1 odd"]) == [
        *("sad", "glad", "new")
    ]
    mtl("export", run, "--task", "b", "--out", tmp_path / "b.onnx")
    mtl("train", tmp_path / "b.tsv", "--from", run, "--out", tmp_path / "next")
    assert load(tmp_path / "next/export/b.pb").predict(["b1 awful"]) == ["sad"]


def test_equal_words_are_checked_against_the_rows(tmp_path):
    tasks = {
        "a": moods(tmp_path, "a", "sad", "glad"),
        "b": moods(tmp_path, "b", "calm", "new", spelled=("sad", "glad")),
    }
    assert plan_for(tmp_path, tasks).pools == []


@pytest.mark.parametrize("seeds", [(0, 0), (1, 2)], ids=["the same texts", "other texts"])
def test_two_things_that_exclude_each_other_are_not_pooled(tmp_path, seeds):
    tasks, cues = {}, list(MOODS.values())
    for name, labels, seed in zip(("anger", "joy"), ("1000", "0100"), seeds, strict=True):
        path = write_texts(tmp_path / f"{name}.tsv", 600, labels=labels, cues=cues, seed=seed)
        tasks[name] = {"train": path}
    assert plan_for(tmp_path, tasks).pools == []


@pytest.mark.parametrize(
    ("spelled", "expected"),
    [("ab", '{"0": "a", "1": "b"}'), ("12", '{"0": "1", "1": "2", "2": "big 2"}')],
)
def test_a_mapping_that_the_rows_only_suggest_can_be_pasted(tmp_path, spelled, expected):
    tasks = {
        "big": moods(tmp_path, "big", "sad", "glad", "new", spelled="012"),
        "mine": moods(tmp_path, "mine", "sad", "glad", spelled=spelled),
    }
    config = config_for(tmp_path, tasks, target="mine", train={"max_steps": 5})
    printed = mtl("train", config, "--out", tmp_path / "run").stdout
    pasted = shlex.split(printed.partition("a new run with: ")[2].splitlines()[0])
    assert pasted == ["--set", f"tasks.big.label_map={expected}"]
    mtl("train", config, *pasted, "--out", tmp_path / "again")
    (pool,) = load_config([tmp_path / "again/config.yaml"]).model.pools
    assert pool == {"big": list(spelled), "mine": list(spelled)}


def test_digits_from_the_targets_label_map_match_no_other_tasks_digits(tmp_path):
    tasks = {
        "big": moods(tmp_path, "big", "sad", "glad", "new", spelled="012"),
        "mine": moods(tmp_path, "mine", "sad", "glad") | {"label_map": {"sad": 0, "glad": 1}},
    }
    assert plan_for(tmp_path, tasks, target="mine").pools == []


def test_a_listed_pool_has_labels_in_common(tmp_path):
    tasks = {name: moods(tmp_path, name, "sad", "glad") for name in "ab"}
    with pytest.raises(InputError, match="'sad' stands where every other task has null"):
        plan_for(tmp_path, tasks, model={"pools": [{"a": ["sad", None], "b": [None, "glad"]}]})


@pytest.mark.parametrize(
    ("fewest", "quick", "target", "trained"),
    [(9000, 9999, "a", False), (10, 9999, None, True), (10, 20, None, False), (10, 20, "a", True)],
)
def test_corpus_vectors_are_trained_where_they_pay(
    tmp_path, monkeypatch, fewest, quick, target, trained
):
    monkeypatch.setattr(vectors, "FEWEST_TOKENS", fewest)
    monkeypatch.setattr(vectors, "QUICK_TOKENS", quick)
    sizes = {"a": 30, "b": 500}
    tasks = {t: {"train": write_texts(tmp_path / f"{t}.tsv", n, t)} for t, n in sizes.items()}
    config = config_for(tmp_path, tasks, target=target, vectors={"source": "auto"})
    said = mtl("prepare", config, "--out", tmp_path / "run").stderr
    assert ("Training word vectors" in said) is trained


@pytest.mark.parametrize(("max_tokens", "trained"), [(2, False), (400, True)])
def test_only_what_the_network_reads_counts_for_corpus_vectors(
    tmp_path, monkeypatch, max_tokens, trained
):
    monkeypatch.setattr(vectors, "FEWEST_TOKENS", 250)
    tasks = {"a": {"train": write_texts(tmp_path / "a.tsv", 120)}}
    settings = {"vectors": {"source": "auto"}, "text": {"max_tokens": max_tokens}}
    said = mtl("prepare", config_for(tmp_path, tasks, **settings), "--out", tmp_path / "run").stderr
    assert ("Training word vectors" in said) is trained
