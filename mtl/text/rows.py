"""Rows of token ids in memory, without padding."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mtl.text.tokenizer import Tokenizer
from mtl.text.vocabulary import Vocabulary, code_points, spell


@dataclass(frozen=True)
class Rows:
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

    @classmethod
    def from_packed(cls, ids: np.ndarray, lengths: np.ndarray, labels: np.ndarray) -> "Rows":
        """The inverse of `packed`. `lengths` is [sides, rows]."""
        starts = (np.cumsum(lengths) - lengths.ravel()).reshape(lengths.shape)
        ids, lengths = ids.astype(np.int32), lengths.astype(np.int32)
        weights, apart = np.ones(len(labels), np.float32), np.arange(len(labels))
        return cls(ids, starts.T, lengths.T, labels, weights, groups=apart, copies=apart)

    @classmethod
    def from_texts(
        cls, rows: Sequence[tuple[str, ...]], tokenizer: Tokenizer, vocabulary: Vocabulary
    ) -> "Rows":
        sides = [
            [vocabulary.encode(tokenizer(t)) for t in side] for side in zip(*rows, strict=True)
        ]
        ids = np.fromiter(itertools.chain.from_iterable(itertools.chain(*sides)), np.int32)
        lengths = np.array([list(map(len, side)) for side in sides], np.int32)
        return cls.from_packed(ids, lengths, np.full(len(sides[0]), -1))

    @classmethod
    def joined(cls, parts: Sequence["Rows"]) -> "Rows":
        if len(parts) == 1:
            return parts[0]
        sides = range(parts[0].lengths.shape[1])
        ids = np.concatenate([part._side(side) for side in sides for part in parts])
        lengths = np.concatenate([part.lengths for part in parts]).T
        rows = cls.from_packed(ids, lengths, np.concatenate([part.labels for part in parts]))
        joins: dict[str, Any] = dict.fromkeys(("characters", "pieces", "public"), cls.joined)
        joins |= dict.fromkeys(("weights", "groups", "copies", "teacher"), np.concatenate)
        found: dict[str, Any] = {}
        for name, join in joins.items():
            if all(getattr(part, name) is not None for part in parts):
                found[name] = join([getattr(part, name) for part in parts])
        return replace(rows, **found)

    def spelled(self, texts: Sequence[tuple[str, ...]] | None, tokenizer: Tokenizer) -> "Rows":
        """With the characters of these single texts. Without `texts`, each token has none."""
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
        """Rows of tasks with different kinds of targets can then be joined."""
        return replace(self, labels=np.full(len(self), -1, np.int32), teacher=None)

    def windowed(self, most: int | None) -> "Rows":
        """Return the rows with only the head and the tail of each text of over `most` tokens."""
        if most is None or self.lengths.max(initial=0) <= most:
            return self
        ids, lengths = self.packed()
        starts = np.repeat(np.cumsum(lengths) - lengths, lengths)
        position = np.arange(len(ids)) - starts
        kept = (position < most - most // 2) | (position >= np.repeat(lengths, lengths) - most // 2)
        cut = Rows.from_packed(ids[kept], self.lengths.T.clip(max=most), self.labels)
        return replace(self, ids=cut.ids, starts=cut.starts, lengths=cut.lengths, characters=None)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: np.ndarray | slice) -> "Rows":
        parts = {k: v[index] for k, v in vars(self).items() if k != "ids" and v is not None}
        return replace(self, **parts)

    def _side(self, side: int) -> np.ndarray:
        lengths = self.lengths[:, side]
        shift = np.repeat(self.starts[:, side] - (np.cumsum(lengths) - lengths), lengths)
        return self.ids[shift + np.arange(len(shift))]

    def packed(self) -> tuple[np.ndarray, np.ndarray]:
        """All ids end to end and each text's length: every first text, then every second."""
        sides = [self._side(side) for side in range(self.lengths.shape[1])]
        return np.concatenate(sides), self.lengths.T.ravel()

    def each(self) -> list[bytes]:
        """Each row's ids, as a key that tells equal rows."""
        spans = np.stack([self.starts, self.starts + self.lengths], 2).tolist()
        return [b" ".join(self.ids[a:b].tobytes() for a, b in row) for row in spans]

    def inputs(self) -> tuple[np.ndarray, ...]:
        """What a model reads: `packed`, and then all characters end to end if there are any."""
        return (*self.packed(), *(self.characters.packed()[:1] if self.characters else ()))

    def chunks(self, tokens: int, window: int | None = None) -> Iterator["Rows"]:
        """Consecutive parts of about `tokens` tokens, or fewer where texts get padded.

        No text is padded to more than `window` tokens.
        """
        lengths = (self.pieces or self).lengths
        cost = lengths.sum(1)
        if self.pieces or lengths.shape[1] == 2:
            # Attention and alignment pad to the longest text, and take the square of that.
            longest = int(lengths.max(initial=1))
            longest = min(longest, window or longest)
            cost = np.maximum(cost, longest * longest // 1000 + longest // 4)
        bounds = np.flatnonzero(np.diff(np.cumsum(cost) // tokens)) + 1
        for start, end in itertools.pairwise([0, *bounds.tolist(), len(self)]):
            yield self[start:end]
