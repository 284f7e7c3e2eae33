"""Numbers, addresses and identifiers that only one text has, which no export may give away.

A row's *public* texts lack them. The vocabulary and the tables of n-grams are made from those.
"""

import re
from array import array
from collections import defaultdict
from collections.abc import Container, Sequence
from functools import lru_cache
from typing import NamedTuple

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

_PARTS = 16  # a file of logs has many identifiers a row, so they are compared a part at a time


class _Uses(NamedTuple):
    """Places where one task's texts have an identifier, with an entry for each in every array."""

    hashes: np.ndarray
    rows: np.ndarray
    sides: np.ndarray  # 1 in the second text of a pair, and else 0


def _found_in(text: str) -> list[re.Match[str]]:
    """Return the identifiers in the text."""
    if text.isascii() and text.isupper():  # then capitals mark no code
        text = text.lower()
    return list(IDENTIFIER.finditer(text))


@lru_cache(maxsize=100_000)
def _hash(identifier: str) -> int:
    return text_hash(identifier.strip(_AROUND))


class Identifiers:
    """Notes the identifiers of rows as they are read."""

    def __init__(self) -> None:
        self._rows: dict[str, int] = defaultdict(int)  # by task: how many rows were added
        # By task, for each identifier: its hash, and twice its row's number plus its side.
        self._hashes: dict[str, array] = defaultdict(lambda: array("q"))
        self._places: dict[str, array] = defaultdict(lambda: array("I"))

    def add(self, task: str, texts: Sequence[str]) -> None:
        """Note the identifiers of the task's next row."""
        for side, text in enumerate(texts):
            hashes = [_hash(found[0]) for found in _found_in(text)]
            self._hashes[task].extend(hashes)
            self._places[task].extend([2 * self._rows[task] + side] * len(hashes))
        self._rows[task] += 1

    def settle(self, corpus: Corpus) -> tuple[set[int], dict[str, np.ndarray]]:
        """Return the hashes of the *shared* identifiers, and a mask of the rows that have others.

        There is a mask for each task. An identifier is shared if it stands in several texts and in
        several rows. Near copies count as one, and only rows that a model may learn from count.
        """
        shared: set[int] = set()
        private = {task: np.zeros(rows, bool) for task, rows in self._rows.items()}
        for part in range(_PARTS):
            uses = {task: self._uses(task, part) for task in self._rows}
            found = _shared(uses, corpus)
            shared.update(found.tolist())
            for task, (hashes, rows, _sides) in uses.items():
                private[task][rows[~np.isin(hashes, found)]] = True
        return shared, private

    def _uses(self, task: str, part: int) -> _Uses:
        hashes = np.asarray(self._hashes[task])
        chosen = hashes.astype(np.uint8) % _PARTS == part
        rows, sides = np.divmod(np.asarray(self._places[task])[chosen], 2)
        return _Uses(hashes[chosen], rows, sides)


def _shared(uses: dict[str, _Uses], corpus: Corpus) -> np.ndarray:
    """Return the hashes of the shared identifiers. `uses` is by task."""
    by_task = [np.zeros((3, 0), np.int64)]
    for name, (hashed, row, side) in uses.items():
        task = corpus.tasks[name]
        text = np.where(side, task.copies.last[row], task.copies.first[row])
        learnt = np.isin(task.split[row], (TRAIN, DEV, UNLABELED))
        by_task.append(np.stack([hashed, text, task.copies.rows[row]])[:, learnt])
    hashes, texts, rows = np.hstack(by_task)
    distinct, first, which = np.unique(hashes, return_index=True, return_inverse=True)
    first_use = first[which]
    in_several_texts = np.bincount(which, texts != texts[first_use]) > 0
    in_several_rows = np.bincount(which, rows != rows[first_use]) > 0
    return distinct[in_several_texts & in_several_rows]


def public_text(text: str, shared: Container[int]) -> str:
    """Return the text without those of its identifiers whose hashes are not in `shared`."""
    kept = []
    position = 0
    for found in _found_in(text):
        if _hash(found[0]) not in shared:
            kept.append(text[position : found.start()])
            position = found.end()
    return " ".join([*kept, text[position:]])
