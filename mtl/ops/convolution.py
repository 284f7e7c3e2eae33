"""Convolution and max over time on texts packed end to end, in core ops.

Each distinct input vector is projected once by every filter tap, and a window's response is the
sum of its tokens' projections. There is one window for each token, centred on it as with "same"
padding. So padding never forms a window, and a text shorter than a filter has some.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mtl.backend import tf
from mtl.text.vocabulary import UNKNOWN


class Packed(NamedTuple):
    """The integer bookkeeping of a batch."""

    ids: tf.Tensor  # [tokens]
    words: tf.Tensor  # [distinct]: the embedding rows that the batch reads
    word: tf.Tensor  # [tokens]: an index into `words`
    text: tf.Tensor  # [tokens]: the number of its text
    position: tf.Tensor  # [tokens]: within its text
    starts: tf.Tensor  # [texts]
    lengths: tf.Tensor  # [texts], each at least 1


# Every convolution takes the arguments of `convolve`, and returns the same.
Convolution = Callable[[tf.Tensor, tf.Tensor, tf.Tensor, Packed, Sequence[int]], tf.Tensor]


def text_of_tokens(lengths: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Return the number of each token's text and where each text starts, given their lengths."""
    starts = tf.cumsum(lengths, exclusive=True)
    first = tf.math.unsorted_segment_sum(tf.ones_like(starts), starts, tf.reduce_sum(lengths))
    return tf.cumsum(first) - 1, starts


def pack(
    ids: tf.Tensor, lengths: tf.Tensor, size: tf.Tensor | None, hide: tf.Tensor | None = None
) -> Packed:
    """Return the bookkeeping for a batch of `ids` end to end, and each text's number of them.

    `size` is the number of rows of the embedding table. Ids from `size` on, and those that `hide`
    marks, read the unknown word's vector. Without `size`, each token has a vector of its own.
    """
    if size is None:
        words = tf.ones_like(ids) + UNKNOWN  # any row but the unknown word's
        word = tf.range(tf.size(ids))
    else:
        unknown = ids >= size
        if hide is not None:
            unknown = unknown | hide
        words, word = tf.unique(tf.where(unknown, UNKNOWN, ids))
    text, starts = text_of_tokens(lengths)
    position = tf.range(tf.size(ids)) - tf.gather(starts, text)
    return Packed(
        ids=ids,
        words=words,
        word=word,
        text=text,
        position=position,
        starts=starts,
        lengths=lengths,
    )


def tap_offsets(widths: Sequence[int]) -> np.ndarray:
    """Return how far from the window's centre each tap's token is, width after width."""
    return np.concatenate([np.arange(w) - (w - 1) // 2 for w in widths]).astype(np.int32)


def _projections(
    vectors: tf.Tensor, index: tf.Tensor, taps: tf.Tensor, batch: Packed, widths: Sequence[int]
) -> Iterator[tuple[tf.Tensor, tf.Tensor]]:
    """Yield, for each width, a table of projections and the rows of it that each window sums.

    The table has a row for every vector under every tap. The windows' rows are [tokens, width]. The
    widths are separate chains of ops, which a session can run side by side.
    """
    _, filters, dim = taps.shape
    widest = max(widths)
    tokens = tf.size(index)
    offsets = tap_offsets([widest])
    position = batch.position[:, None] + offsets
    inside = (position >= 0) & (position < tf.gather(batch.lengths, batch.text)[:, None])
    neighbour = tf.where(inside, tf.range(tokens)[:, None] + offsets, tokens)
    # Beyond a text's ends stands a zero vector, appended here.
    padded = tf.pad(vectors, [[0, 1], [0, 0]])
    source = tf.gather(tf.concat([index, tf.shape(vectors)[:1]], 0), neighbour)
    for width, kernel in zip(widths, tf.split(taps, list(widths)), strict=True):
        projected = tf.matmul(padded, tf.reshape(kernel, [-1, dim]), transpose_b=True)
        first = (widest - 1) // 2 - (width - 1) // 2
        rows = source[:, first : first + width] * width + np.arange(width, dtype=np.int32)
        yield tf.reshape(projected, [-1, filters]), rows


def convolve(
    vectors: tf.Tensor, index: tf.Tensor, taps: tf.Tensor, batch: Packed, widths: Sequence[int]
) -> tf.Tensor:
    """Return each filter's largest response in each text: [texts, len(widths), filters].

    `vectors` is [n, dim], and `index` has each token's row of it. `taps` is [sum(widths), filters,
    dim].
    """
    maxima = []
    for projected, rows in _projections(vectors, index, taps, batch, widths):
        windows = tf.range(tf.size(rows)) // rows.shape[1]
        responses = tf.sparse.segment_sum(projected, tf.reshape(rows, [-1]), windows)
        maxima.append(tf.math.unsorted_segment_max(responses, batch.text, tf.size(batch.lengths)))
    return tf.stack(maxima, 1)


def convolve_by_gathers(
    vectors: tf.Tensor, index: tf.Tensor, taps: tf.Tensor, batch: Packed, widths: Sequence[int]
) -> tf.Tensor:
    """Return what `convolve` does, without segment ops, which ONNX lacks."""
    padded = padded_positions(batch)
    maxima = []
    for projected, rows in _projections(vectors, index, taps, batch, widths):
        by_tap = [tf.gather(projected, tap_rows) for tap_rows in tf.unstack(rows, axis=1)]
        responses = sum(by_tap[1:], by_tap[0])
        maxima.append(tf.reduce_max(tf.gather(responses, padded), 1))
    return tf.stack(maxima, 1)


def longest_of(lengths: tf.Tensor) -> tf.Tensor:
    """Return the largest of `lengths`.

    For an empty batch, whose maximum would be the lowest integer, return 1.
    """
    return tf.maximum(tf.reduce_max(lengths), 1)


def padded_positions(batch: Packed) -> tf.Tensor:
    """Return where each text's tokens are, as [texts, longest]. The last repeats as padding."""
    steps = tf.range(longest_of(batch.lengths))
    return batch.starts[:, None] + tf.minimum(steps, batch.lengths[:, None] - 1)


def convolve_in_float16(
    vectors: tf.Tensor, index: tf.Tensor, taps: tf.Tensor, batch: Packed, widths: Sequence[int]
) -> tf.Tensor:
    """Return what `convolve` does, computed in float16 and cast back.

    This is mixed precision: the convolution is most of a step's work, and all else stays float32.
    """
    half = convolve(tf.cast(vectors, tf.float16), index, tf.cast(taps, tf.float16), batch, widths)
    return tf.cast(half, tf.float32)
