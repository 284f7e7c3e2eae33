"""Running an export of single texts without TensorFlow, from the constants in its graph.

It computes what `Terms.logits` does, and a property test holds the two equal.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mtl.core.task import Texts
from mtl.runtime.calibration import calibrated
from mtl.runtime.compiled_parts import COMPILED_PARTS, Tokenized, packed
from mtl.runtime.constants import Sealed
from mtl.runtime.kernels import INTERPRETED, compiled_kernels
from mtl.runtime.meta import ExportMeta
from mtl.runtime.model import Model
from mtl.runtime.seal import current
from mtl.text.vocabulary import Vocabulary

INTERPRETED_TOKENS = 400  # Python takes about as long for these as numba does to start


class CompiledModel(Model):
    """A sealed export, run on the kernels."""

    quick = True

    def __init__(self, sealed: Sealed, path: Path | str, lazy: bool) -> None:
        """A `lazy` one starts numba only when there is enough work to pay for that."""
        super().__init__(ExportMeta.from_json(sealed.meta, path))
        self._sealed = sealed
        self._path = path
        self._vocabulary = Vocabulary(sealed.word_keys, sealed.word_keys[:0])  # it needs no stems
        seal, arrays = current(sealed.seal, self.info, sealed.arrays)
        (output,) = seal.outline.outputs
        self._parts = {p.kind: COMPILED_PARTS[p.kind](p, seal, arrays) for p in output.parts}
        self._mix = output.mix.weights(arrays)
        self._calibration = output.calibration.weights(arrays) if output.calibration else None
        self._interpretable = INTERPRETED_TOKENS if lazy else 0
        if not lazy:
            self._probabilities([("",)])

    def __reduce__(self) -> tuple[Any, ...]:
        return CompiledModel, (self._sealed, self._path, True)

    def _probabilities(self, rows: Sequence[Texts]) -> np.ndarray:
        tokens = [self.tokenizer(text) for (text,) in rows]
        ids = list(map(self._vocabulary.encode, tokens))
        texts = Tokenized(tokens, ids, packed(ids))
        self._interpretable -= sum(map(len, ids))
        kernels = INTERPRETED if self._interpretable >= 0 else compiled_kernels()
        logits = self._mix["bias"]
        for kind, part in self._parts.items():
            logits = part(kernels, texts) * self._mix[kind] + logits
        if self._calibration is not None:
            logits = calibrated(logits, self._calibration["scale"], self._calibration["shift"])
        return self.objective.link(logits)
