"""The ONNX export: token ids in, probabilities out, with the tokenizer in its metadata."""

import json
from typing import Any

import onnx

from mtl.backend import tf
from mtl.export.model_ops import add_model
from mtl.model.kept import KeptModel
from mtl.ops.convolution import convolve_by_gathers
from mtl.ops.graph_weights import GraphWeights
from mtl.ops.onnx.fusing import GraphToTranslate
from mtl.ops.onnx.translate import Translated, translate
from mtl.text.inputs import CHARACTERS, FEATURE_VALUES, WORD_INPUTS, of_field


def translated(kept: KeptModel) -> Translated:
    """Return the model in ONNX. Its metadata has only a backbone's tokenizer."""
    names = list(WORD_INPUTS)
    if kept.spelled:
        names.append(CHARACTERS)
    of_encoder = () if kept.encoder is None else kept.encoder.input_names
    fields = range(kept.fields) if kept.reads_fields else ()
    names += [
        *of_encoder,
        *(of_field(name, field) for field in fields for name in names),
        *(of_field(name, field) for field in kept.encoded_fields for name in of_encoder),
    ]
    constants = GraphWeights()
    with GraphToTranslate().as_default():
        inputs = {name: tf.compat.v1.placeholder(tf.int32, [None], name) for name in names}
        if kept.reads_features:
            shape = [None, sum(feature.width for feature in kept.features)]
            inputs[FEATURE_VALUES] = tf.compat.v1.placeholder(tf.float32, shape, FEATURE_VALUES)
        outputs, _ = add_model(kept, inputs, convolve_by_gathers, constants.add)
    numeric = [tensor for tensor in outputs.values() if tensor.dtype != tf.string]
    found = translate(list(inputs.values()), numeric, constants.large)
    if kept.encoder is not None:
        onnx.helper.set_model_props(found.model, kept.encoder.tokenizer_files())
    return found


def to_onnx(kept: KeptModel) -> Any:
    """Return the model as an ONNX ModelProto that needs no other file."""
    model = translated(kept).whole()
    vocabulary = {"keys": kept.vocabulary.keys.tolist(), "stems": kept.vocabulary.stems.tolist()}
    for name, value in {"meta": kept.meta().to_json(), "vocabulary": vocabulary}.items():
        model.metadata_props.add(key=name, value=json.dumps(value, separators=(",", ":")))
    onnx.checker.check_model(model)
    return model
