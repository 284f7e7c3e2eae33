"""Records in the making. The corpora are read at once, and each shard is written once, last."""

import itertools
import logging
import math
import random
import shutil
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import joblib
import numpy as np

from mtl.config.schema import Config
from mtl.core.objectives.multi_label import MultiLabel
from mtl.core.task import Texts
from mtl.data.corpus import named_only
from mtl.data.findings import find_faults
from mtl.data.records.manifest import (
    BACKBONE,
    MANIFEST,
    SEEN,
    VECTORS,
    WORDS,
    Manifest,
    TaskRecords,
)
from mtl.data.records.source import RowSource
from mtl.data.records.spool import Shard, spool_corpus
from mtl.data.seen import Seen
from mtl.data.sketches import Sketches
from mtl.data.tasks import DEV, TEST, TRAIN, UNLABELED, UNUSED
from mtl.files import Arrays, content_hash, write_arrays, write_text
from mtl.text.rows import Rows
from mtl.text.tokenizer import Tokenizer
from mtl.text.vectors import MOST_TOKENS
from mtl.text.vocabulary import RESERVED, Vocabulary, distinct_words, prune

log = logging.getLogger(__name__)
PARALLEL_FROM_BYTES = 50_000_000  # below this, starting processes costs more than it saves


@dataclass
class Counts:
    words: Counter[str] = field(default_factory=Counter)
    network_tokens: int = 0  # the network reads only the two ends of a long text


