"""Which tasks' labels mean the same. Spelling is no evidence; predicting each other's rows is."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

from mtl.corpora.labels import label_key
from mtl.errors import InputError, some, suggest
from mtl.records.manifest import TaskRecords
from mtl.records.store import Records
from mtl.text.rows import Rows
from mtl.training.linear import fit_featurizer, fit_linear, training_sample

log = logging.getLogger(__name__)
Pool = dict[str, list[str]]  # for each task, its labels in the pool's order
SAMPLE_ROWS = 5_000
LEAST_KAPPA, LEAST_Z = 0.15, 3.5


def find_pools(records: Records, symmetric: dict[str, bool]) -> list[Pool]:
    alike = defaultdict(list)
    for name, task in records.tasks.items():
        alike[task.pair, len(task.labels)].append(name)
    return [
        pool
        for tasks in alike.values()
        if len(tasks) > 1
        for pool in _pools_among(records, tasks, all(symmetric[task] for task in tasks))
    ]


def checked_pools(pools: list[Pool], tasks: Mapping[str, TaskRecords]) -> list[Pool]:
    """The pools that a config lists, with each label spelled as its task has it."""
    listed = [task for pool in pools for task in pool]
    for pool in pools:
        for task, names in pool.items():
            if task not in tasks:
                raise InputError(f"model.pools: {task!r} is not a task. {suggest(task, tasks)}")
            labels = tasks[task].labels
            if (
                sorted(map(label_key, names)) != sorted(map(label_key, labels))
                or listed.count(task) > 1
            ):
                raise InputError(
                    f"model.pools: list {task!r} once, with each of its labels: {some(labels, 25)}."
                )
        if len({(tasks[t].pair, len(names)) for t, names in pool.items()}) != 1 or len(pool) < 2:
            raise InputError(
                "model.pools: a pool has two or more tasks with equally many labels, all texts "
                "or all pairs."
            )
    spelled = {t: {label_key(label): label for label in tasks[t].labels} for t in listed}
    return [{t: [spelled[t][label_key(x)] for x in names] for t, names in p.items()} for p in pools]


def _pools_among(records: Records, tasks: Sequence[str], symmetric: bool) -> list[Pool]:
    classes = len(records.tasks[tasks[0]].labels)
    most = min(SAMPLE_ROWS, max(500, 2 * SAMPLE_ROWS // len(tasks)))
    samples = dict(zip(tasks, training_sample(records, tasks, most), strict=True))
    everything = Rows.joined(list(samples.values()))
    featurizer = fit_featurizer(everything, records.vocabulary.stems, classes, symmetric, None)
    matrices = {task: featurizer.matrix(rows) for task, rows in samples.items()}
    models = {t: fit_linear(matrices[t], samples[t].labels, classes) for t in tasks}

    pools = []
    waiting = sorted(tasks, key=lambda task: -records.tasks[task].rows("train"))
    while waiting:
        orders = {waiting.pop(0): np.arange(classes)}  # each of a task's classes, in the pool
        votes = {task: np.zeros((len(samples[task]), classes)) for task in waiting}
        while waiting:
            newest = list(orders)[-1]
            model = models[newest].reordered(np.argsort(orders[newest]).tolist())
            for task in waiting:
                votes[task] += model.margins(matrices[task])
            matches = {task: match(votes[task], samples[task].labels) for task in waiting}
            best = max(waiting, key=lambda task: matches[task][1])
            order, agreement = matches[best]
            if agreement < LEAST_KAPPA:
                break
            log.debug("%s joins the pool of %s: kappa %.2f.", best, next(iter(orders)), agreement)
            orders[best] = order
            waiting.remove(best)
        if len(orders) > 1:
            labels = {task: records.tasks[task].labels for task in tasks if task in orders}
            pools.append(
                {t: [names[i] for i in np.argsort(orders[t])] for t, names in labels.items()}
            )
    return pools


def match(margins: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, float]:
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
    return best_order(np.ones_like(odd)), kappa(truth, centred.argmax(1), classes)


def kappa(truth: np.ndarray, predicted: np.ndarray, classes: int) -> float:
    """Cohen's kappa, or 0 where it could be chance."""
    shares = [np.bincount(x, minlength=classes) / len(truth) for x in (truth, predicted)]
    chance = float(np.clip(shares[0] @ shares[1], 1e-9, 1 - 1e-9))
    gain = np.mean(truth == predicted) - chance
    significant = gain >= LEAST_Z * np.sqrt(chance * (1 - chance) / len(truth))
    return float(gain / (1 - chance)) if significant else 0.0
