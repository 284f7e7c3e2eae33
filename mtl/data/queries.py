"""The rows to predict, from a file or a stream, each with the columns that it came with."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

from mtl.config.schema import Reading
from mtl.core.cells import MISSING
from mtl.core.task import INPUTS, Input, Texts
from mtl.data.readers.decoding import arriving_lines
from mtl.data.readers.formats import open_table
from mtl.data.readers.layout import Layout
from mtl.data.readers.reader import open_rows
from mtl.errors import InputError, counted, some

log = logging.getLogger(__name__)


class Item(NamedTuple):
    line: int
    texts: Texts
    cells: list[str]
    awaited: bool = False  # no more input is at hand, so its sender may be waiting for the answer

    @property
    def lacks_text(self) -> bool:
        return any(text is MISSING for text in self.texts)


class Source(NamedTuple):
    names: list[str]  # distinct
    items: Iterator[Item]
    texts: tuple[list[int], ...] = ()  # in a file: each text's columns
    has_header: bool = False
    name: Path | str = "standard input"


def file_source(path: Path, reading: Reading, hint: Reading, *, pair: bool) -> Source:
    opened = partial(
        open_rows, path, reading, labelled=False, pair=pair, hint=hint, argument="data"
    )
    with opened() as reader:
        path, layout = Path(reader.path), reader.layout
        # These formats can bring a new column at any row.
        width = max((len(r.cells) for r in reader.every_row()), default=0) if layout.ragged else 0
        names = _names(layout, max(width, layout.width))
        if layout.width > 1:
            used = [names[column] for column in (*layout.roles.text, *layout.roles.text_b)]
            log.info("%s: reading %s as text.", path, some(used))

    def items() -> Iterator[Item]:
        lacking = first = 0
        with opened() as reader:
            for row in reader.every_row():
                item = Item(row.line, row.texts, (row.cells + [MISSING] * len(names))[: len(names)])
                if item.lacks_text:
                    lacking += 1
                    first = first or row.line
                yield item
        if lacking:
            log.warning(
                "%s:%d: no answer for %s without the text's field. Mend the file, or check "
                "`text` and `delimiter`.",
                *(path, first, counted(lacking, "row")),
            )
        for warning in reader.warnings:
            log.warning("%s", warning)

    roles = layout.roles
    return Source(names, items(), (roles.text, roles.text_b), bool(layout.columns.names), path)


def table_of(path: Path) -> Iterator[list[str]]:
    """Every row's cells, with the header first."""
    with open_table(path, Reading(), may_be_plain=False) as table:
        yield from [table.names] if table.names else ()
        yield from (record.cells for record in table.records)


def _names(layout: Layout, width: int) -> list[str]:
    given = dict(enumerate(layout.columns.names or ()))
    roles = dict(zip((*layout.roles.text[:1], *layout.roles.text_b[:1]), INPUTS, strict=False))
    return distinct(given.get(c) or roles.get(c) or f"column_{c}" for c in range(width))


def distinct(names: Iterable[str]) -> list[str]:
    """A name that stands again gets an underscore, then two, and from then on its number."""
    taken: dict[str, None] = {}
    repeats: Counter[str] = Counter()
    for name in names:
        changed = name
        while changed in taken:
            repeats[name] += 1
            changed = name + ("_" * repeats[name] if repeats[name] < 3 else f"_{repeats[name] + 1}")
        taken[changed] = None
    return list(taken)


def stream_source(stream: IO[bytes], reading: Reading, *, pair: bool) -> Source:
    """A text a line; for a pair, two with a tab between."""
    if reading.model_fields_set - {"encoding"}:
        raise InputError(
            "Standard input is a text a line, and takes only --set encoding. Give a FILE."
        )
    encoding = reading.encoding or "utf-8"

    def items() -> Iterator[Item]:
        for number, line, last in arriving_lines(stream, encoding, "standard input"):
            texts = [line] if not pair else line.split("\t") if line.strip(" ") else ["", ""]
            if len(texts) != 1 + pair:
                raise InputError(
                    f"standard input:{number}: the model takes pairs. Put one tab between the "
                    "two texts."
                )
            yield Item(number, tuple(texts), texts, last)

    return Source(list(Input(pair).names), items())
