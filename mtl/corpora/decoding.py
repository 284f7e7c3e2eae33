"""From a file's bytes to its lines: gzip, encodings and line endings."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, TextIO, cast

from mtl.corpora.table import MAX_ROW_CHARACTERS, check_unpacked, too_long
from mtl.errors import InputError

BROKEN = "\ufffd"
_BLOCK = 1 << 20
_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_NOT_ASCII = re.compile(r"[^\x00-\x7f]")
_ESCAPED = re.compile("[\udc80-\udcff]+")
# Characters that make up a good part of any Chinese text, simplified or traditional.
_COMMON_HAN = frozenset(
    "的一是不了在有我你他这个们来到说要就也很没为么什怎吗上下中以可用会能和，。？這個們說沒為麼嗎會"
)


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    with path.open("rb") as file:
        zipped = file.read(2) == b"\x1f\x8b"
        file.seek(0)
        try:
            yield cast(IO[bytes], gzip.GzipFile(fileobj=file)) if zipped else file
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise InputError(f"{path}: a damaged gzip file ({error}). Fetch it again.") from error


def blocks(path: Path) -> Iterator[bytes]:
    with open_bytes(path) as file:
        while block := file.read(_BLOCK):
            check_unpacked(path, file.tell())
            yield block


def check_gzip(path: Path) -> None:
    """Unpack it once before reading, so that one past the limit is refused in a moment."""
    with open_bytes(path) as file:
        zipped = isinstance(file, gzip.GzipFile)
    for _ in blocks(path) if zipped else ():
        pass


def detect_encoding(path: Path) -> str:
    """Decided on the whole file, since its first byte beyond ASCII may come late."""
    start = next(blocks(path), b"")
    for bom, encoding in _BOMS:
        if start.startswith(bom):
            return encoding
    if wide := _utf16_without_bom(start):
        return wide
    if start.count(0) > 3 + len(start) / 100:
        raise InputError(
            f"{path}: not a text file, nor a workbook or Parquet. Save it as CSV in UTF-8."
        )
    decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
    good = broken = 0
    evidence = b""
    for block in blocks(path):
        text = decoder.decode(block)
        if text.isascii():
            continue
        runs = _ESCAPED.findall(text)
        broken += len(runs)
        good += len(text) - len(text.encode("ascii", "ignore")) - sum(map(len, runs))
        if runs and len(evidence) < _BLOCK:
            evidence += block
    # Other encodings form valid UTF-8 by accident, but less often than they break it.
    if start.startswith(codecs.BOM_UTF8) or not broken or good >= 2 * broken:
        return "utf-8"
    return _legacy_encoding(evidence, good, broken, path)


def _utf16_without_bom(start: bytes) -> str | None:
    if b"\0" not in start:
        return None
    for encoding in ("utf-16-le", "utf-16-be"):
        text = start[: len(start) // 2 * 2].decode(encoding, "replace")
        plain = sum(c.isascii() and (c.isprintable() or c.isspace()) for c in text[:4096])
        if plain > 1 + min(len(text), 4096) / 50 and text.count(BROKEN) < 2 and "\0" not in text:
            return encoding
    return None


def _legacy_encoding(evidence: bytes, good: int, broken: int, path: Path) -> str:
    runs = [len(run) for run in re.findall(rb"[\x80-\xff]+", evidence)]
    # GB18030's usual characters are pairs of high bytes, led by B0 to D7. Korean's stop at C8.
    pairs = set(re.findall(rb"[\xa1-\xfe]{2}", evidence))
    usual = [pair for pair in pairs if pair[0] <= 0xD7 and not 0xA4 <= pair[0] < 0xB0]
    korean = len(usual) > 15 and max(usual)[0] <= 0xC8
    if all(size % 2 == 0 for size in runs) and len(usual) > 0.9 * len(pairs) and not korean:
        return "gb18030"
    # Western text has its accents one or two at a time; other scripts come in long runs.
    if sum(size for size in runs if size > 3) <= 0.2 * sum(runs):
        return "utf-8" if good >= broken else "cp1252"
    han = _NOT_ASCII.findall(evidence.decode("gb18030", "replace"))
    common = sum(character in _COMMON_HAN for character in han)
    if common >= 0.04 * len(han) and han.count(BROKEN) <= 2 + len(han) / 100:
        return "gb18030"
    if broken <= 3 and sum(runs) < len(evidence) / 100:
        return "utf-8"
    line = evidence.count(b"\n", 0, len(re.split(rb"[\x80-\xff]", evidence, maxsplit=1)[0])) + 1
    raise InputError(
        f"{path}:{line}: the text is not UTF-8, and its encoding is not certain. Save the file as "
        "UTF-8, or set `encoding` (such as gb18030, big5, shift_jis, euc_kr or cp1251)."
    )


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[TextIO]:
    """Every line ending reads as a newline; Unicode's line separators stay in the text."""
    with open_bytes(path) as file:
        try:
            yield io.TextIOWrapper(file, encoding, errors="replace")
        except UnicodeError as error:
            raise InputError(f"{path}: not {encoding} ({error}). Change `encoding`.") from error


def _line(line: str, name: Path | str, number: int) -> str:
    if len(line) > MAX_ROW_CHARACTERS + 1:
        raise too_long(name, number)
    # Joined files have a BOM in the middle, and old DOS files end in Ctrl-Z.
    return line.rstrip("\n\x1a").lstrip("\ufeff")


def read_lines(path: Path, encoding: str) -> Iterator[tuple[int, str]]:
    with open_text(path, encoding) as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_ROW_CHARACTERS + 2), ""), 1):
            yield number, _line(line, path, number)


def arriving_lines(stream: Any, encoding: str, name: str) -> Iterator[tuple[int, str, bool]]:
    """Each line of a pipe with its number, and whether it is the last that has arrived so far."""
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)("replace"), True)
    number, rest, block = 0, "", b"to come"
    while block:
        block = stream.read1(_BLOCK)
        try:
            *lines, rest = (rest + decoder.decode(block, final=not block)).split("\n")
        except UnicodeError as error:
            raise InputError(f"{name}: not {encoding} ({error}). Change `encoding`.") from error
        if rest and (not block or len(rest) > MAX_ROW_CHARACTERS + 1):
            lines.append(rest)
        for count, line in enumerate(lines, 1):
            yield number + count, _line(line, name, number + count), count == len(lines)
        number += len(lines)


def first_lines(lines: Iterable[tuple[int, str]], most: int) -> list[tuple[int, str]]:
    """Up to `most` lines, and fewer where they are long."""
    sample, size = [], 0
    for numbered in lines:
        sample.append(numbered)
        size += len(numbered[1])
        if len(sample) >= most or (size > _BLOCK and len(sample) >= 20) or size > 4 * _BLOCK:
            break
    return sample
