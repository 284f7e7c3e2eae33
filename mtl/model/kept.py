"""A task's kept model: all that evaluating and exporting need, apart from the checkpoints."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from mtl.core.task import Texts
from mtl.data.records.source import RowSource
from mtl.files import Arrays, check_version, read_arrays, write_arrays
from mtl.model import predictor
from mtl.network import tracing
from mtl.network.architecture import Architecture
from mtl.network.quantise import quantise
from mtl.ngrams.table import INT8_AXES, SPELLING
from mtl.runtime.meta import ExportMeta
from mtl.runtime.model import Model
from mtl.text.rows import Rows
from mtl.text.tokenizer import Tokenizer
from mtl.text.vocabulary import Vocabulary

FORMAT_VERSION = 2  # version 1 has no character n-grams, and no pools of only some labels


@dataclass
class KeptModel:
    task: str
    labels: list[str]
    columns: dict[str, Any]  # the training file's column names, a hint for reading other files
    origin: dict[str, Any]
    tokenizer: Tokenizer
    shape: Architecture
    weights: Arrays  # with the vocabulary's `keys` and `stems`

    @property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.weights["keys"], self.weights["stems"])

    @property
    def word_arrays(self) -> tuple[str, ...]:
        """The names of the weights that the tasks of a run often have in common."""
        return (*self.shape.backbone.tables, "keys", "stems")

    @property
    def spelled(self) -> bool:
        """Whether its rows need their characters."""
        return SPELLING in self.weights

    def probabilities(self, rows: Rows) -> np.ndarray:
        logits = predictor.over_rows(predictor.logits, self.shape, self.weights, rows)
        return self.shape.objective.link(logits)

    def predict_splits(self, records: RowSource, splits: Sequence[str]) -> Arrays:
        """The probabilities of the rows in each of these splits that the task has."""
        found = [split for split in splits if records.tasks[self.task].rows(split)]
        rows = (records.rows(self.task, split, spelled=self.spelled) for split in found)
        return dict(zip(found, map(self.probabilities, rows), strict=True))

    def network_only(self) -> "KeptModel":
        kept = {k: v for k, v in self.weights.items() if not k.startswith("ngrams/")}
        return replace(self, weights=kept)

    def in_int8(self) -> "KeptModel":
        weights = quantise(self.weights, INT8_AXES | dict.fromkeys(self.shape.backbone.tables, 1))
        return replace(self, weights=weights, origin=self.origin | {"int8": True})

    def _description(self) -> dict[str, Any]:
        named = {"task": self.task, "labels": self.labels, "columns": self.columns}
        return named | {"origin": self.origin, "tokenizer": self.tokenizer.to_json()}

    def meta(self) -> ExportMeta:
        pair, objective = self.shape.input.pair, self.shape.objective.name
        return ExportMeta(**self._description(), pair=pair, objective=objective)

    def header(self) -> dict[str, Any]:
        """With the weights, all that is stored of the model."""
        shape = self.shape.to_json()
        return {"format_version": FORMAT_VERSION, **self._description(), "shape": shape}

    @classmethod
    def restore(cls, header: dict[str, Any], weights: Arrays, source: Path | str) -> "KeptModel":
        check_version(header, FORMAT_VERSION, source)
        named = header["task"], header["labels"], header["columns"], header["origin"]
        shape = Architecture.from_json(header["shape"])
        return cls(*named, Tokenizer.from_json(header["tokenizer"]), shape, weights)

    def save(self, path: Path) -> Path:
        """Returns the file of word arrays, which is named by content so that tasks share it."""
        digest = hashlib.sha256()
        for name in self.word_arrays:
            digest.update(self.weights[name].data)
        words = path.with_name(f"words-{digest.hexdigest()[:16]}.npz")
        if not words.exists():
            write_arrays(words, {name: self.weights[name] for name in self.word_arrays}, {})
        own = {name: array for name, array in self.weights.items() if name not in self.word_arrays}
        write_arrays(path, own, self.header() | {"words": words.name})
        return words

    @classmethod
    def load(cls, path: Path) -> "KeptModel":
        weights, header = read_arrays(path)
        kept = cls.restore(header, weights, path)
        kept.weights |= read_arrays(path.with_name(header["words"]))[0]
        return kept


class TrainedModel(Model):
    """A kept model behind the interface of an export: the reference that exports must match."""

    def __init__(self, kept: KeptModel) -> None:
        super().__init__(kept.meta())
        self._vocabulary = kept.vocabulary
        self._kept = replace(kept, weights=tracing.tensors(kept.weights))

    def _probabilities(self, rows: Sequence[Texts]) -> np.ndarray:
        ids = Rows.from_texts(rows, self.tokenizer, self._vocabulary)
        return self._kept.probabilities(
            ids.spelled(rows, self.tokenizer) if self._kept.spelled else ids
        )
