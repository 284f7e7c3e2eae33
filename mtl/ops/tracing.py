"""One traced graph for each function and architecture, whatever the corpus or batch size.

TensorFlow never frees all of a trace, so a process that fits many models must reuse them.
"""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, TypeVar

import joblib
import numpy as np

from mtl.backend import refuse_after_fork, tf
from mtl.core.module import Module

_Model = TypeVar("_Model")
_Specs = tuple[tuple[str, tf.TensorSpec], ...]


def thread_count() -> int:
    """Return how many threads may share some work: `train.threads`, or else one for each core."""
    return int(tf.config.threading.get_intra_op_parallelism_threads() or joblib.cpu_count())


def length_of(table: tf.Tensor) -> Any:
    """Return a table's length: a constant in an export, and a tensor in a trace."""
    return tf.shape(table)[0] if table.shape[0] is None else table.shape[0]


def call(function: Callable[[Any, Any], Any], model: Any, inputs: Mapping[str, np.ndarray]) -> Any:
    """Run `function(model, inputs)` as a graph, and return its result in NumPy.

    `model` is a module, or nested tuples of modules and hashable values. The function gets it with
    tensors as weights. The inputs, and each module's `tables`, may vary in length.
    """
    model = in_tensors(model)
    modules = _modules(model)
    traced = _traced(
        function,
        _map_modules(lambda module: module.with_weights({}), model),
        tuple(_specs(module.weights, module.tables) for module in modules),
        _specs(inputs, tuple(inputs)),
    )
    result = traced([module.weights for module in modules], tensors(inputs))
    return tf.nest.map_structure(lambda tensor: tensor.numpy(), result)


def tensors(arrays: Mapping[str, Any]) -> dict[str, tf.Tensor]:
    """Return the arrays as tensors. Those that are tensors already are not copied."""
    refuse_after_fork()
    return {name: tf.convert_to_tensor(value) for name, value in arrays.items()}


def in_tensors(model: _Model) -> _Model:
    """Return a `model` of `call` with tensors as weights, so that no later call copies them."""
    return _map_modules(lambda module: module.with_weights(tensors(module.weights)), model)


def _modules(model: Any) -> list[Module]:
    return [leaf for leaf in tf.nest.flatten(model) if isinstance(leaf, Module)]


def _map_modules(change: Callable[[Module], Module], model: Any) -> Any:
    return tf.nest.map_structure(lambda x: change(x) if isinstance(x, Module) else x, model)


def _specs(values: Mapping[str, Any], of_any_length: tuple[str, ...]) -> _Specs:
    specs = []
    for name, value in sorted(values.items()):
        shape = (None, *value.shape[1:]) if name in of_any_length else value.shape
        specs.append((name, tf.TensorSpec(shape, value.dtype)))
    return tuple(specs)


@lru_cache(maxsize=64)
def _traced(
    function: Callable[[Any, Any], Any], bare: Any, weights: tuple[_Specs, ...], inputs: _Specs
) -> Any:
    def with_weights(by_module: list[dict[str, tf.Tensor]], given: dict[str, tf.Tensor]) -> Any:
        waiting = iter(by_module)
        return function(
            _map_modules(lambda module: module.with_weights(next(waiting)), bare), given
        )

    traceable = tf.function(with_weights, autograph=False)
    return traceable.get_concrete_function([dict(specs) for specs in weights], dict(inputs))
