"""The tokenizer's first three steps in core TensorFlow ops: from code points to tokens' letters."""

import sys
import unicodedata
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from mtl.backend import tf
from mtl.text import unicode14
from mtl.text.characters import ACCENTS, HAN, JOIN, SINGLE, SPACE, TAGS, VOICING_MARKS
from mtl.text.tokenizer import Tokenizer, classed

_BLOCK_BITS = 8  # code points that differ only in so many low bits form a block
_SIZE_BITS = 5  # these low bits of a place hold the size of its replacement

# Each character of a replacement is packed into one integer, its entry. From the lowest bit on, an
# entry holds the character's class, whether it is a mark that belongs to the token before it, its
# place in Unicode's order of marks, and its code point. The code point 0 means "unchanged".
_KIND_BITS = 2
_IS_MARK_SHIFT = 2
_ORDER_SHIFT = 3
_CODE_SHIFT = 11
_ORDER_BITS = _CODE_SHIFT - _ORDER_SHIFT

_DOT_ABOVE = 0x307


class Characters(NamedTuple):
    """The characters of a batch after replacement. Each field has one value per character."""

    code: tf.Tensor
    kind: tf.Tensor  # SPACE also for a mark that vanishes from its token
    begins: tf.Tensor  # whether a token begins here
    source: tf.Tensor  # the place of the code point that it came from


class _Tables(NamedTuple):
    """The replacement of every code point, as arrays that a graph can look up in."""

    blocks: np.ndarray  # for each block of code points: where in `places` it begins
    places: np.ndarray  # for each code point: where in `entries` it begins, and how many it has
    entries: np.ndarray


def indices(mask: tf.Tensor) -> tf.Tensor:
    """Return the places at which the vector `mask` is true, as int32."""
    return tf.cast(tf.reshape(tf.where(mask), [-1]), tf.int32)


def running_count(mask: tf.Tensor) -> tf.Tensor:
    """Return how many values of `mask` are true up to each place, that place included."""
    return tf.cumsum(tf.cast(mask, tf.int32))


def _entry(code: int, kind: int, character: str) -> int:
    """Pack `character`, which has the class `kind` and is part of what `code` becomes."""
    new_code = ord(character)
    entry = kind
    if new_code != code:
        entry |= new_code << _CODE_SHIFT
    order = unicodedata.combining(character)
    if kind == JOIN and order:
        if unicode14.is_assigned(new_code):
            entry |= order << _ORDER_SHIFT
        if new_code in ACCENTS or new_code in VOICING_MARKS:
            entry |= 1 << _IS_MARK_SHIFT
    return entry


@cache
def _tables(mode: str, rule: str) -> _Tables:
    """Build the tables of a tokenizer. Equal replacements and equal blocks are stored once."""
    entries: list[int] = []
    known: dict[tuple[int, ...], int] = {}

    def place(code: int) -> int:
        found = tuple([_entry(code, kind, new) for kind, new in classed(code, mode, rule)])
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
    return _Tables(
        blocks=np.array(starts, np.int32),
        places=distinct,
        entries=np.array(entries, np.uint32).view(np.int32),
    )


def characters(codes: tf.Tensor, tokenizer: Tokenizer) -> Characters:
    """Return the characters that `tokenizer` makes of the code points `codes`.

    `codes` holds all texts end to end, and each text must begin with a space.
    """
    code, entry, source = _replaced(codes, _tables(tokenizer.mode, tokenizer.rule))
    kind = _bits(entry, 0, _KIND_BITS)
    if not tokenizer.decomposes:
        return Characters(code, kind, _begins(kind), source)

    # Marks are rare, so the work is done on them alone, and its result is put back.
    marks = indices(_bits(entry, _ORDER_SHIFT, _ORDER_BITS) > 0)
    in_order = _in_order(marks, _bits(tf.gather(entry, marks), _ORDER_SHIFT, _ORDER_BITS))
    code = _put(code, marks, tf.gather(code, in_order))

    # An accent or a voicing mark is attached to a base, the last character that is neither. It
    # takes the class of its base, and never begins a token.
    attached = tf.gather(marks, indices(_bits(tf.gather(entry, in_order), _IS_MARK_SHIFT, 1) > 0))
    base = _bases(attached)
    kind = _put(kind, attached, tf.gather(kind, base))
    base_code = tf.gather(code, base)
    begins = _put(tf.cast(_begins(kind), tf.int32), attached, 0) > 0

    # A mark on a Greek letter vanishes, and so does a dot on an i.
    needless = (base_code >= ord("α")) & (base_code <= ord("ω"))
    after_i = tf.equal(tf.gather(code, attached - 1), ord("i"))
    needless |= tf.equal(tf.gather(code, attached), _DOT_ABOVE) & after_i
    kind = _put(kind, tf.gather(attached, indices(needless)), SPACE)
    return Characters(code, kind, begins, source)


