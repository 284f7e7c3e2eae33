"""From a draft to the files of its records. Each shard is written once."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mtl.backend import tf
from mtl.core.module import Module
from mtl.core.task import FEATURES, INPUTS
from mtl.data.records.draft import SPOOL, WordedDraft
from mtl.data.records.manifest import (
    BACKBONE,
    EMPTY_CELL,
    IDS,
    MANIFEST,
    PUBLIC,
    SEEN,
    VECTORS,
    WORDS,
    Manifest,
    TaskRecords,
    record_key,
)
from mtl.data.records.parallel import for_each_shard
from mtl.data.records.spool import Shard, SpooledRow
from mtl.data.seen import Seen
from mtl.data.sketches import Sketches
from mtl.data.tasks import DEV, TEST, TRAIN, UNLABELED, Corpus
from mtl.files import content_hash, write_arrays, write_text
from mtl.text.tokenizer import Tokenizer
from mtl.text.vocabulary import RESERVED, Vocabulary


@dataclass(frozen=True, kw_only=True)
class Additions:
    """What the records hold besides the draft's rows."""

    inputs: dict[str, Any]  # as `inputs_of` gives them
    word_table: Callable[[], np.ndarray]  # slow, so it is called while the shards are written
    backbone: Module | None
    taught: dict[str, TaskRecords]  # in place of the draft's, for the tasks that have a teacher
    seen_before: Seen
    warnings: list[str]


def write_records(rows: WordedDraft, additions: Additions, folder: Path) -> Manifest:
    """Write the records into the draft's folder, and return their manifest, which comes last."""
    draft, tokenizer, vocabulary = rows.draft, rows.tokenizer, rows.vocabulary
    shards = list(draft.shards.values())
    being_written = for_each_shard(_write_shard, shards, tokenizer, vocabulary, folder)
    table = additions.word_table()
    checksums = dict(being_written)
    arrays = {"table": table, "keys": vocabulary.keys, "stems": vocabulary.stems}
    write_arrays(folder / VECTORS, arrays, {})
    words = map(tokenizer.word_of, (*RESERVED, *rows.words))
    write_text(folder / WORDS, "".join(f"{word}\n" for word in words))
    seen = _now_seen(draft.corpus, additions.seen_before, taught=bool(additions.taught))
    seen.write(folder / SEEN)
    others = [VECTORS, WORDS, SEEN]
    if additions.backbone is not None:
        write_arrays(folder / BACKBONE, additions.backbone.weights, {})
        others.append(BACKBONE)
    checksums |= {name: content_hash(folder / name) for name in others}
    shutil.rmtree(folder / SPOOL)
    manifest = Manifest(
        inputs=additions.inputs,
        dim=table.shape[1],
        tasks=draft.tasks | additions.taught,
        warnings=[*draft.warnings, *additions.warnings],
        notes=draft.corpus.notes,
        checksums=checksums,
        backbone=None if additions.backbone is None else additions.backbone.settings(),
        rule=tokenizer.rule,
        max_tokens=tokenizer.max_tokens,
    )
    manifest.write(folder / MANIFEST)
    return manifest


def _now_seen(corpus: Corpus, before: Seen, *, taught: bool) -> Seen:
    trained = [before.trained, corpus.hashes(TRAIN)]
    used = [TRAIN, DEV]
    if taught:
        held_out = corpus.hashes_with_copies(DEV, TEST)
        trained.append(np.setdiff1d(corpus.hashes(UNLABELED), held_out))
        used.append(UNLABELED)
    tuned = np.union1d(before.tuned, corpus.hashes(DEV))
    sketches = Sketches.joined([before.sketches, corpus.sketches(*used)])
    is_first = np.zeros(len(sketches), bool)
    is_first[np.unique(sketches.hashes[:, 0], return_index=True)[1]] = True
    return Seen(np.unique(np.concatenate(trained)), tuned, sketches[is_first])


def _write_shard(
    shard: Shard, tokenizer: Tokenizer, vocabulary: Vocabulary, folder: Path
) -> tuple[str, str]:
    """Write one TFRecord file, and return its name and its checksum."""
    files = map(shard.taught, range(len(shard.filled)))
    taught = [np.load(file) if file.exists() else np.zeros((shard.rows, 0)) for file in files]
    try:
        with tf.io.TFRecordWriter(str(folder / shard.name)) as writer:
            for row, *by_teacher in zip(shard.read(), *taught, strict=True):
                example = _example(row, tokenizer, vocabulary)
                for number, (answer, prob) in enumerate(zip(row.answers, by_teacher, strict=True)):
                    _add_answer(example, number if shard.is_table else None, answer, prob)
                writer.write(example.SerializeToString(deterministic=True))
    except tf.errors.OpError as error:
        raise OSError(error.message) from None
    return shard.name, content_hash(folder / shard.name)


def _add_answer(
    example: Any, output: int | None, answer: list[Any] | None, by_teacher: np.ndarray
) -> None:
    feature = example.features.feature
    if answer is None:
        answer = [-1 if output is None else EMPTY_CELL]
    if answer and isinstance(answer[0], float):
        feature[record_key("value", output)].float_list.value.append(answer[0])
    else:
        feature[record_key("label", output)].int64_list.value.extend(answer)
    if by_teacher.any():
        feature[record_key("teacher", output)].float_list.value.extend(by_teacher)


def _example(row: SpooledRow, tokenizer: Tokenizer, words: Vocabulary) -> Any:
    example = tf.train.Example()
    feature = example.features.feature
    for name, number in (("row", row.row), ("group", row.group), ("copy", row.copy)):
        feature[name].int64_list.value.append(number)
    for name, ids, text in zip(INPUTS, IDS, row.texts, strict=False):
        feature[name].bytes_list.value.append(text.encode())
        feature[ids].int64_list.value.extend(words.encode(tokenizer(text)))
    if row.public != row.texts:
        for name, text in zip(PUBLIC, row.public, strict=False):
            feature[name].bytes_list.value.append(text.encode())
    if row.suggested:
        feature["suggested"].int64_list.value.append(1)
    if row.weight != 1:
        feature["weight"].float_list.value.append(row.weight)
    if row.features:
        feature[FEATURES].bytes_list.value.extend(cell.encode() for cell in row.features)
    return example
