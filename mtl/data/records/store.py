"""A prepared set of records, read through `tf.data` a shard at a time."""

from collections import OrderedDict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from mtl.backend import tf
from mtl.core.cells import fields_in
from mtl.core.task import FEATURES, Cells, Input, Texts
from mtl.data.records.manifest import (
    BACKBONE,
    EMPTY_CELL,
    IDS,
    MANIFEST,
    PUBLIC,
    VECTORS,
    Manifest,
    TaskRecords,
)
from mtl.data.records.source import RowSource
from mtl.data.sketches import row_hash, text_hash
from mtl.files import Arrays, DamagedFile, read_arrays
from mtl.text.pieces import TOKENIZER, PieceTokenizer, piece_tokenizer
from mtl.text.rows import OutputColumn, Rows
from mtl.text.vocabulary import Vocabulary

CACHED_BYTES = 600_000_000


class Records(RowSource):
    """The records in a folder. Shards are read when they are needed, into a bounded cache."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.manifest = Manifest.read(folder / MANIFEST)
        self.tasks = self.manifest.tasks
        self.tokenizer = self.manifest.tokenizer()
        self.vocabulary = Vocabulary(**read_arrays(folder / VECTORS, ["keys", "stems"])[0])
        self._texts = lru_cache(6)(self._read_texts)
        self._cache: OrderedDict[str, Rows] = OrderedDict()
        self._fields: dict[int, Records] = {}

    def of_field(self, field: int | None) -> "Records":
        """Return the same rows with only this field as their text. None stands for the whole."""
        if field is None:
            return self
        if field not in self._fields:
            self._fields[field] = _FieldRecords(self.folder, field)
        return self._fields[field]

    def vectors(self) -> np.ndarray:
        """Return the words' first vectors."""
        return read_arrays(self.folder / VECTORS, ["table"])[0]["table"]

    def backbone_weights(self, names: Iterable[str] | None = None) -> Arrays:
        """Return the transformer's weights as the run began with them: all, or those named."""
        return read_arrays(self.folder / BACKBONE, names)[0]

    @cached_property
    def _piece_tokenizer(self) -> PieceTokenizer | None:
        if self.manifest.backbone is None:
            return None
        return piece_tokenizer(self.backbone_weights([TOKENIZER]), self.manifest.backbone)

    def encoded(self, texts: Sequence[Texts]) -> Rows:
        """Return other texts as rows that the run's encoder can read."""
        rows = Rows.from_texts(texts, self.tokenizer, self.vocabulary)
        if self._piece_tokenizer is None:
            return rows
        return replace(rows, pieces=self._piece_tokenizer.rows(texts))

    def shard(self, task: str, name: str) -> Rows:
        if name not in self._cache:
            self._cache[name] = self._read_shard(task, name)
            while len(self._cache) > 1 and sum(map(_bytes, self._cache.values())) > CACHED_BYTES:
                self._cache.popitem(last=False)
        self._cache.move_to_end(name)
        return self._cache[name]

    def _read_shard(self, task: str, name: str) -> Rows:
        info = self.tasks[task]
        keys = IDS[: Input(info.pair).sides]
        outputs = info.each_output(task).values()
        features = {key: tf.io.RaggedFeature(tf.int64) for key in keys}
        features["weight"] = tf.io.FixedLenFeature([], tf.float32, 1.0)
        features |= {key: tf.io.FixedLenFeature([], tf.int64, 0) for key in ("group", "copy")}
        for output in outputs:
            features |= _answer_features(output)
        parsed = self._parse(name, features)
        ids = np.concatenate([parsed[key].values.numpy() for key in keys])
        lengths = np.stack([np.diff(parsed[key].row_splits.numpy()) for key in keys])
        rows = replace(
            Rows.from_packed(ids, lengths, np.full(lengths.shape[1], -1)),
            weights=parsed["weight"].numpy(),
            groups=parsed["group"].numpy(),
            copies=parsed["copy"].numpy(),
        )
        rows = info.with_answers(rows, [_column(output, parsed) for output in outputs])
        if self.manifest.format_version < 3:
            rows = _with_exact_copies(rows, self.shard_texts(task, name))
        if self._piece_tokenizer:
            rows = replace(rows, pieces=self._piece_tokenizer.rows(self.shard_texts(task, name)))
        return rows

    def shard_texts(self, task: str, name: str) -> list[Texts]:
        return self._texts(name, Input(self.tasks[task].pair).names)

    def _read_texts(self, name: str, keys: tuple[str, ...]) -> list[Texts]:
        parsed = self._parse(name, {key: tf.io.FixedLenFeature([], tf.string) for key in keys})
        return list(zip(*(map(bytes.decode, parsed[key].numpy()) for key in keys), strict=True))

    def shard_features(self, task: str, name: str) -> list[Cells]:
        empty = [""] * len(self.tasks[task].features)
        parsed = self._parse(
            name, {FEATURES: tf.io.FixedLenFeature([len(empty)], tf.string, empty)}
        )
        return [tuple(map(bytes.decode, row)) for row in parsed[FEATURES].numpy()]

    def suggested(self, task: str, split: str) -> np.ndarray:
        """Return a mask of the split's rows that `mtl suggest` picked."""
        return self._numbers(task, split, "suggested") > 0

    def copies(self, task: str, split: str) -> np.ndarray:
        """Return the split's `Rows.copies`, without holding its rows."""
        if self.manifest.format_version < 3:
            return self.rows(task, split).copies
        return self._numbers(task, split, "copy")

    def _numbers(self, task: str, split: str, key: str) -> np.ndarray:
        feature = {key: tf.io.FixedLenFeature([], tf.int64, 0)}
        names = self.tasks[task].shards[split]
        return np.concatenate([self._parse(name, feature)[key] for name in names])

    def with_public(self, rows: Rows, task: str, split: str) -> Rows:
        """Return the split's first rows, as given, with their `public` form."""
        keys = PUBLIC[: Input(self.tasks[task].pair).sides]
        features = {key: tf.io.FixedLenFeature([], tf.string, "") for key in keys}
        stored: list[tuple[bytes, ...]] = []
        for name in self._first(task, split, len(rows)):
            parsed = self._parse(name, features)
            stored += zip(*(parsed[key].numpy() for key in keys), strict=True)
        changed = np.flatnonzero([any(row) for row in stored[: len(rows)]])
        public = replace(rows.unlabeled(), pieces=None)
        if len(changed):
            texts = self._as_read(task, [tuple(map(bytes.decode, stored[row])) for row in changed])
            new = Rows.from_texts(texts, self.tokenizer, self.vocabulary)
            if rows.characters is not None:
                # A task that only helps may have been given no characters.
                lettered = rows.characters.lengths.sum() > rows.lengths.sum()
                new = new.spelled(texts if lettered else None, self.tokenizer)
            order = np.arange(len(rows))
            order[changed] = len(rows) + np.arange(len(changed))
            public = Rows.joined([public, new])[order]
        return replace(rows, public=public)

    def _as_read(self, task: str, texts: list[Texts]) -> list[Texts]:
        """Return what these records give of some whole texts."""
        return texts

    def _parse(self, name: str, features: dict[str, Any]) -> dict[str, Any]:
        path = self.folder / name
        try:
            with tf.device("CPU"):
                # `get_single_element` would leak a function's graph with each file that it reads.
                (whole,) = tf.data.TFRecordDataset(str(path)).batch(100_000)
                return tf.io.parse_example(whole, features)
        except (tf.errors.OpError, ValueError) as error:  # the latter: no batch, or several
            raise DamagedFile(
                f"{path} is missing or damaged. Run the same `mtl train` to write it again."
            ) from error


