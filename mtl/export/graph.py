"""The frozen graph: raw text in, probabilities out, in core ops and constants only."""

import json
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mtl.backend import tf
from mtl.core.outline import ArrayCollector, Outline
from mtl.core.task import FAMILIARITY
from mtl.encoders.encoder import Inputs
from mtl.errors import InputError
from mtl.export.inputs import placeholders, tokenized
from mtl.model.joint import member_tensors
from mtl.model.kept import KeptModel, modules_of
from mtl.network import layers
from mtl.network.batch import Batch
from mtl.ops.convolution import Convolution, convolve
from mtl.runtime.compiled_parts import COMPILED_PARTS
from mtl.runtime.constants import digest_of
from mtl.runtime.model import output_scope
from mtl.runtime.seal import SEAL, WEIGHTS, Seal

MOST_BYTES = 2_000_000_000  # protobuf's limit is 2 GiB
_LARGE_BYTES = 4_096


class _Frozen(NamedTuple):
    graph_def: Any
    inputs: dict[str, tf.Tensor]
    outputs: dict[str, tf.Tensor]


def check_size(task: str, size: int) -> None:
    """Refuse a task whose weights take more bytes than a graph can hold."""
    if size > MOST_BYTES:
        raise InputError(
            f"The export of {task!r} would take {size / 1e9:.1f} GB, and a graph holds 2 GB. Lower "
            "text.max_words, vectors.max_words, vectors.dim, model.filters or model.hidden, or "
            "choose a smaller backbone."
        )


def freeze(kept: KeptModel) -> Any:
    """Return the model as a GraphDef. docs/deploying.md lists its tensors."""
    return _frozen(kept).graph_def


def _frozen(kept: KeptModel) -> _Frozen:
    large: dict[str, np.ndarray] = {}

    def constant(array: np.ndarray, name: str) -> tf.Tensor:
        """TensorFlow would hold several copies of a large array, so that comes in afterwards.

        So does a single number, which TensorFlow would store in another form.
        """
        if array.nbytes < _LARGE_BYTES and array.size > 1:
            return tf.constant(array, name=name)
        tensor = tf.compat.v1.placeholder(array.dtype, array.shape, name)
        large[tensor.op.name] = array
        return tensor

    with tf.Graph().as_default() as graph:
        texts = placeholders(kept)
        tf.constant(json.dumps(kept.meta().to_json()), name="meta")
        with tf.name_scope("tokenizer"):
            inputs = tokenized(kept, texts)
        outputs, outline = add_model(kept, inputs, convolve, constant)
    graph_def = graph.as_graph_def()
    _strip_defaults(graph_def, graph)
    for node in graph_def.node:
        if node.name in large:
            _make_constant(node, large[node.name])
    if _runs_on_kernels(kept):
        _seal(graph_def, outline)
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


def _seal(graph_def: Any, outline: Outline) -> None:
    digest = digest_of(node.SerializeToString(deterministic=True) for node in graph_def.node)
    seal = Seal(digest=digest, outline=outline, leak=layers.LEAK, epsilon=layers.EPSILON)
    with tf.Graph().as_default():
        graph_def.node.append(tf.constant(json.dumps(seal.to_json()), name=SEAL).op.node_def)


def add_model(
    kept: KeptModel,
    inputs: Inputs,
    convolution: Convolution,
    constant: Callable[..., tf.Tensor] = tf.constant,
) -> tuple[dict[str, tf.Tensor], Outline]:
    """Add the model to the current graph, with its weights as constants.

    Returns its output tensors, and the outline that names those constants.
    """
    collector = ArrayCollector()
    outline = kept.map_modules(lambda module: module.for_export()).outline(collector)
    check_size(kept.task, sum(array.nbytes for array in collector.arrays.values()))
    with tf.name_scope(WEIGHTS):
        constants = {name: constant(array, name=name) for name, array in collector.arrays.items()}
    trunk, outputs, joints, familiarity = modules_of(kept.input, outline, constants)
    with tf.name_scope("model"):
        batch = Batch(trunk, convolution, inputs)
        logits = {output.name: output.terms.logits(batch) for output in outputs}
        together = {k: x for joint in joints for k, x in joint.graph_answers(logits).items()}
    tensors: dict[str, tf.Tensor] = {}
    probabilities = []
    for number, output in enumerate(kept.asked):
        scope = output_scope(number) if kept.is_table else ""
        with tf.compat.v1.get_default_graph().name_scope(scope):
            if output.name in together:
                own = member_tensors(together[output.name], output.labels)
            else:
                own = output.objective.graph_outputs(logits[output.name], output.labels)
        tensors |= {scope + name: tensor for name, tensor in own.items()}
        if output.labels:
            probabilities.append(own["prob"])
    if familiarity is not None:
        with tf.name_scope("signs"):
            share = familiarity.graph(batch, probabilities)
        tensors[FAMILIARITY] = tf.identity(share, name=FAMILIARITY)
    return tensors, outline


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
