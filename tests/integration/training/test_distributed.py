"""What can be proved about GPUs and clusters on a machine that has neither."""

import json
import os
import signal
import subprocess
import time
from types import SimpleNamespace

import numpy as np
import pytest
from tensorflow.python.framework import kernels

from backbones import write_model
from mtl.backend import tf
from mtl.config.schema import Train
from mtl.training import step
from mtl.training.distributed import devices
from mtl.training.progress import Progress
from mtl.training.schedules import Stage
from stepping import at_step, step_once, stepper_for
from support import (
    COMMAND,
    as_json,
    config_for,
    history,
    mtl,
    refusal,
    two_tasks,
    write_pairs,
    write_texts,
)

NO_DROPOUT = {"dropout": 0, "word_dropout": 0, "l2": 0.01, "orthogonality": 0.5, "adversarial": 0.5}
FLOATS = (tf.float16, tf.float32, tf.float64)


def mixed_tasks(folder):
    (folder / "inbox.txt").write_text("a1 a2\na3 good\n")
    texts = {"train": write_texts(folder / "a.tsv", 60, "a"), "unlabeled": "inbox.txt"}
    return {"a": texts, "p": {"train": write_pairs(folder / "p.tsv", 60)}}


def has_gpu_kernel(node):
    def fits(constraint):
        value = node.attr[constraint.name]
        return all(
            t in constraint.allowed_values.list.type for t in value.list.type or [value.type]
        )

    registered = kernels.get_registered_kernels_for_op(node.op).kernel
    return any(
        k.device_type in ("GPU", "DEFAULT") and all(map(fits, k.constraint)) for k in registered
    )


def float_ops_on_gpu(stepper, task, monkeypatch):
    """The step's, after checking that each can run there."""
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: [kind])
    config, variables = stepper.step_config(task), stepper.state.of_task(task)
    function = tf.function(lambda feed: step.train_step(config, variables, feed), autograph=False)
    graph = function.get_concrete_function(step.FEED_SPEC).graph.as_graph_def()
    nodes = [*graph.node, *(node for f in graph.library.function for node in f.node_def)]
    floats = [
        n
        for n in nodes
        if n.op != "Placeholder" and any(a.type in FLOATS for a in n.attr.values() if a.type)
    ]
    assert {"MatMul", "UnsortedSegmentMax", "ResourceApplyAdam"} <= {node.op for node in floats}
    assert not {node.op for node in nodes if node.op.startswith("PyFunc")}
    assert not {node.op for node in floats if not has_gpu_kernel(node)}
    on_host = set() if config.shape.encoder.pretrained else {"/device:CPU:0"}
    assert {node.device for node in nodes if node.op == "Unique"} == on_host
    return floats


def tuning_stepper(folder, **train):
    train |= {"backbone_layers": "all", "unlabeled_share": 0.2, "batch_size": 7}
    settings = {"backbone": write_model(folder / "model"), "model": NO_DROPOUT, "train": train}
    return stepper_for(folder, mixed_tasks(folder), phase=1, **settings)


@pytest.mark.parametrize("mixed", [False, True])
@pytest.mark.parametrize("task", ["a", "p"])
def test_every_float_op_of_a_step_has_a_gpu_kernel(tmp_path, monkeypatch, task, mixed):
    optimizer = "adamw" if mixed else "sgd"
    train = {"mixed_precision": mixed, "optimizer": optimizer}
    stepper = stepper_for(tmp_path, mixed_tasks(tmp_path), model={"l2": 0.1}, train=train)
    floats = float_ops_on_gpu(stepper, task, monkeypatch)
    assert any(node.attr["T"].type == tf.float16 for node in floats if node.op == "MatMul") == mixed


@pytest.mark.parametrize("task", ["a", "p"])
def test_so_has_every_float_op_of_a_step_that_fine_tunes(tmp_path, monkeypatch, task):
    ops = float_ops_on_gpu(tuning_stepper(tmp_path), task, monkeypatch)
    assert {"Erf", "BatchMatMulV2", "BiasAddGrad"} <= {node.op for node in ops}


def test_the_kernel_check_can_fail():
    assert not has_gpu_kernel(tf.compat.v1.NodeDef(op="MatrixLogarithm", attr={"T": {"type": 1}}))


