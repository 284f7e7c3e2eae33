"""A transformer's layer once more, in onnxruntime's fused kernels.

Each function adds nodes to an `OnnxGraph`, and returns the name of its result. A token's numbers
never depend on the other texts in its batch, to the last bit. In int8 that matters: a difference
in the last bit could round a value the other way, and the later layers would magnify that.
"""

from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from mtl.core.module import Weights

if TYPE_CHECKING:
    from mtl.ops.onnx.rules import OnnxGraph

# The weights around GELU hold its constant factors. onnxruntime's GELU needs them taken out again.
_ROOT_OF_TWO = np.float32(2**0.5)
_ONE = np.float32(1)
_ZERO_POINT = np.uint8(128)  # of a token's values as unsigned bytes, which are the fast kind


class Attention(Protocol):
    """What is read here of `transformer_layers.Attention`."""

    heads: int
    lengths: Any  # of the texts
    by_distance: Any  # [heads, longest, longest], or None


def layer(
    weights: Weights, name: str, x: Any, attention: Attention, epsilon: float, graph: "OnnxGraph"
) -> str:
    """Add what `transformer_layers.layer` computes."""

    def product(dense: str, x: Any, factor: np.float32 = _ONE) -> str:
        return _product(graph, weights, f"{name}/{dense}", x, factor)

    def added_and_normalised(dense: str, product: str, x: Any) -> str:
        total = graph.node("Add", graph.node("Add", product, weights[f"{name}/{dense}/bias"]), x)
        return normalise(weights, f"{name}/{dense}_norm", total, epsilon, graph)

    attended = _attend(graph, product("attention", x), weights[f"{name}/attention/bias"], attention)
    x = added_and_normalised("mix", product("mix", attended), x)
    bias = graph.node("Mul", weights[f"{name}/widen/bias"], _ROOT_OF_TWO)
    wide = graph.kernel("BiasGelu", product("widen", x, _ROOT_OF_TWO), bias)
    return added_and_normalised("narrow", product("narrow", wide, _ROOT_OF_TWO), x)


def normalise(weights: Weights, name: str, x: Any, epsilon: float, graph: "OnnxGraph") -> str:
    """Add what `transformer_layers.normalise` computes."""
    scale, bias = weights[f"{name}/scale"], weights[f"{name}/bias"]
    return graph.node("LayerNormalization", x, scale, bias, epsilon=epsilon)


def _attend(graph: "OnnxGraph", projected: str, bias: Any, attention: Attention) -> str:
    """Each text attends by itself, so nothing is padded."""

    def of_one_text(text: str) -> str:
        as_batch = graph.node("Unsqueeze", text, [0])
        inputs = [*graph.node("Split", as_batch, axis=2, num_outputs=3, outputs=3), bias]
        if attention.by_distance is not None:
            length = graph.node("Shape", text, end=1)
            ends = graph.node("Concat", length, length, axis=0)
            own = graph.node("Slice", attention.by_distance, [0, 0], ends, [1, 2])
            inputs += ["", graph.node("Unsqueeze", own, [0])]  # there is no mask
        attended = graph.kernel("MultiHeadAttention", *inputs, num_heads=attention.heads)
        return graph.node("Squeeze", attended, [0])

    return graph.for_each_text(projected, attention.lengths, of_one_text)


def _product(graph: "OnnxGraph", weights: Weights, dense: str, x: Any, factor: np.float32) -> str:
    """Multiply by a dense layer's kernel and by `factor`; in integers, if the kernel is int8."""
    kernel = weights[f"{dense}/kernel"]
    step = weights.get(f"{dense}/kernel_step")
    if step is None:
        return graph.node("Gemm", x, kernel, alpha=float(factor))
    # Each token has a step of its own.
    largest = graph.node("ReduceMax", graph.node("Abs", x), [1])
    token_step = graph.node("Mul", largest, np.float32(1 / 127))
    token_step = graph.node("Add", token_step, np.float32(1e-20))
    zero_points = graph.node("Expand", _ZERO_POINT, graph.node("Shape", x, end=1))
    steps = graph.node("Reshape", token_step, [-1])
    rounded = graph.node("QuantizeLinear", x, steps, zero_points, axis=0)
    column_steps = graph.node("Reshape", step, [-1])
    sums = graph.kernel("MatMulIntegerToFloat", rounded, kernel, factor, column_steps, _ZERO_POINT)
    return graph.node("Mul", sums, token_step)
