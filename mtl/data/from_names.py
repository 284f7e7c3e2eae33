"""A task that is learnt from its labels' names: sorting its files, and what it needs."""

import logging
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mtl.config.load import encoder_name, paths_of
from mtl.config.schema import Config
from mtl.config.task import Column, Task
from mtl.core.cells import listed
from mtl.core.labels import label_key
from mtl.data.readers.conventions import ALL_LABEL_NAMES, normal
from mtl.data.readers.reader import name_of, open_rows, skips_allowed
from mtl.data.tasks import TRAIN, TaskCorpus
from mtl.errors import InputError, some
from mtl.text.names import name_texts

log = logging.getLogger(__name__)

# With fewer labelled rows than either of these, none is held out.
FEWEST_ROWS, FEWEST_ROWS_A_LABEL = 12, 2
_SAY_THERE_ARE_LABELS = ("outputs", "label_file", "dev", "group", "sample_weight")


def with_files_sorted(config: Config) -> Config:
    """Return a config of one task that lists its `labels`, with each `train` file where it belongs.

    A file without labels becomes `unlabeled`. One in which many rows have none is that too.
    """
    ((name, task), *others) = config.tasks.items()
    said = task.delimiter == "first_space" or any(getattr(task, k) for k in _SAY_THERE_ARE_LABELS)
    if others or said or not task.labels:
        return config
    key = f"tasks.{name}.train"
    train, unlabeled = [], [*listed(task.unlabeled)]
    changes: dict[str, Any] = {}
    has_the_column = task.label is None
    for path in paths_of(task, "train"):
        try:
            found = _survey(path, task, key)
        except InputError:  # it is left to fail as a labelled file
            found = None
        has_the_column |= found is None or found.column is not None
        if found is not None and not found.labelled:
            unlabeled.append(str(path))
            continue
        train.append(str(path))
        may_be_part = config.backbone and task.multi_label != "all" and task.max_skipped == "auto"
        if found is not None and may_be_part and found.has_many_empty:
            unlabeled.append(str(path))
            changes["label"] = found.column
            changes["max_skipped"] = max(changes.get("max_skipped", 0), found.rows)
    # A `label` that no file has is a mistake, and so is a share of no rows. Reading will say so.
    is_mistaken = not has_the_column or (not train and isinstance(task.test, int | float))
    if is_mistaken or unlabeled == listed(task.unlabeled):
        return config
    for path in (x for x in paths_of(task, "train") if str(x) not in train):
        log.info("%s: no row has a label.", name_of(path, key))
    changes |= {"train": train or None, "unlabeled": list(dict.fromkeys(unlabeled))}
    return config.model_copy(update={"tasks": {name: task.model_copy(update=changes)}})


class _Survey(NamedTuple):
    """How many of a file's rows have a label, and in which column."""

    rows: int
    labelled: int
    column: Column | None

    @property
    def has_many_empty(self) -> bool:
        """Whether more rows lack one than a labelled file may skip."""
        return self.rows - self.labelled > skips_allowed(self.rows, self.labelled)


def _survey(path: Path, task: Task, key: str) -> _Survey | None:
    """Look for a column with a label's name, or with the task's labels. Returns None if unsure."""
    known = set(map(label_key, [*(task.labels or ()), *task.label_map]))
    reading = task.model_copy(update={"label": None})
    with open_rows(path, reading, labelled=False, argument=key, known=known) as reader:
        layout = reader.layout
        columns, roles = layout.columns, layout.roles
        others = set(range(layout.width)) - {*roles.text, *roles.text_b, *layout.where}
        others.discard(columns.suggested)
        if roles.indicators or (not columns.names and others):
            return None
        names = {normal(str(column)) for column in listed(task.label)} or ALL_LABEL_NAMES
        # A column for each label is named as that label.
        if any(label_key(str(columns.name(column))) in known for column in others):
            return None
        named = {column for column in others if normal(str(columns.name(column))) in names}
        filled = dict.fromkeys(others, 0)
        rows = 0
        for row in reader.rows():
            rows += 1
            for column in others:
                cell = row.cells[column].strip()
                filled[column] += bool(cell)
                if task.label is None and cell and label_key(cell) in known:
                    named.add(column)
    if not named and (isinstance(task.label, int) or task.multi_label == "all") and others:
        return None
    if not named:
        return _Survey(rows, 0, None)
    fullest = max(sorted(named), key=filled.__getitem__)
    return _Survey(rows, filled[fullest], columns.name(fullest))


def is_from_names(config: Config) -> bool:
    """Return whether no task has labelled rows, and one lists its labels."""
    tasks = config.tasks.values()
    return not any(task.train for task in tasks) and any(x.labels or x.outputs for x in tasks)


def check_from_names(config: Config) -> None:
    """Refuse a config without labelled rows that lacks what it takes to learn from names."""
    (name, task), *others = config.tasks.items()
    if others or task.split_by is not None:
        raise InputError(
            "No task has labelled rows, and a task that is learnt from its labels' names trains "
            "alone. Train each in a run of its own, or make them `outputs` of one task."
        )
    if task.features:
        raise InputError(
            f"The task {name!r} has no labelled rows, and names say nothing of `features`. Leave "
            "those out until you have labelled some rows."
        )
    if config.start_from or config.train.backbone_layers:
        raise InputError(
            f"The task {name!r} has no labelled rows to train a network on. Remove `start_from` "
            "and train.backbone_layers. An earlier run can be its `teacher`."
        )
    if config.teacher is not None and not encoder_name(config.teacher):
        if config.backbone:
            raise InputError(
                f"The task {name!r} has no labelled rows, and learns from either its teacher or "
                "its labels' names. Remove `teacher` or `backbone`."
            )
        return
    if not config.backbone or config.teacher is not None or config.model.names is False:
        raise InputError(
            f"The task {name!r} has no labelled rows, and to learn from its labels' names it needs "
            "a backbone: train with --backbone auto, and without `teacher` or model.names. If its "
            "rows do have labels, name their column with --label."
        )
    for output, settings in task.each_output().items():
        labels = settings.labels or []
        texts = name_texts(labels, settings.descriptions)
        if not all(texts):
            codes = [label for label, text in zip(labels, texts, strict=True) if not text]
            key = f"tasks.{name}" + ("" if output is None else f".outputs.{output}")
            raise InputError(
                f"The labels {some(codes, 10)} have no rows, and no names that say what they mean. "
                f"Name them in words, or give {key}.descriptions."
            )


def may_do_without_dev(config: Config) -> bool:
    """Return whether the config would let its task be learnt from names, if it has few rows."""
    task, *others = config.tasks.values()
    alone = not others and task.split_by is None
    borrows = config.teacher or config.start_from or config.train.backbone_layers
    reads_names = bool(config.backbone) and config.model.names is not False
    return alone and reads_names and not (borrows or task.dev or task.features)


def has_too_few_rows(task: TaskCorpus) -> bool:
    """Return whether a labelled task is better learnt from its names than with rows held out."""
    if task.pair or not all(output.has_names for output in task.outputs):
        return False
    training = task.split == TRAIN
    with_rows = [int(np.count_nonzero(output.counts(training))) for output in task.outputs]
    distinct = len(np.unique(task.group[training]))
    return min(with_rows) < 2 or distinct < max(FEWEST_ROWS, FEWEST_ROWS_A_LABEL * max(with_rows))
