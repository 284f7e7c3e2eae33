"""Running an export of single texts without TensorFlow, from the constants in its graph.

It computes what `Terms.logits` does, and a property test holds the two equal.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mtl.core.objectives.objective import Answer
from mtl.core.outline import StoredOutput
from mtl.core.task import Cells
from mtl.files import Arrays
from mtl.runtime.calibration import calibrated
from mtl.runtime.compiled_parts import COMPILED_PARTS, Constants, Tokenized
from mtl.runtime.constants import Sealed
from mtl.runtime.decoding import decoded_together
from mtl.runtime.familiarity import CONFIDENCE_WIDTH, SCORE_WIDTH, confidence_of
from mtl.runtime.kernels import INTERPRETED, compiled_kernels
from mtl.runtime.meta import ExportMeta
from mtl.runtime.model import Model, Response
from mtl.runtime.seal import current
from mtl.runtime.travel import once_in_a_process

INTERPRETED_TOKENS = 400  # Python takes about as long for these as numba does to start


class CompiledModel(Model):
    """A sealed export, run on the kernels."""

    quick = True

    def __init__(self, sealed: Sealed, path: Path | str, lazy: bool) -> None:
        """A `lazy` one starts numba only when there is enough work to pay for that."""
        super().__init__(ExportMeta.from_json(sealed.meta, path))
        self._sealed = sealed
        self._path = path
        self._vocabulary = sealed.vocabulary
        seal, arrays = current(sealed.seal, self.info, sealed.arrays, path)
        constants = Constants(seal, arrays, self.info.features or [])
        self._outputs = {x.name: _Output(x, constants) for x in seal.outline.outputs}
        self._asked = [x.name for x in seal.outline.outputs if not x.hidden]
        self._joints = [(x.settings["outputs"], x.weights(arrays)) for x in seal.outline.joints]
        familiarity = seal.outline.familiarity
        self._familiarity = (
            None if familiarity is None else _Familiarity(familiarity.weights(arrays))
        )
        self._interpretable = INTERPRETED_TOKENS if lazy else 0
        if not lazy:
            self.answers([""])

    def __reduce__(self) -> tuple[Any, ...]:
        sealed = self._sealed
        return once_in_a_process, (sealed.digest, CompiledModel, sealed, self._path, True)

    def _respond(self, rows: Sequence[Cells]) -> Response:
        batch = Tokenized(rows, self.tokenizer, self._vocabulary, self.info.fields or 1)
        self._interpretable -= len(batch.packed[0]) * len(self._outputs)
        kernels = INTERPRETED if self._interpretable >= 0 else compiled_kernels()
        logits = {name: output.logits(kernels, batch) for name, output in self._outputs.items()}
        together: dict[str | None, Answer] = {}
        for outputs, weights in self._joints:
            together |= decoded_together(outputs, weights, logits)
        answers = [
            together.get(name) or output.objective.answer(output.objective.link(logits[name]))
            for name, output in zip(self._asked, self.outputs, strict=True)
        ]
        if not self._familiarity:
            return Response(answers, None)
        prob = [answer.prob for x, answer in zip(self.outputs, answers, strict=True) if x.labels]
        return Response(answers, self._familiarity(kernels, batch, prob))


class _Familiarity:
    def __init__(self, weights: Arrays) -> None:
        likeness = weights["likeness"][:, 0]
        self._usage = weights["usage"]
        self._knots = np.stack([likeness, weights.get("confidence", likeness), weights["scores"]])
        self._widths = np.array([weights["width"][0], CONFIDENCE_WIDTH, SCORE_WIDTH])
        self._powers = np.array([weights["powers"][0], "confidence" in weights], float)

    def __call__(self, kernels: Any, batch: Tokenized, prob: list[np.ndarray]) -> np.ndarray:
        confidence = confidence_of(prob) if prob else np.zeros(len(batch.rows), np.float32)
        return kernels.familiarities(
            *batch.packed, self._usage, confidence, self._knots, self._widths, self._powers
        )


class _Output:
    def __init__(self, stored: StoredOutput, constants: Constants) -> None:
        arrays = constants.arrays
        self._parts = [
            (part.kind, part.settings.get("field"), COMPILED_PARTS[part.kind](part, constants))
            for part in stored.parts
        ]
        self._mix = stored.mix.weights(arrays)
        self._calibration = stored.calibration.weights(arrays) if stored.calibration else None

    def logits(self, kernels: Any, batch: Tokenized) -> np.ndarray:
        logits = self._mix["bias"]
        for kind, field, part in self._parts:
            logits = part(kernels, batch.of_field(field)) * self._mix[kind] + logits
        if self._calibration is None:
            return logits
        return calibrated(logits, self._calibration["scale"], self._calibration["shift"])
