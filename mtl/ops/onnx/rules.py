"""TensorFlow ops as ONNX nodes: only those that mtl's models use, and only as they use them."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from mtl.backend import tf
from mtl.files import Arrays

ONNXRUNTIME = "com.microsoft"  # the domain of onnxruntime's own ops
# These ops differ only in name. Integer division rounds alike in TensorFlow and ONNX for operands
# that are not negative, and only such results are used.
_RENAMED = {
    "AddV2": "Add",
    "BiasAdd": "Add",
    "RealDiv": "Div",
    "FloorDiv": "Div",
    "FloorMod": "Mod",
    "Maximum": "Max",
    "Minimum": "Min",
    "GreaterEqual": "GreaterOrEqual",
    "LogicalAnd": "And",
    "LogicalOr": "Or",
    "SelectV2": "Where",
}
_SAME_NAME = (
    "Identity",
    "Sub",
    "Mul",
    "Abs",
    "Sign",
    "Log",
    "Exp",
    "Softmax",
    "Less",
    "Greater",
    "Equal",
    "Erf",
    "Sigmoid",
)
_RENAMED |= {name: name for name in _SAME_NAME}
_REDUCTIONS = {
    "Sum": "ReduceSum",
    "Max": "ReduceMax",
    "Min": "ReduceMin",
    "Prod": "ReduceProd",
    "Mean": "ReduceMean",
}


def _without_values(name: str, array: np.ndarray) -> Any:
    """Return an external initializer. A session is given its values when it starts."""
    return TensorProto(
        name=name,
        dims=array.shape,
        data_type=helper.np_dtype_to_tensor_dtype(array.dtype),
        data_location=TensorProto.EXTERNAL,
        external_data=[{"key": "location", "value": "memory"}],
    )


def _mask_bit(op: tf.Operation, mask: str, bit: int) -> bool:
    """Return whether the bit number `bit` is set in the op's attribute `mask`."""
    return bool(op.get_attr(mask) >> bit & 1)


def element_type(tensor: tf.Tensor) -> int:
    """Return ONNX's code for the type of the tensor's elements."""
    return helper.np_dtype_to_tensor_dtype(np.dtype(tensor.dtype.as_numpy_dtype))


def _static(tensor: tf.Tensor) -> Any:
    """Return the value of a constant tensor as a Python number or list."""
    return tf.get_static_value(tensor).tolist()


