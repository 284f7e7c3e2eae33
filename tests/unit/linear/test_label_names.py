import numpy as np
import pytest

from mtl.core.objectives.multi_label import MultiLabel
from mtl.core.objectives.one_label import OneLabel
from mtl.core.task import Input, TaskSpec
from mtl.linear.names import Names, UnlabeledPool, units

DIM, CLASSES = 40, 4
NO_ROWS = np.zeros((0, DIM), "f"), np.zeros(0, int)


def spec(objective=None, classes=CLASSES):
    labels = list("abcd"[:classes])
    return TaskSpec(name="a", input=Input(), labels=labels, objective=objective or OneLabel())


@pytest.fixture
def world():
    """Rows around four centres, and names that lie only roughly in the centres' directions."""
    random = np.random.default_rng(0)
    centres = units(random.normal(size=(CLASSES, DIM)))
    labels = np.arange(600) % CLASSES
    rows = units(centres[labels] + 0.22 * random.normal(size=(600, DIM))).astype("f")
    names = units(centres + 0.3 * random.normal(size=centres.shape)).astype("f")
    return rows, labels, names


def accuracy(model, rows, labels):
    return np.mean(model.margins(rows).argmax(1) == labels)


def test_self_training_improves_on_the_names(world):
    rows, labels, names = world
    plain, trained = (
        Names(spec(), names, UnlabeledPool(rows), rounds).with_rows(*NO_ROWS) for rounds in (0, 4)
    )
    assert 0.5 < accuracy(plain, rows, labels) < 0.9
    assert accuracy(trained, rows, labels) > 0.97


def test_one_row_a_label_improves_on_the_names(world):
    rows, labels, names = world
    alone = Names(spec(), names, UnlabeledPool(rows), 0).with_rows(*NO_ROWS)
    with_rows = Names(spec(), names, None, 0).with_rows(rows[:4], labels[:4])
    assert accuracy(with_rows, rows, labels) > accuracy(alone, rows, labels)


def test_names_that_the_rows_do_not_bear_out_say_nothing(world):
    rows, labels, names = world
    right, misleading = (
        Names(spec(), own, None, 0).alone(rows[:40], labels[:40]) for own in (names, names[::-1])
    )
    assert accuracy(right, rows, labels) > 0.5
    assert not misleading.margins(rows).any()


def test_two_opposed_labels_have_one_margin_and_two_free_ones_two(world):
    rows, _, names = world
    pool = UnlabeledPool(rows)
    opposed = Names(spec(classes=2), names[:2], pool, 0).with_rows(*NO_ROWS)
    free = Names(spec(MultiLabel(), 2), names[:2], pool, 0).with_rows(NO_ROWS[0], np.zeros((0, 3)))
    assert (len(opposed.bias), len(free.bias)) == (1, 2)


def test_with_several_labels_a_row_gets_about_one_or_two(world):
    rows, labels, names = world
    model = Names(spec(MultiLabel()), names, UnlabeledPool(rows), 0)
    chosen = model.with_rows(NO_ROWS[0], np.zeros((0, 5))).margins(rows) > 0
    assert 1 < chosen.sum(1).mean() < 2
    assert chosen[np.arange(600), labels].mean() > 0.8
