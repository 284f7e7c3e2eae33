"""The ONNX export: token ids in, probabilities out, with the tokenizer in its metadata."""

import json
from typing import Any

from mtl.backend import tf
from mtl.errors import require_extra
from mtl.export.graph import probabilities
from mtl.inference.kept import meta_of
from mtl.model.convolution import convolve_by_gathers
from mtl.model.kept import KeptModel


def to_onnx(kept: KeptModel) -> Any:
    require_extra("onnx", "onnx", "onnxruntime")
    import onnx

    from mtl.export.translate import translate

    with tf.Graph().as_default():
        inputs = [tf.compat.v1.placeholder(tf.int32, [None], name) for name in ("ids", "lengths")]
        prob = probabilities(kept, inputs[0], inputs[1], convolve_by_gathers)
    model = translate(inputs, prob)
    vocabulary = {"keys": kept.vocabulary.keys.tolist(), "stems": kept.vocabulary.stems.tolist()}
    properties = {"meta": meta_of(kept), "vocabulary": vocabulary}
    onnx.helper.set_model_props(
        model, {k: json.dumps(v, separators=(",", ":")) for k, v in properties.items()}
    )
    onnx.checker.check_model(model)
    return model
