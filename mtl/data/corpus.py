"""All of a config's files, read once: each task's labels, and which split each row is in.

The texts go to a callback as they pass; what stays in memory is a few numbers for each row.
"""

import itertools
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from mtl.config.load import SPLITS, paths_of
from mtl.config.schema import Config, Reading, Task, safe_name
from mtl.core.labels import label_key
from mtl.core.objective import Objective
from mtl.data.holding_out import drop_trained, keep_apart, split_rows
from mtl.data.readers.reader import Reader, Row, open_rows
from mtl.data.splits import NOTHING_SEEN, Seen, row_hashes, text_hash
from mtl.data.tasks import DEV, NO_LABEL, TEST, TRAIN, UNUSED, Corpus, TaskCorpus
from mtl.errors import InputError, some

MAX_TASKS = 500
Visit = Callable[[str, str, Row], None]  # task, the split that the file is given for, row


def read_corpus(
    config: Config, visit: Visit, seen: Seen = NOTHING_SEEN, *, must_split: bool = True
) -> Corpus:
    """Without `must_split`, a task too small for its splits is only a warning."""
    corpus = Corpus()
    for source, settings in config.tasks.items():
        tasks = _read_source(source, settings, corpus, visit)
        for task in tasks:
            task.finish()
            _label_rows(task, settings, corpus.warnings)
        _check_label_map(tasks, settings, corpus.warnings)
    for task in sorted(corpus.tasks.values(), key=lambda task: task.name != config.target):
        settings = config.tasks[task.source]
        try:
            drop_trained(task, seen, corpus.warnings)
            split_rows(task, settings, config.split_seed, seen, corpus)
        except InputError as error:
            if must_split:
                raise
            corpus.warnings.append(str(error))
        _check_labels(task, settings, corpus.warnings)
    keep_apart(corpus, config)
    if config.target is not None and config.target not in corpus.tasks:
        raise InputError(
            f"target {config.target!r} is not among the tasks {some(corpus.tasks, 25)}."
        )
    return corpus


def _read_source(source: str, settings: Task, corpus: Corpus, visit: Visit) -> list[TaskCorpus]:
    tasks: dict[str, TaskCorpus] = {}
    files: dict[str, list[dict[str, Any]]] = {}
    columns: Reading | None = None

    def task_for(row: Row, reader: Reader, split: str) -> TaskCorpus | None:
        value = row.cells[reader.extra["split_by"]].strip() if "split_by" in reader.extra else ""
        key = label_key(value)
        if key not in tasks and split == "train":
            name = safe_name(f"{source}-{value}") if value else source
            if name.casefold() in map(str.casefold, corpus.tasks) or len(corpus.tasks) >= MAX_TASKS:
                raise InputError(
                    f"{reader.path}:{row.line}: cannot add the task {name!r}. Tasks need names "
                    f"that differ by more than case or punctuation, and {MAX_TASKS} is the most."
                )
            tasks[key] = corpus.tasks[name] = TaskCorpus(name, source, reader.used(), files)
        if split == "unlabeled" and "split_by" not in reader.extra:
            return next(in_turn)
        return tasks.get(key)

    for split in SPLITS:
        in_turn = itertools.cycle(list(tasks.values()))  # for rows that name no task
        for path in paths_of(settings, split):
            with _open(path, source, settings, split, columns) as reader:
                columns = columns or reader.used()
                strays = 0
                for row in reader.rows():
                    if (task := task_for(row, reader, split)) is None:
                        strays += 1
                        continue
                    _add(task, row, reader, split)
                    visit(task.name, split, row)
            corpus.warnings += reader.warnings
            if strays:
                corpus.warnings.append(
                    f"{reader.path}: {strays} rows have a `split_by` value that no training row "
                    "has, and were left out. Add training rows for it."
                )
            files.setdefault(split, []).append(_describe(path, reader))
    return list(tasks.values())


def _open(path: Path, source: str, settings: Task, split: str, columns: Reading | None) -> Any:
    extra = {"split_by": settings.split_by}
    if split == "train":
        extra |= {"group": settings.group, "sample_weight": settings.sample_weight}
    pair = None if columns is None else columns.text_b is not None
    hint = None if columns is None else named_only(columns)
    reading: Reading = settings
    if split == "unlabeled":
        # The labelled files' layout need not be this one's.
        tabular = path.name.lower().removesuffix(".gz").endswith((".csv", ".tsv"))
        reading = Reading(encoding=settings.encoding, where=settings.where, sheet=settings.sheet)
        reading.max_skipped = settings.max_skipped
        reading.delimiter = settings.delimiter if tabular else None
    labelled, key = split != "unlabeled", f"tasks.{source}.{split}"
    return open_rows(
        path, reading, labelled=labelled, pair=pair, hint=hint, extra=extra, argument=key
    )


def named_only(columns: Reading) -> Reading:
    """A name carries over to another file; a position does not."""
    named = {
        key: value
        for key, value in columns.model_dump(include={"text", "text_b", "label"}).items()
        if all(isinstance(item, str) for item in (value if isinstance(value, list) else [value]))
    }
    return Reading(**named)


