"""One optimizer step of one task, as a graph. Tasks with the same `Recipe` share its trace."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from mtl.backend import tf
from mtl.model import losses, network
from mtl.model.architecture import Architecture, Shapes, discriminator_shapes
from mtl.model.convolution import Convolution, Packed, pack
from mtl.training import replicas, updates
from mtl.training.updates import Variables

STATISTICS = (
    "loss",
    "accuracy",
    "distillation",
    "adversarial",
    "discriminator_accuracy",
    "orthogonality",
    "l2",
    "gradient_norm",
    "diverged",
)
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
    frozen: tuple[str, ...]
    teacher_weight: float
    temperature: float
    optimizer: str
    weight_decay: float
    clip_norm: float | None
    scale_loss: bool


class Counters(NamedTuple):
    seed: Any
    phase_step: Any
    task_step: Any
    task: Any  # its number in the phase
    vocabulary: Any  # its size
    replica: Any
    texts: Any  # over all replicas, as is the next
    labelled_rows: Any


class Feed(NamedTuple):
    """A replica's share of a batch, and the numbers that change from step to step."""

    ids: tf.Tensor
    lengths: tf.Tensor
    places: tf.Tensor  # each text's number in the whole batch; -1 if it only fills an empty share
    labels: tf.Tensor
    row_weights: tf.Tensor  # 0 for unlabeled rows; over all replicas they add up to 1 on average
    answers: tf.Tensor  # the teacher's softened probabilities, row after row, weighted likewise
    order: tf.Tensor  # the pool's class for each of the task's
    counters: tf.Tensor  # Counters
    rates: tf.Tensor  # learning rate, embedding rate, adversarial weight
    words: tf.Tensor  # with several replicas: the whole batch's embedding rows, sorted
    room: tf.Tensor  # [1]: the most of those in any step of this call


FEED_SPEC = Feed(*[tf.TensorSpec([None], tf.int32)] * 11)._replace(
    row_weights=tf.TensorSpec([None], tf.float32),
    answers=tf.TensorSpec([None], tf.float32),
    counters=tf.TensorSpec([len(Counters._fields)], tf.int32),
    rates=tf.TensorSpec([3], tf.float32),
)


