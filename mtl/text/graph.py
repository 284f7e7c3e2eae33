"""The tokenizer and the vocabulary in core TensorFlow ops, for exports."""

from typing import NamedTuple

import numpy as np

from mtl.backend import tf
from mtl.text.character_graph import characters, indices, running_count
from mtl.text.characters import SPACE
from mtl.text.tokenizer import Tokenizer
from mtl.text.vocabulary import EMPTY, MULTIPLIERS, STEM_LENGTH, STEMS, VARIANTS, Vocabulary


class _Letters(NamedTuple):
    code: tf.Tensor
    token: tf.Tensor
    offset: tf.Tensor  # within the token


def find_sorted(table: tf.Tensor, keys: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Each key's place in a sorted table, and whether it is really there."""
    place = tf.raw_ops.LowerBound(sorted_inputs=table[None], values=keys[None])[0]
    place = tf.minimum(place, tf.size(table) - 1)
    return place, tf.equal(tf.gather(table, place), keys)


def owners(starts: tf.Tensor, places: tf.Tensor) -> tf.Tensor:
    """For each place, the last of the sorted `starts` that is not beyond it."""
    return tf.raw_ops.UpperBound(sorted_inputs=starts[None], values=places[None])[0] - 1


def within_head_and_tail(text_of: tf.Tensor, count: tf.Tensor, most: int) -> tuple[tf.Tensor, ...]:
    """The tokens that stay, their new positions, and each text's length before."""
    lengths = tf.math.unsorted_segment_sum(tf.ones_like(text_of), text_of, count)
    position = tf.range(tf.size(text_of)) - tf.gather(tf.cumsum(lengths, exclusive=True), text_of)
    surplus = tf.gather(tf.maximum(lengths - most, 0), text_of)
    past_head = position - (most - most // 2)
    kept = indices((past_head < 0) | (past_head >= surplus))
    return kept, tf.gather(tf.where(past_head < 0, position, position - surplus), kept), lengths


def windowed(ids: tf.Tensor, lengths: tf.Tensor, most: int | None) -> tuple[tf.Tensor, tf.Tensor]:
    """As `Rows.windowed`, for ids end to end and each text's number of them."""
    if most is None:
        return ids, lengths
    starts = tf.cumsum(lengths, exclusive=True)
    text_of = (
        tf.cumsum(tf.math.unsorted_segment_sum(tf.ones_like(starts), starts, tf.size(ids))) - 1
    )
    kept = within_head_and_tail(text_of, tf.size(lengths), most)[0]
    return tf.gather(ids, kept), tf.minimum(lengths, most)


def encode(
    texts: tf.Tensor, tokenizer: Tokenizer, vocabulary: Vocabulary, spelled: bool = False
) -> tuple[tf.Tensor, ...]:
    """As `Rows.inputs`: all ids end to end, each text's number of them, and the characters."""
    count = tf.size(texts)
    keys, stems, text_of, letters = _tokens(texts, tokenizer)
    tokens = tf.size(keys)
    kept, position, lengths = within_head_and_tail(text_of, count, tokenizer.max_tokens)
    keys, stems, text_of = (tf.gather(x, kept) for x in (keys, stems, text_of))

    order = np.argsort(vocabulary.keys).astype(np.int32)
    place, known = find_sorted(tf.constant(vocabulary.keys[order], name="words"), keys)
    unknown = len(vocabulary) + tf.cast(stems % STEMS * VARIANTS + keys % VARIANTS, tf.int32)
    ids = tf.where(known, tf.gather(tf.constant(order, name="word_ids"), place), unknown)

    lengths = tf.minimum(tf.maximum(lengths, 1), tokenizer.max_tokens)
    slot = tf.gather(tf.cumsum(lengths, exclusive=True), text_of) + position
    assert EMPTY == 0  # the sum leaves zeros in the slots of empty texts
    ids = tf.math.unsorted_segment_sum(ids, slot, tf.reduce_sum(lengths))
    if not spelled:
        return ids, lengths
    slot_of_token = tf.math.unsorted_segment_sum(slot + 1, kept, tokens) - 1  # -1 if it was cut
    return ids, lengths, _spell(letters, slot_of_token, tf.size(ids))


def _spell(letters: _Letters, slot_of_token: tf.Tensor, slots: tf.Tensor) -> tf.Tensor:
    slot = tf.gather(slot_of_token, letters.token)
    used = indices((slot >= 0) & (letters.offset < len(MULTIPLIERS)))
    slot, offset, code = (tf.gather(x, used) for x in (slot, letters.offset, letters.code))
    sizes = 1 + tf.math.unsorted_segment_sum(tf.ones_like(slot), slot, slots)
    place = tf.gather(tf.cumsum(sizes, exclusive=True), slot) + 1 + offset
    return ord(" ") + tf.math.unsorted_segment_sum(code - ord(" "), place, tf.reduce_sum(sizes))


def _tokens(
    texts: tf.Tensor, tokenizer: Tokenizer
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor, _Letters]:
    """Each token's key, stem key and text number, and all tokens' characters."""
    # The leading space keeps a word from running on from the text before.
    splits, codes = tf.raw_ops.UnicodeDecode(
        input=tf.strings.join([" ", texts]), input_encoding="UTF-8", Tsplits=tf.int32
    )
    folded, kind, begins, source = characters(codes, tokenizer)
    inside = indices(tf.not_equal(kind, SPACE))
    begins = tf.gather(begins, inside)
    first, token = indices(begins), running_count(begins) - 1
    offset = tf.minimum(tf.range(tf.size(inside)) - tf.gather(first, token), len(MULTIPLIERS))
    letters = _Letters(tf.gather(folded, inside), token, offset)
    terms = tf.cast(letters.code, tf.int64)
    terms *= tf.gather(tf.constant([*MULTIPLIERS, 0], tf.int64), offset)
    stem_terms = terms * tf.cast(offset < STEM_LENGTH, tf.int64)
    keys, stems = (
        tf.math.unsorted_segment_sum(x, token, tf.size(first)) for x in (terms, stem_terms)
    )
    return keys, stems, owners(splits, tf.gather(source, tf.gather(inside, first))), letters
