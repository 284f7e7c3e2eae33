"""The tokenizer, in Python. `mtl.text.graph` takes the same steps in graph ops.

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

# A model reads at most so many tokens of a text, unless `text.max_tokens` is still higher.
MOST_TOKENS = 20_000

_MARKS = "[\u0300-\u036f\u3099\u309a]+"
_NEEDLESS = re.compile(f"(?<![^ α-ω]){_MARKS}|(?<=i)\u0307")
_AFTER_A_SINGLE = re.compile(f"\t({_MARKS})")
_ONLY_MARKS = re.compile(_MARKS)
_Item = TypeVar("_Item")


def classed(code: int, mode: str, rule: str) -> Classed:
    """Return the characters that `code` becomes under `mode` and `rule`, with their classes."""
    found = replacement(code, rule)
    if mode == "whitespace":
        return tuple((JOIN if kind == SINGLE else kind, c) for kind, c in found)
    return found


class _Replacements(dict[int, str]):
    """The table for `str.translate`, filled as characters turn up.

    A character that is a token by itself gets a space before it and a tab after it. The tab lets
    `_AFTER_A_SINGLE` find the marks that belong to it.
    """

    def __init__(self, mode: str, rule: str) -> None:
        self._mode = mode
        self._rule = rule

    def __missing__(self, code: int) -> str:
        replaced = ""
        for kind, character in classed(code, self._mode, self._rule):
            if kind == SPACE:
                replaced += " "
            elif kind == JOIN:
                replaced += character
            else:
                replaced += f" {character}\t"
        self[code] = replaced
        return replaced


_replacements = cache(_Replacements)


@cache
def _ascii_rules(mode: str, rule: str) -> tuple[bytes, bytes]:
    """Return a table for `bytes.translate`, and the characters that are no token by themselves."""
    found = [classed(code, mode, rule)[0] for code in range(128)]
    table = "".join(" " if kind == SPACE else character for kind, character in found)
    others = "".join(x for x, (kind, _) in zip(table, found, strict=True) if kind != SINGLE)
    return table.encode().ljust(256), others.encode()


def _split_ascii(text: str, table: bytes, others: bytes) -> list[str]:
    """Return the tokens of an ASCII text, several times as fast as the general way would."""
    folded = text.encode().translate(table)
    text = folded.decode()
    for single in set(folded.translate(None, others).decode()):
        text = text.replace(single, f" {single} ")
    return text.split()


def head_and_tail(items: list[_Item], most: int) -> list[_Item]:
    """Return at most `most` of `items`: half from the start, and half from the end."""
    if len(items) <= most:
        return items
    tail = most // 2
    return items[: most - tail] + items[-tail:]


@dataclass(frozen=True)
class Tokenizer:
    """Splits texts into folded tokens, by the steps at the top of this file."""

    mode: str
    max_tokens: int
    rule: str = DEFAULT_RULE

    @classmethod
    def of(cls, text: dict[str, Any]) -> Self:
        """Return the tokenizer that a config's section `text` describes."""
        rule = DEFAULT_RULE if text["rule"] == "auto" else text["rule"]
        return cls(
            mode=text["tokenizer"], max_tokens=max(text["max_tokens"], MOST_TOKENS), rule=rule
        )

    def to_json(self) -> dict[str, Any]:
        """Return the settings in the form in which they are stored."""
        return {"mode": self.mode, "max_tokens": self.max_tokens, "rule": self.rule}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        """Return the tokenizer that `to_json` stored. One stored without a rule has `v1`."""
        return cls(stored["mode"], stored["max_tokens"], stored.get("rule", "v1"))

    @property
    def decomposes(self) -> bool:
        """Whether tokens hold a letter and its marks as separate characters."""
        return self.rule != "v1"

    def split(self, text: str) -> list[str]:
        """Return every token of `text`, however many there are."""
        if text.isascii():
            table, others = _ascii_rules(self.mode, self.rule)
            return _split_ascii(text, table, others)
        text = text.translate(_replacements(self.mode, self.rule))
        if self.decomposes and not text.isascii():
            text = normalize("NFD", text)
            if _ONLY_MARKS.search(text):
                text = _AFTER_A_SINGLE.sub("\\1\t", _NEEDLESS.sub("", text))
        return text.split()

    def word_of(self, token: str) -> str:
        """Return `token` as people write it, with its letters and marks composed."""
        return normalize("NFC", token) if self.decomposes else token

    def token_of(self, word: str) -> str:
        """Return `word` with its letters and marks as tokens hold them. It undoes `word_of`."""
        return normalize("NFD", word) if self.decomposes else word

    def spans(self, text: str) -> list[tuple[str, str | None]]:
        """Cut `text` at its tokens' ends, and return each part with its token.

        A part between two tokens has None.
        """
        table = _replacements(self.mode, self.rule)
        bounds = [0]
        word_start = 0
        for at, character in enumerate(text):
            replaced = table[ord(character)]
            if " " in replaced:
                bounds += [word_start, at]
                word_start = at + 1
            elif word_start == at and _ONLY_MARKS.fullmatch(replaced):
                word_start = at + 1  # the mark stays with what stands before it
        bounds += [word_start, len(text)]
        parts = (text[start:end] for start, end in itertools.pairwise(bounds))
        return [(part, " ".join(self.split(part)) or None) for part in parts if part]

    def truncate(self, tokens: list[_Item]) -> list[_Item]:
        """Return the head and the tail of `tokens`, at most `max_tokens` in all."""
        return head_and_tail(tokens, self.max_tokens)

    def __call__(self, text: str) -> list[str]:
        """Return the tokens of `text` that a model reads."""
        return self.truncate(self.split(text))
