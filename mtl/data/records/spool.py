"""Rows on disk between reading the corpora and writing records, so that memory stays bounded."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mtl.config.load import SPLITS
from mtl.config.schema import Config
from mtl.core.labels import LabelMap
from mtl.data.corpus import read_corpus
from mtl.data.identifiers import Identifiers, public_text
from mtl.data.outputs import NO_LABEL, OutputCorpus
from mtl.data.readers.reader import Row
from mtl.data.seen import Seen
from mtl.data.tasks import DEV, TRAIN, UNUSED, Corpus, TaskCorpus

SHARD_ROWS = 25_000
SHARD_CHARACTERS = 16_000_000
_BUFFERED_CHARACTERS = 50_000_000
_LINE_OVERHEAD = 150  # about what a buffered line takes beside its texts, in characters
_NO_SHARD = -1
_json = json.JSONEncoder(ensure_ascii=False).encode


class SpooledRow(NamedTuple):
    """One row of a shard, with all that the records need of it."""

    answers: list[list[Any] | None]  # for each output: a row for `Objective.targets`, if it has one
    row: int  # its number in the files that it came from
    group: int
    copy: int  # as `Copies.rows`
    suggested: bool  # whether it comes from a sheet of `mtl suggest`
    weight: float
    public: list[str]  # its texts without the identifiers that no other text has
    texts: list[str]
    features: list[str]


class _Place(NamedTuple):
    """Where a row goes, and the numbers that are stored with it."""

    shard: int  # its index in the list of all shards, or `_NO_SHARD` for an unused row
    rank: int  # the row's position in that shard
    number: int  # among all the rows of its own task
    row: int  # this and the rest are as in `SpooledRow`
    group: int
    copy: int
    suggested: int
    weight: float


# The places of all a task's rows are kept in one array, which has a column for each field.
_PLACE_COLUMNS = np.dtype(
    [(name, np.float64 if name == "weight" else np.int64) for name in _Place._fields]
)


_Placed = Iterator[tuple[_Place, str]]  # each row's place, and its answers as JSON


class _Line(NamedTuple):
    """The tab-separated fields of a line in a shard's spool file. Most come from `_Place`."""

    rank: str
    answers: str  # a JSON list
    row: str
    group: str
    copy: str
    suggested: str  # 0 or 1
    weight: str
    public: str  # a JSON list, or empty where the texts are public as they are
    features: str  # a JSON list
    texts: str  # a JSON list, and the line ending


@dataclass(frozen=True)
class Shard:
    """A part of one split of one task, whose rows wait in the file `spool`."""

    task: str
    split: str
    name: str  # of its TFRecord file
    rows: int
    spool: Path
    filled: list[np.ndarray]  # for each output: a mask of the rows that answer it
    is_table: bool

    def taught(self, output: int) -> Path:
        """Return the file where a teacher's answers wait, if any. A row of zeros is no answer."""
        return self.spool.with_suffix(f".{output}.npy")

    def read(self) -> Iterator[SpooledRow]:
        """Yield the shard's rows in the order that the records will have."""
        with self.spool.open(encoding="utf-8", newline="\n") as file:
            lines = [_Line._make(line.split("\t")) for line in file]
        lines.sort(key=lambda line: int(line.rank))
        for line in lines:
            texts = json.loads(line.texts)
            yield SpooledRow(
                answers=json.loads(line.answers),
                row=int(line.row),
                group=int(line.group),
                copy=int(line.copy),
                suggested=line.suggested == "1",
                weight=float(line.weight),
                public=json.loads(line.public) if line.public else texts,
                texts=texts,
                features=json.loads(line.features),
            )


def spool_corpus(
    config: Config, seen: Seen, folder: Path, helpful: Collection[str]
) -> tuple[Corpus, list[Shard]]:
    """Read every file once, and deal its rows out to shards in `folder`.

    `seen` and `helpful` are those of `read_corpus`. Return the corpus and the shards.
    """
    # The splits are known only after the last row, so until then all the rows wait in one file.
    everything = folder / "all"
    characters: Counter[str] = Counter()
    identifiers = Identifiers()
    with everything.open("w", encoding="utf-8", newline="\n") as file:

        def keep(task: str, split: str, row: Row) -> None:
            identifiers.add(task, row.texts)
            texts_json = _json(row.texts)
            file.write(f"{task}\t{_json(row.features)}\t{texts_json}\n")
            characters[task] += len(task) + len(texts_json) + 2

        corpus = read_corpus(config, keep, seen, helpful=helpful)

    shards: list[Shard] = []
    # A row has a place in its own task, and one in each task without labels that borrows it.
    places: dict[str, list[_Placed]] = defaultdict(list)
    for task in corpus.tasks.values():
        for owner, found in _deal(task, characters, config.split_seed, shards, folder).items():
            places[owner].append(found)
    _fill_shards(everything, shards, places, *identifiers.settle(corpus))
    everything.unlink()
    return corpus, shards


