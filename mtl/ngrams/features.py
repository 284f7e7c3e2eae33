"""The linear path's features, in core ops. Fitting and exports run this same code."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mtl.backend import tf
from mtl.core.task import Input
from mtl.network.layers import Weights
from mtl.ngrams.table import PAIR_SUMMARIES, channels
from mtl.ops.convolution import text_of_tokens
from mtl.ops.quantise import rows_of
from mtl.ops.tracing import length_of
from mtl.text.graph import find_sorted
from mtl.text.ngram_keys import CHARACTERS, KINDS, LONGEST, MULTIPLIER, PRIME
from mtl.text.vocabulary import VARIANTS

_PAIR_KIND_WEIGHTS = np.array([1, 0.6, 0.3, 0.6, 0.3], np.float32)


class Counts(NamedTuple):
    """The distinct n-grams of each row."""

    row: tf.Tensor
    key: tf.Tensor
    count: tf.Tensor  # [n-grams, sides]


class Features(NamedTuple):
    row: tf.Tensor
    column: tf.Tensor
    value: tf.Tensor


def _character_ngrams(characters: tf.Tensor, text: tf.Tensor) -> Iterator[tuple[tf.Tensor, ...]]:
    """For each length: keys, whether each lies in one token and the spaces around it, and texts."""
    padded = tf.cast(tf.concat([characters, [ord(" ")] * LONGEST], 0), tf.int64)
    codes = [padded[n : n - LONGEST] for n in range(LONGEST)]
    letter = [tf.not_equal(code, ord(" ")) for code in codes]
    owner = tf.gather(text, tf.cumsum(1 - tf.cast(letter[0], tf.int32)) - 1)
    hashed, fits = (codes[0] + 1) * MULTIPLIER % PRIME, letter[0] | letter[1]
    for n in range(1, LONGEST):
        hashed = (hashed + codes[n] + 1) * MULTIPLIER % PRIME
        yield hashed * 8 + CHARACTERS, fits, owner
        fits &= letter[n]


def count_ngrams(
    sides: int, weights: Weights, ids: tf.Tensor, lengths: tf.Tensor, *characters: tf.Tensor
) -> Counts:
    text, starts = text_of_tokens(lengths)
    left = tf.gather(starts + lengths, text) - tf.range(tf.size(ids))
    size = length_of(weights["stems"])
    stems = tf.where(
        ids < size, tf.gather(weights["stems"], tf.minimum(ids, size - 1)), (ids - size) // VARIANTS
    )

    found: list[tuple[tf.Tensor, ...]] = []
    for symbols, longest in ((ids, 3), (stems, 2)):
        padded = tf.pad(tf.cast(symbols, tf.int64), [[0, longest]])
        hashed = tf.zeros_like(ids, tf.int64)
        for n in range(longest):
            hashed = (hashed + padded[n : n - longest] + 1) * MULTIPLIER % PRIME
            found.append((hashed * 8 + len(found), left > n, text))
    found += _character_ngrams(characters[0], text) if characters else ()
    keys, fits, text = (tf.concat(part, 0) for part in zip(*found, strict=True))
    whole = tf.reshape(tf.where(fits), [-1])
    text = tf.gather(text, whole)
    rows = tf.maximum(tf.size(lengths) // sides, 1)
    distinct, which = tf.unique(tf.cast(text % rows, tf.int64) * 2**31 + tf.gather(keys, whole))
    count = tf.math.unsorted_segment_sum(
        tf.ones_like(text, tf.float32), which * sides + text // rows, tf.size(distinct) * sides
    )
    row, key = distinct // 2**31, distinct % 2**31
    return Counts(tf.cast(row, tf.int32), tf.cast(key, tf.int32), tf.reshape(count, [-1, sides]))


def features(input: Input, weights: Weights, *inputs: tf.Tensor) -> Features:
    """Sublinear TF-IDF of unit length; for pairs, what the sides have and lack in common."""
    sides, symmetric = input.sides, input.symmetric
    row, key, count = count_ngrams(sides, weights, *inputs)
    rows = tf.size(inputs[1]) // sides
    slot, found = find_sorted(weights["ngrams/keys"], key)
    unseen = weights["ngrams/unseen"]
    unseen = tf.gather(unseen, key % 8) if unseen.shape.rank else unseen
    scale = tf.where(found, rows_of(weights, "ngrams/scale", slot), unseen)
    frequency = tf.where(count > 0, 1 + tf.math.log(tf.maximum(count, 1.0)), 0.0)

    def unit(value: tf.Tensor, part: tf.Tensor = row, parts: tf.Tensor = rows) -> tf.Tensor:
        squares = tf.math.unsorted_segment_sum(value * value, part, parts)
        return value * tf.gather(tf.math.rsqrt(squares + 1e-12), part)

    if sides == 1:
        value = frequency[:, 0] * scale
        if inputs[2:]:  # words and characters each make half of the squared length
            value = unit(value, 2 * row + key % 8 // CHARACTERS, 2 * rows) * 0.5**0.5
        else:
            value = unit(value)
        return Features(row, slot, tf.where(found, value, 0.0))

    # No IDF here: the difference between two texts often lies in a common word, such as "not".
    a, b = tf.unstack(unit(frequency * tf.gather(_PAIR_KIND_WEIGHTS, key % 8)[:, None]), axis=1)
    values = [tf.minimum(a, b), tf.abs(a - b), 0.6 * (a - b)][: channels(input)]
    known, keys = tf.cast(found, tf.float32), length_of(weights["ngrams/keys"])
    group = row * KINDS + key % 8
    summaries = _summaries(group, rows, count, frequency * scale[:, None], symmetric)
    centred = (tf.reshape(summaries, [-1, PAIR_SUMMARIES]) - weights["ngrams/centre"]) / 2
    # With its distance from the mean too, each summary can bend once.
    summaries = tf.reshape(tf.concat([centred, tf.abs(centred)], 1), [-1])
    cell, size = tf.range(tf.size(summaries)), 2 * PAIR_SUMMARIES
    columns = [*(slot + i * keys for i in range(len(values))), len(values) * keys + cell % size]
    parts = [*[row] * len(values), cell // size], columns, [*(v * known for v in values), summaries]
    return Features(*(tf.concat(part, 0) for part in parts))


def _summaries(
    group: tf.Tensor, rows: tf.Tensor, count: tf.Tensor, value: tf.Tensor, symmetric: bool
) -> tf.Tensor:
    """For each row and kind of n-gram: the cosine, and three measures of each side's overlap."""
    common = tf.reduce_min(count, 1, keepdims=True)
    squares, products = value * value, tf.reduce_prod(value, 1, keepdims=True)
    terms = [count, common, squares, squares * tf.sign(common), products]
    sums = tf.math.unsorted_segment_sum(tf.concat(terms, 1), group, rows * KINDS)
    total, common, weight, shared_weight, product = tf.split(sums, [2, 1, 2, 2, 1], 1)
    by_side = [
        common / tf.maximum(total, 1.0),
        shared_weight / (weight + 1e-9),
        tf.math.log1p(total - common) / 2,
    ]
    if symmetric:
        by_side = [tf.stack([tf.reduce_min(x, 1), tf.reduce_max(x, 1)], 1) for x in by_side]
    cosine = product * tf.math.rsqrt(tf.reduce_prod(weight, 1, keepdims=True) + 1e-12)
    return tf.concat([cosine, *by_side], 1)


def logits(input: Input, weights: Weights, *inputs: tf.Tensor) -> tf.Tensor:
    row, column, value = features(input, weights, *inputs)
    terms = rows_of(weights, "ngrams/kernel", column) * value[:, None]
    # In float64, the thousands of terms of a long text add up alike in any order and runtime.
    rows = tf.size(inputs[1]) // input.sides
    sums = tf.math.unsorted_segment_sum(tf.cast(terms, tf.float64), row, rows)
    return for_each_class(tf.cast(sums, tf.float32) + weights["ngrams/bias"])


def for_each_class(margins: tf.Tensor) -> tf.Tensor:
    """With two classes one column is stored, and the first class's logit is zero."""
    return tf.pad(margins, np.array([[0, 0], [int(margins.shape[1] == 1), 0]]))
