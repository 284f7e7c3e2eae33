"""One task's whole model, as a function from token ids to logits."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from mtl.backend import tf
from mtl.network import layers, tracing
from mtl.network.architecture import Architecture
from mtl.network.convolution import Convolution, pack
from mtl.network.layers import Weights
from mtl.network.quantise import rows_of
from mtl.ngrams import features as ngrams
from mtl.ngrams.table import SPELLING, TABLES
from mtl.text.rows import Rows

CHUNK_TOKENS = 8_000
Static = tuple[Architecture, Convolution]


def features(static: Static, weights: Weights, ids: tf.Tensor, lengths: tf.Tensor) -> Weights:
    shape, tables = static[0], static[0].backbone.tables
    batch = pack(ids, lengths, tracing.length_of(weights[tables[0]]))
    read = {name: rows_of(weights, name, batch.words) for name in tables}
    return layers.encode(shape, {**weights, **read}, batch, static[1])


def first_features(static: Static, weights: Weights, ids: tf.Tensor, lengths: tf.Tensor) -> Weights:
    """The maxima of each row's first text."""
    shape, found = static[0], features(static, weights, ids, lengths)
    return {k: tf.split(x, shape.input.sides)[0][:, : shape.maxima] for k, x in found.items()}


def logits(static: Static, weights: Weights, *inputs: tf.Tensor) -> tf.Tensor:
    """The network's logits; for a kept model, scaled and with the n-gram path's added."""
    result = layers.classify(static[0], weights, features(static, weights, *inputs[:2]))
    if "network_weight" in weights:
        result *= weights["network_weight"]
    if "ngrams/kernel" in weights:
        result += ngrams.logits(static[0].input, weights, *inputs)
    return result


def over_rows(
    function: Callable[..., Any], shape: Architecture, weights: Mapping[str, Any], rows: Rows
) -> Any:
    """`first_features` or `logits` of any number of rows, on this machine's fastest path."""
    from mtl.network.kernels.fused import choose_convolution

    static = shape, choose_convolution()
    weights = tracing.tensors({name: w for name, w in weights.items() if name != SPELLING})
    tables = {"keys", *TABLES, *(t + end for t in shape.backbone.tables for end in ("", "_step"))}
    chunks = rows.chunks(CHUNK_TOKENS)
    parts = [tracing.call(function, static, weights, tables, *c.inputs()) for c in chunks]
    return tf.nest.map_structure(lambda *pieces: np.concatenate(pieces), *parts)
