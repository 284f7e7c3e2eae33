"""What stays in memory of one column of answers: its labels, and a number for each row."""

from array import array
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mtl.config.task import Column, Task
from mtl.core.objectives.objective import Objective
from mtl.core.objectives.one_label import OneLabel
from mtl.data.spellings import Meaning, Spellings
from mtl.data.splits import hold_out, hold_out_several
from mtl.text.names import name_texts

NO_LABEL = -1  # of unlabeled and skipped rows, and of those whose one label training never saw


@dataclass
class OutputCorpus:
    """One output of a task: its `label`, or one of its `outputs`."""

    name: str | None  # as under `outputs`; None for a task's `label`
    title: str  # in messages: the task's name, and after it the output's
    key: str  # where its settings stand in the config
    settings: Task
    column: Column | list[Column] | None  # as it was found in the first file
    spellings: Spellings
    spelled: array = field(default_factory=lambda: array("q"))  # each row's spelling, or NO_LABEL
    labels: list[str] = field(default_factory=list)  # a number has none
    meaning: list[Meaning] = field(default_factory=list)
    objective: Objective = field(default_factory=OneLabel)
    # If it is the combination of other outputs: their numbers, and their classes for each label.
    members: list[int] = field(default_factory=list)
    combinations: list[list[int]] = field(default_factory=list)
    label: np.ndarray = field(init=False)  # a row's class, or the number of its entry in `classes`
    filled: np.ndarray = field(init=False)  # a mask of the rows that have an answer
    # What each such number stands for, as a row for `Objective.targets`. The last serves NO_LABEL.
    classes: list[tuple[Any, ...]] = field(init=False)

    @property
    def spelling(self) -> np.ndarray:
        """The number of each row's spelling, or NO_LABEL."""
        return np.frombuffer(self.spelled, np.int64)

    @property
    def has_names(self) -> bool:
        """Whether its labels have names or descriptions in words."""
        return any(name_texts(self.labels, self.settings.descriptions))

    def targets(self, rows: np.ndarray) -> np.ndarray:
        """Return the targets of these rows."""
        return self.objective.targets(self.classes, len(self.labels))[self.label[rows]]

    def counts(self, rows: np.ndarray) -> np.ndarray:
        """Return how many of these rows have each label."""
        counts = np.zeros(len(self.labels) + 1, int)  # the last is of those that are none of them
        if self.labels:
            for number, count in zip(*np.unique(self.label[rows], return_counts=True), strict=True):
                counts[list(self.classes[number])] += count
        return counts[:-1]

    def labels_in_a_row(self, rows: np.ndarray) -> Counter[int] | None:
        """Count these labelled rows by their number of labels. Returns None if that is always 1."""
        if self.objective.exclusive or not self.labels:
            return None
        return Counter(len(self.meaning[number] or ()) for number in self.spelling[rows].tolist())

    def has_any(self, labels: np.ndarray) -> np.ndarray:
        """Return a mask of the rows that have one of the labels in the mask `labels`."""
        wanted = set(np.flatnonzero(labels).tolist())
        return np.array([not wanted.isdisjoint(each) for each in self.classes])[self.label]

    def strata(self, rows: np.ndarray) -> np.ndarray:
        """Return a number from 0 for each of these rows. Those without an answer have their own."""
        filled = self.filled[rows]
        strata = np.zeros(len(rows), int)
        strata[filled] = self.objective.strata(self.targets(rows[filled])) + 2
        return strata

    def hold_out(self, rows: np.ndarray, *arguments: Any) -> np.ndarray:
        """Return a mask over these rows of those to hold out, as `splits.hold_out` does."""
        if not self.labels:
            return hold_out(self.strata(rows), *arguments)
        if self.objective.exclusive:
            return hold_out(self.label[rows].clip(0), *arguments)
        return hold_out_several([self.classes[n] for n in self.label[rows]], *arguments)