def _add(task: TaskCorpus, row: Row, reader: Reader, split: str) -> None:
    spelling = task.spellings.add(row.label, reader.path, row.line) if row.label else NO_LABEL
    hashes = row_hashes(row.texts)
    group = hashes[0] if row.text_b is None else text_hash(row.text)
    if "group" in reader.extra and (value := row.cells[reader.extra["group"]].strip()):
        group = text_hash(value)
    task.raw.extend((SPLITS.index(split), spelling, group, row.line, *hashes))
    task.weights.append(_weight(row, reader) if "sample_weight" in reader.extra else 1)


def _weight(row: Row, reader: Reader) -> float:
    cell = row.cells[reader.extra["sample_weight"]]
    with suppress(ValueError):
        if 0 <= float(cell) < 1e30:
            return float(cell)
    raise InputError(
        f"{reader.path}:{row.line}: the `sample_weight` is {cell!r:.40}. Give a number from 0 up."
    )


def _describe(path: Path, reader: Reader) -> dict[str, Any]:
    return {
        "path": str(path),
        "format": reader.table.format,
        "encoding": reader.table.encoding,
        "header": reader.columns.names,
        "columns": reader.used().model_dump(include={"text", "text_b", "label"}, exclude_none=True),
        "skipped": reader.skipped,
    }


def _label_rows(task: TaskCorpus, settings: Task, warnings: list[str]) -> None:
    resolved = task.spellings.resolve(
        settings.multi_label, settings.labels or (), settings.label_map
    )
    warnings += resolved.warnings
    task.meaning = resolved.meaning
    weightless = np.array(task.weights) == 0
    trained = np.unique(task.spelling[(task.given == TRAIN) & ~weightless]).tolist()
    seen = {label: number for number in trained if (label := task.meaning[number]) is not None}
    task.labels = settings.labels or sorted(seen)
    if len(set(map(label_key, task.labels))) < len(task.labels):
        raise InputError(f"tasks.{task.source}.labels lists a label twice. Remove one.")
    if unlisted := sorted(seen.keys() - set(task.labels), key=seen.__getitem__):
        raise InputError(
            f"{task.spellings.places[seen[unlisted[0]]]}: the label {unlisted[0]!r} is not in "
            f"tasks.{task.source}.labels. List it there, or filter the rows with `where`."
        )
    if not seen:
        raise InputError(
            f"{task.file(TRAIN)}: every row of the task {task.name!r} is skipped. Check "
            "`label_map`, `sample_weight` and `multi_label`."
        )
    if len(seen) < 2:
        raise InputError(
            f"{task.file(TRAIN)}: the task {task.name!r} has only the label "
            f"{some(seen)}, and needs at least two. Add rows, or check the `label` column."
        )
    # The last entry serves the spelling NO_LABEL.
    numbers = Objective().targets([*task.meaning, None], task.labels)
    skipped = np.array([label is None for label in task.meaning] + [False])
    task.label = numbers[task.spelling]
    task.split = np.where(skipped[task.spelling] | weightless, UNUSED, task.given)


def _check_label_map(tasks: list[TaskCorpus], settings: Task, warnings: list[str]) -> None:
    key, mapping = f"tasks.{tasks[0].source}.label_map", settings.label_map
    if len(set(map(label_key, mapping))) < len(mapping):
        raise InputError(f"{key} has one label twice, in two spellings. Remove one.")
    if any(new is not None and not new.strip() for new in mapping.values()):
        raise InputError(f"{key} gives a blank label. Give a name, or null to skip the rows.")
    found = {label_key(spelling) for task in tasks for spelling in task.spellings.numbers}
    if absent := [label for label in settings.label_map if label_key(label) not in found]:
        warnings.append(
            f"{key} names {some(absent)}, which no row has. The rows have "
            f"{some(tasks[0].spellings.numbers, 25)}."
        )


def _check_labels(task: TaskCorpus, settings: Task, warnings: list[str]) -> None:
    for split in (DEV, TEST):
        rows = task.split == split
        unseen = task.spelling[rows & (task.label == NO_LABEL)]
        if split == DEV and paths_of(settings, "dev") and not rows.any():
            raise InputError(f"The dev files have no rows for the task {task.name!r}. Add some.")
        if len(unseen) == 0:
            continue
        names = dict.fromkeys(task.meaning[number] for number in unseen.tolist())
        message = (
            f"{task.spellings.places[unseen[0]]}: {len(unseen)} of {rows.sum()} {SPLITS[split]} "
            f"rows have a label that training never saw ({some(names)}; it has "
            f"{some(task.labels)})."
        )
        if len(unseen) > rows.sum() / 2:
            raise InputError(f"{message} Use the same labels, and check the `label` column.")
        warnings.append(f"{message} They count as wrong; add training rows for them.")
    if isinstance(settings.class_weights, dict):
        known = set(map(label_key, task.labels))
        if unknown := [label for label in settings.class_weights if label_key(label) not in known]:
            raise InputError(
                f"tasks.{task.source}.class_weights names {some(unknown)}, but the labels are "
                f"{some(task.labels, 25)}."
            )
    if settings.symmetric and not task.pair:
        raise InputError(f"tasks.{task.source}.symmetric is for pairs. Set `text_b`, or remove it.")
