"""Rows on disk between reading the corpora and writing records, so that memory stays bounded."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mtl.config.load import SPLITS
from mtl.config.schema import Config
from mtl.core.labels import LabelMap
from mtl.data.corpus import read_corpus
from mtl.data.identifiers import Identifiers, public_text
from mtl.data.readers.reader import Row
from mtl.data.seen import Seen
from mtl.data.tasks import DEV, NO_LABEL, TRAIN, UNUSED, Corpus, TaskCorpus

SHARD_ROWS, SHARD_CHARACTERS = 25_000, 16_000_000
_BUFFERED_CHARACTERS = 50_000_000
# For each row: its shard, its rank there, what else is stored of it, and its weight.
Places = Iterator[tuple[np.ndarray, float]]


class SpooledRow(NamedTuple):
    classes: tuple[int, ...]
    row: int  # its number in the files that it came from
    group: int
    copy: int  # as `Copies.rows`
    suggested: bool  # whether it comes from a sheet of `mtl suggest`
    weight: float
    public: list[str]  # its texts without the identifiers that no other text has
    texts: list[str]


@dataclass(frozen=True)
class Shard:
    task: str
    split: str
    name: str  # of its TFRecord file
    rows: int
    spool: Path
    classes: list[tuple[int, ...]]  # as `TaskCorpus.classes`

    @property
    def answers(self) -> Path:
        """Where a teacher's probabilities wait, if there are any. A row of zeros is no answer."""
        return self.spool.with_suffix(".npy")

    def read(self) -> Iterator[SpooledRow]:
        """In the order that the records will have."""
        with self.spool.open(encoding="utf-8", newline="\n") as file:
            lines = sorted((line.split("\t") for line in file), key=lambda parts: int(parts[0]))
        for _, label, row, group, copy, suggested, weight, public, spelled in lines:
            texts = json.loads(spelled)
            yield SpooledRow(
                classes=self.classes[int(label)],
                row=int(row),
                group=int(group),
                copy=int(copy),
                suggested=suggested == "1",
                weight=float(weight),
                public=json.loads(public) if public else texts,
                texts=texts,
            )


def spool_corpus(config: Config, seen: Seen, folder: Path) -> tuple[Corpus, list[Shard]]:
    """Read every file once, and deal its rows out to shards."""
    everything = folder / "all"
    characters: Counter[str] = Counter()
    identifiers = Identifiers()
    with everything.open("w", encoding="utf-8", newline="\n") as file:

        def keep(task: str, split: str, row: Row) -> None:
            spans, texts = identifiers.add(task, row.texts), _json(row.texts)
            file.write(f"{task}\t{_json(spans) if any(spans) else ''}\t{texts}\n")
            characters[task] += len(task) + len(texts) + 2

        corpus = read_corpus(config, keep, seen)

    shards: list[Shard] = []
    places: dict[str, list[Places]] = defaultdict(list)  # a row may serve tasks without labels too
    for task in corpus.tasks.values():
        for name, found in _deal(task, characters, config.split_seed, shards, folder).items():
            places[name].append(found)
    buffers: dict[int, list[str]] = defaultdict(list)
    buffered = 0

    def flush() -> None:
        for number, lines in buffers.items():
            with shards[number].spool.open("a", encoding="utf-8", newline="\n") as spool:
                spool.writelines(lines)
        buffers.clear()

    shared = identifiers.shared(corpus)
    with everything.open(encoding="utf-8", newline="\n") as file:
        for line in file:
            name, spans, texts = line.split("\t")
            public = _public(texts, spans, shared)
            for (shard, *numbers), weight in map(next, places[name]):
                if shard >= 0:
                    buffers[shard].append("\t".join(map(str, [*numbers, weight, public, texts])))
                    buffered += len(public) + len(texts) + 150
            if buffered > _BUFFERED_CHARACTERS:
                flush()
                buffered = 0
    flush()
    everything.unlink()
    return corpus, shards


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _public(texts: str, spans: str, shared: set[int]) -> str:
    """From JSON to JSON. It is empty where the texts are public as they are."""
    if not spans:
        return ""
    given = json.loads(texts)
    public = [public_text(*side, shared) for side in zip(given, json.loads(spans), strict=True)]
    return _json(public) if public != given else ""


def _deal(
    task: TaskCorpus, characters: Counter[str], seed: int, shards: list[Shard], folder: Path
) -> dict[str, Places]:
    """Add the task's shards. Returns the places of its own rows, and of those that it borrows."""
    owners, classes, parts = [task, *task.labels_from], list[tuple[int, ...]](), []
    for owner in owners:
        parts.append(found := np.full((len(owner.split), 7), -1))
        found[:, 5], found[:, 6] = owner.copies.rows, owner.suggested
        found[:, 2], found[:, 4] = owner.label % len(owner.classes) + len(classes), owner.group
        for code in range(len(SPLITS)):
            found[owner.given == code, 3] = np.arange((owner.given == code).sum())
        own = [*LabelMap.by_name(owner.labels, task.labels).classes, len(task.labels), NO_LABEL]
        classes += [tuple(sorted(own[number] for number in each)) for each in owner.classes]
    borrowed = (np.where(o.split <= DEV, o.split, UNUSED) for o in task.labels_from)
    places, splits = np.concatenate(parts), np.concatenate([task.split, *borrowed])
    size = sum(characters[owner.name] for owner in owners)
    most = max(1, min(SHARD_ROWS, SHARD_CHARACTERS * len(splits) // size))
    for code, split in enumerate(SPLITS):
        rows = np.flatnonzero(splits == code)
        if split in ("train", "unlabeled"):
            rows = np.random.default_rng([seed, code]).permutation(rows)
        count = math.ceil(len(rows) / most)
        for index, part in enumerate(np.array_split(rows, count) if count else ()):
            places[part, 0], places[part, 1] = len(shards), np.arange(len(part))
            name = f"{task.name}.{split}.{index:05d}.tfrecord"
            shards.append(
                Shard(task.name, split, name, len(part), folder / str(len(shards)), classes)
            )
    by_owner = zip(owners, np.split(places, np.cumsum(list(map(len, parts)))[:-1]), strict=True)
    return {owner.name: zip(found, _weights(owner), strict=True) for owner, found in by_owner}


def _weights(task: TaskCorpus) -> list[float]:
    """Those of the training rows have a mean of 1."""
    weights = np.array(task.weights)
    if not task.labels_from:
        weights[task.given == TRAIN] /= weights[task.split == TRAIN].mean()
    return weights.tolist()
