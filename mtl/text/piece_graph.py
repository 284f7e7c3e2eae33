"""A backbone's tokenizer in core TensorFlow ops, for exports. `mtl.text.pieces` has the rule.

At each character, every stretch up to the longest piece is hashed and looked up. WordPiece takes
the longest hit and Unigram the best by Viterbi. The pieces are those on the path of such choices.
"""

import itertools
import sys
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from mtl.backend import tf
from mtl.text.character_graph import indices, running_count
from mtl.text.graph import find_sorted, owners, within_head_and_tail
from mtl.text.pieces import LONGEST_WORD, WORD_MARK, PieceTokenizer
from mtl.text.vocabulary import code_points

_SPACE, _ITSELF, _BLOCK = ord(" "), -1, 256
_UNKNOWN_PENALTY = 10.0  # below the rarest piece, as in SentencePiece


class _Words(NamedTuple):
    """For each character."""

    code: tf.Tensor
    text: tf.Tensor
    offset: tf.Tensor  # within its word
    left: tf.Tensor  # the characters after it in its word


class _Table(NamedTuple):
    keys: np.ndarray  # sorted
    ids: np.ndarray
    multipliers: np.ndarray  # one for each place in a piece, and one for a piece inside a word


def encode_pieces(texts: tf.Tensor, tokenizer: PieceTokenizer) -> tuple[tf.Tensor, tf.Tensor]:
    """All ids end to end, and each text's number of them."""
    count, (model, table) = tf.size(texts), _pieces(tokenizer)
    longest = LONGEST_WORD if tokenizer.unigram else model["max_input_chars_per_word"]
    words = _words(*_normalised(texts, tokenizer), count, tokenizer, longest)
    ids, first = (_unigram if tokenizer.unigram else _wordpiece)(words, model, table, longest)
    ids, text = tf.gather(ids, indices(first)), tf.gather(words.text, indices(first))

    kept, position, lengths = within_head_and_tail(text, count, tokenizer.room)
    before = np.array(tokenizer.before, np.int32)
    lengths = tf.minimum(lengths, tokenizer.room) + (len(before) + 1)
    starts = tf.cumsum(lengths, exclusive=True)
    slots = [
        tf.reshape(starts[:, None] + np.arange(len(before), dtype=np.int32), [-1]),
        tf.gather(starts, tf.gather(text, kept)) + len(before) + position,
        starts + lengths - 1,
    ]
    values = [tf.tile(before, [count]), tf.gather(ids, kept), tf.fill([count], tokenizer.after)]
    return tf.dynamic_stitch(slots, values), lengths


@lru_cache(2)
def _replacements(tokenizer: PieceTokenizer) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Runs of code points with one rule: where each begins, its rule's size, and the rules."""
    rules: list[tuple[int, list[int]]] = []
    for first in range(0, sys.maxunicode, _BLOCK):
        block = "".join(chr(c) for c in range(first, first + _BLOCK) if not 0xD800 <= c < 0xE000)
        alike = tokenizer.replacement(block) in (block, "")  # most blocks need only one question
        for code in range(first, first + (1 if alike else _BLOCK)):
            replaced = tokenizer.replacement(chr(code)) if block else ""
            rule = [_ITSELF if ord(c) == code else ord(c) for c in replaced]
            if not rules or rules[-1][1] != rule:
                rules.append((code, rule))
    starts, codes = zip(*rules, strict=True)
    columns = starts, list(map(len, codes)), list(itertools.chain(*codes))
    return tuple(np.array(column, np.int32) for column in columns)  # type: ignore[return-value]


def _normalised(texts: tf.Tensor, tokenizer: PieceTokenizer) -> tuple[tf.Tensor, tf.Tensor]:
    """The characters, each text's after a space, and the text that each belongs to."""
    splits, code = tf.raw_ops.UnicodeDecode(
        input=tf.strings.join([" ", texts]), input_encoding="UTF-8", Tsplits=tf.int32
    )
    text = owners(splits, tf.range(tf.size(code)))
    pairs = sorted((ord(p[0]) << 21 | ord(p[1]), ord(c)) for p, c in tokenizer.compositions.items())
    for _ in range(2 if pairs else 0):  # a letter may have two accents
        keys, wholes = zip(*pairs, strict=True)
        long = tf.cast(code, tf.int64)
        place, found = find_sorted(tf.constant(keys, tf.int64), long * 2**21 + _next(long, 0))
        kept = indices(~_previous(found, False))
        code = tf.gather(tf.where(found, tf.gather(wholes, place), code), kept)
        text = tf.gather(text, kept)

    starts, sizes, rules = _replacements(tokenizer)
    rule = owners(tf.constant(starts), code)
    size = tf.gather(sizes, rule)
    begins, new = tf.cumsum(size, exclusive=True), tf.range(tf.reduce_sum(size))
    source = owners(begins, new)
    place = tf.gather(tf.gather(np.cumsum(sizes, dtype=np.int32) - sizes, rule) - begins, source)
    replaced = tf.gather(rules, place + new)
    code = tf.where(tf.equal(replaced, _ITSELF), tf.gather(code, source), replaced)
    return code, tf.gather(text, source)


