"""The frozen graph: raw text in, probabilities out, in core ops and constants only."""

import json
import zlib
from typing import Any, NamedTuple

import numpy as np

from mtl.backend import tf
from mtl.core.outline import Outline
from mtl.export.inputs import placeholders, tokenized
from mtl.export.model_ops import add_model
from mtl.export.onnx import translated
from mtl.model.kept import KeptModel
from mtl.network import layers
from mtl.ops.convolution import convolve
from mtl.ops.graph_weights import GraphWeights
from mtl.runtime.compiled_parts import COMPILED_PARTS
from mtl.runtime.constants import digest_of
from mtl.runtime.seal import SEAL, TWIN, Seal


class _Frozen(NamedTuple):
    graph_def: Any
    inputs: dict[str, tf.Tensor]
    outputs: dict[str, tf.Tensor]


def freeze(kept: KeptModel) -> Any:
    """Return the model as a GraphDef. docs/deploying.md lists its tensors."""
    return _frozen(kept).graph_def


def _frozen(kept: KeptModel) -> _Frozen:
    constants = GraphWeights()
    with tf.Graph().as_default() as graph:
        texts = placeholders(kept)
        tf.constant(json.dumps(kept.meta().to_json()), name="meta")
        with tf.name_scope("tokenizer"):
            inputs = tokenized(kept, texts)
        outputs, outline = add_model(kept, inputs, convolve, constants.add)
    graph_def = graph.as_graph_def()
    _strip_defaults(graph_def, graph)
    for node in graph_def.node:
        if node.name in constants.large:
            _make_constant(node, constants.large[node.name])
    twin_weights = None if _runs_on_kernels(kept) else _add_twin(graph_def, kept)
    _seal(graph_def, outline, twin_weights)
    return _Frozen(graph_def, texts, outputs)


def _make_constant(placeholder: Any, array: np.ndarray) -> None:
    placeholder.op = "Const"
    value = placeholder.attr["value"].tensor
    value.dtype = placeholder.attr["dtype"].type
    value.tensor_content = array.tobytes()
    value.tensor_shape.CopyFrom(placeholder.attr["shape"].shape)
    del placeholder.attr["shape"]


def _runs_on_kernels(kept: KeptModel) -> bool:
    compiled = all(part.kind in COMPILED_PARTS for part in kept.parts)
    return compiled and not kept.input.pair and not kept.on_a_transformer


def _add_twin(graph_def: Any, kept: KeptModel) -> list[str]:
    """Add the model once more, for onnxruntime. Return the names of the nodes that it reads."""
    twin = translated(kept)
    _add_string(graph_def, TWIN, zlib.compress(twin.model.SerializeToString(deterministic=True)))
    return list(twin.weights)


def _seal(graph_def: Any, outline: Outline, twin_weights: list[str] | None) -> None:
    seal = Seal(
        digest=digest_of(node.SerializeToString(deterministic=True) for node in graph_def.node),
        outline=outline,
        leak=layers.LEAK,
        epsilon=layers.EPSILON,
        twin_weights=twin_weights,
    )
    _add_string(graph_def, SEAL, json.dumps(seal.to_json()))


def _add_string(graph_def: Any, name: str, value: str | bytes) -> None:
    with tf.Graph().as_default():
        graph_def.node.append(tf.constant(value, name=name).op.node_def)


def saved_model(kept: KeptModel) -> Any:
    """Return the frozen graph as a SavedModel, with the signature that TensorFlow Serving calls."""
    from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

    def info(tensor: tf.Tensor) -> Any:
        return tf.compat.v1.TensorInfo(
            name=tensor.name,
            dtype=tensor.dtype.as_datatype_enum,
            tensor_shape=tensor.shape.as_proto(),
        )

    frozen = _frozen(kept)
    signature = tf.compat.v1.saved_model.build_signature_def(
        {name: info(tensor) for name, tensor in frozen.inputs.items()},
        {name: info(tensor) for name, tensor in frozen.outputs.items()},
        tf.saved_model.PREDICT_METHOD_NAME,
    )
    meta_graph = tf.compat.v1.MetaGraphDef(
        meta_info_def={"tags": [tf.saved_model.SERVING], "stripped_default_attrs": True},
        graph_def=frozen.graph_def,
        signature_def={tf.saved_model.DEFAULT_SERVING_SIGNATURE_DEF_KEY: signature},
    )
    return SavedModel(saved_model_schema_version=1, meta_graphs=[meta_graph])


def _strip_defaults(graph_def: Any, graph: tf.Graph) -> None:
    """An older TensorFlow refuses attributes that it does not know, even at their defaults."""
    for node in graph_def.node:
        for attribute in graph.get_operation_by_name(node.name).op_def.attr:
            default = attribute.default_value
            if attribute.HasField("default_value") and node.attr.get(attribute.name) == default:
                del node.attr[attribute.name]
