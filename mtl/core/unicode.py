"""Unicode normalization in time that is linear in the text."""

import itertools
import unicodedata
from typing import Literal

Form = Literal["NFC", "NFD", "NFKC", "NFKD"]
_PIECE = 256


def normalize(form: Form, text: str) -> str:
    """Return what `unicodedata.normalize` does.

    That sorts a letter's marks by insertion, which takes minutes for a long run of them. Here such
    a run reaches it in order.
    """
    if len(text) <= _PIECE or text.isascii():
        return unicodedata.normalize(form, text)
    decomposed: Form = "NFKD" if "K" in form else "NFD"
    pieces = [
        unicodedata.normalize(decomposed, text[start : start + _PIECE])
        for start in range(0, len(text), _PIECE)
    ]
    text = "".join(pieces)
    if any(all(map(unicodedata.combining, piece)) for piece in pieces[:-1]):
        runs = itertools.groupby(text, lambda character: unicodedata.combining(character) > 0)
        text = "".join("".join(sorted(run, key=unicodedata.combining)) for _, run in runs)
    return unicodedata.normalize(form, text)
