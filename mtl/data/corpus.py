"""All of a config's files, read once: each task's labels, and which split each row is in.

The texts go to a callback as they pass; what stays in memory is a few numbers for each row.
"""

from collections.abc import Collection

import numpy as np

from mtl.config.schema import Config
from mtl.config.task import Task
from mtl.data.combinations import add_combinations, on_combinations
from mtl.data.from_names import (
    check_from_names,
    has_too_few_rows,
    is_from_names,
    may_do_without_dev,
)
from mtl.data.holding_out import check_answers, drop_trained, keep_apart, mark_copies, split_rows
from mtl.data.labelling import check_label_map, check_labels, fit_scales, label_rows
from mtl.data.seen import NOTHING_SEEN, Seen
from mtl.data.sources import Visit, read_source
from mtl.data.tasks import DEV, TRAIN, Corpus, TaskCorpus
from mtl.data.unlabeled import labelled_tasks, reading_like, refuse_doubtful_target
from mtl.errors import InputError, some


def read_corpus(
    config: Config,
    visit: Visit,
    seen: Seen = NOTHING_SEEN,
    *,
    must_split: bool = True,
    helpful: Collection[str] = (),
) -> Corpus:
    """Read all the config's files, and return each task's labels and splits.

    `visit` is called with each row as it is read. `seen` has the rows that the run in `start_from`
    has used. Without `must_split`, a task too small for its splits is only a warning. `helpful`
    names the large tasks that have shown in a trial that more of their rows are worth encoding.
    """
    corpus = Corpus(reads_names=may_do_without_dev(config))
    from_names = is_from_names(config)
    if from_names and must_split:
        check_from_names(config)
    # Sources without training files come last, since they take their labels from the others.
    for source, settings in sorted(config.tasks.items(), key=lambda item: item[1].train is None):
        _read_and_label(source, settings, corpus, visit, from_names)
    refuse_doubtful_target(config, corpus)
    mark_copies(corpus, seen)
    # The target is split first, so that the other tasks follow its split.
    for task in sorted(corpus.tasks.values(), key=lambda task: task.name != config.target):
        settings = config.tasks[task.source]
        try:
            drop_trained(task, corpus.warnings)
            if not task.labels_from and not from_names:
                task.from_names = corpus.reads_names and has_too_few_rows(task)
                split_rows(task, settings, config.split_seed, corpus)
                check_answers(task)
        except InputError as error:
            if must_split:
                raise
            corpus.warnings.append(str(error))
        check_labels(task, settings, corpus.warnings)
    keep_apart(corpus, config, helpful)
    for task in corpus.tasks.values():
        _learn_columns(task, config.tasks[task.source], bool(config.backbone))
        corpus.notes += on_combinations(task)
    if config.target is not None and config.target not in corpus.tasks:
        raise InputError(
            f"target {config.target!r} is not among the tasks {some(corpus.tasks, 25)}."
        )
    return corpus


def _learn_columns(task: TaskCorpus, settings: Task, reads_names: bool) -> None:
    """Learn the scales, the features and the combinations from the rows that may train."""
    fit_scales(task)
    rows = np.flatnonzero((task.given == TRAIN) & np.isin(task.split, (TRAIN, DEV)))
    copies = task.copies.rows[rows]
    task.features = [cells.feature(rows, copies, settings.decimal) for cells in task.feature_cells]
    if not task.from_names:
        add_combinations(task, reads_names)


def _read_and_label(
    source: str, settings: Task, corpus: Corpus, visit: Visit, from_names: bool
) -> None:
    """Add the tasks of one source to the corpus, and decide the labels of their rows."""
    labels_from = [] if settings.train or from_names else labelled_tasks(source, settings, corpus)
    pair = None
    if from_names:
        if settings.text_b is not None:
            raise InputError(
                f"tasks.{source}: a label's name says nothing of how two texts relate. Label some "
                "pairs, and give them as `train`."
            )
        pair = False
    if labels_from:
        pair = labels_from[0].pair
        settings = reading_like(settings, labels_from[0], source)
    tasks = read_source(source, settings, corpus, visit, pair)
    for task in tasks:
        task.labels_from = labels_from
        task.from_names = from_names
        task.finish()
        label_rows(task, corpus)
    for same_output in zip(*(task.outputs for task in tasks), strict=True):
        check_label_map(list(same_output), corpus.warnings)
