"""The frozen graph: raw text in, probabilities out, in core ops and constants only."""

import json
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mtl.backend import tf
from mtl.encoders import transformer_layers as bert
from mtl.errors import InputError
from mtl.model import predictor
from mtl.model.kept import KeptModel
from mtl.network import layers
from mtl.ngrams.table import SPELLING
from mtl.ops.convolution import Convolution, convolve
from mtl.runtime.constants import SEAL, SEAL_VERSION, digest_of
from mtl.text.graph import encode
from mtl.text.piece_graph import encode_pieces
from mtl.text.pieces import TOKENIZER

MOST_BYTES = 2_000_000_000  # protobuf's limit is 2 GiB
_LARGE_BYTES = 4_096


def check_size(task: str, size: int) -> None:
    if size > MOST_BYTES:
        raise InputError(
            f"The export of {task!r} would take {size / 1e9:.1f} GB, and a graph holds 2 GB. Lower "
            "text.max_words, vectors.max_words, vectors.dim, model.filters or model.hidden, or "
            "choose a smaller backbone."
        )


def freeze(kept: KeptModel) -> Any:
    """A GraphDef with the tensors text, text_b, prob, label, labels and meta."""
    return _frozen(kept)[0]


def _frozen(kept: KeptModel) -> tuple[Any, dict[str, tf.Tensor], dict[str, tf.Tensor]]:
    """Also its inputs and its outputs, by name."""
    with tf.Graph().as_default() as graph:
        inputs = {n: tf.compat.v1.placeholder(tf.string, [None], n) for n in kept.shape.input.names}
        tf.constant(json.dumps(kept.meta().to_json()), name="meta")
        with tf.name_scope("tokenizer"):
            # Stacking, unlike joining, refuses sides of unequal size.
            texts = tf.reshape(tf.stack(list(inputs.values())), [-1])
            encoded = encode(texts, kept.tokenizer, kept.vocabulary, kept.spelled)
            if transformer := kept.shape.transformer:
                encoded = *encode_pieces(texts, transformer.tokenizer(kept.weights)), *encoded
        large: dict[str, np.ndarray] = {}

        def constant(array: np.ndarray, name: str) -> tf.Tensor:
            """TensorFlow would hold several copies of it, so a large one comes in afterwards.

            So does a single number, which TensorFlow would store in another form.
            """
            if array.nbytes < _LARGE_BYTES and array.size > 1:
                return tf.constant(array, name=name)
            tensor = tf.compat.v1.placeholder(array.dtype, array.shape, name)
            large[tensor.op.name] = array
            return tensor

        outputs = add_model(kept, encoded, convolve, constant)
    graph_def = graph.as_graph_def()
    _strip_defaults(graph_def, graph)
    for node in (node for node in graph_def.node if node.name in large):
        node.op, value = "Const", node.attr["value"].tensor
        value.dtype, value.tensor_content = node.attr["dtype"].type, large[node.name].tobytes()
        value.tensor_shape.CopyFrom(node.attr["shape"].shape)
        del node.attr["shape"]
    if not kept.shape.input.pair and not kept.shape.transformer:
        _seal(graph_def, kept)
    return graph_def, inputs, outputs


def _seal(graph_def: Any, kept: KeptModel) -> None:
    """Mark the graph as one that `runtime/compiled.py` can run."""
    digest = digest_of(node.SerializeToString(deterministic=True) for node in graph_def.node)
    shape: dict[str, Any] = {"encoders": kept.shape.encoders, "widths": kept.shape.widths}
    shape |= {"window": kept.shape.window, "leak": layers.LEAK, "epsilon": layers.EPSILON}
    seal = {"version": SEAL_VERSION, "digest": digest, "spelled": kept.spelled, **shape}
    with tf.Graph().as_default():
        graph_def.node.append(tf.constant(json.dumps(seal), name=SEAL).op.node_def)


def add_model(
    kept: KeptModel,
    inputs: Sequence[tf.Tensor],
    convolution: Convolution,
    constant: Callable[..., tf.Tensor] = tf.constant,
) -> dict[str, tf.Tensor]:
    """Add the model to the current graph, with its weights as constants. Returns its outputs."""
    check_size(kept.task, sum(array.nbytes for array in kept.weights.values()))
    arrays = layers.joined(kept.shape, kept.weights, np.concatenate) if kept.shape.encoders else {}
    unused = {"keys", *kept.shape.encoders}
    if "ngrams/keys" not in kept.weights:
        unused.add("stems")
    arrays |= {k: v for k, v in kept.weights.items() if k.split("/")[0] not in unused}
    arrays = {name: array for name, array in arrays.items() if name not in (SPELLING, TOKENIZER)}
    with tf.name_scope("weights"):
        weights = {name: constant(array, name=name) for name, array in arrays.items()}
    with tf.name_scope("model"):
        if transformer := kept.shape.transformer:
            vectors = bert.frozen_vectors(transformer, weights, *inputs[:2])
            inputs = *inputs[:2], vectors, *inputs[2:]
        logits = predictor.logits((kept.shape, convolution), weights, *inputs)
    return kept.shape.objective.graph_outputs(logits, kept.labels)


def saved_model(kept: KeptModel) -> Any:
    """The frozen graph as a SavedModel, with the signature that TensorFlow Serving calls."""
    from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

    def info(tensor: tf.Tensor) -> Any:
        dtype, shape = tensor.dtype.as_datatype_enum, tensor.shape.as_proto()
        return tf.compat.v1.TensorInfo(name=tensor.name, dtype=dtype, tensor_shape=shape)

    graph_def, inputs, outputs = _frozen(kept)
    signature = tf.compat.v1.saved_model.build_signature_def(
        {name: info(tensor) for name, tensor in inputs.items()},
        {name: info(tensor) for name, tensor in outputs.items()},
        tf.saved_model.PREDICT_METHOD_NAME,
    )
    meta_graph = tf.compat.v1.MetaGraphDef(
        meta_info_def={"tags": [tf.saved_model.SERVING], "stripped_default_attrs": True},
        graph_def=graph_def,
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