def _bases(attached: tf.Tensor) -> tf.Tensor:
    """Return, for each of the sorted places `attached`, the place just before its run of them."""
    opens_run = tf.not_equal(attached - 1, previous_of(attached, -1))
    run_starts = tf.gather(attached, indices(opens_run))
    return tf.gather(run_starts, running_count(opens_run) - 1) - 1


def _put(values: tf.Tensor, places: tf.Tensor, new: tf.Tensor | int) -> tf.Tensor:
    """Return a copy of `values` that has `new` at `places`."""
    changes = new - tf.gather(values, places)
    return values + tf.math.unsorted_segment_sum(changes, places, tf.size(values))


def _replaced(codes: tf.Tensor, tables: _Tables) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Replace `codes`. Return the new code points, their entries, and where each came from."""
    block = tf.gather(tables.blocks, tf.bitwise.right_shift(codes, _BLOCK_BITS))
    place = tf.gather(tables.places, block + _bits(codes, 0, _BLOCK_BITS))
    size = _bits(place, 0, _SIZE_BITS)
    begins = tf.cumsum(size, exclusive=True)
    count = tf.reduce_sum(size)
    source = tf.cumsum(tf.math.unsorted_segment_sum(tf.ones_like(size), begins, count + 1))[:-1] - 1
    first = tf.bitwise.right_shift(place, _SIZE_BITS) - begins
    entry = tf.gather(tables.entries, tf.gather(first, source) + tf.range(count))
    code = _bits(entry, _CODE_SHIFT, 32 - _CODE_SHIFT)
    return tf.where(code > 0, code, tf.gather(codes, source)), entry, source


def _in_order(marks: tf.Tensor, order: tf.Tensor) -> tf.Tensor:
    """Return the places `marks`, with each run of neighbours sorted by `order`.

    Marks of equal order stay as they are.
    """
    run = tf.cast(marks - tf.range(tf.size(marks)), tf.int64)
    key = run * 256 + tf.cast(order, tf.int64)
    return tf.gather(marks, tf.math.top_k(-key, tf.size(marks)).indices)


def _begins(kind: tf.Tensor) -> tf.Tensor:
    """Return whether a token begins at each character, given the characters' classes."""
    follows_letter = tf.equal(previous_of(kind, SPACE), JOIN)
    return tf.equal(kind, SINGLE) | (tf.equal(kind, JOIN) & ~follows_letter)


def _bits(values: tf.Tensor, lowest: int, count: int) -> tf.Tensor:
    """Return the number in `count` bits of each value, from the bit `lowest` on."""
    shifted = tf.bitwise.right_shift(values, lowest) if lowest else values
    return tf.bitwise.bitwise_and(shifted, (1 << count) - 1)


def next_of(x: tf.Tensor, last: Any) -> tf.Tensor:
    """Return the value after each of `x`, with `last` at the end."""
    return tf.concat([x, tf.constant([last], x.dtype)], 0)[1:]


def previous_of(x: tf.Tensor, first: Any) -> tf.Tensor:
    """Return the value before each of `x`, with `first` at the start."""
    return tf.concat([tf.constant([first], x.dtype), x], 0)[:-1]
