"""CSV, TSV and their kin: which delimiter a file has, and whether its quotes quote anything."""

import csv
import itertools
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from mtl.data.readers.table import (
    MAX_COLUMNS,
    MAX_LINES_IN_ROW,
    MAX_ROW_CHARACTERS,
    SAMPLE_ROWS,
    TOO_LONG,
    Record,
)

DELIMITERS = ("\t", ",", ";", "|")
# While the width is unknown, a row may have this many quoted fields below its first line.
_MOST_SNIFFED_FIELDS = 50
_QUOTED = re.compile(r'(?:^|(?<=[,;|]))"(?:[^"]|"")*+"(?=[,;|]|$)')
_SWAPPED_QUOTES = str.maketrans("'\"", "\"'")
_STAND_IN = "\udfff"  # replaces a delimiter of several characters; no decoded text holds it
_PAST_THE_END = 2**62  # the number of a line that stands for the file's end
Line = tuple[int, str]


@dataclass(frozen=True)
class Dialect:
    """How a file separates and quotes its fields."""

    delimiter: str
    width: int | None = None  # the usual number of fields
    quotes_are_text: bool = False  # tried first, where a line can be read both ways
    agreement: float = 0.0  # the share of sampled rows that have the usual width
    single_quotes: bool = False


def whole_rows(sample: list[Line], below: Iterator[Line], delimiters: Sequence[str]) -> list[Line]:
    """Return the sample, with the lines `below` it that its last row's quoted cell still needs.

    Cut off inside a long cell, a sample would show each of that cell's lines as a row.
    """
    last = end = sample[-1][0]
    *readers, below = itertools.tee(below, len(delimiters) + 1)
    for delimiter, reader in zip(delimiters, readers, strict=True):
        lines = itertools.chain(sample, reader, [(_PAST_THE_END, "")])
        for record in parse(lines, Dialect(delimiter)):
            if record.fault:  # too long, which reading will report
                break
            if record.line > last:
                end = max(end, record.line - 1)
                break
    return sample + list(itertools.takewhile(lambda numbered: numbered[0] <= end, below))


def sniff(sample: Sequence[Line], delimiters: Sequence[str] = DELIMITERS) -> Dialect:
    """Return the dialect in which most rows have the same number of fields, and more than one."""

    def merit(dialect: Dialect) -> tuple[float, bool]:
        # Commas in prose are followed by a space; delimiters less often.
        prose = any(f"{dialect.delimiter} " in line for _, line in sample)
        if dialect.delimiter != "\t":
            return dialect.agreement, not prose
        # Texts seldom hold tabs, unless in quotes.
        bare = any("\t" in _QUOTED.sub("", line) for _, line in sample)
        return dialect.agreement * (1.2 if bare else 0.8), not prose

    if len(delimiters[0]) > 1:
        found = _survey([(n, x.replace(delimiters[0], _STAND_IN)) for n, x in sample], _STAND_IN)
        return replace(found, delimiter=delimiters[0])
    usual = max((_survey(sample, delimiter) for delimiter in delimiters), key=merit)
    return _single_quoted(sample, delimiters, usual) or usual


def _single_quoted(
    sample: Sequence[Line], delimiters: Sequence[str], usual: Dialect
) -> Dialect | None:
    """Return a dialect with single quotes, if one fits the sample better than `usual` does."""
    swapped = [(number, line.translate(_SWAPPED_QUOTES)) for number, line in sample]
    for delimiter in delimiters:
        d = re.escape(delimiter)
        enclosed = re.compile(rf"(?:^|{d}) *'(?:[^'\\]|''|\\.)*+'(?={d}|$)")
        share = sum(bool(enclosed.search(line)) for _, line in sample) / len(sample)
        if not share:
            continue
        # A few texts may just be quotations. A program that quotes so does it in nearly every row,
        # or where it keeps a row's fields together.
        other = replace(_survey(swapped, delimiter), single_quotes=True)
        gain = other.agreement - usual.agreement
        quoting = other.agreement > 0.9 and not other.quotes_are_text
        if quoting and (gain > 0 or (gain == 0 and share > 0.8)):
            return other
    return None


def _survey(sample: Sequence[Line], delimiter: str) -> Dialect:
    """Return the dialect that the sample has if `delimiter` is its delimiter."""
    rows = [r for r in parse(sample, Dialect(delimiter)) if r.filled]
    widths = Counter(len(r.cells) for r in rows if len(r.cells) > 1)
    if not widths:
        return Dialect(delimiter, 1)
    width, count = widths.most_common(1)[0]
    quotes_are_text = _quotes_are_text(sample, rows, delimiter, width)
    return Dialect(delimiter, width, quotes_are_text, agreement=count / len(rows))


def _quotes_are_text(
    sample: Sequence[Line], rows: list[Record], delimiter: str, width: int
) -> bool:
    """Return whether at least half of the `rows` that have quotes break CSV's rules for them.

    A writer that quotes would also have quoted every field that holds a quote.
    """
    lines = dict(sample)
    d = re.escape(delimiter)
    well_formed = re.compile(
        rf'(?: *+"(?:[^"]|"")*+"|[^"{d}]*+)(?:{d}(?: *+"(?:[^"]|"")*+"|[^"{d}]*+))*+'
    )
    quoting = stray = 0
    last_quote = max((number for number, line in sample if '"' in line), default=0)
    cut_short = len(sample) >= SAMPLE_ROWS and delimiter != "\t"
    for row, following in zip(rows, [*(r.line for r in rows[1:]), sample[-1][0] + 1], strict=True):
        parts = [lines[n] for n in range(row.line, following) if lines[n].strip()]
        source = "\n".join(parts)
        if '"' not in source:
            continue
        if cut_short and row.line == last_quote and well_formed.fullmatch(source + '"'):
            continue  # its quote may close below the sample
        swallowed = delimiter == "\t" and len(parts) > 1 and _swallowed(parts, width)
        if swallowed or not well_formed.fullmatch(source):
            stray += 1
        else:
            quoting += 1
    return stray > 0 and stray >= quoting


