"""The tokenizer's Python body. `mtl.text.graph` takes the same steps in graph ops.

1. Each character is replaced as `mtl.text.characters` says. In whitespace mode, those that would
   be a token each join into words too.
2. The marks on a letter are put in Unicode's order.
3. An accent or a kana's voicing mark belongs to the token before it. It vanishes where there is
   none, and on a Greek letter, since Greek capitals are written without. So does a dot on an i.
4. A text of more than `max_tokens` tokens keeps its head and its tail, half each. The n-grams read
   all that is kept. The network reads a shorter window of it, which is cut inside the model.

The rule `v1` has only the first step and the last.
"""

import itertools
import re
from dataclasses import dataclass
from functools import cache
from typing import Any, Self, TypeVar

from mtl.core.unicode import normalize
from mtl.text.characters import DEFAULT_RULE, JOIN, SINGLE, SPACE, Classed, replacement

MOST_TOKENS = 20_000  # that a model reads of a text, unless `text.max_tokens` is still higher

_MARKS = "[\u0300-\u036f\u3099\u309a]+"
_NEEDLESS = re.compile(f"(?<![^ α-ω]){_MARKS}|(?<=i)\u0307")
_AFTER_A_SINGLE = re.compile(f"\t({_MARKS})")
_ONLY_MARKS = re.compile(_MARKS)
_Item = TypeVar("_Item")


def classed(code: int, mode: str, rule: str) -> Classed:
    found = replacement(code, rule)
    if mode == "whitespace":
        return tuple((JOIN if kind == SINGLE else kind, c) for kind, c in found)
    return found


class _Replacements(dict[int, str]):
    """The table for `str.translate`, filled as characters turn up. A tab ends a single one."""

    def __init__(self, mode: str, rule: str) -> None:
        self._settings = mode, rule

    def __missing__(self, code: int) -> str:
        found = classed(code, *self._settings)
        self[code] = "".join((" ", c, f" {c}\t")[kind] for kind, c in found)
        return self[code]


_replacements = cache(_Replacements)


@cache
def _ascii_rules(mode: str, rule: str) -> tuple[bytes, bytes]:
    """A table for `bytes.translate`, and the characters that are no token by themselves."""
    found = [classed(code, mode, rule)[0] for code in range(128)]
    table = "".join(" " if kind == SPACE else character for kind, character in found)
    others = "".join(x for x, (kind, _) in zip(table, found, strict=True) if kind != SINGLE)
    return table.encode().ljust(256), others.encode()


def _split_ascii(text: str, table: bytes, others: bytes) -> list[str]:
    """The same tokens, several times as fast."""
    text = (folded := text.encode().translate(table)).decode()
    for single in set(folded.translate(None, others).decode()):
        text = text.replace(single, f" {single} ")
    return text.split()


def head_and_tail(items: list[_Item], most: int) -> list[_Item]:
    return items if len(items) <= most else items[: most - most // 2] + items[-(most // 2) :]


@dataclass(frozen=True)
class Tokenizer:
    mode: str
    max_tokens: int
    rule: str = DEFAULT_RULE

    @classmethod
    def of(cls, text: dict[str, Any]) -> Self:
        """From a config's section `text`."""
        rule = DEFAULT_RULE if text["rule"] == "auto" else text["rule"]
        return cls(text["tokenizer"], max(text["max_tokens"], MOST_TOKENS), rule)

    def to_json(self) -> dict[str, Any]:
        return {"mode": self.mode, "max_tokens": self.max_tokens, "rule": self.rule}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        return cls(stored["mode"], stored["max_tokens"], stored.get("rule", "v1"))

    @property
    def decomposes(self) -> bool:
        return self.rule != "v1"

    def split(self, text: str) -> list[str]:
        """Every token of `text`, however many."""
        if text.isascii():
            return _split_ascii(text, *_ascii_rules(self.mode, self.rule))
        text = text.translate(_replacements(self.mode, self.rule))
        if self.decomposes and not text.isascii():
            text = normalize("NFD", text)
            if _ONLY_MARKS.search(text):
                text = _AFTER_A_SINGLE.sub("\\1\t", _NEEDLESS.sub("", text))
        return text.split()

    def word_of(self, token: str) -> str:
        """A token as people write it."""
        return normalize("NFC", token) if self.decomposes else token

    def token_of(self, word: str) -> str:
        """The inverse of `word_of`."""
        return normalize("NFD", word) if self.decomposes else word

    def spans(self, text: str) -> list[tuple[str, str | None]]:
        """The text cut at its tokens' ends. Each part has its token, or None between tokens."""
        table = _replacements(self.mode, self.rule)
        bounds, word_start = [0], 0
        for at, character in enumerate(text):
            replaced = table[ord(character)]
            if " " in replaced:
                bounds += [word_start, at]
                word_start = at + 1
            elif word_start == at and _ONLY_MARKS.fullmatch(replaced):
                word_start = at + 1  # the mark stays with what stands before it
        parts = (text[a:b] for a, b in itertools.pairwise([*bounds, word_start, len(text)]))
        return [(part, " ".join(self.split(part)) or None) for part in parts if part]

    def truncate(self, tokens: list[_Item]) -> list[_Item]:
        return head_and_tail(tokens, self.max_tokens)

    def __call__(self, text: str) -> list[str]:
        return self.truncate(self.split(text))
