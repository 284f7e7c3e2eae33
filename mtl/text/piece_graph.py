"""A backbone's tokenizer in core TensorFlow ops, for exports. `mtl.text.pieces` has the rule.

At each character, every stretch up to the longest piece is hashed and looked up. WordPiece takes
the longest hit and Unigram the best by Viterbi. The pieces are those on the path of such choices.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from mtl.backend import tf
from mtl.text.character_graph import indices, next_of, previous_of, running_count
from mtl.text.graph import find_sorted, within_head_and_tail
from mtl.text.normalising_graph import normalised
from mtl.text.pieces import LONGEST_WORD, WORD_MARK, PieceTokenizer
from mtl.text.vocabulary import code_points

_SPACE = ord(" ")
_UNKNOWN_PENALTY = 10.0  # below the rarest piece, as in SentencePiece


class _Words(NamedTuple):
    """The characters of all words. Each field has one value per character."""

    code: tf.Tensor
    text: tf.Tensor  # the number of its text
    offset: tf.Tensor  # within its word
    left: tf.Tensor  # how many characters follow it in its word


class _Table(NamedTuple):
    """A tokenizer's pieces, to be looked up by their hashes."""

    keys: np.ndarray  # the hashes, sorted
    ids: np.ndarray  # of the pieces, in the same order
    multipliers: np.ndarray  # one for each place in a piece, and one for a piece inside a word


class _Choices(NamedTuple):
    """How the words are cut. Each field has one value per character."""

    ids: tf.Tensor  # of the piece that was chosen at this character
    used: tf.Tensor  # whether that piece is one of the text's


def encode_pieces(texts: tf.Tensor, tokenizer: PieceTokenizer) -> tuple[tf.Tensor, tf.Tensor]:
    """Cut a vector of strings into pieces. Return all ids end to end, and each text's count."""
    count = tf.size(texts)
    model, table = _pieces(tokenizer)
    if tokenizer.unigram:
        choose = _unigram
        longest = LONGEST_WORD
    else:
        choose = _wordpiece
        longest = model["max_input_chars_per_word"]
    code, text = normalised(texts, tokenizer)
    words = _words(code, text, count, tokenizer, longest)
    choices = choose(words, model, table, longest)
    ids = tf.gather(choices.ids, indices(choices.used))
    text = tf.gather(words.text, indices(choices.used))
    return _framed(ids, text, count, tokenizer)


def _framed(
    ids: tf.Tensor, text: tf.Tensor, count: tf.Tensor, tokenizer: PieceTokenizer
) -> tuple[tf.Tensor, tf.Tensor]:
    """Put each text's head and tail between the special pieces. Return the ids and the lengths."""
    cut = within_head_and_tail(text, count, tokenizer.room)
    before = np.array(tokenizer.before, np.int32)
    lengths = tf.minimum(cut.full_lengths, tokenizer.room) + (len(before) + 1)
    starts = tf.cumsum(lengths, exclusive=True)
    # Both lists have the pieces before the texts, the texts' own, and those after the texts.
    slots = [
        tf.reshape(starts[:, None] + np.arange(len(before), dtype=np.int32), [-1]),
        tf.gather(starts, tf.gather(text, cut.kept)) + len(before) + cut.position,
        starts + lengths - 1,
    ]
    values = [tf.tile(before, [count]), tf.gather(ids, cut.kept), tf.fill([count], tokenizer.after)]
    return tf.dynamic_stitch(slots, values), lengths


def _words(
    code: tf.Tensor, text: tf.Tensor, count: tf.Tensor, tokenizer: PieceTokenizer, longest: int
) -> _Words:
    """Split the characters of `count` texts into words.

    Only the words that can reach a text's head or tail are kept, so that a huge text costs little.
    """
    solid = tf.not_equal(code, _SPACE)
    if tokenizer.unigram:
        # The space before a word becomes its first character, the word mark.
        begins = ~solid & next_of(solid, False)
        inside = indices(solid | begins)
        code = tf.where(solid, code, ord(WORD_MARK))
    else:
        begins = solid & ~previous_of(solid, False)
        inside = indices(solid)
    code, text, begins = (tf.gather(x, inside) for x in (code, text, begins))

    if tokenizer.unigram:
        # A word of over `longest` characters is read as several.
        _, offset = _word_and_offset(begins)
        begins = tf.equal(offset % longest, 0)
    word, offset = _word_and_offset(begins)
    first = indices(begins)
    wanted = within_head_and_tail(tf.gather(text, first), count, tokenizer.room).kept
    is_wanted = tf.math.unsorted_segment_sum(tf.ones_like(wanted), wanted, tf.size(first)) > 0
    kept = indices(tf.gather(is_wanted, word) & (offset <= longest))
    code, text, word, offset = (tf.gather(x, kept) for x in (code, text, word, offset))
    last = tf.gather(tf.math.unsorted_segment_max(offset, word, tf.size(first)), word)
    return _Words(code=code, text=text, offset=offset, left=last - offset)


