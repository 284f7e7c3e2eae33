"""The linear models of a task: on its own rows, its pool's, and a teacher's answers."""

from collections.abc import Hashable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from mtl.core.labels import Pool, pool_of, whole_pool_of
from mtl.data.records.store import Records
from mtl.linear.models import Fit, Linear, Stack, balanced, fit_stacked, fit_targets, fit_taught
from mtl.ngrams.matrices import training_sample
from mtl.planning.plan import Plan
from mtl.text.rows import Rows

MOST_SPELLED_TOKENS = 300_000  # a larger task that only helps the target brings no characters
# Beside a task with few rows, each of the pool's other rows counts half, and all of them together
# at most twice its own.
POOLED_ROW, POOLED_ROWS = 0.5, 2


class LinearFitter:
    """For one task and those that share its rows: its pool, or its sources.

    A subclass gives the rows their features. If the task is to be refitted, `rows` has its dev
    rows too, after its training rows. Their targets are held apart, since they differ by task.
    """

    matrix: Any
    fit: Fit
    most_rows: int | None = None  # of all tasks together

    def __init__(
        self,
        task: str,
        sharing: bool,
        resolved: Plan,
        records: Records,
    ) -> None:
        config, spec = resolved.config, resolved.tasks[task]
        self.task, self._resolved, self._records = task, resolved, records
        self._pools = resolved.pools if sharing else []
        self._few_rows = task == resolved.main and config.train.few_rows is True
        self._pool = pool_of(task, len(spec.labels), self._pools)
        members = list(self._pool.maps)
        if self._few_rows and sharing:
            members = [t for t, s in resolved.tasks.items() if s.input.pair == spec.input.pair]
        self.tasks = [t for t in members if resolved.tasks[t].input == spec.input]
        self._in_part = not self._pool.is_whole and not self._few_rows
        if self._in_part:  # each task then needs a table of its own
            self.tasks = [task]
        self._members = members
        self._parts = parts = self._read(members)
        self.rows = Rows.joined([rows.unlabeled() for *_, rows in parts])
        owners, splits, sizes = zip(*((t, s, len(rows)) for t, s, rows in parts), strict=True)
        self._owner, split = np.repeat(owners, sizes), np.repeat(splits, sizes)
        self.own, self.dev = (self._owner == task) & (split != "unlabeled"), split == "dev"
        known = (resolved.tasks[t].objective.is_known(rows.labels) for t, _, rows in parts)
        self._labelled = np.concatenate(list(known))
        self._labels, self._weights = self._targets_and_weights()
        self._fitted: dict[Hashable, Linear] = {}

    @property
    def own_rows(self) -> Rows:
        """With their targets."""
        return Rows.joined([r for t, s, r in self._parts if t == self.task and s != "unlabeled"])

    def _thinned(self, others: np.ndarray) -> np.ndarray:
        """Those of the pool's other rows that are worth their time beside a task with few."""
        return others

    def _completed(self, rows: Rows, task: str, split: str) -> Rows:
        """A split's first rows, with whatever else their features are made from."""
        return rows

    def _read(self, members: list[str]) -> list[tuple[str, str, Rows]]:
        records, tasks, config = self._records, self._resolved.tasks, self._resolved.config
        most = self.most_rows and self.most_rows // len(members)
        samples = training_sample(records, members, most)
        parts = [(t, "train", rows) for t, rows in zip(members, samples, strict=True)]
        if self._few_rows:
            parts.sort(key=lambda part: part[0] != self.task)
            parts[0] = self.task, "train", records.rows(self.task, "train")
        if self.task == self._resolved.main and config.train.refit:
            parts.insert(1, (self.task, "dev", records.rows(self.task, "dev")))
        if taught := [t for t in members if tasks[t].learns_from_unlabeled]:
            samples = training_sample(records, taught, most, split="unlabeled")
            parts += [(t, "unlabeled", rows) for t, rows in zip(taught, samples, strict=True)]
        for number, (task, split, rows) in enumerate(parts):
            rows = self._completed(rows, task, split)
            if self._in_part and task != self.task:
                spec, to_other = tasks[self.task], self._pool.between(self.task, task)
                borrowed = spec.borrow(tasks[task], rows.labels, to_other)
                parts[number] = task, split, rows[spec.objective.is_known(borrowed)]
                continue
            taught_rows = tasks[task].answers(rows, 1).sum(1) > 0
            parts[number] = task, split, rows[taught_rows] if split == "unlabeled" else rows
        return parts

    def _blended(self, task: str, rows: Rows) -> np.ndarray:
        """The teacher's answers, blended with the true labels."""
        spec = self._resolved.tasks[task]
        answers = spec.answers(rows, self._resolved.config.distill.temperature)
        known = spec.objective.is_known(rows.labels)
        share = np.where(known, spec.teacher_weight * answers.any(1), 1).astype(np.float32)[:, None]
        truth = spec.objective.as_probabilities(rows.labels, len(spec.labels))
        return answers * share + truth * (1 - share)

    def _targets_and_weights(self) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """Each task's targets, and all rows' weights. An unlabeled row has its teacher's target."""
        targets: dict[str, list[np.ndarray]] = {}
        weights = []
        for task, split, rows in self._parts:
            spec, labels = self._resolved.tasks[task], rows.labels
            if split == "unlabeled":
                labels = spec.objective.decide(self._blended(task, rows))
            targets.setdefault(task, []).append(labels)
            weights.append(spec.row_weights(replace(rows, labels=labels)))
        return {t: np.concatenate(found) for t, found in targets.items()}, np.concatenate(weights)

    def _labels_for(self, task: str, *pools: Pool) -> np.ndarray:
        """Every row's target, in the task's terms. Only its own, and its pool's, are known."""
        specs, own = self._resolved.tasks, self._labels[task]
        found = np.full((len(self.rows), *own.shape[1:]), -1, own.dtype)
        found[self._owner == task] = own
        for pool in pools:
            for other in pool.maps.keys() - {task}:
                given = specs[other], self._labels[other], pool.between(task, other)
                found[self._owner == other] = specs[task].borrow(*given)
        return found

    def _pooled_labels(self, pool: Pool) -> np.ndarray:
        """Every row's class in a whole pool, or -1."""
        found = np.full(len(self.rows), -1)
        for task, label_map in pool.maps.items():
            found[self._owner == task] = label_map.send(self._labels[task])
        return found

    def _whole_pool(self, task: str) -> Pool:
        return whole_pool_of(task, len(self._resolved.tasks[task].labels), self._pools)

    def models(self, task: str, left_out: np.ndarray) -> dict[str, Linear]:
        """By whose rows they are fitted on. They see none of those in the mask `left_out`."""
        classes, pool = len(self._resolved.tasks[task].labels), self._whole_pool(task)
        few_rows, usable = self._few_rows and task == self.task, ~left_out
        labelled = usable & self._labelled
        own = labelled & (self._owner == task)
        models = {"its own": self._of_few(self.fit, own) if few_rows else self._of_task(task, own)}
        if len((shared := pool_of(task, classes, self._pools)).maps) > 1:
            models["its pool's"] = self._of_pool(task, shared, labelled, few_rows)
        if any(self._resolved.tasks[member].teacher_weight for member in pool.maps):
            models["the teacher's"] = self._taught(task, pool, usable).fetched(pool.maps[task])
        return models

    def _of_task(self, task: str, at: np.ndarray) -> Linear:
        return self._fit(at, self._labels_for(task), len(self._resolved.tasks[task].labels))

    def _fit(self, at: np.ndarray, labels: np.ndarray, classes: int) -> Linear:
        """Tasks of a pool ask for the same model."""
        if (key := (at.tobytes(), labels[at].tobytes())) not in self._fitted:
            given = self.matrix[at], labels[at], classes, self._weights[at]
            self._fitted[key] = fit_targets(self.fit, *given)
        return self._fitted[key]

    def _evenly(self, fit: Fit) -> Fit:
        def evened(matrix: Any, labels: np.ndarray, classes: int, weights: np.ndarray) -> Linear:
            return fit(matrix, labels, classes, self._evened(labels, weights))

        return partial(fit_targets, evened)

    def _of_few(self, fit: Fit, at: np.ndarray) -> Linear:
        whole, classes = self._evenly(fit), len(self._resolved.tasks[self.task].labels)
        given = self.matrix[at], self._labels_for(self.task)[at], classes, self._weights[at]
        return fit_stacked(whole, *given, self._stack) if self._stack else whole(*given)

    def _evened(self, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Even classes teach an SVM most. The mix's bias then restores the weights asked for."""
        even = self._resolved.config.model.calibrate and labels.ndim == 1
        return balanced(labels, weights) if even else weights

    @cached_property
    def _foreign(self) -> np.ndarray:
        """Other tasks' labelled rows. Near copies of the first task's would flatter its folds."""
        own = set(self.rows[self.own].each())
        new = np.array([text not in own for text in self.rows.each()])
        new &= ~np.isin(self.rows.copies, self.rows.copies[self.own])
        return new & self._labelled

    @cached_property
    def _stack(self) -> Stack | None:
        sources = ((task, self._foreign & (self._owner == task)) for task in self._resolved.tasks)
        models = [self._of_task(task, at) for task, at in sources if at.any()]
        return Stack.of(models, self.matrix[self.own]) if models else None

    def _of_pool(self, task: str, pool: Pool, usable: np.ndarray, few_rows: bool) -> Linear:
        """Of the task's rows, and of the pool's other rows that tell of one of its labels."""
        spec, own = self._resolved.tasks[task], self._owner == task
        if pool.is_whole and not few_rows:
            labels = self._pooled_labels(pool)
            return self._fit(usable & (labels >= 0), labels, pool.classes).fetched(pool.maps[task])
        labels, classes = self._labels_for(task, pool), len(spec.labels)
        at = usable & spec.objective.is_known(labels)
        if not few_rows:
            return self._fit(at, labels, classes)
        others = self._thinned(np.flatnonzero(at & self._foreign))
        weight = min(POOLED_ROW, POOLED_ROWS * (at & own).sum() / max(len(others), 1))
        sides = [(np.flatnonzero(at & own), 1.0)]
        if len(others):
            sides.append((others, weight))
        weights = np.concatenate([w * self._evened(labels[r], self._weights[r]) for r, w in sides])
        rows = np.concatenate([r for r, _ in sides])
        return self._evenly(self.fit)(self.matrix[rows], labels[rows], classes, weights)

    def _taught(self, task: str, pool: Pool, usable: np.ndarray) -> Linear:
        inside = np.isin(self._owner, list(pool.maps))
        if (key := (usable.tobytes(), *pool.maps)) not in self._fitted:
            parts = [(member, rows) for member, _, rows in self._parts if member in pool.maps]
            found = [pool.maps[t].inverse().fetch(self._blended(t, rows)) for t, rows in parts]
            at, targets = inside & usable, np.concatenate(found)[usable[inside]]
            exclusive = self._resolved.tasks[task].objective.exclusive
            self._fitted[key] = fit_taught(self.matrix[at], targets, self._weights[at], exclusive)
        return self._fitted[key]
