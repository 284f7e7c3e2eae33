"""A frozen sentence encoder as a teacher: linear heads on it, mixed with the n-gram path.

It is fitted on training rows alone, and answers each of those from a fit that left it out.
Otherwise it would only repeat their labels.
"""

import logging
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from mtl.corpora.splits import row_hash, text_hash
from mtl.evaluation import softmax
from mtl.inference.model import Texts
from mtl.pretrained.encoder import Encoder
from mtl.records.build import Draft
from mtl.records.store import Records
from mtl.teaching.teacher import Teacher
from mtl.text.rows import Rows
from mtl.training.linear import Featurizer, Linear, fit_featurizer, fit_linear, training_sample
from mtl.training.mixing import PULL, fit_mix
from mtl.training.pools import Pool, checked_pools, find_pools

log = logging.getLogger(__name__)
FOLDS = 3
MOST_ROWS = 50_000  # of a task, to fit on


def features(encoder: Encoder, texts: Sequence[Texts], max_tokens: int) -> np.ndarray:
    """A text's embedding; for a pair, [u, v, |u − v|, u∘v] and their distance."""
    sides = [encoder.embed(x, max_tokens).astype(np.float32) for x in zip(*texts, strict=True)]
    if len(sides) == 1:
        return sides[0]
    u, v = sides
    distance = np.linalg.norm(u - v, axis=1, keepdims=True)
    return np.hstack([u, v, np.abs(u - v), u * v * np.sqrt(encoder.dim), distance])


def fit_head(x: np.ndarray, labels: np.ndarray, classes: int) -> Linear:
    """Logistic regression. A class without rows is never predicted."""
    present = np.unique(labels)
    kernel, bias = np.zeros((x.shape[1], classes), "f"), np.full(classes, -10.0, "f")
    bias[present] = 0
    if len(present) > 1:
        # Encoders differ widely in how far their embeddings lie from the mean.
        centre = x.mean(0)
        scale = max(float(np.linalg.norm(x - centre, axis=1).mean()), 1e-6)
        model = LogisticRegression(C=3 if classes <= 3 else 30, max_iter=100, tol=1e-4)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            warnings.filterwarnings("ignore", "The number of unique classes")
            model.fit((x - centre) / scale, labels)
        fitted = present[-len(model.coef_) :]
        kernel[:, fitted] = model.coef_.T / scale
        bias[fitted] = model.intercept_ - centre @ kernel[:, fitted]
    return Linear.of(kernel, bias)


@dataclass
class _Fit:
    featurizer: Featurizer
    pairs: list[tuple[Linear, Linear]]  # a head and an SVM: the task's own, then its pool's

    def parts(self, x: np.ndarray, rows: Rows) -> np.ndarray:
        matrix = self.featurizer.matrix(rows)
        margins = [m for head, svm in self.pairs for m in (head.margins(x), svm.margins(matrix))]
        return np.stack(margins, 2)


class EncoderTeacher(Teacher):
    def __init__(self, encoder: Encoder, draft: Draft) -> None:
        self._encoder, self._max_tokens = encoder, draft.config.distill.max_tokens
        self.tasks, pools = list(draft.tasks), draft.config.model.pools
        self._pools = None if pools == "auto" else checked_pools(pools, draft.tasks)
        self._fits: dict[str, tuple[_Fit, np.ndarray]] = {}
        self._left_out: dict[str, dict[int, np.ndarray]] = {}

    def study(self, records: Records) -> None:
        self._records = records
        splits = [(task, split) for task in self.tasks for split in records.tasks[task].shards]
        # All at once, so that the progress lines can tell how long it will take.
        every = [text for place in splits for row in records.texts(*place) for text in row]
        self._encoder.embed(every, self._max_tokens)
        log.info("Fitting the teacher's heads.")
        pools = self._pools
        if pools is None:
            pools = find_pools(records, dict.fromkeys(self.tasks, False))
        pools += [
            {t: records.tasks[t].labels} for t in self.tasks if not any(t in p for p in pools)
        ]
        for pool in pools:
            self._study_pool(pool)

    def _study_pool(self, pool: Pool) -> None:
        records = self._records
        samples = training_sample(records, list(pool), MOST_ROWS)
        texts = [
            row
            for task, rows in zip(pool, samples, strict=True)
            for row in records.texts(task, "train", len(rows))
        ]
        x, rows = features(self._encoder, texts, self._max_tokens), Rows.joined(samples)
        owner = np.repeat(list(pool), list(map(len, samples)))
        fold = np.array([text_hash(row[0]) % FOLDS for row in texts])
        classes = len(next(iter(pool.values())))
        parts = np.zeros((len(rows), classes, 2 if len(pool) == 1 else 4), np.float32)
        for left_out in (fold == number for number in range(FOLDS)):
            if left_out.all():
                continue
            for task, fit in self._fit(pool, x[~left_out], rows[~left_out], owner[~left_out]):
                if (mine := left_out & (owner == task)).any():
                    parts[mine] = fit.parts(x[mine], rows[mine])
        prior = np.tile([0.7, 1.0], parts.shape[2] // 2) * 2 / parts.shape[2]
        for task, fit in self._fit(pool, x, rows, owner):
            mine = np.flatnonzero(owner == task)
            mix = fit_mix(parts[mine], rows.labels[mine], np.ones(len(mine)), prior, PULL)
            self._fits[task] = fit, mix
            hashes = (row_hash(texts[row]) for row in mine)
            self._left_out[task] = dict(zip(hashes, softmax(parts[mine] @ mix), strict=True))

    def _fit(
        self, pool: Pool, x: np.ndarray, rows: Rows, owner: np.ndarray
    ) -> list[tuple[str, _Fit]]:
        orders = {
            t: [pool[t].index(label) for label in self._records.tasks[t].labels] for t in pool
        }
        classes, labels = len(next(iter(pool.values()))), rows.labels.copy()
        for task, order in orders.items():
            labels[owner == task] = np.array(order)[rows.labels[owner == task]]
        featurizer = fit_featurizer(rows, self._records.vocabulary.stems, classes, False, labels)
        matrix = featurizer.matrix(rows)

        def both(chosen: np.ndarray, y: np.ndarray) -> tuple[Linear, Linear]:
            return fit_head(x[chosen], y[chosen], classes), fit_linear(
                matrix[chosen], y[chosen], classes
            )

        common = [both(np.arange(len(rows)), labels)] if len(pool) > 1 else []
        return [
            (
                task,
                _Fit(
                    featurizer,
                    [both(np.flatnonzero(owner == task), rows.labels)]
                    + [(head.reordered(order), svm.reordered(order)) for head, svm in common],
                ),
            )
            for task, order in orders.items()
        ]

    def answer(self, task: str, texts: Sequence[Texts]) -> np.ndarray:
        (fit, mix), records = self._fits[task], self._records
        known = [self._left_out[task].get(row_hash(row)) for row in texts]
        if others := [row for row, prob in zip(texts, known, strict=True) if prob is None]:
            rows = Rows.from_texts(others, records.tokenizer, records.vocabulary)
            x = features(self._encoder, others, self._max_tokens)
            fresh = iter(softmax(fit.parts(x, rows) @ mix))
            known = [next(fresh) if prob is None else prob for prob in known]
        return np.array(known)
