"""All of a config's files, read once: each task's labels, and which split each row is in.

The texts go to a callback as they pass; what stays in memory is a few numbers for each row.
"""

import itertools
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from mtl.config.load import SPLITS, label_files_of, paths_of
from mtl.config.schema import Config, Reading, Task, safe_name
from mtl.core.labels import label_key
from mtl.data.holding_out import drop_trained, keep_apart, mark_copies, split_rows
from mtl.data.labelling import check_label_map, check_labels, label_rows
from mtl.data.readers.layout import SCORED_GROUP
from mtl.data.readers.reader import Reader, Row, open_rows
from mtl.data.seen import NOTHING_SEEN, Seen
from mtl.data.spellings import Spellings
from mtl.data.tasks import NO_LABEL, Corpus, TaskCorpus
from mtl.data.unlabeled import labelled_tasks, reading_like, refuse_doubtful_target
from mtl.errors import InputError, counted, some

MAX_TASKS = 500
Visit = Callable[[str, str, Row], None]  # task, the split that the file is given for, row


def read_corpus(
    config: Config, visit: Visit, seen: Seen = NOTHING_SEEN, *, must_split: bool = True
) -> Corpus:
    """Without `must_split`, a task too small for its splits is only a warning."""
    corpus = Corpus()
    for source, settings in sorted(config.tasks.items(), key=lambda item: item[1].train is None):
        labels_from = [] if settings.train else labelled_tasks(source, settings, corpus)
        pair = labels_from[0].pair if labels_from else None
        settings = reading_like(settings, labels_from[0], source) if labels_from else settings
        tasks = read_source(source, settings, corpus, visit, pair)
        for task in tasks:
            task.labels_from = labels_from
            task.finish()
            label_rows(task, settings, corpus.warnings)
        check_label_map(tasks, settings, corpus.warnings)
    refuse_doubtful_target(config, corpus)
    mark_copies(corpus, seen)
    for task in sorted(corpus.tasks.values(), key=lambda task: task.name != config.target):
        settings = config.tasks[task.source]
        try:
            drop_trained(task, corpus.warnings)
            if not task.labels_from:
                split_rows(task, settings, config.split_seed, corpus)
        except InputError as error:
            if must_split:
                raise
            corpus.warnings.append(str(error))
        check_labels(task, settings, corpus.warnings)
    keep_apart(corpus, config)
    if config.target is not None and config.target not in corpus.tasks:
        raise InputError(
            f"target {config.target!r} is not among the tasks {some(corpus.tasks, 25)}."
        )
    return corpus


def read_source(
    source: str, settings: Task, corpus: Corpus, visit: Visit, pair: bool | None
) -> list[TaskCorpus]:
    """`pair` is None where the first file decides."""
    splits = SPLITS if settings.train else ("unlabeled", "test")
    tasks: dict[str, TaskCorpus] = {}
    files: dict[str, list[dict[str, Any]]] = {}
    columns: Reading | None = None

    def task_for(row: Row, reader: Reader, split: str) -> TaskCorpus | None:
        extra = reader.layout.extra
        value = row.cells[extra["split_by"]].strip() if "split_by" in extra else ""
        key = label_key(value)
        if key not in tasks and split == splits[0]:
            name = safe_name(f"{source}-{value}") if value else source
            if name.casefold() in map(str.casefold, corpus.tasks) or len(corpus.tasks) >= MAX_TASKS:
                raise InputError(
                    f"{reader.path}:{row.line}: cannot add the task {name!r}. Tasks need names "
                    f"that differ by more than case or punctuation, and {MAX_TASKS} is the most."
                )
            task = TaskCorpus(name, source, reader.layout.used(), files, Spellings(settings))
            task.guessed_label = reader.layout.guessed_label
            tasks[key] = corpus.tasks[name] = task
        if split == "unlabeled" != splits[0] and "split_by" not in extra:
            return next(in_turn)
        return tasks.get(key)

    for split in splits:
        in_turn = itertools.cycle(list(tasks.values()))  # for rows that name no task
        label_files = label_files_of(settings, split, source)
        for path, labels in zip(paths_of(settings, split), label_files, strict=True):
            reading = settings.model_copy(update={"label_file": labels})
            with _open(path, source, reading, split, columns, pair) as reader:
                columns = columns or reader.layout.used()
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
                    f"{reader.path}: left out {counted(strays, 'row')} with a `split_by` value "
                    "that no training row has. Add training rows for it."
                )
            files.setdefault(split, []).append(_describe(path, reader))
        if not tasks:
            raise InputError(f"{reader.path}: holds no rows. Give a file with texts.")
    return list(tasks.values())


def _open(
    path: Path, source: str, settings: Task, split: str, columns: Reading | None, pair: bool | None
) -> Any:
    extra = {"split_by": settings.split_by}
    if split == "train":
        extra |= {"group": settings.group, "sample_weight": settings.sample_weight}
    elif split != "unlabeled":
        extra[SCORED_GROUP] = settings.group
    pair = pair if columns is None else columns.text_b is not None
    hint = None if columns is None else named_only(columns)
    reading: Reading = settings
    if split == "unlabeled" and not settings.train:
        reading = settings.model_copy(update={"label": None})
    elif split == "unlabeled":
        # The labelled files' layout need not be this one's.
        tabular = path.name.lower().removesuffix(".gz").endswith((".csv", ".tsv"))
        reading = Reading(encoding=settings.encoding, where=settings.where, sheet=settings.sheet)
        reading.max_skipped = settings.max_skipped
        reading.delimiter = settings.delimiter if tabular else None
    labelled, key = split != "unlabeled", f"tasks.{source}.{split}"
    weighted = settings.class_weights if isinstance(settings.class_weights, dict) else ()
    known = [*(settings.labels or ()), *weighted]
    return open_rows(
        path,
        reading,
        labelled=labelled,
        pair=pair,
        hint=hint,
        extra=extra,
        argument=key,
        known=known,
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
    spelling, layout = NO_LABEL, reader.layout
    if layout.labelled:
        spelling = task.spellings.add(
            row.label, reader.path, row.line, layout.has_room_for_several, split == "train"
        )
    suggested = bool(layout.columns.suggested)
    task.raw.extend((SPLITS.index(split), spelling, reader.group_of(row), row.line, suggested))
    task.sketcher.add(row.texts)
    task.weights.append(_weight(row, reader) if "sample_weight" in layout.extra else 1)


def _weight(row: Row, reader: Reader) -> float:
    cell = row.cells[reader.layout.extra["sample_weight"]]
    with suppress(ValueError):
        if 0 <= float(cell) < 1e30:
            return float(cell)
    raise InputError(
        f"{reader.path}:{row.line}: the `sample_weight` is {cell!r:.40}. Give a number from 0 up."
    )


def _describe(path: Path, reader: Reader) -> dict[str, Any]:
    layout = reader.layout
    return {
        "path": str(path),
        "format": layout.table.format,
        "encoding": layout.table.encoding,
        "header": layout.columns.names,
        "columns": layout.used().model_dump(include={"text", "text_b", "label"}, exclude_none=True),
        "skipped": reader.skipped,
    }
