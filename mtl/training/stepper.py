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
from mtl.files import Arrays
from mtl.ops.kernels.fused import choose_convolution
from mtl.planning.phases import FINETUNE, REFIT, Network, Phase
from mtl.planning.tasks import TrainingOutput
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


def rate_factor(done: float, warmup: float, decay: str) -> float:
    """Return the share of the peak rate, when a share `done` of the phase has passed."""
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


class _OutputBatch(NamedTuple):
    """What a step's rows have for one output."""

    targets: np.ndarray
    row_weights: np.ndarray
    answers: np.ndarray  # the teacher's


class _WholeBatch(NamedTuple):
    """A step's rows for all replicas: the labelled ones, and after them any unlabeled ones."""

    rows: Rows
    labelled: int
    outputs: list[_OutputBatch]


def _end_to_end(arrays: Sequence[np.ndarray]) -> np.ndarray:
    return np.concatenate([array.ravel() for array in arrays], dtype=np.float32)


class Stepper:
    """Holds a phase's variables. `given` has the values of those that do not start afresh."""

    def __init__(
        self, config: Config, phase: Phase, records: Records, devices: Devices, given: Arrays
    ) -> None:
        self.config = config
        self.phase = phase
        self.records = records
        self.devices = devices
        with devices.strategy.scope():
            self.state = TrainState(phase, records, config.seed, given)
        # A transformer's vectors are large, and all of a call's batches are held at once.
        large = records.manifest.backbone and config.train.steps_per_call == "auto"
        self.steps_per_call = 1 if large else devices.steps_per_call
        self._batches: dict[tuple[Stage, str], Batches] = {}
        self._traced: dict[tuple[Callable[..., Any], str | None], Any] = {}

    def step_config(self, task: str) -> step.StepConfig:
        """Return what shapes the graph of this task's step."""
        model, train = self.config.model, self.config.train
        network = self.phase.networks[task]
        shape, groups = network.shape, network.groups
        if self.phase.discriminator:
            groups += (self.phase.discriminator,)
        return step.StepConfig(
            shape=shape,
            groups=groups,
            convolve=choose_convolution(
                float16=train.mixed_precision, core_ops=train.debug_numerics
            ),
            dropout=one_of(model.dropout, shape.input.kind),
            word_dropout=one_of(model.word_dropout, shape.input.kind),
            orthogonality=model.orthogonality if len(shape.cnns.names) == 2 else 0.0,
            l2=model.l2,
            teacher_weights=tuple(output.teacher_weight for output in network.task.outputs),
            temperature=self.config.distill.temperature,
            clip_norm=train.clip_norm,
            scale_loss=train.mixed_precision,
            borrows_rows=bool(network.task.stored.labels_from),
        )

    def take(self, stage: Stage, progress: Progress, done: float) -> StepRequest:
        """Return the stage's next step, which `progress` counts from now on."""
        request = StepRequest(
            task=self.phase.tasks.index(stage.task),
            bucket=stage.bucket,
            draw=progress.draws.get(stage.name, 0),
            task_step=progress.task_steps.get(stage.task, 0),
            phase_step=progress.phase_step,
            done=done,
        )
        progress.draws[stage.name] = request.draw + 1
        progress.task_steps[stage.task] = request.task_step + 1
        progress.phase_step += 1
        return request

    def feeds(self, request: StepRequest) -> tuple[list[step.Feed], int]:
        """Return a feed for each of this worker's replicas, and the whole batch's token count."""
        network = self.phase.networks[self.phase.tasks[request.task]]
        batch = self._whole_batch(network, request)
        words = np.zeros(0, np.int32)
        if self.devices.replicas > 1 and not network.shape.encoder.pretrained:
            ids, _ = batch.rows.packed()
            words = np.union1d(ids[ids < len(self.records.vocabulary)], np.int32(UNKNOWN))
        feeds = [
            self._feed(network, request, batch, replica, words)
            for replica in self.devices.local_replicas
        ]
        return feeds, int(batch.rows.lengths.sum())

    def _whole_batch(self, network: Network, request: StepRequest) -> _WholeBatch:
        task = network.task
        split = "train+dev" if self.phase.kind == REFIT else "train"
        rows = self._stream(Stage(task.name, request.bucket), split, task.batch_size)[request.draw]
        labelled = len(rows)
        for_adversary = 0.0
        if self.phase.discriminator:
            # A task without labels has no other rows of its own.
            own_only = bool(task.stored.labels_from)
            for_adversary = 1.0 if own_only else float(self.config.train.unlabeled_share)
        size = task.unlabeled_size(for_adversary)
        if size:
            extra = self._stream(Stage(task.name), "unlabeled", size)[request.task_step]
            rows = Rows.joined([rows, extra])
        rows = rows.windowed(network.shape.encoder.window)
        outputs = [self._of_output(x, rows.of_output(x.number), labelled) for x in task.outputs]
        return _WholeBatch(rows, labelled, outputs)

    def _of_output(self, output: TrainingOutput, rows: Rows, labelled: int) -> _OutputBatch:
        objective = output.objective
        row_weights = output.row_weights(rows) * objective.is_known(rows.labels) / labelled
        answers = np.zeros((len(rows), 0), np.float32)
        if output.teacher_weight:
            answers = output.answers(rows, self.config.distill.temperature)
            taught_rows = max(int(answers.any(1).sum()), 1)
            answers = objective.weighted_answers(answers, output.class_weights) / taught_rows
        return _OutputBatch(objective.step_targets(rows.labels), row_weights, answers)

    def _feed(
        self,
        network: Network,
        request: StepRequest,
        batch: _WholeBatch,
        replica: int,
        words: np.ndarray,
    ) -> step.Feed:
        sides = network.task.input.sides
        count = len(batch.rows)
        own = np.arange(replica, count, self.devices.replicas, dtype=np.int32)
        if len(own):
            share = batch.rows[own]
            outputs = [_OutputBatch(*(array[own] for array in each)) for each in batch.outputs]
            places = np.concatenate([own + side * count for side in range(sides)])
        else:  # the kernels need a row, so one stands in that counts for nothing
            share = batch.rows[:1]
            outputs = [_OutputBatch(*(0 * array[:1] for array in each)) for each in batch.outputs]
            places = np.full(sides, -1, np.int32)
        counters = step.Counters(
            seed=self.config.seed,
            phase_step=request.phase_step,
            task_step=request.task_step,
            task=request.task,
            vocabulary=len(self.records.vocabulary),
            replica=replica,
            texts=sides * count,
            labelled_rows=batch.labelled,
            labelled_cells=max(sum(np.count_nonzero(x.row_weights) for x in batch.outputs), 1),
        )
        targets, row_weights, answers = zip(*outputs, strict=True)
        tokens = network.feeder.tokens(share)
        return step.Feed(
            ids=tokens.ids,
            lengths=tokens.lengths,
            vectors=tokens.vectors.ravel(),
            places=places,
            labels=_end_to_end(targets),
            row_weights=_end_to_end(row_weights),
            answers=_end_to_end(answers),
            order=np.concatenate(list(map(network.pool_order, range(len(outputs))))),
            sizes=np.array([array.size for array in (*targets, *answers)], np.int32),
            counters=np.array(counters, np.int32),
            rates=self._rates(request.done),
            words=words,
            room=np.zeros(1, np.int32),
        )

    def _rates(self, done: float) -> np.ndarray:
        train = self.config.train
        factor = rate_factor(done, train.warmup, train.decay)
        if self.phase.kind in (FINETUNE, REFIT):
            factor *= FINETUNE_RATE
        # The discriminator has nothing to tell apart before the target has taken a step.
        shared = (done - self.phase.head_start) / (1 - self.phase.head_start)
        ramp = np.clip(shared / max(train.adversary_ramp, 1e-12), 0, 1)
        above = RATE_ABOVE_TUNING if self.phase.tunes_backbone else 1
        rates = step.Rates(
            learning=factor * above * train.learning_rate,
            embedding=factor * float(train.embedding_rate),
            adversarial=ramp * self.config.model.adversarial,
            backbone=factor * train.backbone_rate,
        )
        with np.errstate(over="ignore"):
            return np.array(rates, np.float32)

    def _stream(self, stage: Stage, split: str, size: int) -> Batches:
        if (stage, split) not in self._batches:
            found = Batches(self.records, stage.task, split, size, self.config.seed, stage.bucket)
            self._batches[stage, split] = found
        return self._batches[stage, split]

    def train(self, requests: Sequence[StepRequest]) -> list[dict[str, float]]:
        """Take these steps on every worker. Returns their statistics, up to one that diverged."""
        self.devices.tell(Message.TRAIN, np.ravel(requests))
        return self.run(step.train_step, requests)

    def loss(self, request: StepRequest) -> float:
        """Return the loss of this step's batch under the weights as they are now."""
        self.devices.tell(Message.LOSS, request)
        return self.run(step.task_loss, [request])[0]["loss"]

    def run(
        self, body: Callable[..., Any], requests: Sequence[StepRequest]
    ) -> list[dict[str, float]]:
        """Run `train_step` or `task_loss` on this worker, and return each request's statistics."""
        feeds, tokens = zip(*map(self.feeds, requests), strict=True)
        debug = self.config.train.debug_numerics
        if self.devices.replicas == 1 and (self.steps_per_call == 1 or debug):
            task = self.phase.tasks[requests[0].task]
            variables = self.state.of_task(task)
            feed = step.Feed(*map(tf.constant, feeds[0][0]))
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
