"""The n-grams' features, in core ops. Fitting and exports run this same code."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from mtl.backend import tf
from mtl.ngrams.table import PAIR_SUMMARIES, NgramTable, channels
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
    """The entries of a sparse matrix."""

    row: tf.Tensor
    column: tf.Tensor
    value: tf.Tensor


class _Ngrams(NamedTuple):
    """The n-gram of one kind and length that begins at each place."""

    key: tf.Tensor
    fits: tf.Tensor  # whether it is whole: inside its text, or for characters, inside its token
    text: tf.Tensor


def _word_ngrams(
    stems: tf.Tensor, ids: tf.Tensor, lengths: tf.Tensor, text: tf.Tensor, starts: tf.Tensor
) -> Iterator[_Ngrams]:
    """Yield the n-grams of one to three words, and then those of one or two stems."""
    left = tf.gather(starts + lengths, text) - tf.range(tf.size(ids))
    size = length_of(stems)
    of_known = tf.gather(stems, tf.minimum(ids, size - 1))
    stem_ids = tf.where(ids < size, of_known, (ids - size) // VARIANTS)
    kind = 0
    for symbols, longest in ((ids, 3), (stem_ids, 2)):
        padded = tf.pad(tf.cast(symbols, tf.int64), [[0, longest]])
        hashed = tf.zeros_like(ids, tf.int64)
        for n in range(longest):
            hashed = (hashed + padded[n : n - longest] + 1) * MULTIPLIER % PRIME
            yield _Ngrams(hashed * 8 + kind, left > n, text)
            kind += 1


def _character_ngrams(characters: tf.Tensor, text: tf.Tensor) -> Iterator[_Ngrams]:
    """Yield the n-grams of each length. They may take in the spaces around their token."""
    padded = tf.cast(tf.concat([characters, [ord(" ")] * LONGEST], 0), tf.int64)
    codes = [padded[n : n - LONGEST] for n in range(LONGEST)]
    letter = [tf.not_equal(code, ord(" ")) for code in codes]
    owner = tf.gather(text, tf.cumsum(1 - tf.cast(letter[0], tf.int32)) - 1)
    hashed = (codes[0] + 1) * MULTIPLIER % PRIME
    fits = letter[0] | letter[1]
    for n in range(1, LONGEST):
        hashed = (hashed + codes[n] + 1) * MULTIPLIER % PRIME
        yield _Ngrams(hashed * 8 + CHARACTERS, fits, owner)
        fits &= letter[n]


def count_ngrams(table: NgramTable, inputs: Mapping[str, tf.Tensor]) -> Counts:
    """Count the n-grams in each row of `word_inputs`. Of the table's weights, it reads `stems`."""
    sides, lengths = table.input.sides, inputs["lengths"]
    text, starts = text_of_tokens(lengths)
    found = list(_word_ngrams(table.weights["stems"], inputs["ids"], lengths, text, starts))
    if table.characters:
        found += _character_ngrams(inputs["characters"], text)
    keys, fits, text = (tf.concat(column, 0) for column in zip(*found, strict=True))
    whole = tf.reshape(tf.where(fits), [-1])
    text = tf.gather(text, whole)
    rows = tf.maximum(tf.size(lengths) // sides, 1)
    distinct, which = tf.unique(tf.cast(text % rows, tf.int64) * 2**31 + tf.gather(keys, whole))
    count = tf.math.unsorted_segment_sum(
        tf.ones_like(text, tf.float32), which * sides + text // rows, tf.size(distinct) * sides
    )
    return Counts(
        row=tf.cast(distinct // 2**31, tf.int32),
        key=tf.cast(distinct % 2**31, tf.int32),
        count=tf.reshape(count, [-1, sides]),
    )


def features(
    table: NgramTable, inputs: Mapping[str, tf.Tensor], counts: Counts | None = None
) -> Features:
    """Return the features of each row of `word_inputs`. Its n-grams may be counted already.

    Those of a text are its sublinear TF-IDF, at unit length. Those of a pair say what its sides
    have in common and how they differ.
    """
    weights = table.weights
    row, key, count = counts or count_ngrams(table, inputs)
    rows = tf.size(inputs["lengths"]) // table.input.sides
    slot, found = find_sorted(weights["keys"], key)
    unseen = weights["unseen"]
    if unseen.shape.rank:  # it has a value for each kind
        unseen = tf.gather(unseen, key % 8)
    scale = tf.where(found, rows_of(weights, "scale", slot), unseen)
    frequency = tf.where(count > 0, 1 + tf.math.log(tf.maximum(count, 1.0)), 0.0)
    if not table.input.pair:
        value = frequency[:, 0] * scale
        if table.characters:  # words and characters each make half of the squared length
            value = _unit(value, 2 * row + key % 8 // CHARACTERS, 2 * rows) * 0.5**0.5
        else:
            value = _unit(value, row, rows)
        return Features(row, slot, tf.where(found, value, 0.0))

    # No IDF here: the difference between two texts often lies in a common word, such as "not".
    by_kind = frequency * tf.gather(_PAIR_KIND_WEIGHTS, key % 8)[:, None]
    a, b = tf.unstack(_unit(by_kind, row, rows), axis=1)
    values = [tf.minimum(a, b), tf.abs(a - b), 0.6 * (a - b)][: channels(table.input)]
    keys = length_of(weights["keys"])
    blocks = [
        Features(row, slot + channel * keys, value * tf.cast(found, tf.float32))
        for channel, value in enumerate(values)
    ]
    summaries = _summaries(
        row * KINDS + key % 8, rows, count, frequency * scale[:, None], table.input.symmetric
    )
    centred = (tf.reshape(summaries, [-1, PAIR_SUMMARIES]) - weights["centre"]) / 2
    # With its distance from the mean too, each summary can bend once.
    summaries = tf.reshape(tf.concat([centred, tf.abs(centred)], 1), [-1])
    cell = tf.range(tf.size(summaries))
    size = 2 * PAIR_SUMMARIES
    blocks.append(Features(cell // size, len(values) * keys + cell % size, summaries))
    return Features(*(tf.concat(column, 0) for column in zip(*blocks, strict=True)))


def _unit(value: tf.Tensor, vector: tf.Tensor, vectors: tf.Tensor) -> tf.Tensor:
    """Scale entries to vectors of length 1. `vector` numbers the one that each belongs to."""
    squares = tf.math.unsorted_segment_sum(value * value, vector, vectors)
    return value * tf.gather(tf.math.rsqrt(squares + 1e-12), vector)


def _summaries(
    group: tf.Tensor, rows: tf.Tensor, count: tf.Tensor, value: tf.Tensor, symmetric: bool
) -> tf.Tensor:
    """Return for each row and kind of n-gram the cosine, and three overlaps for each side."""
    common = tf.reduce_min(count, 1, keepdims=True)
    squares = value * value
    products = tf.reduce_prod(value, 1, keepdims=True)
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
