"""Whole runs: stopping, what is kept, and what is recorded."""

import json
import shutil

import numpy as np
import pytest
import yaml
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from mtl.model.kept import KeptModel
from stepping import plan_for
from support import DATA, ROOT, as_json, config_for, history, mtl, refusal, two_tasks, write_texts

NETWORK_ONLY = {"ngrams": False, "calibrate": False}


def one_task(folder, rows=100, **options):
    return {"a": {"train": write_texts(folder / "a.tsv", rows, **options)}}


def trained(folder, tasks, **settings):
    mtl("train", config_for(folder, tasks, **settings), "--out", folder / "run", "--overwrite")
    return folder / "run"


def test_overfitting_ends_the_run_and_the_best_weights_are_exported(tmp_path):
    tasks = one_task(tmp_path, noise=0.5)
    tasks["a"]["dev"] = write_texts(tmp_path / "dev.tsv", 200, noise=0.5, seed=1)
    train = {
        "max_epochs": 500,
        "eval_every": 10,
        "patience": 3,
        "metric": "loss",
        "average": 1,
        "warmup": 0,
    }
    run = trained(tmp_path, tasks, train=train, model=NETWORK_ONLY)
    losses = [entry["tasks"]["a"]["loss"] for entry in history(run, "dev")]
    assert losses.index(min(losses)) == len(losses) - 4
    assert "overfitting" in (run / "train.log").read_text()
    assert "overfitting" in json.loads((run / "run.json").read_text())["stops"]["alone-a"]
    exported = as_json("evaluate", run / "export/a.pb", "--data", tmp_path / "dev.tsv")
    assert exported["tasks"]["a"]["data"]["loss"] == pytest.approx(min(losses), abs=1e-5)
    assert losses[-1] > min(losses) + 0.001


@pytest.mark.parametrize(
    ("limits", "steps"),
    [
        ({"max_steps": 13}, [10, 13]),
        ({"max_epochs": 3, "eval_every": "epoch"}, [5, 10, 15]),
        ({"max_minutes": 1e-9}, [1]),
    ],
)
def test_each_limit_stops_the_run_and_its_last_step_is_evaluated(tmp_path, limits, steps):
    run = trained(tmp_path, one_task(tmp_path), train={"eval_every": 10} | limits)
    assert [entry["step"] for entry in history(run, "dev")] == steps


def test_only_the_newest_checkpoints_stay(tmp_path):
    train = {"max_steps": 20, "checkpoint_every": 3, "keep_checkpoints": 2}
    run = trained(tmp_path, one_task(tmp_path), train=train)
    assert sorted(p.name for p in run.glob("checkpoints/step-*")) == [
        "step-000000018.npz",
        "step-000000020.npz",
    ]


@pytest.mark.parametrize(("which", "steps"), [("last", [60, 80]), ("best", [20, 40])])
def test_averaged_weights_are_the_mean_and_are_kept_only_if_better(tmp_path, which, steps):
    tasks = one_task(tmp_path)
    # Dev has the opposite labels, so the earliest weights are the best.
    tasks["a"]["dev"] = write_texts(tmp_path / "dev.tsv", 40, labels=("pos", "neg"))
    train = {
        "max_steps": 80,
        "eval_every": 20,
        "metric": "loss",
        "average": 2,
        "average_of": which,
        "keep_checkpoints": 9,
    }
    run = trained(tmp_path, tasks, train=train)
    parts = [np.load(run / f"checkpoints/weights-{step:09d}.npz")["task/a"] for step in steps]
    mean = np.load(run / "checkpoints/weights-000000080-averaged.npz")["task/a"]
    np.testing.assert_allclose(mean, np.mean(parts, 0), atol=1e-6)
    origin = KeptModel.load(run / "kept/a.loss.npz").origin
    assert (origin.step, origin.averaged) == (20, [])


