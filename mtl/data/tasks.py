"""What stays in memory of a corpus: a few numbers for each row of each task."""

from array import array
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from mtl.config.load import SPLITS
from mtl.config.schema import Reading
from mtl.core.labels import LabelMap
from mtl.core.objectives.objective import Objective
from mtl.core.objectives.one_label import OneLabel
from mtl.data.copies import Copies, groups_of
from mtl.data.readers.reader import name_of
from mtl.data.sketches import Sketcher, Sketches
from mtl.data.spellings import Meaning, Spellings
from mtl.data.splits import hold_out, hold_out_several

TRAIN, DEV, TEST, UNLABELED, UNUSED = range(5)
NO_LABEL = -1  # of unlabeled and skipped rows, and of those whose one label training never saw


@dataclass
class TaskCorpus:
    """One task's rows, in the order read."""

    name: str
    source: str  # the key under `tasks` that it comes from
    columns: Reading
    files: dict[str, list[dict[str, Any]]]
    spellings: Spellings
    raw: array = field(default_factory=lambda: array("q"))
    sketcher: Sketcher = field(default_factory=Sketcher)
    weights: array = field(default_factory=lambda: array("f"))
    labels: list[str] = field(default_factory=list)
    meaning: list[Meaning] = field(default_factory=list)
    objective: Objective = field(default_factory=OneLabel)
    guessed_label: str | None = None  # as `Layout.guessed_label`, of its first file
    labels_from: list["TaskCorpus"] = field(default_factory=list)  # if it has no labels of its own
    label: np.ndarray = field(init=False)  # a row's class, or the number of its set of classes
    # The classes that each such number stands for. The last entry serves NO_LABEL.
    classes: list[tuple[int, ...]] = field(init=False)
    split: np.ndarray = field(init=False)
    copies: Copies = field(init=False)
    # Whether the run in `start_from` had the row, or a near copy, among its training or dev rows.
    trained_before: np.ndarray = field(init=False)
    tuned_before: np.ndarray = field(init=False)

    def __post_init__(self) -> None:
        self.pair = self.columns.text_b is not None

    def file(self, split: int) -> Path | str:
        """Return the split's first file, as messages name it."""
        name = SPLITS[split]
        return name_of(Path(self.files[name][0]["path"]), f"tasks.{self.source}.{name}")

    def counts(self, rows: np.ndarray) -> np.ndarray:
        """Return how many of these rows have each label."""
        counts = np.zeros(len(self.labels) + 1, int)  # the last is of those that are none of them
        for number, count in zip(*np.unique(self.label[rows], return_counts=True), strict=True):
            counts[list(self.classes[number])] += count
        return counts[:-1]

    def training_counts(self) -> np.ndarray:
        """Return how many of the rows that it trains on have each label."""
        counts = [
            LabelMap.by_name(self.labels, task.labels).fetch(task.counts(task.split == TRAIN))
            for task in self.labels_from or [self]
        ]
        return np.sum(counts, 0)

    def labels_in_a_row(self, rows: np.ndarray) -> Counter[int] | None:
        """Count these labelled rows by their number of labels. Returns None if that is always 1."""
        if self.objective.exclusive:
            return None
        return Counter(len(self.meaning[number] or ()) for number in self.spelling[rows].tolist())

    def has_any(self, labels: np.ndarray) -> np.ndarray:
        """Return a mask of the rows that have one of the labels in the mask `labels`."""
        wanted = set(np.flatnonzero(labels).tolist())
        return np.array([not wanted.isdisjoint(each) for each in self.classes])[self.label]

    def hold_out(self, rows: np.ndarray, *arguments: Any) -> np.ndarray:
        """Return a mask over these rows of those to hold out, as `splits.hold_out` does."""
        if self.objective.exclusive:
            return hold_out(self.label[rows].clip(0), *arguments)
        return hold_out_several([self.classes[n] for n in self.label[rows]], *arguments)

    def finish(self) -> None:
        """Turn what was gathered row by row into arrays, once all the files are read."""
        table = np.frombuffer(self.raw, np.int64).reshape(-1, 5)
        # given: the split of the row's file. suggested: whether that is a sheet of `mtl suggest`.
        self.given, self.spelling, self._named_group, self.line, self.suggested = table.T
        self.sketches = self.sketcher.sketches()
        self.content = self.sketches.hashes[:, 0]

    @cached_property
    def group(self) -> np.ndarray:
        """A number for each row, which is equal for rows that no split may part."""
        return groups_of(self._named_group, self.copies)


@dataclass
class Corpus:
    """All the tasks of a config."""

    tasks: dict[str, TaskCorpus] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def hashes(self, *splits: int) -> np.ndarray:
        """Return the distinct hashes of the texts in these splits, over all tasks."""
        found = [task.content[np.isin(task.split, splits)] for task in self.tasks.values()]
        return np.unique(np.concatenate(found))

    def hashes_with_copies(self, *splits: int) -> np.ndarray:
        """Return the hashes of the splits' rows, and of every near copy of one."""
        tasks = self.tasks.values()
        wanted = np.concatenate([task.copies.rows[np.isin(task.split, splits)] for task in tasks])
        copies = np.concatenate([task.copies.rows for task in tasks])
        return np.unique(np.concatenate([task.content for task in tasks])[np.isin(copies, wanted)])

    def sketches(self, *splits: int) -> Sketches:
        """Return the sketches of the rows in these splits, over all tasks."""
        return Sketches.joined([t.sketches[np.isin(t.split, splits)] for t in self.tasks.values()])

    @cached_property
    def trainers(self) -> tuple[np.ndarray, np.ndarray]:
        """Each task's training rows as `Copies.rows`, sorted together, and their tasks' names."""
        found = {name: np.unique(t.copies.rows[t.split == TRAIN]) for name, t in self.tasks.items()}
        hashes = np.concatenate(list(found.values()))
        names = np.array(list(found), object)
        order = np.argsort(hashes, kind="stable")
        return hashes[order], np.repeat(names, list(map(len, found.values())))[order]