class OnnxGraph:
    """An ONNX graph while it is built.

    A method that is named after a TensorFlow op is the rule for that op. It takes the op and its
    inputs, adds nodes that compute the same, and returns the name of the result, or a list of names
    if there are several.
    """

    def __init__(self, names: dict[str, str], large: Arrays) -> None:
        self.names = names  # from a TensorFlow tensor's name to its name in ONNX
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.external: Arrays = {}  # the values that some of the constants lack
        self._large = large
        self._numbers = itertools.count()

    def add(self, op: tf.Operation) -> None:
        """Add the nodes for `op`, and note the names of its results."""
        if op.type in _RENAMED:
            results = self.node(_RENAMED[op.type], *op.inputs)
        elif op.type in _REDUCTIONS:
            results = self._reduce(op, *op.inputs)
        elif op.type == "Any":  # a method of that name would hide the type `Any`
            results = self._any(op, *op.inputs)
        elif hasattr(self, op.type):
            results = getattr(self, op.type)(op, *op.inputs)
        else:
            raise NotImplementedError(f"The op {op.type} needs an ONNX rule in {__name__}.")
        names = [results] if isinstance(results, str) else results
        for tensor, name in zip(op.outputs, names, strict=True):
            self.names[tensor.name] = name

    def name(self, value: Any) -> str:
        """Return the ONNX name of a node's result, a TensorFlow tensor, or a plain value.

        A plain value is added to the constants, and so is a constant tensor at its first use.
        """
        if isinstance(value, str):
            return value
        if tf.is_tensor(value):
            if value.name not in self.names:
                self.names[value.name] = self._constant(value.op)
            return self.names[value.name]
        array = np.asarray(value, np.int64 if isinstance(value, int | list) else None)
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def _constant(self, op: tf.Operation) -> str:
        if op.name not in self._large:
            return self.name(tf.make_ndarray(op.get_attr("value")))
        array = self._large[op.name]
        if array.size <= 1:
            return self.name(array)
        self.constants.append(_without_values(op.name, array))
        self.external[op.name] = array
        return op.name

    def node(self, kind: str, *inputs: Any, outputs: int = 1, **attributes: Any) -> Any:
        """Add a node, and return the name of its result, or a list if it has several `outputs`."""
        arguments = list(map(self.name, inputs))
        results = [f"n{next(self._numbers)}" for _ in range(outputs)]
        self.nodes.append(helper.make_node(kind, arguments, results, **attributes))
        return results[0] if outputs == 1 else results

    def kernel(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node of one of onnxruntime's own ops, and return the name of its result."""
        return self.node(kind, *inputs, domain=ONNXRUNTIME, **attributes)

    def for_each_text(self, tokens: str, lengths: Any, rule: Callable[[str], str]) -> str:
        """Add a loop over the texts whose float rows lie end to end in `tokens`.

        `rule` adds the nodes for one text's rows. Its results are put end to end again.
        """
        texts = self.node("SplitToSequence", tokens, lengths)
        outside, self.nodes = self.nodes, []
        text = f"n{next(self._numbers)}"
        given, result = (
            helper.make_tensor_value_info(name, TensorProto.FLOAT, [None, None])
            for name in (text, rule(text))
        )
        body = helper.make_graph(self.nodes, "text", [given], [result])
        self.nodes = outside
        return self.node("ConcatFromSequence", self.node("SequenceMap", texts, body=body), axis=0)

    def long(self, x: Any) -> str:
        """Add a cast of `x` to int64, which ONNX wants for shapes, and return its name."""
        return self.node("Cast", x, to=TensorProto.INT64)

    def Cast(self, op: Any, x: Any) -> str:
        return self.node("Cast", x, to=element_type(op.outputs[0]))

    def Shape(self, op: Any, x: Any) -> str:
        return self.Cast(op, self.node("Shape", x))

    def Size(self, op: Any, x: Any) -> str:
        return self.Cast(op, self.node("Size", x))

    def Range(self, op: Any, *bounds: Any) -> str:
        return self.node("Range", *bounds)

    def Fill(self, op: Any, shape: Any, value: Any) -> str:
        return self.node("Expand", value, self.long(shape))

    def OnesLike(self, op: Any, x: Any) -> str:
        return self.node("Expand", np.ones((), x.dtype.as_numpy_dtype), self.node("Shape", x))

    def Reshape(self, op: Any, x: Any, shape: Any) -> str:
        return self.node("Reshape", x, self.long(shape))

    def Tile(self, op: Any, x: Any, multiples: Any) -> str:
        return self.node("Tile", x, self.long(multiples))

    def Transpose(self, op: Any, x: Any, order: Any) -> str:
        return self.node("Transpose", x, perm=_static(order))

    def Pad(self, op: Any, x: Any, amounts: Any) -> str:
        return self.node("Pad", x, np.array(_static(amounts)).T.ravel().tolist())

    def ConcatV2(self, op: Any, *inputs: Any) -> str:
        return self.node("Concat", *inputs[:-1], axis=_static(inputs[-1]))

    def Pack(self, op: Any, *inputs: Any) -> str:
        axis = op.get_attr("axis")
        return self.node("Concat", *(self.node("Unsqueeze", x, [axis]) for x in inputs), axis=axis)

    def Unpack(self, op: Any, x: Any) -> list[str]:
        return [self.node("Gather", x, i, axis=op.get_attr("axis")) for i in range(len(op.outputs))]

    def Split(self, op: Any, axis: Any, x: Any) -> Any:
        count = len(op.outputs)
        return self.node("Split", x, axis=_static(axis), num_outputs=count, outputs=count)

    def SplitV(self, op: Any, x: Any, sizes: Any, axis: Any) -> Any:
        return self.node("Split", x, _static(sizes), axis=_static(axis), outputs=len(op.outputs))

    def StridedSlice(self, op: Any, x: Any, begins: Any, ends: Any, strides: Any) -> str:
        result = self.name(x)
        axis = 0
        bounds = zip(_static(begins), _static(ends), _static(strides), strict=True)
        for bit, (begin, end, stride) in enumerate(bounds):
            from_start = _mask_bit(op, "begin_mask", bit)
            to_end = _mask_bit(op, "end_mask", bit)
            drops_axis = _mask_bit(op, "shrink_axis_mask", bit)
            if _mask_bit(op, "new_axis_mask", bit):
                result = self.node("Unsqueeze", result, [axis])
            elif drops_axis:
                result = self.node("Gather", result, begin, axis=axis)
            elif not (from_start and to_end):
                start = 0 if from_start else begin
                stop = 2**31 if to_end else end
                result = self.node("Slice", result, [start], [stop], [axis], [stride])
            if not drops_axis:
                axis += 1
        return result

    def GatherV2(self, op: Any, table: Any, index: Any, axis: Any) -> str:
        if table.shape.rank == index.shape.rank == 1:  # Gather would copy each number by itself
            return self.node("GatherElements", table, index)
        return self.node("Gather", table, index, axis=_static(axis))

    def Where(self, op: Any, mask: Any) -> str:
        return self.node("Transpose", self.node("NonZero", mask))

    def Unique(self, op: Any, x: Any) -> list[str]:
        values, _, inverse, _ = self.node("Unique", self.long(x), sorted=0, outputs=4)
        return [self.Cast(op, values), self.node("Cast", inverse, to=element_type(op.outputs[1]))]

    def Cumsum(self, op: Any, x: Any, axis: Any) -> str:
        return self.node("CumSum", x, axis, exclusive=int(op.get_attr("exclusive")))

    def UnsortedSegmentSum(self, op: Any, x: Any, segments: Any, count: Any) -> str:
        rows = self.node("Reshape", self.long(count), [1])
        shape = self.node("Concat", rows, self.node("Shape", x, start=1), axis=0)
        zeros = self.node("Expand", np.zeros((), x.dtype.as_numpy_dtype), shape)
        column = self.node("Reshape", segments, [-1, *[1] * (x.shape.rank - 1)])
        index = self.node("Expand", column, self.node("Shape", x))
        return self.node("ScatterElements", zeros, index, x, reduction="add")

    def LowerBound(self, op: Any, table: Any, keys: Any) -> str:
        """Search for `keys` in a sorted `table` of one row, by an unrolled binary search."""
        size = table.shape[1]
        below = self.node("Expand", 0, self.node("Shape", keys))
        for bit in reversed(range(size.bit_length())):
            more = self.node("Min", self.node("Add", below, 1 << bit), size)
            found = self.node("GatherElements", table, self.node("Sub", more, 1), axis=1)
            below = self.node("Where", self.node("Less", found, keys), more, below)
        return self.Cast(op, below)

    def _reduce(self, op: Any, x: Any, axes: Any) -> str:
        listed = np.ravel(_static(axes)).tolist()
        kind = "ReduceMax" if op.type == "Any" else _REDUCTIONS[op.type]
        return self.node(kind, x, listed, keepdims=int(op.get_attr("keep_dims")))

    def _any(self, op: Any, x: Any, axes: Any) -> str:
        return self.Cast(op, self._reduce(op, self.node("Cast", x, to=TensorProto.INT32), axes))

    def ArgMax(self, op: Any, x: Any, axis: Any) -> str:
        return self.node("ArgMax", x, axis=_static(axis), keepdims=0)

    def NotEqual(self, op: Any, a: Any, b: Any) -> str:
        return self.node("Not", self.node("Equal", a, b))

    def Log1p(self, op: Any, x: Any) -> str:
        return self.node("Log", self.node("Add", x, np.float32(1)))

    def Square(self, op: Any, x: Any) -> str:
        return self.node("Mul", x, x)

    def Rsqrt(self, op: Any, x: Any) -> str:
        return self.node("Reciprocal", self.node("Sqrt", x))

    def LeakyRelu(self, op: Any, x: Any) -> str:
        return self.node("LeakyRelu", x, alpha=op.get_attr("alpha"))

    def MatMul(self, op: Any, a: Any, b: Any) -> str:
        return self.node("Gemm", a, b, transB=int(op.get_attr("transpose_b")))

    def BatchMatMulV2(self, op: Any, a: Any, b: Any) -> str:
        *others, rows, columns = range(b.shape.rank)
        if op.get_attr("adj_y"):
            b = self.node("Transpose", b, perm=[*others, columns, rows])
        return self.node("MatMul", a, b)
