"""The linear baselines that a run and a comparison are held against. They read whole texts.

- `ten_lines`: sublinear TF-IDF of 1 and 2 words and of 2 to 5 characters, and logistic regression
  with C = 10 and balanced classes, on the task's own rows. Punctuation marks count as words.
- `tfidf`: TF-IDF of 1 and 2 words. For texts it is a linear SVM, with naive-Bayes scaling for two
  classes, fitted on a pool's tasks together. For pairs it is a logistic regression on products,
  differences and overlaps. It trains on dev too where there is a test set.
"""

import itertools
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from scipy.linalg import solve_triangular
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_union
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

from mtl.core.labels import Pool, whole_pool_of
from mtl.core.metrics import quiet_fitting
from mtl.core.task import TaskSpec, Texts
from mtl.data.records.source import RowSource
from mtl.files import Arrays
from mtl.text.tokenizer import Tokenizer

MOST_FEATURES_TIMES_CLASSES, MOST_ROTATED_ROWS = 50_000_000, 2_000


class Labelled(NamedTuple):
    """The rows that a baseline learns from."""

    texts: Sequence[Texts]
    targets: np.ndarray

    def where(self, mask: np.ndarray) -> "Labelled":
        """Return the rows in the mask."""
        return Labelled(list(itertools.compress(self.texts, mask)), self.targets[mask])


def tfidf(
    task: TaskSpec, tokenizer: Tokenizer, rows: Labelled, asked: Sequence[Texts]
) -> np.ndarray:
    """Return the targets that a model on sublinear TF-IDF of word 1- and 2-grams gives `asked`.

    Texts get a linear SVM, with two classes on features scaled by |naive Bayes log ratio| + 0.25.
    Pairs get logistic regression on u∘v, |u − v|, the cosine, the length difference and overlaps.
    """
    vectorizer = TfidfVectorizer(
        tokenizer=tokenizer.split,
        token_pattern=None,
        lowercase=False,
        ngram_range=(1, 2),
        sublinear_tf=True,
        max_features=MOST_FEATURES_TIMES_CLASSES // task.classes,
    )
    matrix = vectorizer.fit_transform(text for row in rows.texts for text in row)
    if task.input.pair:
        features, of_asked = (_of_pairs(vectorizer, tokenizer, x) for x in (rows.texts, asked))
        return _answers(task, LogisticRegression(C=3, max_iter=1000), features, rows, of_asked)
    scale = np.ones(matrix.shape[1])
    second = task.objective.second_of_two(rows.targets, len(task.labels))
    if second is not None:
        p = 1 + matrix[~second].getnnz(0)
        q = 1 + matrix[second].getnnz(0)
        scale = np.abs(np.log(p / p.sum() / (q / q.sum()))) + 0.25
    unscaled = matrix, vectorizer.transform(text for (text,) in asked)
    features, of_asked = (normalize(x.multiply(scale).tocsr()) for x in unscaled)
    return _answers(task, LinearSVC(random_state=0), features, rows, of_asked)


def _of_pairs(
    vectorizer: TfidfVectorizer, tokenizer: Tokenizer, pairs: Sequence[Texts]
) -> scipy.sparse.csr_matrix:
    u, v = (vectorizer.transform(side) for side in zip(*pairs, strict=True))
    product = u.multiply(v)
    overlaps = [_overlaps(tokenizer.split(a), tokenizer.split(b)) for a, b in pairs]
    return scipy.sparse.hstack([product, abs(u - v), product.sum(1), np.array(overlaps)], "csr")


def _overlaps(a: list[str], b: list[str]) -> list[float]:
    found = [abs(len(a) - len(b)) / max(len(a), len(b), 1)]
    for n in (1, 2, 3):
        x, y = (Counter(zip(*(t[i:] for i in range(n)), strict=False)) for t in (a, b))
        common = (x & y).total()
        found += [common / max(side.total(), 1) for side in (x, y, x | y)]
    return found


