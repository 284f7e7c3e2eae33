"""The encoders and heads of one task."""

from collections.abc import Callable, Mapping
from typing import Any

from mtl.backend import tf
from mtl.core.task import Input
from mtl.network.alignment import align
from mtl.network.architecture import BOTTLENECK_LAYER, Architecture
from mtl.ops.convolution import Convolution, Packed

Weights = Mapping[str, tf.Tensor]
Dropout = Callable[[tf.Tensor], tf.Tensor]
LEAK, EPSILON = 0.1, 1e-3
SENTENCE = "sentence"  # among the features: the mean of a transformer's token vectors


def joined(
    shape: Architecture, weights: Weights, concat: Callable[..., Any] = tf.concat
) -> dict[str, Any]:
    """The encoders' weights side by side, for one convolution. An export stores them so."""

    def both(name: str, axis: int) -> tf.Tensor:
        return concat([weights[f"{encoder}/{name}"] for encoder in shape.encoders], axis)

    found = {"taps": both("taps", 1), "bias": both("bias", 1)}
    if shape.aligned:
        found["taps"] = concat([found["taps"], both("alignment_taps", 1)], 2)
        found |= {"token/kernel": both("token/kernel", 1), "token/bias": both("token/bias", 0)}
    return found | {name: w for name, w in weights.items() if name.startswith(BOTTLENECK_LAYER)}


def encode(
    shape: Architecture,
    weights: Weights,
    batch: Packed,
    convolve: Convolution,
    dropout: Dropout = tf.identity,
) -> dict[str, tf.Tensor]:
    """Each encoder's features of each text, maxima first; on a transformer, also SENTENCE."""
    vectors, found = shape.backbone.vectors(weights, batch), {}
    if shape.transformer:
        found[SENTENCE], vectors = _means(vectors, batch), dropout(vectors)
    if not shape.encoders:
        return found
    both, index = weights if "taps" in weights else joined(shape, weights), batch.word
    if shape.aligned:
        vectors, index = align(vectors, batch), tf.range(tf.size(index))
    maxima = convolve(vectors, index, both["taps"], batch, shape.widths) + both["bias"]
    halves = tf.split(tf.nn.leaky_relu(maxima, LEAK), len(shape.encoders), 2)
    features = [tf.reshape(half, [-1, shape.maxima]) for half in halves]
    if shape.bottleneck:
        features[0] = dense(weights, BOTTLENECK_LAYER, _standardised(features[0]))
    if shape.aligned:
        # A max says whether something differs; a mean over the tokens says how much.
        tokens = tf.nn.leaky_relu(vectors @ both["token/kernel"] + both["token/bias"], LEAK)
        means = tf.split(_means(tokens, batch), len(features), 1)
        features = [tf.concat(pooled, 1) for pooled in zip(features, means, strict=True)]
    return dict(zip(shape.encoders, features, strict=True)) | found


def _standardised(maxima: tf.Tensor) -> tf.Tensor:
    """Within each text. All maxima rise with a text's length, which would give its task away."""
    centred = maxima - tf.reduce_mean(maxima, 1, keepdims=True)
    return centred * tf.math.rsqrt(tf.reduce_mean(tf.square(centred), 1, keepdims=True) + EPSILON)


def _means(tokens: tf.Tensor, batch: Packed) -> tf.Tensor:
    sums = tf.math.unsorted_segment_sum(tokens, batch.text, tf.size(batch.lengths))
    return sums / tf.cast(batch.lengths, sums.dtype)[:, None]


def classify(
    shape: Architecture, weights: Weights, features: Weights, dropout: Dropout = tf.identity
) -> tf.Tensor:
    """The logits of each row."""

    def read(*encoders: str) -> tf.Tensor:
        return tf.concat([features[e] for e in (*encoders, SENTENCE) if e in features], 1)

    logits = _head(shape, weights, "head", read(*shape.encoders), dropout)
    if shape.pooled:
        pooled = _head(shape, weights, "pool", read("shared"), dropout)
        # A label that the pool lacks has the order -1, and gets nothing from it.
        logits += tf.gather(tf.pad(pooled, [[0, 0], [1, 0]]), weights["pool/order"] + 1, axis=1)
    offset = shape.objective.offset(shape.classes)
    return logits + offset if offset else logits


def sentence_features(input: Input, sentences: tf.Tensor) -> tf.Tensor:
    """What the linear models on a transformer read of each row, at about unit length."""
    units = sentences * tf.math.rsqrt(tf.reduce_sum(tf.square(sentences), 1, keepdims=True) + 1e-6)
    if not input.pair:
        return units
    u, v = tf.split(units, 2)
    sides = [(u + v) / 2] if input.symmetric else [u / 2, v / 2]
    cosine = tf.reduce_sum(u * v, 1, keepdims=True)
    return tf.concat([*sides, tf.abs(u - v), u * v * (u.shape[1] ** 0.5 / 2), cosine], 1)


def dense(weights: Weights, name: str, inputs: tf.Tensor) -> tf.Tensor:
    return inputs @ weights[f"{name}/kernel"] + weights[f"{name}/bias"]


def _head(
    shape: Architecture, weights: Weights, name: str, x: tf.Tensor, dropout: Dropout
) -> tf.Tensor:
    if shape.input.pair:
        u, v = tf.split(x, 2)
        sides = [u + v] if shape.input.symmetric else [u, v]
        if shape.aligned:
            x = tf.concat([*sides, tf.abs(u - v), u * v], 1)
        else:
            form = weights[f"{name}/bilinear"]
            form = (form + tf.transpose(form)) / 2 if shape.input.symmetric else form
            similarity = tf.reduce_sum(u @ form * v, 1, keepdims=True)
            x = tf.concat([sides[0], similarity, *sides[1:]], 1)
    x = dropout(x)
    if shape.hidden:
        x = tf.nn.leaky_relu(dense(weights, f"{name}/hidden", x), LEAK)
    return dense(weights, f"{name}/out", x)
