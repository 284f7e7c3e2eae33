"""A few numbers for each row, by which its copies and near copies are recognised later."""

import hashlib
import operator
import re
import unicodedata
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from zlib import crc32

import numpy as np

from mtl.core.unicode import normalize
from mtl.data.readers.conventions import UNSPACED
from mtl.text.tokenizer import Tokenizer

MOST_BIGRAMS = 128  # of a longer text, those with the lowest hashes serve as a sample
_TOKENIZER = Tokenizer("auto", max_tokens=0, rule="keep_accents")  # only its `split` is used
# What mail programs, trackers and Twitter put before a text that is answered or passed on.
_PREFIXES = re.compile(
    r"(?:[\s>\[]*+(?:(?:re|fwd?|aw|wg|sv|vs|tr|rv|res|enc|antw|odp|回复|答复|转发)"
    r" ?(?:\[\d+\])?[:：]"
    r"|rt(?=[ @:])|(?:ext|external|spam|(?:\w+ ?)?#\d+)\]))++",
    re.IGNORECASE,
)
_NO_WORDS = re.compile(
    r"https?://\S+|(?<!\w)(?:via )?@\w+|&(?:amp|[gl]t|quot);"
    r"|(?<!\S)(?:[:;=]['-]?[DPpOoSsXx3]+|[xX]D+|</?3+|\^_*\^)(?!\S)"  # emoticons that have a letter
    r"|(?<!\S)#\w+(?=(?:\s+#\w+){0,9}\s*$)"  # hashtags at the end
)
_MAY_HAVE_THOSE = re.compile(r"[:@&;=<^#]|[xX]D")
_COURTESIES = {"hi", "hello", "hey", "fyi", "thanks", "thx", "regards", "cheers"}


def text_hash(text: str) -> int:
    """Equal for texts that differ only in case, in spacing, or in how accents are encoded."""
    return _hash(normalize("NFC", text))


def row_hash(texts: Sequence[str]) -> int:
    """The same for a text or a pair."""
    return text_hash("\0".join(texts))


def row_hashes(texts: Sequence[str]) -> tuple[int, int, int]:
    """`row_hash`, and the two others that a stored run may know the row by.

    Runs of mtl 0.1 hashed a text as it was written, which may have been decomposed.
    """
    text = "\0".join(texts)
    if text.isascii():
        return (_hash(text),) * 3
    return text_hash(text), _hash(text), _hash(normalize("NFD", text))


def _hash(text: str) -> int:
    digest = hashlib.blake2b("".join(text.casefold().split()).encode(), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)


def plain_words(text: str) -> list[str]:
    """The words of a text, without what people and programs add when they repeat one.

    That is punctuation, emoji, links, mentions, a leading `RE:`, and a `Hi` or `Thanks` at an end.
    """
    if prefixes := _PREFIXES.match(text):
        text = text[prefixes.end() :]
    if _MAY_HAVE_THOSE.search(text):
        text = _NO_WORDS.sub(" ", text)
    tokens = _TOKENIZER.split(text)
    if text.isascii():
        words = list(filter(str.isalnum, tokens))
    else:
        words = [token for token in tokens if unicodedata.category(token[0])[0] in "LMN"]
    for end in (0, -1):
        if len(words) > 2 and words[end] in _COURTESIES:
            del words[end]
    return words


@dataclass(frozen=True)
class Sketches:
    """Of some rows. A pair's texts follow each other."""

    hashes: np.ndarray  # [rows, 3]: `row_hashes`
    sides: np.ndarray  # [rows]: 1, or 2 for a pair
    exact: np.ndarray  # [texts]: `text_hash`
    plain: np.ndarray  # [texts]: the hash of its `plain_words`
    words: np.ndarray  # [texts]: how many of those it has
    sizes: np.ndarray  # [texts]: how many of `bigrams` are its own
    bigrams: np.ndarray  # the hashes of neighbouring words, text after text

    @classmethod
    def of(cls, rows: Iterable[Sequence[str]]) -> "Sketches":
        sketcher = Sketcher()
        for texts in rows:
            sketcher.add(texts)
        return sketcher.sketches()

    @classmethod
    def joined(cls, parts: Sequence["Sketches"]) -> "Sketches":
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*map(np.concatenate, columns))

    def __len__(self) -> int:
        return len(self.sides)

    def __getitem__(self, rows: np.ndarray) -> "Sketches":
        """Those of the rows in this mask."""
        texts = np.repeat(rows, self.sides)
        return Sketches(
            hashes=self.hashes[rows],
            sides=self.sides[rows],
            exact=self.exact[texts],
            plain=self.plain[texts],
            words=self.words[texts],
            sizes=self.sizes[texts],
            bigrams=self.bigrams[np.repeat(texts, self.sizes)],
        )


class Sketcher:
    """Sketches rows as they pass, and holds none of their text."""

    def __init__(self) -> None:
        self._hashes, self._exact, self._plain = array("q"), array("q"), array("q")
        self._sides, self._words, self._sizes = array("b"), array("i"), array("i")
        self._bigrams = array("I")

    def add(self, texts: Sequence[str]) -> None:
        hashes = row_hashes(texts)
        self._hashes.extend(hashes)
        self._sides.append(len(texts))
        for text in texts:
            self._add_text(text, hashes[0] if len(texts) == 1 else text_hash(text))

    def _add_text(self, text: str, exact: int) -> None:
        words = plain_words(text)
        joined = " ".join(words)
        encoded = joined.encode().split()
        bigrams = sorted(set(map(crc32, map(operator.add, encoded, encoded[1:]))))[:MOST_BIGRAMS]
        # In Chinese and its like a token is one character, and a word has about two.
        halves = 0 if joined.isascii() else len(UNSPACED.findall(joined))
        self._exact.append(exact)
        self._plain.append(_hash("\0".join(words)) if words else exact)
        self._words.append(len(words) - halves // 2)
        self._sizes.append(len(bigrams))
        self._bigrams.extend(bigrams)

    def sketches(self) -> Sketches:
        return Sketches(
            hashes=np.asarray(self._hashes).reshape(-1, 3),
            sides=np.asarray(self._sides),
            exact=np.asarray(self._exact),
            plain=np.asarray(self._plain),
            words=np.asarray(self._words),
            sizes=np.asarray(self._sizes),
            bigrams=np.asarray(self._bigrams),
        )
