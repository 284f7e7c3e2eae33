"""The files of one key under `tasks`, read row by row into its tasks."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from mtl.config.load import SPLITS, label_files_of, paths_of
from mtl.config.remedies import offering_flags
from mtl.config.schema import safe_name
from mtl.config.task import Column, Reading, Task
from mtl.core.labels import label_key
from mtl.data.feature_cells import FeatureCells
from mtl.data.outputs import NO_LABEL, OutputCorpus
from mtl.data.readers.layout import SCORED_GROUP, OutputReading
from mtl.data.readers.reader import Reader, Row, open_rows
from mtl.data.spellings import Spellings
from mtl.data.tasks import Corpus, TaskCorpus
from mtl.errors import InputError, counted

MAX_TASKS = 500
Visit = Callable[[str, str, Row], None]  # task, the split that the file is given for, row


def read_source(
    source: str, settings: Task, corpus: Corpus, visit: Visit, pair: bool | None
) -> list[TaskCorpus]:
    """Read the files of the key `source` under `tasks`, add its tasks to `corpus`, and return them.

    A source is one task, or one for each value in its `split_by` column. `pair` says whether its
    rows are pairs, and is None where the first file decides.
    """
    with offering_flags(f"tasks.{source}", corpus.warnings):
        return _SourceReader(source, settings, corpus, visit, pair).read()


class _SourceReader:
    """Reads the files of one source, and gives each row to its task."""

    def __init__(
        self, source: str, settings: Task, corpus: Corpus, visit: Visit, pair: bool | None
    ) -> None:
        self._source = source
        self._settings = settings
        self._corpus = corpus
        self._visit = visit
        self._pair = pair
        # Only the rows of the first of these splits bring new tasks.
        self._splits = SPLITS if settings.train else ("unlabeled", "test")
        self._tasks: dict[str, TaskCorpus] = {}  # by the key of their `split_by` value
        self._files: dict[str, list[dict[str, Any]]] = {}  # by split; all the tasks share it
        self._hint: Reading | None = None  # the named columns of the first file
        self._in_turn: Iterator[TaskCorpus] = iter(())  # takes the rows that name no task

    def read(self) -> list[TaskCorpus]:
        """Read the files of every split, and return the tasks that they hold."""
        for split in self._splits:
            self._in_turn = itertools.cycle(list(self._tasks.values()))
            label_files = label_files_of(self._settings, split, self._source)
            for path, label_file in zip(paths_of(self._settings, split), label_files, strict=True):
                reader = self._read_file(path, label_file, split)
            if not self._tasks:
                raise InputError(f"{reader.path}: holds no rows. Give a file with texts.")
        return list(self._tasks.values())

    def _read_file(self, path: Path, label_file: str | None, split: str) -> Reader:
        """Add each of the file's rows to its task, and return the finished reader."""
        settings = self._settings.model_copy(update={"label_file": label_file})
        strays = 0
        with open_rows(
            path,
            _unlabeled_reading(settings, path) if split == "unlabeled" else settings,
            labelled=split != "unlabeled",
            pair=self._pair,
            hint=self._hint,
            extra=_extra_columns(settings, split),
            argument=f"tasks.{self._source}.{split}",
            known=_named_labels(settings),
            outputs=_output_readings(self._source, settings, split),
        ) as reader:
            if self._hint is None:
                columns = reader.layout.used()
                self._hint = named_only(columns)
                self._pair = columns.text_b is not None
            for row in reader.rows():
                task = self._task_for(row, reader, split)
                if task is None:
                    strays += 1
                    continue
                _add(task, row, reader, split)
                self._visit(task.name, split, row)
        self._corpus.warnings += reader.warnings
        if strays:
            self._corpus.warnings.append(
                f"{reader.path}: left out {counted(strays, 'row')} with a `split_by` value "
                "that no training row has. Add training rows for it."
            )
        self._files.setdefault(split, []).append(_describe(path, reader))
        return reader

    def _task_for(self, row: Row, reader: Reader, split: str) -> TaskCorpus | None:
        """Return the row's task, or None if no row of the first split has its `split_by` value."""
        column = reader.layout.extra.get("split_by")
        value = "" if column is None else row.cells[column].strip()
        key = label_key(value)
        if split == self._splits[0]:
            if key not in self._tasks:
                self._tasks[key] = self._new_task(value, row, reader)
        elif split == "unlabeled" and column is None:
            return next(self._in_turn)
        return self._tasks.get(key)

    def _new_task(self, value: str, row: Row, reader: Reader) -> TaskCorpus:
        """Add the task for this `split_by` value to the corpus, and return it."""
        name = safe_name(f"{self._source}-{value}") if value else self._source
        tasks = self._corpus.tasks
        if name.casefold() in map(str.casefold, tasks) or len(tasks) >= MAX_TASKS:
            raise InputError(
                f"{reader.path}:{row.line}: cannot add the task {name!r}. Tasks need names "
                f"that differ by more than case or punctuation, and {MAX_TASKS} is the most."
            )
        layout = reader.layout
        outputs = [
            OutputCorpus(
                name=output,
                title=name if output is None else f"{name}.{output}",
                key=f"tasks.{self._source}" + ("" if output is None else f".outputs.{output}"),
                settings=settings,
                column=layout.label_columns(number).used() if layout.labelled else settings.label,
                spellings=Spellings(settings),
            )
            for number, (output, settings) in enumerate(self._settings.each_output().items())
        ]
        tasks[name] = TaskCorpus(
            name=name,
            source=self._source,
            columns=layout.used(),
            files=self._files,
            outputs=outputs,
            feature_cells=[FeatureCells(str(layout.columns.name(c))) for c in layout.features],
            guessed_label=layout.guessed_label,
        )
        return tasks[name]


