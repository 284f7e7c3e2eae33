"""What each character becomes, under each of the tokenizer's rules.

The rules `keep_accents` and `fold_accents` go by Unicode 14:

- A character is decomposed and its case is folded, so that all spellings of a letter are equal.
  Wide and narrow forms, ligatures and styled letters become plain ones. The dotless i becomes i.
- Spaces and control characters end a token. Format characters, the tatweel, and the optional vowel
  signs of Hebrew, Arabic and Syriac vanish.
- Letters, digits and marks join into words. Punctuation, symbols, emoji, later characters and those
  of scripts written without spaces (Han, kana, Thai and its neighbours) are a token each.
- Under `fold_accents`, accents and the hamza vanish too, and a letter loses its stroke.

The rule `v1` is that of mtl 0.1, by Unicode 3.2. It folds a character to lower case, to its plain
width and without its accents, wherever the result is one character.
"""

import unicodedata
from unicodedata import ucd_3_2_0

from mtl.text import unicode14

DEFAULT_RULE = "keep_accents"
# A character's class: it ends a token, joins its neighbours into a word, or is a token by itself.
SPACE, JOIN, SINGLE = range(3)
Classed = tuple[tuple[int, str], ...]  # pairs of a class and a character

ACCENTS = range(0x300, 0x370)
VOICING_MARKS = range(0x3099, 0x309B)
TAGS = range(0xE0000, 0xE1000)  # with the variation selectors of Han
_UNSPACED = frozenset().union(
    range(0x0E00, 0x10A0),  # Thai, Lao, Tibetan, Myanmar
    range(0x1780, 0x1800),  # Khmer
    range(0x2E80, 0x3130),  # radicals, kana, bopomofo
    range(0x31F0, 0x3400),  # more kana
)
HAN = range(0x3400, 0xA000)
_HAN_FORMS = range(0xF900, 0xFB00)
_RARE_HAN = 0x20000  # and all later code points
_SEMITIC = range(0x591, 0x750)
_HAMZA = range(0x653, 0x656)
# The soft hyphen, variation selectors, and the mark of broken bytes.
_INVISIBLE = frozenset([0xAD, *range(0xFE00, 0xFE10), 0xFFFD])
_FILLERS = frozenset([0x34F, 0x640])  # the grapheme joiner and the tatweel
_QUOTES = str.maketrans("‘’“”", "''\"\"")
# Turkish capitals lose the dotless i, and Romanian's comma below is often typed as a cedilla.
_ALIKE = _QUOTES | str.maketrans("ı\u0326", "i\u0327")
_STROKES = str.maketrans("đøłħ", "dolh")


def replacement(code: int, rule: str) -> Classed:
    """Return the characters that the code point `code` becomes under `rule`, with their classes.

    The result is empty for a character that vanishes.
    """
    character = chr(code)
    if rule == "v1":
        return _as_in_v1(character)
    if not unicode14.is_assigned(code):
        return () if code in TAGS else ((SINGLE, character),)
    plain = unicodedata.normalize("NFKD", character)
    if len(plain) > 1 and unicodedata.category(character)[0] not in "LM":
        plain = unicodedata.normalize("NFD", character)  # ™ and ½ stay symbols
    plain = unicodedata.normalize("NFD", plain.casefold()).translate(_ALIKE)
    if rule == "fold_accents":
        plain = plain.translate(_STROKES)
    classed = []
    for part in plain:
        kind = _class_of(part, rule)
        if kind is not None:
            classed.append((kind, part))
    return tuple(classed)


def _class_of(character: str, rule: str) -> int | None:
    """Return the class of a folded character, or None if it vanishes."""
    code = ord(character)
    category = unicodedata.category(character)
    if category[0] == "Z" or category == "Cc":
        return SPACE
    if category in ("Cf", "Cs") or code in _INVISIBLE or code in _FILLERS:
        return None
    if code in ACCENTS or code in _HAMZA:
        return None if rule == "fold_accents" else JOIN
    if category == "Mn" and code in _SEMITIC:
        return None
    spaced = code in VOICING_MARKS or _is_spaced(code)
    return JOIN if category[0] in "LMN" and spaced else SINGLE


def _is_spaced(code: int) -> bool:
    """Return whether the character's script puts spaces between words."""
    return not (code in _UNSPACED or code in HAN or code in _HAN_FORMS or code >= _RARE_HAN)


def _as_in_v1(character: str) -> Classed:
    """Return what `character` becomes under the rule `v1`."""
    code = ord(character)
    category = ucd_3_2_0.category(character)
    if code > 0xFFFF:
        return ((SINGLE, character),)
    if category[0] == "Z" or category == "Cc":
        return ((SPACE, character),)
    if category in ("Cf", "Cs") or code in ACCENTS or code in _INVISIBLE:
        return ()
    if category == "Cn":
        return ((SINGLE, character),)
    plain = "".join(c for c in ucd_3_2_0.normalize("NFKD", character) if ord(c) not in ACCENTS)
    plain = ucd_3_2_0.normalize("NFC", plain)
    if len(plain) != 1 or plain.isspace() or ord(plain) > 0xFFFF or code in _QUOTES:
        plain = character.translate(_QUOTES)
    lower = plain.lower()
    folded = lower if len(lower) == 1 and ucd_3_2_0.category(lower) != "Cn" else plain
    joins = ucd_3_2_0.category(folded)[0] in "LMN" and _is_spaced(ord(folded))
    return ((JOIN if joins else SINGLE, folded),)
