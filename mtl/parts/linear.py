"""Fitting a part that is linear in some features: on a task's rows, its pool's, and a teacher's."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from mtl.backend import tf
from mtl.core.labels import Pool
from mtl.core.objectives.one_label import balanced
from mtl.linear.models import Learner, Linear, Stack, fit_targets, fit_taught
from mtl.parts.linear_rows import LinearRows
from mtl.parts.part import Fit, FitContext, Fitter, Part, Trained

# Beside a task with few rows, each of the pool's other rows counts half, and all of them together
# at most twice its own.
POOLED_ROW, POOLED_ROWS = 0.5, 2


def for_each_class(margins: tf.Tensor) -> tf.Tensor:
    """Return a `Linear`'s margins as logits. Of two classes, the first has the logit zero."""
    missing = 1 if margins.shape[1] == 1 else 0
    return tf.pad(margins, np.array([[0, 0], [missing, 0]]))


class LinearModels(ABC):
    """The linear models on one kind of features, for the tasks that `rows` serves.

    A subclass's constructor calls this one, and then sets `rows` and `matrix`.
    """

    features_name: ClassVar[str]  # in the log
    learner: ClassVar[Learner]
    rows: LinearRows
    matrix: Any  # their features, dense or sparse

    def __init__(self, trained: Trained, context: FitContext) -> None:
        self.context = context
        self._fitted: dict[Hashable, Linear] = {}  # the tasks of a pool ask for the same models

    @classmethod
    def features_key(cls, trained: Trained) -> Hashable:
        """Return what the features depend on besides the rows. Equal keys share their models."""
        return None

    @abstractmethod
    def dev_features(self, task: str) -> Any:
        """Return the features of the task's dev rows."""

    @abstractmethod
    def priors(self, task: str, models: dict[str, Linear]) -> tuple[np.ndarray, float | None]:
        """Return `Fit.prior` and `Fit.network_prior` for these of the task's models."""

    @abstractmethod
    def part(self, model: Linear) -> Part:
        """Return the part that computes the features, and applies `model` to them."""

    def thinned(self, others: np.ndarray) -> np.ndarray:
        """Return those of the pool's other rows that are worth their time beside a few own ones."""
        return others

    def models(self, task: str, usable: np.ndarray) -> dict[str, Linear]:
        """Fit the task's models on the rows in the mask `usable`. The keys say whose rows."""
        rows = self.rows
        labelled = usable & rows.labelled
        own = labelled & (rows.owner == task)
        if self.has_few_rows(task):
            models = {"its own": self.of_few_rows(type(self).learner, own)}
        else:
            models = {"its own": self._fit(task, own, rows.targets(task))}
        if len(rows.pool(task).maps) > 1:
            models["its pool's"] = self._of_pool(task, labelled)
        whole = rows.whole_pool(task)
        if any(self.context.tasks[member].teacher_weight for member in whole.maps):
            models["the teacher's"] = self._taught(task, whole, usable).fetched(whole.maps[task])
        return models

    def has_few_rows(self, task: str) -> bool:
        """Return whether the rows were gathered for this task, as for one with few rows."""
        return self.rows.few_rows and task == self.rows.task

    def fit_with(self, learner: Learner, task: str, at: Any, targets: np.ndarray) -> Linear:
        """Fit a model of the task's classes on the rows `at`. `targets` has every row's."""
        spec = self.context.tasks[task]
        return fit_targets(learner, spec, self.matrix[at], targets[at], self.rows.weights[at])

    def _fit(self, task: str, at: np.ndarray, targets: np.ndarray) -> Linear:
        key = at.tobytes(), targets[at].tobytes()
        if key not in self._fitted:
            self._fitted[key] = self.fit_with(type(self).learner, task, at, targets)
        return self._fitted[key]

    def evenly(self, learner: Learner) -> Learner:
        """Return the learner for a task with few rows, which weighs all classes alike.

        Even classes teach it most. The mix's bias then restores the weights that were asked for.
        """
        if not self.context.settings.calibrate:
            return learner

        def evened(matrix: Any, labels: np.ndarray, classes: int, weights: np.ndarray) -> Linear:
            return learner(matrix, labels, classes, balanced(labels, weights))

        return evened

    def of_few_rows(self, learner: Learner, at: np.ndarray) -> Linear:
        """Fit a model on own rows of the task with few. Other tasks' margins are features too."""
        task = self.rows.task
        targets = self.rows.targets(task)
        if self._stack is None:
            return self.fit_with(self.evenly(learner), task, at, targets)
        wider = self._stack.widened(self.matrix[at])
        spec, weights = self.context.tasks[task], self.rows.weights[at]
        model = fit_targets(self.evenly(learner), spec, wider, targets[at], weights)
        return self._stack.narrowed(model)

    @cached_property
    def _stack(self) -> Stack | None:
        rows = self.rows
        models = []
        for source in self.context.tasks:
            at = rows.foreign & (rows.owner == source)
            if at.any():
                models.append(self._fit(source, at, rows.targets(source)))
        return Stack.of(models, self.matrix[rows.own]) if models else None

    def _of_pool(self, task: str, usable: np.ndarray) -> Linear:
        """Fit on the task's rows, and on the pool's other rows that tell of one of its labels."""
        rows, objective = self.rows, self.context.tasks[task].objective
        pool = rows.pool(task)
        if pool.is_whole and not self.has_few_rows(task):
            targets = rows.pooled_targets(pool)
            common = self._fit(task, usable & objective.is_known(targets), targets)
            return common.fetched(pool.maps[task])
        targets = rows.targets(task, pool)
        at = usable & objective.is_known(targets)
        if self.has_few_rows(task):
            return self._of_pool_beside_few(at, targets)
        return self._fit(task, at, targets)

    def _of_pool_beside_few(self, at: np.ndarray, targets: np.ndarray) -> Linear:
        rows, spec = self.rows, self.context.tasks[self.rows.task]

        def evened(side: np.ndarray) -> np.ndarray:
            if self.context.settings.calibrate:
                return spec.objective.evened(targets[side], rows.weights[side])
            return rows.weights[side]

        chosen = np.flatnonzero(at & (rows.owner == rows.task))
        weights = evened(chosen)
        others = self.thinned(np.flatnonzero(at & rows.foreign))
        if len(others):
            factor = min(POOLED_ROW, POOLED_ROWS * len(chosen) / len(others))
            weights = np.concatenate([weights, factor * evened(others)])
            chosen = np.concatenate([chosen, others])
        learner = self.evenly(type(self).learner)
        return fit_targets(learner, spec, self.matrix[chosen], targets[chosen], weights)

    def _taught(self, task: str, pool: Pool, usable: np.ndarray) -> Linear:
        key = (usable.tobytes(), *pool.maps)
        if key not in self._fitted:
            inside = np.isin(self.rows.owner, list(pool.maps))
            at = inside & usable
            prob = self.rows.taught(pool)[usable[inside]]
            columns = self.context.tasks[task].objective.margin_columns(prob)
            self._fitted[key] = fit_taught(self.matrix[at], columns, self.rows.weights[at])
        return self._fitted[key]


