"""The ONNX export: token ids in, probabilities out, with the tokenizer in its metadata."""

import json
from typing import Any

import numpy as np

from mtl.backend import tf
from mtl.errors import require_extra
from mtl.export.graph import add_model
from mtl.model.kept import KeptModel
from mtl.network.convolution import convolve_by_gathers, text_of_tokens
from mtl.ngrams.table import SPELLING
from mtl.runtime.onnx import PIECE_INPUTS
from mtl.text.pieces import TOKENIZER
from mtl.text.vocabulary import UNKNOWN


def to_onnx(kept: KeptModel) -> Any:
    require_extra("onnx", "onnx", "onnxruntime")
    import onnx

    from mtl.export.translate import translate

    with tf.Graph().as_default():
        inputs = [tf.compat.v1.placeholder(tf.int32, [None], name) for name in ("ids", "lengths")]
        read = list(inputs)
        if kept.spelled:
            inputs.append(tf.compat.v1.placeholder(tf.int32, [None], "characters"))
            read.append(_given_or_known(inputs[2], inputs[0], kept.weights[SPELLING]))
        if kept.shape.transformer:
            pieces = [tf.compat.v1.placeholder(tf.int32, [None], name) for name in PIECE_INPUTS]
            inputs, read = inputs + pieces, pieces + read
        outputs = add_model(kept, read, convolve_by_gathers)
    model = translate(inputs, [tensor for name, tensor in outputs.items() if name != "label"])
    if kept.spelled:  # an input with a default may be left out
        nothing = onnx.numpy_helper.from_array(np.zeros(0, np.int32), "characters")
        model.graph.initializer.append(nothing)
    vocabulary = {"keys": kept.vocabulary.keys.tolist(), "stems": kept.vocabulary.stems.tolist()}
    properties = {"meta": kept.meta().to_json(), "vocabulary": vocabulary}
    texts = {name: json.dumps(value, separators=(",", ":")) for name, value in properties.items()}
    if kept.shape.transformer:
        texts["tokenizer.json"] = kept.weights[TOKENIZER].tobytes().decode()
    onnx.helper.set_model_props(model, texts)
    onnx.checker.check_model(model)
    return model


def _given_or_known(given: tf.Tensor, ids: tf.Tensor, spelling: np.ndarray) -> tf.Tensor:
    """A client that gives only ids gets the characters of the words in the vocabulary."""
    bounds = np.append(np.flatnonzero(spelling == ord(" ")), len(spelling)).astype(np.int32)
    word = tf.where(ids < len(bounds) - 1, ids, UNKNOWN)
    token, starts = text_of_tokens(tf.gather(np.diff(bounds), word))
    place = tf.gather(tf.gather(bounds, word) - starts, token) + tf.range(tf.size(token))
    count = tf.where(tf.size(given) > 0, tf.size(given), tf.size(place))
    return tf.gather(tf.concat([given, tf.gather(spelling, place)], 0), tf.range(count))
