"""A text on each line, whose label is marked in it, stands first, or is in another file."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from mtl.core.cells import Several
from mtl.data.readers import decoding
from mtl.data.readers.conventions import is_known_name
from mtl.data.readers.encodings import Encodings
from mtl.data.readers.table import Record, Table
from mtl.errors import InputError
from mtl.files import require_file

Lines = Iterable[tuple[int, str]]
_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)(?: , )?")
_MARK = "__label__"
_LABEL_COLUMN = re.compile(r"(?<![^\t]) *__label__([^\t]+)")
_MARK_IN_A_CSV = re.compile(r"__label__\w+( \w+){0,2}[,;](?!__label__)\S")
# Words that hardly begin a sentence. Any other first word needs `delimiter: first_space`.
_LABEL_LIKE = re.compile(r"[-+]?\d{1,3}|\w+([:_][\w:]+)|[A-Z]{3,}|(?i:pos|neg|neu)|spam|ham")


def is_fasttext(sample: Sequence[str], *, may_lack_labels: bool) -> bool:
    """Return whether most of the sampled lines have a `__label__` mark.

    With `may_lack_labels`, one such line is enough.
    """
    marked = sum(bool(_FASTTEXT_LABEL.search(x)) and not _MARK_IN_A_CSV.match(x) for x in sample)
    return 2 * marked > len(sample) or (may_lack_labels and marked > 0)


def _names_in(marks: str) -> list[str]:
    """Return the labels in a stretch of marks, whatever stands between those."""
    names = (name.strip(" ,;") for name in marks.split(_MARK))
    return [name for name in names if name]


def _has_label_column(sample: Sequence[str]) -> bool:
    """Return whether the marks stand between tabs, so that a space does not end a label.

    Unlike a text that follows its mark, what stands there then recurs.
    """
    marked = [line for line in sample if _MARK in line]
    fields = [x for line in marked for x in line.split("\t") if x.lstrip().startswith(_MARK)]
    names = [name for field in fields for name in _names_in(field)]
    if not names or not all("\t" in line for line in marked):
        return False
    distinct = set(names)
    if 2 * len(distinct) <= len(names):
        return True
    # With few rows a label, names are short, and hardly more varied than their first words.
    first_words = {name.split()[0] for name in distinct}
    return len(distinct) <= 2 * len(first_words) and all(len(x.split()) <= 3 for x in distinct)


def read_fasttext(lines: Lines, sample: Sequence[str]) -> Table:
    """Return a table of each line's `__label__` marks, and of its text without them."""
    pattern = _LABEL_COLUMN if _has_label_column(sample) else _FASTTEXT_LABEL

    def record(number: int, line: str) -> Record:
        own = pattern if "\t" in line else _FASTTEXT_LABEL
        labels = Several.of(name for marks in own.findall(line) for name in _names_in(marks))
        return Record(number, [labels, own.sub("", line)])

    return Table("fastText", itertools.starmap(record, lines), ["label", "text"])


def begin_with_labels(sample: Sequence[str]) -> bool:
    """Return whether each sampled line is one of a few label-like words, a space and a text."""
    firsts = [line.lstrip().partition(" ")[0] for line in sample]
    few = 1 < len(set(firsts)) <= len(firsts) / 2 and all(" " in line.strip() for line in sample)
    return few and all(map(_LABEL_LIKE.fullmatch, firsts))


def read_label_first(lines: Lines) -> Table:
    """Return a table of each line's first word as its label, and the rest as its text."""

    def record(number: int, line: str) -> Record:
        label, text, *_ = [*line.split(None, 1), "", ""]  # either may be missing
        return Record(number, [label, text])

    records = itertools.starmap(record, lines)
    return Table("a label, a space and a text", records, ["label", "text"])


def read_parallel(path: Path, lines: Lines, labels: Path, encodings: Encodings) -> Table:
    """Return a table of the `lines` of `path`, each with the same line of the file `labels`."""
    require_file(labels)
    if not labels.is_file():
        raise InputError(f"{labels}: `label_file` is a file with a label on each line. Give one.")
    decoding.check_gzip(labels)
    found = decoding.read_lines(labels, encodings.of(labels))

    def records() -> Iterator[Record]:
        for text_line, label_line in itertools.zip_longest(lines, found):
            if label_line is None:
                _refuse_surplus(text_line, longer=path, shorter=labels)
            elif text_line is None:
                _refuse_surplus(label_line, longer=labels, shorter=path)
            else:
                number, text = text_line
                _, label = label_line
                is_header = number == 1 and is_known_name(text) and is_known_name(label)
                yield Record(number, [] if is_header else [text, label])

    return Table(f"a text a line, with labels in {labels.name}", records(), ["text", "label"])


def _refuse_surplus(line: tuple[int, str], *, longer: Path, shorter: Path) -> None:
    """Raise `InputError` for a line past the end of the other file, unless it is blank."""
    number, text = line
    if text.strip():
        raise InputError(
            f"{longer}:{number}: it goes on where {shorter} has ended. Give both files "
            "as many lines, and keep each text on one."
        )
