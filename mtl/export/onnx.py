"""The ONNX export: token ids in, probabilities out, with the tokenizer in its metadata."""

import json
from typing import Any

from mtl.backend import tf
from mtl.errors import require_extra
from mtl.export.graph import add_model
from mtl.model.kept import KeptModel
from mtl.ops.convolution import convolve_by_gathers
from mtl.runtime.onnx import PIECE_INPUTS
from mtl.text.pieces import TOKENIZER


def to_onnx(kept: KeptModel) -> Any:
    require_extra("onnx", "onnx", "onnxruntime")
    import onnx

    from mtl.export.translate import translate

    with tf.Graph().as_default():
        inputs = [tf.compat.v1.placeholder(tf.int32, [None], name) for name in ("ids", "lengths")]
        if kept.spelled:
            inputs.append(tf.compat.v1.placeholder(tf.int32, [None], "characters"))
        read = list(inputs)
        if kept.shape.transformer:
            pieces = [tf.compat.v1.placeholder(tf.int32, [None], name) for name in PIECE_INPUTS]
            inputs, read = inputs + pieces, pieces + read
        outputs = add_model(kept, read, convolve_by_gathers)
    model = translate(inputs, [tensor for name, tensor in outputs.items() if name != "label"])
    vocabulary = {"keys": kept.vocabulary.keys.tolist(), "stems": kept.vocabulary.stems.tolist()}
    properties = {"meta": kept.meta().to_json(), "vocabulary": vocabulary}
    texts = {name: json.dumps(value, separators=(",", ":")) for name, value in properties.items()}
    if kept.shape.transformer:
        texts["tokenizer.json"] = kept.weights[TOKENIZER].tobytes().decode()
    onnx.helper.set_model_props(model, texts)
    onnx.checker.check_model(model)
    return model