class Draft(RowSource):
    """It has rows of ids once `choose_words` has given it a vocabulary."""

    def __init__(self, config: Config, seen: Seen, folder: Path) -> None:
        self.config, self.folder, self._seen = config, folder, seen
        self.tokenizer = Tokenizer.of(config.text.model_dump())
        self.words: list[str] = []
        self._backbone: dict[str, Any] | None = None
        self.vocabulary = Vocabulary.of([])
        (folder / "spool").mkdir(parents=True)
        self.corpus, shards = spool_corpus(config, seen, folder / "spool")
        self.shards = {shard.name: shard for shard in shards}
        copies = {(name, "train") for name, task in self.corpus.tasks.items() if task.labels_from}
        learnt = (shard for shard in shards if shard.split in ("train", "unlabeled"))
        self._learnt = [shard for shard in learnt if (shard.task, shard.split) not in copies]
        faults = [finding.message for finding in find_faults(self.corpus) if finding.serious]
        self.warnings, self.tasks = self.corpus.warnings + faults, {}
        for name, task in self.corpus.tasks.items():
            reading = named_only(task.columns)
            settings = config.tasks[task.source]
            reading.label_map, reading.label_separator = (
                settings.label_map,
                settings.label_separator,
            )
            if isinstance(settings.group, str):
                reading.group = settings.group
            self.tasks[name] = TaskRecords(
                source=task.source,
                pair=task.pair,
                labels=task.labels,
                label_counts=task.training_counts().tolist(),
                labels_from=[other.name for other in task.labels_from],
                objective=MultiLabel.name if task.multi_label else None,
                columns=reading.model_dump(exclude_defaults=True),
            )
        for shard in shards:
            self.tasks[shard.task].shards.setdefault(shard.split, {})[shard.name] = shard.rows

    @cached_property
    def counts(self) -> Counts:
        """Of the training and unlabeled rows' public texts."""
        counts, window = Counts(), self.config.text.max_tokens
        for counted in _each(_count, self._learnt, self.tokenizer, window):
            counts.words.update(counted.words)
            counts.network_tokens += counted.network_tokens
            prune(counts.words, self.config.text.max_words)
        return counts

    def choose_words(self, words: Sequence[str]) -> None:
        self.words = distinct_words(words)
        self.vocabulary = Vocabulary.of(self.words)
        rows = sum(int((task.split != UNUSED).sum()) for task in self.corpus.tasks.values())
        log.info("Read %s rows; the vocabulary has %s words.", f"{rows:,}", f"{len(self.words):,}")

    def add_backbone(self, shape: dict[str, Any], weights: Arrays) -> None:
        self._backbone = shape
        write_arrays(self.folder / BACKBONE, weights, {})

    def shard_texts(self, task: str, name: str) -> list[Texts]:
        return [tuple(texts) for *_, texts in self.shards[name].read()]

    def shard(self, task: str, name: str) -> Rows:
        spooled = list(self.shards[name].read())
        return replace(
            Rows.from_texts([tuple(row.texts) for row in spooled], self.tokenizer, self.vocabulary),
            labels=self.tasks[task].targets([row.classes for row in spooled]),
            weights=np.array([row.weight for row in spooled], np.float32),
            groups=np.array([row.group for row in spooled]),
            copies=np.array([row.copy for row in spooled]),
        )

    def sentences(self) -> list[list[str]]:
        """For training word vectors: what the network reads of a share of each shard's texts."""
        interned = {word: word for word in self.words}
        tokenizer = replace(self.tokenizer, max_tokens=self.config.text.max_tokens)
        share = MOST_TOKENS / max(self.counts.network_tokens, 1)
        sentences = [
            [interned[token] for token in tokenizer(text) if token in interned]
            for shard in self._learnt
            for *_, texts in itertools.islice(shard.read(), math.ceil(min(share, 1) * shard.rows))
            for text in texts
        ]
        random.Random(self.config.split_seed).shuffle(sentences)
        return sentences

    def write(self, inputs: dict[str, Any], word_table: Callable[[], np.ndarray]) -> Manifest:
        """Other processes write the shards, while this one calls `word_table`."""
        from mtl.data.records.store import write_shard

        folder, vocabulary = self.folder, self.vocabulary
        written = _each(write_shard, list(self.shards.values()), self.tokenizer, vocabulary, folder)
        table, checksums = word_table(), dict(written)
        arrays = {"table": table, "keys": vocabulary.keys, "stems": vocabulary.stems}
        write_arrays(folder / VECTORS, arrays, {})
        words = map(self.tokenizer.word_of, (*RESERVED, *self.words))
        write_text(folder / WORDS, "".join(f"{word}\n" for word in words))
        self._now_seen().write(folder / SEEN)
        others = [VECTORS, WORDS, SEEN]
        if self._backbone:
            others.append(BACKBONE)
        checksums |= {name: content_hash(folder / name) for name in others}
        shutil.rmtree(folder / "spool")
        dim, tasks = table.shape[1], self.tasks
        manifest = Manifest(
            inputs=inputs, dim=dim, tasks=tasks, warnings=self.warnings, checksums=checksums
        )
        manifest.backbone, manifest.rule = self._backbone, self.tokenizer.rule
        manifest.max_tokens = self.tokenizer.max_tokens
        manifest.write(folder / MANIFEST)
        return manifest

    def _now_seen(self) -> Seen:
        corpus, trained = self.corpus, [self._seen.trained, self.corpus.hashes(TRAIN)]
        used = [TRAIN, DEV]
        if self.config.teacher is not None:
            held_out = corpus.hashes_with_copies(DEV, TEST)
            trained.append(np.setdiff1d(corpus.hashes(UNLABELED), held_out))
            used.append(UNLABELED)
        tuned = np.union1d(self._seen.tuned, corpus.hashes(DEV))
        sketches = Sketches.joined([self._seen.sketches, corpus.sketches(*used)])
        is_first = np.zeros(len(sketches), bool)
        is_first[np.unique(sketches.hashes[:, 0], return_index=True)[1]] = True
        return Seen(np.unique(np.concatenate(trained)), tuned, sketches[is_first])


def _each(work: Callable[..., Any], shards: Sequence[Shard], *arguments: Any) -> Iterator[Any]:
    large = sum(shard.spool.stat().st_size for shard in shards) > PARALLEL_FROM_BYTES
    jobs = min(joblib.cpu_count(), len(shards)) if large else 1
    with joblib.parallel_config("loky", idle_worker_timeout=5):
        parallel = joblib.Parallel(jobs, return_as="generator", max_nbytes=None)
        return parallel(joblib.delayed(work)(shard, *arguments) for shard in shards)


def _count(shard: Shard, tokenizer: Tokenizer, window: int) -> Counts:
    counts = Counts()
    for row in shard.read():
        for text in row.public:
            tokens = tokenizer(text)
            counts.words.update(tokens)
            counts.network_tokens += min(len(tokens), window)
    return counts