class LinearFitter(Fitter):
    """Makes `LinearModels` of one kind, once for all the tasks that they serve."""

    def __init__(self, kind: type[LinearModels], context: FitContext) -> None:
        self._kind = kind
        self._context = context
        self._made: dict[Hashable, LinearModels] = {}

    def _models_for(self, trained: Trained) -> LinearModels:
        key = trained.sharing, self._kind.features_key(trained)
        if (trained.task.name, key) not in self._made:
            made = self._kind(trained, self._context)
            for task in made.rows.served:
                self._made.setdefault((task, key), made)
        return self._made[trained.task.name, key]

    def fit(self, trained: Trained, *, with_dev: bool) -> Fit:
        task = trained.task.name
        source = self._models_for(trained)
        usable = np.ones(len(source.rows.dev), bool) if with_dev else ~source.rows.dev
        models = source.models(task, usable)
        prior, network_prior = source.priors(task, models)
        return Fit(
            names=[f"{whose} {source.features_name}" for whose in models],
            prior=prior,
            network_prior=network_prior,
            dev_logits=lambda: _margins(models, source.dev_features(task)),
            part=lambda shares: source.part(Linear.added(list(models.values()), shares)),
        )

    def answer_fold(self, trained: Trained, usable: np.ndarray, asked: np.ndarray) -> np.ndarray:
        source = self._models_for(trained)
        # Only a task with few rows has folds, and its training rows come first.
        others = len(source.rows.rows) - len(usable)
        models = source.models(trained.task.name, np.append(usable, np.ones(others, bool)))
        return _margins(models, source.matrix[np.flatnonzero(asked)]).astype(np.float32)


def _margins(models: dict[str, Linear], features: Any) -> np.ndarray:
    return np.stack([model.margins(features) for model in models.values()], 2)