def parse(
    lines: Iterable[Line], dialect: Dialect, notes: list[str] | None = None
) -> Iterator[Record]:
    """Yield records by CSV's rules where those give a sound row, and by splitting elsewhere.

    The first doubtful use of quotes is described in `notes`, if that list is given and empty. CSV's
    rules know only double quotes and a delimiter of one character, so others are exchanged for
    those while parsing.
    """
    quotes = _SWAPPED_QUOTES if dialect.single_quotes else {}
    mark = dialect.delimiter
    if not quotes and len(mark) == 1:
        return _parse(lines, dialect, notes)
    lines = ((number, line.replace(mark, _STAND_IN).translate(quotes)) for number, line in lines)
    return (
        record._replace(cells=[x.translate(quotes).replace(_STAND_IN, mark) for x in record.cells])
        for record in _parse(lines, replace(dialect, delimiter=_STAND_IN), notes)
    )


def _parse(lines: Iterable[Line], dialect: Dialect, notes: list[str] | None) -> Iterator[Record]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARACTERS))
    source = iter(lines)
    ahead: deque[Line] = deque()
    while numbered := (ahead.popleft() if ahead else next(source, None)):
        number, line = numbered
        plain = [line] if dialect.width == 1 else line.split(dialect.delimiter, MAX_COLUMNS)
        fits = len(plain) == dialect.width
        opens = '"' in line and any(cell.lstrip(" ").startswith('"') for cell in plain)
        if not opens or (fits and dialect.quotes_are_text and plain[-1]):
            yield Record(number, plain)
            continue
        # By the rules; then without spaces after the last quote; then with \" for a quote.
        for text, escape in ((line, None), (line.rstrip(" "), None), (line, "\\")):
            cells, extra = _quoted(text, ahead, source, dialect, escape)
            if cells is not None:
                break
        if cells is not None and _sound(cells, fits, extra, line, ahead, dialect):
            parts = [line, *(ahead.popleft()[1] for _ in range(extra))]
            if extra and notes == [] and _look_like_rows(parts, dialect):
                notes.append(
                    f"quotes join lines {number} to {number + extra} into one row, though each "
                    "looks like a row. If they are text, double them and quote the field."
                )
            if extra < MAX_LINES_IN_ROW:
                yield Record(number, cells)
            else:
                yield Record(number, [], TOO_LONG)
        else:
            if extra and notes == [] and not dialect.quotes_are_text and fits:
                notes.append(
                    f"the quotes on lines {number} and {number + extra} were read as text. If they "
                    "enclose one text, save the file as JSON Lines."
                )
            yield Record(number, plain)


def _swallowed(lines: list[str], width: int) -> bool:
    """Return whether each line of a quoted stretch of a TSV is a whole row by itself."""
    rows = [line.split("\t") for line in lines if line.strip()]
    return all(len(cells) == width and any(c.strip() for c in cells[1:]) for cells in rows)


def _look_like_rows(lines: list[str], dialect: Dialect) -> bool:
    delimiter = dialect.delimiter
    width = dialect.width or 1
    return width > 1 and all(
        x.count(delimiter) == width - 1 and f"{delimiter} " not in x for x in lines
    )


def _sound(
    cells: list[str], plain_fits: bool, extra: int, line: str, ahead: deque[Line], dialect: Dialect
) -> bool:
    """Return whether to trust the `cells` that CSV's rules made of `line` and `extra` more lines.

    `plain_fits` says whether splitting `line` at every delimiter gives the usual width.
    """
    if dialect.width is None:
        return True
    if len(cells) != dialect.width:
        return not plain_fits and not extra
    # Two stray quotes can enclose whole rows of a TSV. A text with both tabs and breaks is rarer.
    if dialect.delimiter == "\t" and extra and dialect.width > 1:
        parts = [line, *(text for _, text in itertools.islice(ahead, extra))]
        return not _swallowed(parts, dialect.width)
    return True


def _quoted(
    line: str, ahead: deque[Line], source: Iterator[Line], dialect: Dialect, escape: str | None
) -> tuple[list[str] | None, int]:
    """Return the cells of the row that starts at `line`, and how many more lines it takes.

    Those lines stay in `ahead`. The cells are None if the row breaks CSV's rules.
    """
    delimiter = dialect.delimiter
    extra = 0

    def feed() -> Iterator[str]:
        nonlocal extra
        size = len(line)
        fields = 0
        yield line + "\n"
        for _, text in itertools.chain(ahead, read_ahead()):
            extra += 1
            size += len(text) + 1
            yield text + "\n"
            fields += text.replace('""', "").replace('\\"', "").count(f'"{delimiter}')
            if size >= MAX_ROW_CHARACTERS or fields > (dialect.width or _MOST_SNIFFED_FIELDS):
                return

    def read_ahead() -> Iterator[Line]:
        for following in source:
            ahead.append(following)
            yield following

    reader = csv.reader(
        feed(),
        delimiter=delimiter,
        strict=True,
        escapechar=escape if escape != delimiter else None,
        skipinitialspace=delimiter not in "\t ",
    )
    try:
        return next(reader)[: MAX_COLUMNS + 1], extra
    except csv.Error:
        return None, 0
