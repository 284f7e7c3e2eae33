import json
import signal

import numpy as np
import pytest

from mtl.config.schema import Lessons
from mtl.training.schedules import Bandit, Lesson, LookBackAndForward, schedule_for
from support import at_step, config_for, history, mtl, outcome, plan_for, two_tasks, write_texts

THREE = [Lesson(name) for name in "abc"]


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
    schedule = schedule_for(plan, plan.phases[0], {})
    assert schedule.policy()[0] == pytest.approx(expected, abs=0.001)
    assert np.mean([schedule.choose(step) == 0 for step in range(2000)]) == pytest.approx(
        expected, abs=0.04
    )


def test_the_bandit_follows_the_gain_and_follows_it_when_it_moves():
    bandit, noise = Bandit(THREE, 0, {}), np.random.default_rng(0)
    for best, steps in ((2, range(600)), (0, range(600, 2000))):
        for step in steps:
            lesson = bandit.choose(step)
            bandit.after_step(lesson, 1.0, 0.01 * (lesson == best) + noise.normal(0, 0.002))
        assert bandit.policy()[best] > 0.7
        assert bandit.policy().min() > 0.05 / 3
    restored = Bandit(THREE, 0, json.loads(json.dumps(bandit.state)))
    assert restored.policy().tolist() == bandit.policy().tolist()


def lessons(**settings):
    return LookBackAndForward(THREE, 0, {}, Lessons(back=0.2, forward=0.1, **settings), "accuracy")


def test_lessons_move_on_when_the_loss_passes_the_threshold():
    schedule, policies = lessons(threshold=0.5), []
    for loss in (0.6, 0.4, 0.4, 0.4):
        for _ in range(20):
            schedule.after_step(schedule.state["current"], loss, 0)
        policies.append(schedule.policy())
    expected = [[0.9, 0.05, 0.05], [0.2, 0.7, 0.1], [0.1, 0.1, 0.8], [0.1, 0.1, 0.8]]
    np.testing.assert_allclose(policies, expected)


def test_lessons_move_on_when_the_dev_score_stalls():
    schedule, current = lessons(signal="dev", stall=2), []
    for accuracy in (0.6, 0.7, 0.7, 0.65):
        schedule.after_evaluation({"a": {"accuracy": accuracy}})
        current.append(schedule.state["current"])
    assert current == [0, 0, 0, 1]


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
