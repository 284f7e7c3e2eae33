from types import SimpleNamespace

import numpy as np
from scipy.sparse import csr_matrix

from mtl.analysis import querying
from mtl.analysis.querying import pick, worth_of
from mtl.core.objectives.multi_label import MultiLabel
from mtl.core.objectives.one_label import OneLabel
from support import sentences


def worth_under(objective, prob, counts):
    model = SimpleNamespace(outputs=[SimpleNamespace(objective=objective, labels=counts)])
    return worth_of(model, [objective.answer(prob)], [counts])


def test_an_uncertain_row_is_worth_more_and_more_still_about_a_rare_class():
    prob = np.array([[0.9, 0.1, 0], [0.55, 0.45, 0], [0.55, 0, 0.45]])
    worth, about = worth_under(OneLabel(), prob, [99, 50, 3])
    assert (np.argsort(-worth).tolist(), about.tolist()) == ([2, 1, 0], [1, 1, 2])


def test_with_several_labels_doubt_is_nearness_to_a_threshold():
    objective = MultiLabel(thresholds=(0.2, 0.5))
    worth, about = worth_under(objective, np.array([[0.5, 0], [0.2, 0], [0, 0.95]]), [9, 9])
    assert (np.argsort(-worth).tolist(), about.tolist()) == ([1, 0, 2], [0, 0, 1])


def test_a_near_copy_of_a_pick_gives_way():
    texts = [("where is my parcel",), ("where is my parcel?",), ("cancel the order",)]
    assert pick(texts, np.array([1, 0.99, 0.6]), np.zeros(3), 2) == [0, 2]
    assert pick(texts, np.zeros(3), np.zeros(3), 9) == [0, 2, 1]


def test_a_pick_is_compared_with_a_bounded_number_of_rows(monkeypatch):
    monkeypatch.setattr(querying, "ROUND", 5)
    compared, multiply = [], csr_matrix.__matmul__

    def watched(matrix, vector):
        compared.append(matrix.shape[0])
        return multiply(matrix, vector)

    monkeypatch.setattr(csr_matrix, "__matmul__", watched)
    texts = [(text,) for text in sentences(1000)]
    picked = pick(texts, np.linspace(1, 0, 1000), np.arange(1000) % 3, 102)
    assert (len(set(picked)), max(compared)) == (102, 50)
