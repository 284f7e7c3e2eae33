"""The corpora once they are read and split, before they become records. Nothing changes a draft."""

import itertools
import math
import random
import shutil
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from mtl.config.schema import Config, Text
from mtl.config.task import MAX_FIELDS, Task
from mtl.core.cells import listed
from mtl.core.objectives.kinds import stored_objective
from mtl.core.task import Cells, Texts
from mtl.data.findings import find_faults
from mtl.data.outputs import OutputCorpus
from mtl.data.records.manifest import TaskRecords
from mtl.data.records.parallel import for_each_shard
from mtl.data.records.source import RowSource, TextSource
from mtl.data.records.spool import Shard, spool_corpus
from mtl.data.seen import Seen
from mtl.data.sources import named_only
from mtl.data.tasks import TRAIN, Corpus, TaskCorpus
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
    def read(
        cls, config: Config, seen: Seen, folder: Path, helpful: Collection[str] = ()
    ) -> "Draft":
        """Read the config's corpora into `folder`, in place of any draft that is there.

        `seen` and `helpful` are those of `read_corpus`.
        """
        shutil.rmtree(folder / SPOOL, ignore_errors=True)
        (folder / SPOOL).mkdir(parents=True)
        corpus, shards = spool_corpus(config, seen, folder / SPOOL, helpful)
        return cls(corpus, shards, config.tasks, config.text)

    def shard_texts(self, task: str, name: str) -> list[Texts]:
        return [tuple(row.texts) for row in self.shards[name].read()]

    def shard_features(self, task: str, name: str) -> list[Cells]:
        empty = ("",) * len(self.tasks[task].features)
        return [tuple(row.features) or empty for row in self.shards[name].read()]

    def _filled(self, output: TaskRecords, name: str) -> np.ndarray:
        return self.shards[name].filled[output.number]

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

    def shard_features(self, task: str, name: str) -> list[Cells]:
        return self.draft.shard_features(task, name)

    def _filled(self, output: TaskRecords, name: str) -> np.ndarray:
        return self.draft.shards[name].filled[output.number]

    def shard(self, task: str, name: str) -> Rows:
        spooled = list(self.draft.shards[name].read())
        rows = replace(
            Rows.from_texts([tuple(row.texts) for row in spooled], self.tokenizer, self.vocabulary),
            weights=np.array([row.weight for row in spooled], np.float32),
            groups=np.array([row.group for row in spooled]),
            copies=np.array([row.copy for row in spooled]),
        )
        info = self.tasks[task]
        columns = [
            output.column([row.answers[output.number] for row in spooled])
            for output in info.each_output(task).values()
        ]
        return info.with_answers(rows, columns)


def _described(task: TaskCorpus, settings: Task, shards: list[Shard]) -> TaskRecords:
    reading = named_only(task.columns)
    if isinstance(settings.group, str):
        reading.group = settings.group
    whole = TaskRecords(
        source=task.source,
        pair=task.pair,
        labels=[],
        label_counts=[],
        labels_from=[other.name for other in task.labels_from],
        from_sheets=bool(
            2 * task.suggested[task.split == TRAIN].sum() > np.sum(task.split == TRAIN)
        ),
        columns=reading.model_dump(exclude_defaults=True),
        shards=_sizes(shards, None),
        fields=1 if task.pair else min(len(listed(task.columns.text)), MAX_FIELDS),
        features=task.features,
    )
    if not task.is_table:
        return _with_labels(whole, task, task.output)
    outputs = []
    for number, output in enumerate(task.outputs):
        place = {
            "table": task.name,
            "name": output.name,
            "number": number,
            "shards": _sizes(shards, number),
            "members": output.members or None,
            "combinations": output.combinations or None,
        }
        outputs.append(_with_labels(whole, task, output).model_copy(update=place))
    return whole.model_copy(update={"outputs": outputs})


def _with_labels(whole: TaskRecords, task: TaskCorpus, output: OutputCorpus) -> TaskRecords:
    settings = output.settings
    columns = settings.model_dump(include={"label_map", "label_separator"}, exclude_defaults=True)
    if not output.labels:
        columns["decimal"] = settings.decimal
    if task.is_table and not output.members:
        columns["label"] = output.column
    own = {
        "labels": output.labels,
        "label_counts": task.training_counts(output).tolist(),
        "columns": whole.columns | columns,
    }
    return whole.model_copy(update=own | stored_objective(output.objective))


def _sizes(shards: list[Shard], output: int | None) -> dict[str, dict[str, int]]:
    """Return the `TaskRecords.shards` of a whole task, or of the output of this number."""
    sizes: dict[str, dict[str, int]] = {}
    for shard in shards:
        every_row = output is None or shard.split == "unlabeled"
        rows = shard.rows if every_row else int(shard.filled[output or 0].sum())
        if rows:
            sizes.setdefault(shard.split, {})[shard.name] = rows
    return sizes


def _count(shard: Shard, tokenizer: Tokenizer, window: int) -> Counts:
    counts = Counts()
    for row in shard.read():
        for text in row.public:
            tokens = tokenizer(text)
            counts.words.update(tokens)
            counts.network_tokens += min(len(tokens), window)
    return counts
