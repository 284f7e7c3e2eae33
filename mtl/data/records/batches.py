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
        self._records, self._task, self._bucket = records, task, bucket
        self._seed = [seed, zlib.crc32(f"{task} {split}".encode())]
        shards = {n: r for s in split.split("+") for n, r in records.tasks[task].shards[s].items()}
        self._names = list(shards)
        self._sizes = np.array([len(self._part(np.arange(rows))) for rows in shards.values()])
        self._total = int(self._sizes.sum())
        self._size = min(size, self._total)
        self._span = range(0)  # the stretch of the endless stream that `_rows` holds

    def __getitem__(self, k: int) -> Rows:
        parts = []
        at, end = k * self._size, (k + 1) * self._size
        while at < end:
            if at not in self._span:
                self._load(at)
            parts.append(self._rows[at - self._span.start : end - self._span.start])
            at += len(parts[-1])
        return Rows.joined(parts)

    def _part(self, by_length: np.ndarray) -> np.ndarray:
        if self._bucket < 0 or len(by_length) < BUCKETS:
            return by_length
        return np.array_split(by_length, BUCKETS)[self._bucket]

    def _load(self, at: int) -> None:
        epoch, offset = divmod(at, self._total)
        order = np.random.default_rng([*self._seed, epoch]).permutation(len(self._names))
        ends = np.cumsum(self._sizes[order])
        place = int(np.searchsorted(ends, offset, side="right"))
        rows = self._records.shard(self._task, self._names[order[place]])
        chosen = self._part(np.argsort(rows.lengths.sum(1), kind="stable"))
        self._rows = rows[
            np.random.default_rng([*self._seed, epoch, place + 1]).permutation(chosen)
        ]
        stop = epoch * self._total + int(ends[place])
        self._span = range(stop - len(chosen), stop)
