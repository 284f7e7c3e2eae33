"""Numbers as people write them in cells: 3,5 and 1,200 and 12% and $4.

The patterns are read alike by Python and by RE2, since exports parse their features with them.
"""

import re
from collections.abc import Collection
from typing import Literal

Decimal = Literal[".", ","]  # the mark before the fraction

UNITS = "[$€£¥￥₹₩₽₺₪₫฿¢%％]"
SPACING = (
    "[ \t\r\n\u00a0\u2009\u200b\u200e\u200f\u202f'’]"  # around a number, or between its thousands
)
MINUS = "\u2212"
LONGEST = 30  # TensorFlow parses no longer number
OTHER_MARK: dict[Decimal, Decimal] = {".": ",", ",": "."}
# What people, databases, data frames and spreadsheets write for a missing value, in lower case.
MISSING_MARKS = {"-", "--", "–", "—", "?", "??", "nan", "<na>", "null", "(null)", "\\n", "(blank)"}
MISSING_MARKS |= {"#n/a", "#value!", "#ref!", "#div/0!", "#name?", "#num!", "#null!"}
# Where a number should stand, these say so too.
_GAPS = {"", "na", "n/a", "none", *MISSING_MARKS}
_MISSING_CODE = re.compile(r"(-9|-?9{1,5}[789])(\.0)?")


def _form(decimal: Decimal) -> str:
    point, comma = f"[{decimal}]", f"[{OTHER_MARK[decimal]}]"
    grouped = f"[1-9][0-9]{{0,2}}(?:{comma}[0-9]{{2,3}})*{comma}[0-9]{{3}}(?:{point}[0-9]*)?"
    plain = f"(?:[0-9]+(?:{point}[0-9]*)?|{point}[0-9]+)(?:[eE][-+]?[0-9]{{1,2}})?"
    return f"[-+]?(?:{grouped}|{plain})"


FORMS: dict[Decimal, str] = {".": _form("."), ",": _form(",")}  # of a `bare` number
_NOISE = re.compile(f"{UNITS}|{SPACING}")
_MATCHES = {decimal: re.compile(form).fullmatch for decimal, form in FORMS.items()}


def bare(cell: str) -> str:
    """Return the cell without its unit and its spacing."""
    return _NOISE.sub("", cell).replace(MINUS, "-")


def _read(text: str, decimal: Decimal) -> float | None:
    if len(text) > LONGEST or not _MATCHES[decimal](text):
        return None
    return float(text.replace(OTHER_MARK[decimal], "").replace(decimal, "."))


def number_in(cell: str, decimal: Decimal = ".") -> float | None:
    """Return the cell's number, or None. `decimal` settles one like 1,200, which reads two ways."""
    text = bare(cell)
    value = _read(text, decimal)
    return _read(text, OTHER_MARK[decimal]) if value is None else value


def is_gap(cell: str) -> bool:
    """Return whether the cell says that there is no number."""
    return cell.strip().casefold() in _GAPS


def missing_codes(cells: Collection[str]) -> list[str]:
    """Return a survey's codes for no answer, such as -99, if they stand apart from the numbers."""
    codes = [cell for cell in cells if _MISSING_CODE.fullmatch(cell.strip())]
    if not codes:
        return []
    others = [number_in(cell) for cell in cells if not is_gap(cell) and cell not in codes]
    numbers = [number for number in others if number is not None]
    if len(numbers) < max(len(others), 2):
        return []
    largest = max(map(abs, numbers))
    return [x for x in codes if abs(float(x)) > 5 * largest or float(x) < 0 <= min(numbers)]


def reads_two_ways(cell: str) -> bool:
    """Return whether the cell's number depends on which mark is the decimal one."""
    return number_in(cell, ".") != number_in(cell, ",")


def decimal_of(cells: Collection[str]) -> Decimal | None:
    """Return the decimal mark of a column's distinct cells, or None if they leave it in doubt."""
    texts = [bare(cell) for cell in cells if number_in(cell) is not None]
    doubtful = [text for text in texts if reads_two_ways(text)]
    shown = [mark for mark in FORMS if any(_read(x, OTHER_MARK[mark]) is None for x in texts)]
    if len(shown) == 1:
        return shown[0]
    if not doubtful:
        return "."
    if shown:
        return None
    # All that is left are whole numbers, and those with three digits after their one mark.
    has_plain = len(doubtful) < len(texts)
    if all("," in text for text in doubtful):
        return "." if has_plain else None
    if any("," in text for text in doubtful):
        return None
    # A program that writes 2 for 2.000 would not write 1.200 for 1.2.
    return None if has_plain and any(text.endswith("0") for text in doubtful) else "."


def unit_of(cell: str) -> str:
    """Return the cell's currency sign or percent sign, or nothing."""
    return "".join(re.findall(UNITS, cell))


def in_words(value: float) -> str:
    """Return a number with about three digits that matter, for people to read."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