def _fill_shards(
    everything: Path,
    shards: list[Shard],
    places: dict[str, list[_Placed]],
    shared: set[int],
    private: dict[str, np.ndarray],
) -> None:
    """Copy each row of the file `everything` to the spool files of the shards that it is in.

    `places` has the places of each task's rows, in the order read. `shared` and `private` are as
    `Identifiers.settle` returns them.
    """
    is_private = {task: iter(mask) for task, mask in private.items()}
    buffers: dict[int, list[str]] = defaultdict(list)
    buffered = 0

    def flush() -> None:
        for number, lines in buffers.items():
            with shards[number].spool.open("a", encoding="utf-8", newline="\n") as spool:
                spool.writelines(lines)
        buffers.clear()

    with everything.open(encoding="utf-8", newline="\n") as file:
        for line in file:
            task, features, texts = line.split("\t")
            public = ""
            if next(is_private[task]):
                public = _json([public_text(text, shared) for text in json.loads(texts)])
            for upcoming in places[task]:
                place, answers = next(upcoming)
                if place.shard != _NO_SHARD:
                    buffers[place.shard].append(_line(place, answers, public, features, texts))
                    buffered += len(public) + len(texts) + _LINE_OVERHEAD
            if buffered > _BUFFERED_CHARACTERS:
                flush()
                buffered = 0
    flush()


def _line(place: _Place, answers: str, public: str, features: str, texts: str) -> str:
    """Return a row's line for a spool file, with the fields of `_Line` in their order."""
    return (
        f"{place.rank}\t{answers}\t{place.row}\t{place.group}\t{place.copy}\t"
        f"{place.suggested}\t{place.weight}\t{public}\t{features}\t{texts}"
    )


def _deal(
    task: TaskCorpus, characters: Counter[str], seed: int, shards: list[Shard], folder: Path
) -> dict[str, _Placed]:
    """Append the task's shards to `shards`, and return the place of each row in them.

    A task without labels also borrows the training and dev rows of the tasks in `labels_from`. So
    the places are returned by the name of the rows' owner, and in the order read.
    """
    owners = [task, *task.labels_from]
    parts = list(map(_undealt_places, owners))
    places = np.concatenate(parts)
    by_output = zip(*(owner.outputs for owner in owners), strict=True)
    filled = [np.concatenate([output.filled for output in same]) for same in by_output]
    borrowed = [np.where(owner.split <= DEV, owner.split, UNUSED) for owner in task.labels_from]
    splits = np.concatenate([task.split, *borrowed])

    size = sum(characters[owner.name] for owner in owners)
    most_rows = max(1, min(SHARD_ROWS, SHARD_CHARACTERS * len(splits) // size))
    for code, split in enumerate(SPLITS):
        rows = np.flatnonzero(splits == code)
        if len(rows) == 0:
            continue
        if split in ("train", "unlabeled"):
            rows = np.random.default_rng([seed, code]).permutation(rows)
        for index, members in enumerate(np.array_split(rows, math.ceil(len(rows) / most_rows))):
            places["shard"][members] = len(shards)
            places["rank"][members] = np.arange(len(members))
            shard = Shard(
                task=task.name,
                split=split,
                name=f"{task.name}.{split}.{index:05d}.tfrecord",
                rows=len(members),
                spool=folder / str(len(shards)),
                filled=[mask[members] for mask in filled],
                is_table=task.is_table,
            )
            shards.append(shard)

    ends = np.cumsum([len(part) for part in parts])
    by_owner = zip(owners, np.split(places, ends[:-1]), strict=True)
    return {owner.name: _each_place(own, task, owner) for owner, own in by_owner}


def _undealt_places(owner: TaskCorpus) -> np.ndarray:
    """Return a place for each of the owner's rows, with all but its shard and rank filled in."""
    places = np.zeros(len(owner.split), _PLACE_COLUMNS)
    places["shard"] = _NO_SHARD
    places["number"] = np.arange(len(places))
    for code in range(len(SPLITS)):
        in_files = owner.given == code
        places["row"][in_files] = np.arange(in_files.sum())
    places["group"] = owner.group
    places["copy"] = owner.copies.rows
    places["suggested"] = owner.suggested
    places["weight"] = _weights(owner)
    return places


def _classes_in(output: OutputCorpus, theirs: OutputCorpus) -> list[tuple[Any, ...]]:
    """Return `theirs.classes`, with each class numbered as `output` numbers it."""
    if output is theirs or not output.labels:
        return theirs.classes
    known = LabelMap.by_name(theirs.labels, output.labels).classes
    # The last two serve a label that training never saw, and NO_LABEL, which is -1.
    renumbered = [*known, len(output.labels), NO_LABEL]
    return [tuple(sorted(renumbered[number] for number in each)) for each in theirs.classes]


def _each_place(places: np.ndarray, task: TaskCorpus, owner: TaskCorpus) -> _Placed:
    """Yield the places of the owner's rows in the task's shards, with their answers."""
    columns = [
        (theirs, list(map(_json, _classes_in(output, theirs))))
        for output, theirs in zip(task.outputs, owner.outputs, strict=True)
    ]
    block = 256  # converting in blocks is quick, and saves memory
    for start in range(0, len(places), block):
        for place in map(_Place._make, places[start : start + block].tolist()):
            row = place.number
            answers = (
                x[output.label[row]] if output.filled[row] else "null" for output, x in columns
            )
            yield place, f"[{','.join(answers)}]"


def _weights(task: TaskCorpus) -> np.ndarray:
    """Return each row's weight, scaled so that the training rows have a mean of 1."""
    weights = np.array(task.weights)
    if (task.split == TRAIN).any():
        weights[task.given == TRAIN] /= weights[task.split == TRAIN].mean()
    return weights
