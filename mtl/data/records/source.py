"""Each task's rows by split, whether they come from records or from their draft.

Wherever a task's name is asked for, that of a table's output will do. It stands for the table's
rows that answer that output, with its answers as their labels.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from itertools import accumulate, compress
from typing import TypeVar

import numpy as np

from mtl.core.task import Cells, TaskSpec, Texts
from mtl.data.records.manifest import TaskRecords
from mtl.text.rows import Rows
from mtl.text.tokenizer import Tokenizer
from mtl.text.vocabulary import Vocabulary

_Item = TypeVar("_Item")


class TextSource(ABC):
    """Gives texts. Training rows are stored shuffled, so a split's first are a fair sample."""

    tasks: dict[str, TaskRecords]
    tokenizer: Tokenizer

    @cached_property
    def outputs(self) -> dict[str, TaskRecords]:
        """The outputs of all its tasks, by name."""
        return {
            k: v for task, info in self.tasks.items() for k, v in info.each_output(task).items()
        }

    def info(self, name: str) -> TaskRecords:
        """Return the description of a task, or of an output."""
        return self.tasks.get(name) or self.outputs[name]

    def task_of(self, name: str) -> str:
        """Return the task that an output belongs to. A task belongs to itself."""
        return self.info(name).table or name

    def spec(self, output: str) -> TaskSpec:
        """Return what the output reads and answers. A pair's sides count as different."""
        return self.info(output).spec(output)

    @abstractmethod
    def shard_texts(self, task: str, name: str) -> list[Texts]:
        """Return the texts of each row in one of a whole task's shards."""

    @abstractmethod
    def shard_features(self, task: str, name: str) -> list[Cells]:
        """Return the cells of each row's features in one of a whole task's shards."""

    @abstractmethod
    def _filled(self, output: TaskRecords, name: str) -> np.ndarray:
        """Return a mask of the rows in a table's shard that answer this output."""

    def texts(self, task: str, split: str, most: int | None = None) -> list[Texts]:
        """Return the texts of a split's rows, or of the first `most` of them."""
        return self._gathered(self.shard_texts, task, split, most)

    def features(self, task: str, split: str, most: int | None = None) -> list[Cells]:
        """Return the cells of those rows' features."""
        return self._gathered(self.shard_features, task, split, most)

    def cells(self, task: str, split: str, most: int | None = None) -> list[Cells]:
        """Return all that a model reads of those rows."""
        return self._gathered(self.shard_cells, task, split, most)

    def shard_cells(self, task: str, name: str) -> list[Cells]:
        """Return all that a model reads of the rows in one of a whole task's shards."""
        texts = self.shard_texts(task, name)
        if not self.tasks[task].features:
            return texts
        return [a + b for a, b in zip(texts, self.shard_features(task, name), strict=True)]

    def _gathered(
        self, read: Callable[[str, str], list[_Item]], task: str, split: str, most: int | None
    ) -> list[_Item]:
        """Return an item for each of a split's first rows. `read` gives those of a whole shard."""
        info = self.info(task)
        found: list[_Item] = []
        for name in self._first(task, split, most):
            items = read(info.table or task, name)
            if info.table is not None and split != "unlabeled":
                items = list(compress(items, self._filled(info, name)))
            found += items
        return found[:most]

    def _first(self, task: str, split: str, most: int | None) -> list[str]:
        """Return the names of the shards that hold those rows."""
        shards = self.info(task).shards[split]
        starts = zip(shards, accumulate(shards.values(), initial=0), strict=False)
        return [name for name, start in starts if most is None or start < most]


class RowSource(TextSource):
    """Has a vocabulary, and so also gives rows of ids."""

    vocabulary: Vocabulary

    @abstractmethod
    def shard(self, task: str, name: str) -> Rows:
        """Return the rows in one of a whole task's shards."""

    def _filled(self, output: TaskRecords, name: str) -> np.ndarray:
        return self.shard(str(output.table), name).filled(output.number)

    def rows(self, task: str, split: str, most: int | None = None, spelled: bool = False) -> Rows:
        """Return a split's rows, or the first `most`. `spelled` ones have their characters."""
        info = self.info(task)
        names = self._first(task, split, most)
        rows = Rows.joined([self.shard(info.table or task, name) for name in names])
        if info.table is not None:
            answered = slice(None) if split == "unlabeled" else rows.filled(info.number)
            rows = rows.of_output(info.number)[answered]
        rows = rows[:most]
        return rows.spelled(self.texts(task, split, most), self.tokenizer) if spelled else rows

    def tokens(self, task: str, split: str = "train") -> float:
        """Return an estimate of the number of tokens in a split."""
        return self.rows(task, split, 1000).lengths.sum(1).mean() * self.info(task).rows(split)
