"""The corpora once they are read and split, before they become records. Nothing changes a draft."""

import itertools
import math
import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from mtl.config.schema import Config, Task, Text
from mtl.core.task import Texts
from mtl.data.corpus import named_only
from mtl.data.findings import find_faults
from mtl.data.records.manifest import TaskRecords
from mtl.data.records.parallel import for_each_shard
from mtl.data.records.source import RowSource, TextSource
from mtl.data.records.spool import Shard, spool_corpus
from mtl.data.seen import Seen
from mtl.data.tasks import Corpus, TaskCorpus
from mtl.text.rows import Rows
from mtl.text.tokenizer import Tokenizer
from mtl.text.vectors import MOST_TOKENS
from mtl.text.vocabulary import Vocabulary, distinct_words, prune

SPOOL = "spool"  # the folder that holds a draft's rows


@dataclass
class Counts:
    """How often each word occurs in some texts."""

    words: Counter[str] = field(default_factory=Counter)
    network_tokens: int = 0  # the network reads only the two ends of a long text


class Draft(TextSource):
    """Its rows wait on disk in `shards`, in the order that the records will have."""

    def __init__(
        self, corpus: Corpus, shards: list[Shard], settings: dict[str, Task], text: Text
    ) -> None:
        self.corpus = corpus
        self.shards = {shard.name: shard for shard in shards}
        self.tokenizer = Tokenizer.of(text.model_dump())
        self._text = text
        faults = [finding.message for finding in find_faults(corpus) if finding.serious]
        self.warnings = (*corpus.warnings, *faults)
        self.tasks = {
            name: _described(task, settings[task.source], [s for s in shards if s.task == name])
            for name, task in corpus.tasks.items()
        }

    @classmethod
    def read(cls, config: Config, seen: Seen, folder: Path) -> "Draft":
        """Read the config's corpora into `folder`. `seen` is what earlier runs have trained on."""
        (folder / SPOOL).mkdir(parents=True)
        corpus, shards = spool_corpus(config, seen, folder / SPOOL)
        return cls(corpus, shards, config.tasks, config.text)

    def shard_texts(self, task: str, name: str) -> list[Texts]:
        return [tuple(row.texts) for row in self.shards[name].read()]

    @property
    def _learnt(self) -> list[Shard]:
        """The shards of training and unlabeled rows, without those that copy another task's."""
        return [
            shard
            for shard in self.shards.values()
            if shard.split == "unlabeled"
            or (shard.split == "train" and not self.tasks[shard.task].labels_from)
        ]

    @cached_property
    def counts(self) -> Counts:
        """The words in the public texts of the training and unlabeled rows."""
        counts = Counts()
        for counted in for_each_shard(_count, self._learnt, self.tokenizer, self._text.max_tokens):
            counts.words.update(counted.words)
            counts.network_tokens += counted.network_tokens
            prune(counts.words, self._text.max_words)
        return counts

    def sentences(self, words: Sequence[str], seed: int) -> list[list[str]]:
        """Return texts to train vectors for `words` on: what the network reads of a sample."""
        interned = {word: word for word in words}
        tokenizer = replace(self.tokenizer, max_tokens=self._text.max_tokens)
        share = min(MOST_TOKENS / max(self.counts.network_tokens, 1), 1)
        sentences = [
            [interned[token] for token in tokenizer(text) if token in interned]
            for shard in self._learnt
            for row in itertools.islice(shard.read(), math.ceil(share * shard.rows))
            for text in row.texts
        ]
        random.Random(seed).shuffle(sentences)
        return sentences


class WordedDraft(RowSource):
    """A draft with a vocabulary, and so with rows of ids."""

    def __init__(self, draft: Draft, words: Sequence[str]) -> None:
        self.draft = draft
        self.tasks = draft.tasks
        self.tokenizer = draft.tokenizer
        self.words = distinct_words(words)
        self.vocabulary = Vocabulary.of(self.words)

    def shard_texts(self, task: str, name: str) -> list[Texts]:
        return self.draft.shard_texts(task, name)

    def shard(self, task: str, name: str) -> Rows:
        spooled = list(self.draft.shards[name].read())
        return replace(
            Rows.from_texts([tuple(row.texts) for row in spooled], self.tokenizer, self.vocabulary),
            labels=self.tasks[task].targets([row.classes for row in spooled]),
            weights=np.array([row.weight for row in spooled], np.float32),
            groups=np.array([row.group for row in spooled]),
            copies=np.array([row.copy for row in spooled]),
        )


def _described(task: TaskCorpus, settings: Task, shards: list[Shard]) -> TaskRecords:
    reading = named_only(task.columns)
    reading.label_map = settings.label_map
    reading.label_separator = settings.label_separator
    if isinstance(settings.group, str):
        reading.group = settings.group
    sizes: dict[str, dict[str, int]] = {}
    for shard in shards:
        sizes.setdefault(shard.split, {})[shard.name] = shard.rows
    return TaskRecords(
        source=task.source,
        pair=task.pair,
        labels=task.labels,
        label_counts=task.training_counts().tolist(),
        labels_from=[other.name for other in task.labels_from],
        objective=task.objective.name,
        columns=reading.model_dump(exclude_defaults=True),
        shards=sizes,
    )


def _count(shard: Shard, tokenizer: Tokenizer, window: int) -> Counts:
    counts = Counts()
    for row in shard.read():
        for text in row.public:
            tokens = tokenizer(text)
            counts.words.update(tokens)
            counts.network_tokens += min(len(tokens), window)
    return counts
