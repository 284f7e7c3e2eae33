"""One optimizer step of one task, as a graph. Tasks with the same `StepConfig` share its trace."""

import itertools
import math
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from mtl.backend import tf
from mtl.core.module import Weights
from mtl.core.parameters import Layout, ParamGroup
from mtl.network import layers, losses
from mtl.network.architecture import POOL_ORDER, PRIVATE, SHARED, Architecture
from mtl.ops.convolution import Convolution, Packed, pack
from mtl.training import optimizers
from mtl.training.distributed import replicas
from mtl.training.optimizers import Variables

_TERMS = ("distillation", "adversarial", "discriminator_accuracy", "orthogonality", "l2")
STATISTICS = ("loss", "accuracy", *_TERMS, "gradient_norm", "diverged")


@dataclass(frozen=True)
class StepConfig:
    """All that shapes a step's graph."""

    shape: Architecture
    groups: tuple[ParamGroup, ...]  # with the discriminator, if there is one
    convolve: Convolution
    dropout: float
    word_dropout: float
    orthogonality: float
    l2: float
    teacher_weights: tuple[float, ...]  # for each output
    temperature: float
    clip_norm: float | None
    scale_loss: bool
    borrows_rows: bool  # its labelled rows are other tasks', so the discriminator skips them


class Rates(NamedTuple):
    """The learning rates, which groups name, and the weight of the adversarial loss."""

    learning: Any
    embedding: Any
    adversarial: Any
    backbone: Any
    discriminator: Any = 1e-3


class Counters(NamedTuple):
    """The whole numbers that a step is told."""

    seed: Any
    phase_step: Any
    task_step: Any
    task: Any  # its number in the phase
    vocabulary: Any  # its size
    replica: Any
    texts: Any  # over all replicas, as is the next
    labelled_rows: Any
    labelled_cells: Any  # the answers that those rows have, over all outputs


class Feed(NamedTuple):
    """A replica's share of a batch, and the numbers that change from step to step."""

    ids: tf.Tensor
    lengths: tf.Tensor
    vectors: tf.Tensor  # from a transformer's frozen layers, token after token
    places: tf.Tensor  # each text's number in the whole batch; -1 if it only fills an empty share
    # The next four have each output's values, one output after the other.
    labels: tf.Tensor
    row_weights: tf.Tensor  # 0 for unlabeled rows; over all replicas they add up to 1 on average
    answers: tf.Tensor  # the teacher's softened probabilities, row after row, weighted likewise
    order: tf.Tensor  # the pool's class for each of the output's
    sizes: tf.Tensor  # how many values each output has in `labels`, and then in `answers`
    counters: tf.Tensor  # Counters
    rates: tf.Tensor  # Rates
    words: tf.Tensor  # with several replicas: the whole batch's embedding rows, sorted
    room: tf.Tensor  # [1]: the most of those in any step of this call


FEED_SPEC = Feed(*[tf.TensorSpec([None], tf.int32)] * len(Feed._fields))._replace(
    vectors=tf.TensorSpec([None], tf.float32),
    labels=tf.TensorSpec([None], tf.float32),
    row_weights=tf.TensorSpec([None], tf.float32),
    answers=tf.TensorSpec([None], tf.float32),
    counters=tf.TensorSpec([len(Counters._fields)], tf.int32),
    rates=tf.TensorSpec([len(Rates._fields)], tf.float32),
)


