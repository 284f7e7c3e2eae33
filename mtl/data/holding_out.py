"""Which of each task's rows are held out as dev and test, and which must not be trained on."""

from collections.abc import Collection

import numpy as np

from mtl.config.load import SPLITS
from mtl.config.schema import Config
from mtl.config.task import Task
from mtl.data.copies import find_copies
from mtl.data.seen import Matches, Seen
from mtl.data.splits import wanted_rows
from mtl.data.tasks import DEV, TEST, TRAIN, UNLABELED, UNUSED, Corpus, TaskCorpus
from mtl.errors import InputError

# A backbone encodes this many rows of a helping task, or this many for each of the target's
# training rows if that is more. A larger task is sampled, unless it sets `max_train`.
ENCODED_ROWS = 10_000
ENCODED_PER_TARGET_ROW = 5
# A helping task of over twice so many rows is on trial: so many have to show that it helps.
TRIAL_ROWS = 2_000


def mark_copies(corpus: Corpus, seen: Seen) -> None:
    """Tell each task which of its rows are near copies: of any task's, or of an earlier run's."""
    tasks = list(corpus.tasks.values())
    *found, earlier = find_copies([*(task.sketches for task in tasks), seen.sketches])
    for task, copies in zip(tasks, found, strict=True):
        matches = Matches(
            hashes=task.sketches.hashes,
            copies=copies.rows,
            seen_hashes=seen.sketches.hashes[:, 0],
            seen_copies=earlier.rows,
        )
        task.copies = copies
        task.trained_before = matches.among(seen.trained)
        task.tuned_before = matches.among(seen.tuned)


def drop_trained(task: TaskCorpus, warnings: list[str]) -> None:
    """Leave out the dev and test rows that the run in `start_from` was trained on.

    Add a warning to `warnings` for each split that loses rows, and raise if it would lose all.
    """
    for split in (DEV, TEST):
        rows = task.split == split
        trained = rows & task.trained_before
        if not trained.any():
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
    """Return the rows that have been split off some task's training files, as `Copies.rows`."""
    tasks = corpus.tasks.values()
    return np.concatenate([t.copies.rows[(t.given == TRAIN) & (t.split == split)] for t in tasks])


def split_rows(task: TaskCorpus, settings: Task, seed: int, corpus: Corpus) -> None:
    """Move some of the task's training rows to test and to dev, where those have no files.

    Texts that another task has split off come first, so tasks of the same texts split alike.
    """
    total = int((task.split == TRAIN).sum())
    for split, size in ((TEST, settings.test), (DEV, settings.dev)):
        elsewhere = _held_out(corpus, split)
        # A setting that names files asks for no rows, and only dev has a default size.
        if isinstance(size, int | float) or (size is None and split == DEV and not task.from_names):
            _split_off(task, split, wanted_rows(size, total), seed, elsewhere, corpus.warnings)
        _leave_out(task, elsewhere)


def check_answers(task: TaskCorpus) -> None:
    """Refuse a split table with an output that none of its training rows or dev rows answers."""
    for output in task.outputs if task.is_table and not task.from_names else ():
        for split in (TRAIN, DEV):
            if not output.filled[task.split == split].any():
                raise InputError(
                    f"{task.file(TRAIN)}: no {SPLITS[split]} row answers the output "
                    f"{output.name!r}. Fill in more of its cells, or remove it from `outputs`."
                )


def _split_off(
    task: TaskCorpus, split: int, count: int, seed: int, preferred: np.ndarray, warnings: list[str]
) -> None:
    """Move about `count` training rows to `split`, beginning with near copies of `preferred`."""
    rows = np.flatnonzero(task.split == TRAIN)
    key = f"tasks.{task.source}.{SPLITS[split]}"
    if count >= len(rows):
        raise InputError(f"{key} asks for {count} rows of the {len(rows)} left. Lower it.")
    barred = task.trained_before[rows]
    if split == TEST:
        barred |= task.tuned_before[rows]
    first = np.isin(task.copies.rows[rows], preferred)
    held = task.hold_out(rows, task.group[rows], count, seed + split, barred, first)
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


