"""A task's kept model: all that evaluating and exporting need, apart from the checkpoints."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from mtl.core.objectives.objective import Objective
from mtl.core.task import Texts
from mtl.data.records.source import RowSource
from mtl.encoders.token_vectors import TokenVectors
from mtl.files import Arrays, check_version, read_arrays, write_arrays
from mtl.model import predictor
from mtl.model.calibration import Calibration
from mtl.network.architecture import Architecture
from mtl.ngrams.table import INT8_AXES, SPELLING
from mtl.ops import tracing
from mtl.ops.quantise import quantise
from mtl.runtime.meta import ExportMeta
from mtl.runtime.model import Model
from mtl.text.rows import Rows
from mtl.text.tokenizer import Tokenizer
from mtl.text.vocabulary import Vocabulary

# 1 has no character n-grams, partial pools, transformers or thresholds; 2 no window or calibration.
FORMAT_VERSION = 3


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
        pretrained = sorted(name for name in self.weights if name.startswith("backbone/"))
        return (*self.shape.backbone.tables, *pretrained, "keys", "stems")

    @property
    def spelled(self) -> bool:
        """Whether its rows need their characters."""
        return SPELLING in self.weights

    def token_vectors(self, stored: bool) -> TokenVectors | None:
        """An int8 model's vectors are not those of the store."""
        if (shape := self.shape.transformer) is None:
            return None
        weights = self.weights
        return TokenVectors(shape, lambda: weights, stored and "int8" not in self.origin)

    def logits(self, rows: Rows, encode: TokenVectors | None) -> np.ndarray:
        return predictor.over_rows(predictor.logits, self.shape, self.weights, rows, encode)

    def predict_splits(self, records: RowSource, splits: Sequence[str]) -> Arrays:
        """The probabilities of the rows in each of these splits that the task has."""
        found = [split for split in splits if records.tasks[self.task].rows(split)]
        rows = {split: records.rows(self.task, split, spelled=self.spelled) for split in found}
        link, encode = self.shape.objective.link, self.token_vectors(stored=True)
        return {split: link(self.logits(rows[split], encode)) for split in found}

    def in_int8(self) -> "KeptModel":
        weights = quantise(self.weights, INT8_AXES | self.shape.backbone.int8_axes())
        return replace(self, weights=weights, origin=self.origin | {"int8": True})

    def _description(self) -> dict[str, Any]:
        named = {"task": self.task, "labels": self.labels, "columns": self.columns}
        return named | {"origin": self.origin, "tokenizer": self.tokenizer.to_json()}

    def meta(self) -> ExportMeta:
        pair, objective = self.shape.input.pair, self.shape.objective
        backbone = self.shape.transformer.to_json() if self.shape.transformer else None
        meta = ExportMeta(**self._description(), pair=pair, backbone=backbone)
        if not objective.exclusive:
            meta.objective = objective.name
            meta.thresholds = list(objective.thresholds)
        return meta

    def calibrated(self, calibration: Calibration | None) -> "KeptModel":
        """Return a copy of this model whose logits pass through `calibration`, if there is one."""
        if calibration is None:
            return self
        return replace(self, weights=self.weights | calibration.weights())

    def deciding(self, objective: Objective) -> "KeptModel":
        """With other thresholds."""
        return replace(self, shape=replace(self.shape, objective=objective))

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
    def load(cls, path: Path, like: "KeptModel | None" = None) -> "KeptModel":
        """Word arrays that are equal to those of `like` are held only once."""
        weights, header = read_arrays(path)
        kept = cls.restore(header, weights, path)
        kept.weights |= read_arrays(path.with_name(header["words"]))[0]
        if like is not None:
            kept.share_arrays(like.weights)
        return kept

    def share_arrays(self, other: Arrays) -> None:
        common = (name for name in self.word_arrays if name in other)
        self.weights |= {n: other[n] for n in common if np.array_equal(other[n], self.weights[n])}


class TrainedModel(Model):
    """A kept model behind the interface of an export: the reference that exports must match."""

    def __init__(self, kept: KeptModel, token_vectors: TokenVectors | None = None) -> None:
        """`token_vectors` replaces the model's own, which stores nothing."""
        super().__init__(kept.meta())
        self._vocabulary, transformer = kept.vocabulary, kept.shape.transformer
        self._pieces = transformer.tokenizer(kept.weights) if transformer else None
        self.token_vectors = token_vectors or kept.token_vectors(stored=False)
        self._kept = kept

    def __reduce__(self) -> tuple[Any, ...]:
        return TrainedModel, (self._kept,)

    @cached_property
    def _in_tensors(self) -> KeptModel:
        """Without a transformer's frozen layers, which `token_vectors` holds."""
        kept, transformer = self._kept, self._kept.shape.transformer
        frozen = transformer.frozen_weights(kept.weights) if transformer else {}
        rest = {name: array for name, array in kept.weights.items() if name not in frozen}
        return replace(kept, weights=tracing.tensors(rest))

    @classmethod
    def with_store(cls, kept: KeptModel) -> "TrainedModel":
        """For a corpus: a transformer's vectors come from the store, or are added to it."""
        return cls(kept, kept.token_vectors(stored=True))

    def rows(self, texts: Sequence[Texts]) -> Rows:
        rows = Rows.from_texts(texts, self.tokenizer, self._vocabulary)
        rows = replace(rows, pieces=self._pieces.rows(texts)) if self._pieces else rows
        return rows.spelled(texts, self.tokenizer) if self._kept.spelled else rows

    def _probabilities(self, rows: Sequence[Texts]) -> np.ndarray:
        return self.objective.link(self._in_tensors.logits(self.rows(rows), self.token_vectors))
