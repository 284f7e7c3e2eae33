"""Which columns hold the texts and the label: as set, by their names, or by what is in them."""

from collections.abc import Collection
from dataclasses import replace
from typing import NoReturn

from mtl.config.remedies import remedy
from mtl.config.task import Reading
from mtl.core.cells import listed
from mtl.data.readers.columns import Columns, Roles
from mtl.data.readers.conventions import (
    LABEL_NAMES,
    LIST_NAMES,
    PAIR_NAMES,
    SIDES,
    TEXT_NAMES,
    is_number,
    normal,
)
from mtl.data.readers.label_roles import given_label, indicator_columns, repeated_label_name
from mtl.errors import InputError, some


class AmbiguousColumn(InputError):
    """Several columns could have a role. `finding` is the message without its remedy."""

    def __init__(self, finding: str, remedy: str = "") -> None:
        super().__init__(f"{finding} {remedy}".strip())
        self.finding = finding


def find_roles(
    columns: Columns,
    reading: Reading,
    taken: set[int],
    *,
    labelled: bool,
    pair: bool | None,
    reserved: Collection[int] = (),
) -> Roles:
    """Return the columns of the texts and the label, as `reading` sets them or as found.

    `pair` is None where the file may decide. Columns in `taken` have another use, and get a
    role only for their name. Those in `reserved` never do.
    """
    text = [columns.find(column, "text") for column in listed(reading.text)]
    text_b = [columns.find(column, "text_b") for column in listed(reading.text_b)]
    label = None
    indicators = indicator_columns(columns, reading, {*text, *text_b, *taken, *reserved})
    if labelled and indicators:
        own = columns.inside(indicators) if isinstance(indicators, str) else indicators
        taken = taken | set(own)
        found = find_roles(columns, reading, taken, labelled=False, pair=pair, reserved=reserved)
        return replace(found, indicators=indicators)
    given = Roles([], [], None)
    named = listed(repeated_label_name(columns) if reading.label is None else reading.label)
    if labelled and named:
        given = given_label(columns, named, "label")
        label = given.label
    elif labelled and columns.suggested == columns.width - 2:
        label = columns.width - 1
    used = {*text, *text_b, *reserved, label, *given.slots, columns.suggested}
    free = [c for c in range(columns.width) if c not in used]
    unnamed = labelled and label is None and columns.named(free, LABEL_NAMES) is None
    if unnamed and _has_lists(columns, free, reading):
        label = columns.named(free, [LIST_NAMES])
    free = _usable(columns, free, taken)
    if label is None:
        label = _label_by_name(columns, free, len(text), labelled=labelled)
    free = [c for c in free if c != label]
    need_label = labelled and label is None
    if not text:
        text, second = _texts(columns, free, pair=False if text_b else pair, need_label=need_label)
        text_b = text_b or second
    elif pair and not text_b:
        text_b, _ = _texts(columns, free, pair=False, need_label=need_label)
    if need_label:
        label = _label(columns, [c for c in free if c not in {*text, *text_b}])
    if labelled and label in {*text, *text_b}:
        raise InputError(f"{columns.place}: the label's column is also a text's. Change `label`.")
    return replace(given, text=text, text_b=text_b, label=label if labelled else None)


def _usable(columns: Columns, free: list[int], taken: set[int]) -> list[int]:
    """Return the `free` columns that may get a role without being set."""
    taken = {c for c in taken if not columns.has_known_name(c)}
    free = [c for c in free if c not in taken and not columns.is_index(c)] or free
    # A column that is mostly empty, such as remarks, has to be named to be used.
    most = max(map(len, columns.values))
    return [c for c in free if 2 * len(columns.values[c]) >= most or columns.has_known_name(c)]


def _label_by_name(
    columns: Columns, free: list[int], text_columns: int, *, labelled: bool
) -> int | None:
    """Return the `free` column that has a label's name. `text_columns` were set as texts."""
    named = columns.named(free, LABEL_NAMES)
    if named is None:
        return None
    if not labelled:
        return named if len(free) > 1 else None  # a lone column is the text
    # Any name but "label" leaves room for another column of categories.
    if columns.named(free, LABEL_NAMES[:1]) is None and len(free) + text_columns > 2:
        others = [c for c in free if c != named and columns.is_categorical(c)]
        others = [c for c in others if not columns.is_prose(c)]
        if others:
            _ambiguous(columns, "label", "the label", sorted([named, *others]), "")
    return named


