"""From a config's files to a folder of TFRecords, with their vocabulary and word vectors."""

import itertools
import logging
import math
import random
import shutil
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import joblib
import numpy as np

from mtl.config.load import vector_file
from mtl.config.schema import Config
from mtl.corpora.audit import audit
from mtl.corpora.corpus import DEV, TEST, TRAIN, UNLABELED, named_only
from mtl.corpora.splits import NOTHING_SEEN, Seen
from mtl.files import content_hash, write_arrays, write_text
from mtl.pretrained.encoder import Encoder
from mtl.pretrained.words import word_vectors
from mtl.records.manifest import DEFAULT_DIM, Manifest, TaskRecords
from mtl.records.spool import Shard, spool_corpus
from mtl.runs.earlier import EarlierRun
from mtl.runs.folder import SEEN, VECTORS, WORDS
from mtl.text.tokenizer import Tokenizer
from mtl.text.vector_files import read_vectors
from mtl.text.vectors import MOST_TOKENS, continued_table, initial_table, train_vectors
from mtl.text.vocabulary import RESERVED, Vocabulary, distinct_words, most_frequent, prune

log = logging.getLogger(__name__)
PARALLEL_FROM_BYTES = 10_000_000  # below this, starting processes costs more than it saves


@contextmanager
def _idle_workers_may_stop() -> Iterator[None]:
    """They are meant to, to free their memory. joblib starts another if work comes just then."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "A worker stopped while some jobs were given")
        yield


class Draft:
    """Records in the making. The corpora are read at once, and the long work waits for `write`."""

    def __init__(self, config: Config, earlier: EarlierRun | None, folder: Path) -> None:
        self.config, self.earlier, self.folder = config, earlier, folder
        self.tokenizer = Tokenizer(config.text.tokenizer, config.text.max_tokens)
        self._seen = earlier.seen() if earlier else NOTHING_SEEN
        (folder / "spool").mkdir(parents=True)
        self.corpus, self._shards = spool_corpus(config, self._seen, folder / "spool")
        self.warnings = self.corpus.warnings + [f.message for f in audit(self.corpus) if f.serious]
        self.tasks: dict[str, TaskRecords] = {}
        for name, task in self.corpus.tasks.items():
            counts = np.bincount(task.label[task.split == TRAIN], minlength=len(task.labels))
            columns = named_only(task.columns).model_dump(exclude_defaults=True)
            self.tasks[name] = TaskRecords(
                task.source, task.pair, task.labels, counts.tolist(), columns, {}
            )
        for shard in self._shards:
            self.tasks[shard.task].shards.setdefault(shard.split, {})[shard.name] = shard.rows

    @_idle_workers_may_stop()
    def write(self, inputs: dict[str, Any], encoder: Encoder | None) -> None:
        """`encoder` is that of `vectors.source`."""
        config, folder, tokenizer = self.config, self.folder, self.tokenizer
        learnt = [shard for shard in self._shards if shard.split in ("train", "unlabeled")]
        counts: Counter[str] = Counter()
        for counted in _each(_count, learnt, tokenizer):
            counts.update(counted)
            prune(counts, config.text.max_words)
        words = most_frequent(counts, config.text.max_words)
        dim, known = self._given_vectors(words, encoder)
        # Earlier words keep their ids, so that earlier n-gram keys keep their meaning.
        earlier_words, earlier_table = self.earlier.embedding() if self.earlier else ([], None)
        words = distinct_words([*earlier_words, *words, *known])
        vocabulary = Vocabulary.of(words)
        rows = sum(shard.rows for shard in self._shards)
        log.info("Read %s rows; the vocabulary has %s words.", f"{rows:,}", f"{len(words):,}")

        # The workers write while this process trains vectors on its one core.
        written = _each(_write, self._shards, tokenizer, vocabulary, folder)
        if config.vectors.source == "corpus" and len(words) > len(earlier_words):
            log.info("Training word vectors.")
            sentences = _sample(learnt, tokenizer, words, MOST_TOKENS / max(counts.total(), 1))
            random.Random(config.split_seed).shuffle(sentences)
            known = train_vectors(sentences, dim, config.split_seed)
        checksums = dict(written)
        table = initial_table(words, known, dim, config.split_seed)
        if earlier_table is not None:
            table = continued_table(earlier_table, table, words, known)
        arrays = {"table": table, "keys": vocabulary.keys, "stems": vocabulary.stems}
        write_arrays(folder / VECTORS, arrays, {})
        write_text(folder / WORDS, "".join(f"{word}\n" for word in (*RESERVED, *words)))
        write_arrays(folder / SEEN, self._now_seen()._asdict(), {})
        checksums |= {name: content_hash(folder / name) for name in (VECTORS, WORDS, SEEN)}
        shutil.rmtree(folder / "spool")
        Manifest(inputs, table.shape[1], self.tasks, self.warnings, checksums).write(folder)

    def _given_vectors(
        self, words: list[str], encoder: Encoder | None
    ) -> tuple[int, dict[str, np.ndarray]]:
        vectors = self.config.vectors
        dim = DEFAULT_DIM if vectors.dim == "auto" else vectors.dim
        if encoder is not None:
            return dim, word_vectors(encoder, self.tokenizer, words, vectors.max_words, dim)
        if path := vector_file(self.config):
            wanted = "auto" if self.earlier else vectors.dim
            found = read_vectors(path, self.tokenizer, set(words), vectors.max_words, wanted)
            self.warnings += found.warnings(path)
            return found.dim, found.vectors
        return dim, {}

    def _now_seen(self) -> Seen:
        corpus, trained = self.corpus, [self._seen.trained, self.corpus.hashes(TRAIN)]
        if self.config.teacher is not None:
            trained.append(np.setdiff1d(corpus.hashes(UNLABELED), corpus.hashes(DEV, TEST)))
        return Seen(
            np.unique(np.concatenate(trained)), np.union1d(self._seen.tuned, corpus.hashes(DEV))
        )


def _each(work: Callable[..., Any], shards: Sequence[Shard], *arguments: Any) -> Iterator[Any]:
    large = sum(shard.spool.stat().st_size for shard in shards) > PARALLEL_FROM_BYTES
    jobs = min(joblib.cpu_count(), len(shards)) if large else 1
    with joblib.parallel_config("loky", idle_worker_timeout=5):
        parallel = joblib.Parallel(jobs, return_as="generator", max_nbytes=None)
        return parallel(joblib.delayed(work)(shard, *arguments) for shard in shards)


def _count(shard: Shard, tokenizer: Tokenizer) -> Counter[str]:
    return Counter(token for *_, texts in shard.read() for t in texts for token in tokenizer(t))


def _write(
    shard: Shard, tokenizer: Tokenizer, vocabulary: Vocabulary, folder: Path
) -> tuple[str, str]:
    from mtl.backend import tf
    from mtl.records.store import write_shard

    def examples() -> Iterator[Any]:
        for label, row, texts in shard.read():
            example = tf.train.Example()
            feature = example.features.feature
            feature["label"].int64_list.value.append(label)
            feature["row"].int64_list.value.append(row)
            for side, text in zip(("", "_b"), texts, strict=False):
                feature[f"text{side}"].bytes_list.value.append(text.encode())
                feature[f"ids{side}"].int64_list.value.extend(vocabulary.encode(tokenizer(text)))
            yield example

    return shard.name, write_shard(folder / shard.name, examples())


def _sample(
    shards: Sequence[Shard], tokenizer: Tokenizer, words: Sequence[str], share: float
) -> list[list[str]]:
    """A share of each shard's texts, as words of the vocabulary."""
    interned = {word: word for word in words}
    return [
        [interned[token] for token in tokenizer(text) if token in interned]
        for shard in shards
        for *_, texts in itertools.islice(shard.read(), math.ceil(min(share, 1) * shard.rows))
        for text in texts
    ]