class _FieldRecords(Records):
    """Gives one field of each text. Its words are looked up as it is read."""

    def __init__(self, folder: Path, field: int) -> None:
        super().__init__(folder)
        self._field = field

    def _as_read(self, task: str, texts: list[Texts]) -> list[Texts]:
        return [(fields_in(text, self.tasks[task].fields)[self._field],) for (text,) in texts]

    def shard_texts(self, task: str, name: str) -> list[Texts]:
        return self._as_read(task, super().shard_texts(task, name))

    def _read_shard(self, task: str, name: str) -> Rows:
        own = Rows.from_texts(self.shard_texts(task, name), self.tokenizer, self.vocabulary)
        rows = super()._read_shard(task, name)
        return replace(rows, ids=own.ids, starts=own.starts, lengths=own.lengths)


def _answer_features(output: TaskRecords) -> dict[str, Any]:
    features = {
        output.record_key("label"): tf.io.RaggedFeature(tf.int64),
        output.record_key("value"): tf.io.RaggedFeature(tf.float32),
    }
    if output.taught:
        nothing = np.zeros(output.objective.width(output.labels), np.float32)
        features[output.record_key("teacher")] = tf.io.FixedLenFeature(
            nothing.shape, tf.float32, nothing
        )
    return features


def _column(output: TaskRecords, parsed: dict[str, Any]) -> OutputColumn:
    labels = parsed[output.record_key("label")].to_list()
    classes = [None if row == [EMPTY_CELL] else row for row in labels]
    if not output.labels:
        values = parsed[output.record_key("value")].to_list()
        classes = [output.objective.numbered(value, {}) if value else None for value in values]
    teacher = parsed[output.record_key("teacher")].numpy() if output.taught else None
    return output.column(classes, teacher)


def _with_exact_copies(rows: Rows, texts: list[Texts]) -> Rows:
    """Records before version 3 know no near copies, and hold only a `group` column's groups."""
    first = np.array([text_hash(row[0]) for row in texts])
    groups = np.where(rows.groups != 0, rows.groups, first)
    return replace(rows, groups=groups, copies=np.array(list(map(row_hash, texts))))


def _bytes(held: Any) -> int:
    """Return the size of all the arrays in some rows."""
    if isinstance(held, np.ndarray):
        return held.nbytes
    if held is None:
        return 0
    return sum(map(_bytes, held if isinstance(held, tuple) else vars(held).values()))
