"""A transformer's layers in graph ops. Tokens lie end to end, and are padded only for attention."""

from functools import partial

import numpy as np

from mtl.backend import tf
from mtl.core.module import Weights
from mtl.encoders import onnx_layers
from mtl.ops.convolution import Packed, longest_of, padded_positions
from mtl.ops.onnx.fusing import fused, is_translated
from mtl.ops.pooling import mean_by_text
from mtl.ops.quantise import rows_of


def embed(weights: Weights, words: str, positions: str, batch: Packed) -> tf.Tensor:
    """Return the sum of each token's rows in the tables `words` and `positions`."""
    return rows_of(weights, words, batch.ids) + rows_of(weights, positions, batch.position)


class Attention:
    """Attention within each text of one batch, for all the layers.

    `distances` has a bias for each head, by how far a key lies after its query.
    """

    def __init__(self, batch: Packed, dim: int, heads: int, distances: tf.Tensor | None) -> None:
        self.dim = dim
        self.heads = heads
        self.lengths = batch.lengths
        head = np.arange(heads, dtype=np.int32)
        longest = longest_of(batch.lengths)
        steps = tf.range(longest)
        self.by_distance = None if distances is None else _by_distance(distances, steps, head)
        self._bias = tf.where(steps < batch.lengths[:, None], 0.0, -1e9)[:, None, None, :]
        if self.by_distance is not None:
            self._bias += self.by_distance
        # One gather both pads the texts and splits the heads. Each is [texts, heads, longest].
        queries = padded_positions(batch)[:, None, :] * (3 * heads) + head[:, None]
        self._places = queries, queries + heads, queries + 2 * heads
        self._back = (batch.text[:, None] * heads + head) * longest + batch.position[:, None]

    def __call__(self, projected: tf.Tensor) -> tf.Tensor:
        """Return what each token attends to, given its query, key and value side by side."""
        size = self.dim // self.heads
        parts = tf.reshape(projected, [-1, size])
        q, k, v = (tf.gather(parts, index) for index in self._places)
        shares = tf.nn.softmax(tf.matmul(q * size**-0.5, k, transpose_b=True) + self._bias)
        attended = tf.gather(tf.reshape(shares @ v, [-1, size]), self._back)
        return tf.reshape(attended, [-1, self.dim])


def layer(
    weights: Weights, name: str, x: tf.Tensor, attention: Attention, epsilon: float
) -> tf.Tensor:
    """Return the tokens' vectors after the layer `name`."""
    if is_translated(x):
        inputs = [x, attention.lengths]
        if attention.by_distance is not None:
            inputs.append(attention.by_distance)
        return fused(inputs, partial(onnx_layers.layer, weights, name, x, attention, epsilon))
    attended = attention(_dense(weights, f"{name}/attention", x))
    x += _dense(weights, f"{name}/mix", attended)
    x = normalise(weights, f"{name}/mix_norm", x, epsilon)
    # GELU, without its constant factors: reading the model has moved them into the kernels.
    wide = _dense(weights, f"{name}/widen", x)
    x += _dense(weights, f"{name}/narrow", (tf.math.erf(wide) + 1) * wide)
    return normalise(weights, f"{name}/narrow_norm", x, epsilon)


def _by_distance(distances: tf.Tensor, steps: tf.Tensor, head: np.ndarray) -> tf.Tensor:
    """Return the bias as [heads, queries, keys]. Beyond the table's reach, its ends hold."""
    reach = distances.shape[0] // 2
    row = tf.minimum(tf.maximum(steps - steps[:, None], -reach), reach) + reach
    return tf.gather(tf.reshape(distances, [-1]), row * len(head) + head[:, None, None])


def _dense(weights: Weights, name: str, x: tf.Tensor) -> tf.Tensor:
    kernel = weights[f"{name}/kernel"]
    step = weights.get(f"{name}/kernel_step")
    product = x @ kernel if step is None else (x @ tf.cast(kernel, tf.float32)) * step
    return tf.nn.bias_add(product, weights[f"{name}/bias"])


def normalise(weights: Weights, name: str, x: tf.Tensor, epsilon: float) -> tf.Tensor:
    """Return the vectors after the layer norm `name`."""
    if is_translated(x):
        return fused([x], partial(onnx_layers.normalise, weights, name, x, epsilon))
    x -= tf.reduce_mean(x, 1, keepdims=True)
    x *= tf.math.rsqrt(tf.reduce_mean(tf.square(x), 1, keepdims=True) + epsilon)
    return tf.nn.bias_add(x * weights[f"{name}/scale"], weights[f"{name}/bias"])


def pool(vectors: tf.Tensor, batch: Packed, pooling: str) -> tf.Tensor:
    """Return one vector for each text: its tokens' mean, their maximum, or the first token's."""
    if pooling == "cls":
        return tf.gather(vectors, batch.starts)
    if pooling == "max":
        return tf.reduce_max(tf.gather(vectors, padded_positions(batch)), 1)
    return mean_by_text(vectors, batch)


def tokens_and_texts(vectors: tf.Tensor, batch: Packed) -> tuple[tf.Tensor, tf.Tensor]:
    """Split vectors that have a row for each token, and after those a row for each text."""
    tokens = tf.size(batch.ids)
    texts = tf.range(tf.size(batch.lengths))
    return tf.gather(vectors, tf.range(tokens)), tf.gather(vectors, tokens + texts)
