"""The ONNX export: token ids in, probabilities out, with the tokenizer in its metadata."""

import json
from typing import Any

from mtl.backend import tf
from mtl.errors import require_extra
from mtl.export.graph import add_model
from mtl.model.kept import KeptModel
from mtl.ops.convolution import convolve_by_gathers
from mtl.text.inputs import CHARACTERS, FEATURE_VALUES, WORD_INPUTS, of_field


def to_onnx(kept: KeptModel) -> Any:
    """Return the model as an ONNX ModelProto."""
    require_extra("onnx", "onnx", "onnxruntime")
    import onnx

    from mtl.export.translate import translate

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
    with tf.Graph().as_default():
        inputs = {name: tf.compat.v1.placeholder(tf.int32, [None], name) for name in names}
        if kept.reads_features:
            shape = [None, sum(feature.width for feature in kept.features)]
            inputs[FEATURE_VALUES] = tf.compat.v1.placeholder(tf.float32, shape, FEATURE_VALUES)
        outputs, _ = add_model(kept, inputs, convolve_by_gathers)
    numeric = [tensor for tensor in outputs.values() if tensor.dtype != tf.string]
    model = translate(list(inputs.values()), numeric)
    vocabulary = {"keys": kept.vocabulary.keys.tolist(), "stems": kept.vocabulary.stems.tolist()}
    properties = {"meta": kept.meta().to_json(), "vocabulary": vocabulary}
    texts = {name: json.dumps(value, separators=(",", ":")) for name, value in properties.items()}
    if kept.encoder is not None:
        texts |= kept.encoder.tokenizer_files()
    onnx.helper.set_model_props(model, texts)
    onnx.checker.check_model(model)
    return model