def ten_lines(task: TaskSpec, rows: Labelled, asked: Sequence[Texts]) -> np.ndarray:
    """Return the targets that what a user would write first gives `asked`.

    That is logistic regression on the TF-IDF of words and characters.
    """
    features, of_asked = _ten_lines_features(tuple(rows.texts), tuple(asked))
    classifier = LogisticRegression(C=10, class_weight="balanced", max_iter=1000)
    return _answers(task, classifier, features, rows, of_asked)


@lru_cache(5)  # a table's outputs have the same folds
def _ten_lines_features(texts: tuple[Texts, ...], asked: tuple[Texts, ...]) -> tuple[Any, Any]:
    words = TfidfVectorizer(token_pattern=r"\w+|[^\w\s]", ngram_range=(1, 2), sublinear_tf=True)
    characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
    union = make_union(words, characters)
    features = union.fit_transform(["\n".join(row) for row in texts])
    of_asked = union.transform(["\n".join(row) for row in asked])
    if len(texts) > MOST_ROTATED_ROWS:
        return features, of_asked
    # The same fit in the space that the rows span, which has far fewer dimensions.
    products = (features @ features.T).toarray() + 1e-8 * np.eye(len(texts))
    factor = np.linalg.cholesky(products)
    return factor, solve_triangular(factor, (features @ of_asked.T).toarray(), lower=True).T


def _answers(
    task: TaskSpec, classifier: Any, features: Any, rows: Labelled, asked: Any
) -> np.ndarray:
    with quiet_fitting():
        return task.objective.baseline_answers(classifier, features, rows.targets, asked)


def best_constant(task: TaskSpec, truth: np.ndarray, metric: str) -> np.ndarray:
    """Return the same target for each row: the one that scores best on these very rows.

    A model that ignores the text can then never seem to beat it.
    """
    answers = task.objective.constant_answers(truth, len(task.labels))
    repeated = [np.repeat(answer[None], len(truth), 0) for answer in answers]
    return max(repeated, key=lambda predicted: task.objective.quick_score(predicted, truth, metric))


def own_rows(records: RowSource, task: str, scored: str) -> Labelled:
    """Return the task's labelled rows, but for the split that is scored."""
    splits = [split for split in ("train", "dev") if split != scored]
    texts = [row for split in splits for row in records.texts(task, split)]
    targets = np.concatenate([records.rows(task, split).labels for split in splits])
    return Labelled(texts, targets).where(records.spec(task).objective.is_known(targets))


def ten_lines_predictions(records: RowSource, splits: dict[str, str]) -> Arrays:
    """Return what `ten_lines` answers for each task's rows in its split."""
    predictions = {}
    for task, split in splits.items():
        rows = own_rows(records, task, split)
        predictions[task] = ten_lines(records.spec(task), rows, records.texts(task, split))
    return predictions


def tfidf_predictions(records: RowSource, pools: list[Pool], splits: dict[str, str]) -> Arrays:
    """Return what `tfidf` answers for each task's rows in its split.

    Pooled tasks of texts are fitted together. Dev rows that are not scored are trained on too.
    """
    predictions: Arrays = {}
    for task in splits:
        if task in predictions:
            continue
        spec = records.spec(task)
        pool = whole_pool_of(task, spec.classes, [] if spec.input.pair else pools)
        own = {member: own_rows(records, member, splits.get(member, "")) for member in pool.maps}
        owner = np.repeat(list(own), [len(rows.texts) for rows in own.values()])
        texts = [row for rows in own.values() for row in rows.texts]
        targets = pool.send(owner, np.concatenate([rows.targets for rows in own.values()]))
        asked = {m: records.texts(m, splits[m]) for m in pool.maps if m in splits}
        every = list(itertools.chain(*asked.values()))
        answers = tfidf(spec, records.tokenizer, Labelled(texts, targets), every)
        by_member = np.split(answers, np.cumsum(list(map(len, asked.values())))[:-1])
        for member, pooled in zip(asked, by_member, strict=True):
            alone = len(pool.maps) == 1
            predictions[member] = pooled if alone else pool.maps[member].inverse().send(pooled)
    return predictions
