"""The apostrophe that keeps a cell plain text in a spreadsheet: adding it, and taking it off."""

import re
from collections.abc import Collection

from mtl.data.readers.conventions import MONTH_OR_DAY, is_number

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")
# What a spreadsheet may turn into a number, a date or a truth value, and then spell differently.
_VALUE = re.compile(
    rf"(?i:true|false)|(?=.*\d)(?:{MONTH_OR_DAY}[a-z]{{0,6}}|(?i:[ap]m|[et])|[\W\d]){{1,30}}"
)
_OWN_COLUMNS = (
    {"predicted_label", "confidence"},
    {"predicted_value", "interval_low"},
    {"match_1", "prob_1"},
    {"match_1", "value_1"},
    {"suggested", "prob"},
)


def is_own_table(names: Collection[str]) -> bool:
    """Return whether `mtl predict` or `mtl audit` wrote a table with this header."""
    bare = {name.rpartition(".")[2] for name in names}  # an output's columns begin with its name
    return any(columns <= bare for columns in _OWN_COLUMNS)


def _needs_guard(cell: str, exact: bool) -> bool:
    """Return whether a spreadsheet would take the cell for a formula or, with `exact`, a value.

    Apostrophes that it already begins with are ignored, so that a cell which merely looks guarded
    gets a guard too. Taking a guard off is then never a guess.
    """
    bare = cell.lstrip("'")
    if _FORMULA.match(bare) and not is_number(bare):
        return True
    return exact and bool(_VALUE.fullmatch(bare))


def guarded(cell: str, exact: bool) -> str:
    """Return the cell with an apostrophe before it, if a spreadsheet would take it for a formula.

    With `exact`, a text that a spreadsheet would spell differently, such as 007, gets one too.
    """
    return f"'{cell}" if _needs_guard(cell, exact) else cell


def unguarded(cell: str, exact: bool) -> str:
    """Return the cell without the apostrophe that `guarded` put before it."""
    return cell[1:] if cell[:1] == "'" and _needs_guard(cell, exact) else cell
