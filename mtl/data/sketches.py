"""A few numbers for each row, by which its copies and near copies are recognised later."""

import hashlib
import operator
import re
import unicodedata
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from zlib import crc32

import numpy as np

from mtl.core.unicode import UNSPACED, normalize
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
_NON_WORDS = re.compile(
    r"https?://\S+|(?<!\w)(?:via )?@\w+|&(?:amp|[gl]t|quot);"
    r"|(?<!\S)(?:[:;=]['-]?[DPpOoSsXx3]+|[xX]D+|</?3+|\^_*\^)(?!\S)"  # emoticons that have a letter
    r"|(?<!\S)#\w+(?=(?:\s+#\w+){0,9}\s*$)"  # hashtags at the end
)
# A quick test: `_NON_WORDS` cannot match a text that has none of these.
_MAY_HAVE_NON_WORDS = re.compile(r"[:@&;=<^#]|[xX]D")
_COURTESIES = {"hi", "hello", "hey", "fyi", "thanks", "thx", "regards", "cheers"}


def text_hash(text: str) -> int:
    """Return a hash of the text that ignores case, spacing, and how accents are encoded."""
    return _hash(normalize("NFC", text))


def row_hash(texts: Sequence[str]) -> int:
    """Return the `text_hash` of a whole row, which is one text or a pair."""
    return text_hash("\0".join(texts))


def row_hashes(texts: Sequence[str]) -> tuple[int, int, int]:
    """Return the row's `row_hash`, and the two other hashes that a stored run may know it by.

    Runs of mtl 0.1 hashed a text as it was written, which may have been decomposed.
    """
    text = "\0".join(texts)
    if text.isascii():
        hashed = _hash(text)
        return hashed, hashed, hashed
    return text_hash(text), _hash(text), _hash(normalize("NFD", text))


def _hash(text: str) -> int:
    digest = hashlib.blake2b("".join(text.casefold().split()).encode(), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)


def plain_words(text: str) -> list[str]:
    """Return the words of a text, without what people and programs add when they repeat one.

    That is punctuation, emoji, links, mentions, a leading `RE:`, and a `Hi` or `Thanks` at an end.
    """
    if prefixes := _PREFIXES.match(text):
        text = text[prefixes.end() :]
    if _MAY_HAVE_NON_WORDS.search(text):
        text = _NON_WORDS.sub(" ", text)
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
    """What is kept of some rows in order to find their copies.

    The arrays have an entry for each row or for each text. A pair's texts follow each other.
    """

    hashes: np.ndarray  # [rows, 3]: `row_hashes`
    sides: np.ndarray  # [rows]: 1, or 2 for a pair
    exact: np.ndarray  # [texts]: `text_hash`
    plain: np.ndarray  # [texts]: the hash of its `plain_words`
    words: np.ndarray  # [texts]: how many of those it has
    sizes: np.ndarray  # [texts]: how many of `bigrams` are its own
    bigrams: np.ndarray  # the hashes of neighbouring words, text after text

    @classmethod
    def of(cls, rows: Iterable[Sequence[str]]) -> "Sketches":
        """Return the sketches of `rows`, each of which is one text or a pair."""
        sketcher = Sketcher()
        for texts in rows:
            sketcher.add(texts)
        return sketcher.sketches()

    @classmethod
    def joined(cls, parts: Sequence["Sketches"]) -> "Sketches":
        """Return the sketches of all the parts' rows, in order."""
        arrays = {
            field.name: np.concatenate([getattr(part, field.name) for part in parts])
            for field in fields(cls)
        }
        return cls(**arrays)

    def __len__(self) -> int:
        return len(self.sides)

    def __getitem__(self, rows: np.ndarray) -> "Sketches":
        """Return the sketches of the rows that the mask `rows` marks."""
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
        self._hashes = array("q")
        self._sides = array("b")
        self._exact = array("q")
        self._plain = array("q")
        self._words = array("i")
        self._sizes = array("i")
        self._bigrams = array("I")

    def add(self, texts: Sequence[str]) -> None:
        """Sketch the next row, which is one text or a pair."""
        hashes = row_hashes(texts)
        self._hashes.extend(hashes)
        self._sides.append(len(texts))
        for text in texts:
            # A row of one text has that text's hash, which need not be computed again.
            exact = hashes[0] if len(texts) == 1 else text_hash(text)
            self._add_text(text, exact)

    def _add_text(self, text: str, exact: int) -> None:
        words = plain_words(text)
        joined = " ".join(words)
        encoded = joined.encode().split()
        neighbours = map(operator.add, encoded, encoded[1:])
        bigrams = sorted(set(map(crc32, neighbours)))[:MOST_BIGRAMS]
        # In Chinese and its like a token is one character, and a word has about two.
        half_words = 0 if joined.isascii() else len(UNSPACED.findall(joined))
        self._exact.append(exact)
        self._plain.append(_hash("\0".join(words)) if words else exact)
        self._words.append(len(words) - half_words // 2)
        self._sizes.append(len(bigrams))
        self._bigrams.extend(bigrams)

    def sketches(self) -> Sketches:
        """Return the sketches of all the rows that were added."""
        return Sketches(
            hashes=np.asarray(self._hashes).reshape(-1, 3),
            sides=np.asarray(self._sides),
            exact=np.asarray(self._exact),
            plain=np.asarray(self._plain),
            words=np.asarray(self._words),
            sizes=np.asarray(self._sizes),
            bigrams=np.asarray(self._bigrams),
        )
