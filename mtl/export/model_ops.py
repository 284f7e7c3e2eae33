"""A model's ops from token ids to answers, which every export format has."""

from collections.abc import Callable

import numpy as np

from mtl.backend import tf
from mtl.core.outline import ArrayCollector, Outline
from mtl.core.task import FAMILIARITY
from mtl.encoders.encoder import Inputs
from mtl.errors import InputError
from mtl.model.joint import member_tensors
from mtl.model.kept import KeptModel, modules_of
from mtl.network.batch import Batch
from mtl.ops.convolution import Convolution
from mtl.runtime.model import output_scope
from mtl.runtime.seal import WEIGHTS

MOST_BYTES = 2_000_000_000  # protobuf's limit is 2 GiB


def check_size(task: str, size: int) -> None:
    """Refuse a task whose weights take more bytes than a graph can hold."""
    if size > MOST_BYTES:
        raise InputError(
            f"The export of {task!r} would take {size / 1e9:.1f} GB, and a graph holds 2 GB. Lower "
            "text.max_words, vectors.max_words, vectors.dim, model.filters or model.hidden, or "
            "choose a smaller backbone."
        )


def add_model(
    kept: KeptModel,
    inputs: Inputs,
    convolution: Convolution,
    constant: Callable[[np.ndarray, str], tf.Tensor],
) -> tuple[dict[str, tf.Tensor], Outline]:
    """Add the model to the current graph, with its weights as constants.

    Returns its output tensors, and the outline that names those constants.
    """
    collector = ArrayCollector()
    outline = kept.map_modules(lambda module: module.for_export()).outline(collector)
    check_size(kept.task, sum(array.nbytes for array in collector.arrays.values()))
    with tf.name_scope(WEIGHTS):
        constants = {name: constant(array, name) for name, array in collector.arrays.items()}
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
