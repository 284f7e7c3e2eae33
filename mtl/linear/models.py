"""Linear models, and the ways of fitting one with scikit-learn."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_matrix, hstack, issparse
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.svm import LinearSVC

from mtl.core.labels import LabelMap
from mtl.core.metrics import quiet_fitting
from mtl.core.objectives.one_label import balanced
from mtl.core.task import TaskSpec
from mtl.linear.threads import few_threads

RIDGE, SHRINKAGE = 0.5, 8
SPARSE_RIDGE, DENSE_RIDGE = 1.5, 4.0  # for amounts
STACK_SHARE = 0.1  # the squared length of all stacked margins, where the n-grams have 1


@dataclass(frozen=True)
class Linear:
    """A model whose margins are linear in its features."""

    kernel: np.ndarray  # [features, classes], or one column for two that exclude each other
    bias: np.ndarray

    @classmethod
    def of(cls, kernel: np.ndarray, bias: np.ndarray) -> "Linear":
        """Return the model of a choice, from a column for each class."""
        if len(bias) == 2:
            return cls(kernel[:, 1:] - kernel[:, :1], bias[1:] - bias[:1])
        return cls(kernel, bias)

    @classmethod
    def added(cls, models: Sequence["Linear"], weights: np.ndarray) -> "Linear":
        """Return the model whose margins are the weighted sum of these models'."""
        weighted = list(zip(weights.tolist(), models, strict=True))
        kernel = np.sum([weight * model.kernel for weight, model in weighted], 0)
        bias = np.sum([weight * model.bias for weight, model in weighted], 0)
        return cls(kernel, bias)

    def margins(self, matrix: Any) -> np.ndarray:
        """Return [rows, classes]. Of two classes that exclude each other, the first has zeros."""
        margins = matrix @ self.kernel + self.bias
        if margins.shape[1] == 1:
            return np.pad(margins, [(0, 0), (1, 0)])
        return margins

    def fetched(self, label_map: LabelMap) -> "Linear":
        """Return this model for a task whose classes map, one to one, to this one's."""
        if len(self.bias) == 1:
            return self if label_map.classes[0] == 0 else Linear(-self.kernel, -self.bias)
        return Linear(label_map.fetch(self.kernel), label_map.fetch(self.bias))


# Fits one choice: from the rows' features, their classes, the number of classes, and their weights.
Learner = Callable[[Any, np.ndarray, int, np.ndarray], Linear]


def with_even_classes(learner: Learner) -> Learner:
    """Return a learner that gives each class the same part of the rows' weights."""

    def evened(matrix: Any, labels: np.ndarray, classes: int, weights: np.ndarray) -> Linear:
        return learner(matrix, labels, classes, balanced(labels, weights))

    return evened


def fit_targets(
    learner: Learner, task: TaskSpec, matrix: Any, targets: np.ndarray, row_weights: np.ndarray
) -> Linear:
    """Return a model of the task's targets. The learner fits each of the objective's choices.

    A number has none, and gets `fit_amounts`.
    """
    choices = task.objective.choices(targets, task.classes)
    if not choices:
        return fit_amounts(task, matrix, targets, row_weights)
    models = []
    for choice in choices:
        features = matrix if choice.rows.all() else matrix[choice.rows]
        models.append(learner(features, choice.labels, choice.classes, row_weights[choice.rows]))
    return Linear(np.hstack([m.kernel for m in models]), np.concatenate([m.bias for m in models]))


def fit_amounts(
    task: TaskSpec, matrix: Any, targets: np.ndarray, row_weights: np.ndarray
) -> Linear:
    """Fit a ridge regression on the `Objective.amounts` of a number or of grades."""
    amounts = task.objective.amounts(targets, task.classes)
    assert amounts is not None
    weights, intercept = np.zeros(matrix.shape[1]), 0.0
    if amounts.rows.any():
        features = matrix[amounts.rows]
        ridge = Ridge(alpha=SPARSE_RIDGE, solver="sparse_cg", tol=1e-3)
        if not issparse(features):
            ridge = Ridge(alpha=DENSE_RIDGE * _spread(features) ** 2)
        with quiet_fitting():
            ridge.fit(features, amounts.values, row_weights[amounts.rows])
        weights, intercept = ridge.coef_, ridge.intercept_
    kernel = np.outer(weights, amounts.slopes).astype(np.float32)
    return Linear.of(kernel, (intercept * amounts.slopes + amounts.offsets).astype(np.float32))


def _spread(matrix: np.ndarray) -> float:
    """Return how far the rows lie from their mean. Encoders differ widely in that."""
    return max(float(np.linalg.norm(matrix - matrix.mean(0), axis=1).mean()), 1e-6)


