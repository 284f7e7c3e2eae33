"""A run's kept model behind the interface of an export: the reference that exports must match."""

from collections.abc import Sequence
from dataclasses import asdict, replace

import numpy as np

from mtl.inference.model import FORMAT_VERSION, Model, Texts
from mtl.model import compiled
from mtl.model.kept import KeptModel
from mtl.text.rows import Rows


def meta_of(kept: KeptModel) -> dict[str, object]:
    return {
        "format_version": FORMAT_VERSION,
        "task": kept.task,
        "labels": kept.labels,
        "pair": kept.shape.pairs is not None,
        "columns": kept.columns,
        "tokenizer": asdict(kept.tokenizer),
        "origin": kept.origin,
    }


class TrainedModel(Model):
    def __init__(self, kept: KeptModel) -> None:
        super().__init__(meta_of(kept))
        self._vocabulary = kept.vocabulary
        self._kept = replace(kept, weights=compiled.tensors(kept.weights))

    def _probabilities(self, rows: Sequence[Texts]) -> np.ndarray:
        return self._kept.probabilities(
            Rows.from_texts(rows, self._kept.tokenizer, self._vocabulary)
        )
