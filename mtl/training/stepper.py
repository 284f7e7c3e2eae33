"""Feeds a phase's compiled steps: the right batch, rates and variables for a task."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from mtl.backend import tf
from mtl.config.schema import Config, one_of
from mtl.data.records.batches import Batches
from mtl.data.records.store import Records
from mtl.encoders.token_vectors import Encoded
from mtl.files import Arrays
from mtl.ops.kernels.fused import choose_convolution
from mtl.planning.phases import FINETUNE, REFIT, Phase
from mtl.text.rows import Rows
from mtl.text.vocabulary import UNKNOWN
from mtl.training import step
from mtl.training.distributed import replicas
from mtl.training.distributed.devices import Devices, Message
from mtl.training.optimizers import Variables
from mtl.training.progress import Progress
from mtl.training.schedules import Stage
from mtl.training.state import TrainState

FINETUNE_RATE = 0.3  # of the joint phase's
RATE_ABOVE_TUNING = 0.1  # of encoders and heads, so that it is the backbone that adapts
_NONE = np.zeros(0, np.float32)


def rate_factor(done: float, warmup: float, decay: str) -> float:
    """The share of the peak rate, when a share `done` of the phase has passed."""
    if done < warmup:
        return done / warmup
    after = min((done - warmup) / (1 - warmup), 1)
    return {"linear": 1 - after, "cosine": (1 + math.cos(math.pi * after)) / 2, "none": 1}[decay]


@lru_cache(maxsize=16)
def _function(body: Callable[..., Any], config: step.StepConfig, debug: bool) -> Any:
    """Variables are arguments, not captures, so that sixteen tasks need one trace."""

    def bound(variables: Variables, feed: step.Feed) -> tf.Tensor:
        return body(config, variables, feed)

    return tf.function(bound, autograph=False)


class StepRequest(NamedTuple):
    """All that decides a step. With it, every worker can build its own share of the batch."""

    task: int  # its number in the phase
    bucket: int  # of lengths, or -1
    draw: int
    task_step: int
    phase_step: int
    done: float  # the share of the phase that has passed


class Stepper:
    """It holds the phase's variables. `given` has the values of those that do not start afresh."""

    def __init__(
        self, config: Config, phase: Phase, records: Records, devices: Devices, given: Arrays
    ) -> None:
        self.config, self.phase, self.records, self.devices = config, phase, records, devices
        with devices.strategy.scope():
            self.state = TrainState(phase, records, config.seed, given)
        # A transformer's vectors are large, and all of a call's batches are held at once.
        large = records.manifest.backbone and config.train.steps_per_call == "auto"
        self.steps_per_call = 1 if large else devices.steps_per_call
        self._batches: dict[tuple[Stage, str], Batches] = {}
        self._traced: dict[tuple[Callable[..., Any], str | None], Any] = {}

    def step_config(self, task: str) -> step.StepConfig:
        model, train, network = self.config.model, self.config.train, self.phase.networks[task]
        shape, mixed = network.shape, train.mixed_precision
        return step.StepConfig(
            shape=shape,
            groups=(*network.groups, *filter(None, [self.phase.discriminator])),
            convolve=choose_convolution(float16=mixed, core_ops=train.debug_numerics),
            dropout=one_of(model.dropout, shape.input.kind),
            word_dropout=one_of(model.word_dropout, shape.input.kind),
            orthogonality=model.orthogonality if len(shape.encoders) == 2 else 0.0,
            l2=model.l2,
            teacher_weight=network.task.teacher_weight,
            temperature=self.config.distill.temperature,
            clip_norm=train.clip_norm,
            scale_loss=mixed,
            borrows_rows=bool(network.task.stored.labels_from),
        )

    def take(self, stage: Stage, progress: Progress, done: float) -> StepRequest:
        """The stage's next step, which `progress` counts from now on."""
        draw, task_step = progress.draws.get(stage.name, 0), progress.task_steps.get(stage.task, 0)
        progress.draws[stage.name], progress.task_steps[stage.task] = draw + 1, task_step + 1
        progress.phase_step += 1
        task = self.phase.tasks.index(stage.task)
        return StepRequest(task, stage.bucket, draw, task_step, progress.phase_step - 1, done)

    def feeds(self, request: StepRequest) -> tuple[list[step.Feed], int]:
        """A feed for each of this worker's replicas, and the whole batch's number of tokens."""
        config, network = self.config, self.phase.networks[self.phase.tasks[request.task]]
        task, count = network.task, self.devices.replicas
        stage = Stage(task.name, request.bucket)
        split = "train+dev" if self.phase.name == REFIT else "train"
        rows = self._stream(stage, split, task.batch_size)[request.draw]
        labelled = len(rows)
        row_weights = task.row_weights(rows) * task.objective.is_known(rows.labels) / labelled
        for_adversary = float(config.train.unlabeled_share) if self.phase.discriminator else 0
        if self.phase.discriminator and task.stored.labels_from:
            for_adversary = 1  # they are the only rows of its own
        if size := task.unlabeled_size(for_adversary):
            extra = self._stream(Stage(task.name), "unlabeled", size)[request.task_step]
            rows, row_weights = Rows.joined([rows, extra]), np.pad(row_weights, (0, len(extra)))
        rows = rows.windowed(network.shape.window)
        answers = np.zeros((len(rows), 0), np.float32)
        if task.teacher_weight:
            answers = task.answers(rows, config.distill.temperature)
            taught_rows = max(int(answers.any(1).sum()), 1)
            answers = task.objective.weighted_answers(answers, task.class_weights) / taught_rows

        words, vocabulary = np.zeros(0, np.int32), len(self.records.vocabulary)
        if count > 1 and not network.encode:
            ids = rows.packed()[0]
            words = np.union1d(ids[ids < vocabulary], np.int32(UNKNOWN))
        feeds, sides, rates = [], task.input.sides, self._rates(request.done)
        step_of = config.seed, request.phase_step, request.task_step, request.task, vocabulary
        for replica in self.devices.local_replicas:
            own = np.arange(replica, len(rows), count, dtype=np.int32)
            places = np.concatenate([own + side * len(rows) for side in range(sides)])
            share, weights, taught = rows[own], row_weights[own], answers[own]
            if not len(own):  # the kernels need a row, so one stands in that counts for nothing
                share, weights, places = rows[:1], np.zeros(1, "f"), np.full(sides, -1, np.int32)
                taught = 0 * answers[:1]
            at = np.array(step.Counters(*step_of, replica, sides * len(rows), labelled), np.int32)
            texts = network.encode(share) if network.encode else Encoded(*share.packed(), _NONE)
            batch = texts.ids, texts.lengths, texts.vectors.ravel(), places
            labels = share.labels.clip(0).ravel().astype(np.int32)
            targets = labels, weights, taught.ravel(), network.pool_order
            feeds.append(step.Feed(*batch, *targets, at, rates, words, np.zeros(1, "i")))
        return feeds, int(rows.lengths.sum())

    def _rates(self, done: float) -> np.ndarray:
        train = self.config.train
        factor = rate_factor(done, train.warmup, train.decay)
        factor *= FINETUNE_RATE if self.phase.name in (FINETUNE, REFIT) else 1
        # The discriminator has nothing to tell apart before the target has taken a step.
        shared = (done - self.phase.head_start) / (1 - self.phase.head_start)
        ramp = np.clip(shared / max(train.adversary_ramp, 1e-12), 0, 1)
        above = RATE_ABOVE_TUNING if self.phase.tunes_backbone else 1
        peaks = factor * above * train.learning_rate, factor * float(train.embedding_rate)
        adversarial = ramp * self.config.model.adversarial
        with np.errstate(over="ignore"):
            return np.array(step.Rates(*peaks, adversarial, factor * train.backbone_rate), "f")

    def _stream(self, stage: Stage, split: str, size: int) -> Batches:
        if (stage, split) not in self._batches:
            found = Batches(self.records, stage.task, split, size, self.config.seed, stage.bucket)
            self._batches[stage, split] = found
        return self._batches[stage, split]

    def train(self, requests: Sequence[StepRequest]) -> list[dict[str, float]]:
        """Each step's statistics, up to the first that diverged."""
        self.devices.tell(Message.TRAIN, np.ravel(requests))
        return self.run(step.train_step, requests)

    def loss(self, request: StepRequest) -> float:
        self.devices.tell(Message.LOSS, request)
        return self.run(step.task_loss, [request])[0]["loss"]

    def run(
        self, body: Callable[..., Any], requests: Sequence[StepRequest]
    ) -> list[dict[str, float]]:
        feeds, tokens = zip(*map(self.feeds, requests), strict=True)
        debug = self.config.train.debug_numerics
        if self.devices.replicas == 1 and (self.steps_per_call == 1 or debug):
            task = self.phase.tasks[requests[0].task]
            variables, feed = self.state.of_task(task), step.Feed(*map(tf.constant, feeds[0][0]))
            if (body, task) not in self._traced:
                function = _function(body, self.step_config(task), debug)
                self._traced[body, task] = function.get_concrete_function(variables, step.FEED_SPEC)
            results = [self._traced[body, task](variables, feed).numpy()]
        else:
            if (body, None) not in self._traced:
                tasks = self.phase.tasks
                steps = [partial(body, self.step_config(t), self.state.of_task(t)) for t in tasks]
                self._traced[body, None] = replicas.Burst(
                    self.devices.strategy, steps, step.FEED_SPEC, len(step.STATISTICS)
                )
            room = np.array([max(len(shares[0].words) for shares in feeds)], np.int32)
            roomy = [[feed._replace(room=room) for feed in shares] for shares in feeds]
            results = self._traced[body, None]([request.task for request in requests], roomy)
        return [
            dict(zip(step.STATISTICS, result.tolist(), strict=True))
            | {"learning_rate": float(shares[0].rates[0]), "tokens": count}
            for result, shares, count in zip(results, feeds, tokens, strict=False)
        ]
