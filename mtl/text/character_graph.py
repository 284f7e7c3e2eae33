"""The tokenizer's first three steps in core TensorFlow ops: from code points to tokens' letters."""

import sys
import unicodedata
from functools import cache
from typing import NamedTuple

import numpy as np

from mtl.backend import tf
from mtl.text import unicode14
from mtl.text.characters import ACCENTS, HAN, JOIN, SINGLE, SPACE, TAGS, VOICING_MARKS
from mtl.text.tokenizer import Tokenizer, classed

_BLOCK_BITS, _SIZE_BITS = 8, 5
# An entry of a replacement, from its lowest bit: the class, whether it is a mark that belongs to
# the token before it, its place among marks, and its code point. That is 0 for "unchanged".
_IS_MARK, _ORDER_SHIFT, _CODE_SHIFT = 4, 3, 11
_ORDER_BITS = _CODE_SHIFT - _ORDER_SHIFT


class Characters(NamedTuple):
    code: tf.Tensor
    kind: tf.Tensor  # SPACE also for a mark that vanishes from its token
    begins: tf.Tensor  # whether a token begins here
    source: tf.Tensor  # the place of the code point that it came from


class _Tables(NamedTuple):
    blocks: np.ndarray  # for each block of code points: where in `places` it begins
    places: np.ndarray  # for each code point: where in `entries` it begins, and how many it has
    entries: np.ndarray


def indices(mask: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.reshape(tf.where(mask), [-1]), tf.int32)


def running_count(mask: tf.Tensor) -> tf.Tensor:
    return tf.cumsum(tf.cast(mask, tf.int32))


@cache
def _tables(mode: str, rule: str) -> _Tables:
    """Equal replacements and equal blocks are stored once."""
    entries: list[int] = []
    known: dict[tuple[int, ...], int] = {}

    def entry(code: int, kind: int, character: str) -> int:
        new = ord(character)
        found = kind | (0 if new == code else new << _CODE_SHIFT)
        if kind == JOIN and (order := unicodedata.combining(character)):
            found |= order << _ORDER_SHIFT if unicode14.is_assigned(new) else 0
            if new in ACCENTS or new in VOICING_MARKS:
                found |= _IS_MARK
        return found

    def place(code: int) -> int:
        found = tuple([entry(code, *pair) for pair in classed(code, mode, rule)])
        if found not in known:
            known[found] = len(entries) << _SIZE_BITS | len(found)
            entries.extend(found)
        return known[found]

    places = np.full(sys.maxunicode + 1, place(sys.maxunicode), np.int32)
    places[TAGS.start : TAGS.stop] = place(TAGS.start)
    assigned = [code for code in unicode14.assigned() if code not in HAN]
    places[assigned] = list(map(place, assigned))
    blocks: dict[bytes, int] = {}
    rows = places.reshape(-1, 1 << _BLOCK_BITS)
    starts = [blocks.setdefault(row.tobytes(), len(blocks) << _BLOCK_BITS) for row in rows]
    distinct = np.frombuffer(b"".join(blocks), np.int32)
    return _Tables(np.array(starts, np.int32), distinct, np.array(entries, np.uint32).view("i4"))


def characters(codes: tf.Tensor, tokenizer: Tokenizer) -> Characters:
    """Each text among `codes` begins with a space."""
    code, entry, source = _replaced(codes, _tables(tokenizer.mode, tokenizer.rule))
    kind = _bits(entry, 0, 2)
    if not tokenizer.decomposes:
        return Characters(code, kind, _begins(kind), source)
    # Marks are rare, so the work is done on them alone, and its result is put back.
    marks = indices(_bits(entry, _ORDER_SHIFT, _ORDER_BITS) > 0)
    in_order = _in_order(marks, _bits(tf.gather(entry, marks), _ORDER_SHIFT, _ORDER_BITS))
    code = _put(code, marks, tf.gather(code, in_order))
    borne = tf.gather(marks, indices(_bits(tf.gather(entry, in_order), 2, 1) > 0))

    # Such a mark takes the class of its bearer: the last character that is no such mark.
    opens = tf.not_equal(borne - 1, tf.concat([[-1], borne], 0)[:-1])
    bearer = tf.gather(tf.gather(borne, indices(opens)), running_count(opens) - 1) - 1
    kind, borne_by = _put(kind, borne, tf.gather(kind, bearer)), tf.gather(code, bearer)
    begins = _put(tf.cast(_begins(kind), tf.int32), borne, 0) > 0
    needless = (borne_by >= ord("α")) & (borne_by <= ord("ω"))
    after_i = tf.equal(tf.gather(code, borne - 1), ord("i"))
    needless |= tf.equal(tf.gather(code, borne), 0x307) & after_i
    return Characters(code, _put(kind, tf.gather(borne, indices(needless)), SPACE), begins, source)


def _put(values: tf.Tensor, places: tf.Tensor, new: tf.Tensor | int) -> tf.Tensor:
    changes = new - tf.gather(values, places)
    return values + tf.math.unsorted_segment_sum(changes, places, tf.size(values))


def _replaced(codes: tf.Tensor, tables: _Tables) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """The new code points, their entries, and where each came from."""
    block = tf.gather(tables.blocks, tf.bitwise.right_shift(codes, _BLOCK_BITS))
    place = tf.gather(tables.places, block + _bits(codes, 0, _BLOCK_BITS))
    size = _bits(place, 0, _SIZE_BITS)
    begins, count = tf.cumsum(size, exclusive=True), tf.reduce_sum(size)
    source = tf.cumsum(tf.math.unsorted_segment_sum(tf.ones_like(size), begins, count + 1))[:-1] - 1
    first = tf.bitwise.right_shift(place, _SIZE_BITS) - begins
    entry = tf.gather(tables.entries, tf.gather(first, source) + tf.range(count))
    code = _bits(entry, _CODE_SHIFT, 32 - _CODE_SHIFT)
    return tf.where(code > 0, code, tf.gather(codes, source)), entry, source


def _in_order(marks: tf.Tensor, order: tf.Tensor) -> tf.Tensor:
    """The places `marks`, with each run of them sorted. Marks of one order stay as they are."""
    run = tf.cast(marks - tf.range(tf.size(marks)), tf.int64)
    key = run * 256 + tf.cast(order, tf.int64)
    return tf.gather(marks, tf.math.top_k(-key, tf.size(marks)).indices)


def _begins(kind: tf.Tensor) -> tf.Tensor:
    follows_letter = tf.equal(tf.concat([[SPACE], kind], 0)[:-1], JOIN)
    return tf.equal(kind, SINGLE) | (tf.equal(kind, JOIN) & ~follows_letter)


def _bits(values: tf.Tensor, lowest: int, count: int) -> tf.Tensor:
    shifted = tf.bitwise.right_shift(values, lowest) if lowest else values
    return tf.bitwise.bitwise_and(shifted, (1 << count) - 1)
