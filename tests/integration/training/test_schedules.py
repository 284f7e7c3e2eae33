import signal

import numpy as np
import pytest

from mtl.training.schedules import schedule_for
from stepping import at_step, plan_for
from support import config_for, history, mtl, outcome, two_tasks, write_texts


@pytest.mark.parametrize(
    ("temperature", "weight", "expected"), [(1, 1, 0.9), (2, 1, 0.75), (1000, 1, 0.5), (2, 3, 0.5)]
)
def test_sampling_follows_size_temperature_and_weight(tmp_path, temperature, weight, expected):
    tasks = {
        "big": {"train": write_texts(tmp_path / "big.tsv", 460), "dev": 10},
        "small": {
            "train": write_texts(tmp_path / "small.tsv", 60, "x"),
            "dev": 10,
            "weight": weight,
        },
    }
    plan = plan_for(tmp_path, tasks, train={"temperature": temperature}, model={"pools": []})
    schedule = schedule_for(plan.config, plan.phases[0], {})
    assert schedule.policy()[0] == pytest.approx(expected, abs=0.001)
    assert np.mean([schedule.choose(step) == 0 for step in range(2000)]) == pytest.approx(
        expected, abs=0.04
    )


def test_length_lessons_are_logged_and_survive_a_resume(tmp_path, monkeypatch):
    train = {
        "schedule": "lessons",
        "lessons": {"over": "lengths", "threshold": 9},
        "max_steps": 130,
        "log_every": 10,
        "patience": None,
    }
    config = config_for(tmp_path, two_tasks(tmp_path), train=train)
    mtl("train", config, "--out", tmp_path / "alone")
    policies = [entry["policy"] for entry in history(tmp_path / "alone", "train")]
    assert list(dict.fromkeys(max(p, key=p.get) for p in policies))[:3] == [
        "a",
        "b/length-1",
        "b/length-2",
    ]
    at_step(monkeypatch, 57, lambda _: signal.raise_signal(signal.SIGINT))
    mtl("train", config, "--out", tmp_path / "run", status=1)
    mtl("train", config, "--out", tmp_path / "run")
    assert outcome(tmp_path / "run") == outcome(tmp_path / "alone")
