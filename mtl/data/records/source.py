"""Each task's rows by split, whether they come from records or from their draft."""

from abc import ABC, abstractmethod
from itertools import accumulate

from mtl.core.task import TaskSpec, Texts
from mtl.data.records.manifest import TaskRecords
from mtl.text.rows import Rows
from mtl.text.tokenizer import Tokenizer
from mtl.text.vocabulary import Vocabulary


class TextSource(ABC):
    """Gives texts. Training rows are stored shuffled, so a split's first are a fair sample."""

    tasks: dict[str, TaskRecords]
    tokenizer: Tokenizer

    def spec(self, task: str) -> TaskSpec:
        """Return what the task reads and answers. A pair's sides count as different."""
        return self.tasks[task].spec(task)

    @abstractmethod
    def shard_texts(self, task: str, name: str) -> list[Texts]:
        """Return the texts of each row in one of the task's shards."""

    def texts(self, task: str, split: str, most: int | None = None) -> list[Texts]:
        """Return the texts of a split's rows, or of the first `most` of them."""
        names = self._first(task, split, most)
        return [row for name in names for row in self.shard_texts(task, name)][:most]

    def _first(self, task: str, split: str, most: int | None) -> list[str]:
        """Return the names of the shards that hold those rows."""
        shards = self.tasks[task].shards[split]
        starts = zip(shards, accumulate(shards.values(), initial=0), strict=False)
        return [name for name, start in starts if most is None or start < most]


class RowSource(TextSource):
    """Has a vocabulary, and so also gives rows of ids."""

    vocabulary: Vocabulary

    @abstractmethod
    def shard(self, task: str, name: str) -> Rows:
        """Return the rows in one of the task's shards."""

    def rows(self, task: str, split: str, most: int | None = None, spelled: bool = False) -> Rows:
        """Return a split's rows, or the first `most`. `spelled` ones have their characters."""
        rows = Rows.joined([self.shard(task, n) for n in self._first(task, split, most)])[:most]
        return rows.spelled(self.texts(task, split, most), self.tokenizer) if spelled else rows

    def tokens(self, task: str, split: str = "train") -> float:
        """Return an estimate of the number of tokens in a split."""
        return self.rows(task, split, 1000).lengths.sum(1).mean() * self.tasks[task].rows(split)
