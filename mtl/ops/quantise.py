"""Eight-bit tables. They stay so in memory too: only the rows that a batch reads become floats."""

from typing import TypeVar

import numpy as np

from mtl.backend import tf
from mtl.core.module import Module, Weights

_Module = TypeVar("_Module", bound=Module)
LARGEST = 127
# An x86 without VNNI adds two products with unsigned bytes in 16 bits. Larger ones could overflow.
LARGEST_FACTOR = 63


def quantise(module: _Module) -> _Module:
    """Return the module with its large weights in int8. NAME_step has the value of a unit."""
    weights = dict(module.weights)
    for name, axis in module.int8_axes().items():
        largest = LARGEST_FACTOR if name in module.integer_kernels() else LARGEST
        step = np.abs(weights[name]).max(axis, keepdims=True).clip(1e-20) / largest
        weights[name] = np.round(weights[name] / step).astype(np.int8)
        weights[f"{name}_step"] = step
    return module.with_weights(weights)


def dequantise(module: _Module) -> _Module:
    """Return the module with float32 in place of any weights that `quantise` has rounded."""
    weights = dict(module.weights)
    for name in module.int8_axes():
        if f"{name}_step" in weights:
            weights[name] = weights[name] * weights.pop(f"{name}_step")
    return module.with_weights(weights)


def rows_of(weights: Weights, name: str, index: tf.Tensor) -> tf.Tensor:
    """Return these rows of the table `name` in float32, whether it is quantised or not."""
    rows = tf.gather(weights[name], index)
    step = weights.get(f"{name}_step")
    if step is None:
        return rows
    return tf.cast(rows, tf.float32) * (step if step.shape[0] == 1 else tf.gather(step, index))