def train_step(recipe: Recipe, variables: Variables, feed: Feed) -> tf.Tensor:
    """Returns STATISTICS. With a non-finite loss or gradient, no weight changes."""
    at = Counters(*tf.unstack(feed.counters))
    batch, read = _read(recipe, variables, feed, at)
    with tf.GradientTape() as tape:
        tape.watch(read)
        total, statistics, shared = _losses(recipe, variables, read, batch, feed, at)
    read = {name: value for name, value in read.items() if name not in recipe.frozen}
    scale = variables["loss_scale"].read_value()[0] if recipe.scale_loss else None
    gradients = {}
    for name, gradient in tape.gradient(total, read, scale).items():
        gradient = tf.convert_to_tensor(gradient)
        gradients[name] = gradient if scale is None else gradient / scale
    words, gradients = replicas.sum_gradients(batch.words, feed.words, feed.room[0], gradients)
    adversary = gradients.pop("discriminator", None)
    norm = tf.sqrt(2 * tf.add_n([tf.nn.l2_loss(g) for g in gradients.values()]))
    loss_is_finite = tf.math.is_finite(tf.add_n(list(statistics.values())))
    finite = loss_is_finite & tf.math.is_finite(norm)

    def update() -> None:
        factor = (
            1.0
            if recipe.clip_norm is None
            else recipe.clip_norm / tf.maximum(norm, recipe.clip_norm)
        )
        for part in filter(gradients.__contains__, recipe.shape.parts()):
            settings = feed.rates[0], at.task_step, recipe.weight_decay
            updates.apply(recipe.optimizer, variables, part, gradients[part] * factor, *settings)
        if "embedding" in gradients:
            updates.apply_to_rows(variables, words, gradients["embedding"] * factor, feed.rates[1])
        if adversary is not None:
            settings = _DISCRIMINATOR_RATE, at.phase_step, 0
            updates.apply("adam", variables, "discriminator", adversary, *settings)
            rows = variables["memory"].shape[1]
            latest = tf.gather(shared, (tf.range(1, rows + 1) * at.texts - 1) // rows)
            updates.write_rows(variables["memory"], at.task[None], latest[None])

    tf.cond(finite, update, lambda: None)
    diverged = ~finite
    if scale is not None:
        # An overflow that a smaller scale can mend only costs this step.
        diverged &= ~loss_is_finite | (scale <= 1)
        updates.adapt_loss_scale(variables["loss_scale"], finite)
    statistics |= {
        "gradient_norm": tf.where(finite, norm, 0.0),
        "diverged": tf.cast(diverged, tf.float32),
    }
    return tf.stack([statistics.get(name, 0.0) for name in STATISTICS])


def task_loss(recipe: Recipe, variables: Variables, feed: Feed) -> tf.Tensor:
    """STATISTICS with only the loss that `train_step` would report, under the same dropout."""
    at = Counters(*tf.unstack(feed.counters))
    batch, read = _read(recipe, variables, feed, at)
    loss = _losses(recipe, variables, read, batch, feed, at)[1]["loss"]
    return tf.stack([loss if name == "loss" else 0.0 for name in STATISTICS])


def _noise(shape: tf.Tensor, at: Counters, stream: int) -> tf.Tensor:
    seed, step, replica = (tf.cast(x, tf.int64) for x in (at.seed, at.phase_step, at.replica))
    key = tf.stack([seed * 16 + stream, replica * 2**32 + step])
    return tf.random.stateless_uniform(shape, key, alg="philox")


def _read(
    recipe: Recipe, variables: Variables, feed: Feed, at: Counters
) -> tuple[Packed, dict[str, tf.Tensor]]:
    # The integer bookkeeping stays on the host, and the device gets its results.
    with tf.device("CPU:0"):
        hide = None
        if recipe.word_dropout:
            hide = _noise(tf.shape(feed.ids), at, 0) < recipe.word_dropout
        batch = pack(feed.ids, feed.lengths, at.vocabulary, hide)
    parts = [*recipe.shape.parts(), *["discriminator"] * recipe.adversary]
    read = {part: variables[part].read_value() for part in parts}
    return batch, read | {"embedding": updates.read_rows(variables["embedding"], batch.words)}


def _named(shapes: Shapes, vector: tf.Tensor) -> dict[str, tf.Tensor]:
    pieces = tf.split(vector, [math.prod(shape) for shape in shapes.values()])
    return {name: tf.reshape(x, shapes[name]) for name, x in zip(shapes, pieces, strict=True)}


def _losses(
    recipe: Recipe,
    variables: Variables,
    read: Mapping[str, tf.Tensor],
    batch: Packed,
    feed: Feed,
    at: Counters,
) -> tuple[tf.Tensor, dict[str, tf.Tensor], tf.Tensor | None]:
    shape, streams = recipe.shape, itertools.count(1)
    weights: dict[str, tf.Tensor] = {}
    for part, shapes in shape.parts().items():
        weights |= _named(shapes, read[part])

    def dropout(x: tf.Tensor) -> tf.Tensor:
        if not recipe.dropout:
            return x
        kept = _noise(tf.shape(x), at, next(streams)) >= recipe.dropout
        return x * (tf.cast(kept, x.dtype) / (1 - recipe.dropout))

    features = network.encode(shape, weights, read["embedding"], batch, recipe.convolve)
    logits = network.classify(shape, weights | {"pool/order": feed.order}, features, dropout)
    by_row = tf.nn.sparse_softmax_cross_entropy_with_logits(feed.labels, logits)
    right = tf.cast(tf.equal(tf.argmax(logits, 1, tf.int32), feed.labels), tf.float32)
    total = tf.reduce_sum(feed.row_weights * by_row)
    accuracy = tf.reduce_sum(right * tf.sign(feed.row_weights)) / tf.cast(
        at.labelled_rows, tf.float32
    )
    terms = {"loss": total, "accuracy": accuracy}
    if recipe.teacher_weight:
        answers = tf.reshape(feed.answers, [-1, shape.classes])
        terms["distillation"] = losses.distillation(logits, answers, recipe.temperature)
        total += recipe.teacher_weight * (terms["distillation"] - total)
    sums = replicas.add_up(tf.stack(list(terms.values())))
    statistics = dict(zip(terms, tf.unstack(sums, len(terms)), strict=True))

    # The next two losses are no sums over rows, so each replica takes them over the whole batch.
    shared = None
    if recipe.adversary or recipe.orthogonality:
        features = {
            name: replicas.whole_batch(x, feed.places, at.texts) for name, x in features.items()
        }
    if recipe.adversary:
        shared, memory = features["shared"][:, : shape.maxima], variables["memory"].read_value()
        judge = _named(discriminator_shapes(shape.maxima, memory.shape[0]), read["discriminator"])
        judged = losses.discriminate(judge, shared, at.task, memory, feed.rates[2])
        statistics["adversarial"], statistics["discriminator_accuracy"] = judged
        total += statistics["adversarial"]
    if recipe.orthogonality:
        statistics["orthogonality"] = losses.orthogonality(features["shared"], features["private"])
        total += recipe.orthogonality * statistics["orthogonality"]
    if recipe.l2:
        statistics["l2"] = losses.l2(weights)
        total += recipe.l2 * statistics["l2"] / replicas.count()
    return total, statistics, shared