@pytest.mark.parametrize(
    ("general", "specific", "sizes"),
    [(1000, 250, (128, 32)), (250, 1000, (128, 500)), (1000, 20, (128, 8))],
)
def test_scaled_batches_whichever_task_is_larger(tmp_path, general, specific, sizes):
    dev = write_texts(tmp_path / "dev.tsv", 10, "dev")
    rows = {"general": general, "specific": specific}
    tasks = {
        t: {"train": write_texts(tmp_path / f"{t}.tsv", n, t), "dev": dev} for t, n in rows.items()
    }
    plan = plan_for(
        tmp_path, tasks, target="specific", train={"batch_size": 128, "scale_batches": True}
    )
    assert tuple(task.batch_size for task in plan.tasks.values()) == sizes
    assert plan.phases[0].steps_per_epoch == 2 * -(-general // 128)


def test_the_classic_recipe_alternates_and_both_sides_count(tmp_path):
    options = ["--set", "train.max_steps=6", "--set", "model.filters=4", "--set", "vectors.dim=8"]
    mtl("train", ROOT / "configs/classic.yaml", "--out", tmp_path, *options)
    steps = [{t: v["steps"] for t, v in e["tasks"].items()} for e in history(tmp_path, "train")]
    assert steps == [{"general": n, "specific": n} for n in (1, 2, 3)]
    assert [path.name for path in (tmp_path / "export").iterdir()] == ["specific.pb"]
    answers = mtl(
        "predict",
        tmp_path / "export/specific.pb",
        stdin="怎么\t密码\n余额\t密码\n怎么\t余额\n密码\t怎么\n",
    )
    assert len(set(answers.stdout.splitlines())) == 4


def test_the_defaults_train_on_the_sample_files(tmp_path):
    result = mtl(
        "train",
        DATA / "products.csv",
        DATA / "tickets_zh.jsonl",
        "--target",
        "tickets_zh",
        "--out",
        tmp_path,
    )
    assert f"| mtl predict {tmp_path}/export/tickets_zh.pb" in result.stdout
    answer = mtl("predict", tmp_path / "export/tickets_zh.pb", stdin="退款什么时候到账\n").stdout
    assert json.loads(answer)["label"] == "退款"


def test_the_pinned_config_gives_the_same_model(tmp_path):
    first = trained(
        tmp_path, two_tasks(tmp_path), target="a", train={"batch_size": "auto", "patience": 1}
    )
    pinned = yaml.safe_load((first / "config.yaml").read_text())
    assert [
        key for s in ("vectors", "model", "train") for key, v in pinned[s].items() if v == "auto"
    ] == ["checkpoint_every", "device", "replicas", "steps_per_call"]
    mtl("train", first / "config.yaml", "--out", tmp_path / "again")
    assert (first / "export/a.pb").read_bytes() == (tmp_path / "again/export/a.pb").read_bytes()
    assert "is finished" in mtl("train", first / "config.yaml", "--out", first).stderr


def test_a_moved_run_works_without_its_checkpoints(mixed_run, tmp_path):
    moved = shutil.copytree(
        mixed_run, tmp_path / "moved", ignore=shutil.ignore_patterns("checkpoints")
    )
    mtl("export", moved, "--task", "match", "--out", tmp_path / "m.pb")
    assert (tmp_path / "m.pb").read_bytes() == (mixed_run / "export/match.pb").read_bytes()


def test_the_best_model_by_another_metric_can_be_used(mixed_run, tmp_path):
    stored = as_json("evaluate", mixed_run)["tasks"]
    for task, splits in as_json("evaluate", mixed_run, "--best", "accuracy")["tasks"].items():
        for split, found in splits.items():
            assert found["classes"] == stored[task][split]["classes"]
            assert found["loss"] == pytest.approx(stored[task][split]["loss"], abs=1e-6)
    mtl("export", mixed_run, "--task", "films", "--best", "loss", "--out", tmp_path / "f.pb")
    assert b'"metric": "loss"' in (tmp_path / "f.pb").read_bytes()
    assert "also_keep" in refusal("evaluate", mixed_run, "--best", "macro_f1")


def test_every_series_reaches_history_log_and_tensorboard(mixed_run):
    events = EventAccumulator(str(mixed_run / "tensorboard")).Reload()
    names = [
        "loss",
        "adversarial",
        "orthogonality",
        "l2",
        "accuracy",
        "learning_rate",
        "gradient_norm",
        "discriminator_accuracy",
    ]
    log = (mixed_run / "train.log").read_text(encoding="utf-8")
    for name in names:
        expected = [
            (e["step"], e["tasks"]["films"][name])
            for e in history(mixed_run, "train")
            if "films" in e["tasks"]
        ]
        found = [(point.step, point.value) for point in events.Scalars(f"films/train/{name}")]
        np.testing.assert_allclose(found, expected, rtol=1e-6)
        assert expected[-1][1] > 0
        assert f"{name.replace('_', ' ')} {expected[-1][1]:.4g}" in log
    for tag in ("match/dev/macro_f1", "best/accuracy"):
        assert [point.step for point in events.Scalars(tag)] == [50, 100, 150]
    for tag in ("speed/steps_per_second", "speed/tokens_per_second", "policy/hotels"):
        assert [point.step for point in events.Scalars(tag)] == [
            20,
            40,
            50,
            60,
            80,
            100,
            120,
            140,
            150,
        ]
    sample = history(mixed_run, "dev")[-1]["samples"]["hotels"][0]
    assert (
        sample["texts"][0]
        in events.Tensors("hotels/samples")[-1].tensor_proto.string_val[0].decode()
    )
    assert sample["texts"][0] in log
    assert "tensorflow" in json.loads((mixed_run / "run.json").read_text())["versions"]


def test_the_profiler_writes_a_trace(tmp_path):
    run = trained(tmp_path, one_task(tmp_path), train={"max_steps": 6, "profile": [3, 4]})
    (trace,) = run.glob("tensorboard/plugins/profile/*/*.xplane.pb")
    assert b"ResourceApplyAdam" in trace.read_bytes()
