"""Each task's n-gram path: a table of n-grams, and the linear models that read it."""

from dataclasses import dataclass

import numpy as np

from mtl.evaluation import softened
from mtl.text.rows import Rows
from mtl.training.heritage import Heritage
from mtl.training.linear import (
    Featurizer,
    Linear,
    fit_featurizer,
    fit_linear,
    fit_taught,
    training_sample,
)
from mtl.training.mixing import even_mix
from mtl.training.plan import Phase, Plan


@dataclass
class NgramPath:
    featurizer: Featurizer
    models: dict[str, Linear]  # by whose rows they were fitted on
    prior: np.ndarray  # the mix of the network and those models, before dev has its say


class Paths:
    """A pool's paths are fitted together, when the first of them is asked for."""

    def __init__(self, plan: Plan, heritage: Heritage | None) -> None:
        self.plan, self.heritage = plan, heritage
        self._fitted: dict[tuple[str, bool], NgramPath] = {}

    def of(self, task: str, phase: Phase) -> NgramPath:
        key = task, self.plan.pool_of(task, phase) is not None
        if key not in self._fitted:
            self._fit(task, phase)
        return self._fitted[key]

    def _fit(self, task: str, phase: Phase) -> None:
        plan, pool = self.plan, self.plan.pool_of(task, phase)
        classes, symmetric = len(plan.tasks[task].labels), plan.settings(task).symmetric
        members = plan.pools[pool[0]] if pool else {task: plan.tasks[task].labels}
        orders = {member: plan.order_in(member, labels) for member, labels in members.items()}
        parts = list(zip(orders, training_sample(plan.records, list(orders)), strict=True))
        if untold := [member for member in orders if plan.learns_from_unlabeled(member)]:
            extra = training_sample(plan.records, untold, split="unlabeled")
            parts += [
                (t, rows[plan.answers(t, rows).sum(1) > 0])
                for t, rows in zip(untold, extra, strict=True)
            ]
        rows = Rows.joined([part for _, part in parts])
        owner = np.concatenate([[member] * len(part) for member, part in parts])
        # From here on, classes are in the pool's order.
        targets = np.concatenate(
            [self._targets(t, part)[:, np.argsort(orders[t])] for t, part in parts]
        )
        told, labels, weights = rows.labels >= 0, targets.argmax(1), np.ones(len(rows), "f")
        for member, order in orders.items():
            mine = owner == member
            labels[mine & told] = np.array(order)[rows.labels[mine & told]]
            weights[mine] = plan.class_weights(member)[np.argsort(order)][labels[mine]]

        featurizer = fit_featurizer(rows, plan.records.vocabulary.stems, classes, symmetric, labels)
        inherited = self.heritage.ngrams(task, featurizer) if self.heritage else None
        common = {}
        if inherited is not None:
            featurizer = inherited.featurizer
        matrix = featurizer.matrix(rows)
        if pool:
            common["its pool's"] = fit_linear(matrix[told], labels[told], classes, weights[told])
        if any(map(plan.is_taught, orders)):
            common["the teacher's"] = fit_taught(matrix, targets, weights)
        prior = even_mix(1 + len(common))
        if inherited is not None:
            network, new, earlier = inherited.mix
            prior = np.array([network, *prior[1:] * new / prior[1:].sum(), earlier])
            to_pool = np.argsort(orders[task]).tolist()
            common["the earlier run's"] = inherited.model.reordered(to_pool)
        for member, order in orders.items():
            if plan.settings(member).symmetric == symmetric:
                mine = told & (owner == member)
                own = fit_linear(matrix[mine], rows.labels[mine], classes, weights[mine])
                models = {"its own": own} | {k: m.reordered(order) for k, m in common.items()}
                self._fitted.setdefault(
                    (member, pool is not None), NgramPath(featurizer, models, prior)
                )

    def _targets(self, task: str, rows: Rows) -> np.ndarray:
        """The teacher's softened answers, blended with the true labels where there are both."""
        distill, told = self.plan.config.distill, rows.labels >= 0
        answers = softened(self.plan.answers(task, rows), distill.temperature)
        share = np.where(told, distill.weight * answers.any(1), 1).astype(np.float32)
        targets = answers * share[:, None]
        targets[told, rows.labels[told]] += 1 - share[told]
        return targets
