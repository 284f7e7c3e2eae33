"""Nothing is lost: kills, signals, damage, a full disk, a second job, changes and divergence."""

import errno
import random
import shutil
import signal
import subprocess
import time
from unittest import mock

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from mtl import files
from mtl.runs.folder import locked
from mtl.selection import selector as selection
from stepping import at_step
from support import COMMAND, config_for, contents, history, mtl, outcome, refusal, two_tasks

LIMITS = {
    "max_epochs": 6,
    "eval_every": 20,
    "checkpoint_every": 7,
    "log_every": 5,
    "patience": None,
    "threads": 1,
}


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    """A config with all three phases, and its run left alone."""
    folder = tmp_path_factory.mktemp("reference")
    config = config_for(folder, two_tasks(folder, noise=0.3), target="a", train=LIMITS)
    mtl("train", config, "--out", folder / "run")
    return config, folder / "run"


def newest_step(run):
    return max((int(path.stem[5:]) for path in run.glob("checkpoints/step-*")), default=0)


def test_a_process_killed_at_random_points_ends_with_identical_weights(tmp_path):
    tasks = two_tasks(tmp_path, noise=0.3)
    train = LIMITS | {"max_epochs": 25, "schedule": "bandit", "checkpoint_every": 3}
    config = config_for(tmp_path, tasks, target="a", train=train, vectors={"source": "corpus"})
    mtl("train", config, "--out", tmp_path / "alone")
    run, chance, total = tmp_path / "killed", random.Random(0), newest_step(tmp_path / "alone")
    for point, mid_save in zip(
        sorted(chance.sample(range(total - 100), 2)), [False, True], strict=True
    ):
        point = max(point, newest_step(run) + 1)
        with subprocess.Popen(
            [*COMMAND, "train", config, "--out", run], stderr=subprocess.DEVNULL
        ) as job:
            while job.poll() is None and newest_step(run) < point:
                time.sleep(0.002)
            while (
                job.poll() is None
                and mid_save
                and not any(run.glob(f"checkpoints/.*{job.pid}.partial"))
            ):
                pass
            time.sleep(0 if mid_save else chance.random() / 100)
            job.kill()
        assert job.returncode == -signal.SIGKILL
    assert "Resuming" in mtl("train", config, "--out", run).stderr
    assert outcome(run) == outcome(tmp_path / "alone")
    assert not list(run.rglob("*.partial"))
    events = EventAccumulator(str(run / "tensorboard"), purge_orphaned_data=False).Reload()
    assert [p.step for p in events.Scalars("a/dev/loss")] == [
        e["step"] for e in history(run, "dev")
    ]


@pytest.mark.parametrize(
    ("number", "step"),
    [(signal.SIGINT, 11), (signal.SIGTERM, 80), (signal.SIGINT, 72), (signal.SIGTERM, 120)],
)
def test_a_signal_saves_and_exits(reference, tmp_path, monkeypatch, number, step):
    config, whole = reference
    at_step(monkeypatch, step, lambda _: signal.raise_signal(number))
    assert f"saved at step {step}" in mtl("train", config, "--out", tmp_path, status=1).stderr
    assert newest_step(tmp_path) == step
    assert "has not finished" in refusal("evaluate", tmp_path)
    mtl("train", config, "--out", tmp_path)
    assert outcome(tmp_path) == outcome(whole)


