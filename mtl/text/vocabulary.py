"""Tokens to ids, by integer arithmetic that a frozen graph can repeat without a lookup table.

A word is known by its key: a weighted sum of its first 32 code points. Its stem is the same sum
over the first five. A word outside the vocabulary gets an id past its end, made of its stem and a
little of its key, so that equal unknown words match and related ones share their stem's n-grams.
"""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import mul

import numpy as np

EMPTY = 0  # the one id of a text without tokens
UNKNOWN = 1
RESERVED = ("<empty>", "<unknown>")
KEY_LENGTH = 32
STEM_LENGTH = 5
# Two primes whose product leaves ids within int32.
STEMS = 1_048_573
VARIANTS = 1_021
# 37-bit multipliers: 32 products with 21-bit code points stay within int64.
MULTIPLIERS = [
    int.from_bytes(hashlib.sha256(bytes([i])).digest()[:5]) >> 3 for i in range(KEY_LENGTH)
]
_MOST_CACHED = 2_000_000


def word_key(word: str) -> int:
    """Return the key of `word`: a weighted sum of its first KEY_LENGTH code points."""
    return sum(map(mul, map(ord, word), MULTIPLIERS))


def word_stem(word: str) -> int:
    """Return a number below STEMS that depends on the first STEM_LENGTH characters of `word`."""
    return word_key(word[:STEM_LENGTH]) % STEMS


def spell(tokens: Sequence[str]) -> str:
    """Return the string that character n-grams read for a text of these tokens.

    For each id it has a space, and then the first 32 characters of the token.
    """
    return "".join(f" {token[:KEY_LENGTH]}" for token in tokens) or " "


def code_points(text: str) -> np.ndarray:
    """Return the code points of `text` as an int32 array."""
    return np.frombuffer(text.encode("utf-32-le"), "<i4")


def distinct_words(words: Iterable[str]) -> list[str]:
    """Return `words` without those whose key an earlier word has taken."""
    first: dict[int, str] = {}
    for word in words:
        first.setdefault(word_key(word), word)
    return list(first.values())


class _Ids(dict[str, int]):
    """Each word's id, computed and cached as words turn up."""

    def __init__(self, keys: np.ndarray) -> None:
        self.size = len(keys)
        self.by_key = {key: index for index, key in enumerate(keys.tolist())}

    def __missing__(self, word: str) -> int:
        key = word_key(word)
        found = self.by_key.get(key)
        if found is None:
            found = self.size + word_stem(word) * VARIANTS + key % VARIANTS
        if len(self) < _MOST_CACHED:
            self[word] = found
        return found


@dataclass(frozen=True)
class Vocabulary:
    """The words that have a row in the embedding table, known only by their keys and stems."""

    keys: np.ndarray  # int64, by id; the reserved ids have negative keys, which no word has
    stems: np.ndarray  # int32, by id

    @classmethod
    def of(cls, words: Sequence[str]) -> "Vocabulary":
        """Return the vocabulary of the reserved ids and then `words`, whose keys must differ."""
        keys = np.array([-2, -1, *map(word_key, words)], np.int64)
        stems = np.array([0, 0, *map(word_stem, words)], np.int32)
        return cls(keys, stems)

    def __len__(self) -> int:
        return len(self.keys)

    @cached_property
    def _ids(self) -> _Ids:
        return _Ids(self.keys)

    def encode(self, tokens: Sequence[str]) -> list[int]:
        """Return the ids of a text's tokens, or the one id EMPTY if it has none."""
        return list(map(self._ids.__getitem__, tokens)) or [EMPTY]


def most_frequent(counts: Counter[str], most: int) -> list[str]:
    """Return the `most` commonest words, commonest first. Ties are in alphabetical order."""
    return sorted(counts, key=lambda word: (-counts[word], word))[:most]


def prune(counts: Counter[str], wanted: int) -> None:
    """Delete the rarest words from `counts` once it has far more than the `wanted` number."""
    room = max(10 * wanted, 1_000_000)
    if len(counts) > 2 * room:
        for word, _ in counts.most_common()[room:]:
            del counts[word]
