"""A frozen sentence encoder as a teacher: linear heads on it, mixed with n-gram models.

It is fitted on training rows alone, and answers each of those from a fit that left it out.
Otherwise it would only repeat their labels.
"""

import logging
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from mtl.config.schema import Config
from mtl.core.labels import Pool, whole_pool_of
from mtl.core.task import Cells, Texts
from mtl.data.folds import Folds
from mtl.data.records.draft import Draft, WordedDraft
from mtl.data.sketches import row_hash
from mtl.linear.mixing import Blend, fit_blend
from mtl.linear.models import Learner, Linear, fit_logistic, fit_svm, fit_targets
from mtl.linear.sample import training_sample
from mtl.ngrams.matrices import fit_table, matrix_of
from mtl.ngrams.table import NgramTable
from mtl.planning.pools import listed_pools, poolable, pools_for
from mtl.preparing.sentence_encoder import SentenceEncoder
from mtl.preparing.teachers.teacher import Teacher, possible_pupils
from mtl.text.rows import Rows

log = logging.getLogger(__name__)
FOLDS = 3
MOST_ROWS = 50_000  # of a task, to fit on
HEAD_WEIGHT, SVM_WEIGHT = 0.7, 1.0  # the priors of the heads together, and of the SVMs


def features(encoder: SentenceEncoder, texts: Sequence[Texts]) -> np.ndarray:
    """Return each text's vector; for a pair, [u, v, |u − v|, u∘v] and their distance."""
    sides = [encoder.embed(side) for side in zip(*texts, strict=True)]
    if len(sides) == 1:
        return sides[0]
    u, v = sides
    distance = np.linalg.norm(u - v, axis=1, keepdims=True)
    return np.hstack([u, v, np.abs(u - v), u * v * u.shape[1] ** 0.5, distance])


def fit_head(x: np.ndarray, labels: np.ndarray, classes: int, row_weights: Any = None) -> Linear:
    """Fit a logistic regression on `features`."""
    return fit_logistic(x, labels, classes, row_weights, freedom=3 if classes <= 3 else 30)


class _Examples(NamedTuple):
    """Training rows of a pool's tasks."""

    vectors: np.ndarray
    rows: Rows
    owner: np.ndarray  # each row's task

    def where(self, mask: np.ndarray) -> "_Examples":
        return _Examples(self.vectors[mask], self.rows[mask], self.owner[mask])


class _Models(NamedTuple):
    """One task's. Each list has its own model, and then its pool's if it has a pool."""

    table: NgramTable
    heads: list[Linear]
    svms: list[Linear]

    def logits(self, vectors: np.ndarray, rows: Rows) -> np.ndarray:
        """Return [rows, classes, models], with the heads first."""
        matrix = matrix_of(self.table, rows)
        of_heads = [head.margins(vectors) for head in self.heads]
        return np.stack([*of_heads, *(svm.margins(matrix) for svm in self.svms)], 2)


class EncoderTeacher(Teacher):
    """Teaches every output, as a task of its own. The config says which have labels in common."""

    def __init__(self, encoder: SentenceEncoder, draft: Draft, config: Config) -> None:
        self.outputs = possible_pupils(draft, None)
        self._encoder = encoder
        self._config = config
        self._specs = {name: draft.spec(name) for name in self.outputs}
        if config.model.pools != "auto":  # only to refuse them early
            listed_pools(config.model.pools, poolable(draft, self._specs))
        self._fitted: dict[str, tuple[_Models, Blend]] = {}
        self._out_of_fold: dict[str, dict[int, np.ndarray]] = {}  # by task, then by a row's hash

    def study(self, rows: WordedDraft) -> None:
        self._rows = rows

        def texts() -> Iterator[list[str]]:
            for shard in rows.draft.shards.values():
                yield [text for row in shard.read() for text in row.texts]

        self._encoder.prepare(texts)
        log.info("Fitting the teacher's heads.")
        pools, _ = pools_for(self._config, rows, self._specs)
        for task, spec in self._specs.items():
            if task not in self._fitted:
                self._study_pool(whole_pool_of(task, spec.classes, pools))

    def _study_pool(self, pool: Pool) -> None:
        tasks = list(pool.maps)
        samples = training_sample(self._rows, tasks, MOST_ROWS)
        texts = []
        for task, sample in zip(tasks, samples, strict=True):
            texts += self._rows.texts(task, "train", len(sample))
        owner = np.repeat(tasks, list(map(len, samples)))
        examples = _Examples(features(self._encoder, texts), Rows.joined(samples), owner)
        each = 1 if len(tasks) == 1 else 2  # the number of heads, and of SVMs

        def answer(usable: np.ndarray, asked: np.ndarray) -> np.ndarray:
            logits = np.zeros((asked.sum(), pool.classes, 2 * each), np.float32)
            if usable.any():
                for task, models in self._fit(pool, examples.where(usable)).items():
                    own = examples.where(asked & (owner == task))
                    if len(own.rows):
                        logits[owner[asked] == task] = models.logits(own.vectors, own.rows)
            return logits

        objective = self._specs[tasks[0]].objective
        logits = Folds.deal(examples.rows, objective, FOLDS).answer(answer)
        prior = {"all": np.repeat([HEAD_WEIGHT, SVM_WEIGHT], each) / each}
        if objective.averages:
            prior["all"] /= prior["all"].sum()
        for task, models in self._fit(pool, examples).items():
            at = np.flatnonzero(owner == task)
            own = {"all": logits[at]}
            rows = examples.rows[at]
            blend = fit_blend(
                objective, own, rows.labels, rows.weights, prior, with_bias=objective.needs_bias
            )
            self._fitted[task] = models, blend
            hashes = [row_hash(texts[row]) for row in at]
            prob = objective.link(blend.apply(own))
            self._out_of_fold[task] = dict(zip(hashes, prob, strict=True))

    def _fit(self, pool: Pool, examples: _Examples) -> dict[str, _Models]:
        spec = self._specs[next(iter(pool.maps))]
        pooled = pool.send(examples.owner, examples.rows.labels)
        positive = spec.objective.second_of_two(pooled, pool.classes)
        stems = self._rows.vocabulary.stems
        table = fit_table(spec.input, examples.rows, stems, pool.classes, positive)

        def by_task(learner: Learner, matrix: Any) -> dict[str, list[Linear]]:
            models = {}
            for task in pool.maps:
                own = examples.owner == task
                targets = examples.rows.labels[own]
                models[task] = [
                    fit_targets(learner, spec, matrix[own], targets, np.ones(own.sum()))
                ]
            if len(pool.maps) > 1:
                common = fit_targets(learner, spec, matrix, pooled, np.ones(len(pooled)))
                for task, label_map in pool.maps.items():
                    models[task].append(common.fetched(label_map))
            return models

        heads = by_task(fit_head, examples.vectors)
        svms = by_task(fit_svm, matrix_of(table, examples.rows))
        return {task: _Models(table, heads[task], svms[task]) for task in pool.maps}

    def answer(self, output: str, rows: Sequence[Cells]) -> np.ndarray:
        spec = self._specs[output]
        texts = [row[: spec.input.sides] for row in rows]
        known = self._out_of_fold[output]
        new = [row for row in texts if row_hash(row) not in known]
        if new:
            models, blend = self._fitted[output]
            ids = Rows.from_texts(new, self._rows.tokenizer, self._rows.vocabulary)
            logits = models.logits(features(self._encoder, new), ids)
            prob = spec.objective.link(blend.apply({"all": logits}))
            known = known | dict(zip(map(row_hash, new), prob, strict=True))
        return np.array([known[row_hash(row)] for row in texts])
