"""The rows to predict, from a file or a stream, each with the columns that it came with."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

from mtl.config.remedies import with_flags
from mtl.config.task import Reading
from mtl.core.cells import MISSING, joined_fields, listed
from mtl.core.task import INPUTS, Cells, Input, Texts
from mtl.data.readers.decoding import arriving_lines
from mtl.data.readers.layout import Layout
from mtl.data.readers.reader import Reader, open_rows
from mtl.errors import InputError, counted, some

log = logging.getLogger(__name__)


class Item(NamedTuple):
    """One row to predict: its line, its texts, and all the cells that it came with."""

    line: int
    texts: Texts
    cells: list[str]
    awaited: bool = False  # no more input is at hand, so its sender may be waiting for the answer
    features: Cells = ()

    @property
    def inputs(self) -> Cells:
        """All that a model reads of it."""
        return self.texts + self.features

    @property
    def lacks_text(self) -> bool:
        """Whether the row lacks the field of one of its texts. An empty text is not lacking."""
        return any(text is MISSING for text in self.texts)


class Source(NamedTuple):
    """The rows to predict, with what is known of their columns."""

    names: list[str]  # of the columns, all distinct
    items: Iterator[Item]
    texts: tuple[list[int], ...] = ()  # in a file: each text's columns
    has_header: bool = False
    name: Path | str = "standard input"


def file_source(
    path: Path, reading: Reading, hint: Reading, *, pair: bool, takes_settings: bool = True
) -> Source:
    """Find the columns of a file, and return its rows, which are read as they are asked for.

    `hint` has the columns of the task's training file, which are used where this file has them.
    Messages offer `--set` as a remedy only if the file `takes_settings`.
    """
    argument = "data" if takes_settings else ""
    open_file = partial(
        open_rows, path, reading, labelled=False, pair=pair, hint=hint, argument=argument
    )
    with open_file() as reader:
        name = Path(reader.path)
        layout = reader.layout
        roles = layout.roles
        width = layout.width
        if layout.ragged:  # such a format can bring a new column at any row
            widest = max((len(row.cells) for row in reader.every_row()), default=0)
            width = max(width, widest)
        names = _names(layout, width)
        if layout.width > 1:
            used = [names[column] for column in (*roles.text, *roles.text_b)]
            log.info("%s: reading %s as text.", name, some(used))
        _check_features(layout, hint)
    return Source(
        names=names,
        items=_file_items(open_file, name, len(names), len(listed(hint.features))),
        texts=(roles.text, roles.text_b),
        has_header=bool(layout.columns.names),
        name=name,
    )


def _check_features(layout: Layout, hint: Reading) -> None:
    wanted = listed(hint.features)
    if wanted and not layout.features:
        message = "%s has only texts, so the features %s count as empty."
        log.warning(message, layout.path, some(wanted))
    elif len(layout.features) != len(wanted):
        raise InputError(
            f"{layout.path}: `features` must name one column for each of the model's, which are: "
            f"{some(wanted, 25) or 'none'}."
        )


def _file_items(
    open_file: Callable[[], AbstractContextManager[Reader]], name: Path, width: int, features: int
) -> Iterator[Item]:
    """Yield each row with exactly `width` cells, and log the file's warnings after the last."""
    lacking = empty = 0
    first_lacking = first_empty = 0
    with open_file() as reader:
        for row in reader.every_row():
            padded = row.cells + [MISSING] * width
            item = Item(
                row.line, row.texts, padded[:width], features=row.features or ("",) * features
            )
            if item.lacks_text:
                lacking += 1
                if not first_lacking:
                    first_lacking = row.line
            elif not any(text.strip() for text in item.texts):
                empty += 1
                first_empty = first_empty or row.line
            yield item
    if lacking:
        log.warning(
            "%s:%d: no answer for %s without the text's field. Mend the file, or check "
            "`text` and `delimiter`.",
            name,
            first_lacking,
            counted(lacking, "row"),
        )
    if empty:
        message = "%s:%d: %s an empty text, so the answer there rests on no word."
        log.warning(message, name, first_empty, counted(empty, "row has", "rows have"))
    for warning in reader.warnings:
        log.warning("%s", with_flags(warning, None))


def _names(layout: Layout, width: int) -> list[str]:
    """Return a name for each column: its header, or else its role, or else its number."""
    given = dict(enumerate(layout.columns.names or ()))
    roles = dict(zip((*layout.roles.text[:1], *layout.roles.text_b[:1]), INPUTS, strict=False))
    return distinct(given.get(c) or roles.get(c) or f"column_{c}" for c in range(width))


def distinct(names: Iterable[str]) -> list[str]:
    """Return the names, with each repeated one changed so that all differ.

    A name that stands again gets an underscore, then two, and from then on its number.
    """
    taken: dict[str, None] = {}
    repeats: Counter[str] = Counter()
    for name in names:
        changed = name
        while changed in taken:
            repeats[name] += 1
            if repeats[name] < 3:
                changed = name + "_" * repeats[name]
            else:
                changed = f"{name}_{repeats[name] + 1}"
        taken[changed] = None
    return list(taken)


def stream_source(stream: IO[bytes], reading: Reading, hint: Reading, *, pair: bool) -> Source:
    """Return the rows of standard input, which are read as they arrive.

    Each line is one text or, with `pair`, two texts with a tab between them. Where the training
    file, `hint`, had several text columns or features, a line may have each after a tab.
    """
    if reading.model_fields_set - {"encoding"}:
        raise InputError(
            "Standard input is a text a line, and takes only --set encoding. Give a FILE."
        )
    encoding = reading.encoding or "utf-8"

    features = [str(name) for name in listed(hint.features)]
    sides = Input(pair).names
    fields = [] if pair else [str(name) for name in listed(hint.text)]
    columns = [*(fields if len(fields) > 1 else sides), *features]

    def item(number: int, line: str) -> Item:
        cells = line.split("\t")
        if len(columns) > len(sides) and len(cells) == len(columns):
            end = len(cells) - len(features)
            texts, given = cells[:end], cells[end:]
            if len(fields) > 1:
                texts = [joined_fields(texts)]
        elif len(columns) > len(sides) and len(cells) > len(sides):
            raise InputError(
                f"standard input:{number}: has {len(cells)} cells. Give only the text, or all of "
                f"{some(columns, 25)} with one tab between each two."
            )
        else:
            texts, given = _pair_in(line, number) if pair else [line], [""] * len(features)
        return Item(number, tuple(texts), cells=[*texts, *given], features=tuple(given))

    def items() -> Iterator[Item]:
        for number, line, last in arriving_lines(stream, encoding, "standard input"):
            yield item(number, line)._replace(awaited=last)

    return Source(names=distinct([*sides, *features]), items=items())


def _pair_in(line: str, number: int) -> list[str]:
    """Return the two texts of a line of standard input. A blank line has two empty ones."""
    if not line.strip(" "):
        return ["", ""]
    texts = line.split("\t")
    if len(texts) != 2:
        raise InputError(
            f"standard input:{number}: the model takes pairs. Put one tab between the two texts."
        )
    return texts
