"""Fitting the linear n-gram path with scikit-learn, within fixed bounds on memory and size."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge
from sklearn.svm import LinearSVC

from mtl.files import Arrays
from mtl.model import compiled, ngrams
from mtl.records.store import Records
from mtl.text.rows import Rows

MOST_KEYS = 600_000
MOST_WEIGHTS = 4_000_000
MOST_TOKENS = 4_000_000  # larger corpora are sampled
MOST_ROWS_TIMES_CLASSES = 10_000_000
RIDGE = 0.5
_CHUNK_TOKENS = 30_000
# For words 1 to 3 long, then stems 1 and 2 long. Naive Bayes ratios tell which phrases matter;
# without them, the many long n-grams would drown the words.
_KIND_WEIGHTS = np.array([1, 0.5, 0.3, 1, 0.5])
_KIND_WEIGHTS_WITH_RATIOS = np.array([1, 1, 1, 0.5, 0.5])


@dataclass(frozen=True)
class Featurizer:
    sides: int
    symmetric: bool
    table: Arrays  # the weights that `ngrams.features` reads

    def matrix(self, rows: Rows) -> scipy.sparse.csr_matrix:
        kind, table = (self.sides, self.symmetric), compiled.tensors(self.table)
        width = ngrams.columns(len(self.table["ngrams/keys"]), *kind)
        blocks = []
        for chunk in rows.chunks(_CHUNK_TOKENS):
            row, column, value = compiled.call(ngrams.features, kind, table, *chunk.packed())
            used = value != 0
            entries = (value[used], (row[used], column[used]))
            blocks.append(scipy.sparse.csr_matrix(entries, shape=(len(chunk), width)))
        return scipy.sparse.vstack(blocks, "csr")


@dataclass(frozen=True)
class Linear:
    kernel: np.ndarray  # [features, classes], or one column for two classes
    bias: np.ndarray

    @classmethod
    def of(cls, kernel: np.ndarray, bias: np.ndarray) -> "Linear":
        """From a column for each class."""
        if len(bias) == 2:
            return cls(kernel[:, 1:] - kernel[:, :1], bias[1:] - bias[:1])
        return cls(kernel, bias)

    def margins(self, matrix: scipy.sparse.csr_matrix) -> np.ndarray:
        margins = matrix @ self.kernel + self.bias
        return np.pad(margins, [(0, 0), (int(margins.shape[1] == 1), 0)])

    def reordered(self, order: Sequence[int]) -> "Linear":
        """The model whose class i is this one's class order[i]."""
        if len(order) == 2:
            return self if order[0] == 0 else Linear(-self.kernel, -self.bias)
        return Linear(self.kernel[:, order], self.bias[list(order)])


def training_sample(
    records: Records, tasks: Sequence[str], most: int | None = None, split: str = "train"
) -> list[Rows]:
    """The tasks' rows, with the largest tasks cut until all fit the bounds."""
    sizes = np.array([records.tasks[task].rows(split) for task in tasks])
    tokens = np.array([records.rows(task, split, 1000).lengths.sum(1).mean() for task in tasks])
    classes = len(records.tasks[tasks[0]].labels)
    cap = min(int(sizes.max()), most or 2**62)
    while cap > 1 and (
        np.minimum(sizes, cap) @ tokens > MOST_TOKENS
        or np.minimum(sizes, cap).sum() * classes > max(MOST_ROWS_TIMES_CLASSES, 10 * classes**2)
    ):
        cap = int(cap * 0.95)
    return [records.rows(task, split, cap) for task in tasks]


def most_keys(sides: int, symmetric: bool, classes: int) -> int:
    per_key = (1 if sides == 1 else 3 - symmetric) * (1 if classes == 2 else classes)
    return min(MOST_KEYS, MOST_WEIGHTS // per_key)


def fit_featurizer(
    rows: Rows, stems: np.ndarray, classes: int, symmetric: bool, labels: np.ndarray | None
) -> Featurizer:
    """Keep the commonest n-grams. `labels` lets two-class texts favour the telling ones."""
    sides, table = rows.lengths.shape[1], compiled.tensors({"stems": stems})
    found, positive, start = [], [], 0
    for chunk in rows.chunks(_CHUNK_TOKENS):
        row, key, _ = compiled.call(ngrams.count_ngrams, sides, table, *chunk.packed())
        found.append(key)
        if labels is not None and classes == 2 and sides == 1:
            positive.append(key[labels[start + row] == 1])
        start += len(chunk)
    keys, frequency = np.unique(np.concatenate(found), return_counts=True)
    most = most_keys(sides, symmetric, classes)
    # Among equally rare n-grams, single words and stems are likeliest to be seen again.
    length = np.array([1, 2, 3, 1, 2])[keys % 8]
    kept = np.sort(np.argsort(length - 4 * frequency, kind="stable")[:most])
    keys, frequency = keys[kept], frequency[kept]

    scale = 1 + np.log((1 + len(rows)) / (1 + frequency))
    scale *= (
        (_KIND_WEIGHTS_WITH_RATIOS if positive else _KIND_WEIGHTS)[keys % 8] if sides == 1 else 1
    )
    if positive:
        ordered = np.sort(np.concatenate(positive))
        p = 1 + np.searchsorted(ordered, keys, "right") - np.searchsorted(ordered, keys, "left")
        q = 2 + frequency - p
        scale *= np.abs(np.log(p / p.sum() / (q / q.sum()))) + 0.25  # naive Bayes log ratio
    # An n-gram outside the table has no weight, but two texts can still have it in common.
    unseen = np.float32(scale.max() if sides == 2 else 0)
    arrays = {
        "ngrams/keys": keys,
        "ngrams/scale": scale.astype(np.float32),
        "ngrams/unseen": np.array(unseen),
    }
    featurizer = Featurizer(sides, symmetric, {"stems": stems, **arrays})
    if sides == 2:
        size = ngrams.PAIR_SUMMARIES
        centre = featurizer.table["ngrams/centre"] = np.zeros(size, np.float32)
        sample = featurizer.matrix(rows[:: math.ceil(len(rows) / 2000)])
        centre += 2 * sample[:, -2 * size : -size].toarray().mean(0)
    return featurizer


def fit_linear(
    matrix: scipy.sparse.csr_matrix,
    labels: np.ndarray,
    classes: int,
    row_weights: np.ndarray | None = None,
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
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            warnings.filterwarnings("ignore", "The number of unique classes")
            svm.fit(matrix[:, used], labels, sample_weight=row_weights)
        fitted = present[-len(svm.coef_) :]
        kernel[np.ix_(used, fitted)], bias[fitted] = svm.coef_.T, svm.intercept_
    return Linear.of(kernel, bias)


def fit_taught(
    matrix: scipy.sparse.csr_matrix, prob: np.ndarray, row_weights: np.ndarray
) -> Linear:
    """Ridge regression on a teacher's probabilities, scaled to an SVM's margins of -1 to 1.

    Unlike a label, a probability tells how strongly a text speaks for its class.
    """
    targets = 2 * prob[:, int(prob.shape[1] == 2) :] - 1
    ridge = Ridge(alpha=RIDGE, solver="sparse_cg", tol=1e-3).fit(matrix, targets, row_weights)
    kernel = ridge.coef_.reshape(targets.shape[1], -1).T
    return Linear(kernel.astype(np.float32), np.ravel(ridge.intercept_).astype(np.float32))