def _leave_out(task: TaskCorpus, held_out: np.ndarray) -> None:
    """Stop training on near copies of the `held_out` rows, which are given as `Copies.rows`.

    A label that would lose all its rows keeps them, and the leak is then reported.
    """
    training = task.split == TRAIN
    leaving = training & np.isin(task.copies.rows, held_out)
    if leaving.any():
        task.split[leaving & ~task.needed_for_labels(training & ~leaving)] = UNUSED


def _worth_encoding(corpus: Corpus, config: Config, task: TaskCorpus) -> int | None:
    """Return the most rows of the task that a backbone should encode, or None for no limit.

    There is a limit for a task without labels, and for one that only helps the target.
    """
    if not config.backbone:
        return None
    if task.labels_from:
        return ENCODED_ROWS
    target = corpus.tasks.get(str(config.target))
    if target is None or target is task:
        return None
    return max(ENCODED_ROWS, ENCODED_PER_TARGET_ROW * int((target.split == TRAIN).sum()))


def _drop_dev_copies_of_test(corpus: Corpus) -> None:
    """Leave out the split-off dev rows that are near copies of split-off test rows.

    A `group` column can part near copies, and the last model may train on its dev rows. A task that
    would lose all such dev rows keeps them.
    """
    tested = _held_out(corpus, TEST)
    for task in corpus.tasks.values():
        dev = (task.given == TRAIN) & (task.split == DEV)
        leaving = dev & np.isin(task.copies.rows, tested)
        if leaving.sum() < dev.sum():
            task.split[leaving] = UNUSED


def keep_apart(corpus: Corpus, config: Config, helpful: Collection[str]) -> None:
    """See that no task trains on a near copy of a row that was split off.

    Then sample each task that has too many rows. Those in `helpful` have passed their trial.
    """
    _drop_dev_copies_of_test(corpus)
    held = np.concatenate([_held_out(corpus, split) for split in (DEV, TEST)])
    for task in corpus.tasks.values():
        _leave_out(task, held)
        _sample(task, corpus, config, passed=task.name in helpful)


def on_a_sample(task: TaskCorpus, used: int, rows: int, reason: str) -> str:
    """Return the sentence that says why only some of a task's training rows are used."""
    return (
        f"{task.name}: a sample of {used:,} of its {rows:,} training rows is used, since {reason}. "
        f"Set tasks.{task.source}.max_train to choose the number yourself."
    )


def _has_a_judge(corpus: Corpus, config: Config, task: TaskCorpus) -> bool:
    """Return whether the target has labelled rows that can tell if this task helps it."""
    target = corpus.tasks.get(str(config.target))
    return target is not None and not (target.labels_from or target.from_names or task.labels_from)


def _sample(task: TaskCorpus, corpus: Corpus, config: Config, *, passed: bool) -> None:
    """Cut the task's training rows to `max_train`, or else to what a backbone should encode."""
    settings = config.tasks[task.source]
    rows = np.flatnonzero(task.split == (UNLABELED if task.labels_from else TRAIN))
    if settings.max_train is not None:
        _cut(task, rows, settings.max_train, config.split_seed)
        return
    most = _worth_encoding(corpus, config, task)
    if most is None:
        return
    if len(rows) > 2 * TRIAL_ROWS and not passed and _has_a_judge(corpus, config, task):
        most = TRIAL_ROWS
        if task.pair == corpus.tasks[str(config.target)].pair:
            corpus.on_trial[task.name] = len(rows)
    if len(rows) <= most:
        return
    if task.name not in corpus.on_trial:
        corpus.warnings.append(on_a_sample(task, most, len(rows), "the backbone must encode each"))
    _cut(task, rows, most, config.split_seed)
    if settings.dev is None and not task.labels_from:
        _cut(task, np.flatnonzero(task.split == DEV), wanted_rows(None, most), config.split_seed)


def _cut(task: TaskCorpus, rows: np.ndarray, most: int, seed: int) -> None:
    """Leave out all but `most` of these rows. A smaller sample lies within a larger one."""
    if len(rows) <= most:
        return
    # Each row is a group of its own here, even if another has the same text.
    groups = task.content[rows] + np.arange(len(rows))
    surplus = task.hold_out(rows, groups, len(rows) - most, seed)
    task.split[rows[surplus]] = UNUSED
