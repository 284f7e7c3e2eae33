"""The CNNs and the heads in graph ops."""

from collections.abc import Callable
from typing import NamedTuple

from mtl.backend import tf
from mtl.core.module import Weights
from mtl.encoders.encoder import Encoded
from mtl.network.alignment import align
from mtl.network.architecture import BOTTLENECK_LAYER, HEAD, POOL, POOL_ORDER, SHARED, Cnns, Heads
from mtl.ops.convolution import Convolution
from mtl.ops.pooling import mean_by_text

Dropout = Callable[[tf.Tensor], tf.Tensor]
LEAK, EPSILON = 0.1, 1e-3


class Features(NamedTuple):
    """What the heads read of each text."""

    by_cnn: dict[str, tf.Tensor]  # the maxima come first in each
    sentences: tf.Tensor | None  # the encoder's own vector, where it gives one


def cnn_features(cnns: Cnns, encoded: Encoded, convolve: Convolution) -> Features:
    """Run the CNNs over an encoded batch, and return each text's features."""
    weights = cnns.joined(tf.concat).weights
    batch, vectors, index = encoded.batch, encoded.vectors, encoded.batch.word
    if cnns.aligned:
        vectors = align(vectors, batch)
        index = tf.range(tf.size(index))
    maxima = convolve(vectors, index, weights["taps"], batch, cnns.widths) + weights["bias"]
    halves = tf.split(tf.nn.leaky_relu(maxima, LEAK), len(cnns.names), 2)
    by_cnn = {
        name: tf.reshape(half, [-1, cnns.maxima])
        for name, half in zip(cnns.names, halves, strict=True)
    }
    if cnns.bottleneck:
        by_cnn[SHARED] = dense(weights, BOTTLENECK_LAYER, _standardised(by_cnn[SHARED]))
    if cnns.aligned:
        # A max says whether something differs; a mean over the tokens says how much.
        tokens = tf.nn.leaky_relu(dense(weights, "token", vectors), LEAK)
        means = tf.split(mean_by_text(tokens, batch), len(cnns.names), 1)
        for name, mean in zip(cnns.names, means, strict=True):
            by_cnn[name] = tf.concat([by_cnn[name], mean], 1)
    return Features(by_cnn, encoded.sentences)


def _standardised(maxima: tf.Tensor) -> tf.Tensor:
    """Standardise within each text. Maxima rise with its length, which would give its task away."""
    centred = maxima - tf.reduce_mean(maxima, 1, keepdims=True)
    return centred * tf.math.rsqrt(tf.reduce_mean(tf.square(centred), 1, keepdims=True) + EPSILON)


def classify(
    heads: Heads, weights: Weights, features: Features, dropout: Dropout = tf.identity
) -> tf.Tensor:
    """Return each row's logits. The task's own head reads all CNNs, the pool's the shared one."""

    def read(*names: str) -> tf.Tensor:
        sentences = [] if features.sentences is None else [features.sentences]
        return tf.concat([*(features.by_cnn[name] for name in names), *sentences], 1)

    logits = _head(heads, weights, HEAD, read(*features.by_cnn), dropout)
    if heads.pool_classes:
        pooled = _head(heads, weights, POOL, read(SHARED), dropout)
        # A label that the pool lacks has the order -1, and gets nothing from it.
        logits += tf.gather(tf.pad(pooled, [[0, 0], [1, 0]]), weights[POOL_ORDER] + 1, axis=1)
    return logits + heads.offset if heads.offset else logits


def dense(weights: Weights, name: str, inputs: tf.Tensor) -> tf.Tensor:
    """Return the inputs times the kernel of the layer `name`, plus its bias."""
    return inputs @ weights[f"{name}/kernel"] + weights[f"{name}/bias"]


def _head(heads: Heads, weights: Weights, name: str, x: tf.Tensor, dropout: Dropout) -> tf.Tensor:
    if heads.input.pair:
        x = _compared(heads, weights, name, x)
    x = dropout(x)
    if heads.hidden:
        x = tf.nn.leaky_relu(dense(weights, f"{name}/hidden", x), LEAK)
    return dense(weights, f"{name}/out", x)


def _compared(heads: Heads, weights: Weights, name: str, texts: tf.Tensor) -> tf.Tensor:
    """Return one row of features for each pair, from every first text's and then every second's."""
    u, v = tf.split(texts, 2)
    sides = [u + v] if heads.input.symmetric else [u, v]
    if heads.comparison == "aligned":
        return tf.concat([*sides, tf.abs(u - v), u * v], 1)
    form = weights[f"{name}/bilinear"]
    if heads.input.symmetric:
        form = (form + tf.transpose(form)) / 2
    similarity = tf.reduce_sum(u @ form * v, 1, keepdims=True)
    return tf.concat([sides[0], similarity, *sides[1:]], 1)
