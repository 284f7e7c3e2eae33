"""One traced graph for each function and architecture, whatever the corpus or batch size.

TensorFlow never frees all of a trace, so a process that fits many models must reuse them.
"""

from collections.abc import Callable, Container, Hashable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from mtl.backend import refuse_after_fork, tf


def length_of(table: tf.Tensor) -> Any:
    """A constant in an export, and a tensor in a trace."""
    return tf.shape(table)[0] if table.shape[0] is None else table.shape[0]


def call(
    function: Callable[..., Any],
    static: Hashable,
    weights: Mapping[str, Any],
    tables: Container[str],
    *inputs: np.ndarray,
) -> Any:
    """`function(static, weights, *inputs)` in NumPy. Inputs and `tables` may vary in length."""
    refuse_after_fork()
    shapes = tuple(
        (name, (None, *w.shape[1:]) if name in tables else tuple(w.shape), w.dtype)
        for name, w in weights.items()
    )
    traced = _traced(function, static, shapes, tuple((x.shape[1:], x.dtype) for x in inputs))
    return tf.nest.map_structure(
        lambda x: x.numpy(), traced(dict(weights), *map(tf.constant, inputs))
    )


@lru_cache(maxsize=64)
def _traced(function: Callable[..., Any], static: Hashable, shapes: Any, inputs: Any) -> Any:
    def bound(weights: Mapping[str, tf.Tensor], *tensors: tf.Tensor) -> Any:
        return function(static, weights, *tensors)

    return tf.function(bound, autograph=False).get_concrete_function(
        {name: tf.TensorSpec(shape, dtype) for name, shape, dtype in shapes},
        *(tf.TensorSpec([None, *shape], dtype) for shape, dtype in inputs),
    )


def tensors(arrays: Mapping[str, Any]) -> dict[str, tf.Tensor]:
    refuse_after_fork()
    return {name: tf.convert_to_tensor(value) for name, value in arrays.items()}
