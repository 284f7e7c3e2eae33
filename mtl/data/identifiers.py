"""Numbers, addresses and identifiers that only one text has, which no export may give away.

A row's *public* texts lack them. The vocabulary and the tables of n-grams are made from those.
"""

import re
from array import array
from collections import defaultdict
from collections.abc import Container, Sequence

import numpy as np

from mtl.data.sketches import text_hash
from mtl.data.tasks import DEV, TRAIN, UNLABELED, Corpus

# One character of a run. A run stands between spaces, or between the letters of a script that has
# no spaces.
_RUN = r"[^\s\u0e00-\u0e4f\u0e80-\u0ecf\u1000-\u103f\u1780-\u17df\u2e80-\u9fff！（），：；？]"
# What marks a run as an identifier.
_MARKS = (
    r"[\d@＠_\\]",  # a number, a mail address, a handle, snake_case
    r"[./:](?<=\w.)[\w/]",  # a host, a path, a hardware address
    r"[A-Z](?:(?<=[a-z].)|[A-Z]{3})",  # camelCase, a code in capitals
    r"(?i:(?=[a-z]{12})(?:[a-z]{24}|[a-z]*?[b-df-hj-np-tv-xz]{6}))",  # many random letters
)
_STREET = (
    r",?(?: [^\W\d]++){1,3}? (?i:street|st|road|rd|avenue|ave|lane|ln|drive|dr|boulevard|blvd"
    r"|court|ct|place|square|terrace|close|way)\b[.,]?"
)
# A card or phone number comes in several runs, each of which other texts may have too.
_MORE_DIGITS = rf"(?<=[\d)])[^\S\n](?=\(?\d){_RUN}++"
IDENTIFIER = re.compile(
    rf"(?<!{_RUN})(?![a-z]{{1,5}} )(?={_RUN}*?(?:{'|'.join(_MARKS)})){_RUN}++"
    rf"(?:{_MORE_DIGITS})*+(?:(?:(?<=\d)|(?<=\d[A-Za-z])){_STREET})?"
)
# Punctuation around an identifier, which its hash ignores.
_AROUND = ".,;:!?'\"()[]{}<>“”‘’«»…"

Span = tuple[int, int, int]  # an identifier's start and end in its text, and its hash


def _spans(text: str) -> list[Span]:
    """Return the identifiers in the text."""
    if text.isascii() and text.isupper():  # then capitals mark no code
        text = text.lower()
    found = IDENTIFIER.finditer(text)
    return [(*each.span(), text_hash(each[0].strip(_AROUND))) for each in found]


class Identifiers:
    """Notes the identifiers of rows as they are read."""

    def __init__(self) -> None:
        self._rows: dict[str, int] = defaultdict(int)  # by task: how many rows were added
        # By task: the row, the side of the pair and the hash of each identifier, end to end.
        self._found: dict[str, array] = defaultdict(lambda: array("q"))

    def add(self, task: str, texts: Sequence[str]) -> list[list[Span]]:
        """Note the task's next row, and return the identifiers in each of its texts."""
        spans = list(map(_spans, texts))
        for side, inside in enumerate(spans):
            for _start, _end, hashed in inside:
                self._found[task].extend((self._rows[task], side, hashed))
        self._rows[task] += 1
        return spans

    def shared(self, corpus: Corpus) -> set[int]:
        """Return the hashes of the identifiers that stand in several texts and in several rows.

        Near copies count as one, and only the rows that a model may learn from count at all.
        """
        parts = [np.zeros((3, 0), np.int64)]
        for name, found in self._found.items():
            task = corpus.tasks[name]
            row, side, hashed = np.reshape(found, (-1, 3)).T
            text = np.where(side, task.copies.last[row], task.copies.first[row])
            learnt = np.isin(task.split[row], (TRAIN, DEV, UNLABELED))
            parts.append(np.stack([hashed, text, task.copies.rows[row]])[:, learnt])
        hashes, texts, rows = np.hstack(parts)
        _, first, which = np.unique(hashes, return_index=True, return_inverse=True)
        first_use = first[which]
        in_several_texts = hashes[texts != texts[first_use]]
        in_several_rows = hashes[rows != rows[first_use]]
        return set(np.intersect1d(in_several_texts, in_several_rows).tolist())


def public_text(text: str, spans: Sequence[Span], shared: Container[int]) -> str:
    """Return the text without those of its identifiers that are not `shared`."""
    kept = []
    position = 0
    for start, end, hashed in spans:
        if hashed not in shared:
            kept.append(text[position:start])
            position = end
    return " ".join([*kept, text[position:]])
