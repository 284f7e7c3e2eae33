"""A task as training sees it: its weights, its batches and what a teacher adds."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mtl.config.schema import Config, Task
from mtl.core.labels import label_key
from mtl.core.task import TaskSpec
from mtl.data.records.manifest import TaskRecords
from mtl.text.rows import Rows

SMALLEST_SCALED_BATCH = 8
MOST_TAUGHT_SHARE = 3  # unlabeled rows in a step, for each labelled one


@dataclass(frozen=True)
class TrainingTask(TaskSpec):
    """A task with its records and its settings."""

    stored: TaskRecords
    settings: Task
    teacher_weight: float  # 0 for a task without a teacher
    batch_size: int

    @property
    def learns_from_unlabeled(self) -> bool:
        """Whether a teacher has labelled some of its unlabeled rows."""
        return self.teacher_weight > 0 and self.stored.taught.get("unlabeled", 0) > 0

    @property
    def batches(self) -> int:
        """The number of batches in one pass over its rows."""
        rows: float = self.stored.rows("train")
        if self.learns_from_unlabeled:
            rows = max(rows, self.stored.rows("unlabeled") / MOST_TAUGHT_SHARE)
        return math.ceil(rows / self.batch_size)

    def unlabeled_size(self, for_adversary: float) -> int:
        """Return how many unlabeled rows join a batch: the adversary's share, or the teacher's."""
        rows = self.stored.rows("unlabeled")
        share = for_adversary
        if self.learns_from_unlabeled:
            share = max(share, min(rows / self.stored.rows("train"), MOST_TAUGHT_SHARE))
        return math.ceil(self.batch_size * share) if rows else 0

    def answers(self, rows: Rows, temperature: float) -> np.ndarray:
        """Return the teacher's softened probabilities for these rows, or zeros without any."""
        if rows.teacher is None or not self.teacher_weight:
            return np.zeros((len(rows), len(self.labels)), np.float32)
        return self.objective.softened(rows.teacher, temperature)

    def row_weights(self, rows: Rows) -> np.ndarray:
        """Return each row's own weight, times that of its classes."""
        return self.objective.row_weights(rows.labels, self.class_weights) * rows.weights

    @cached_property
    def class_weights(self) -> np.ndarray:
        """Each class's weight, scaled so that the mean over the training rows is 1."""
        counts = np.array(self.stored.label_counts)
        setting = self.settings.class_weights
        if isinstance(setting, str):
            weights = 1 / np.maximum(counts, 1) ** (1 if setting == "balanced" else 0.5)
        else:
            given = {label_key(label): weight for label, weight in (setting or {}).items()}
            weights = np.array([given.get(label_key(label), 1.0) for label in self.labels])
        return (weights * counts.sum() / (weights @ counts)).astype(np.float32)


def training_tasks(config: Config, stored: dict[str, TaskRecords]) -> dict[str, TrainingTask]:
    """Return the tasks of some records, as a config without `auto` has them train."""

    def task(name: str, batch_size: int) -> TrainingTask:
        info = stored[name]
        settings = config.tasks[info.source]
        return TrainingTask(
            stored=info,
            settings=settings,
            teacher_weight=config.distill.weight if any(info.taught.values()) else 0.0,
            batch_size=min(batch_size, info.rows("train")),
            **vars(info.spec(name, settings.symmetric)),
        )

    tasks = {name: task(name, int(config.train.batch_size)) for name in stored}
    if config.train.scale_batches:
        pace = pace_setter(tasks, config.target)
        for name in tasks.keys() - {pace.name}:
            size = math.ceil(stored[name].rows("train") / pace.batches)
            tasks[name] = task(name, max(SMALLEST_SCALED_BATCH, size))
    return tasks


def pace_setter(tasks: dict[str, TrainingTask], target: str | None) -> TrainingTask:
    """Return the task whose epoch the others' batches are scaled to: the first but the target."""
    return min(tasks.values(), key=lambda task: task.name == target)
