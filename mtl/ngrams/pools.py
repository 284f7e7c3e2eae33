"""Which tasks' labels mean the same. Spelling is no evidence; predicting each other's rows is."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import cohen_kappa_score

from mtl.core.labels import LabelMap, Pool
from mtl.core.metrics import quiet_fitting
from mtl.core.task import Input, TaskSpec
from mtl.data.records.source import RowSource
from mtl.errors import InputError, some, suggest
from mtl.ngrams.linear import fit_linear
from mtl.ngrams.matrices import fit_table, matrix_of, training_sample
from mtl.text.rows import Rows

log = logging.getLogger(__name__)
Listed = dict[str, list[str]]  # a pool in a config: each task's labels, in the pool's order
SAMPLE_ROWS = 5_000
LEAST_KAPPA, LEAST_Z = 0.15, 3.5


def pools_for(
    setting: list[Listed] | str, records: RowSource, tasks: Mapping[str, TaskSpec]
) -> list[Pool]:
    """Those that `model.pools` lists, or for `auto` those that the training rows show."""
    if not isinstance(setting, str):
        listed = Counter(task for pool in setting for task in pool)
        return [_checked(pool, tasks, listed) for pool in setting]
    alike = defaultdict(list)
    for task in tasks.values():
        alike[task.input.pair, len(task.labels)].append(task)
    return [pool for group in alike.values() if group[1:] for pool in _pools_among(records, group)]


def as_listed(pool: Pool, tasks: Mapping[str, TaskSpec]) -> Listed:
    return {t: [tasks[t].labels[c] for c in m.inverse().classes] for t, m in pool.maps.items()}


def _checked(pool: Listed, tasks: Mapping[str, TaskSpec], listed: Counter[str]) -> Pool:
    maps = {}
    for task, names in pool.items():
        if task not in tasks:
            raise InputError(f"model.pools: {task!r} is not a task. {suggest(task, tasks)}")
        maps[task] = LabelMap.by_name(labels := tasks[task].labels, names)
        if not maps[task].is_one_to_one or listed[task] > 1:
            raise InputError(
                f"model.pools: list {task!r} once, with each of its labels: {some(labels, 25)}."
            )
    if len({(tasks[t].input.pair, len(names)) for t, names in pool.items()}) != 1 or len(pool) < 2:
        raise InputError(
            "model.pools: a pool has two or more tasks with equally many labels, all texts or all "
            "pairs."
        )
    return Pool(maps)


def _pools_among(records: RowSource, specs: Sequence[TaskSpec]) -> Iterator[Pool]:
    tasks, classes = [spec.name for spec in specs], len(specs[0].labels)
    input = Input(specs[0].input.pair, all(spec.input.symmetric for spec in specs))
    most = min(SAMPLE_ROWS, max(500, 2 * SAMPLE_ROWS // len(tasks)))
    samples = dict(zip(tasks, training_sample(records, tasks, most), strict=True))
    everything = Rows.joined(list(samples.values()))
    table = fit_table(input, everything, records.vocabulary.stems, classes, None)
    matrices = {task: matrix_of(table, rows) for task, rows in samples.items()}
    models = {t: fit_linear(matrices[t], samples[t].labels, classes) for t in tasks}
    waiting = sorted(tasks, key=lambda task: -records.tasks[task].rows("train"))
    while waiting:
        maps = dict(Pool.alone(newest := waiting.pop(0), classes).maps)
        votes = {task: np.zeros((len(samples[task]), classes)) for task in waiting}
        while waiting:
            model = models[newest].fetched(maps[newest].inverse())
            for task in waiting:
                votes[task] += model.margins(matrices[task])
            matches = {task: match(votes[task], samples[task].labels) for task in waiting}
            newest = max(waiting, key=lambda task: matches[task][1])
            if (agreement := matches[newest][1]) < LEAST_KAPPA:
                break
            log.debug("%s joins the pool of %s: kappa %.2f.", newest, next(iter(maps)), agreement)
            maps[newest] = matches[newest][0]
            waiting.remove(newest)
        if len(maps) > 1:
            yield Pool({task: maps[task] for task in tasks if task in maps})


def match(margins: np.ndarray, labels: np.ndarray) -> tuple[LabelMap, float]:
    """Which of another model's classes each label is, and the kappa of that reading.

    Kappa is measured on rows that did not choose the reading.
    """
    classes = margins.shape[1]
    centred = margins - margins.mean(0)  # the other corpus has other class sizes

    def best_order(rows: np.ndarray) -> np.ndarray:
        affinity = np.zeros((classes, classes))
        np.add.at(affinity, labels[rows], centred[rows])
        return linear_sum_assignment(affinity, maximize=True)[1]

    odd = np.arange(len(labels)) % 2 == 1
    truth = np.where(odd, best_order(~odd)[labels], best_order(odd)[labels])
    reading = LabelMap(tuple(best_order(np.ones_like(odd)).tolist()), classes)
    return reading, kappa(truth, centred.argmax(1))


def kappa(truth: np.ndarray, predicted: np.ndarray) -> float:
    """Cohen's kappa, or 0 where it could be chance."""
    counts = Counter(predicted.tolist())
    chance = sum(counts[label] for label in truth.tolist()) / len(truth) ** 2
    if not 0 < chance < 1:
        return 0.0
    with quiet_fitting():
        found = float(cohen_kappa_score(truth, predicted))
    return found if found >= LEAST_Z * np.sqrt(chance / (1 - chance) / len(truth)) else 0.0
