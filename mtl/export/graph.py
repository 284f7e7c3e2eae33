"""The frozen graph: raw text in, probabilities out, in core ops and constants only."""

import json
from typing import Any

import numpy as np

from mtl.backend import tf
from mtl.config.schema import INPUTS
from mtl.errors import InputError
from mtl.inference.kept import meta_of
from mtl.model import network, predictor
from mtl.model.convolution import Convolution, convolve
from mtl.model.kept import KeptModel
from mtl.text.graph import encode

MOST_BYTES = 2_000_000_000  # protobuf's limit is 2 GiB


def check_size(task: str, size: int) -> None:
    if size > MOST_BYTES:
        raise InputError(
            f"The export of {task!r} would take {size / 1e9:.1f} GB, and a graph holds 2 GB. Lower "
            "text.max_words, vectors.max_words, vectors.dim, model.filters or model.hidden."
        )


def freeze(kept: KeptModel) -> Any:
    """A GraphDef with the tensors text, text_b, prob, label, labels and meta."""
    with tf.Graph().as_default() as graph:
        sides = [tf.compat.v1.placeholder(tf.string, [None], n) for n in INPUTS[: kept.shape.sides]]
        labels = tf.constant(kept.labels, name="labels")
        tf.constant(json.dumps(meta_of(kept)), name="meta")
        with tf.name_scope("tokenizer"):
            # Stacking, unlike joining, refuses sides of unequal size.
            texts = tf.reshape(tf.stack(sides), [-1])
            ids, lengths = encode(texts, kept.tokenizer, kept.vocabulary)
        prob = probabilities(kept, ids, lengths, convolve)
        tf.gather(labels, tf.argmax(prob, 1), name="label")
    graph_def = graph.as_graph_def()
    _strip_defaults(graph_def, graph)
    return graph_def


def probabilities(
    kept: KeptModel, ids: tf.Tensor, lengths: tf.Tensor, convolution: Convolution
) -> tf.Tensor:
    """Add the model to the current graph, with its weights as constants, as the tensor `prob`."""
    check_size(kept.task, sum(array.nbytes for array in kept.weights.values()))
    arrays = network.joined(kept.shape, kept.weights, np.concatenate)
    unused = {"keys", *kept.shape.encoders, *["stems"] * ("ngrams/keys" not in kept.weights)}
    arrays |= {k: v for k, v in kept.weights.items() if k.split("/")[0] not in unused}
    with tf.name_scope("weights"):
        weights = {name: tf.constant(array, name=name) for name, array in arrays.items()}
    with tf.name_scope("model"):
        logits = predictor.logits((kept.shape, convolution), weights, ids, lengths)
    return tf.nn.softmax(logits, name="prob")


def saved_model(kept: KeptModel) -> Any:
    """The frozen graph as a SavedModel, with the signature that TensorFlow Serving calls."""
    from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

    def info(name: str, dtype: tf.DType, *more: int) -> Any:
        shape = tf.TensorShape([None, *more]).as_proto()
        return tf.compat.v1.TensorInfo(
            name=f"{name}:0", dtype=dtype.as_datatype_enum, tensor_shape=shape
        )

    signature = tf.compat.v1.saved_model.build_signature_def(
        {name: info(name, tf.string) for name in INPUTS[: kept.shape.sides]},
        {"label": info("label", tf.string), "prob": info("prob", tf.float32, len(kept.labels))},
        tf.saved_model.PREDICT_METHOD_NAME,
    )
    meta_graph = tf.compat.v1.MetaGraphDef(
        meta_info_def={"tags": [tf.saved_model.SERVING], "stripped_default_attrs": True},
        graph_def=freeze(kept),
        signature_def={tf.saved_model.DEFAULT_SERVING_SIGNATURE_DEF_KEY: signature},
    )
    return SavedModel(saved_model_schema_version=1, meta_graphs=[meta_graph])


def _strip_defaults(graph_def: Any, graph: tf.Graph) -> None:
    """An older TensorFlow refuses attributes that it does not know, even at their defaults."""
    for node in graph_def.node:
        for attribute in graph.get_operation_by_name(node.name).op_def.attr:
            if (
                attribute.HasField("default_value")
                and node.attr.get(attribute.name) == attribute.default_value
            ):
                del node.attr[attribute.name]
