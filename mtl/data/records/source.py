"""Each task's rows by split, whether they come from records or from their draft."""

from abc import ABC, abstractmethod
from itertools import accumulate

from mtl.core.task import Texts
from mtl.data.records.manifest import TaskRecords
from mtl.text.rows import Rows
from mtl.text.tokenizer import Tokenizer
from mtl.text.vocabulary import Vocabulary


class RowSource(ABC):
    tasks: dict[str, TaskRecords]
    tokenizer: Tokenizer
    vocabulary: Vocabulary

    @abstractmethod
    def shard(self, task: str, name: str) -> Rows: ...

    @abstractmethod
    def shard_texts(self, task: str, name: str) -> list[Texts]: ...

    def rows(self, task: str, split: str, most: int | None = None, spelled: bool = False) -> Rows:
        """A split's first rows. Training rows are stored shuffled, so those are a fair sample."""
        rows = Rows.joined([self.shard(task, n) for n in self._first(task, split, most)])[:most]
        return rows.spelled(self.texts(task, split, most), self.tokenizer) if spelled else rows

    def tokens(self, task: str, split: str = "train") -> float:
        """An estimate of the split's number."""
        return self.rows(task, split, 1000).lengths.sum(1).mean() * self.tasks[task].rows(split)

    def texts(self, task: str, split: str, most: int | None = None) -> list[Texts]:
        names = self._first(task, split, most)
        return [row for name in names for row in self.shard_texts(task, name)][:most]

    def _first(self, task: str, split: str, most: int | None) -> list[str]:
        """The shards that hold those rows."""
        shards = self.tasks[task].shards[split]
        starts = zip(shards, accumulate(shards.values(), initial=0), strict=False)
        return [name for name, start in starts if most is None or start < most]
