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
# Words that hardly begin a sentence. Any other first word needs `delimiter: first_space`.
_LABEL_LIKE = re.compile(r"[-+]?\d{1,3}|\w+([:_][\w:]+)|[A-Z]{3,}|(?i:pos|neg|neu)|spam|ham")


def is_fasttext(sample: Sequence[str], *, may_lack_labels: bool) -> bool:
    marked = sum(
        bool(_FASTTEXT_LABEL.search(x)) and not re.match(r"__label__\w+[,;]\S", x) for x in sample
    )
    return 2 * marked > len(sample) or (may_lack_labels and marked > 0)


def read_fasttext(lines: Lines) -> Table:
    def record(number: int, line: str) -> Record:
        labels = Several.of(_FASTTEXT_LABEL.findall(line))
        return Record(number, [labels, _FASTTEXT_LABEL.sub("", line)])

    return Table("fastText", itertools.starmap(record, lines), ["label", "text"])


def begin_with_labels(sample: Sequence[str]) -> bool:
    firsts = [line.lstrip().partition(" ")[0] for line in sample]
    few = 1 < len(set(firsts)) <= len(firsts) / 2 and all(" " in line.strip() for line in sample)
    return few and all(map(_LABEL_LIKE.fullmatch, firsts))


def read_label_first(lines: Lines) -> Table:
    records = (Record(number, [*line.split(None, 1), "", ""][:2]) for number, line in lines)
    return Table("a label, a space and a text", records, ["label", "text"])


def read_parallel(path: Path, lines: Lines, labels: Path, encodings: Encodings) -> Table:
    require_file(labels)
    if not labels.is_file():
        raise InputError(f"{labels}: `label_file` is a file with a label on each line. Give one.")
    decoding.check_gzip(labels)
    found = decoding.read_lines(labels, encodings.of(labels))

    def records() -> Iterator[Record]:
        for text, label in itertools.zip_longest(lines, found):
            if text and label:
                header = text[0] == 1 and is_known_name(text[1]) and is_known_name(label[1])
                yield Record(text[0], [] if header else [text[1], label[1]])
            elif (surplus := text or label)[1].strip():
                longer, shorter = (path, labels) if text else (labels, path)
                raise InputError(
                    f"{longer}:{surplus[0]}: it goes on where {shorter} has ended. Give both files "
                    "as many lines, and keep each text on one."
                )

    return Table(f"a text a line, with labels in {labels.name}", records(), ["text", "label"])
