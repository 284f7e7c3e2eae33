"""Stretches of a graph that ONNX computes in another way than op by op."""

from collections.abc import Callable
from typing import Any, NamedTuple

from mtl.backend import tf

_COLLECTION = "fused"


class Fused(NamedTuple):
    """A tensor, and how ONNX computes it."""

    result: tf.Tensor
    inputs: list[tf.Tensor]  # all that the rule reads, other than weights
    rule: Callable[[Any], str]  # adds nodes to an `OnnxGraph`, and returns the name of the result


def fuse(result: tf.Tensor, inputs: list[tf.Tensor], rule: Callable[[Any], str]) -> tf.Tensor:
    """Return `result`. If its graph is translated, `rule` replaces the ops from `inputs` to it."""
    if tf.is_symbolic_tensor(result):
        result.graph.add_to_collection(_COLLECTION, Fused(result, inputs, rule))
    return result


def fused_in(graph: tf.Graph) -> dict[tf.Operation, Fused]:
    """Return what `fuse` has noted in a graph, by the op that gives each result."""
    return {fused.result.op: fused for fused in graph.get_collection(_COLLECTION)}
