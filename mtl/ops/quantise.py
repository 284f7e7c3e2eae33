"""Eight-bit tables. They stay so in memory too: only the rows that a batch reads become floats."""

from collections.abc import Mapping

import numpy as np

from mtl.backend import tf
from mtl.files import Arrays


def quantise(weights: Arrays, axes: Mapping[str, int]) -> Arrays:
    """`axes` has the large tables, each with the axis along which its values share a step."""
    result = dict(weights)
    for name in axes.keys() & weights.keys():
        step = np.abs(weights[name]).max(axes[name], keepdims=True).clip(1e-20) / 127
        result[name] = np.round(weights[name] / step).astype(np.int8)
        result[f"{name}_step"] = step
    return dict(sorted(result.items()))


def dequantise(weights: Arrays) -> Arrays:
    steps = {name: weights[f"{name}_step"] for name in weights if f"{name}_step" in weights}
    kept = {k: v for k, v in weights.items() if k not in {f"{name}_step" for name in steps}}
    return kept | {name: weights[name] * step for name, step in steps.items()}


def rows_of(weights: Mapping[str, tf.Tensor], name: str, index: tf.Tensor) -> tf.Tensor:
    rows, step = tf.gather(weights[name], index), weights.get(f"{name}_step")
    if step is None:
        return rows
    return tf.cast(rows, tf.float32) * (step if step.shape[0] == 1 else tf.gather(step, index))
