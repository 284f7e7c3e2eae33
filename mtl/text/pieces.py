"""A backbone's tokenizer, in Python. `mtl.text.piece_graph` is the same rule in graph ops.

1. A letter and its accents are composed, if the `tokenizers` library would do so.
2. Each character is replaced by what the library makes of it alone, spaces included.
3. The library's WordPiece or Unigram model cuts each word into pieces.
4. A long text keeps its head and its tail, and all stand between the model's special pieces.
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


class PieceTokenizer:
    """`definition` is a tokenizer.json. `max_tokens` counts the special pieces and the prefix."""

    def __init__(self, definition: bytes, prefix: str, max_tokens: int) -> None:
        import tokenizers

        self._library = library = tokenizers.Tokenizer.from_str(definition.decode())
        library.no_truncation()
        library.no_padding()
        self.unigram = isinstance(library.model, tokenizers.models.Unigram)
        self._replacements = _Replacements(self)
        self._cut = lru_cache(100_000)(self._cut_word)
        *self.before, self.after = library.encode(prefix.strip()).ids
        self.room = max(max_tokens - len(self.before) - 1, 2)
        self.max_tokens = len(self.before) + self.room + 1

    def model(self) -> dict[str, Any]:
        """The part of the definition that has the pieces."""
        return json.loads(self._library.to_str())["model"]

    def replacement(self, characters: str) -> str:
        """What the library makes of them inside a word. A digit composes with nothing."""
        text, library = f"0{characters}0", self._library
        text = library.normalizer.normalize_str(text) if library.normalizer else text
        text = " ".join(word for word, _ in library.pre_tokenizer.pre_tokenize_str(text))
        text = text.replace(WORD_MARK, " ") if self.unigram else text
        return re.sub(" +", " ", text).strip(" ")[1:-1]

    @cached_property
    def compositions(self) -> dict[str, str]:
        """From a character and an accent to the one character for both."""
        found: dict[str, str] = {}
        for whole in map(chr, range(0x3100)):
            parts = unicodedata.ucd_3_2_0.decomposition(whole).split()
            if len(parts) != 2 or parts[0][0] == "<" or unicodedata.combining(whole):
                continue
            letter, accent = (chr(int(part, 16)) for part in parts)
            apart = self.replacement(letter) + self.replacement(accent)
            composed = apart != self.replacement(letter + accent) == self.replacement(whole)
            # The library loses a letter's second accent, such as a tone mark in Vietnamese.
            if composed or letter in found.values():
                found[letter + accent] = whole
        return found

    @cached_property
    def _accented(self) -> re.Pattern[str]:
        accents = "".join({pair[1] for pair in self.compositions})
        return re.compile(f"[^{accents}][{accents}]" if accents else "(?!)")

    def _cut_word(self, word: str) -> list[int]:
        return [token.id for token in self._library.model.tokenize(word)]

    def _words(self, text: str) -> list[str]:
        for _ in range(0 if text.isascii() else 2):
            text = self._accented.sub(lambda found: self.compositions.get(found[0], found[0]), text)
        words = [word for word in text.translate(self._replacements).split(" ") if word]
        if self.unigram:
            marked, size = (WORD_MARK + word for word in words), LONGEST_WORD
            words = [word[at : at + size] for word in marked for at in range(0, len(word), size)]
        return words

    def count(self, text: str) -> int:
        """How many pieces the text would have if none were cut out, the special ones included."""
        return len(self.before) + sum(len(self._cut(word)) for word in self._words(text)) + 1

    def __call__(self, text: str) -> list[int]:
        ids = [id for word in head_and_tail(self._words(text), self.room) for id in self._cut(word)]
        return [*self.before, *head_and_tail(ids, self.room), self.after]

    def rows(self, texts: Sequence[tuple[str, ...]]) -> Rows:
        sides = [list(map(self, side)) for side in zip(*texts, strict=True)]
        ids = np.concatenate([ids for side in sides for ids in side])
        lengths = np.array([list(map(len, side)) for side in sides])
        return Rows.from_packed(ids, lengths, np.full(len(texts), -1))


class _Replacements(dict[int, str]):
    """The table for `str.translate`, filled as characters turn up."""

    def __init__(self, tokenizer: PieceTokenizer) -> None:
        self._tokenizer = tokenizer

    def __missing__(self, code: int) -> str:
        self[code] = "" if 0xD800 <= code < 0xE000 else self._tokenizer.replacement(chr(code))
        return self[code]


# Reading a definition takes up to a second, and a run asks for its own many times.
_remembered = lru_cache(2)(PieceTokenizer)


def piece_tokenizer(weights: Mapping[str, Any], shape: Mapping[str, Any]) -> PieceTokenizer:
    """From a backbone's weights, and its shape as it is stored."""
    return _remembered(
        np.asarray(weights[TOKENIZER]).tobytes(), shape["prefix"], shape["max_tokens"]
    )