@pytest.mark.parametrize(
    ("task", "batch"), [("a", 7), ("p", 7), ("p", 1)], ids=["texts", "pairs", "an empty share"]
)
def test_a_step_on_two_devices_equals_the_step_on_one(tmp_path, task, batch):
    tasks, train = (
        mixed_tasks(tmp_path),
        {"batch_size": batch, "optimizer": "sgd", "clip_norm": 0.1},
    )
    one, two = (
        step_once(
            stepper_for(tmp_path, tasks, model=NO_DROPOUT, train=train | {"replicas": n}), task
        )
        for n in (1, 2)
    )
    assert one[1]["gradient_norm"] > 0.1
    assert two[1] == pytest.approx(one[1], rel=1e-4, abs=1e-6)
    for name, change in one[0].items():
        # The discriminator's first Adam step is a sign, which rounding can flip; its moments count.
        if name != "discriminator":
            np.testing.assert_allclose(two[0][name], change, rtol=1e-3, atol=1e-6, err_msg=name)


@pytest.mark.parametrize("task", ["a", "p"])
def test_so_does_a_step_that_fine_tunes_with_one_optimizer_for_all_tasks(tmp_path, task):
    one, two = (step_once(tuning_stepper(tmp_path, replicas=n), task) for n in (1, 2))
    assert two[1] == pytest.approx(one[1], rel=1e-4, abs=1e-6)
    moments = [name for name in one[0] if "backbone/" in name]
    assert moments == ["optimizer/backbone/m", "optimizer/backbone/v"]
    assert np.abs(one[0]["backbone"]).max() == pytest.approx(1e-4 * 0.5 / 0.94, rel=0.01)
    np.testing.assert_allclose(two[0][moments[0]], one[0][moments[0]], rtol=1e-3, atol=1e-6)
    assert not one[0]["standard"].any()


def test_replicas_stay_equal_and_draw_different_dropout_masks(tmp_path):
    stepper = stepper_for(tmp_path, two_tasks(tmp_path), train={"replicas": 2})
    progress = Progress()
    assert len(stepper.train([stepper.take(Stage(task), progress, 0.5) for task in "aba"])) == 3
    for variable in stepper.state.variables.values():
        np.testing.assert_array_equal(
            *stepper.devices.strategy.experimental_local_results(variable)
        )
    feeds, _ = stepper.feeds(stepper.take(Stage("a"), progress, 0.5))
    first, second = (step._noise([50], step.Counters(*feed.counters), 1).numpy() for feed in feeds)
    assert (first != second).all()


def last_weights(run):
    return dict(np.load(max(run.glob("checkpoints/step-*"))))


def test_several_steps_in_a_call_train_as_single_steps_do(tmp_path):
    config = config_for(tmp_path, two_tasks(tmp_path), train={"max_steps": 23, "log_every": 10})
    for count in (1, 4):
        mtl(
            "train",
            config,
            "--out",
            tmp_path / str(count),
            "--set",
            f"train.steps_per_call={count}",
        )
    assert [entry["step"] for entry in history(tmp_path / "4", "train")] == [10, 20, 23]
    np.testing.assert_allclose(*(last_weights(tmp_path / n)["shared"] for n in "14"), atol=1e-4)


def test_a_call_of_several_steps_stops_at_the_one_that_diverges(tmp_path, monkeypatch):
    def poison(stepper):
        weights = stepper.state.of_task("b")["own"]
        weights.assign(weights * np.inf)

    at_step(monkeypatch, 2, poison)
    config = config_for(
        tmp_path, two_tasks(tmp_path), train={"steps_per_call": 4, "schedule": "alternating"}
    )
    assert (
        "Step 6: the task 'b'" in mtl("train", config, "--out", tmp_path / "run", status=1).stderr
    )