def _words(
    code: tf.Tensor, text: tf.Tensor, count: tf.Tensor, tokenizer: PieceTokenizer, longest: int
) -> _Words:
    """Only the words that can reach the head or the tail, so that a huge text costs little."""
    solid = tf.not_equal(code, _SPACE)
    if tokenizer.unigram:
        begins = ~solid & _next(solid, False)
        inside, code = indices(solid | begins), tf.where(solid, code, ord(WORD_MARK))
    else:
        begins, inside = solid & ~_previous(solid, False), indices(solid)
    code, text, begins = (tf.gather(x, inside) for x in (code, text, begins))

    def places(begins: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        word = running_count(begins) - 1
        return word, tf.range(tf.size(word)) - tf.gather(indices(begins), word)

    if tokenizer.unigram:
        begins = tf.equal(places(begins)[1] % longest, 0)
    (word, offset), first = places(begins), indices(begins)
    wanted = within_head_and_tail(tf.gather(text, first), count, tokenizer.room)[0]
    wanted = tf.math.unsorted_segment_sum(tf.ones_like(wanted), wanted, tf.size(first)) > 0
    kept = indices(tf.gather(wanted, word) & (offset <= longest))
    code, text, word, offset = (tf.gather(x, kept) for x in (code, text, word, offset))
    last = tf.gather(tf.math.unsorted_segment_max(offset, word, tf.size(first)), word)
    return _Words(code, text, offset, last - offset)


@lru_cache(2)
def _pieces(tokenizer: PieceTokenizer) -> tuple[dict[str, Any], _Table]:
    """Viterbi looks back from a piece's end, so Unigram's pieces are hashed in reverse."""
    model = tokenizer.model()
    if tokenizer.unigram:
        found = [(piece[::-1], False, id) for id, (piece, _) in enumerate(model["vocab"])]
        model["scores"] = np.array([score for _, score in model.pop("vocab")])
    else:
        mark, vocabulary = model["continuing_subword_prefix"], model.pop("vocab")
        found = [(piece, False, id) for piece, id in vocabulary.items()]
        found += [(p[len(mark) :], True, id) for p, id in vocabulary.items() if p.startswith(mark)]
        model["unk_id"] = vocabulary[model["unk_token"]]
    pieces, inner, ids = zip(*(entry for entry in found if entry[0]), strict=True)
    sizes = np.array(list(map(len, pieces)))
    multipliers = np.random.PCG64(0).random_raw(sizes.max() + 1)
    starts = np.cumsum(sizes) - sizes
    place = np.arange(sizes.sum()) - np.repeat(starts, sizes)
    terms = (code_points("".join(pieces)).astype(np.uint64) + 1) * multipliers[place]  # NUL counts
    keys = (np.add.reduceat(terms, starts) + multipliers[-1] * np.array(inner)).view(np.int64)
    order = np.argsort(keys, kind="stable")
    return model, _Table(keys[order], np.array(ids, np.int32)[order], multipliers)


def _hits(words: _Words, table: _Table, step: int) -> tf.Tensor:
    """[characters, sizes]: the id of the piece that runs from here in that direction, or -1."""
    count, sizes = tf.size(words.code), np.arange(len(table.multipliers) - 1, dtype=np.int32)
    fits = sizes <= (words.left if step > 0 else words.offset)[:, None]
    codes = tf.gather(words.code, tf.where(fits, tf.range(count)[:, None] + step * sizes, 0))
    keys = tf.cumsum(tf.cast(codes + 1, tf.uint64) * table.multipliers[:-1], 1)
    if step > 0:
        keys += tf.cast(words.offset > 0, tf.uint64)[:, None] * table.multipliers[-1]
    asked = indices(tf.reshape(fits, [-1]))
    keys = tf.gather(tf.reshape(tf.bitcast(keys, tf.int64), [-1]), asked)
    place, found = find_sorted(tf.constant(table.keys), keys)
    ids = tf.where(found, tf.gather(table.ids, place) + 1, 0)
    return tf.reshape(tf.math.unsorted_segment_sum(ids, asked, tf.size(fits)), tf.shape(fits)) - 1


def _path(origin: tf.Tensor, jump: tf.Tensor, longest: int) -> tf.Tensor:
    """What is reached from `origin` by jumps, which double in each round. An end jumps by 0."""
    reached, target = tf.cast(origin, tf.int32), tf.range(tf.size(jump)) + jump
    for _ in range(longest.bit_length()):
        reached = tf.maximum(reached, tf.math.unsorted_segment_max(reached, target, tf.size(jump)))
        target = tf.gather(target, target)
    return reached > 0


def _wordpiece(words: _Words, model: Any, table: _Table, longest: int) -> Sequence[tf.Tensor]:
    """For each character: a piece's id, and whether that piece is one of the text's."""
    hits, begins = _hits(words, table, 1), tf.equal(words.offset, 0)
    sizes = np.arange(1, len(table.multipliers), dtype=np.int32)
    size = tf.reduce_max(tf.where(hits >= 0, sizes, 0), 1)
    used = _path(begins, tf.where(size > words.left, 0, size), longest)
    stuck = (used & tf.equal(size, 0)) | (words.offset >= longest)
    start = tf.range(tf.size(size)) - words.offset
    failed = tf.math.unsorted_segment_sum(tf.cast(stuck, tf.int32), start, tf.size(size))
    failed, ids = tf.gather(failed, start) > 0, _column(hits, tf.maximum(size - 1, 0))
    return tf.where(failed, model["unk_id"], ids), tf.where(failed, begins, used)


def _unigram(words: _Words, model: Any, table: _Table, longest: int) -> Sequence[tf.Tensor]:
    """As `_wordpiece`. Sizes run from the largest down, since that one wins a tie."""
    hits, count, unknown = _hits(words, table, -1)[:, ::-1], tf.size(words.code), model["unk_id"]
    sizes = np.arange(len(table.multipliers) - 1, 0, -1, dtype=np.int32)
    missing = np.where(sizes == 1, model["scores"].min() - _UNKNOWN_PENALTY, -np.inf)
    scores = tf.where(hits >= 0, tf.gather(model["scores"], tf.maximum(hits, 0)), missing)
    # The last entry of `best` stays 0, and stands before every word.
    before = tf.where(sizes <= words.offset[:, None], tf.range(count)[:, None] - sizes, count)

    def advance(offset: tf.Tensor, best: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        at = indices(tf.equal(words.offset, offset))
        found = tf.reduce_max(tf.gather(scores, at) + tf.gather(best, tf.gather(before, at)), 1)
        return offset + 1, tf.tensor_scatter_nd_update(best, at[:, None], found)

    last = tf.reduce_max(words.offset)
    _, best = _loop(lambda offset, _: offset <= last, advance, [0, tf.zeros([count + 1], "double")])
    choice = tf.argmax(scores + tf.gather(best, before), 1, tf.int32)
    size, ids = tf.gather(sizes, choice), _column(hits, choice)
    ids = tf.where(ids < 0, unknown, ids)
    used = _path(tf.equal(words.left, 0), tf.where(size > words.offset, 0, -size), longest)
    # Unknown pieces in a row are one.
    earlier = tf.gather(tf.pad(ids, [[0, 1]], constant_values=-1), _column(before, choice))
    return ids, used & ~(tf.equal(ids, unknown) & tf.equal(earlier, unknown))


def _loop(*arguments: Any) -> Any:
    """Of plain nodes. The newer kind needs functions, which `mtl.load` refuses in a graph."""
    newer = tf.compat.v1.control_flow_v2_enabled()
    tf.compat.v1.disable_control_flow_v2()
    try:
        return tf.compat.v1.while_loop(*arguments, parallel_iterations=1, back_prop=False)
    finally:
        if newer:
            tf.compat.v1.enable_control_flow_v2()


def _column(matrix: tf.Tensor, column: tf.Tensor) -> tf.Tensor:
    return tf.gather(tf.reshape(matrix, [-1]), tf.range(tf.size(column)) * matrix.shape[1] + column)


def _next(x: tf.Tensor, last: Any) -> tf.Tensor:
    return tf.concat([x, tf.constant([last], x.dtype)], 0)[1:]


def _previous(x: tf.Tensor, first: Any) -> tf.Tensor:
    return tf.concat([tf.constant([first], x.dtype), x], 0)[:-1]
