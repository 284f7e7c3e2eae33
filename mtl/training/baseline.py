"""The TF-IDF baseline that `mtl compare` holds every variant against.

It shares only the tokenizer with the model, and reads whole texts.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import scipy.sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

from mtl.text.tokenizer import Tokenizer

Texts = Sequence[tuple[str, ...]]
MOST_FEATURES_TIMES_CLASSES = 50_000_000


class Baseline:
    """Sublinear TF-IDF of word 1- and 2-grams.

    Texts: a linear SVM, with two classes on features scaled by |naive-Bayes log ratio| + 0.25.
    Pairs: logistic regression on u∘v, |u − v|, the cosine, the length difference and overlaps.
    """

    def __init__(self, tokenizer: Tokenizer, rows: Texts, labels: np.ndarray) -> None:
        self._split, self._pair = tokenizer.split, len(rows[0]) == 2
        self._tfidf = TfidfVectorizer(
            tokenizer=tokenizer.split,
            token_pattern=None,
            lowercase=False,
            ngram_range=(1, 2),
            sublinear_tf=True,
            max_features=MOST_FEATURES_TIMES_CLASSES // len(set(labels.tolist())),
        )
        matrix = self._tfidf.fit_transform(text for row in rows for text in row)
        self._scale = np.ones(matrix.shape[1])
        classes = np.unique(labels)
        if len(classes) == 2 and not self._pair:
            p, q = (1 + matrix[labels == label].getnnz(0) for label in classes)
            self._scale = np.abs(np.log(p / p.sum() / (q / q.sum()))) + 0.25
        self._model = (
            LogisticRegression(C=3, max_iter=1000) if self._pair else LinearSVC(random_state=0)
        )
        self._model.fit(self._features(rows) if self._pair else self._scaled(matrix), labels)

    def predict(self, rows: Texts) -> np.ndarray:
        return self._model.predict(self._features(rows))

    def _scaled(self, matrix: scipy.sparse.csr_matrix) -> scipy.sparse.csr_matrix:
        return normalize(matrix.multiply(self._scale).tocsr())

    def _features(self, rows: Texts) -> scipy.sparse.csr_matrix:
        sides = [self._tfidf.transform(side) for side in zip(*rows, strict=True)]
        if not self._pair:
            return self._scaled(sides[0])
        product = sides[0].multiply(sides[1])
        overlaps = [_overlaps(*map(self._split, row)) for row in rows]
        return scipy.sparse.hstack(
            [product, abs(sides[0] - sides[1]), product.sum(1), np.array(overlaps)], "csr"
        )


def _overlaps(a: list[str], b: list[str]) -> list[float]:
    found = [abs(len(a) - len(b)) / max(len(a), len(b), 1)]
    for n in (1, 2, 3):
        x, y = (Counter(zip(*(t[i:] for i in range(n)), strict=False)) for t in (a, b))
        common = (x & y).total()
        found += [
            common / max(x.total(), 1),
            common / max(y.total(), 1),
            common / max((x | y).total(), 1),
        ]
    return found
