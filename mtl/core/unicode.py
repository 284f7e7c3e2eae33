"""Unicode normalization in time that is linear in the text, and scripts without spaces."""

import itertools
import re
import unicodedata
from typing import Literal

Form = Literal["NFC", "NFD", "NFKC", "NFKD"]
UNSPACED = re.compile("[\u0e00-\u0eff\u3040-\u9fff]")  # Thai, Lao, kana and Han
_PIECE = 256


def normalize(form: Form, text: str) -> str:
    """Return the same as `unicodedata.normalize`, but quickly for any text.

    That function sorts a letter's combining marks by insertion, which takes minutes for a long run
    of them. Here such a run is sorted before it gets there.
    """
    if len(text) <= _PIECE or text.isascii():
        return unicodedata.normalize(form, text)
    decomposed: Form = "NFKD" if "K" in form else "NFD"
    pieces = [
        unicodedata.normalize(decomposed, text[start : start + _PIECE])
        for start in range(0, len(text), _PIECE)
    ]
    text = "".join(pieces)
    # A piece that holds nothing but marks is the sign of a long run.
    if any(all(map(unicodedata.combining, piece)) for piece in pieces[:-1]):
        text = _with_sorted_marks(text)
    return unicodedata.normalize(form, text)


def _with_sorted_marks(text: str) -> str:
    """Return decomposed `text` with each run of combining marks in canonical order."""
    runs = itertools.groupby(text, lambda character: unicodedata.combining(character) > 0)
    return "".join("".join(sorted(run, key=unicodedata.combining)) for _, run in runs)
