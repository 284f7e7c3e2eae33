from dataclasses import replace

import numpy as np

from mtl.core.objectives.multi_label import MultiLabel
from mtl.core.objectives.one_label import OneLabel
from mtl.data.folds import Folds
from mtl.text.rows import Rows


def rows_of(labels, **numbers):
    empty = Rows.from_packed(np.zeros(0), np.zeros((1, len(labels)), int), np.array(labels))
    return replace(empty, **{name: np.array(values) for name, values in numbers.items()})


def test_folds_keep_groups_whole_and_labels_even():
    labels = np.repeat([0, 1], [32, 8])
    fold = Folds.deal(rows_of(labels, groups=np.arange(40) // 2), OneLabel(), 4).fold
    assert (fold[::2] == fold[1::2]).all()
    assert np.bincount(fold, labels).tolist() == [2] * 4


def test_a_row_with_several_labels_is_dealt_by_its_rarest():
    targets = [[1, int(row % 4 == 0), 0] for row in range(16)]
    fold = Folds.deal(rows_of(targets), MultiLabel(), 4).fold
    assert fold[::4].tolist() == [0, 1, 2, 3]


def test_each_row_is_answered_in_its_place_and_without_its_group_or_its_copies():
    rows = rows_of([0] * 6, groups=[5, 4, 5, 3, 4, 2], copies=[0, 1, 2, 0, 4, 5])

    def answer(usable, asked):
        return np.array([[row, *usable] for row in np.flatnonzero(asked)])

    found = Folds.deal(rows, OneLabel(), 4).answer(answer)
    assert found[:, 0].tolist() == [0, 1, 2, 3, 4, 5]
    assert found[0, 1:].tolist() == [0, 1, 0, 0, 1, 1]
    assert found[1, 1:].tolist() == [1, 0, 1, 1, 0, 1]
