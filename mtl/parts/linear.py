"""Fitting a part that is linear in some features: on own rows, a pool's, and a teacher's."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from mtl.backend import tf
from mtl.core.labels import Pool
from mtl.data.records.store import Records
from mtl.linear.models import (
    Learner,
    Linear,
    Stack,
    fit_amounts,
    fit_targets,
    fit_taught,
    with_even_classes,
)
from mtl.parts.linear_rows import LinearRows
from mtl.parts.part import Fit, FitContext, Fitter, Part, Trained

# Beside a task with few rows, each of the pool's other rows counts half, and all of them together
# at most twice its own.
POOLED_ROW, POOLED_ROWS = 0.5, 2
FIELDS_SHARE = 0.5  # the prior of all the fields' models, for each unit of the whole text's


def for_each_class(margins: tf.Tensor) -> tf.Tensor:
    """Return a `Linear`'s margins as logits. Of two classes, the first has the logit zero."""
    missing = 1 if margins.shape[1] == 1 else 0
    return tf.pad(margins, np.array([[0, 0], [missing, 0]]))


class LinearModels(ABC):
    """The linear models on one kind of features, for the outputs that `rows` serves.

    A subclass's constructor calls this one, and then sets `rows` and `matrix`.
    """

    features_name: ClassVar[str]  # in the log
    learner: ClassVar[Learner]
    rows: LinearRows
    matrix: Any  # their features, dense or sparse

    def __init__(self, trained: Trained, context: FitContext, field: int | None) -> None:
        """With a `field`, the context's records give only that as the text."""
        self.context = context
        self.field = field
        self._fitted: dict[Hashable, Linear] = {}  # the outputs of a pool ask for the same models

    @classmethod
    def features_key(cls, trained: Trained) -> Hashable:
        """Return what the features depend on besides the rows. Equal keys share their models."""
        return None

    @classmethod
    def fields(cls, records: Records, task: str) -> list[int]:
        """Return those of the task's fields that get models of their own."""
        return []

    @abstractmethod
    def dev_features(self, task: str) -> Any:
        """Return the features of the task's dev rows."""

    @abstractmethod
    def priors(self, output: str, models: dict[str, Linear]) -> tuple[np.ndarray, float | None]:
        """Return `Fit.prior` and `Fit.network_prior` for these of the output's models."""

    @abstractmethod
    def part(self, model: Linear) -> Part:
        """Return the part that computes the features, and applies `model` to them."""

    def thinned(self, others: np.ndarray) -> np.ndarray:
        """Return those of the pool's other rows that are worth their time beside a few own ones."""
        return others

    def models(self, output: str, usable: np.ndarray) -> dict[str, Linear]:
        """Fit the output's models on the rows in the mask `usable`. The keys say whose rows."""
        rows = self.rows
        labelled = usable & rows.labelled
        own = labelled & (rows.owner == output)
        if self.has_few_rows(output):
            models = {"its own": self.of_few_rows(type(self).learner, own)}
        else:
            models = {"its own": self._fit(output, own, rows.targets(output))}
        spec, targets = self.context.outputs[output], rows.targets(output)
        if spec.objective.has_order:
            in_order = fit_amounts(spec, self.matrix[own], targets[own], rows.weights[own])
            models["a regression on its"] = in_order
        if len(rows.pool(output).maps) > 1:
            models["its pool's"] = self._of_pool(output, labelled)
        whole = rows.whole_pool(output)
        if any(self.context.outputs[member].teacher_weight for member in whole.maps):
            models["the teacher's"] = self._taught(output, whole, usable).fetched(
                whole.maps[output]
            )
        return models

    def has_few_rows(self, output: str) -> bool:
        """Return whether the rows were gathered for this output, as for one with few rows."""
        return self.rows.few_rows and output == self.rows.output

    def fit_with(self, learner: Learner, output: str, at: Any, targets: np.ndarray) -> Linear:
        """Fit a model of the output's classes on the rows `at`. `targets` has every row's."""
        spec = self.context.outputs[output]
        return fit_targets(learner, spec, self.matrix[at], targets[at], self.rows.weights[at])

    def _fit(self, output: str, at: np.ndarray, targets: np.ndarray) -> Linear:
        key = at.tobytes(), targets[at].tobytes()
        if key not in self._fitted:
            self._fitted[key] = self.fit_with(type(self).learner, output, at, targets)
        return self._fitted[key]

    def evenly(self, learner: Learner) -> Learner:
        """Return the learner for an output with few rows, which weighs all classes alike.

        Even classes teach it most. The mix's bias then restores the weights that were asked for.
        """
        if not self.context.settings.calibrate:
            return learner
        return with_even_classes(learner)

    def of_few_rows(self, learner: Learner, at: np.ndarray) -> Linear:
        """Fit a model on own rows of the task with few. Other tasks' margins are features too."""
        output = self.rows.output
        targets = self.rows.targets(output)
        if self._stack is None:
            return self.fit_with(self.evenly(learner), output, at, targets)
        wider = self._stack.widened(self.matrix[at])
        spec, weights = self.context.outputs[output], self.rows.weights[at]
        model = fit_targets(self.evenly(learner), spec, wider, targets[at], weights)
        return self._stack.narrowed(model)

    @cached_property
    def _stack(self) -> Stack | None:
        rows = self.rows
        models = []
        for source in self.context.outputs:
            at = rows.foreign & (rows.owner == source)
            if at.any():
                models.append(self._fit(source, at, rows.targets(source)))
        return Stack.of(models, self.matrix[rows.own]) if models else None

    def _of_pool(self, output: str, usable: np.ndarray) -> Linear:
        """Fit on the output's rows, and on the pool's other rows that tell of one of its labels."""
        rows, objective = self.rows, self.context.outputs[output].objective
        pool = rows.pool(output)
        if pool.is_whole and not self.has_few_rows(output):
            targets = rows.pooled_targets(pool)
            common = self._fit(output, usable & objective.is_known(targets), targets)
            return common.fetched(pool.maps[output])
        targets = rows.targets(output, pool)
        at = usable & objective.is_known(targets)
        if self.has_few_rows(output):
            return self._of_pool_beside_few(at, targets)
        return self._fit(output, at, targets)

    def _of_pool_beside_few(self, at: np.ndarray, targets: np.ndarray) -> Linear:
        rows, spec = self.rows, self.context.outputs[self.rows.output]

        def evened(side: np.ndarray) -> np.ndarray:
            if self.context.settings.calibrate:
                return spec.objective.evened(targets[side], rows.weights[side])
            return rows.weights[side]

        chosen = np.flatnonzero(at & (rows.owner == rows.output))
        weights = evened(chosen)
        others = self.thinned(np.flatnonzero(at & rows.foreign))
        if len(others):
            factor = min(POOLED_ROW, POOLED_ROWS * len(chosen) / len(others))
            weights = np.concatenate([weights, factor * evened(others)])
            chosen = np.concatenate([chosen, others])
        learner = self.evenly(type(self).learner)
        return fit_targets(learner, spec, self.matrix[chosen], targets[chosen], weights)

    def _taught(self, output: str, pool: Pool, usable: np.ndarray) -> Linear:
        key = (usable.tobytes(), *pool.maps)
        if key not in self._fitted:
            inside = np.isin(self.rows.owner, list(pool.maps))
            usable = usable & self.rows.answered
            at = inside & usable
            prob = self.rows.taught(pool)[usable[inside]]
            columns = self.context.outputs[output].objective.taught_margins(prob)
            self._fitted[key] = fit_taught(self.matrix[at], columns, self.rows.weights[at])
        return self._fitted[key]


