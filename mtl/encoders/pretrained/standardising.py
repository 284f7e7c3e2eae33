"""Bringing each dimension of a transformer's vectors to the same mean and spread."""

from collections.abc import Sequence

import numpy as np

from mtl.encoders.feeders import feeder_for
from mtl.encoders.transformer import CENTRE, MIDDLE_CENTRE, MIDDLE_SCALE, SCALE, Transformer
from mtl.text.rows import Rows

SAMPLE_TOKENS = 4_000


def standardised(transformer: Transformer, samples: Sequence[Rows]) -> Transformer:
    """Return the transformer with its centres and scales, from equally much of each sample."""
    feeder = feeder_for(transformer, stored=True)
    tokens = []
    means = []
    middles = []
    for rows in samples:
        last = np.searchsorted(np.cumsum(rows.lengths.sum(1)), SAMPLE_TOKENS / len(samples))
        ids, lengths, vectors = feeder.tokens(rows[: last + 1])
        own, middle = np.split(vectors, [len(ids)])
        tokens.append(own)
        means.append(np.add.reduceat(own, np.cumsum(lengths) - lengths) / lengths[:, None])
        middles.append(middle)
    centre, scale = _centre_and_scale(np.concatenate(tokens), softening=0.01)
    found = {CENTRE: centre, SCALE: scale}
    if transformer.middle:
        # Texts are far fewer than tokens. Both halves of a text's vector are to be equally long.
        middle_centre, middle_scale = _centre_and_scale(np.concatenate(middles), softening=0.1)
        spread = np.sqrt(np.mean(np.square((np.concatenate(means) - centre) * scale)))
        found |= {MIDDLE_CENTRE: middle_centre, MIDDLE_SCALE: middle_scale * np.float32(spread)}
    return transformer.with_weights({**transformer.weights, **found})


def unstandardised(transformer: Transformer) -> Transformer:
    """Return the transformer with centres and scales that leave its vectors as they are."""
    zeros = np.zeros(transformer.dim, np.float32)
    neutral = {CENTRE: zeros, SCALE: zeros + 1, MIDDLE_CENTRE: zeros, MIDDLE_SCALE: zeros + 1}
    return transformer.with_weights({**transformer.weights, **neutral})


def _centre_and_scale(vectors: np.ndarray, softening: float) -> tuple[np.ndarray, np.ndarray]:
    """Some dimensions are constant, so each variance gets a share `softening` of their mean."""
    variance = vectors.var(0)
    return vectors.mean(0), (variance + softening * variance.mean() + 1e-12) ** -0.5
