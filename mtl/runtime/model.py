"""What every loaded model offers, whatever runs it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import compress
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from mtl.core.frames import texts_in
from mtl.core.objectives.kinds import objective_of
from mtl.core.task import Input, Texts
from mtl.errors import InputError
from mtl.runtime.meta import ExportMeta
from mtl.text.tokenizer import Tokenizer, head_and_tail
from mtl.text.vocabulary import KEY_LENGTH

BATCH_ROWS, BATCH_CHARACTERS = 64, 200_000
PADDED_CHARACTERS = 4_000
_Item = TypeVar("_Item")


def not_a_model(path: Path | str, why: object) -> InputError:
    """Return the error for a file that cannot be opened as an export."""
    return InputError(f"{path}: not a model that mtl exported ({why!s:.100}). Export it again.")


class Model(ABC):
    """A classifier of raw texts, or of pairs of them."""

    pads = False  # whether it pads a batch to its longest text even without a backbone
    quick = False  # whether a few rows take less time than handing them to a thread

    def __init__(self, info: ExportMeta) -> None:
        self.info = info
        self.meta = info.to_json()
        self.task = info.task
        self.labels = info.labels
        self.pair = info.pair
        self.input = Input(info.pair)
        self.tokenizer = Tokenizer.from_json(info.tokenizer)
        self.objective = objective_of(info.objective, info.thresholds)
        self.thresholds = info.thresholds

    @abstractmethod
    def _probabilities(self, rows: Sequence[Texts]) -> np.ndarray:
        """Return [rows, classes] for one batch, which is not empty."""

    def predict_proba(self, rows: Iterable[Any]) -> np.ndarray:
        """Return each row's probabilities, as [rows, classes] in the order of `labels`.

        A row is a string, or two for a pair. A frame or a dataset is read by its columns' names.
        """
        if isinstance(rows, str):
            raise InputError("Give a list of rows, not one string: predict([text]).")
        found = texts_in(rows, self.info.columns, self.input.names)
        checked = (self._checked(row, number) for number, row in enumerate(found))
        run = self._by_length if self.info.backbone or self.pads else self._probabilities
        parts = [run(batch) for batch in batches(checked, lambda row: row)]
        return np.concatenate(parts) if parts else np.zeros((0, len(self.labels)), np.float32)

    def _by_length(self, rows: Sequence[Texts]) -> np.ndarray:
        """Where a batch is padded to its longest text, rows of a length go together."""
        sizes = np.array([max(map(len, row)) for row in rows])
        waiting = np.argsort(-sizes, kind="stable")
        order = np.argsort(waiting)
        room = PADDED_CHARACTERS if self.info.backbone else 4 * PADDED_CHARACTERS
        parts = []
        while len(waiting):
            count = max(room // max(sizes[waiting[0]], 1), 1)
            parts.append(self._probabilities([rows[row] for row in waiting[:count]]))
            waiting = waiting[count:]
        return np.concatenate(parts)[order]

    def predict(self, rows: Iterable[Any]) -> list[Any]:
        """Return each row's likeliest label; for a multi-label task, the list of those chosen."""
        return self.objective.names(self.objective.decide(self.predict_proba(rows)), self.labels)

    def likeliest(self, prob: np.ndarray, threshold: float) -> list[str | None]:
        """Return each row's likeliest label, or None where it is below the threshold."""
        best = zip(prob.argmax(1).tolist(), prob.max(1).tolist(), strict=True)
        return [self.labels[label] if value >= threshold else None for label, value in best]

    def given(self, prob: np.ndarray, threshold: float) -> list[list[str]]:
        """Return the labels that it decides on for each row, without those below the threshold."""
        decided = self.objective.as_probabilities(self.objective.decide(prob), len(self.labels))
        kept = (decided > 0) & (prob.astype(float) >= threshold)
        return [list(compress(self.labels, row)) for row in kept.tolist()]

    def more_answers(self, prob: np.ndarray, threshold: float) -> dict[str, list[Any]]:
        """Return what its objective adds to `label` and `prob`: by key, a value for each row."""
        return self.objective.more_answers(prob, self.labels, threshold)

    def _checked(self, texts: tuple[Any, ...], number: int) -> Texts:
        if len(texts) != self.input.sides or not all(isinstance(text, str) for text in texts):
            wanted = "a pair of strings" if self.pair else "a string"
            row = texts[0] if len(texts) == 1 else texts
            raise InputError(f"Row {number} is {row!r:.60}, but {self.task!r} takes {wanted}.")
        # The tokenizer ignores lone surrogates, but they could not even be encoded.
        return tuple(t if t.isascii() else t.encode(errors="ignore").decode() for t in texts)


def shortened(model: Model, text: str) -> list[tuple[str, str | None]]:
    """Return the stretches of `text` that the model reads, each with its word if it is one."""
    if not model.info.backbone:
        return [(f"{word[:KEY_LENGTH]} ", word) for word in model.tokenizer(text)]
    # A transformer also reads case, accents and spacing. A word has a space before it at most.
    return head_and_tail(model.tokenizer.spans(text), 4 * model.tokenizer.max_tokens)


def batches(
    items: Iterable[_Item],
    texts_of: Callable[[_Item], Texts],
    ends_batch: Callable[[_Item], bool] = lambda _: False,
) -> Iterator[list[_Item]]:
    """Yield lists of consecutive items, few enough and short enough to be predicted together."""
    batch: list[_Item] = []
    size = 0
    for item in items:
        batch.append(item)
        size += sum(map(len, texts_of(item)))
        if len(batch) >= BATCH_ROWS or size >= BATCH_CHARACTERS or ends_batch(item):
            yield batch
            batch = []
            size = 0
    if batch:
        yield batch
