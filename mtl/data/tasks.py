"""What stays in memory of a corpus: a few numbers for each row of each task."""

from array import array
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from mtl.config.load import SPLITS
from mtl.config.schema import Reading
from mtl.data.readers.reader import name_of
from mtl.data.spellings import Spellings

TRAIN, DEV, TEST, UNLABELED, UNUSED = range(5)
NO_LABEL = -1  # of unlabeled rows, and of held-out rows whose label training never saw


@dataclass
class TaskCorpus:
    """One task's rows, in the order read."""

    name: str
    source: str  # the key under `tasks` that it comes from
    columns: Reading
    files: dict[str, list[dict[str, Any]]]
    spellings: Spellings = field(default_factory=Spellings)
    raw: array = field(default_factory=lambda: array("q"))
    weights: array = field(default_factory=lambda: array("f"))
    labels: list[str] = field(default_factory=list)
    meaning: list[str | None] = field(default_factory=list)
    label: np.ndarray = field(init=False)
    split: np.ndarray = field(init=False)

    def __post_init__(self) -> None:
        self.pair = self.columns.text_b is not None

    def file(self, split: int) -> Path | str:
        """The split's first, as messages name it."""
        name = SPLITS[split]
        return name_of(Path(self.files[name][0]["path"]), f"tasks.{self.source}.{name}")

    def finish(self) -> None:
        table = np.frombuffer(self.raw, np.int64).reshape(-1, 7)
        # given: the split of the row's file. content: a hash of its texts.
        self.given, self.spelling, self.group, self.line, self.content = table.T[:5]
        self.hashes = table[:, 4:]  # `row_hashes`


@dataclass
class Corpus:
    tasks: dict[str, TaskCorpus] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def hashes(self, *splits: int) -> np.ndarray:
        found = [task.content[np.isin(task.split, splits)] for task in self.tasks.values()]
        return np.unique(np.concatenate(found))

    @cached_property
    def trainers(self) -> tuple[np.ndarray, np.ndarray]:
        """Each task's distinct training texts, sorted together by hash, and their tasks' names."""
        found = {name: np.unique(t.content[t.split == TRAIN]) for name, t in self.tasks.items()}
        hashes, names = np.concatenate(list(found.values())), np.array(list(found), object)
        order = np.argsort(hashes, kind="stable")
        return hashes[order], np.repeat(names, list(map(len, found.values())))[order]
