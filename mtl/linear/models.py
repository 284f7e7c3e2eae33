"""Linear models, fitted with scikit-learn: on one task's rows, and on a pool's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_matrix, hstack, issparse
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.svm import LinearSVC

from mtl.core.labels import LabelMap, Pool
from mtl.core.metrics import quiet_fitting

RIDGE, SHRINKAGE = 0.5, 8
STACK_SHARE = 0.1  # the squared length of all stacked margins, where the n-grams have 1


@dataclass(frozen=True)
class Linear:
    kernel: np.ndarray  # [features, classes], or one column for two that exclude each other
    bias: np.ndarray

    @classmethod
    def of(cls, kernel: np.ndarray, bias: np.ndarray) -> "Linear":
        """From a column for each class."""
        if len(bias) == 2:
            return cls(kernel[:, 1:] - kernel[:, :1], bias[1:] - bias[:1])
        return cls(kernel, bias)

    def margins(self, matrix: csr_matrix) -> np.ndarray:
        margins = matrix @ self.kernel + self.bias
        return np.pad(margins, [(0, 0), (int(margins.shape[1] == 1), 0)])

    def fetched(self, label_map: LabelMap) -> "Linear":
        """This model for a task whose classes map, one to one, to this one's."""
        if len(self.bias) == 1:
            return self if label_map.classes[0] == 0 else Linear(-self.kernel, -self.bias)
        return Linear(label_map.fetch(self.kernel), label_map.fetch(self.bias))


Fit = Callable[..., Linear]  # from features, classes, their number, and the rows' weights


def fit_targets(
    fit: Fit, matrix: Any, targets: np.ndarray, classes: int, row_weights: np.ndarray
) -> Linear:
    """With several labels a row, each label gets a model, of the rows that tell of it."""
    if targets.ndim == 1:
        return fit(matrix, targets, classes, row_weights)
    models = []
    for present in targets.T[:classes].astype(int):
        known = present >= 0
        features = matrix if known.all() else matrix[known]
        models.append(fit(features, present[known], 2, row_weights[known]))
    return Linear(np.hstack([m.kernel for m in models]), np.concatenate([m.bias for m in models]))


def fit_pool(
    pool: Pool, owner: np.ndarray, labels: np.ndarray, fit: Fit, matrix: Any
) -> dict[str, list[Linear]]:
    """For each task: a model of its own rows and, in a pool of several, one of all their rows.

    `owner` names each row's task.
    """

    def of(rows: np.ndarray, targets: np.ndarray) -> Linear:
        return fit_targets(fit, matrix[rows], targets[rows], pool.classes, np.ones(rows.sum()))

    common = [of(np.ones(len(owner), bool), pool.send(owner, labels))] if len(pool.maps) > 1 else []
    return {
        task: [of(owner == task, labels), *(model.fetched(label_map) for model in common)]
        for task, label_map in pool.maps.items()
    }


def fit_linear(
    matrix: csr_matrix, labels: np.ndarray, classes: int, row_weights: np.ndarray | None = None
) -> Linear:
    """A linear SVM. A class without rows is never predicted."""
    present = np.unique(labels)
    kernel = np.zeros((matrix.shape[1], classes), np.float32)
    bias = np.full(classes, -2.0, np.float32)
    bias[present] = 0
    if len(present) > 1:
        used = np.flatnonzero(matrix.getnnz(0))
        svm = LinearSVC(
            C=0.4 if classes <= 3 else 1, dual=True, tol=1e-2, max_iter=200, random_state=0
        )
        with quiet_fitting():
            svm.fit(matrix[:, used], labels, sample_weight=row_weights)
        fitted = present[-len(svm.coef_) :]
        kernel[np.ix_(used, fitted)], bias[fitted] = svm.coef_.T, svm.intercept_
    return Linear.of(kernel, bias)


