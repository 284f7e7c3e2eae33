"""A model of fewer parts, which are mixed anew."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from statistics import fmean

import numpy as np

from mtl.core.objectives.objective import Answer
from mtl.data.records.store import Records
from mtl.encoders.feeders import Feeder
from mtl.errors import InputError, some, suggest
from mtl.linear.mixing import Blend, Logits, fit_blend
from mtl.model.calibration import fit_calibration
from mtl.model.kept import KeptModel
from mtl.model.output import Output
from mtl.parts.kinds import PARTS
from mtl.planning.tasks import TrainingOutput, TrainingTask
from mtl.text.rows import Rows

_KINDS = {part.kind: part for part in PARTS}
_OPTIONAL = [part.kind for part in PARTS if part.is_optional]


class Remixer:
    """Weighs some of a model's parts anew, on the dev rows.

    Each output's blend has one factor for each part, which multiplies the weight that it had.
    """

    def __init__(self, kept: KeptModel, before: KeptModel, records: Records, task: TrainingTask):
        """`before` is `kept` as it was before any refit, and so has not seen the dev rows."""
        self._kept = kept
        self._before = before
        self._records = records
        self._task = task
        self._kinds = list(kept.outputs[0].shares)
        self._optional = [kind for kind in self._kinds if kind in _OPTIONAL]
        self._dev = records.rows(task.name, "dev")

    def _logits(self, kept: KeptModel, split: str) -> list[Logits]:
        """Return each output's logits by part."""
        rows = kept.rows(self._records, split)
        feeder = kept.feeder(stored=True)
        logits: list[dict[str, np.ndarray]] = [{} for _ in kept.outputs]
        for kind in self._kinds:
            alone = kept.only(kind)
            found = alone.logits(rows, Feeder() if alone.encoder is None else feeder)
            for of_output, own in zip(logits, found, strict=True):
                of_output[kind] = own[:, :, None]
        return list(logits)

    @cached_property
    def _dev_logits(self) -> list[Logits]:
        return self._logits(self._before, "dev")

    @cached_property
    def _test_logits(self) -> list[Logits]:
        return self._logits(self._kept, "test")

    def blends(self, asked: Sequence[str]) -> list[Blend]:
        """Return each output's blend of the parts with these names."""
        unknown = [kind for kind in asked or [""] if kind not in _OPTIONAL]
        if unknown:
            raise InputError(
                f"There is no part {unknown[0]!r:.40}. {suggest(unknown[0], _OPTIONAL)}"
            )
        usable = [k for k in self._optional if all(x.shares[k] for x in self._kept.outputs)]
        lacking = [kind for kind in asked if kind not in usable]
        if lacking:
            raise InputError(
                f"The model of {self._task.name!r} has no part {lacking[0]!r}. Choose from "
                f"{some(usable)}, or train a run that has it."
            )
        return [self._blend(output, asked) for output in self._task.outputs]

    def _blend(self, output: TrainingOutput, asked: Sequence[str]) -> Blend:
        kept = self._kept.outputs[output.number]
        kinds = kept.named(asked)
        ones = dict.fromkeys(kinds, np.ones(1))
        if all(kind in kinds for kind, share in kept.shares.items() if share):
            return Blend(ones, kept.bias)
        alone = {k: 1 if output.objective.averages else _KINDS[k].weight_alone for k in kinds}
        scale = 1 / sum(kept.shares[kind] / alone[kind] for kind in kinds if kind in _OPTIONAL)
        factors = {kind: scale if kind in _OPTIONAL else 1 for kind in kinds}
        dev = self._dev.of_output(output.number)
        found = fit_blend(
            output.objective,
            {kind: factors[kind] * self._dev_logits[output.number][kind] for kind in kinds},
            dev.labels,
            output.row_weights(dev),
            ones,
            with_bias=bool(kept.bias.any()),
        )
        return Blend({kind: factors[kind] * found.weights[kind] for kind in kinds}, found.bias)

    def model(self, kept: KeptModel, blends: Sequence[Blend]) -> KeptModel:
        """Return `kept` or `before` under these blends, with the thresholds that suit them."""
        kinds = list(blends[0].weights)
        kept = kept.with_origin(parts=kinds)
        if kinds == self._kinds:
            return kept
        return kept.with_outputs(*map(self._remixed, kept.outputs, self._task.outputs, blends))

    def _remixed(self, kept: Output, output: TrainingOutput, blend: Blend) -> Output:
        filled = self._dev.filled(output.number)
        dev = self._dev.of_output(output.number)[filled]
        logits = _applied(blend, self._dev_logits[output.number])[filled]
        calibration = None if kept.calibration is None else fit_calibration(output, logits, dev)
        objective = kept.objective.tuned(kept.objective.link(logits), dev.labels)
        shares = {kind: factor * kept.shares[kind] for kind, (factor,) in blend.weights.items()}
        remixed = kept.remixed(shares, blend.bias)
        rowless = kept.rowless if any(part.reads_encoder for part in remixed.parts) else None
        return replace(remixed, objective=objective, calibration=calibration, rowless=rowless)

    def each_choice(self) -> Iterator[tuple[tuple[str, ...], list[Blend]]]:
        """Yield each choice of parts with its blends. The whole model comes last."""
        for size in range(1, len(self._optional) + 1):
            for kinds in itertools.combinations(self._optional, size):
                yield kinds, self.blends(kinds)

    def answers(self, blends: Sequence[Blend], split: str) -> list[Answer]:
        """Return the answers for the dev or the test rows under these blends."""
        kept = self.model(self._kept, blends)
        if any(output.rowless for output in kept.outputs):  # the parts' logits lack theirs
            scored = kept if split == "test" else self.model(self._before, blends)
            return scored.predict_splits(self._records, [split])[split]
        logits = self._test_logits if split == "test" else self._dev_logits
        return kept.decode(list(map(_calibrated, kept.outputs, map(_applied, blends, logits))))


def score_of(
    kept: KeptModel, answers: Sequence[Answer], rows: Rows, metric: str, only: str | None = None
) -> float:
    """Return the mean score of a model's answers, or that of `only` one output.

    An output without this metric uses its own.
    """
    scores = []
    for number, (output, answer) in enumerate(zip(kept.asked, answers, strict=True)):
        filled, objective = rows.filled(number), output.objective
        own = objective.counted(objective.judged_by(metric, output.metric))
        if filled.any() and only in (None, output.name):
            truth = rows.of_output(number).labels[filled]
            scores.append(objective.quick_score(answer.decided[filled], truth, own))
    return fmean(scores)


def _calibrated(output: Output, logits: np.ndarray) -> np.ndarray:
    return logits if output.calibration is None else output.calibration.apply(logits)


def _applied(blend: Blend, logits: Logits) -> np.ndarray:
    return blend.apply({kind: logits[kind] for kind in blend.weights})
