import numpy as np
import pytest
from sklearn.metrics import f1_score

from mtl.core.labels import LabelMap
from mtl.core.objectives.multi_label import MultiLabel
from mtl.core.objectives.one_label import OneLabel
from mtl.core.task import Input, TaskSpec
from mtl.data.splits import hold_out_several

SEVERAL = MultiLabel()


def spec(objective, labels):
    return TaskSpec(name="task", input=Input(), labels=list(labels), objective=objective)


def test_scores_are_scikit_learns():
    random = np.random.default_rng(0)
    prob, present = random.random((50, 4)), random.random((50, 4)) < 0.3
    found = SEVERAL.score(prob, SEVERAL.from_presence(present.astype(int)))
    for mean in ("micro", "macro"):
        assert found[f"{mean}_f1"] == pytest.approx(f1_score(present, prob >= 0.5, average=mean))


def test_labels_that_the_model_lacks_are_missed():
    targets = SEVERAL.targets([(0,), (1, 2, 2), ()], 2)
    found = SEVERAL.report(
        SEVERAL.answer(np.array([[0.9, 0], [0, 0.9], [0, 0]])),
        targets,
        np.arange(3),
        ["a", "b"],
        None,
    )
    assert [found[key] for key in ("accuracy", "micro_f1")] == pytest.approx([2 / 3, 4 / 6])
    assert found["classes"]["b"] == {"examples": 1, "precision": 1, "recall": 1, "f1": 1}


def test_a_rare_labels_threshold_stays_near_the_common_one():
    """The first label decides the common one. The others' rows lie far below it."""
    present = np.arange(2000)[:, None] < [1000, 300, 2]
    prob = np.where(present, [0.9, 0.1, 0.1], [0.5, 0.02, 0.02])
    usual, frequent, rare = SEVERAL.tuned(prob, SEVERAL.from_presence(present * 1)).thresholds
    assert 0.02 < frequent < 0.1 < 0.5 < rare < usual < 0.9


def test_targets_pass_between_tasks_as_far_as_common_labels_tell():
    one, several = spec(OneLabel(), "abx"), spec(SEVERAL, "bay")
    to_one = LabelMap.by_name(several.labels, one.labels)
    borrowed = several.borrow(one, np.array([0, 2, -1]), to_one)
    assert borrowed.tolist() == [[0, 1, -1, 0], [0, 0, -1, 0], [-1, -1, -1, -1]]
    targets = SEVERAL.targets([(0, 2), (0, 1), (2,), (-1,)], 3)
    assert one.borrow(several, targets, to_one.inverse()).tolist() == [1, -1, -1, -1]


@pytest.mark.parametrize("seed", range(5))
def test_a_split_keeps_rare_labels_on_both_sides(seed):
    classes = (
        [(0,)] * 120 + [()] * 60 + [(0, rare) for rare in range(1, 9)] * 2 + [(9,), (1, 10)] * 2
    )
    held = hold_out_several(classes, np.arange(200), 40, seed)
    assert held.sum() == 40
    for side in (held, ~held):
        assert {x for row in np.flatnonzero(side) for x in classes[row]} == set(range(11))
    assert sum(classes[row] == () for row in np.flatnonzero(held)) == 12


def test_a_split_keeps_groups_whole_and_a_labels_only_row():
    held = hold_out_several([(0,), (1,), (0,), (0,), (0,)], np.array([1, 1, 2, 2, 3]), 4, 0)
    assert held.tolist() == [False, False, True, True, True]