def fit_logistic(
    matrix: np.ndarray,
    labels: np.ndarray,
    classes: int,
    row_weights: np.ndarray | None = None,
    freedom: float | None = None,
) -> Linear:
    """Logistic regression on sentence vectors. A class without rows is never predicted.

    `freedom` is scikit-learn's C. The more classes there are, the more of it they need.
    """
    present = np.unique(labels)
    kernel, bias = np.zeros((matrix.shape[1], classes), "f"), np.full(classes, -10.0, "f")
    bias[present] = 0
    if len(present) > 1:
        # Encoders differ widely in how far their vectors lie from the mean.
        centre = matrix.mean(0)
        scale = max(float(np.linalg.norm(matrix - centre, axis=1).mean()), 1e-6)
        model = LogisticRegression(C=freedom or max(classes / 3, 1), max_iter=100, tol=1e-4)
        with quiet_fitting():
            model.fit((matrix - centre) / scale, labels, row_weights)
        fitted = present[-len(model.coef_) :]
        kernel[:, fitted] = model.coef_.T / scale
        bias[fitted] = model.intercept_ - centre @ kernel[:, fitted]
    return Linear.of(kernel, bias)


def fit_discriminant(
    matrix: np.ndarray, labels: np.ndarray, classes: int, row_weights: np.ndarray
) -> Linear:
    """Linear discriminant analysis, with its covariance shrunk most of the way to a sphere.

    Where labels are noisy, a class's mean says more than the borderline rows that a logistic
    regression goes by. scikit-learn's takes no weights.
    """
    shares = np.eye(classes)[labels] * row_weights[:, None]
    sizes, centre = shares.sum(0), matrix.mean(0)
    means = shares.T @ (matrix - centre) / sizes.clip(1e-30)[:, None]
    residuals = (matrix - centre - means[labels]) * np.sqrt(row_weights / sizes.sum())[:, None]
    covariance = residuals.T @ residuals
    sphere = SHRINKAGE * max(np.diag(covariance).mean(), 0.1 * matrix.var(0).mean(), 1e-12)
    kernel = np.linalg.solve(covariance + sphere * np.eye(len(centre)), means.T)
    bias = np.where(sizes > 0, -((means / 2 + centre) * kernel.T).sum(1), -10)
    return Linear.of(kernel.astype(np.float32), bias.astype(np.float32))


def fit_stacked(
    fit: Fit,
    matrix: Any,
    labels: np.ndarray,
    classes: int,
    row_weights: np.ndarray,
    stack: "Stack",
) -> Linear:
    """A linear model that also reads other tasks' margins. Those are linear too, so it stays so."""
    wider = [matrix, matrix @ stack.kernel - stack.mean]
    both = fit(
        hstack(wider, "csr") if issparse(matrix) else np.hstack(wider), labels, classes, row_weights
    )
    own, of_margins = np.split(both.kernel, [matrix.shape[1]])
    return Linear(own + stack.kernel @ of_margins, both.bias - stack.mean @ of_margins)


class Stack(NamedTuple):
    """Other tasks' linear models side by side, scaled to serve as features."""

    kernel: np.ndarray
    mean: np.ndarray

    @classmethod
    def of(cls, models: Sequence[Linear], matrix: csr_matrix) -> "Stack":
        kernel = np.hstack([model.kernel for model in models])
        spread = (matrix @ kernel).std(0).clip(1e-2)
        kernel *= np.sqrt(STACK_SHARE / kernel.shape[1]) / spread
        return cls(kernel, (matrix @ kernel).mean(0))


def balanced(labels: np.ndarray, row_weights: np.ndarray) -> np.ndarray:
    """The weights, scaled so that every class has the same part of their sum."""
    sums = np.bincount(labels, row_weights)
    return row_weights * (sums[sums > 0].mean() / sums[labels].clip(1e-30))


def fit_taught(
    matrix: csr_matrix, prob: np.ndarray, row_weights: np.ndarray, exclusive: bool = True
) -> Linear:
    """Ridge regression on a teacher's probabilities, scaled to an SVM's margins of -1 to 1.

    Unlike a label, a probability tells how strongly a text speaks for its class.
    """
    targets = 2 * prob[:, int(exclusive and prob.shape[1] == 2) :] - 1
    ridge = Ridge(alpha=RIDGE, solver="sparse_cg", tol=1e-3).fit(matrix, targets, row_weights)
    kernel = ridge.coef_.reshape(targets.shape[1], -1).T
    return Linear(kernel.astype(np.float32), np.ravel(ridge.intercept_).astype(np.float32))
