"""Streaming readers for word2vec, GloVe and fastText vector files, gzipped or not."""

import codecs
import gzip
import itertools
import re
import zlib
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, cast

import numpy as np

from mtl.errors import InputError
from mtl.files import archive_kind, require_file
from mtl.text.tokenizer import Tokenizer

MAX_DIM = 10_000
_MAX_LINE = 1 << 20
# A fastText model starts with its magic number. The oldest start with two small integers instead.
_FASTTEXT_START = re.compile(rb"\xba\x16\x4f\x2f|..\0\0.\0\0\0", re.DOTALL)
_NUMBER = re.compile(rb"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|[-+]?(nan|inf|infinity)", re.I)

# A word, its place for error messages, and a function that parses its vector. Most vectors are
# never parsed. It is a plain tuple because a file has millions of them.
_Entry = tuple[str, str, Callable[[], np.ndarray]]


@dataclass
class FileVectors:
    """The vectors that were taken from a file, and counts of the words that it holds."""

    dim: int = 0
    vectors: dict[str, np.ndarray] = field(default_factory=dict)  # by token, in the file's order
    words: int = 0
    unreachable: int = 0  # words that the tokenizer would split

    def warnings(self, path: Path) -> list[str]:
        """Return a warning if the tokenizer splits most words of the file at `path`."""
        if self.unreachable <= self.words / 2:
            return []
        return [
            f"{path}: the tokenizer splits {self.unreachable:,} of its {self.words:,} words, so "
            "their vectors are never used. For Chinese word vectors, segment the text and set "
            "text.tokenizer=whitespace, or use character vectors."
        ]


def read_vectors(
    path: Path, tokenizer: Tokenizer, wanted: Container[str], most_others: int, dim: int | str
) -> FileVectors:
    """Read the vectors of the `wanted` tokens, and of the first `most_others` other words.

    `dim` is the size that the vectors must have, or "auto" for any. Raise `InputError` if the file
    is damaged or has no usable word.
    """
    require_file(path)
    found = FileVectors()
    recased: set[str] = set()  # tokens whose vector so far is that of another spelling
    others = 0
    try:
        for word, place, parse in _entries(path):
            found.words += 1
            tokens = tokenizer.split(word)
            if len(tokens) != 1:
                found.unreachable += 1
                continue
            token = tokens[0]
            as_folded = token == tokenizer.token_of(word)
            if token in found.vectors:
                # The first entry wins, except that "apple" replaces an earlier "Apple".
                if not as_folded or token not in recased:
                    continue
            elif token not in wanted:
                if others >= most_others:
                    continue
                others += 1
            found.vectors[token] = _checked(parse, place)
            if as_folded:
                recased.discard(token)
            else:
                recased.add(token)
            found.dim = len(found.vectors[token])
            if dim not in ("auto", found.dim):
                raise InputError(
                    f"{place}: the vectors have {found.dim} dimensions, but vectors.dim is {dim}. "
                    "Leave vectors.dim out."
                )
    except (EOFError, zlib.error, gzip.BadGzipFile, IsADirectoryError) as error:
        raise InputError(f"{path}: not a whole vector file ({error}). Fetch it again.") from error
    if not found.vectors:
        raise InputError(
            f"{path}: none of its {found.words:,} words is a token that the model could use. "
            "Check vectors.source and text.tokenizer."
        )
    return found


def _checked(parse: Callable[[], np.ndarray], place: str) -> np.ndarray:
    """Return the vector that `parse` gives, and refuse one with anything but finite numbers."""
    try:
        with np.errstate(over="ignore"):
            vector = parse()
    except ValueError as error:
        raise InputError(f"{place}: a value is not a number. Mend or remove this line.") from error
    if not np.isfinite(vector).all():
        raise InputError(f"{place}: a value is not finite. Mend or remove this vector.")
    return vector


def _entries(path: Path) -> Iterator[_Entry]:
    """Yield the entries of a vector file, whose format is told from its content."""
    with path.open("rb") as raw:
        zipped = raw.read(2) == b"\x1f\x8b"
    with cast(IO[bytes], gzip.open(path) if zipped else path.open("rb")) as file:
        start = file.read(4096)
        file.seek(len(codecs.BOM_UTF8) if start.startswith(codecs.BOM_UTF8) else 0)
        _refuse_pickles_and_archives(start, path)
        if _FASTTEXT_START.match(start):
            yield from _fasttext_entries(path, zipped)
            return
        header = _read_header(file, path)
        if header is None:
            yield from _text_entries(file, path, count=None, dim=None)
            return
        count, dim = header
        if _continues_as_text(file, dim):
            yield from _text_entries(file, path, count, dim)
        else:
            yield from _binary_entries(file, path, count, dim)


