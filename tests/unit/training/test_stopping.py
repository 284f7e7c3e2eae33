import pytest

from mtl.config.schema import Train
from mtl.planning.phases import ALONE, Phase
from mtl.training.progress import Evaluation, Progress
from mtl.training.stopping import Limits, best_for, out_of_patience


@pytest.mark.parametrize(
    ("merits", "expected"),
    [
        ([], False),
        ([7, 8, 7], False),
        ([7, 9, 7, 8], True),
        ([8, 8, 8], True),
        ([8, 7, 9, 8], False),
    ],
)
def test_patience_counts_from_the_best_score_not_the_last(merits, expected):
    assert out_of_patience(merits, 2) is expected


@pytest.mark.parametrize(("early", "expected"), [(0.87, 2), (0.9, 1)])
def test_a_task_leaves_the_common_best_only_for_more_than_noise(early, expected):
    def scored(step, a, b):
        scores = {t: {"accuracy": x, "loss": 1, "examples": 100} for t, x in (("a", a), ("b", b))}
        return Evaluation(step=step, phase="joint", scores=scores)

    evaluations = [scored(1, early, 0.5), scored(2, 0.8, 0.9)]
    assert best_for("a", evaluations, "accuracy", None).step == expected
    assert best_for("a", evaluations, "accuracy", "a").step == 1


def test_an_average_that_is_better_on_dev_wins():
    last = Evaluation(step=9, phase="joint", scores={"a": {"accuracy": 0.8, "loss": 0.5}})
    better = {"a": {"accuracy": 0.81, "loss": 0.6}}
    mean = Evaluation(step=9, phase="joint", scores=better, averaged=[6, 9])
    assert best_for("a", [last, mean], "accuracy", "a") is mean
    assert best_for("a", [last, mean], "loss", "a") is last


@pytest.mark.parametrize(
    ("train", "steps", "reason"),
    [({}, 30, "its 3 epochs were done"), ({"max_steps": 24}, 12, "train.max_steps was reached")],
)
def test_tasks_that_train_alone_divide_the_runs_limit(train, steps, reason):
    phase = Phase(name="", kind=ALONE, networks={}, steps_per_epoch=10, epochs=3, eval_every=1)
    limits = Limits.of(Train(**train), [phase, phase], Progress())
    assert [limits.reached(Progress(phase_step=n)) for n in (steps - 1, steps)] == [None, reason]
