import numpy as np
import pytest
from scipy.sparse import csr_matrix

from mtl.core.labels import LabelMap
from mtl.core.objectives.multi_label import MultiLabel
from mtl.core.objectives.one_label import OneLabel
from mtl.core.task import Input, TaskSpec
from mtl.linear.models import (
    fit_discriminant,
    fit_logistic,
    fit_svm,
    fit_targets,
    fit_taught,
)

WORDS = csr_matrix(np.eye(4, dtype=np.float32))  # a row for each of four words


def test_a_class_without_rows_is_never_predicted():
    model = fit_svm(WORDS, np.array([0, 2, 3, 3]), 4)
    assert model.margins(WORDS).argmax(1).tolist() == [0, 2, 3, 3]
    assert not model.kernel[:, 1].any()


def test_a_field_without_any_known_word_favours_no_class():
    model = fit_svm(csr_matrix((4, 4), dtype=np.float32), np.array([0, 1, 2, 2]), 3)
    assert not model.margins(WORDS).any()


@pytest.mark.parametrize("fit", [fit_logistic, fit_discriminant])
@pytest.mark.parametrize("labels", [[0, 2, 3, 3], [1, 1, 1, 1]])
def test_nor_by_a_model_of_sentence_vectors(fit, labels):
    model = fit(WORDS.toarray(), np.array(labels), 4, np.full(4, 9.0))
    assert model.margins(WORDS).argmax(1).tolist() == labels


def test_a_discriminant_divides_halfway_between_the_weighted_means():
    rows, weights = np.array([[0.0], [4.0], [9.0], [9.0]]), np.array([3.0, 1, 1, 1])
    model = fit_discriminant(rows, np.array([0, 0, 1, 1]), 2, weights)
    assert model.margins(np.array([[4.9], [5.1]])).argmax(1).tolist() == [0, 1]


def test_two_classes_are_stored_as_one_column():
    model = fit_svm(WORDS, np.array([0, 1, 1, 0]), 2)
    assert model.kernel.shape == (4, 1)
    assert model.fetched(LabelMap((1, 0), 2)).margins(WORDS).argmax(1).tolist() == [1, 0, 0, 1]


def test_a_heavier_row_wins_a_conflict():
    model = fit_svm(WORDS[[0, 0]], np.array([0, 1]), 2, np.array([1.0, 5.0]))
    assert model.margins(WORDS[0]).argmax() == 1


def test_each_of_several_labels_is_fitted_on_the_rows_that_tell_of_it():
    targets = np.array([[1, 1, 0], [1, 0, 0], [0, -1, 0], [0, -1, 0]])
    task = TaskSpec(name="t", input=Input(), labels=["a", "b"], objective=MultiLabel())
    model = fit_targets(fit_svm, task, WORDS, targets, np.ones(4))
    assert (model.margins(WORDS)[:, 0] > 0).tolist() == [True, True, False, False]
    assert np.sign(model.kernel[:, 1]).tolist() == [1, -1, 0, 0]
    assert model.fetched(LabelMap((1, 0), 2)).bias.tolist() == model.bias[::-1].tolist()


def test_a_surer_teacher_gives_a_wider_margin():
    prob = np.float32([[0.1, 0.9], [0.4, 0.6], [0.6, 0.4], [0.9, 0.1]])
    margins = fit_taught(WORDS, OneLabel().taught_margins(prob), np.ones(4)).margins(WORDS)[:, 1]
    assert margins == pytest.approx(np.array([0.8, 0.2, -0.2, -0.8]) / 1.5, abs=1e-3)
