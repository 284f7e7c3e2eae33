"""What a backbone's tokenizer does to characters before it cuts words, in core TensorFlow ops."""

import itertools
import re
import sys
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from mtl.backend import tf
from mtl.text.character_graph import indices, next_of, previous_of
from mtl.text.graph import find_sorted, owners
from mtl.text.pieces import SURROGATES, PieceTokenizer

_ITSELF = -1  # in a replacement, this stands for the code point that is replaced
_BLOCK = 256  # so many code points are first tried together
_PLANE = 65_536
_EMPTY_PLANES = (*range(4, 14), 15, 16)  # unassigned or private, so their ends speak for the rest
_CODE_BITS = 21  # enough for any code point


class _Replacements(NamedTuple):
    """What each code point becomes. A run of code points with the same rule is stored once."""

    starts: np.ndarray  # each run's first code point
    sizes: np.ndarray  # for each run: how many code points its rule has
    codes: np.ndarray  # the code points of all rules, end to end


def normalised(texts: tf.Tensor, tokenizer: PieceTokenizer) -> tuple[tf.Tensor, tf.Tensor]:
    """Return the composed and replaced code points of all texts, and the text that each is in.

    Each text begins with a space.
    """
    splits, code = tf.raw_ops.UnicodeDecode(
        input=tf.strings.join([" ", texts]), input_encoding="UTF-8", Tsplits=tf.int32
    )
    text = owners(splits, tf.range(tf.size(code)))
    if tokenizer.compositions:
        for _ in range(2):  # a letter may have two accents
            code, text = _composed(code, text, tokenizer.compositions)
    return _replaced(code, text, _replacements(tokenizer))


def _composed(
    code: tf.Tensor, text: tf.Tensor, compositions: dict[str, str]
) -> tuple[tf.Tensor, tf.Tensor]:
    """Join each letter with the accent after it. Return the new `code` and `text`."""
    pairs = sorted(
        (ord(pair[0]) << _CODE_BITS | ord(pair[1]), ord(whole))
        for pair, whole in compositions.items()
    )
    keys, wholes = zip(*pairs, strict=True)
    wide = tf.cast(code, tf.int64)
    place, found = find_sorted(tf.constant(keys, tf.int64), wide * 2**_CODE_BITS + next_of(wide, 0))
    kept = indices(~previous_of(found, False))
    code = tf.where(found, tf.gather(wholes, place), code)
    return tf.gather(code, kept), tf.gather(text, kept)


def _replaced(
    code: tf.Tensor, text: tf.Tensor, rules: _Replacements
) -> tuple[tf.Tensor, tf.Tensor]:
    """Replace each code point by those of its rule. Return the new `code` and `text`."""
    rule = owners(tf.constant(rules.starts), code)
    size = tf.gather(rules.sizes, rule)
    begins = tf.cumsum(size, exclusive=True)
    new_place = tf.range(tf.reduce_sum(size))
    source = owners(begins, new_place)
    rule_begins = np.cumsum(rules.sizes, dtype=np.int32) - rules.sizes
    shift = tf.gather(tf.gather(rule_begins, rule) - begins, source)
    replaced = tf.gather(rules.codes, shift + new_place)
    code = tf.where(tf.equal(replaced, _ITSELF), tf.gather(code, source), replaced)
    return code, tf.gather(text, source)


@lru_cache(2)
def _replacements(tokenizer: PieceTokenizer) -> _Replacements:
    """Ask `tokenizer` what every code point becomes."""
    starts: list[int] = []
    rules: list[list[int]] = []
    for first in range(0, sys.maxunicode, _BLOCK):
        plane, offset = divmod(first, _PLANE)
        if plane in _EMPTY_PLANES and 0 < offset < _PLANE - _BLOCK:
            continue
        codes = range(first, first + _BLOCK)
        block = "".join(chr(code) for code in codes if code not in SURROGATES)
        # In most blocks all stay, vanish or become words of their own, as the first does.
        rule = _rule(tokenizer, first) if block else []
        alike = "".join(chr(code) for own in block for code in _applied(rule, ord(own)))
        if re.sub(" +", " ", alike) == tokenizer.replacement(block):
            codes = codes[:1]
        for code in codes:
            rule = _rule(tokenizer, code) if block else []
            if not rules or rules[-1] != rule:
                starts.append(code)
                rules.append(rule)
    return _Replacements(
        starts=np.array(starts, np.int32),
        sizes=np.array([len(rule) for rule in rules], np.int32),
        codes=np.array(list(itertools.chain.from_iterable(rules)), np.int32),
    )


def _rule(tokenizer: PieceTokenizer, code: int) -> list[int]:
    """Return the code points that replace this one."""
    return [_ITSELF if ord(c) == code else ord(c) for c in tokenizer.replacement(chr(code))]


def _applied(rule: list[int], code: int) -> list[int]:
    return [code if each == _ITSELF else each for each in rule]