def _word_and_offset(begins: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Return each character's word and its offset there, given where words begin."""
    word = running_count(begins) - 1
    return word, tf.range(tf.size(word)) - tf.gather(indices(begins), word)


@lru_cache(2)
def _pieces(tokenizer: PieceTokenizer) -> tuple[dict[str, Any], _Table]:
    """Return the settings of the tokenizer's model, and the table of its pieces.

    The settings always have `unk_id`. Those of Unigram also have `scores`, by id.
    """
    model = tokenizer.model()
    vocabulary = model.pop("vocab")
    if tokenizer.unigram:
        # Viterbi looks back from a piece's end, so Unigram's pieces are hashed in reverse.
        entries = [(piece[::-1], False, id) for id, (piece, _) in enumerate(vocabulary)]
        model["scores"] = np.array([score for _, score in vocabulary])
    else:
        mark = model["continuing_subword_prefix"]
        entries = [(piece, False, id) for piece, id in vocabulary.items()]
        for piece, id in vocabulary.items():
            if piece.startswith(mark):
                entries.append((piece.removeprefix(mark), True, id))
        model["unk_id"] = vocabulary[model["unk_token"]]
    return model, _hashed(entries)


def _hashed(entries: list[tuple[str, bool, int]]) -> _Table:
    """Build the table. An entry has a piece, whether it stands inside a word, and its id."""
    pieces, inner, ids = zip(*(entry for entry in entries if entry[0]), strict=True)
    sizes = np.array([len(piece) for piece in pieces])
    multipliers = np.random.PCG64(0).random_raw(sizes.max() + 1)
    starts = np.cumsum(sizes) - sizes
    place = np.arange(sizes.sum()) - np.repeat(starts, sizes)
    # Adding 1 makes the character NUL count too.
    terms = (code_points("".join(pieces)).astype(np.uint64) + 1) * multipliers[place]
    keys = (np.add.reduceat(terms, starts) + multipliers[-1] * np.array(inner)).view(np.int64)
    order = np.argsort(keys, kind="stable")
    return _Table(keys=keys[order], ids=np.array(ids, np.int32)[order], multipliers=multipliers)


def _hits(words: _Words, table: _Table, step: int) -> tf.Tensor:
    """Return [characters, sizes]: the id of the piece of each size from each character, or -1.

    With a `step` of 1 the piece begins at that character, and with -1 it ends there.
    """
    count = tf.size(words.code)
    distances = np.arange(len(table.multipliers) - 1, dtype=np.int32)
    room = words.left if step > 0 else words.offset
    fits = distances <= room[:, None]
    codes = tf.gather(words.code, tf.where(fits, tf.range(count)[:, None] + step * distances, 0))
    keys = tf.cumsum(tf.cast(codes + 1, tf.uint64) * table.multipliers[:-1], 1)
    if step > 0:
        keys += tf.cast(words.offset > 0, tf.uint64)[:, None] * table.multipliers[-1]
    asked = indices(tf.reshape(fits, [-1]))
    keys = tf.gather(tf.reshape(tf.bitcast(keys, tf.int64), [-1]), asked)
    place, found = find_sorted(tf.constant(table.keys), keys)
    ids = tf.where(found, tf.gather(table.ids, place) + 1, 0)
    return tf.reshape(tf.math.unsorted_segment_sum(ids, asked, tf.size(fits)), tf.shape(fits)) - 1


def _path(origin: tf.Tensor, jump: tf.Tensor, longest: int) -> tf.Tensor:
    """Return which places are reached by following `jump` from those that `origin` marks.

    `jump` has each place's distance to the next, and 0 where a path ends. Each round doubles the
    jumps, so a few rounds cover a word of `longest` characters.
    """
    reached = tf.cast(origin, tf.int32)
    target = tf.range(tf.size(jump)) + jump
    for _ in range(longest.bit_length()):
        reached = tf.maximum(reached, tf.math.unsorted_segment_max(reached, target, tf.size(jump)))
        target = tf.gather(target, target)
    return reached > 0


def _wordpiece(words: _Words, model: Any, table: _Table, longest: int) -> _Choices:
    """Cut each word from its start, always taking the longest piece that begins there."""
    hits = _hits(words, table, step=1)
    begins = tf.equal(words.offset, 0)
    sizes = np.arange(1, len(table.multipliers), dtype=np.int32)
    size = tf.reduce_max(tf.where(hits >= 0, sizes, 0), 1)
    used = _path(begins, tf.where(size > words.left, 0, size), longest)

    # A word that is too long, or in which no piece fits somewhere, is one unknown piece.
    stuck = (used & tf.equal(size, 0)) | (words.offset >= longest)
    word_start = tf.range(tf.size(size)) - words.offset
    failures = tf.math.unsorted_segment_sum(tf.cast(stuck, tf.int32), word_start, tf.size(size))
    failed = tf.gather(failures, word_start) > 0
    ids = _column(hits, tf.maximum(size - 1, 0))
    return _Choices(ids=tf.where(failed, model["unk_id"], ids), used=tf.where(failed, begins, used))


def _unigram(words: _Words, model: Any, table: _Table, longest: int) -> _Choices:
    """Cut each word into the pieces whose scores have the highest sum, by Viterbi."""
    # Sizes run from the largest down, since the largest wins a tie.
    hits = _hits(words, table, step=-1)[:, ::-1]
    count = tf.size(words.code)
    unknown = model["unk_id"]
    sizes = np.arange(len(table.multipliers) - 1, 0, -1, dtype=np.int32)
    missing = np.where(sizes == 1, model["scores"].min() - _UNKNOWN_PENALTY, -np.inf)
    scores = tf.where(hits >= 0, tf.gather(model["scores"], tf.maximum(hits, 0)), missing)
    # `best` has the best score of each word up to each character, and `before` says which entry of
    # it each piece follows. The last entry stays 0, and stands before every word.
    before = tf.where(sizes <= words.offset[:, None], tf.range(count)[:, None] - sizes, count)

    def advance(offset: tf.Tensor, best: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        at = indices(tf.equal(words.offset, offset))
        found = tf.reduce_max(tf.gather(scores, at) + tf.gather(best, tf.gather(before, at)), 1)
        return offset + 1, tf.tensor_scatter_nd_update(best, at[:, None], found)

    last = tf.reduce_max(words.offset)
    _, best = _loop(
        lambda offset, _: offset <= last, advance, [0, tf.zeros([count + 1], tf.float64)]
    )
    choice = tf.argmax(scores + tf.gather(best, before), 1, tf.int32)
    size = tf.gather(sizes, choice)
    ids = _column(hits, choice)
    ids = tf.where(ids < 0, unknown, ids)
    used = _path(tf.equal(words.left, 0), tf.where(size > words.offset, 0, -size), longest)
    # Several unknown pieces in a row count as one.
    earlier = tf.gather(tf.pad(ids, [[0, 1]], constant_values=-1), _column(before, choice))
    repeated = tf.equal(ids, unknown) & tf.equal(earlier, unknown)
    return _Choices(ids=ids, used=used & ~repeated)


def _loop(condition: Callable[..., Any], body: Callable[..., Any], initial: list[Any]) -> Any:
    """Build a while loop of plain nodes, and return its last values.

    TensorFlow's newer kind of loop needs functions, which `mtl.load` refuses in a graph.
    """
    newer = tf.compat.v1.control_flow_v2_enabled()
    tf.compat.v1.disable_control_flow_v2()
    try:
        return tf.compat.v1.while_loop(
            condition, body, initial, parallel_iterations=1, back_prop=False
        )
    finally:
        if newer:
            tf.compat.v1.enable_control_flow_v2()


def _column(matrix: tf.Tensor, column: tf.Tensor) -> tf.Tensor:
    """Return one value of each row of `matrix`, from the column that `column` gives for it."""
    return tf.gather(tf.reshape(matrix, [-1]), tf.range(tf.size(column)) * matrix.shape[1] + column)
