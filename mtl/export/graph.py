"""The frozen graph: raw text in, probabilities out, in core ops and constants only."""

import json
from typing import Any

from mtl.backend import tf
from mtl.errors import InputError
from mtl.inference.kept import meta_of
from mtl.model import predictor
from mtl.model.convolution import convolve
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
    check_size(kept.task, sum(array.nbytes for array in kept.weights.values()))
    with tf.Graph().as_default() as graph:
        names = ["text", "text_b"][: kept.shape.sides]
        sides = [tf.compat.v1.placeholder(tf.string, [None], name) for name in names]
        labels = tf.constant(kept.labels, name="labels")
        tf.constant(json.dumps(meta_of(kept)), name="meta")
        with tf.name_scope("tokenizer"):
            # Stacking, unlike joining, refuses sides of unequal size.
            texts = tf.reshape(tf.stack(sides), [-1])
            ids, lengths = encode(texts, kept.tokenizer, kept.vocabulary)
        with tf.name_scope("weights"):
            unused = ("keys", *["stems"] * ("ngrams/keys" not in kept.weights))
            weights = {
                k: tf.constant(v, name=k) for k, v in kept.weights.items() if k not in unused
            }
        with tf.name_scope("model"):
            logits = predictor.logits((kept.shape, convolve), weights, ids, lengths)
            best = tf.argmax(logits, 1)
        tf.nn.softmax(logits, name="prob")
        tf.gather(labels, best, name="label")
    graph_def = graph.as_graph_def()
    _strip_defaults(graph_def, graph)
    return graph_def


def _strip_defaults(graph_def: Any, graph: tf.Graph) -> None:
    """An older TensorFlow refuses attributes that it does not know, even at their defaults."""
    for node in graph_def.node:
        for attribute in graph.get_operation_by_name(node.name).op_def.attr:
            if (
                attribute.HasField("default_value")
                and node.attr.get(attribute.name) == attribute.default_value
            ):
                del node.attr[attribute.name]
