import json

import numpy as np

from mtl.config.schema import Lessons, Train
from mtl.training.schedules import Bandit, LookBackAndForward, Stage

THREE = [Stage(name) for name in "abc"]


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
    train = Train(lessons=Lessons(back=0.2, forward=0.1, **settings), metric="accuracy")
    return LookBackAndForward(THREE, 0, {}, train)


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
