"""The rows that a task's linear models learn from: its own, its pool's, and its sources'."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mtl.core.labels import Pool, pool_of, whole_pool_of
from mtl.linear.sample import training_sample
from mtl.parts.part import FitContext
from mtl.text.rows import Rows


class Stretch(NamedTuple):
    """The first rows of one split of one task."""

    task: str
    split: str
    rows: Rows


class LinearRows:
    """The rows for one task, which also serve the other tasks in `served`.

    If the task is to be refitted, its dev rows follow its training rows. If it has few rows, its
    own come first. Targets are held apart from `rows`, since their form differs by task.
    """

    def __init__(
        self,
        task: str,
        context: FitContext,
        *,
        sharing: bool,
        most_rows: int | None = None,
        complete: Callable[[Stretch], Rows] = lambda stretch: stretch.rows,
    ) -> None:
        """`most_rows` bounds all tasks together. `complete` adds what features are made from."""
        self.task = task
        self.context = context
        self.few_rows = task == context.few_rows
        self._pools = context.pools if sharing else []
        specs, input = context.tasks, context.tasks[task].input
        pool = self.pool(task)
        self.members = list(pool.maps)
        if self.few_rows and sharing:  # every task's model can then serve as a feature
            self.members = [name for name in specs if specs[name].input.pair == input.pair]
        self.served = [name for name in self.members if specs[name].input == input]
        # Where only some labels are common, each task needs other rows, and a table of its own.
        self._in_part = not pool.is_whole and not self.few_rows
        if self._in_part:
            self.served = [task]

        read = [s._replace(rows=complete(s)) for s in self._read(most_rows)]
        self._stretches = [s._replace(rows=s.rows[self._telling(s)]) for s in read]
        sizes = [len(stretch.rows) for stretch in self._stretches]
        split = np.repeat([stretch.split for stretch in self._stretches], sizes)
        self.rows = Rows.joined([stretch.rows.unlabeled() for stretch in self._stretches])
        # These have an entry for each row.
        self.owner = np.repeat([stretch.task for stretch in self._stretches], sizes)
        self.own = (self.owner == task) & (split != "unlabeled")
        self.dev = split == "dev"
        self.labelled = np.concatenate(
            [specs[s.task].objective.is_known(s.rows.labels) for s in self._stretches]
        )
        self._targets, self.weights = self._targets_and_weights()

    def pool(self, task: str) -> Pool:
        """Return the task's pool, or a pool of the task alone."""
        return pool_of(task, len(self.context.tasks[task].labels), self._pools)

    def whole_pool(self, task: str) -> Pool:
        """Return the task's pool if all its labels are common, else a pool of the task alone."""
        return whole_pool_of(task, len(self.context.tasks[task].labels), self._pools)

    def _read(self, most_rows: int | None) -> list[Stretch]:
        records = self.context.records
        most = most_rows // len(self.members) if most_rows else None

        def sample(tasks: list[str], split: str) -> list[Stretch]:
            samples = training_sample(records, tasks, most, split)
            return [Stretch(t, split, rows) for t, rows in zip(tasks, samples, strict=True)]

        stretches = sample(self.members, "train")
        if self.few_rows:
            others = [stretch for stretch in stretches if stretch.task != self.task]
            stretches = [Stretch(self.task, "train", records.rows(self.task, "train")), *others]
        if self.task == self.context.refitted:
            stretches.insert(1, Stretch(self.task, "dev", records.rows(self.task, "dev")))
        taught = [name for name in self.members if self.context.tasks[name].learns_from_unlabeled]
        if taught:
            stretches += sample(taught, "unlabeled")
        return stretches

    def _telling(self, stretch: Stretch) -> np.ndarray | slice:
        """Select those of a stretch's rows that have something to teach."""
        spec, other = self.context.tasks[self.task], self.context.tasks[stretch.task]
        if self._in_part and stretch.task != self.task:
            to_other = self.pool(self.task).between(self.task, stretch.task)
            return spec.objective.is_known(spec.borrow(other, stretch.rows.labels, to_other))
        if stretch.split == "unlabeled":
            return other.answers(stretch.rows, 1).sum(1) > 0
        return slice(None)

    def _blended(self, stretch: Stretch) -> np.ndarray:
        """Return the teacher's answers, blended with the true labels."""
        spec, labels = self.context.tasks[stretch.task], stretch.rows.labels
        answers = spec.answers(stretch.rows, self.context.temperature)
        beside_label = np.where(answers.any(1), spec.teacher_weight, 0)
        share = np.where(spec.objective.is_known(labels), beside_label, 1).astype(np.float32)
        truth = spec.objective.as_probabilities(labels, len(spec.labels))
        return answers * share[:, None] + truth * (1 - share[:, None])

    def _targets_and_weights(self) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """Return each task's targets and all rows' weights. An unlabeled row has its teacher's."""
        targets: dict[str, list[np.ndarray]] = {}
        weights = []
        for stretch in self._stretches:
            spec, labels = self.context.tasks[stretch.task], stretch.rows.labels
            if stretch.split == "unlabeled":
                labels = spec.objective.decide(self._blended(stretch))
            targets.setdefault(stretch.task, []).append(labels)
            weights.append(spec.row_weights(replace(stretch.rows, labels=labels)))
        by_task = {task: np.concatenate(found) for task, found in targets.items()}
        return by_task, np.concatenate(weights)

    def targets(self, task: str, pool: Pool | None = None) -> np.ndarray:
        """Return every row's target in the task's terms. Only its own and the pool's are known."""
        specs, own = self.context.tasks, self._targets[task]
        found = np.full((len(self.rows), *own.shape[1:]), -1, own.dtype)
        found[self.owner == task] = own
        if pool is not None:
            for other in pool.maps.keys() - {task}:
                found[self.owner == other] = specs[task].borrow(
                    specs[other], self._targets[other], pool.between(task, other)
                )
        return found

    def pooled_targets(self, pool: Pool) -> np.ndarray:
        """Return every row's target in the terms of a whole pool. Other rows' are unknown."""
        if len(pool.maps) == 1:
            (task,) = pool.maps
            return self.targets(task)
        found = np.full(len(self.rows), -1)
        for task, label_map in pool.maps.items():
            found[self.owner == task] = label_map.send(self._targets[task])
        return found

    def taught(self, pool: Pool) -> np.ndarray:
        """Return the probabilities to learn for the rows of a whole pool, in the pool's terms."""
        stretches = [stretch for stretch in self._stretches if stretch.task in pool.maps]
        return np.concatenate(
            [pool.maps[s.task].inverse().fetch(self._blended(s)) for s in stretches]
        )

    @cached_property
    def foreign(self) -> np.ndarray:
        """A mask of other tasks' labelled rows. Near copies of its own would flatter its folds."""
        own = set(self.rows[self.own].each())
        new = np.array([text not in own for text in self.rows.each()])
        new &= ~np.isin(self.rows.copies, self.rows.copies[self.own])
        return new & self.labelled