def _has_lists(columns: Columns, free: list[int], reading: Reading) -> bool:
    """Return whether to try a name such as `tags`, which yields to a column of categories."""
    return reading.multi_label == "all" or not any(
        columns.is_categorical(c) and 2 * len(columns.values[c]) >= max(map(len, columns.values))
        for c in free
        if columns.names and normal(columns.names[c]) not in LIST_NAMES
    )


def _label(columns: Columns, free: list[int]) -> int:
    found = free if len(free) == 1 else [c for c in free if columns.is_categorical(c)]
    if len(found) != 1:
        flags = [columns.name(c) for c in found if columns.flag_share(c) > 0.8]  # some may be odd
        more = f", or {remedy('label', flags)} if each is a label" if len(flags) > 1 else ""
        if len(found) > 1:
            more += ". To answer several, give each with --label, or list them as `outputs`"
        _ambiguous(columns, "label", "the label", found, more)
    return found[0]


def _texts(
    columns: Columns, free: list[int], *, pair: bool | None, need_label: bool
) -> tuple[list[int], list[int]]:
    """Return the columns of the text, and of a pair's second text, among the `free` ones.

    With `need_label`, one of the free columns must be left for the label.
    """
    prose = [c for c in free if columns.is_prose(c)]
    if need_label and len(prose) == len(free) > 1:
        prose.remove(min(prose, key=columns.length))
    if not prose:
        words = [c for c in free if not all(map(is_number, columns.values[c]))] or free
        prose = sorted(words, key=lambda c: (len(set(columns.values[c])), columns.length(c)))[-1:]
    if pair is not False:
        sides = _named_pair(columns, free)
        lone = columns.named(free, TEXT_NAMES)
        if sides and (pair or lone in (None, *sides)):
            return [sides[0]], [sides[1]]
        needed = 3 if need_label else 2
        if pair and len(free) == needed and len(prose) < 2:
            prose = sorted(sorted(free, key=columns.length)[-2:])
        if len(prose) == 2 and (pair or not columns.names):
            return prose[:1], prose[1:]
        if pair:
            _ambiguous(columns, "text", "the two texts of a pair", prose, " and `text_b`")
    named = columns.named(free, TEXT_NAMES[:1])
    likely = columns.named(free, TEXT_NAMES)
    if named is None and likely is not None:
        prose = sorted({*prose, likely})
    if named is None and len(prose) == 1:
        named = prose[0]
    if named is None:
        _ambiguous(
            columns, "text", "the text", prose, " (a list joins columns; `text_b` makes a pair)"
        )
    return [named], []


def _named_pair(columns: Columns, free: list[int]) -> tuple[int, int] | None:
    """Return the two columns that are named as a pair, such as `question1` and `question2`."""
    names = {
        normal(columns.names[c]): c
        for c in free
        if columns.names and not all(map(is_number, columns.values[c] or [""]))
    }
    twins = [*PAIR_NAMES]
    for name in names:
        for first, second in SIDES:
            if name.endswith(first):
                twins.append((name, name.removesuffix(first) + second))
            if name.startswith(first):
                twins.append((name, second + name.removeprefix(first)))
    found = {(names[a], names[b]) for a, b in twins if a in names and b in names}
    found = {sides for sides in found if all(_may_be_text(columns, side) for side in sides)}
    return found.pop() if len(found) == 1 else None


def _may_be_text(columns: Columns, c: int) -> bool:
    return columns.is_prose(c) or columns.has_known_name(c) or not columns.is_categorical(c)


def _ambiguous(columns: Columns, key: str, role: str, candidates: list[int], more: str) -> NoReturn:
    """Raise the error that asks for the setting `key`. `more` is added to its remedy."""
    if columns.width == 1 and (key == "label" or "pair" in role):
        message = (
            f"{columns.place}: found one column, and so not {role}. Separate the columns with "
            "tabs or commas, or set `delimiter`. If each line begins with its label, set "
            "`delimiter: first_space`. If the labels are in another file, set `label_file`."
        )
        if key == "label":
            message += " To train without labels, make its task the `target`."
        raise InputError(message)
    if len(candidates) < 2:
        candidates = list(range(columns.width))
    choices = some(map(columns.name, candidates), 12)
    finding = f"{columns.place}: cannot tell which of the columns {choices} is {role}."
    raise AmbiguousColumn(finding, f"Set `{key}`{more}.")
