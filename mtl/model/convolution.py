"""Convolution and max over time on texts packed end to end, in core ops.

Each distinct input vector is projected once by every filter tap, and a window's response is the
sum of its tokens' projections. There is one window for each token, centred on it as with "same"
padding. So padding never forms a window, and a text shorter than a filter has some.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from mtl.backend import tf
from mtl.text.vocabulary import UNKNOWN


class Packed(NamedTuple):
    """The integer bookkeeping of a batch."""

    ids: tf.Tensor  # [tokens]
    words: tf.Tensor  # [distinct]: the embedding rows that the batch reads
    word: tf.Tensor  # [tokens]: an index into `words`
    text: tf.Tensor  # [tokens]
    position: tf.Tensor  # [tokens]: within its text
    starts: tf.Tensor  # [texts]
    lengths: tf.Tensor  # [texts], each at least 1


# vectors [n, dim], each token's index into them, taps [sum(widths), filters, dim], batch, widths
Convolution = Callable[[tf.Tensor, tf.Tensor, tf.Tensor, Packed, Sequence[int]], tf.Tensor]


def text_of_tokens(lengths: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Each token's text, and where each text starts."""
    starts = tf.cumsum(lengths, exclusive=True)
    first = tf.math.unsorted_segment_sum(tf.ones_like(starts), starts, tf.reduce_sum(lengths))
    return tf.cumsum(first) - 1, starts


def pack(
    ids: tf.Tensor, lengths: tf.Tensor, size: tf.Tensor, hide: tf.Tensor | None = None
) -> Packed:
    """Ids from `size` on, and those that `hide` marks, read the unknown word's vector."""
    unknown = ids >= size if hide is None else (ids >= size) | hide
    words, word = tf.unique(tf.where(unknown, UNKNOWN, ids))
    text, starts = text_of_tokens(lengths)
    position = tf.range(tf.size(ids)) - tf.gather(starts, text)
    return Packed(ids, words, word, text, position, starts, lengths)


def tap_offsets(widths: Sequence[int]) -> np.ndarray:
    """For each tap, how far from the window's centre its token is."""
    return np.concatenate([np.arange(w) - (w - 1) // 2 for w in widths]).astype(np.int32)


def project(vectors: tf.Tensor, taps: tf.Tensor) -> tf.Tensor:
    return tf.matmul(vectors, tf.reshape(taps, [-1, taps.shape[2]]), transpose_b=True)


def convolve(
    vectors: tf.Tensor, index: tf.Tensor, taps: tf.Tensor, batch: Packed, widths: Sequence[int]
) -> tf.Tensor:
    """Each filter's largest response in each text: [texts, len(widths), filters]."""
    count, filters = taps.shape[:2]
    offsets, tokens = tap_offsets(widths), tf.size(index)
    projected = tf.reshape(project(tf.pad(vectors, [[0, 1], [0, 0]]), taps), [-1, filters])

    position = batch.position[:, None] + offsets
    inside = (position >= 0) & (position < tf.gather(batch.lengths, batch.text)[:, None])
    neighbour = tf.where(inside, tf.range(tokens)[:, None] + offsets, tokens)
    # Beyond a text's ends stands the zero vector that was appended above.
    source = tf.gather(tf.concat([index, tf.shape(vectors)[:1]], 0), neighbour)
    width_of_tap = np.repeat(np.arange(len(widths), dtype=np.int32), widths)
    responses = tf.sparse.segment_sum(
        projected,
        tf.reshape(source * count + np.arange(count, dtype=np.int32), [-1]),
        tf.reshape(tf.range(tokens)[:, None] * len(widths) + width_of_tap, [-1]),
    )
    responses = tf.reshape(responses, [-1, len(widths) * filters])
    maxima = tf.math.unsorted_segment_max(responses, batch.text, tf.size(batch.lengths))
    return tf.reshape(maxima, [-1, len(widths), filters])
