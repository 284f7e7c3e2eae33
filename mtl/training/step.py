"""One optimizer step of one task, as a graph. Tasks with the same `Recipe` share its trace."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from mtl.backend import tf
from mtl.model import losses, network
from mtl.model.architecture import Architecture, Shapes, discriminator_shapes
from mtl.model.convolution import Convolution, Packed, pack

STATISTICS = (
    "loss",
    "accuracy",
    "adversarial",
    "discriminator_accuracy",
    "orthogonality",
    "l2",
    "gradient_norm",
)
NOT_FINITE = "the loss or the gradient"
Variables = Mapping[str, tf.Variable]
_DISCRIMINATOR_RATE = 1e-3


@dataclass(frozen=True)
class Recipe:
    shape: Architecture
    convolve: Convolution
    dropout: float
    word_dropout: float
    adversary: bool
    orthogonality: float
    l2: float
    frozen: bool
    optimizer: str
    weight_decay: float
    clip_norm: float | None


class Feed(NamedTuple):
    """A batch, and the numbers that change from step to step."""

    ids: tf.Tensor
    lengths: tf.Tensor
    labels: tf.Tensor  # unlabeled rows come last, and have weight 0
    row_weights: tf.Tensor  # they add up to 1 on average
    order: tf.Tensor  # the pool's class for each of the task's
    counters: tf.Tensor  # int32: seed, step of the phase, step of the task, the task's number
    rates: tf.Tensor  # float32: learning rate, embedding rate, adversarial weight


FEED_SPEC = Feed(
    ids=tf.TensorSpec([None], tf.int32),
    lengths=tf.TensorSpec([None], tf.int32),
    labels=tf.TensorSpec([None], tf.int32),
    row_weights=tf.TensorSpec([None], tf.float32),
    order=tf.TensorSpec([None], tf.int32),
    counters=tf.TensorSpec([4], tf.int32),
    rates=tf.TensorSpec([3], tf.float32),
)


def train_step(recipe: Recipe, variables: Variables, feed: Feed) -> tf.Tensor:
    """Returns STATISTICS. A non-finite loss or gradient raises before anything has changed."""
    batch, read = _read(recipe, variables, feed)
    with tf.GradientTape() as tape:
        tape.watch(read)
        total, statistics, shared = _losses(recipe, variables, read, batch, feed)
    if recipe.frozen:
        del read["embedding"]
    gradients = {name: tf.convert_to_tensor(g) for name, g in tape.gradient(total, read).items()}
    adversary = gradients.pop("discriminator", None)
    norm = tf.sqrt(2 * tf.add_n([tf.nn.l2_loss(g) for g in gradients.values()]))
    checked = tf.debugging.check_numerics(norm + total, NOT_FINITE)

    with tf.control_dependencies([checked]):
        if recipe.clip_norm is not None:
            factor = recipe.clip_norm / tf.maximum(norm, recipe.clip_norm)
            gradients = {name: g * factor for name, g in gradients.items()}
        for part in recipe.shape.parts():
            _apply(
                recipe.optimizer,
                variables,
                part,
                gradients[part],
                feed.rates[0],
                feed.counters[2],
                recipe.weight_decay,
            )
        if not recipe.frozen:
            _apply_to_rows(variables, batch.words, gradients["embedding"], feed.rates[1])
        if adversary is not None:
            _apply(
                "adam",
                variables,
                "discriminator",
                adversary,
                _DISCRIMINATOR_RATE,
                feed.counters[1],
                0,
            )
            rows = variables["memory"].shape[1]
            latest = tf.gather(shared, (tf.range(1, rows + 1) * tf.shape(shared)[0] - 1) // rows)
            variables["memory"].scatter_update(tf.IndexedSlices(latest[None], feed.counters[3:]))
    statistics["gradient_norm"] = norm
    return tf.stack([statistics.get(name, 0.0) for name in STATISTICS])


def task_loss(recipe: Recipe, variables: Variables, feed: Feed) -> tf.Tensor:
    """The loss that `train_step` would report for this feed, with the same dropout."""
    batch, read = _read(recipe, variables, feed)
    return _losses(recipe, variables, read, batch, feed)[1]["loss"]


def _noise(shape: tf.Tensor, feed: Feed, stream: int) -> tf.Tensor:
    seed, step = tf.unstack(tf.cast(feed.counters[:2], tf.int64))
    return tf.random.stateless_uniform(shape, tf.stack([seed * 16 + stream, step]), alg="philox")


def _read(recipe: Recipe, variables: Variables, feed: Feed) -> tuple[Packed, dict[str, tf.Tensor]]:
    with tf.device("CPU"):
        hide = None
        if recipe.word_dropout:
            hide = _noise(tf.shape(feed.ids), feed, 0) < recipe.word_dropout
        batch = pack(feed.ids, feed.lengths, variables["embedding"].shape[0], hide)
    parts = [*recipe.shape.parts(), *["discriminator"] * recipe.adversary]
    read = {part: variables[part].read_value() for part in parts}
    return batch, read | {"embedding": variables["embedding"].sparse_read(batch.words)}


def _named(shapes: Shapes, vector: tf.Tensor) -> dict[str, tf.Tensor]:
    pieces = tf.split(vector, [math.prod(shape) for shape in shapes.values()])
    return {name: tf.reshape(x, shapes[name]) for name, x in zip(shapes, pieces, strict=True)}


def _losses(
    recipe: Recipe, variables: Variables, read: Mapping[str, tf.Tensor], batch: Packed, feed: Feed
) -> tuple[tf.Tensor, dict[str, tf.Tensor], tf.Tensor | None]:
    shape, streams = recipe.shape, itertools.count(1)
    weights: dict[str, tf.Tensor] = {}
    for part, shapes in shape.parts().items():
        weights |= _named(shapes, read[part])

    def dropout(x: tf.Tensor) -> tf.Tensor:
        if not recipe.dropout:
            return x
        kept = _noise(tf.shape(x), feed, next(streams)) >= recipe.dropout
        return x * (tf.cast(kept, x.dtype) / (1 - recipe.dropout))

    features = network.encode(shape, weights, read["embedding"], batch, recipe.convolve)
    logits = network.classify(shape, weights | {"pool/order": feed.order}, features, dropout)
    by_row = tf.nn.sparse_softmax_cross_entropy_with_logits(feed.labels, logits)
    right = tf.cast(tf.equal(tf.argmax(logits, 1, tf.int32), feed.labels), tf.float32)
    labelled = tf.sign(feed.row_weights)
    total = tf.reduce_sum(feed.row_weights * by_row)
    statistics = {
        "loss": total,
        "accuracy": tf.reduce_sum(right * labelled) / tf.reduce_sum(labelled),
    }

    shared = None
    if recipe.adversary:
        shared, memory = features["shared"][:, : shape.maxima], variables["memory"].read_value()
        judge = _named(discriminator_shapes(shape.maxima, memory.shape[0]), read["discriminator"])
        judged = losses.discriminate(judge, shared, feed.counters[3], memory, feed.rates[2])
        statistics["adversarial"], statistics["discriminator_accuracy"] = judged
        total += statistics["adversarial"]
    if recipe.orthogonality:
        statistics["orthogonality"] = losses.orthogonality(features["shared"], features["private"])
        total += recipe.orthogonality * statistics["orthogonality"]
    if recipe.l2:
        statistics["l2"] = losses.l2(weights)
        total += recipe.l2 * statistics["l2"]
    return total, statistics, shared


def _apply(
    optimizer: str,
    variables: Variables,
    part: str,
    gradient: tf.Tensor,
    rate: tf.Tensor | float,
    steps_before: tf.Tensor,
    weight_decay: float,
) -> None:
    weights, m, v = variables[part], variables[f"{part}/m"], variables[f"{part}/v"]
    if optimizer == "sgd":
        tf.raw_ops.ResourceApplyMomentum(
            var=weights.handle, accum=m.handle, lr=rate, grad=gradient, momentum=0.9
        )
        return
    if optimizer == "adamw":
        weights.assign_sub(rate * weight_decay * weights)
    t = tf.cast(steps_before + 1, tf.float32)
    tf.raw_ops.ResourceApplyAdam(
        var=weights.handle,
        m=m.handle,
        v=v.handle,
        beta1_power=0.9**t,
        beta2_power=0.999**t,
        lr=rate,
        beta1=0.9,
        beta2=0.999,
        epsilon=1e-8,
        grad=gradient,
    )


def _apply_to_rows(
    variables: Variables, rows: tf.Tensor, gradient: tf.Tensor, rate: tf.Tensor
) -> None:
    """Adagrad with one accumulator for each word. It touches only the batch's words."""
    accumulator = variables["embedding/accumulator"]
    seen = accumulator.sparse_read(rows) + tf.reduce_mean(gradient * gradient, 1)
    accumulator.scatter_update(tf.IndexedSlices(seen, rows))
    change = gradient * (rate * tf.math.rsqrt(seen))[:, None]
    variables["embedding"].scatter_sub(tf.IndexedSlices(change, rows))
