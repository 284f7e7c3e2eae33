"""The tokenizer and the vocabulary in core TensorFlow ops, for exports."""

from typing import NamedTuple

import numpy as np

from mtl.backend import tf
from mtl.text.character_graph import characters, indices, running_count
from mtl.text.characters import SPACE
from mtl.text.tokenizer import Tokenizer
from mtl.text.vocabulary import EMPTY, MULTIPLIERS, STEM_LENGTH, STEMS, VARIANTS, Vocabulary


class _Letters(NamedTuple):
    """The characters of all tokens. Each field has one value per character."""

    code: tf.Tensor
    token: tf.Tensor  # the number of its token
    offset: tf.Tensor  # within the token


class _Tokens(NamedTuple):
    """The tokens of all texts. Each tensor has one value per token."""

    keys: tf.Tensor
    stem_keys: tf.Tensor
    text_of: tf.Tensor  # the number of its text
    letters: _Letters


class Truncation(NamedTuple):
    """Which tokens stay when each text is cut to its head and its tail."""

    kept: tf.Tensor  # the places of the tokens that stay
    position: tf.Tensor  # for each of those, its new position within its text
    full_lengths: tf.Tensor  # each text's number of tokens before the cut


def find_sorted(table: tf.Tensor, keys: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Return each key's place in the sorted `table`, and whether the key is really there."""
    place = tf.raw_ops.LowerBound(sorted_inputs=table[None], values=keys[None])[0]
    place = tf.minimum(place, tf.size(table) - 1)
    return place, tf.equal(tf.gather(table, place), keys)


def owners(starts: tf.Tensor, places: tf.Tensor) -> tf.Tensor:
    """Return, for each place, the index of the last of the sorted `starts` not beyond it."""
    return tf.raw_ops.UpperBound(sorted_inputs=starts[None], values=places[None])[0] - 1


def within_head_and_tail(text_of: tf.Tensor, count: tf.Tensor, most: int) -> Truncation:
    """Find the tokens that stay when each of `count` texts is cut to `most` tokens.

    `text_of` has the number of each token's text, in ascending order.
    """
    lengths = tf.math.unsorted_segment_sum(tf.ones_like(text_of), text_of, count)
    position = tf.range(tf.size(text_of)) - tf.gather(tf.cumsum(lengths, exclusive=True), text_of)
    surplus = tf.gather(tf.maximum(lengths - most, 0), text_of)
    past_head = position - (most - most // 2)
    kept = indices((past_head < 0) | (past_head >= surplus))
    new_position = tf.where(past_head < 0, position, position - surplus)
    return Truncation(kept=kept, position=tf.gather(new_position, kept), full_lengths=lengths)


def windowed(ids: tf.Tensor, lengths: tf.Tensor, most: int | None) -> tuple[tf.Tensor, tf.Tensor]:
    """Cut each text of over `most` tokens to its head and its tail, as `Rows.windowed` does.

    It takes and returns all ids end to end, and each text's number of them.
    """
    if most is None:
        return ids, lengths
    starts = tf.cumsum(lengths, exclusive=True)
    starts_here = tf.math.unsorted_segment_sum(tf.ones_like(starts), starts, tf.size(ids))
    text_of = tf.cumsum(starts_here) - 1
    kept = within_head_and_tail(text_of, tf.size(lengths), most).kept
    return tf.gather(ids, kept), tf.minimum(lengths, most)


def encode(
    texts: tf.Tensor, tokenizer: Tokenizer, vocabulary: Vocabulary, spelled: bool = False
) -> tuple[tf.Tensor, ...]:
    """Turn a vector of strings into a model's inputs, like those of `Rows.inputs`.

    Return all ids end to end and each text's number of them. With `spelled`, a third tensor holds
    all characters end to end.
    """
    text_count = tf.size(texts)
    tokens = _tokens(texts, tokenizer)
    token_count = tf.size(tokens.keys)
    cut = within_head_and_tail(tokens.text_of, text_count, tokenizer.max_tokens)
    keys = tf.gather(tokens.keys, cut.kept)
    stem_keys = tf.gather(tokens.stem_keys, cut.kept)
    text_of = tf.gather(tokens.text_of, cut.kept)
    ids = _look_up(keys, stem_keys, vocabulary)

    # Each id has a slot in the result, and a text without tokens has one slot too.
    lengths = tf.minimum(tf.maximum(cut.full_lengths, 1), tokenizer.max_tokens)
    slot = tf.gather(tf.cumsum(lengths, exclusive=True), text_of) + cut.position
    assert EMPTY == 0  # the sum leaves zeros in the slots of empty texts
    ids = tf.math.unsorted_segment_sum(ids, slot, tf.reduce_sum(lengths))
    if not spelled:
        return ids, lengths
    # A token that was cut gets the slot -1.
    slot_of_token = tf.math.unsorted_segment_sum(slot + 1, cut.kept, token_count) - 1
    return ids, lengths, _spell(tokens.letters, slot_of_token, tf.size(ids))


def _look_up(keys: tf.Tensor, stem_keys: tf.Tensor, vocabulary: Vocabulary) -> tf.Tensor:
    """Return each token's id, as `Vocabulary.encode` gives it."""
    order = np.argsort(vocabulary.keys).astype(np.int32)
    place, known = find_sorted(tf.constant(vocabulary.keys[order], name="words"), keys)
    unknown = len(vocabulary) + tf.cast(stem_keys % STEMS * VARIANTS + keys % VARIANTS, tf.int32)
    return tf.where(known, tf.gather(tf.constant(order, name="word_ids"), place), unknown)


def _spell(letters: _Letters, slot_of_token: tf.Tensor, slots: tf.Tensor) -> tf.Tensor:
    """Return the code points that `vocabulary.spell` would give: a space and a token per slot."""
    slot = tf.gather(slot_of_token, letters.token)
    used = indices((slot >= 0) & (letters.offset < len(MULTIPLIERS)))
    slot = tf.gather(slot, used)
    offset = tf.gather(letters.offset, used)
    code = tf.gather(letters.code, used)
    sizes = 1 + tf.math.unsorted_segment_sum(tf.ones_like(slot), slot, slots)
    place = tf.gather(tf.cumsum(sizes, exclusive=True), slot) + 1 + offset
    return ord(" ") + tf.math.unsorted_segment_sum(code - ord(" "), place, tf.reduce_sum(sizes))


def _tokens(texts: tf.Tensor, tokenizer: Tokenizer) -> _Tokens:
    """Split a vector of strings into tokens, however many, and compute their keys."""
    # The leading space keeps a word from running on from the text before.
    splits, codes = tf.raw_ops.UnicodeDecode(
        input=tf.strings.join([" ", texts]), input_encoding="UTF-8", Tsplits=tf.int32
    )
    folded = characters(codes, tokenizer)
    inside = indices(tf.not_equal(folded.kind, SPACE))
    begins = tf.gather(folded.begins, inside)
    first = indices(begins)
    token = running_count(begins) - 1
    offset = tf.minimum(tf.range(tf.size(inside)) - tf.gather(first, token), len(MULTIPLIERS))
    letters = _Letters(code=tf.gather(folded.code, inside), token=token, offset=offset)

    terms = tf.cast(letters.code, tf.int64)
    terms *= tf.gather(tf.constant([*MULTIPLIERS, 0], tf.int64), offset)
    stem_terms = terms * tf.cast(offset < STEM_LENGTH, tf.int64)
    return _Tokens(
        keys=tf.math.unsorted_segment_sum(terms, token, tf.size(first)),
        stem_keys=tf.math.unsorted_segment_sum(stem_terms, token, tf.size(first)),
        text_of=owners(splits, tf.gather(folded.source, tf.gather(inside, first))),
        letters=letters,
    )