def _extra_columns(settings: Task, split: str) -> dict[str, Column | None]:
    """Return the columns to find in the split's files beside the texts and the label."""
    extra = {"split_by": settings.split_by}
    if split == "train":
        extra["group"] = settings.group
        extra["sample_weight"] = settings.sample_weight
    elif split != "unlabeled":
        extra[SCORED_GROUP] = settings.group
    return extra


def _output_readings(source: str, settings: Task, split: str) -> dict[str, OutputReading]:
    """Return how a file of this split holds the task's `outputs`, if it has any."""
    if split == "unlabeled":
        return {}
    return {
        name: OutputReading(own, _named_labels(own), scope=f"tasks.{source}.outputs.{name}")
        for name, own in settings.each_output().items()
        if name is not None
    }


def _unlabeled_reading(settings: Task, path: Path) -> Reading:
    """Return the settings under which a file of unlabeled texts is read."""
    if not settings.train:
        return settings.model_copy(update={"label": None})
    # The labelled files' layout need not be this one's.
    tabular = path.name.lower().removesuffix(".gz").endswith((".csv", ".tsv"))
    reading = Reading(encoding=settings.encoding, where=settings.where, sheet=settings.sheet)
    reading.max_skipped = settings.max_skipped
    reading.delimiter = settings.delimiter if tabular else None
    return reading


def _named_labels(settings: Task) -> list[str]:
    """Return the labels that `labels` and `class_weights` name."""
    named = list(settings.labels or ())
    if isinstance(settings.class_weights, dict):
        named.extend(settings.class_weights)
    return named


def named_only(columns: Reading) -> Reading:
    """Return only the columns that are given by name, and all of the features.

    A name carries over to another file, and a position does not.
    """
    named = {}
    for key, value in columns.model_dump(include={"text", "text_b", "label"}).items():
        items = value if isinstance(value, list) else [value]
        if all(isinstance(item, str) for item in items):
            named[key] = value
    return Reading(**named, features=columns.features)


def _add(task: TaskCorpus, row: Row, reader: Reader, split: str) -> None:
    """Append the few numbers that stay in memory of a row to its task."""
    layout = reader.layout
    for number, output in enumerate(task.outputs):
        cell = row.answer(number) if layout.labelled else None
        spelling = NO_LABEL
        if cell is not None:
            spelling = output.spellings.add(
                cell,
                reader.path,
                row.line,
                from_columns=layout.label_columns(number).has_room_for_several,
                trains=split == "train",
            )
        output.spelled.append(spelling)
    for number, cells in enumerate(task.feature_cells):
        cells.add(row.features[number] if row.features else "", reader.path, row.line)
    suggested = bool(layout.columns.suggested)
    # `TaskCorpus.finish` reads them in this order.
    task.raw.extend((SPLITS.index(split), reader.group_of(row), row.line, suggested))
    task.sketcher.add(row.texts)
    task.weights.append(_weight(row, reader) if "sample_weight" in layout.extra else 1)


def _weight(row: Row, reader: Reader) -> float:
    """Return the number in the row's `sample_weight` column."""
    cell = row.cells[reader.layout.extra["sample_weight"]]
    with suppress(ValueError):
        if 0 <= float(cell) < 1e30:
            return float(cell)
    raise InputError(
        f"{reader.path}:{row.line}: the `sample_weight` is {cell!r:.40}. Give a number from 0 up."
    )


def _describe(path: Path, reader: Reader) -> dict[str, Any]:
    """Return how the file was read, as an entry of `TaskCorpus.files`."""
    layout = reader.layout
    columns = layout.used().model_dump(exclude_defaults=True)
    if layout.outputs:
        columns["outputs"] = [output.used() for output in layout.outputs]
    return {
        "path": str(path),
        "format": layout.table.format,
        "encoding": layout.table.encoding,
        "header": layout.columns.names,
        "columns": columns,
        "unused": layout.unused(),
        "skipped": reader.skipped,
    }
