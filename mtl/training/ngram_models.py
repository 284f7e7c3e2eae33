"""Each task's n-gram path: a table of n-grams, and the linear models that read it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mtl.core.labels import LabelMap
from mtl.data.records.store import Records
from mtl.model.mixing import default_mix
from mtl.ngrams.linear import Linear, fit_linear, fit_pool, fit_taught
from mtl.ngrams.matrices import fit_table, matrix_of, training_sample
from mtl.ngrams.table import NgramTable
from mtl.text.rows import Rows
from mtl.training.phases import Network
from mtl.training.resolve import ResolvedConfig
from mtl.training.tasks import TrainingTask


class NgramPath(NamedTuple):
    table: NgramTable
    models: dict[str, Linear]  # by whose rows they were fitted on
    prior: np.ndarray  # the mix of the network and those models, before dev has its say


# From a task and its new table to an earlier run's model, on a table that serves both. Its prior
# weighs the network, the new models together, and that model.
Inherit = Callable[[str, NgramTable], NgramPath | None]


def fit_paths(
    network: Network, resolved: ResolvedConfig, records: Records, inherit: Inherit | None
) -> dict[str, NgramPath]:
    """The path of the network's task, and those of the others in its pool that take its input."""
    task, pool, tasks = network.task, network.pool, resolved.tasks
    temperature, classes = resolved.config.distill.temperature, pool.classes
    parts = list(zip(pool.maps, training_sample(records, list(pool.maps)), strict=True))
    if taught := [member for member in pool.maps if tasks[member].learns_from_unlabeled]:
        extra = zip(taught, training_sample(records, taught, split="unlabeled"), strict=True)
        parts += [(t, rows[tasks[t].answers(rows, 1).sum(1) > 0]) for t, rows in extra]
    rows = Rows.joined([part for _, part in parts])
    owner = np.concatenate([[member] * len(part) for member, part in parts])
    found = [_targets(tasks[t], part, temperature, pool.maps[t]) for t, part in parts]
    targets, labels, weights = map(np.concatenate, zip(*found, strict=True))

    table = fit_table(task.input, rows, records.vocabulary.stems, classes, labels)
    if inherited := inherit and inherit(task.name, table):
        table = inherited.table
    matrix, common = matrix_of(table, rows), {}
    fitted = fit_pool(
        pool, owner, rows.labels, lambda at, y: fit_linear(matrix[at], y, classes, weights[at])
    )
    if any(tasks[member].teacher_weight for member in pool.maps):
        common["the teacher's"] = fit_taught(matrix, targets, weights)
    prior = default_mix(len(fitted[task.name]) + len(common))
    if inherited:
        own, new, earlier = inherited.prior
        prior = np.array([own, *prior[1:] * new / prior[1:].sum(), earlier])
        to_pool = pool.maps[task.name].inverse()
        common |= {whose: model.fetched(to_pool) for whose, model in inherited.models.items()}
    paths = {}
    for member, label_map in pool.maps.items():
        models = dict(zip(("its own", "its pool's"), fitted[member], strict=False))
        models |= {whose: model.fetched(label_map) for whose, model in common.items()}
        paths[member] = NgramPath(table, models, prior)
    return {member: path for member, path in paths.items() if tasks[member].input == task.input}


def _targets(
    task: TrainingTask, rows: Rows, temperature: float, to_pool: LabelMap
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The teacher's answers blended with the true labels, the rows' classes, and their weights."""
    objective, answers = task.objective, task.answers(rows, temperature)
    known = objective.is_known(rows.labels)
    share = np.where(known, task.teacher_weight * answers.any(1), 1).astype(np.float32)[:, None]
    truth = objective.as_probabilities(rows.labels, len(task.labels))
    targets = answers * share + truth * (1 - share)
    labels = rows.labels.copy()
    labels[~known] = objective.decide(targets[~known])
    weights = objective.row_weights(labels, task.class_weights)
    return to_pool.inverse().fetch(targets), to_pool.send(labels), weights
