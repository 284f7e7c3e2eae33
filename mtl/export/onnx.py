"""The ONNX export: token ids in, probabilities out, with the tokenizer in its metadata."""

import json
from typing import Any

from mtl.backend import tf
from mtl.errors import require_extra
from mtl.export.graph import add_model
from mtl.model.kept import KeptModel
from mtl.network.convolution import convolve_by_gathers


def to_onnx(kept: KeptModel) -> Any:
    require_extra("onnx", "onnx", "onnxruntime")
    import onnx

    from mtl.export.translate import translate

    with tf.Graph().as_default():
        inputs = [tf.compat.v1.placeholder(tf.int32, [None], name) for name in ("ids", "lengths")]
        prob = add_model(kept, inputs[0], inputs[1], convolve_by_gathers)["prob"]
    model = translate(inputs, prob)
    vocabulary = {"keys": kept.vocabulary.keys.tolist(), "stems": kept.vocabulary.stems.tolist()}
    properties = {"meta": kept.meta().to_json(), "vocabulary": vocabulary}
    onnx.helper.set_model_props(
        model, {k: json.dumps(v, separators=(",", ":")) for k, v in properties.items()}
    )
    onnx.checker.check_model(model)
    return model
