"""From a config's files to a folder of TFRecords, with their vocabulary and word vectors."""

import itertools
import logging
import math
import os
import random
import shutil
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import joblib
import numpy as np

from mtl.config.load import BUILT_IN_VECTORS
from mtl.config.schema import Config
from mtl.corpora.audit import audit
from mtl.corpora.corpus import TRAIN, named_only
from mtl.files import PARTIAL, content_hash, write_arrays, write_text
from mtl.records.manifest import DEFAULT_DIM, VECTORS, WORDS, Manifest, TaskRecords
from mtl.records.spool import Shard, spool_corpus
from mtl.text.tokenizer import Tokenizer
from mtl.text.vector_files import read_vectors
from mtl.text.vectors import MOST_TOKENS, initial_table, train_vectors
from mtl.text.vocabulary import RESERVED, Vocabulary, distinct_words, most_frequent, prune

log = logging.getLogger(__name__)
PARALLEL_FROM_BYTES = 10_000_000  # below this, starting processes costs more than it saves


def build_records(
    config: Config, inputs: dict[str, Any], folder: Path, before_placing: Callable[[], None]
) -> Manifest:
    """Replace `folder`, but only once the new records are whole."""
    scratch = folder.with_name(f".{folder.name}{PARTIAL}")
    shutil.rmtree(scratch, ignore_errors=True)
    (scratch / "spool").mkdir(parents=True)
    try:
        manifest = _build(config, inputs, scratch)
        before_placing()
        shutil.rmtree(folder, ignore_errors=True)
        scratch.rename(folder)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    return manifest


def _build(config: Config, inputs: dict[str, Any], folder: Path) -> Manifest:
    corpus, shards = spool_corpus(config, folder / "spool")
    warnings = corpus.warnings + [f.message for f in audit(corpus) if f.serious]
    tokenizer = Tokenizer(config.text.tokenizer, config.text.max_tokens)
    seen = [shard for shard in shards if shard.split in ("train", "unlabeled")]
    counts: Counter[str] = Counter()
    for counted in _each(_count, seen, tokenizer):
        counts.update(counted)
        prune(counts, config.text.max_words)
    words = most_frequent(counts, config.text.max_words)

    source = config.vectors.source
    dim = DEFAULT_DIM if config.vectors.dim == "auto" else config.vectors.dim
    known: dict[str, np.ndarray] = {}
    if source not in BUILT_IN_VECTORS:
        found = read_vectors(
            Path(source), tokenizer, set(words), config.vectors.max_words, config.vectors.dim
        )
        known, dim = found.vectors, found.dim
        warnings += found.warnings(Path(source))
    words = distinct_words([*words, *known])
    vocabulary = Vocabulary.of(words)
    log.info(
        "Read %s rows; the vocabulary has %s words.",
        f"{sum(s.rows for s in shards):,}",
        f"{len(words):,}",
    )

    # The workers write while this process trains vectors on its one core.
    written = _each(_write, shards, tokenizer, vocabulary, folder)
    if source == "corpus":
        log.info("Training word vectors.")
        sentences = _sample(seen, tokenizer, words, MOST_TOKENS / max(counts.total(), 1))
        random.Random(config.split_seed).shuffle(sentences)
        known = train_vectors(sentences, dim, config.split_seed)
    checksums = dict(written)
    table = initial_table(words, known, dim, config.split_seed)
    write_arrays(
        folder / VECTORS, {"table": table, "keys": vocabulary.keys, "stems": vocabulary.stems}, {}
    )
    write_text(folder / WORDS, "".join(f"{word}\n" for word in (*RESERVED, *words)))
    checksums |= {name: content_hash(folder / name) for name in (VECTORS, WORDS)}
    shutil.rmtree(folder / "spool")

    tasks = {}
    for name, task in corpus.tasks.items():
        label_counts = np.bincount(task.label[task.split == TRAIN], minlength=len(task.labels))
        columns = named_only(task.columns).model_dump(exclude_defaults=True)
        tasks[name] = TaskRecords(
            task.source, task.pair, task.labels, label_counts.tolist(), columns, {}
        )
    for shard in shards:
        tasks[shard.task].shards.setdefault(shard.split, {})[shard.name] = shard.rows
    manifest = Manifest(inputs, dim, tasks, warnings, checksums)
    manifest.write(folder)
    return manifest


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

    path = folder / shard.name
    try:
        with tf.io.TFRecordWriter(os.fspath(path)) as writer:
            for label, row, texts in shard.read():
                example = tf.train.Example()
                feature = example.features.feature
                feature["label"].int64_list.value.append(label)
                feature["row"].int64_list.value.append(row)
                for side, text in zip(("", "_b"), texts, strict=False):
                    feature[f"text{side}"].bytes_list.value.append(text.encode())
                    feature[f"ids{side}"].int64_list.value.extend(
                        vocabulary.encode(tokenizer(text))
                    )
                writer.write(example.SerializeToString(deterministic=True))
    except tf.errors.OpError as error:
        raise OSError(error.message) from None
    return shard.name, content_hash(path)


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
