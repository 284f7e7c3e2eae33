"""A kept model behind the interface of an export. It is the reference that exports must match."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

from mtl.core.task import Cells
from mtl.encoders.feeders import Feeder
from mtl.model.kept import KeptModel
from mtl.ops import tracing
from mtl.runtime.model import Model, Response
from mtl.text.rows import Rows


class TrainedModel(Model):
    """Answers raw text with a kept model."""

    def __init__(self, kept: KeptModel, feeder: Feeder | None = None) -> None:
        """`feeder` replaces the model's own, which stores nothing."""
        super().__init__(kept.meta())
        self.feeder = feeder or kept.feeder(stored=False)
        self._kept = kept

    def __reduce__(self) -> tuple[Any, ...]:
        return TrainedModel, (self._kept,)

    @classmethod
    def with_store(cls, kept: KeptModel) -> Self:
        """Return a model for a whole corpus, which reads and fills the store of vectors."""
        return cls(kept, kept.feeder(stored=True))

    def rows(self, cells: Sequence[Cells]) -> Rows:
        """Return rows with all that the model reads of these cells."""
        texts = [row[: self.input.sides] for row in cells]
        return self._kept.completed(self._kept.tokenized(texts), cells)

    @cached_property
    def _in_tensors(self) -> KeptModel:
        """The model with its weights copied once. The feeder holds those of frozen layers."""
        kept = self._kept
        if kept.encoder is not None:
            kept = replace(kept, encoder=kept.encoder.without_frozen())
        return kept.map_modules(tracing.in_tensors)

    def _respond(self, rows: Sequence[Cells]) -> Response:
        return self._in_tensors.respond(self.rows(rows), self.feeder)
