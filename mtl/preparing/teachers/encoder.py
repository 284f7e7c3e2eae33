"""A frozen sentence encoder as a teacher: linear heads on it, mixed with the n-gram path.

It is fitted on training rows alone, and answers each of those from a fit that left it out.
Otherwise it would only repeat their labels.
"""

import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mtl.core.labels import Pool, whole_pool_of
from mtl.core.task import Texts
from mtl.data.records.draft import Draft
from mtl.data.sketches import row_hash
from mtl.data.splits import each_fold
from mtl.linear.mixing import PULL, Mix, fit_mix
from mtl.linear.models import Linear, fit_linear, fit_logistic, fit_pool
from mtl.ngrams.matrices import fit_table, matrix_of, training_sample
from mtl.ngrams.table import NgramTable
from mtl.planning.pools import pools_for
from mtl.preparing.old_encoder import Encoder
from mtl.preparing.teachers.teacher import Teacher
from mtl.text.rows import Rows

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


def fit_head(x: np.ndarray, labels: np.ndarray, classes: int, row_weights: Any = None) -> Linear:
    return fit_logistic(x, labels, classes, row_weights, freedom=3 if classes <= 3 else 30)


class _Fit(NamedTuple):
    table: NgramTable
    pairs: list[tuple[Linear, Linear]]  # a head and an SVM: the task's own, then its pool's

    def parts(self, x: np.ndarray, rows: Rows) -> np.ndarray:
        matrix = matrix_of(self.table, rows)
        margins = [m for head, svm in self.pairs for m in (head.margins(x), svm.margins(matrix))]
        return np.stack(margins, 2)


class EncoderTeacher(Teacher):
    def __init__(self, encoder: Encoder, draft: Draft) -> None:
        self._encoder, self._max_tokens = encoder, draft.config.distill.max_tokens
        self._draft, self.tasks = draft, list(draft.tasks)
        self._specs = {name: task.spec(name) for name, task in draft.tasks.items()}
        if draft.config.model.pools != "auto":
            pools_for(draft.config, draft, self._specs)  # only to refuse them early
        self._fits: dict[str, tuple[_Fit, Mix]] = {}
        self._left_out: dict[str, dict[int, np.ndarray]] = {}

    def study(self) -> None:
        draft = self._draft
        # All at once, so that the progress lines can tell how long it will take.
        every = [
            text for shard in draft.shards.values() for *_, row in shard.read() for text in row
        ]
        self._encoder.embed(every, self._max_tokens)
        log.info("Fitting the teacher's heads.")
        pools, _ = pools_for(draft.config, draft, self._specs)
        for task, spec in self._specs.items():
            if task not in self._fits:
                self._study_pool(whole_pool_of(task, len(spec.labels), pools))

    def _study_pool(self, pool: Pool) -> None:
        tasks = list(pool.maps)
        samples = training_sample(self._draft, tasks, MOST_ROWS)
        sizes = list(map(len, samples))
        firsts = (self._draft.texts(t, "train", n) for t, n in zip(tasks, sizes, strict=True))
        texts = [row for rows in firsts for row in rows]
        x, rows = features(self._encoder, texts, self._max_tokens), Rows.joined(samples)
        owner = np.repeat(tasks, sizes)
        parts = np.zeros((len(rows), pool.classes, 2 if len(tasks) == 1 else 4), np.float32)
        for asked, left_out in each_fold(rows.groups % FOLDS, rows.copies):
            if left_out.all():
                continue
            for task, fit in self._fit(
                pool, x[~left_out], rows[~left_out], owner[~left_out]
            ).items():
                if (mine := asked & (owner == task)).any():
                    parts[mine] = fit.parts(x[mine], rows[mine])
        prior = np.tile([0.7, 1.0], parts.shape[2] // 2) * 2 / parts.shape[2]
        for task, fit in self._fit(pool, x, rows, owner).items():
            mine, objective = np.flatnonzero(owner == task), self._specs[task].objective
            given = parts[mine], rows.labels[mine], rows.weights[mine], prior, PULL
            mix = fit_mix(objective, *given, with_bias=not objective.exclusive)
            self._fits[task] = fit, mix
            hashes = (row_hash(texts[row]) for row in mine)
            self._left_out[task] = dict(
                zip(hashes, objective.link(mix.logits(parts[mine])), strict=True)
            )

    def _fit(self, pool: Pool, x: np.ndarray, rows: Rows, owner: np.ndarray) -> dict[str, _Fit]:
        spec, stems = self._specs[next(iter(pool.maps))], self._draft.vocabulary.stems
        telling = pool.send(owner, rows.labels) if spec.objective.exclusive else None
        table, given = (
            fit_table(spec.input, rows, stems, pool.classes, telling),
            (pool, owner, rows.labels),
        )
        heads = fit_pool(*given, fit_head, x)
        svms = fit_pool(*given, fit_linear, matrix_of(table, rows))
        return {t: _Fit(table, list(zip(heads[t], svms[t], strict=True))) for t in pool.maps}

    def answer(self, task: str, texts: Sequence[Texts]) -> np.ndarray:
        (fit, mix), draft = self._fits[task], self._draft
        known = [self._left_out[task].get(row_hash(row)) for row in texts]
        if others := [row for row, prob in zip(texts, known, strict=True) if prob is None]:
            rows = Rows.from_texts(others, draft.tokenizer, draft.vocabulary)
            x = features(self._encoder, others, self._max_tokens)
            fresh = iter(self._specs[task].objective.link(mix.logits(fit.parts(x, rows))))
            known = [next(fresh) if prob is None else prob for prob in known]
        return np.array(known)