@pytest.mark.parametrize(
    "damage", [lambda b: b[: len(b) // 2], lambda b: b[:900] + b"flipped" + b[907:]]
)
def test_a_damaged_checkpoint_falls_back_to_the_one_before(
    reference, tmp_path, monkeypatch, damage
):
    config, whole = reference
    at_step(monkeypatch, 30, lambda _: signal.raise_signal(signal.SIGINT))
    mtl("train", config, "--out", tmp_path, status=1)
    newest = tmp_path / "checkpoints/step-000000030.npz"
    newest.write_bytes(damage(newest.read_bytes()))
    log = mtl("train", config, "--out", tmp_path).stderr
    assert f"warning: {newest} is damaged" in log
    assert "Resuming from step 28" in log
    assert outcome(tmp_path) == outcome(whole)


def test_a_full_disk_leaves_the_last_good_state(reference, tmp_path, monkeypatch):
    config, whole = reference

    def no_space(file, **_):
        file.write(b"half a checkpoint")
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        at_step(patch, 16, lambda _: patch.setattr(files.np, "savez", no_space))
        assert "No space left" in mtl("train", config, "--out", tmp_path, status=1).stderr
    assert sorted(contents(tmp_path / "checkpoints")) == [
        "step-000000007.npz",
        "step-000000014.npz",
    ]
    mtl("train", config, "--out", tmp_path)
    assert outcome(tmp_path) == outcome(whole)


def test_a_second_job_is_refused(reference):
    config, run = reference
    with locked(run):
        assert "Another job" in refusal("train", config, "--out", run)


@pytest.fixture
def finished(reference, tmp_path):
    """A copy of the reference, inputs and all, as on another machine."""
    copy = shutil.copytree(reference[0].parent, tmp_path / "copy")
    config = copy / "config.yaml"
    config.write_text(config.read_text().replace(str(reference[0].parent), str(copy)))
    return config, copy / "run"


@pytest.mark.parametrize(
    "options", [[], ["--set", "train.log_every=9"], ["--set", "train.max_epochs=2"]]
)
def test_a_finished_run_is_left_as_it_is(finished, options):
    config, run = finished
    before = contents(run)
    assert "is finished" in mtl("train", config, "--out", run, *options).stderr
    assert contents(run) == before


def test_raised_limits_continue_the_joint_phase_and_redo_the_rest(finished):
    config, run = finished
    before, mixed = history(run), ["--set", "train.max_epochs=8", "--set", "train.max_steps=9"]
    assert "higher limits" in refusal("train", config, "--out", run, *mixed)
    assert (
        "Resuming from step 72"
        in mtl("train", config, "--out", run, "--set", "train.max_epochs=8").stderr
    )
    after = history(run, "dev")
    assert {e["phase"]: e["step"] for e in after} == {"joint": 96, "finetune": 144, "alone-a": 192}
    assert [e for e in history(run) if e["step"] < 72] == [e for e in before if e["step"] < 72]
    assert len({e["step"] for e in after}) == len(after)


@pytest.mark.parametrize("command", ["train", "prepare"])
def test_changed_data_or_model_is_refused_by_name(finished, command):
    config, run = finished
    before = contents(run)
    with (config.parent / "b.tsv").open("a") as file:
        file.write("one more\tpos\n")
    message = refusal(command, config, "--out", run, "--set", "model.filters=9")
    assert all(
        part in message
        for part in ("tasks.b.train", "model.filters (8 then, 9 now)", "--overwrite")
    )
    assert contents(run) == before


def test_overwrite_replaces_the_run_only_once_the_new_one_has_succeeded(finished):
    config, run = finished
    (run / "export/mine.pb").write_text("mine")
    before, again = contents(run), ["train", config, "--out", run, "--overwrite", "--set", "seed=1"]
    # Not a real SIGINT, which is ignored here if the tests were started as a background job.
    with mock.patch.object(selection.Selector, "select", side_effect=KeyboardInterrupt):
        mtl(*again, status=1)
    assert contents(run).items() >= before.items()
    assert "Resuming" in mtl(*again).stderr
    after = contents(run)
    assert after["export/a.pb"] != before["export/a.pb"]
    assert after["export/mine.pb"] == before["export/mine.pb"]
    assert not [name for name in after if name.startswith(".")]


@pytest.mark.parametrize(
    ("debug", "where"), [("false", "train.debug_numerics=true"), ("true", "in the op ")]
)
def test_a_non_finite_value_stops_the_run_at_that_step(
    reference, tmp_path, monkeypatch, debug, where
):
    def poison(stepper):
        weights = stepper.state.of_task("b")["own"]
        weights.assign(weights * 1e30)

    at_step(monkeypatch, 16, poison)
    options = ["--set", "train.schedule=alternating", "--set", f"train.debug_numerics={debug}"]
    log = mtl("train", reference[0], "--out", tmp_path, *options, status=1).stderr
    assert "Step 16: the task 'b' gave a non-finite value" in log
    assert where in log
    assert "checkpoint of step 14" in log
    assert np.abs(np.load(tmp_path / "checkpoints/step-000000014.npz")["task/b"]).max() < 1e3


def test_overwrite_replaces_a_run_whose_state_is_damaged(tmp_path):
    config = config_for(tmp_path, two_tasks(tmp_path), train={"max_steps": 2})
    command = ["train", config, "--out", tmp_path / "run"]
    mtl(*command)
    (tmp_path / "run/run.json").write_text('{"format_ver')
    assert "--overwrite" in refusal(*command)
    mtl(*command, "--overwrite")
    assert "is finished" in mtl(*command).stderr
