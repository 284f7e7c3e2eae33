"""One task's whole model, as a function from token ids to logits."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from mtl.backend import tf
from mtl.model import compiled, network, ngrams
from mtl.model.architecture import Architecture
from mtl.model.convolution import Convolution, pack
from mtl.model.network import Weights
from mtl.model.quantise import rows_of
from mtl.text.rows import Rows

CHUNK_TOKENS = 8_000


def features(
    static: tuple[Architecture, Convolution], weights: Weights, ids: tf.Tensor, lengths: tf.Tensor
) -> dict[str, tf.Tensor]:
    shape, convolve = static
    batch = pack(ids, lengths, compiled.length_of(weights["embedding"]))
    return network.encode(
        shape, weights, rows_of(weights, "embedding", batch.words), batch, convolve
    )


def first_features(
    static: tuple[Architecture, Convolution], weights: Weights, ids: tf.Tensor, lengths: tf.Tensor
) -> dict[str, tf.Tensor]:
    """The features of each row's first text."""
    found = features(static, weights, ids, lengths)
    return {name: tf.split(x, static[0].sides)[0] for name, x in found.items()}


def logits(
    static: tuple[Architecture, Convolution], weights: Weights, ids: tf.Tensor, lengths: tf.Tensor
) -> tf.Tensor:
    """The network's logits; for a kept model, scaled and with the n-gram path's added."""
    shape = static[0]
    result = network.classify(shape, weights, features(static, weights, ids, lengths))
    if "network_weight" in weights:
        result *= weights["network_weight"]
    if "ngrams/kernel" in weights:
        result += ngrams.logits((shape.sides, shape.symmetric), weights, ids, lengths)
    return result


def over_rows(
    function: Callable[..., Any], shape: Architecture, weights: Mapping[str, Any], rows: Rows
) -> Any:
    """`first_features` or `logits` of any number of rows, on this machine's fastest path."""
    from mtl.model.fused import fastest

    static, weights = (shape, fastest()), compiled.tensors(weights)
    parts = [
        compiled.call(function, static, weights, *c.packed()) for c in rows.chunks(CHUNK_TOKENS)
    ]
    return tf.nest.map_structure(lambda *pieces: np.concatenate(pieces), *parts)