def train_step(config: StepConfig, variables: Variables, feed: Feed) -> tf.Tensor:
    """Update the variables, and return STATISTICS. After a non-finite value, no weight changes."""
    at = Counters(*tf.unstack(feed.counters))
    rates = Rates(*tf.unstack(feed.rates))
    batch, read = _read(config, variables, feed, at)
    trained = [group for group in config.groups if not group.frozen]
    with tf.GradientTape() as tape:
        tape.watch([read[group.role] for group in trained])
        total, statistics, shared = _losses(config, variables, read, batch, feed, at)
    read = {group.role: read[group.role] for group in trained}
    scale = variables["loss_scale"].read_value()[0] if config.scale_loss else None
    gradients = {}
    for name, gradient in tape.gradient(total, read, scale).items():
        gradient = tf.convert_to_tensor(gradient)
        gradients[name] = gradient if scale is None else gradient / scale
    words, gradients = replicas.sum_gradients(
        trained, gradients, batch.words, feed.words, feed.room[0]
    )
    norm = tf.sqrt(2 * tf.add_n([tf.nn.l2_loss(gradients[g.role]) for g in trained if g.predicts]))
    loss_is_finite = tf.math.is_finite(tf.add_n(list(statistics.values())))
    finite = loss_is_finite & tf.math.is_finite(norm)

    def update() -> None:
        most = config.clip_norm
        factor = 1.0 if most is None else most / tf.maximum(norm, most)
        for group in trained:
            gradient = gradients[group.role] * factor if group.predicts else gradients[group.role]
            rate = getattr(rates, group.rate)
            steps = at.task_step if group.per_task else at.phase_step
            if group.by_rows:
                optimizers.apply_to_rows(group, variables, words, gradient, rate)
            else:
                optimizers.apply(group, variables, gradient, rate, steps)
        if shared is not None:
            rows = variables["memory"].shape[1]
            latest = tf.gather(shared, (tf.range(1, rows + 1) * tf.shape(shared)[0] - 1) // rows)
            optimizers.write_rows(variables["memory"], at.task[None], latest[None])

    tf.cond(finite, update, lambda: None)
    diverged = ~finite
    if scale is not None:
        # An overflow that a smaller scale can mend only costs this step.
        diverged &= ~loss_is_finite | (scale <= 1)
        optimizers.adapt_loss_scale(variables["loss_scale"], finite)
    statistics["gradient_norm"] = tf.where(finite, norm, 0.0)
    statistics["diverged"] = tf.cast(diverged, tf.float32)
    return tf.stack([statistics.get(name, 0.0) for name in STATISTICS])


def task_loss(config: StepConfig, variables: Variables, feed: Feed) -> tf.Tensor:
    """Return STATISTICS with only the loss that `train_step` would give, under the same dropout."""
    at = Counters(*tf.unstack(feed.counters))
    batch, read = _read(config, variables, feed, at)
    loss = _losses(config, variables, read, batch, feed, at)[1]["loss"]
    return tf.stack([loss if name == "loss" else 0.0 for name in STATISTICS])


def _noise(shape: tf.Tensor, at: Counters, stream: int) -> tf.Tensor:
    seed, step, replica = (tf.cast(x, tf.int64) for x in (at.seed, at.phase_step, at.replica))
    key = tf.stack([seed * 16 + stream, replica * 2**32 + step])
    return tf.random.stateless_uniform(shape, key, alg="philox")


def _read(
    config: StepConfig, variables: Variables, feed: Feed, at: Counters
) -> tuple[Packed, dict[str, tf.Tensor]]:
    # The integer bookkeeping stays on the host, and the device gets its results.
    with tf.device("CPU:0"):
        size = None if config.shape.encoder.pretrained else at.vocabulary
        hide = None
        if config.word_dropout and size is not None:
            hide = _noise(tf.shape(feed.ids), at, 0) < config.word_dropout
        batch = pack(feed.ids, feed.lengths, size, hide)
    read = {g.role: variables[g.role].read_value() for g in config.groups if not g.by_rows}
    tables = (group.role for group in config.groups if group.by_rows)
    return batch, read | {t: optimizers.read_rows(variables[t], batch.words) for t in tables}


def _named(layout: Layout, vector: tf.Tensor) -> dict[str, tf.Tensor]:
    pieces = tf.split(vector, [math.prod(weight.shape) for weight in layout])
    return {w.name: tf.reshape(piece, w.shape) for w, piece in zip(layout, pieces, strict=True)}


def _output_losses(
    config: StepConfig,
    weights: Weights,
    features: layers.Features,
    dropout: layers.Dropout,
    feed: Feed,
    at: Counters,
) -> tuple[tf.Tensor, dict[str, tf.Tensor]]:
    """Return the sum of the outputs' losses, and the terms to log. Those are means of outputs."""
    shape = config.shape
    count = len(shape.outputs)
    labels = tf.split(feed.labels, feed.sizes[:count], num=count)
    answers = tf.split(feed.answers, feed.sizes[count:], num=count)
    row_weights = tf.split(feed.row_weights, count)
    orders = tf.split(feed.order, [output.heads.classes for output in shape.outputs])
    totals = []
    terms: dict[str, tf.Tensor] = defaultdict(float)
    for number, (objective, heads) in enumerate(shape.outputs):
        own = shape.head_weights(number, weights) | {POOL_ORDER: orders[number]}
        logits = layers.classify(heads, own, features, dropout)
        targets = tf.reshape(labels[number], [tf.shape(logits)[0], -1])
        by_row, right = objective.graph_loss(logits, targets)
        loss = tf.reduce_sum(row_weights[number] * by_row)
        right = tf.reduce_sum(tf.cast(right, tf.float32) * tf.sign(row_weights[number]))
        terms["loss"] += loss / count
        terms["accuracy"] += right / tf.cast(at.labelled_cells, tf.float32)
        if config.teacher_weights[number]:
            distillation = objective.graph_distillation(logits, answers[number], config.temperature)
            terms["distillation"] += distillation / count
            loss += config.teacher_weights[number] * (distillation - loss)
        totals.append(loss)
    return tf.add_n(totals), terms


def _losses(
    config: StepConfig, variables: Variables, read: Weights, batch: Packed, feed: Feed, at: Counters
) -> tuple[tf.Tensor, dict[str, tf.Tensor], tf.Tensor | None]:
    """Return the loss to minimise, its terms, and the features that the discriminator read."""
    shape = config.shape
    streams = itertools.count(1)
    weights: dict[str, tf.Tensor] = {}
    for group in config.groups:
        value = read[group.role]
        if group.by_rows:
            weights[group.name] = value
        else:
            weights |= _named(group.layout, value)

    def dropout(x: tf.Tensor, share: float = config.dropout) -> tf.Tensor:
        if not share:
            return x
        kept = _noise(tf.shape(x), at, next(streams)) >= share
        return x * (tf.cast(kept, x.dtype) / (1 - share))

    on_vectors = partial(dropout, share=config.word_dropout)
    encoded = shape.encoder.with_weights(weights).encode_in_step(batch, feed.vectors, on_vectors)
    features = layers.cnn_features(shape.cnns.with_weights(weights), encoded, config.convolve)
    total, terms = _output_losses(config, weights, features, dropout, feed, at)
    sums = replicas.add_up(tf.stack(list(terms.values())))
    statistics = dict(zip(terms, tf.unstack(sums, len(terms)), strict=True))

    # The next two losses are no sums over rows, so each replica takes them over the whole batch.
    adversary = "discriminator" in read
    shared = None
    if adversary or config.orthogonality:
        whole = {
            name: replicas.whole_batch(own, feed.places, at.texts)
            for name, own in features.by_cnn.items()
        }
    if adversary:
        shared = whole[SHARED][:, : shape.cnns.judged]
        memory = variables["memory"].read_value()
        if config.borrows_rows:
            by_side = tf.reshape(shared, [shape.input.sides, -1, shared.shape[1]])
            shared = tf.reshape(by_side[:, at.labelled_rows :], [-1, shared.shape[1]])
        weight = Rates(*tf.unstack(feed.rates)).adversarial
        judged = losses.discriminate(weights, shared, at.task, memory, weight)
        statistics["adversarial"], statistics["discriminator_accuracy"] = judged
        total += statistics["adversarial"]
        if shape.cnns.bottleneck:
            total += weight * losses.discrepancy(shared, at.task, memory)
    if config.orthogonality:
        statistics["orthogonality"] = losses.orthogonality(whole[SHARED], whole[PRIVATE])
        total += config.orthogonality * statistics["orthogonality"]
    if config.l2:
        statistics["l2"] = losses.l2(weights, shape.layout())
        total += config.l2 * statistics["l2"] / replicas.count()
    return total, statistics, shared
