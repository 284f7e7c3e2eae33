"""A TensorFlow graph as an ONNX model, op by op, through the rules in `rules.py`.

The model is thereby written once. tf2onnx would do in principle, but can write an invalid file
without an error. Each export is compared with the trained model, which checks those rules.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from onnx import helper, numpy_helper

from mtl.backend import tf
from mtl.files import Arrays
from mtl.ops.onnx.fusing import Fused
from mtl.ops.onnx.rules import ONNXRUNTIME, OnnxGraph, element_type

OPSET = 18
IR_VERSION = 8


class Translated(NamedTuple):
    """An ONNX model without its large weights."""

    model: Any
    weights: Arrays  # by the names of its external initializers

    def whole(self) -> Any:
        """Return a copy of the model that holds its weights."""
        model = type(self.model)()
        model.CopyFrom(self.model)
        for tensor in model.graph.initializer:
            if tensor.name in self.weights:
                tensor.CopyFrom(numpy_helper.from_array(self.weights[tensor.name], tensor.name))
        return model


def translate(
    inputs: Sequence[tf.Tensor], outputs: Sequence[tf.Tensor], large: Arrays
) -> Translated:
    """Return an ONNX model that computes `outputs` from the placeholders `inputs`.

    All are of a `GraphToTranslate`. The model's inputs and outputs have the names of those tensors'
    ops. `large` has the values of the weights' placeholders, as `GraphWeights` gives them.
    """
    graph = OnnxGraph({tensor.name: tensor.op.name for tensor in inputs}, large)
    fused = outputs[0].graph.fused
    for op in _needed_ops(outputs, fused):
        if op in fused:
            graph.names[op.outputs[0].name] = fused[op].rule(graph)
        elif op.type not in ("Placeholder", "Const"):
            graph.add(op)
    for output in outputs:
        graph.nodes.append(
            helper.make_node("Identity", [graph.names[output.name]], [output.op.name])
        )
    body = helper.make_graph(
        nodes=graph.nodes,
        name="mtl",
        inputs=[_value_info(tensor) for tensor in inputs],
        outputs=[_value_info(tensor) for tensor in outputs],
        initializer=graph.constants,
    )
    opsets = [helper.make_opsetid("", OPSET)]
    if fused:
        opsets.append(helper.make_opsetid(ONNXRUNTIME, 1))
    model = helper.make_model(
        body, producer_name="mtl", ir_version=IR_VERSION, opset_imports=opsets
    )
    return Translated(model, graph.external)


def _needed_ops(
    outputs: Sequence[tf.Tensor], fused: dict[tf.Operation, Fused]
) -> list[tf.Operation]:
    """Return the ops that `outputs` depend on, in the order in which they were made."""
    ops = outputs[0].graph.get_operations()
    needed = {output.op for output in outputs}
    for op in reversed(ops):
        if op in needed:
            needed.update(tensor.op for tensor in fused.get(op, op).inputs)
    return [op for op in ops if op in needed]


def _value_info(tensor: tf.Tensor) -> Any:
    """Return ONNX's description of an input or an output: its name, type and shape."""
    return helper.make_tensor_value_info(
        tensor.op.name, element_type(tensor), tensor.shape.as_list()
    )
