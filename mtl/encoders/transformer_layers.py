"""BERT as plain functions. Tokens are packed end to end, and padded only for attention."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

import numpy as np

from mtl.backend import tf
from mtl.ops.convolution import longest_of, text_of_tokens
from mtl.ops.quantise import rows_of

if TYPE_CHECKING:
    from mtl.encoders.transformer import Transformer

Weights = Mapping[str, tf.Tensor]


def frozen_vectors(
    shape: "Transformer", weights: Weights, ids: tf.Tensor, lengths: tf.Tensor
) -> tf.Tensor:
    """Each token's vector after the layers that are not fine-tuned."""
    text, starts = text_of_tokens(lengths)
    position = tf.range(tf.size(ids)) - tf.gather(starts, text)
    x = rows_of(weights, "backbone/words", ids) + rows_of(weights, "backbone/positions", position)
    x = _normalise(weights, "backbone/norm", x, shape.epsilon)
    return run_layers(shape, weights, x, lengths, range(shape.depth))


def run_layers(
    shape: "Transformer", weights: Weights, x: tf.Tensor, lengths: tf.Tensor, layers: range
) -> tf.Tensor:
    attend = _attention(shape, lengths) if layers else None
    for name in (f"backbone/{layer}" for layer in layers):
        attended = attend(_dense(weights, f"{name}/attention", x))  # type: ignore[misc]
        x += _dense(weights, f"{name}/mix", attended)
        x = _normalise(weights, f"{name}/mix_norm", x, shape.epsilon)
        # GELU, without its constant factors: reading the model has moved them into the kernels.
        wide = _dense(weights, f"{name}/widen", x)
        x += _dense(weights, f"{name}/narrow", (tf.math.erf(wide) + 1) * wide)
        x = _normalise(weights, f"{name}/narrow_norm", x, shape.epsilon)
    return x


def _attention(shape: "Transformer", lengths: tf.Tensor) -> Callable[[tf.Tensor], tf.Tensor]:
    """From each token's query, key and value. One gather both pads them and splits the heads."""
    heads, size = np.arange(shape.heads, dtype=np.int32), shape.dim // shape.heads
    text, starts = text_of_tokens(lengths)
    longest = longest_of(lengths)
    steps = tf.range(longest)
    padded = starts[:, None] + tf.minimum(steps, lengths[:, None] - 1)
    queries = padded[:, None, :] * (3 * len(heads)) + heads[:, None]  # [texts, heads, longest]
    keys, values = queries + len(heads), queries + 2 * len(heads)
    mask = tf.where(steps < lengths[:, None], 0.0, -1e9)[:, None, None, :]
    position = tf.range(tf.size(text)) - tf.gather(starts, text)
    back = (text[:, None] * len(heads) + heads) * longest + position[:, None]

    def attend(projected: tf.Tensor) -> tf.Tensor:
        parts = tf.reshape(projected, [-1, size])
        q, k, v = (tf.gather(parts, index) for index in (queries, keys, values))
        shares = tf.nn.softmax(tf.matmul(q * size**-0.5, k, transpose_b=True) + mask)
        return tf.reshape(tf.gather(tf.reshape(shares @ v, [-1, size]), back), [-1, shape.dim])

    return attend


def _dense(weights: Weights, name: str, x: tf.Tensor) -> tf.Tensor:
    kernel, step = weights[f"{name}/kernel"], weights.get(f"{name}/kernel_step")
    product = x @ kernel if step is None else (x @ tf.cast(kernel, tf.float32)) * step
    return tf.nn.bias_add(product, weights[f"{name}/bias"])


def _normalise(weights: Weights, name: str, x: tf.Tensor, epsilon: float) -> tf.Tensor:
    x -= tf.reduce_mean(x, 1, keepdims=True)
    x *= tf.math.rsqrt(tf.reduce_mean(tf.square(x), 1, keepdims=True) + epsilon)
    return tf.nn.bias_add(x * weights[f"{name}/scale"], weights[f"{name}/bias"])
