"""A task as training sees it: its weights, its batches and what a teacher adds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from mtl.config.schema import Config
from mtl.config.task import Task
from mtl.core.labels import label_key
from mtl.core.scores import Scores, mean_scores
from mtl.core.task import Input, TaskSpec
from mtl.data.records.manifest import TaskRecords
from mtl.text.rows import Rows

SMALLEST_SCALED_BATCH = 8
MOST_TAUGHT_SHARE = 3  # unlabeled rows in a step, for each labelled one


@dataclass(frozen=True)
class TrainingOutput(TaskSpec):
    """One output with its records and its settings."""

    task: str
    stored: TaskRecords
    settings: Task
    key: str  # where those stand in the config, as in `tasks.NAME.outputs.NAME`
    teacher_weight: float  # 0 for an output without a teacher

    @property
    def number(self) -> int:
        """Its place among its task's outputs."""
        return self.stored.number

    @property
    def hidden(self) -> bool:
        """Whether it is the combination of other outputs, which only helps to decode those."""
        return bool(self.stored.members)

    @property
    def learns_from_unlabeled(self) -> bool:
        """Whether a teacher has labelled some of its unlabeled rows."""
        return self.teacher_weight > 0 and self.stored.taught.get("unlabeled", 0) > 0

    def judged_by(self, metric: str) -> str:
        """Return the metric that stands in for the run's."""
        return judged_by(self.stored, metric)

    def counted(self, metric: str) -> str:
        """Return the metric for its baselines and intervals, given the run's."""
        return self.objective.counted(self.judged_by(metric))

    def answers(self, rows: Rows, temperature: float) -> np.ndarray:
        """Return the teacher's softened probabilities for these rows, or zeros without any."""
        if rows.teacher is None or not self.teacher_weight:
            return np.zeros((len(rows), self.objective.width(self.labels)), np.float32)
        return self.objective.softened(rows.teacher, temperature)

    def row_weights(self, rows: Rows) -> np.ndarray:
        """Return each row's own weight, times that of its classes."""
        return self.objective.row_weights(rows.labels, self.class_weights) * rows.weights

    @cached_property
    def class_weights(self) -> np.ndarray:
        """Each class's weight, scaled so that the mean over the training rows is 1."""
        counts = np.array(self.stored.label_counts)
        setting = self.settings.class_weights
        if not counts.any():  # a number, or labels without rows
            return np.ones(len(self.labels), np.float32)
        if isinstance(setting, str):
            weights = 1 / np.maximum(counts, 1) ** (1 if setting == "balanced" else 0.5)
        else:
            given = {label_key(label): weight for label, weight in (setting or {}).items()}
            weights = np.array([given.get(label_key(label), 1.0) for label in self.labels])
        return (weights * counts.sum() / (weights @ counts)).astype(np.float32)


@dataclass(frozen=True, kw_only=True)
class TrainingTask:
    """A task with its records and its settings. Its outputs share each batch."""

    name: str
    input: Input
    stored: TaskRecords
    settings: Task
    outputs: tuple[TrainingOutput, ...]
    batch_size: int

    @property
    def is_table(self) -> bool:
        """Whether its config has `outputs`."""
        return self.stored.outputs is not None

    @property
    def asked(self) -> list[TrainingOutput]:
        """The outputs that its config names. They come first."""
        return [output for output in self.outputs if not output.hidden]

    @property
    def has_teacher(self) -> bool:
        """Whether a teacher counts for any of its outputs."""
        return any(output.teacher_weight for output in self.outputs)

    @property
    def learns_from_unlabeled(self) -> bool:
        """Whether a teacher has labelled some of its unlabeled rows."""
        return any(output.learns_from_unlabeled for output in self.outputs)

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

    def counted(self, metric: str) -> str:
        """Return the `TrainingOutput.counted` metric of its outputs, or `score` if they differ."""
        own = {output.counted(metric) for output in self.asked}
        return own.pop() if len(own) == 1 else "score"

    def scores(self, of_outputs: Sequence[Scores], rows: int) -> Scores:
        """Return its scores on so many rows, given those of each output that is `asked`."""
        if not self.is_table:
            return of_outputs[0]
        with_own = [
            scores | {"score": scores[output.judged_by("score")]}
            for output, scores in zip(self.asked, of_outputs, strict=True)
        ]
        return mean_scores(with_own, rows)


def judged_by(output: TaskRecords, metric: str) -> str:
    """Return the run's metric if the output has such a score, and else the output's own."""
    own = output.objective.own_metric(output.label_counts) if output.table else None
    return output.objective.judged_by(metric, own)


def automatic_weights(output: TaskRecords, metric: str) -> Literal["square_root"] | None:
    """Return what `class_weights: auto` comes to, for an output that the run is judged by."""
    wanted = output.objective.wants_weights(output.label_counts, judged_by(output, metric))
    return "square_root" if wanted else None


def _settings(config: Config, task: TaskRecords, output: TaskRecords) -> Task:
    """Return an output's settings. A table's `class_weights: auto` is decided here."""
    settings = config.tasks[task.source]
    if output.members:
        return settings.model_copy(update={"class_weights": None})
    settings = settings.each_output()[output.name]
    if settings.class_weights != "auto":
        return settings
    # Weights would move a label away from the likeliest combination.
    joint = any(output.number in (other.members or ()) for other in task.outputs or ())
    judged = config.target in (None, output.table) and not joint
    weights = automatic_weights(output, config.train.metric) if judged else None
    return settings.model_copy(update={"class_weights": weights})


def training_tasks(config: Config, stored: dict[str, TaskRecords]) -> dict[str, TrainingTask]:
    """Return the tasks of some records, as a config without `auto` has them train."""

    def task(name: str, batch_size: int) -> TrainingTask:
        info = stored[name]
        settings = config.tasks[info.source]
        outputs = (
            TrainingOutput(
                task=name,
                stored=own,
                settings=_settings(config, info, own),
                key=f"tasks.{info.source}" + ("" if own.name is None else f".outputs.{own.name}"),
                teacher_weight=config.distill.weight if any(own.taught.values()) else 0.0,
                **vars(own.spec(output, settings.symmetric)),
            )
            for output, own in info.each_output(name).items()
        )
        return TrainingTask(
            name=name,
            input=Input(info.pair, settings.symmetric),
            stored=info,
            settings=settings,
            outputs=tuple(outputs),
            batch_size=min(batch_size, info.rows("train")),
        )

    tasks = {name: task(name, int(config.train.batch_size)) for name in stored}
    if config.train.scale_batches and len(tasks) > 1:
        pace = pace_setter(tasks, config.target)
        for name in tasks.keys() - {pace.name}:
            size = math.ceil(stored[name].rows("train") / pace.batches)
            tasks[name] = task(name, max(SMALLEST_SCALED_BATCH, size))
    return tasks


def pace_setter(tasks: dict[str, TrainingTask], target: str | None) -> TrainingTask:
    """Return the task whose epoch the others' batches are scaled to: the first but the target."""
    return min(tasks.values(), key=lambda task: task.name == target)
