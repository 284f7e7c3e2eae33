"""A task's labels and each row's, once its files are read; and the checks on them."""

import numpy as np

from mtl.config.load import SPLITS, paths_of
from mtl.config.schema import Task
from mtl.core.labels import classes_of, label_key
from mtl.core.objectives.multi_label import MultiLabel
from mtl.core.objectives.one_label import OneLabel
from mtl.data.tasks import DEV, NO_LABEL, TEST, TRAIN, UNUSED, TaskCorpus
from mtl.errors import InputError, some


def label_rows(task: TaskCorpus, settings: Task, warnings: list[str]) -> None:
    """Give the task its objective and its labels, and each of its rows a number for its classes."""
    resolved = task.spellings.resolve(settings.labels or (), may_be_several=not task.labels_from)
    warnings += resolved.warnings
    task.meaning = resolved.meaning
    task.objective = MultiLabel() if resolved.multi_label else OneLabel()
    weightless = np.array(task.weights) == 0
    trained = np.unique(task.spelling[(task.given == TRAIN) & ~weightless]).tolist()
    seen = {label: number for number in trained[::-1] for label in task.meaning[number] or ()}
    task.labels = settings.labels or sorted(seen)
    if len(set(map(label_key, task.labels))) < len(task.labels):
        raise InputError(f"tasks.{task.source}.labels lists a label twice. Remove one.")
    unlisted = sorted(seen.keys() - set(task.labels), key=seen.__getitem__)
    if unlisted:
        raise InputError(
            f"{task.spellings.places[seen[unlisted[0]]]}: the label {unlisted[0]!r} is not in "
            f"tasks.{task.source}.labels. List it there, or filter the rows with `where`."
        )
    if not seen and not task.labels_from:
        raise InputError(
            f"{task.file(TRAIN)}: every row of the task {task.name!r} is skipped. Check "
            "`label_map`, `sample_weight` and `multi_label`."
        )
    if len(seen) == 1:
        raise InputError(
            f"{task.file(TRAIN)}: the task {task.name!r} has only the label "
            f"{some(seen)}, and needs at least two. Add rows, or check the `label` column. "
            "Give a file without labels as `unlabeled`."
        )
    _number_rows(task)
    skipped = np.array([labels is None for labels in task.meaning] + [False])
    task.split = np.where(skipped[task.spelling] | weightless, UNUSED, task.given)


def _number_rows(task: TaskCorpus) -> None:
    places = {label: place for place, label in enumerate(task.labels)}
    found = [None if labels is None else classes_of(labels, places) for labels in task.meaning]
    if task.objective.exclusive:
        task.classes = [(place,) for place in places.values()]
    else:
        task.classes = sorted({classes for classes in found if classes is not None})
    numbers = {classes: number for number, classes in enumerate(task.classes)}
    task.classes.append((NO_LABEL,))
    # The last entry serves the spelling NO_LABEL.
    by_spelling = np.array([numbers.get(x or (), NO_LABEL) for x in found] + [NO_LABEL])
    task.label = by_spelling[task.spelling]


def check_label_map(tasks: list[TaskCorpus], settings: Task, warnings: list[str]) -> None:
    """Refuse an unusable `label_map`, and warn of labels in it that none of these tasks has."""
    key = f"tasks.{tasks[0].source}.label_map"
    mapping = settings.label_map
    if len(set(map(label_key, mapping))) < len(mapping):
        raise InputError(f"{key} has one label twice, in two spellings. Remove one.")
    if any(new is not None and not new.strip() for new in mapping.values()):
        raise InputError(f"{key} gives a blank label. Give a name, or null to skip the rows.")
    found = {key for task in tasks for key in task.spellings.named}
    if absent := [label for label in settings.label_map if label_key(label) not in found]:
        warnings.append(
            f"{key} names {some(absent)}, which no row has. The rows have "
            f"{some(tasks[0].spellings.named.values(), 25)}."
        )


def check_labels(task: TaskCorpus, settings: Task, warnings: list[str]) -> None:
    """Check a split task's dev and test labels, and its settings, against its training labels."""
    known = set(task.labels)
    new = [[label for label in labels or () if label not in known] for labels in task.meaning]
    has_new = np.array([*map(bool, new), False])[task.spelling]
    for split in (DEV, TEST):
        rows = task.split == split
        unseen = task.spelling[rows & has_new]
        if split == DEV and paths_of(settings, "dev") and not rows.any():
            raise InputError(f"The dev files have no rows for the task {task.name!r}. Add some.")
        if len(unseen) == 0:
            continue
        names = dict.fromkeys(label for number in unseen.tolist() for label in new[number])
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