class LinearFitter(Fitter):
    """Makes `LinearModels` of one kind, once for all the outputs that they serve."""

    def __init__(self, kind: type[LinearModels], context: FitContext) -> None:
        self._kind = kind
        self._context = context
        self._made: dict[Hashable, LinearModels] = {}

    def _sources(self, trained: Trained) -> list[LinearModels]:
        """Return the models on the whole text, and then those on each field that has any."""
        fields = self._kind.fields(self._context.records, trained.output.task)
        alone = trained._replace(sharing=False)  # other tasks have other fields
        return [self.source(trained, None), *(self.source(alone, field) for field in fields)]

    def source(self, trained: Trained, field: int | None) -> LinearModels:
        """Return the output's models on one field, or with None on the whole text."""
        key = trained.sharing, field, self._kind.features_key(trained)
        if (trained.output.name, key) not in self._made:
            context = self._context
            if field is not None:
                context = replace(
                    context, records=context.records.of_field(field), earlier_ngrams=None
                )
            made = self._kind(trained, context, field)
            for output in made.rows.served:
                self._made.setdefault((output, key), made)
        return self._made[trained.output.name, key]

    def fit(self, trained: Trained, *, with_dev: bool) -> Fit:
        output = trained.output
        sources = self._sources(trained)
        fitted = [x.models(output.name, ~x.rows.dev | with_dev) for x in sources]
        prior, network_prior = sources[0].priors(output.name, fitted[0])
        names = [f"{whose} {self._kind.features_name}" for whose in fitted[0]]
        of_a_field = FIELDS_SHARE * prior.sum() / max(len(sources) - 1, 1)
        for source, models in zip(sources[1:], fitted[1:], strict=True):
            prior = np.append(prior, np.full(len(models), of_a_field / len(models)))
            names += [f"{whose} {source.features_name} of field {source.field}" for whose in models]

        def dev_logits() -> np.ndarray:
            features = [source.dev_features(output.task) for source in sources]
            return np.concatenate(list(map(_margins, fitted, features)), 2)

        def parts(shares: np.ndarray) -> list[Part]:
            by_source = np.split(shares, np.cumsum(list(map(len, fitted)))[:-1])
            return [
                replace(source.part(Linear.added(list(models.values()), own)), field=source.field)
                for source, models, own in zip(sources, fitted, by_source, strict=True)
                if source.field is None or own.any()
            ]

        return Fit(
            names=names,
            prior=prior,
            network_prior=network_prior,
            dev_logits=dev_logits,
            parts=parts,
        )

    def answer_fold(self, trained: Trained, usable: np.ndarray, asked: np.ndarray) -> np.ndarray:
        margins = []
        for source in self._sources(trained):
            # Only a task with few rows has folds, and its training rows come first.
            others = len(source.rows.rows) - len(usable)
            models = source.models(trained.output.name, np.append(usable, np.ones(others, bool)))
            margins.append(_margins(models, source.matrix[np.flatnonzero(asked)]))
        return np.concatenate(margins, 2).astype(np.float32)


def _margins(models: dict[str, Linear], features: Any) -> np.ndarray:
    return np.stack([model.margins(features) for model in models.values()], 2)
