"""What every loaded model offers, whatever runs it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from mtl.core.frames import texts_in
from mtl.core.objective import OBJECTIVES
from mtl.core.task import Input, Texts
from mtl.errors import InputError
from mtl.runtime.meta import ExportMeta
from mtl.text.tokenizer import Tokenizer
from mtl.text.vocabulary import KEY_LENGTH

BATCH_ROWS, BATCH_CHARACTERS = 64, 200_000
_Item = TypeVar("_Item")


def not_a_model(path: Path, why: object) -> InputError:
    return InputError(f"{path}: not a model that mtl exported ({why!s:.100}). Export it again.")


class Model(ABC):
    """A classifier of raw texts, or of pairs of them."""

    def __init__(self, info: ExportMeta) -> None:
        self.info, self.meta, self.input = info, info.to_json(), Input(info.pair)
        self.task, self.labels, self.pair = info.task, info.labels, info.pair
        self.tokenizer = Tokenizer.from_json(info.tokenizer)
        self.objective = OBJECTIVES[info.objective]

    @abstractmethod
    def _probabilities(self, rows: Sequence[Texts]) -> np.ndarray:
        """One batch, which is not empty."""

    def predict_proba(self, rows: Iterable[Any]) -> np.ndarray:
        """[rows, classes], in the order of `labels`.

        A row is a string, or two for a pair. A frame or a dataset is read by its columns' names.
        """
        if isinstance(rows, str):
            raise InputError("Give a list of rows, not one string: predict([text]).")
        found = texts_in(rows, self.info.columns, self.input.names)
        checked = (self._checked(row, number) for number, row in enumerate(found))
        parts = [self._probabilities(batch) for batch in batches(checked, lambda row: row)]
        return np.concatenate(parts) if parts else np.zeros((0, len(self.labels)), np.float32)

    def predict(self, rows: Iterable[Any]) -> list[str]:
        """The likeliest label of each row."""
        return self.decide(self.predict_proba(rows))

    def decide(self, prob: np.ndarray) -> list[Any]:
        return self.objective.names(self.objective.decide(prob), self.labels)

    def _checked(self, texts: tuple[Any, ...], number: int) -> Texts:
        if len(texts) != self.input.sides or not all(isinstance(text, str) for text in texts):
            wanted = "a pair of strings" if self.pair else "a string"
            row = texts[0] if len(texts) == 1 else texts
            raise InputError(f"Row {number} is {row!r:.60}, but {self.task!r} takes {wanted}.")
        # The tokenizer ignores lone surrogates, but they could not even be encoded.
        return tuple(t if t.isascii() else t.encode(errors="ignore").decode() for t in texts)


def essence(tokens: Iterable[str]) -> str:
    """The shortest text that a model reads as these tokens, for one that is predicted often."""
    return " ".join(token[:KEY_LENGTH] for token in tokens)


def batches(
    items: Iterable[_Item],
    texts_of: Callable[[_Item], Texts],
    ends_batch: Callable[[_Item], bool] = lambda _: False,
) -> Iterator[list[_Item]]:
    """Consecutive items, few enough and short enough to be predicted together."""
    batch: list[_Item] = []
    size = 0
    for item in items:
        batch.append(item)
        size += sum(map(len, texts_of(item)))
        if len(batch) >= BATCH_ROWS or size >= BATCH_CHARACTERS or ends_batch(item):
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