def _refuse_pickles_and_archives(start: bytes, path: Path) -> None:
    """Raise `InputError` if `start`, a file's first bytes, shows it to be one of those."""
    if re.match(rb"\x80[\x02-\x05]|\x93NUMPY", start):
        raise InputError(
            f"{path}: this is one of gensim's own files, a pickle, which can run code when "
            "opened. If you trust it, convert it: gensim.models.KeyedVectors.load(PATH)"
            ".save_word2vec_format('vectors.txt') (for a whole model, Word2Vec.load(PATH).wv)."
        )
    if archive := archive_kind(start):
        raise InputError(
            f"{path}: this is a {archive} archive. Unpack it, and give one of its vector files "
            "as vectors.source."
        )


def _read_header(file: IO[bytes], path: Path) -> tuple[int, int] | None:
    """Read the numbers of words and dimensions. Without a header, stay in place and return None."""
    position = file.tell()
    header = re.fullmatch(rb"\s*(\d{1,12})[ \t]+(\d{1,9})\s*", file.readline(100))
    if header is None:
        file.seek(position)
        return None
    count = int(header[1])
    dim = int(header[2])
    if not 1 <= dim <= MAX_DIM:
        raise InputError(f"{path}:1: {dim} dimensions; from 1 to {MAX_DIM:,} are supported.")
    return count, dim


def _continues_as_text(file: IO[bytes], dim: int) -> bool:
    """Return whether the next line ends in numbers that are written out. The file stays put."""
    position = file.tell()
    last_fields = file.readline(_MAX_LINE).split()[-min(dim, 2) :]
    file.seek(position)
    return bool(last_fields) and all(_NUMBER.fullmatch(value) for value in last_fields)


def _text_entries(
    file: IO[bytes], path: Path, count: int | None, dim: int | None
) -> Iterator[_Entry]:
    """Yield an entry for each line. `count` and `dim` are None if the file has no header."""
    seen = 0
    lines = iter(lambda: file.readline(_MAX_LINE), b"")
    first_line = 1 if count is None else 2
    for number, line in enumerate(lines, first_line):
        fields = line.split()
        if not fields:
            continue
        seen += 1
        place = f"{path}:{number}"
        if dim is None:
            dim = _trailing_numbers(fields[1:])
        if not 1 <= dim <= MAX_DIM:
            raise InputError(
                f"{place}: expected a word and then its numbers. Give a UTF-8 word2vec, GloVe or "
                "fastText vector file as vectors.source."
            )
        name = fields[:-dim]
        # A word may hold spaces ("at name@x.com"), or be a space, but ends in no fraction.
        too_many = len(name) > 1 and b"." in name[-1] and _NUMBER.fullmatch(name[-1])
        too_few = not name and not (len(fields) == dim and line[:1].isspace())
        if too_many or too_few:
            raise InputError(
                f"{place}: {_trailing_numbers(fields[1:])} values where the file has {dim} "
                "dimensions. Mend or remove this line."
            )
        word = b" ".join(name).decode(errors="replace")
        yield word, place, lambda values=fields[-dim:]: np.array(values, np.float32)  # type: ignore[misc]
    if count is not None and seen < count:
        raise EOFError(f"its header promises {count:,} words, and it holds {seen:,}")


def _trailing_numbers(fields: list[bytes]) -> int:
    """Return how many fields at the end of `fields` are numbers."""
    return sum(1 for _ in itertools.takewhile(_NUMBER.fullmatch, reversed(fields)))


def _binary_entries(file: IO[bytes], path: Path, count: int, dim: int) -> Iterator[_Entry]:
    """Yield `count` entries of word2vec's binary format: a word, a space and `dim` floats."""
    size = 4 * dim  # of a vector, in bytes
    buffer = b""
    at = 0
    for number in range(1, count + 1):
        if len(buffer) - at < size + 4096:
            buffer = buffer[at:] + file.read(_MAX_LINE)
            at = 0
        space = buffer.find(b" ", at, at + 4096)
        data = buffer[space + 1 : space + 1 + size]
        if space < 0 or len(data) < size:
            raise EOFError(f"it ends at word {number:,} of {count:,}")
        word = buffer[at:space].lstrip(b"\n").decode(errors="replace")
        at = space + 1 + size
        yield word, f"{path}: word {number}", lambda data=data: np.frombuffer(data, "<f4")  # type: ignore[misc]


def _fasttext_entries(path: Path, zipped: bool) -> Iterator[_Entry]:
    """Yield the entries of a binary fastText model.

    A word's vector is a mean over a subword matrix, so gensim has to load the whole model.
    """
    from gensim.models.fasttext import load_facebook_vectors

    if zipped != (path.suffix == ".gz"):
        raise InputError(f"{path}: the name of a fastText model ends in .gz only if it is gzipped.")
    try:
        model = load_facebook_vectors(str(path.absolute()))
    except Exception as error:  # gensim raises whatever the damage happens to cause
        raise InputError(
            f"{path}: gensim cannot read this fastText model ({error!r:.100}). Use its .vec file."
        ) from error
    for index, word in enumerate(model.index_to_key):
        yield word, f"{path}: word {index + 1}", model.vectors[index].copy
