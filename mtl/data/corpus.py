"""All of a config's files, read once: each task's labels, and which split each row is in.

The texts go to a callback as they pass; what stays in memory is a few numbers for each row.
"""

import itertools
from array import array
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from mtl.config.load import SPLITS, paths_of
from mtl.config.schema import Config, Reading, Task, safe_name
from mtl.core.labels import label_key
from mtl.core.objective import Objective
from mtl.data.readers.reader import Reader, Row, name_of, open_rows
from mtl.data.spellings import Spellings
from mtl.data.splits import NOTHING_SEEN, Seen, among, hold_out, row_hashes, text_hash, wanted_rows
from mtl.errors import InputError, some

TRAIN, DEV, TEST, UNLABELED, UNUSED = range(5)
MAX_TASKS = 500
NO_LABEL = -1  # of unlabeled rows, and of held-out rows whose label training never saw
Visit = Callable[[str, str, Row], None]  # task, the split that the file is given for, row


@dataclass
class TaskCorpus:
    """One task's rows, in the order read."""

    name: str
    source: str  # the key under `tasks` that it comes from
    columns: Reading
    files: dict[str, list[dict[str, Any]]]
    spellings: Spellings = field(default_factory=Spellings)
    raw: array = field(default_factory=lambda: array("q"))
    labels: list[str] = field(default_factory=list)
    meaning: list[str | None] = field(default_factory=list)
    label: np.ndarray = field(init=False)
    split: np.ndarray = field(init=False)

    def __post_init__(self) -> None:
        self.pair = self.columns.text_b is not None

    def file(self, split: int) -> Path | str:
        """The split's first, as messages name it."""
        name = SPLITS[split]
        return name_of(Path(self.files[name][0]["path"]), f"tasks.{self.source}.{name}")

    def finish(self) -> None:
        table = np.frombuffer(self.raw, np.int64).reshape(-1, 7)
        # given: the split of the row's file. content: a hash of its texts.
        self.given, self.spelling, self.group, self.line, self.content = table.T[:5]
        self.hashes = table[:, 4:]  # `row_hashes`


@dataclass
class Corpus:
    tasks: dict[str, TaskCorpus] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def hashes(self, *splits: int) -> np.ndarray:
        found = [task.content[np.isin(task.split, splits)] for task in self.tasks.values()]
        return np.unique(np.concatenate(found))

    @cached_property
    def trainers(self) -> tuple[np.ndarray, np.ndarray]:
        """Each task's distinct training texts, sorted together by hash, and their tasks' names."""
        found = {name: np.unique(t.content[t.split == TRAIN]) for name, t in self.tasks.items()}
        hashes, names = np.concatenate(list(found.values())), np.array(list(found), object)
        order = np.argsort(hashes, kind="stable")
        return hashes[order], np.repeat(names, list(map(len, found.values())))[order]


def read_corpus(
    config: Config, visit: Visit, seen: Seen = NOTHING_SEEN, *, must_split: bool = True
) -> Corpus:
    """Without `must_split`, a task too small for its splits is only a warning."""
    corpus = Corpus()
    for source, settings in config.tasks.items():
        for task in _read_source(source, settings, corpus, visit):
            task.finish()
            _label_rows(task, settings, corpus.warnings)
            try:
                _drop_trained(task, seen, corpus.warnings)
                _split_rows(task, settings, config.split_seed, seen, corpus.warnings)
            except InputError as error:
                if must_split:
                    raise
                corpus.warnings.append(str(error))
            _check_labels(task, settings, corpus.warnings)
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
    extra = {"split_by": settings.split_by, "group": settings.group if split == "train" else None}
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
    resolved = task.spellings.resolve(settings.multi_label, settings.labels or ())
    warnings += resolved.warnings
    task.meaning = resolved.meaning
    trained = np.unique(task.spelling[task.given == TRAIN]).tolist()
    seen = {label: number for number in trained if (label := task.meaning[number]) is not None}
    task.labels = settings.labels or sorted(seen)
    if len(set(map(label_key, task.labels))) < len(task.labels):
        raise InputError(f"tasks.{task.source}.labels lists a label twice. Remove one.")
    if unlisted := sorted(seen.keys() - set(task.labels), key=seen.__getitem__):
        raise InputError(
            f"{task.spellings.places[seen[unlisted[0]]]}: the label {unlisted[0]!r} is not in "
            f"tasks.{task.source}.labels. List it there, or filter the rows with `where`."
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
    task.split = np.where(skipped[task.spelling], UNUSED, task.given)


def _drop_trained(task: TaskCorpus, seen: Seen, warnings: list[str]) -> None:
    for split in (DEV, TEST):
        rows = task.split == split
        if not (trained := rows & among(task.hashes, seen.trained)).any():
            continue
        found = (
            f"{task.file(split)}: the run in `start_from` was trained on "
            f"{trained.sum():,} of the {rows.sum():,} {SPLITS[split]} rows of {task.name!r}, the "
            f"first on line {task.line[trained][0]}."
        )
        if trained.sum() == rows.sum():
            raise InputError(f"{found} Give rows that it has not seen.")
        warnings.append(f"{found} They are left out; remove them from the file.")
        task.split[trained] = UNUSED


def _split_rows(
    task: TaskCorpus, settings: Task, seed: int, seen: Seen, warnings: list[str]
) -> None:
    total = int((task.split == TRAIN).sum())
    for split, size in ((TEST, settings.test), (DEV, settings.dev)):
        if isinstance(size, str | list) or (size is None and split == TEST):
            continue
        rows = np.flatnonzero(task.split == TRAIN)
        count, key = wanted_rows(size, total), f"tasks.{task.source}.{SPLITS[split]}"
        if count >= len(rows):
            raise InputError(f"{key} asks for {count} rows of the {len(rows)} left. Lower it.")
        barred = among(task.hashes[rows], np.concatenate(seen[: 1 + (split == TEST)]))
        held = hold_out(task.label[rows], task.group[rows], count, seed + split, barred)
        if barred.any() and held.sum() < 0.8 * count:
            found = (
                f"{task.name}: {held.sum():,} of {count:,} {SPLITS[split]} rows could be split "
                "off, since the run in `start_from` has used the others."
            )
            if not held.any():
                raise InputError(f"{found} Add new rows, or give {key} a file.")
            warnings.append(f"{found} Add new rows for a steadier score.")
        if not held.any():
            raise InputError(
                f"{task.file(TRAIN)}: no {SPLITS[split]} rows can be split off the "
                f"task {task.name!r}, since each label keeps a row and each group stays whole. "
                f"Add rows, check the `label` and `group` columns, or give {key} a file."
            )
        task.split[rows[held]] = split
    rows = np.flatnonzero(task.split == TRAIN)
    if settings.max_train is not None and settings.max_train < len(rows):
        identity = task.content[rows] + np.arange(len(rows))
        surplus = hold_out(task.label[rows], identity, len(rows) - settings.max_train, seed)
        task.split[rows[surplus]] = UNUSED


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
