"""A backbone's tokenizer, in Python. `mtl.text.piece_graph` is the same rule in graph ops.

1. A letter and its accents are composed, if the `tokenizers` library would do so.
2. Each character is replaced by what the library makes of it alone, spaces included.
3. The library's WordPiece or Unigram model cuts each word into pieces.
4. A long text keeps its head and its tail, and all stand between the model's special pieces.

The ids are the library's, except in these cases:

- A special token such as `[SEP]`, or one that was added to the vocabulary, is read as plain text.
- A letter with two combining accents, as in decomposed Vietnamese, is read as the composed letter.
  The library's Unigram tokenizers lose the second accent.
- Other combining marks and joiners that form no single letter may be cut differently.
- Unigram reads a word of more than 1,000 characters in parts.
"""

import json
import re
import unicodedata
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from mtl.text.rows import Rows
from mtl.text.tokenizer import head_and_tail

TOKENIZER = "backbone/tokenizer"  # among a backbone's weights: the bytes of its tokenizer.json
WORD_MARK = "▁"  # begins each word of a Unigram model
LONGEST_WORD = 1_000  # Unigram reads a longer one in parts, which bounds the graph's loop
SURROGATES = range(0xD800, 0xE000)


def window_room(max_tokens: int, before: int) -> int:
    """Return how many of a text's own pieces fit into a window, after `before` other ones."""
    return max(max_tokens - before - 1, 2)


class PieceTokenizer:
    """Cuts texts into the ids of a backbone's pieces.

    `definition` is the content of a tokenizer.json, and `prefix` is put before every text.
    `max_tokens` counts the special pieces and the prefix. A text keeps as many of its own pieces as
    fit into so many `windows` of that size.
    """

    def __init__(self, definition: bytes, prefix: str, max_tokens: int, windows: int = 1) -> None:
        import tokenizers

        library = tokenizers.Tokenizer.from_str(definition.decode())
        library.no_truncation()
        library.no_padding()
        self._library = library
        self.unigram = isinstance(library.model, tokenizers.models.Unigram)
        self._replacements = _Replacements(self)
        self._cut = lru_cache(100_000)(self._cut_word)
        # A text's own pieces, at most `room` of them, stand between `before` and `after`.
        *self.before, self.after = library.encode(prefix.strip()).ids
        self.room = windows * window_room(max_tokens, len(self.before))
        self.max_tokens = len(self.before) + self.room + 1

    def model(self) -> dict[str, Any]:
        """Return the section `model` of the definition, which has the pieces."""
        return json.loads(self._library.to_str())["model"]

    def replacement(self, characters: str) -> str:
        """Return what the library makes of `characters` when they stand inside a word."""
        library = self._library
        text = f"0{characters}0"  # a digit composes with nothing
        if library.normalizer:
            text = library.normalizer.normalize_str(text)
        text = " ".join(word for word, _ in library.pre_tokenizer.pre_tokenize_str(text))
        if self.unigram:
            text = text.replace(WORD_MARK, " ")
        return re.sub(" +", " ", text).strip(" ")[1:-1]

    @cached_property
    def compositions(self) -> dict[str, str]:
        """A map from a letter with an accent after it to the one character for both."""
        found: dict[str, str] = {}
        for whole in map(chr, range(0x3100)):
            parts = unicodedata.ucd_3_2_0.decomposition(whole).split()
            if len(parts) != 2 or parts[0][0] == "<" or unicodedata.combining(whole):
                continue
            letter, accent = (chr(int(part, 16)) for part in parts)
            apart = self.replacement(letter) + self.replacement(accent)
            together = self.replacement(letter + accent)
            composed = together != apart and together == self.replacement(whole)
            # The library loses a letter's second accent, such as a tone mark in Vietnamese.
            if composed or letter in found.values():
                found[letter + accent] = whole
        return found

    @cached_property
    def _accented(self) -> re.Pattern[str]:
        """A pattern for a character with an accent after it that `compositions` may join."""
        accents = "".join({pair[1] for pair in self.compositions})
        if not accents:
            return re.compile("(?!)")  # matches nowhere
        return re.compile(f"[^{accents}][{accents}]")

    def _cut_word(self, word: str) -> list[int]:
        return [token.id for token in self._library.model.tokenize(word)]

    def _compose(self, pair: re.Match[str]) -> str:
        return self.compositions.get(pair[0], pair[0])

    def _words(self, text: str) -> list[str]:
        """Return the words of `text` as the library's model reads them."""
        if not text.isascii():
            for _ in range(2):  # a letter may have two accents
                text = self._accented.sub(self._compose, text)
        words = [word for word in text.translate(self._replacements).split(" ") if word]
        if not self.unigram:
            return words
        marked = (WORD_MARK + word for word in words)
        return [
            word[at : at + LONGEST_WORD]
            for word in marked
            for at in range(0, len(word), LONGEST_WORD)
        ]

    def count(self, text: str) -> int:
        """Return how many pieces `text` has before any are cut out, the special ones included."""
        return len(self.before) + sum(len(self._cut(word)) for word in self._words(text)) + 1

    def __call__(self, text: str) -> list[int]:
        """Return the ids of the head and the tail of `text`, between the special pieces."""
        words = head_and_tail(self._words(text), self.room)
        ids = [id for word in words for id in self._cut(word)]
        return [*self.before, *head_and_tail(ids, self.room), self.after]

    def rows(self, texts: Sequence[tuple[str, ...]]) -> Rows:
        """Return unlabeled rows of piece ids. `texts` has a tuple of texts for each row."""
        sides = [list(map(self, side)) for side in zip(*texts, strict=True)]
        ids = np.concatenate([ids for side in sides for ids in side])
        lengths = np.array([list(map(len, side)) for side in sides])
        return Rows.from_packed(ids, lengths, np.full(len(texts), -1))


class _Replacements(dict[int, str]):
    """The table for `str.translate`, filled as characters turn up."""

    def __init__(self, tokenizer: PieceTokenizer) -> None:
        self._tokenizer = tokenizer

    def __missing__(self, code: int) -> str:
        self[code] = "" if code in SURROGATES else self._tokenizer.replacement(chr(code))
        return self[code]


# Reading a definition takes up to a second, and a run asks for its own many times.
_remembered = lru_cache(2)(PieceTokenizer)


def piece_tokenizer(weights: Mapping[str, Any], shape: Mapping[str, Any]) -> PieceTokenizer:
    """Return the tokenizer of a backbone, given its weights and its stored shape."""
    definition = np.asarray(weights[TOKENIZER]).tobytes()
    return _remembered(definition, shape["prefix"], shape["max_tokens"], shape.get("windows", 1))
