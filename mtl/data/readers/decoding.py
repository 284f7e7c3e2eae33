"""From a file's bytes to its lines: gzip, decoding and line endings."""

import codecs
import gzip
import io
import logging
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, TextIO, cast

from mtl.data.readers.table import MAX_ROW_CHARACTERS, check_unpacked, too_long
from mtl.errors import InputError

log = logging.getLogger(__name__)
BROKEN = "\ufffd"
_BLOCK = 1 << 20


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """Open the file for its bytes, which are unpacked if it is gzipped."""
    with path.open("rb") as file:
        zipped = file.read(2) == b"\x1f\x8b"
        file.seek(0)
        try:
            yield cast(IO[bytes], gzip.GzipFile(fileobj=file)) if zipped else file
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise InputError(f"{path}: a damaged gzip file ({error}). Fetch it again.") from error


def blocks(path: Path) -> Iterator[bytes]:
    """Yield the file's unpacked bytes a block at a time, up to the limit on unpacking."""
    with open_bytes(path) as file:
        while block := file.read(_BLOCK):
            check_unpacked(path, file.tell())
            yield block


def check_gzip(path: Path) -> None:
    """Unpack a gzipped file once before it is read, so that one past the limit fails quickly."""
    with open_bytes(path) as file:
        zipped = isinstance(file, gzip.GzipFile)
    if zipped:
        for _ in blocks(path):
            pass


def is_sound(path: Path, encoding: str) -> bool:
    """Return whether all the file's bytes are valid in the encoding.

    A sound file can still hold BROKEN, put there by a program that it passed through.
    """
    try:
        for _ in codecs.iterdecode(blocks(path), encoding):
            pass
    except UnicodeError:
        return False
    return True


@contextmanager
def open_text(path: Path, encoding: str, errors: str = "replace") -> Iterator[TextIO]:
    """Open the file as text. By default, bytes that are not of the encoding read as BROKEN.

    Every line ending reads as a newline. Unicode's line separators stay in the text.
    """
    with open_bytes(path) as file:
        try:
            yield io.TextIOWrapper(file, encoding, errors)
        except UnicodeError as error:
            raise InputError(f"{path}: not {encoding} ({error}). Change `encoding`.") from error


def _line(line: str, name: Path | str, number: int) -> str:
    if len(line) > MAX_ROW_CHARACTERS + 1:
        raise too_long(name, number)
    # Joined files have a BOM in the middle, and old DOS files end in Ctrl-Z.
    return line.rstrip("\n\x1a").lstrip("\ufeff")


def read_lines(path: Path, encoding: str, name: str = "") -> Iterator[tuple[int, str]]:
    """Yield each line's number and its text. `name` stands for the file in messages."""
    with open_text(path, encoding) as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_ROW_CHARACTERS + 2), ""), 1):
            yield number, _line(line, name or path, number)


def arriving_lines(stream: Any, encoding: str, name: str) -> Iterator[tuple[int, str, bool]]:
    """Yield each line of a pipe: its number, its text, and whether it is the last so far."""
    # A second, strict decoder tells broken bytes from a BROKEN that the text really holds.
    strict = codecs.getincrementaldecoder(encoding)()
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)("replace"), True)
    sound = True
    warned = False
    number = 0
    rest = ""  # the start of a line whose end has not arrived
    ended = False
    while not ended:
        block = stream.read1(_BLOCK)
        ended = not block
        try:
            *lines, rest = (rest + decoder.decode(block, final=ended)).split("\n")
        except UnicodeError as error:
            raise InputError(f"{name}: not {encoding} ({error}). Change `encoding`.") from error
        try:
            if sound:
                strict.decode(block, final=ended)
        except UnicodeError:
            sound = False
        if rest and (ended or len(rest) > MAX_ROW_CHARACTERS + 1):
            lines.append(rest)
        for count, line in enumerate(lines, 1):
            if not sound and not warned and BROKEN in line:
                warned = True
                message = "%s:%d: bytes that are not %s. Use --set encoding=NAME."
                log.warning(message, name, number + count, encoding)
            yield number + count, _line(line, name, number + count), count == len(lines)
        number += len(lines)


def first_lines(lines: Iterable[tuple[int, str]], most: int) -> list[tuple[int, str]]:
    """Return the first `most` of the numbered lines, or fewer where they are long."""
    sample = []
    size = 0
    for numbered in lines:
        sample.append(numbered)
        size += len(numbered[1])
        if len(sample) >= most or (size > _BLOCK and len(sample) >= 20) or size > 4 * _BLOCK:
            break
    return sample
