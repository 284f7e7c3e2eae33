"""Stretches of a graph that ONNX computes in another way than op by op."""

from collections.abc import Callable
from typing import Any, NamedTuple

from mtl.backend import tf


class Fused(NamedTuple):
    """How ONNX computes a tensor."""

    inputs: list[tf.Tensor]  # all that the rule reads, other than weights
    rule: Callable[[Any], str]  # adds nodes to an `OnnxGraph`, and returns the name of the result


class GraphToTranslate(tf.Graph):
    """A graph that is built only for `translate`, and never runs."""

    def __init__(self) -> None:
        super().__init__()
        self.fused: dict[tf.Operation, Fused] = {}  # by the placeholder that stands for the result


def is_translated(tensor: tf.Tensor) -> bool:
    """Return whether the tensor belongs to a `GraphToTranslate`."""
    return tf.is_symbolic_tensor(tensor) and isinstance(tensor.graph, GraphToTranslate)


def fused(inputs: list[tf.Tensor], rule: Callable[[Any], str]) -> tf.Tensor:
    """Return a tensor like the first of the `inputs`, which `rule` will compute from them."""
    result = tf.compat.v1.placeholder(inputs[0].dtype, inputs[0].shape)
    result.graph.fused[result.op] = Fused(inputs, rule)
    return result
