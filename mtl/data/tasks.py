"""What stays in memory of a corpus: a few numbers for each row of each task."""

from array import array
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from mtl.config.load import SPLITS
from mtl.config.schema import Reading
from mtl.core.labels import LabelMap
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
    multi_label: bool = False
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
        """The split's first, as messages name it."""
        name = SPLITS[split]
        return name_of(Path(self.files[name][0]["path"]), f"tasks.{self.source}.{name}")

    def counts(self, rows: np.ndarray) -> np.ndarray:
        """How many of these rows have each label."""
        counts = np.zeros(len(self.labels) + 1, int)  # the last is of those that are none of them
        for number, count in zip(*np.unique(self.label[rows], return_counts=True), strict=True):
            counts[list(self.classes[number])] += count
        return counts[:-1]

    def training_counts(self) -> np.ndarray:
        """How many of the rows that it trains on have each label."""
        counts = [
            LabelMap.by_name(self.labels, task.labels).fetch(task.counts(task.split == TRAIN))
            for task in self.labels_from or [self]
        ]
        return np.sum(counts, 0)

    def has_any(self, labels: np.ndarray) -> np.ndarray:
        """Whether each row has one of the labels in this mask."""
        wanted = set(np.flatnonzero(labels).tolist())
        return np.array([not wanted.isdisjoint(each) for each in self.classes])[self.label]

    def hold_out(self, rows: np.ndarray, *arguments: Any) -> np.ndarray:
        """As `splits.hold_out`, for these rows."""
        if self.multi_label:
            return hold_out_several([self.classes[n] for n in self.label[rows]], *arguments)
        return hold_out(self.label[rows].clip(0), *arguments)

    def finish(self) -> None:
        table = np.frombuffer(self.raw, np.int64).reshape(-1, 5)
        # given: the split of the row's file. suggested: whether that is a sheet of `mtl suggest`.
        self.given, self.spelling, self._named_group, self.line, self.suggested = table.T
        self.sketches = self.sketcher.sketches()
        self.content = self.sketches.hashes[:, 0]

    @cached_property
    def group(self) -> np.ndarray:
        return groups_of(self._named_group, self.copies)


@dataclass
class Corpus:
    tasks: dict[str, TaskCorpus] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def hashes(self, *splits: int) -> np.ndarray:
        found = [task.content[np.isin(task.split, splits)] for task in self.tasks.values()]
        return np.unique(np.concatenate(found))

    def hashes_with_copies(self, *splits: int) -> np.ndarray:
        """Those of the splits' rows, and of every near copy of one."""
        tasks = self.tasks.values()
        wanted = np.concatenate([task.copies.rows[np.isin(task.split, splits)] for task in tasks])
        copies = np.concatenate([task.copies.rows for task in tasks])
        return np.unique(np.concatenate([task.content for task in tasks])[np.isin(copies, wanted)])

    def sketches(self, *splits: int) -> Sketches:
        return Sketches.joined([t.sketches[np.isin(t.split, splits)] for t in self.tasks.values()])

    @cached_property
    def trainers(self) -> tuple[np.ndarray, np.ndarray]:
        """Each task's training rows as `Copies.rows`, sorted together, and their tasks' names."""
        found = {name: np.unique(t.copies.rows[t.split == TRAIN]) for name, t in self.tasks.items()}
        hashes, names = np.concatenate(list(found.values())), np.array(list(found), object)
        order = np.argsort(hashes, kind="stable")
        return hashes[order], np.repeat(names, list(map(len, found.values())))[order]
