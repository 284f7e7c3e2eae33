"""Feeds a phase's compiled steps: the right batch, rates and variables for a task."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from mtl.backend import tf
from mtl.model.convolution import convolve
from mtl.model.fused import fastest
from mtl.records.batches import Batches
from mtl.text.rows import Rows
from mtl.training import step
from mtl.training.plan import FINETUNE, Phase, Plan
from mtl.training.progress import Progress
from mtl.training.schedules import Lesson
from mtl.training.state import State, has_adversary

FINETUNE_RATE = 0.3  # of the joint phase's


def rate_factor(done: float, warmup: float, decay: str) -> float:
    """The share of the peak rate, when a share `done` of the phase has passed."""
    if done < warmup:
        return done / warmup
    after = min((done - warmup) / (1 - warmup), 1)
    return {"linear": 1 - after, "cosine": (1 + math.cos(math.pi * after)) / 2, "none": 1}[decay]


@lru_cache(maxsize=16)
def _function(body: Callable[..., Any], recipe: step.Recipe, debug: bool) -> Any:
    """Variables are arguments, not captures, so that sixteen tasks need one trace."""

    def bound(variables: step.Variables, feed: step.Feed) -> tf.Tensor:
        return body(recipe, variables, feed)

    return tf.function(bound, autograph=False)


class Stepper:
    def __init__(self, plan: Plan, phase: Phase, state: State) -> None:
        self.plan, self.phase = plan, phase
        self.adversary = has_adversary(plan, phase)
        self._variables = {task: state.of_task(task) for task in phase.tasks}
        self._class_weights = {task: plan.class_weights(task) for task in phase.tasks}
        self._batches: dict[str, Batches] = {}
        self._traced: dict[tuple[Callable[..., Any], str], Any] = {}

    def recipe(self, task: str) -> step.Recipe:
        plan, config = self.plan, self.plan.config
        shape = plan.architecture(task, self.phase)
        return step.Recipe(
            shape=shape,
            convolve=convolve if config.train.debug_numerics else fastest(),
            dropout=plan.by_kind("dropout", task),
            word_dropout=plan.by_kind("word_dropout", task),
            adversary=self.adversary,
            orthogonality=config.model.orthogonality * (len(shape.encoders) == 2),
            l2=config.model.l2,
            frozen=config.vectors.frozen,
            optimizer=config.train.optimizer,
            weight_decay=config.train.weight_decay,
            clip_norm=config.train.clip_norm,
        )

    def feed(self, lesson: Lesson, progress: Progress, done: float) -> step.Feed:
        """The next step's input. `done` is the share of the phase that has passed."""
        config, train, task = self.plan.config, self.plan.config.train, lesson.task
        size, task_step = self.plan.batch_size(task), progress.task_steps.get(task, 0)
        rows = self._stream(lesson, "train", size)[progress.draws.get(lesson.name, 0)]
        row_weights = self._class_weights[task][rows.labels] / len(rows)
        if self.adversary and train.unlabeled_share and self.plan.tasks[task].rows("unlabeled"):
            extra = self._stream(Lesson(task), "unlabeled", math.ceil(size * train.unlabeled_share))
            rows = Rows.joined([rows, extra[task_step]])
            row_weights = np.concatenate([row_weights, np.zeros(len(rows) - len(row_weights), "f")])

        factor = rate_factor(done, train.warmup, train.decay)
        factor *= FINETUNE_RATE if self.phase.name == FINETUNE else 1
        ramp = min(done / train.adversary_ramp, 1) if train.adversary_ramp else 1
        rates = [
            factor * train.learning_rate,
            factor * train.embedding_rate,
            ramp * config.model.adversarial,
        ]
        counters = [config.seed, progress.phase_step, task_step, self.phase.tasks.index(task)]
        pool = self.plan.pool_of(task, self.phase)
        ids, lengths = rows.packed()
        with np.errstate(over="ignore"):
            return step.Feed(
                ids,
                lengths,
                np.maximum(rows.labels, 0),
                row_weights,
                np.array(pool[1] if pool else [], np.int32),
                np.array(counters, np.int32),
                np.array(rates, np.float32),
            )

    def _stream(self, lesson: Lesson, split: str, size: int) -> Batches:
        key = f"{lesson.name} {split}"
        if key not in self._batches:
            seed = self.plan.config.seed
            self._batches[key] = Batches(
                self.plan.records, lesson.task, split, size, seed, lesson.bucket
            )
        return self._batches[key]

    def train(self, task: str, feed: step.Feed) -> dict[str, float]:
        return dict(
            zip(step.STATISTICS, self._run(step.train_step, task, feed).tolist(), strict=True)
        )

    def loss(self, task: str, feed: step.Feed) -> float:
        return float(self._run(step.task_loss, task, feed))

    def _run(self, body: Callable[..., Any], task: str, feed: step.Feed) -> np.ndarray:
        variables = self._variables[task]
        if (body, task) not in self._traced:
            function = _function(body, self.recipe(task), self.plan.config.train.debug_numerics)
            self._traced[body, task] = function.get_concrete_function(variables, step.FEED_SPEC)
        return self._traced[body, task](variables, step.Feed(*map(tf.constant, feed))).numpy()