def test_train_on_two_replicas_resume_on_one_and_export(tmp_path, monkeypatch):
    config, run = (
        config_for(tmp_path, two_tasks(tmp_path), train={"max_steps": 80}),
        tmp_path / "run",
    )
    at_step(monkeypatch, 2, lambda _: signal.raise_signal(signal.SIGINT))
    log = mtl("train", config, "--out", run, "--set", "train.replicas=2", status=1).stderr
    assert "Training on CPU:0, CPU:1" in log
    assert "Resuming from step 20" in mtl("train", config, "--out", run).stderr
    assert (
        as_json("evaluate", run / "export/a.pb", "--data", tmp_path / "a.tsv")["tasks"]["a"][
            "data"
        ]["accuracy"]
        > 0.95
    )


def test_mixed_precision_trains_to_about_the_float32_accuracy(tmp_path):
    task = {"train": write_texts(tmp_path / "a.tsv", 700, noise=0.1), "test": 300}
    config = config_for(tmp_path, {"a": task}, model={"ngrams": False}, train={"max_steps": 150})
    found = {}
    for mixed in ("false", "true"):
        mtl("train", config, "--out", tmp_path / mixed, "--set", f"train.mixed_precision={mixed}")
        found[mixed] = as_json("evaluate", tmp_path / mixed)["tasks"]["a"]["test"]
    assert found["true"]["accuracy"] == pytest.approx(found["false"]["accuracy"], abs=0.02)
    assert found["true"]["accuracy"] > 0.85
    assert found["true"]["loss"] != found["false"]["loss"]


def test_an_overflow_skips_the_step_and_halves_the_loss_scale(tmp_path):
    stepper = stepper_for(
        tmp_path, two_tasks(tmp_path), model={"orthogonality": 1e6}, train={"mixed_precision": True}
    )
    changes, statistics, _ = step_once(stepper)
    assert not statistics["diverged"]
    assert {name: change.tolist() for name, change in changes.items() if change.any()} == {
        "optimizer/loss_scale": [-(2**14), 0]
    }


def test_a_gpu_that_is_not_there_is_an_error(tmp_path):
    config = config_for(tmp_path, two_tasks(tmp_path), train={"device": "gpu"})
    assert "TensorFlow sees 0" in refusal("train", config, "--out", tmp_path / "run")


@pytest.mark.parametrize(("setting", "expected"), [("grow", True), ("all", False), (512, 512)])
def test_the_memory_setting_reaches_each_gpu(monkeypatch, setting, expected):
    calls = []
    monkeypatch.setattr(tf.config, "set_visible_devices", lambda *_: None)
    monkeypatch.setattr(
        tf.config.experimental, "set_memory_growth", lambda *call: calls.append(call)
    )
    monkeypatch.setattr(
        tf.config,
        "set_logical_device_configuration",
        lambda gpu, parts: calls.append((gpu, parts[0].memory_limit)),
    )
    devices._configure(Train(gpu_memory=setting), ["first", "second"], 2)
    assert calls == [("first", expected), ("second", expected)]


def test_a_malformed_tf_config_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("TF_CONFIG", '{"cluster": {"worker": ["localhost:1"]}}')
    assert "TF_CONFIG must look like" in refusal(
        "train", config_for(tmp_path, two_tasks(tmp_path)), "--out", tmp_path / "run"
    )


@pytest.mark.parametrize(
    ("given", "trains"),
    [
        ({}, True),
        ({"cluster": {"master": ["a:1"]}, "task": {"type": "master", "index": "0"}}, True),
        ({"cluster": {"chief": ["a:1"], "evaluator": ["b:1"]}, "task": {"type": "chief"}}, True),
        ({"cluster": {"worker": ["a:1"]}, "task": {"type": "evaluator", "index": 0}}, False),
    ],
)
def test_a_tf_config_without_a_second_trainer(tmp_path, monkeypatch, given, trains):
    def no_cluster(*_):
        raise AssertionError("nothing may be connected to")

    monkeypatch.setattr(tf.distribute, "MultiWorkerMirroredStrategy", no_cluster)
    monkeypatch.setenv("TF_CONFIG", json.dumps(given))
    config = config_for(tmp_path, two_tasks(tmp_path), train={"max_steps": 1})
    mtl("train", config, "--out", tmp_path / "run")
    assert (tmp_path / "run/export/a.pb").exists() == trains


