"""Eight-bit tables. They stay so in memory too: only the rows that a batch reads become floats."""

import numpy as np

from mtl.backend import tf
from mtl.files import Arrays
from mtl.model.network import Weights

# The large tables, and the axis along which values share a step: a word's, or a class's.
_AXES = {"embedding": 1, "ngrams/kernel": 0, "ngrams/scale": 0}


def quantise(weights: Arrays) -> Arrays:
    result = dict(weights)
    for name in _AXES.keys() & weights.keys():
        step = np.abs(weights[name]).max(_AXES[name], keepdims=True).clip(1e-20) / 127
        result[name] = np.round(weights[name] / step).astype(np.int8)
        result[f"{name}_step"] = step
    return dict(sorted(result.items()))


def dequantise(weights: Arrays) -> Arrays:
    result = dict(weights)
    for name in _AXES:
        if f"{name}_step" in result:
            result[name] = weights[name] * result.pop(f"{name}_step")
    return result


def rows_of(weights: Weights, name: str, index: tf.Tensor) -> tf.Tensor:
    rows, step = tf.gather(weights[name], index), weights.get(f"{name}_step")
    if step is None:
        return rows
    return tf.cast(rows, tf.float32) * (tf.gather(step, index) if _AXES[name] else step)
