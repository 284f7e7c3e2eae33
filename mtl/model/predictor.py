"""One task's whole model, as a function from token ids to logits.

Its inputs are those of `Rows.inputs`. On a transformer, the three of `Encoded` come before them.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from mtl.backend import tf
from mtl.encoders.token_vectors import Encoded, TokenVectors
from mtl.model.calibration import graph_calibrated
from mtl.network import layers
from mtl.network.architecture import Architecture
from mtl.network.layers import SENTENCE, Weights
from mtl.ngrams import features as ngrams
from mtl.ngrams.table import SPELLING, TABLES
from mtl.ops import tracing
from mtl.ops.convolution import Convolution, pack
from mtl.ops.quantise import rows_of
from mtl.runtime.calibration import SHIFT
from mtl.text.graph import windowed
from mtl.text.pieces import TOKENIZER
from mtl.text.rows import Rows

CHUNK_TOKENS = 8_000
Static = tuple[Architecture, Convolution]


def features(static: Static, weights: Weights, *inputs: tf.Tensor) -> Weights:
    shape, tables = static[0], static[0].backbone.tables
    if shape.transformer:
        batch, read = pack(inputs[0], inputs[1], None), {"vectors": inputs[2]}
    else:
        ids, lengths = windowed(inputs[0], inputs[1], shape.window)
        batch = pack(ids, lengths, tracing.length_of(weights[tables[0]]))
        read = {name: rows_of(weights, name, batch.words) for name in tables}
    return layers.encode(shape, {**weights, **read}, batch, static[1])


def first_features(static: Static, weights: Weights, *inputs: tf.Tensor) -> Weights:
    """Of each row's first text, without those that only pairs have."""
    shape, found = static[0], features(static, weights, *inputs)
    sizes = {e: shape.judged if e == "shared" else shape.maxima for e in shape.encoders}
    return {e: tf.split(found[e], shape.input.sides)[0][:, :size] for e, size in sizes.items()}


def sentence_features(static: Static, weights: Weights, *inputs: tf.Tensor) -> tf.Tensor:
    return layers.sentence_features(static[0].input, features(static, weights, *inputs)[SENTENCE])


def logits(static: Static, weights: Weights, *inputs: tf.Tensor) -> tf.Tensor:
    """The network's logits; for a kept model, scaled and with its other parts' added."""
    shape, terms = static[0], []
    found = features(static, weights, *inputs) if shape.encoders or shape.transformer else {}
    if shape.encoders:
        terms.append(layers.classify(shape, weights, found) * weights.get("network_weight", 1.0))
    if "sentence/kernel" in weights:
        read = layers.sentence_features(shape.input, found[SENTENCE])
        terms.append(ngrams.for_each_class(layers.dense(weights, SENTENCE, read)))
    if "ngrams/kernel" in weights:
        words = inputs[len(Encoded._fields) :] if shape.transformer else inputs
        terms.append(ngrams.logits(shape.input, weights, *words))
    if "mix_bias" in weights:
        terms.append(weights["mix_bias"])
    total = sum(terms[1:], terms[0])
    return graph_calibrated(weights, total) if SHIFT in weights else total


def over_rows(
    function: Callable[..., Any],
    shape: Architecture,
    weights: Mapping[str, Any],
    rows: Rows,
    encode: TokenVectors | None,
) -> Any:
    """One of the functions above for any number of rows, on this machine's fastest path."""
    from mtl.ops.kernels.fused import choose_convolution

    static, unread = (shape, choose_convolution()), {SPELLING, TOKENIZER}
    unread |= set(shape.transformer.frozen_weights(weights) if shape.transformer else ())
    weights = tracing.tensors({name: w for name, w in weights.items() if name not in unread})
    tables = {"keys", *TABLES, *(t + end for t in shape.backbone.tables for end in ("", "_step"))}
    chunks = rows.chunks(CHUNK_TOKENS, shape.window)
    inputs = ((*(encode(c) if encode else ()), *c.inputs()) for c in chunks)
    parts = [tracing.call(function, static, weights, tables, *chunk) for chunk in inputs]
    return tf.nest.map_structure(lambda *pieces: np.concatenate(pieces), *parts)
