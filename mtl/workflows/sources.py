"""The rows to predict, from a file or a stream, each with the columns that it came with."""

import io
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple

from mtl.config.schema import INPUTS, Reading
from mtl.corpora.decoding import BROKEN, numbered_lines
from mtl.corpora.reader import Reader, open_rows
from mtl.errors import InputError, some
from mtl.inference.model import Texts

log = logging.getLogger(__name__)


class Item(NamedTuple):
    line: int
    texts: Texts
    cells: list[str]


class Source(NamedTuple):
    names: list[str]  # distinct
    items: Iterator[Item]


def file_source(path: Path, reading: Reading, hint: Reading, *, pair: bool) -> Source:
    with open_rows(path, reading, labelled=False, pair=pair, hint=hint) as reader:
        # These formats can bring a new column at any row.
        width = max((len(r.cells) for r in reader.every_row()), default=0) if reader.ragged else 0
        names = _names(reader, max(width, reader.width))
        if reader.width > 1:
            used = [names[column] for column in (*reader.roles.text, *reader.roles.text_b)]
            log.info("%s: reading %s as text.", path, some(used))

    def items() -> Iterator[Item]:
        with open_rows(path, reading, labelled=False, pair=pair, hint=hint) as reader:
            for row in reader.every_row():
                yield Item(row.line, row.texts, (row.cells + [""] * len(names))[: len(names)])
        for warning in reader.warnings:
            log.warning("%s", warning)

    return Source(names, items())


def _names(reader: Reader, width: int) -> list[str]:
    given = dict(enumerate(reader.columns.names or ()))
    roles = dict(zip((*reader.roles.text[:1], *reader.roles.text_b[:1]), INPUTS, strict=False))
    names: list[str] = []
    for column in range(width):
        name = given.get(column) or roles.get(column) or f"column_{column}"
        names.append(unused_name(name, names))
    return names


def unused_name(name: str, taken: list[str]) -> str:
    while name in taken:
        name += "_"
    return name


def stream_source(stream: IO[bytes], reading: Reading, *, pair: bool) -> Source:
    """A text a line; for a pair, two with a tab between."""
    if reading.model_fields_set - {"encoding"}:
        raise InputError(
            "Standard input is a text a line, and takes only --set encoding. Give a FILE."
        )
    encoding = reading.encoding or "utf-8"

    def items() -> Iterator[Item]:
        warned = False
        for number, line in numbered_lines(
            io.TextIOWrapper(stream, encoding, errors="replace"), "standard input"
        ):
            if BROKEN in line and not warned:
                log.warning(
                    "standard input:%d: bytes that are not %s. Use --set encoding=NAME.",
                    number,
                    encoding,
                )
                warned = True
            texts = [line] if not pair else line.split("\t") if line.strip(" ") else ["", ""]
            if len(texts) != 1 + pair:
                raise InputError(
                    f"standard input:{number}: the model takes pairs. Put one tab between the "
                    "two texts."
                )
            yield Item(number, tuple(texts), texts)

    return Source(list(INPUTS[: 1 + pair]), items())