def test_the_gpu_extra_is_advised_only_where_it_installs(tmp_path, monkeypatch):
    config = config_for(tmp_path, two_tasks(tmp_path), train={"device": "gpu"})
    for platform, advised in (("linux", True), ("win32", False), ("darwin", False)):
        monkeypatch.setattr(devices, "sys", SimpleNamespace(platform=platform), raising=False)
        assert ("extra `gpu`" in refusal("train", config, "--out", tmp_path / "run")) == advised


@pytest.fixture
def workers():
    """Starts two workers in a network namespace of their own: they listen on all interfaces."""
    script = "ip link set lo up && echo up && exec sleep 900"
    jobs = [subprocess.Popen(["unshare", "-n", "sh", "-c", script], stdout=subprocess.PIPE)]
    assert jobs[0].stdout.readline() == b"up\n"

    def start(*arguments, names=("worker", "worker"), only=(0, 1)):
        cluster = {}
        for number, name in enumerate(names):
            cluster.setdefault(name, []).append(f"127.0.0.1:{2222 + number}")
        for number in only:
            task = {"type": names[number], "index": str(names[:number].count(names[number]))}
            environment = {k: v for k, v in os.environ.items() if "proxy" not in k.lower()}
            environment["TF_CONFIG"] = json.dumps({"cluster": cluster, "task": task})
            command = ["nsenter", "-t", str(jobs[0].pid), "-n", *COMMAND, *map(str, arguments)]
            jobs.append(
                subprocess.Popen(
                    command,
                    env=environment,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    text=True,
                )
            )
        return jobs[-len(only) :]

    yield start
    for job in jobs:
        job.kill()
        job.communicate()


@pytest.mark.heavy("needs root on Linux, for a network namespace")
def test_two_workers_train_together_and_resume_after_either_is_killed(tmp_path, workers):
    train = {
        "max_steps": 400,
        "max_epochs": 99,
        "patience": None,
        "eval_every": 50,
        "threads": 1,
        "optimizer": "sgd",
    }
    config, run = (
        config_for(tmp_path, two_tasks(tmp_path, noise=0.2), train=train),
        tmp_path / "run",
    )
    for victim, point in ((1, 50), (0, 200)):
        jobs = workers("train", config, "--out", run)
        while not (run / f"checkpoints/step-{point:09d}.npz").exists():
            assert [job.poll() for job in jobs] == [None, None], [
                job.stderr.read() for job in jobs if job.poll()
            ]
            time.sleep(0.01)
        jobs[victim].kill()
        _, log = jobs[1 - victim].communicate(timeout=180)
        assert jobs[1 - victim].returncode == 1
        assert "error: Lost contact with another worker" in log.splitlines()[-1]

    jobs = workers("train", config, "--out", run)
    (printed, log), (silent, _) = (job.communicate(timeout=400) for job in jobs)
    assert [job.returncode for job in jobs] == [0, 0]
    assert "Resuming from step" in log
    assert ("Models: " in printed, silent) == (True, "")
    mtl("train", config, "--out", tmp_path / "local", "--set", "train.replicas=2")
    assert [e["step"] for e in history(run, "dev")] == list(range(50, 401, 50))
    np.testing.assert_allclose(
        *(last_weights(r)["shared"] for r in (run, tmp_path / "local")), atol=1e-3
    )


@pytest.mark.heavy("needs root on Linux, for a network namespace")
@pytest.mark.parametrize(
    ("only", "moment"), [((0,), "is waiting"), ((0, 1), "Training word vectors")]
)
def test_sigterm_stops_a_chief_that_is_not_training_yet(tmp_path, workers, only, moment):
    tasks = {"a": {"train": write_texts(tmp_path / "a.tsv", 30_000)}}
    config = config_for(tmp_path, tasks, vectors={"source": "corpus"}, train={"threads": 1})
    names = ("master", "worker", "evaluator")
    jobs = workers("train", config, "--out", tmp_path / "run", names=names, only=only)
    assert any(moment in line for line in jobs[0].stderr)
    time.sleep(2 if len(only) == 1 else 0)  # TensorFlow would have set its handler by now
    jobs[0].send_signal(signal.SIGTERM)
    assert [job.wait(120) for job in jobs] == [1] * len(only)
    assert "error: Stopped" in jobs[0].stderr.read()
    assert not (tmp_path / "run/checkpoints").exists()
