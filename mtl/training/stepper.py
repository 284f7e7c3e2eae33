"""Feeds a phase's compiled steps: the right batch, rates and variables for a task."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from mtl.backend import tf
from mtl.evaluation import softened
from mtl.model.convolution import convolve, convolve_in_float16
from mtl.model.fused import convolve_fused
from mtl.records.batches import Batches
from mtl.text.rows import Rows
from mtl.text.vocabulary import UNKNOWN
from mtl.training import replicas, step
from mtl.training.plan import FINETUNE, Phase, Plan
from mtl.training.progress import Progress
from mtl.training.schedules import Lesson
from mtl.training.state import State, has_adversary
from mtl.training.team import Message, Team
from mtl.training.updates import Variables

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

    def bound(variables: Variables, feed: step.Feed) -> tf.Tensor:
        return body(recipe, variables, feed)

    return tf.function(bound, autograph=False)


class Order(NamedTuple):
    """All that decides a step. With it, every worker can build its own share of the batch."""

    task: int  # its number in the phase
    bucket: int  # of lengths, or -1
    draw: int
    task_step: int
    phase_step: int
    done: float  # the share of the phase that has passed


class Stepper:
    def __init__(self, plan: Plan, phase: Phase, state: State, team: Team) -> None:
        self.plan, self.phase, self.team = plan, phase, team
        self.adversary = has_adversary(plan, phase)
        self._variables = {task: state.of_task(task) for task in phase.tasks}
        self._class_weights = {task: plan.class_weights(task) for task in phase.tasks}
        self._batches: dict[str, Batches] = {}
        self._traced: dict[tuple[Callable[..., Any], str | None], Any] = {}

    def recipe(self, task: str) -> step.Recipe:
        plan, config = self.plan, self.plan.config
        shape = plan.architecture(task, self.phase)
        mixed = config.train.mixed_precision
        core_ops = config.train.debug_numerics or self.team.on_gpu
        return step.Recipe(
            shape=shape,
            convolve=convolve_in_float16 if mixed else convolve if core_ops else convolve_fused,
            dropout=plan.by_kind("dropout", task),
            word_dropout=plan.by_kind("word_dropout", task),
            adversary=self.adversary,
            orthogonality=config.model.orthogonality * (len(shape.encoders) == 2),
            l2=config.model.l2,
            frozen=plan.frozen(self.phase),
            teacher_weight=config.distill.weight * plan.is_taught(task),
            temperature=config.distill.temperature,
            optimizer=config.train.optimizer,
            weight_decay=config.train.weight_decay,
            clip_norm=config.train.clip_norm,
            scale_loss=mixed,
        )

    def take(self, lesson: Lesson, progress: Progress, done: float) -> Order:
        """The lesson's next step, which `progress` counts from now on."""
        draw, task_step = (
            progress.draws.get(lesson.name, 0),
            progress.task_steps.get(lesson.task, 0),
        )
        progress.draws[lesson.name], progress.task_steps[lesson.task] = draw + 1, task_step + 1
        progress.phase_step += 1
        task, bucket = (
            self.phase.tasks.index(lesson.task),
            -1 if lesson.bucket is None else lesson.bucket,
        )
        return Order(task, bucket, draw, task_step, progress.phase_step - 1, done)

    def feeds(self, order: Order) -> tuple[list[step.Feed], int]:
        """A feed for each of this worker's replicas, and the whole batch's number of tokens."""
        config, train, task = self.plan.config, self.plan.config.train, self.phase.tasks[order.task]
        lesson, size = (
            Lesson(task, None if order.bucket < 0 else order.bucket),
            self.plan.batch_size(task),
        )
        rows = self._stream(lesson, "train", size)[order.draw]
        labelled = len(rows)
        row_weights = self._class_weights[task][rows.labels] / len(rows)
        if unlabeled := self.plan.unlabeled_size(task, self.adversary):
            extra = self._stream(Lesson(task), "unlabeled", unlabeled)
            rows = Rows.joined([rows, extra[order.task_step]])
            row_weights = np.concatenate([row_weights, np.zeros(len(rows) - len(row_weights), "f")])
        answers = np.zeros((len(rows), 0), np.float32)
        if self.plan.is_taught(task):
            answers = softened(self.plan.answers(task, rows), config.distill.temperature)
            answers *= self._class_weights[task] / max(int(answers.any(1).sum()), 1)

        factor = rate_factor(order.done, train.warmup, train.decay)
        factor *= FINETUNE_RATE if self.phase.name == FINETUNE else 1
        ramp = min(order.done / train.adversary_ramp, 1) if train.adversary_ramp else 1
        rates = [
            factor * train.learning_rate,
            factor * float(train.embedding_rate),
            ramp * config.model.adversarial,
        ]
        with np.errstate(over="ignore"):
            rate_array = np.array(rates, np.float32)
        pool = self.plan.pool_of(task, self.phase)
        pool_order, sides = np.array(pool[1] if pool else [], np.int32), rows.lengths.shape[1]

        words, vocabulary = np.zeros(0, np.int32), len(self.plan.records.vocabulary)
        if self.team.replicas > 1:
            ids = rows.packed()[0]
            words = np.union1d(ids[ids < vocabulary], np.int32(UNKNOWN))
        feeds = []
        step_of = config.seed, order.phase_step, order.task_step, order.task, vocabulary
        for replica in self.team.local_replicas:
            own = np.arange(replica, len(rows), self.team.replicas, dtype=np.int32)
            places = np.concatenate([own + side * len(rows) for side in range(sides)])
            share, weights, taught = rows[own], row_weights[own], answers[own]
            if not len(own):  # the kernels need a row, so one stands in that counts for nothing
                share, weights, places = rows[:1], np.zeros(1, "f"), np.full(sides, -1, np.int32)
                taught = 0 * answers[:1]
            at = np.array(step.Counters(*step_of, replica, sides * len(rows), labelled), np.int32)
            batch = *share.packed(), places, np.maximum(share.labels, 0), weights, taught.ravel()
            feeds.append(
                step.Feed(*batch, pool_order, at, rate_array, words, np.zeros(1, np.int32))
            )
        return feeds, int(rows.lengths.sum())

    def _stream(self, lesson: Lesson, split: str, size: int) -> Batches:
        key = f"{lesson.name} {split}"
        if key not in self._batches:
            seed = self.plan.config.seed
            self._batches[key] = Batches(
                self.plan.records, lesson.task, split, size, seed, lesson.bucket
            )
        return self._batches[key]

    def train(self, orders: Sequence[Order]) -> list[dict[str, float]]:
        """Each step's statistics, up to the first that diverged."""
        self.team.tell(Message.TRAIN, np.ravel(orders))
        return self.run(step.train_step, orders)

    def loss(self, order: Order) -> float:
        self.team.tell(Message.LOSS, order)
        return self.run(step.task_loss, [order])[0]["loss"]

    def run(self, body: Callable[..., Any], orders: Sequence[Order]) -> list[dict[str, float]]:
        feeds, tokens = zip(*map(self.feeds, orders), strict=True)
        debug = self.plan.config.train.debug_numerics
        if self.team.replicas == 1 and (self.team.steps_per_call == 1 or debug):
            task = self.phase.tasks[orders[0].task]
            variables, feed = self._variables[task], step.Feed(*map(tf.constant, feeds[0][0]))
            if (body, task) not in self._traced:
                function = _function(body, self.recipe(task), debug)
                self._traced[body, task] = function.get_concrete_function(variables, step.FEED_SPEC)
            results = [self._traced[body, task](variables, feed).numpy()]
        else:
            if (body, None) not in self._traced:
                steps = [
                    partial(body, self.recipe(t), self._variables[t]) for t in self.phase.tasks
                ]
                self._traced[body, None] = replicas.Burst(
                    self.team.strategy, steps, step.FEED_SPEC, len(step.STATISTICS)
                )
            room = np.array([max(len(shares[0].words) for shares in feeds)], np.int32)
            roomy = [[feed._replace(room=room) for feed in shares] for shares in feeds]
            results = self._traced[body, None]([order.task for order in orders], roomy)
        return [
            dict(zip(step.STATISTICS, result.tolist(), strict=True))
            | {"learning_rate": float(shares[0].rates[0]), "tokens": count}
            for result, shares, count in zip(results, feeds, tokens, strict=False)
        ]
