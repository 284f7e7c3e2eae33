"""Whether a large task helps the target, told from a sample before all of it is encoded."""

import logging
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mtl.console import OnStep
from mtl.core.intervals import is_gain
from mtl.core.task import Input, TaskSpec
from mtl.data.folds import Folds
from mtl.data.holding_out import TRIAL_ROWS, on_a_sample
from mtl.data.records.draft import Draft, WordedDraft
from mtl.encoders.feeders import feeder_for
from mtl.encoders.transformer import Transformer
from mtl.linear.models import Linear, Stack, fit_logistic, fit_targets
from mtl.network.architecture import Trunk
from mtl.network.batch import over_rows
from mtl.parts.sentence import sentence_features
from mtl.text.rows import Rows

log = logging.getLogger(__name__)
FOLDS = 4
STANDARD_ERRORS = 1.645  # one-sided, at 95%. A task that fails still gives its sample.


class _Sample(NamedTuple):
    """The rows of a task's sample that answer one of its outputs."""

    spec: TaskSpec
    rows: Rows
    features: np.ndarray

    def fit(self, features: np.ndarray, at: np.ndarray | slice = slice(None)) -> Linear:
        """Return a model of the rows `at`. `features` has a row for each of the sample's."""
        rows = self.rows[at]
        return fit_targets(fit_logistic, self.spec, features[at], rows.labels, rows.weights)

    def losses(self, features: np.ndarray) -> np.ndarray:
        """Return each row's loss under a model of these features that has not seen its fold."""
        objective, truth = self.spec.objective, self.rows.labels
        folds = Folds.deal(self.rows, objective, FOLDS)
        margins = folds.answer(
            lambda usable, asked: self.fit(features, usable).margins(features[asked])
        )
        tuned = objective.tuned(objective.link(margins), truth)
        return tuned.losses(tuned.link(margins), truth)


def helpful_tasks(
    draft: Draft, target: str, transformer: Transformer, on_step: OnStep | None
) -> list[str]:
    """Return those of the tasks on trial whose samples help the target.

    A sample helps if the margins of its linear model, as further features, lower the loss of the
    target's.
    """
    tried = list(draft.corpus.on_trial)
    samples = _samples(draft, [target, *tried], transformer, on_step)
    own = samples[target]
    groups = np.concatenate([sample.rows.groups for sample in own])
    alone = np.concatenate([sample.losses(sample.features) for sample in own])
    helpful = []
    for task in tried:
        models = [sample.fit(sample.features) for sample in samples[task]]
        helped = [x.losses(Stack.of(models, x.features).widened(x.features)) for x in own]
        gains = alone - np.concatenate(helped)
        if is_gain(gains, groups, STANDARD_ERRORS):
            helpful.append(task)
            log.info("%s: its sample helps %s, so more of its rows are used.", task, target)
    return helpful


def on_failed_trials(draft: Draft, target: str) -> list[str]:
    """Return a warning for each task that is left with its sample, once the trial is over."""
    tasks, reason = draft.corpus.tasks, f"those do not clearly help {target}"
    return [
        on_a_sample(tasks[name], draft.tasks[name].rows("train"), rows, reason)
        for name, rows in draft.corpus.on_trial.items()
    ]


def _samples(
    draft: Draft, tasks: list[str], transformer: Transformer, on_step: OnStep | None
) -> dict[str, list[_Sample]]:
    """Return for each task the first training rows of each of its outputs, with their features."""
    source = WordedDraft(draft, [])
    rows = {}
    for task in tasks:
        pieces = transformer.tokenizer().rows(draft.texts(task, "train", TRIAL_ROWS))
        rows[task] = replace(source.rows(task, "train", TRIAL_ROWS), pieces=pieces)
    feeder = feeder_for(transformer, stored=True)
    feeder.fill(rows.values, on_step)

    samples: dict[str, list[_Sample]] = {}
    for task, all_rows in rows.items():
        trunk = Trunk(Input(draft.tasks[task].pair), transformer, None)
        features = over_rows(sentence_features, trunk, feeder, all_rows)
        samples[task] = []
        for name, info in draft.tasks[task].each_output(task).items():
            spec, own = info.spec(name), all_rows.of_output(info.number)
            known = spec.objective.is_known(own.labels)
            if not info.members and known.any():
                samples[task].append(_Sample(spec, own[known], features[known]))
    return samples
