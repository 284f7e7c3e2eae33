"""A task's k-th batch, as a function of the seed, the task and k. No iterator needs saving."""

import zlib

import numpy as np

from mtl.data.records.source import RowSource
from mtl.text.rows import Rows

BUCKETS = 4


class Batches:
    """Endless passes over a split. Each shuffles the shards, and the rows within each shard.

    `split` may join several, as in train+dev. With a `bucket` from 0 to 3, only that quartile
    of each shard by length is used.
    """

    def __init__(
        self, records: RowSource, task: str, split: str, size: int, seed: int, bucket: int = -1
    ) -> None:
        self._records = records
        self._task = task
        self._bucket = bucket
        self._seed = [seed, zlib.crc32(f"{task} {split}".encode())]
        shards: dict[str, int] = {}  # by name: how many rows each has
        for name in split.split("+"):
            shards.update(records.tasks[task].shards[name])
        self._names = list(shards)
        self._sizes = np.array([len(self._in_bucket(np.arange(rows))) for rows in shards.values()])
        self._total = int(self._sizes.sum())
        self._size = min(size, self._total)
        self._span = range(0)  # the stretch of the endless stream that `_rows` holds

    def __getitem__(self, k: int) -> Rows:
        """Return the rows of the k-th batch, which may reach over several shards or passes."""
        parts = []
        at = k * self._size
        end = at + self._size
        while at < end:
            if at not in self._span:
                self._load(at)
            parts.append(self._rows[at - self._span.start : end - self._span.start])
            at += len(parts[-1])
        return Rows.joined(parts)

    def _in_bucket(self, by_length: np.ndarray) -> np.ndarray:
        """Return the bucket's share of a shard's row numbers, which are sorted by length."""
        if self._bucket < 0 or len(by_length) < BUCKETS:
            return by_length
        return np.array_split(by_length, BUCKETS)[self._bucket]

    def _load(self, at: int) -> None:
        """Load and shuffle the shard that holds the position `at` of the endless stream."""
        epoch, offset = divmod(at, self._total)
        order = np.random.default_rng([*self._seed, epoch]).permutation(len(self._names))
        ends = np.cumsum(self._sizes[order])
        place = int(np.searchsorted(ends, offset, side="right"))
        rows = self._records.shard(self._task, self._names[order[place]])
        chosen = self._in_bucket(np.argsort(rows.lengths.sum(1), kind="stable"))
        shuffled = np.random.default_rng([*self._seed, epoch, place + 1]).permutation(chosen)
        self._rows = rows[shuffled]
        stop = epoch * self._total + int(ends[place])
        self._span = range(stop - len(chosen), stop)
