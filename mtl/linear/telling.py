"""A linear model of only the n-grams that tell the classes apart.

Among the thousands of n-grams of a long text, an SVM needs very many rows to find the few that
decide its label. A test of each n-gram by itself finds them in a few dozen.
"""

import numpy as np
from scipy.sparse import csr_matrix, diags
from scipy.special import xlogy

from mtl.linear.models import Linear, fit_svm

LEAST_G = 10.8  # chance reaches it for one n-gram in a thousand


def g_statistics(matrix: csr_matrix, labels: np.ndarray) -> np.ndarray:
    """Return for each n-gram the G-test of its presence, against the class that it tells best."""
    present = (matrix != 0).astype(np.float32).tocsr()
    rows = len(labels)
    having = present.getnnz(0)
    largest = np.zeros(matrix.shape[1])
    for label in np.unique(labels):
        size = np.sum(labels == label)
        inside = present[labels == label].getnnz(0)
        cells = inside, having - inside, size - inside, rows - size - having + inside
        margins = having, rows - having, size, rows - size
        information = sum(xlogy(n, n) for n in cells) - sum(xlogy(n, n) for n in margins)
        largest = np.maximum(largest, 2 * (information + xlogy(rows, rows)))
    return largest


def fit_telling(
    matrix: csr_matrix, labels: np.ndarray, classes: int, row_weights: np.ndarray
) -> Linear:
    """Fit an SVM on the n-grams that pass the G-test, each scaled by how clearly it does."""
    factors = np.sqrt(np.maximum(g_statistics(matrix, labels) - LEAST_G, 0))
    if not factors.any():
        return Linear.of(np.zeros((matrix.shape[1], classes), "f"), np.zeros(classes, "f"))
    # All rows are scaled alike, to a mean square of 1, so that the model stays linear in `matrix`.
    squares = np.asarray(matrix.power(2).mean(0)).ravel()
    factors = (factors / np.sqrt(squares @ factors**2)).astype(np.float32)
    scaled = (matrix @ diags(factors)).tocsr()
    scaled.eliminate_zeros()
    model = fit_svm(scaled, labels, classes, row_weights)
    return Linear(model.kernel * factors[:, None], model.bias)
