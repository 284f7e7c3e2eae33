"""The linear baselines that a run and a comparison are held against. They read whole texts."""

import itertools
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse
from scipy.linalg import solve_triangular
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_union
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

from mtl.analysis.significance import quick_score
from mtl.core.labels import Pool, whole_pool_of
from mtl.core.metrics import quiet_fitting
from mtl.core.task import Texts, objective_of
from mtl.data.records.manifest import TaskRecords
from mtl.data.records.source import RowSource
from mtl.files import Arrays
from mtl.text.tokenizer import Tokenizer

MOST_FEATURES_TIMES_CLASSES, MOST_ROTATED_ROWS = 50_000_000, 2_000


class Baseline:
    """Sublinear TF-IDF of word 1- and 2-grams.

    Texts: a linear SVM, with two classes on features scaled by |naive-Bayes log ratio| + 0.25.
    Pairs: logistic regression on u∘v, |u − v|, the cosine, the length difference and overlaps.
    With several labels a row, each has a model of its own.
    """

    def __init__(self, tokenizer: Tokenizer, rows: Sequence[Texts], labels: np.ndarray) -> None:
        self._split, self._pair = tokenizer.split, len(rows[0]) == 2
        classes = np.unique(labels) if labels.ndim == 1 else np.arange(labels.shape[1])
        self._tfidf = TfidfVectorizer(
            tokenizer=tokenizer.split,
            token_pattern=None,
            lowercase=False,
            ngram_range=(1, 2),
            sublinear_tf=True,
            max_features=MOST_FEATURES_TIMES_CLASSES // len(classes),
        )
        matrix = self._tfidf.fit_transform(text for row in rows for text in row)
        self._scale = np.ones(matrix.shape[1])
        if len(classes) == 2 and not self._pair:
            p, q = (1 + matrix[labels == label].getnnz(0) for label in classes)
            self._scale = np.abs(np.log(p / p.sum() / (q / q.sum()))) + 0.25
        of_pairs, of_texts = LogisticRegression(C=3, max_iter=1000), LinearSVC(random_state=0)
        x = self._features(rows) if self._pair else self._scaled(matrix)
        self._model = _fitted(of_pairs if self._pair else of_texts, x, labels)

    def predict(self, rows: Sequence[Texts]) -> np.ndarray:
        return self._model.predict(self._features(rows))

    def _scaled(self, matrix: scipy.sparse.csr_matrix) -> scipy.sparse.csr_matrix:
        return normalize(matrix.multiply(self._scale).tocsr())

    def _features(self, rows: Sequence[Texts]) -> scipy.sparse.csr_matrix:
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
        found += [common / max(side.total(), 1) for side in (x, y, x | y)]
    return found


def ten_lines(rows: Sequence[Texts], labels: np.ndarray, asked: Sequence[Texts]) -> np.ndarray:
    """What a user would write first: TF-IDF of words and characters, and logistic regression."""
    words = TfidfVectorizer(token_pattern=r"\w+|[^\w\s]", ngram_range=(1, 2), sublinear_tf=True)
    characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
    texts, asked_texts = (["\n".join(row) for row in side] for side in (rows, asked))
    union = make_union(words, characters)
    x, asked_x = union.fit_transform(texts), union.transform(asked_texts)
    if len(rows) <= MOST_ROTATED_ROWS:
        # The same fit in the space that the rows span, which has far fewer dimensions.
        factor = np.linalg.cholesky((x @ x.T).toarray() + 1e-8 * np.eye(len(rows)))
        x, asked_x = factor, solve_triangular(factor, (x @ asked_x.T).toarray(), lower=True).T
    model = LogisticRegression(C=10, class_weight="balanced", max_iter=1000)
    return _fitted(model, x, labels).predict(asked_x)


def _fitted(model: Any, x: Any, labels: np.ndarray) -> Any:
    with quiet_fitting():
        if labels.ndim == 1:
            return model.fit(x, labels)
        targets = labels.copy()
        targets[:, -1] = 0  # no model can name the labels that training lacks
        return OneVsRestClassifier(model).fit(x, targets)


def best_constant(info: TaskRecords, truth: np.ndarray, metric: str) -> np.ndarray:
    """For each row the same answer: the one that scores best on these very rows.

    A model that ignores the text can then never seem to beat it.
    """
    answers = objective_of(info.objective).constant_answers(truth, len(info.labels))
    repeated = [np.repeat(answer[None], len(truth), 0) for answer in answers]
    return max(repeated, key=lambda predicted: quick_score(predicted, truth, metric))


def own_rows(records: RowSource, task: str, scored: str) -> tuple[list[Texts], np.ndarray]:
    """The task's labelled rows, but for the split that is scored."""
    splits = [split for split in ("train", "dev") if split != scored]
    texts = [row for split in splits for row in records.texts(task, split)]
    labels = np.concatenate([records.rows(task, split).labels for split in splits])
    known = records.tasks[task].spec(task).objective.is_known(labels)
    return list(itertools.compress(texts, known)), labels[known]


def ten_lines_predictions(records: RowSource, splits: dict[str, str]) -> Arrays:
    return {t: ten_lines(*own_rows(records, t, s), records.texts(t, s)) for t, s in splits.items()}


def tfidf_predictions(records: RowSource, pools: list[Pool], splits: dict[str, str]) -> Arrays:
    """Pooled text tasks are fitted together. Dev rows that are not scored are trained on too."""
    fitted, predictions = {}, {}
    for task, split in splits.items():
        info = records.tasks[task]
        maps = whole_pool_of(task, len(info.labels), [] if info.pair else pools).maps
        if len(maps) == 1:
            alone = Baseline(records.tokenizer, *own_rows(records, task, split))
            predictions[task] = alone.predict(records.texts(task, split))
            continue
        if tuple(maps) not in fitted:
            parts = {t: own_rows(records, t, splits.get(t, "")) for t in maps}
            texts = [row for rows, _ in parts.values() for row in rows]
            labels = np.concatenate([maps[t].send(own) for t, (_, own) in parts.items()])
            fitted[tuple(maps)] = Baseline(records.tokenizer, texts, labels)
        predictions[task] = (
            maps[task].inverse().send(fitted[tuple(maps)].predict(records.texts(task, split)))
        )
    return predictions