def fit_svm(
    matrix: csr_matrix, labels: np.ndarray, classes: int, row_weights: np.ndarray | None = None
) -> Linear:
    """Fit a linear SVM on sparse features. A class without rows is never predicted."""
    present = np.unique(labels)
    kernel = np.zeros((matrix.shape[1], classes), np.float32)
    bias = np.full(classes, -2.0, np.float32)
    bias[present] = 0
    used = np.flatnonzero(matrix.getnnz(0))  # none, for a field that is empty or only identifiers
    if len(present) > 1 and len(used):
        svm = LinearSVC(
            C=0.4 if classes <= 3 else 1, dual=True, tol=1e-2, max_iter=200, random_state=0
        )
        with quiet_fitting():
            svm.fit(matrix[:, used], labels, sample_weight=row_weights)
        fitted = present[-len(svm.coef_) :]
        kernel[np.ix_(used, fitted)] = svm.coef_.T
        bias[fitted] = svm.intercept_
    return Linear.of(kernel, bias)


def fit_logistic(
    matrix: np.ndarray,
    labels: np.ndarray,
    classes: int,
    row_weights: np.ndarray | None = None,
    freedom: float | None = None,
) -> Linear:
    """Fit a logistic regression on dense features. A class without rows is never predicted.

    `freedom` is scikit-learn's C. The more classes there are, the more of it they need.
    """
    present = np.unique(labels)
    kernel = np.zeros((matrix.shape[1], classes), np.float32)
    bias = np.full(classes, -10.0, np.float32)
    bias[present] = 0
    if len(present) > 1:
        centre = matrix.mean(0)
        scale = _spread(matrix)
        model = LogisticRegression(C=freedom or max(classes / 3, 1), max_iter=100, tol=1e-4)
        with quiet_fitting(), few_threads(matrix.size):
            model.fit((matrix - centre) / scale, labels, row_weights)
        fitted = present[-len(model.coef_) :]
        kernel[:, fitted] = model.coef_.T / scale
        bias[fitted] = model.intercept_ - centre @ kernel[:, fitted]
    return Linear.of(kernel, bias)


def fit_discriminant(
    matrix: np.ndarray, labels: np.ndarray, classes: int, row_weights: np.ndarray
) -> Linear:
    """Fit a linear discriminant, with its covariance shrunk most of the way to a sphere.

    Where labels are noisy, a class's mean says more than the borderline rows that a logistic
    regression goes by. scikit-learn's takes no weights.
    """
    shares = np.eye(classes)[labels] * row_weights[:, None]
    sizes = shares.sum(0)
    centre = matrix.mean(0)
    means = shares.T @ (matrix - centre) / sizes.clip(1e-30)[:, None]
    residuals = (matrix - centre - means[labels]) * np.sqrt(row_weights / sizes.sum())[:, None]
    covariance = residuals.T @ residuals
    sphere = SHRINKAGE * max(np.diag(covariance).mean(), 0.1 * matrix.var(0).mean(), 1e-12)
    kernel = np.linalg.solve(covariance + sphere * np.eye(len(centre)), means.T)
    bias = np.where(sizes > 0, -((means / 2 + centre) * kernel.T).sum(1), -10)
    return Linear.of(kernel.astype(np.float32), bias.astype(np.float32))


class Stack(NamedTuple):
    """Other tasks' linear models side by side, scaled to serve as features."""

    kernel: np.ndarray
    mean: np.ndarray

    @classmethod
    def of(cls, models: Sequence[Linear], matrix: csr_matrix) -> "Stack":
        """Return the stack whose margins for the rows of `matrix` are centred and equally wide."""
        kernel = np.hstack([model.kernel for model in models])
        spread = (matrix @ kernel).std(0).clip(1e-2)
        kernel *= np.sqrt(STACK_SHARE / kernel.shape[1]) / spread
        return cls(kernel, (matrix @ kernel).mean(0))

    def widened(self, matrix: Any) -> Any:
        """Return the features with the stacked margins after them."""
        both = [matrix, matrix @ self.kernel - self.mean]
        return hstack(both, "csr") if issparse(matrix) else np.hstack(both)

    def narrowed(self, model: Linear) -> Linear:
        """Return a model of `widened` features as one of the plain ones. It is linear in those."""
        own, of_margins = np.split(model.kernel, [len(self.kernel)])
        return Linear(own + self.kernel @ of_margins, model.bias - self.mean @ of_margins)


def fit_taught(matrix: Any, targets: np.ndarray, row_weights: np.ndarray) -> Linear:
    """Fit a ridge regression on the `Objective.taught_margins` of a teacher's probabilities.

    Unlike a label, a probability tells how strongly a text speaks for its class.
    """
    ridge = Ridge(alpha=RIDGE, solver="sparse_cg", tol=1e-3).fit(matrix, targets, row_weights)
    kernel = ridge.coef_.reshape(targets.shape[1], -1).T
    return Linear(kernel.astype(np.float32), np.ravel(ridge.intercept_).astype(np.float32))
