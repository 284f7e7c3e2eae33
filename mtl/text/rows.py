"""Rows of token ids in memory, without padding."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mtl.text.tokenizer import Tokenizer
from mtl.text.vocabulary import Vocabulary, code_points, spell


@dataclass(frozen=True)
class OutputColumn:
    """What a table's rows have for one of its outputs."""

    labels: np.ndarray  # as `Rows.labels`; unknown where the cell is empty
    filled: np.ndarray  # a mask of the rows whose cell is not
    teacher: np.ndarray | None  # as `Rows.teacher`

    def __getitem__(self, index: np.ndarray | slice) -> "OutputColumn":
        teacher = None if self.teacher is None else self.teacher[index]
        return OutputColumn(self.labels[index], self.filled[index], teacher)

    @classmethod
    def joined(cls, parts: Sequence["OutputColumn"]) -> "OutputColumn":
        """Return the column of all these rows, in order."""
        teachers = [part.teacher for part in parts if part.teacher is not None]
        return cls(
            labels=np.concatenate([part.labels for part in parts]),
            filled=np.concatenate([part.filled for part in parts]),
            teacher=np.concatenate(teachers) if len(teachers) == len(parts) else None,
        )


@dataclass(frozen=True)
class Rows:
    """Rows of one or two texts, as token ids, with each row's target and weight.

    A row's first and second text are its sides. Indexing by a slice, a mask or row numbers selects
    rows without copying the ids.
    """

    ids: np.ndarray  # int32; selections share it
    starts: np.ndarray  # [rows, sides]: where in `ids` each text begins
    lengths: np.ndarray  # [rows, sides]
    labels: np.ndarray  # each row's target, as its task's objective has it
    weights: np.ndarray  # [rows]
    groups: np.ndarray  # [rows]: equal for rows that no split or fold may part
    copies: np.ndarray  # [rows]: equal for near copies, in any task
    teacher: np.ndarray | None = None  # [rows, classes]: probabilities, or zeros for no answer
    characters: "Rows | None" = None  # the same rows, with `spell`'s code points as their ids
    pieces: "Rows | None" = None  # the same rows, as a backbone's tokenizer cuts them
    public: "Rows | None" = None  # the same rows, without what no export may give away
    outputs: tuple[OutputColumn, ...] = ()  # of a table, in place of `labels` and `teacher`
    # Only a model that reads them is given these two. `joined` drops the first.
    fields: tuple["Rows", ...] = ()  # the same rows, with each field as their text
    features: np.ndarray | None = None  # [rows, values]

    @classmethod
    def from_packed(cls, ids: np.ndarray, lengths: np.ndarray, labels: np.ndarray) -> "Rows":
        """Return the rows of `ids`, which lie end to end as `packed` gives them.

        `lengths` is [sides, rows]. Each row gets the weight 1 and a group of its own.
        """
        starts = (np.cumsum(lengths) - lengths.ravel()).reshape(lengths.shape)
        row_numbers = np.arange(len(labels))
        return cls(
            ids=ids.astype(np.int32),
            starts=starts.T,
            lengths=lengths.astype(np.int32).T,
            labels=labels,
            weights=np.ones(len(labels), np.float32),
            groups=row_numbers,
            copies=row_numbers,
        )

    @classmethod
    def from_texts(
        cls, rows: Sequence[tuple[str, ...]], tokenizer: Tokenizer, vocabulary: Vocabulary
    ) -> "Rows":
        """Tokenize and encode `rows`, each a tuple of texts. The result is unlabeled."""
        sides = [
            [vocabulary.encode(tokenizer(t)) for t in side] for side in zip(*rows, strict=True)
        ]
        ids = np.fromiter(itertools.chain.from_iterable(itertools.chain(*sides)), np.int32)
        lengths = np.array([list(map(len, side)) for side in sides], np.int32)
        return cls.from_packed(ids, lengths, np.full(len(sides[0]), -1))

    @classmethod
    def joined(cls, parts: Sequence["Rows"]) -> "Rows":
        """Return the rows of all `parts`, in order.

        An optional field is kept only if every part has it.
        """
        if len(parts) == 1:
            return parts[0]
        sides = range(parts[0].lengths.shape[1])
        ids = np.concatenate([part._side(side) for side in sides for part in parts])
        lengths = np.concatenate([part.lengths for part in parts]).T
        rows = cls.from_packed(ids, lengths, np.concatenate([part.labels for part in parts]))
        found: dict[str, Any] = {}
        for name in ("characters", "pieces", "public"):
            views = [getattr(part, name) for part in parts]
            if all(view is not None for view in views):
                found[name] = cls.joined(views)
        for name in ("weights", "groups", "copies", "teacher", "features"):
            arrays = [getattr(part, name) for part in parts]
            if all(array is not None for array in arrays):
                found[name] = np.concatenate(arrays)
        by_output = zip(*(part.outputs for part in parts), strict=False)
        return replace(rows, **found, outputs=tuple(map(OutputColumn.joined, by_output)))

    def of_output(self, number: int) -> "Rows":
        """Return all the rows, with one output's targets as their labels."""
        if not self.outputs:
            return self
        column = self.outputs[number]
        return replace(self, labels=column.labels, teacher=column.teacher, outputs=())

    def filled(self, number: int) -> np.ndarray:
        """Return a mask of the rows that have an answer for one output."""
        return self.outputs[number].filled if self.outputs else np.ones(len(self), bool)

    def spelled(self, texts: Sequence[tuple[str, ...]] | None, tokenizer: Tokenizer) -> "Rows":
        """Return these rows with `characters` taken from `texts`, which has one text per row.

        Without `texts`, each token is spelled as if it had no characters.
        """
        if texts is None:
            spellings = [" " * tokens for tokens in self.lengths[:, 0]]
        else:
            spellings = [spell(tokenizer(text)) for (text,) in texts]
        lengths = np.array([list(map(len, spellings))])
        characters = Rows.from_packed(
            code_points("".join(spellings)), lengths, np.full(len(self), -1)
        )
        return replace(self, characters=characters)

    def unlabeled(self) -> "Rows":
        """Return the rows without labels or a teacher's answers.

        Rows of tasks with different kinds of targets can then be joined.
        """
        return replace(self, labels=np.full(len(self), -1, np.int32), teacher=None, outputs=())

    def windowed(self, most: int | None) -> "Rows":
        """Return the rows with only the head and the tail of each text of over `most` tokens."""
        if most is None or self.lengths.max(initial=0) <= most:
            return self
        ids, lengths = self.packed()
        starts = np.repeat(np.cumsum(lengths) - lengths, lengths)
        position = np.arange(len(ids)) - starts
        in_head = position < most - most // 2
        in_tail = position >= np.repeat(lengths, lengths) - most // 2
        kept = in_head | in_tail
        cut = Rows.from_packed(ids[kept], self.lengths.T.clip(max=most), self.labels)
        return replace(self, ids=cut.ids, starts=cut.starts, lengths=cut.lengths, characters=None)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: np.ndarray | slice) -> "Rows":
        selected: dict[str, Any] = {}
        for name, value in vars(self).items():
            if isinstance(value, tuple):
                selected[name] = tuple(each[index] for each in value)
            elif name != "ids" and value is not None:
                selected[name] = value[index]
        return replace(self, **selected)

    def _side(self, side: int) -> np.ndarray:
        """Return the ids of each row's text number `side`, end to end."""
        lengths = self.lengths[:, side]
        shift = np.repeat(self.starts[:, side] - (np.cumsum(lengths) - lengths), lengths)
        return self.ids[shift + np.arange(len(shift))]

    def packed(self) -> tuple[np.ndarray, np.ndarray]:
        """Return all ids end to end, and each text's length.

        Every row's first text comes first, and then every row's second.
        """
        sides = [self._side(side) for side in range(self.lengths.shape[1])]
        return np.concatenate(sides), self.lengths.T.ravel()

    def each(self) -> list[bytes]:
        """Return each row's ids as bytes, a key by which equal rows can be found."""
        spans = np.stack([self.starts, self.starts + self.lengths], 2).tolist()
        return [b" ".join(self.ids[start:end].tobytes() for start, end in row) for row in spans]

    def chunks(self, tokens: int, window: int | None = None) -> Iterator["Rows"]:
        """Yield consecutive parts of about `tokens` tokens, or fewer where texts get padded.

        No text is padded to more than `window` tokens.
        """
        lengths = self.pieces.lengths if self.pieces else self.lengths
        cost = lengths.sum(1)
        if self.pieces or lengths.shape[1] == 2:
            # Attention and alignment pad to the longest text, and take the square of that.
            longest = int(lengths.max(initial=1))
            if window:
                longest = min(longest, window)
            cost = np.maximum(cost, longest * longest // 1000 + longest // 4)
        bounds = np.flatnonzero(np.diff(np.cumsum(cost) // tokens)) + 1
        for start, end in itertools.pairwise([0, *bounds.tolist(), len(self)]):
            yield self[start:end]
