"""Which of each task's rows are held out as dev and test, and which must not be trained on."""

import numpy as np

from mtl.config.load import SPLITS
from mtl.config.schema import Config, Task
from mtl.data.copies import find_copies
from mtl.data.seen import Matches, Seen
from mtl.data.splits import wanted_rows
from mtl.data.tasks import DEV, TEST, TRAIN, UNLABELED, UNUSED, Corpus, TaskCorpus
from mtl.errors import InputError

ENCODED_ROWS, ENCODED_PER_TARGET_ROW = 10_000, 5


def mark_copies(corpus: Corpus, seen: Seen) -> None:
    """Tell each task which of its rows are near copies: of any task's, or of an earlier run's."""
    tasks = list(corpus.tasks.values())
    *found, earlier = find_copies([*(task.sketches for task in tasks), seen.sketches])
    for task, copies in zip(tasks, found, strict=True):
        matches = Matches(
            task.sketches.hashes, copies.rows, seen.sketches.hashes[:, 0], earlier.rows
        )
        task.copies = copies
        task.trained_before = matches.among(seen.trained)
        task.tuned_before = matches.among(seen.tuned)


def drop_trained(task: TaskCorpus, warnings: list[str]) -> None:
    for split in (DEV, TEST):
        rows = task.split == split
        if not (trained := rows & task.trained_before).any():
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


def _held_out(corpus: Corpus, split: int) -> np.ndarray:
    """The rows that have been split off some task's training files, as `Copies.rows`."""
    tasks = corpus.tasks.values()
    return np.concatenate([t.copies.rows[(t.given == TRAIN) & (t.split == split)] for t in tasks])


def split_rows(task: TaskCorpus, settings: Task, seed: int, corpus: Corpus) -> None:
    """Texts that another task has split off come first, so tasks of the same texts split alike."""
    total = int((task.split == TRAIN).sum())
    for split, size in ((TEST, settings.test), (DEV, settings.dev)):
        rows, elsewhere = np.flatnonzero(task.split == TRAIN), _held_out(corpus, split)
        if isinstance(size, str | list) or (size is None and split == TEST):
            _leave_out(task, elsewhere)
            continue
        count, key = wanted_rows(size, total), f"tasks.{task.source}.{SPLITS[split]}"
        if count >= len(rows):
            raise InputError(f"{key} asks for {count} rows of the {len(rows)} left. Lower it.")
        barred = task.trained_before[rows]
        if split == TEST:
            barred |= task.tuned_before[rows]
        first = np.isin(task.copies.rows[rows], elsewhere)
        held = task.hold_out(rows, task.group[rows], count, seed + split, barred, first)
        if barred.any() and held.sum() < 0.8 * count:
            found = (
                f"{task.name}: {held.sum():,} of {count:,} {SPLITS[split]} rows could be split "
                "off, since the run in `start_from` has used the others."
            )
            if not held.any():
                raise InputError(f"{found} Add new rows, or give {key} a file.")
            corpus.warnings.append(f"{found} Add new rows for a steadier score.")
        if not held.any():
            raise InputError(
                f"{task.file(TRAIN)}: no {SPLITS[split]} rows can be split off the "
                f"task {task.name!r}, since each label keeps a row and each group stays whole. "
                f"Add rows, check the `label` and `group` columns, or give {key} a file."
            )
        task.split[rows[held]] = split
        _leave_out(task, elsewhere)


def _leave_out(task: TaskCorpus, held_out: np.ndarray) -> None:
    """A label that would lose all its rows keeps them, and the leak is then reported."""
    training = task.split == TRAIN
    leaving = training & np.isin(task.copies.rows, held_out)
    if leaving.any():
        task.split[leaving & ~task.has_any(task.counts(training & ~leaving) == 0)] = UNUSED


def _worth_encoding(corpus: Corpus, config: Config, task: TaskCorpus, rows: int) -> int | None:
    """The size of the sample, if the task is far larger than a backbone's target or unlabeled."""
    target = corpus.tasks.get(str(config.target))
    if config.backbone and task.labels_from:
        return ENCODED_ROWS if rows > ENCODED_ROWS else None
    if not config.backbone or target is None or target is task:
        return None
    most = max(ENCODED_ROWS, ENCODED_PER_TARGET_ROW * int((target.split == TRAIN).sum()))
    return most if most < rows else None


def _drop_dev_copies_of_test(corpus: Corpus) -> None:
    """A `group` column can part near copies, and the last model may train on its dev rows."""
    tested = _held_out(corpus, TEST)
    for task in corpus.tasks.values():
        dev = (task.given == TRAIN) & (task.split == DEV)
        leaving = dev & np.isin(task.copies.rows, tested)
        if leaving.sum() < dev.sum():
            task.split[leaving] = UNUSED


def keep_apart(corpus: Corpus, config: Config) -> None:
    """No task trains on a near copy of a row that was split off. Then `max_train` samples."""
    _drop_dev_copies_of_test(corpus)
    held = np.concatenate([_held_out(corpus, split) for split in (DEV, TEST)])
    for task in corpus.tasks.values():
        _leave_out(task, held)
        rows = np.flatnonzero(task.split == (UNLABELED if task.labels_from else TRAIN))
        most = config.tasks[task.source].max_train
        if most is None and (most := _worth_encoding(corpus, config, task, len(rows))):
            corpus.warnings.append(
                f"{task.name}: a sample of {most:,} of its {len(rows):,} training rows is used, "
                f"since the backbone must encode each. Set tasks.{task.source}.max_train for more."
            )
        if most is not None and most < len(rows):
            identity = task.content[rows] + np.arange(len(rows))
            surplus = task.hold_out(rows, identity, len(rows) - most, config.split_seed)
            task.split[rows[surplus]] = UNUSED
