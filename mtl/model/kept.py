"""A task's kept model: all that evaluating and exporting need, apart from the checkpoints."""

import hashlib
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mtl.evaluation import softmax
from mtl.files import Arrays, check_version, read_arrays, write_arrays
from mtl.model import predictor
from mtl.model.architecture import Architecture
from mtl.text.rows import Rows
from mtl.text.tokenizer import Tokenizer
from mtl.text.vocabulary import Vocabulary

FORMAT_VERSION = 1
WORD_ARRAYS = ("embedding", "keys", "stems")
_DESCRIPTIONS = ("task", "labels", "columns", "origin")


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

    def probabilities(self, rows: Rows) -> np.ndarray:
        return softmax(predictor.over_rows(predictor.logits, self.shape, self.weights, rows))

    def header(self) -> dict[str, Any]:
        """With the weights, all that is stored of the model."""
        return {
            "format_version": FORMAT_VERSION,
            **{name: getattr(self, name) for name in _DESCRIPTIONS},
            "tokenizer": asdict(self.tokenizer),
            "shape": asdict(self.shape),
        }

    @classmethod
    def restore(cls, header: dict[str, Any], weights: Arrays, source: Path | str) -> "KeptModel":
        check_version(header, FORMAT_VERSION, source)
        shape: dict[str, Any] = {
            k: tuple(v) if isinstance(v, list) else v for k, v in header["shape"].items()
        }
        return cls(
            **{name: header[name] for name in _DESCRIPTIONS},
            tokenizer=Tokenizer(**header["tokenizer"]),
            shape=Architecture(**shape),
            weights=weights,
        )

    def save(self, path: Path) -> Path:
        """Returns the file of word arrays, which is named by content so that tasks share it."""
        digest = hashlib.sha256()
        for name in WORD_ARRAYS:
            digest.update(self.weights[name].data)
        words = path.with_name(f"words-{digest.hexdigest()[:16]}.npz")
        if not words.exists():
            write_arrays(words, {name: self.weights[name] for name in WORD_ARRAYS}, {})
        own = {name: array for name, array in self.weights.items() if name not in WORD_ARRAYS}
        write_arrays(path, own, self.header() | {"words": words.name})
        return words

    @classmethod
    def load(cls, path: Path) -> "KeptModel":
        weights, header = read_arrays(path)
        kept = cls.restore(header, weights, path)
        kept.weights |= read_arrays(path.with_name(header["words"]))[0]
        return kept
