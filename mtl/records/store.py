"""A prepared set of records, read through `tf.data` a shard at a time."""

from collections import OrderedDict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mtl.backend import tf
from mtl.config.schema import INPUTS
from mtl.files import DamagedFile, content_hash, read_arrays
from mtl.records.manifest import Manifest
from mtl.runs.folder import VECTORS
from mtl.text.rows import Rows
from mtl.text.tokenizer import Tokenizer
from mtl.text.vocabulary import Vocabulary

CACHED_BYTES = 600_000_000


class Records:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.manifest = Manifest.read(folder)
        self.tasks = self.manifest.tasks
        text = self.manifest.inputs["text"]
        self.tokenizer = Tokenizer(text["tokenizer"], text["max_tokens"])
        self.vocabulary = Vocabulary(**read_arrays(folder / VECTORS, ["keys", "stems"])[0])
        self._cache: OrderedDict[str, Rows] = OrderedDict()

    def vectors(self) -> np.ndarray:
        return read_arrays(self.folder / VECTORS, ["table"])[0]["table"]

    def shard(self, task: str, name: str) -> Rows:
        if name not in self._cache:
            info = self.tasks[task]
            keys = ["ids", "ids_b"][: 1 + info.pair]
            features = {key: tf.io.RaggedFeature(tf.int64) for key in keys}
            if info.taught:
                nothing = np.zeros(len(info.labels), np.float32)
                features["teacher"] = tf.io.FixedLenFeature(nothing.shape, tf.float32, nothing)
            parsed = self._parse(name, features | {"label": tf.io.FixedLenFeature([], tf.int64)})
            ids = np.concatenate([parsed[key].values.numpy() for key in keys])
            lengths = np.stack([np.diff(parsed[key].row_splits.numpy()) for key in keys])
            rows = Rows.from_packed(ids, lengths, parsed["label"].numpy())
            teacher = parsed["teacher"].numpy() if info.taught else None
            self._cache[name] = replace(rows, teacher=teacher)
            while len(self._cache) > 1 and sum(map(_bytes, self._cache.values())) > CACHED_BYTES:
                self._cache.popitem(last=False)
        self._cache.move_to_end(name)
        return self._cache[name]

    def rows(self, task: str, split: str, most: int | None = None) -> Rows:
        """A split's first rows. Training rows are stored shuffled, so those are a fair sample."""
        parts: list[Rows] = []
        for name in self.tasks[task].shards[split]:
            parts.append(self.shard(task, name))
            if most is not None and sum(map(len, parts)) >= most:
                break
        return Rows.joined(parts)[:most]

    def texts(self, task: str, split: str, most: int | None = None) -> list[tuple[str, ...]]:
        found: list[tuple[str, ...]] = []
        for name in self.tasks[task].shards[split]:
            found += self.shard_texts(task, name)
            if most is not None and len(found) >= most:
                break
        return found[:most]

    def shard_texts(self, task: str, name: str) -> list[tuple[str, ...]]:
        keys = INPUTS[: 1 + self.tasks[task].pair]
        parsed = self._parse(name, {key: tf.io.FixedLenFeature([], tf.string) for key in keys})
        return list(zip(*(map(bytes.decode, parsed[key].numpy()) for key in keys), strict=True))

    def add_teacher(self, name: str, prob: np.ndarray) -> None:
        """Only for records that are not yet in place. A row of zeros is no answer."""
        stored = self._parse(name, {})["whole"].numpy()
        examples = [tf.train.Example.FromString(record) for record in stored]
        for example, row in zip(examples, prob, strict=True):
            if row.any():
                example.features.feature["teacher"].float_list.value.extend(row)
        self.manifest.checksums[name] = write_shard(self.folder / name, examples)

    def _parse(self, name: str, features: dict[str, Any]) -> dict[str, Any]:
        path = self.folder / name
        try:
            with tf.device("CPU"):
                whole = tf.data.TFRecordDataset(str(path)).batch(100_000).get_single_element()
                return tf.io.parse_example(whole, features) if features else {"whole": whole}
        except tf.errors.OpError as error:
            raise DamagedFile(
                f"{path} is missing or damaged. Run the same `mtl train` to write it again."
            ) from error


def write_shard(path: Path, examples: Iterable[Any]) -> str:
    """Returns the file's checksum."""
    try:
        with tf.io.TFRecordWriter(str(path)) as writer:
            for example in examples:
                writer.write(example.SerializeToString(deterministic=True))
    except tf.errors.OpError as error:
        raise OSError(error.message) from None
    return content_hash(path)


def _bytes(rows: Rows) -> int:
    return sum(array.nbytes for array in vars(rows).values() if array is not None)
