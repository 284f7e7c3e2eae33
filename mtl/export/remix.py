"""A model of fewer parts: mixing them anew, and what each choice of them costs and brings."""

import itertools
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from mtl.core.scores import score_by
from mtl.core.task import Texts
from mtl.data.records.store import Records
from mtl.encoders.feeders import Feeder
from mtl.errors import InputError, some, suggest
from mtl.export.graph import freeze
from mtl.linear.mixing import Blend, Logits, fit_blend
from mtl.model.calibration import fit_calibration
from mtl.model.kept import KeptModel
from mtl.model.trained import TrainedModel
from mtl.parts.kinds import PARTS
from mtl.planning.tasks import TrainingTask
from mtl.runtime.frozen import FrozenModel
from mtl.runtime.model import Model

TIMED_TOKENS = 1_000
_KINDS = {part.kind: part for part in PARTS}


class Remixer:
    """Weighs some of a model's parts anew, on the dev rows.

    Its blends have one factor for each part, which multiplies the weight that the part had.
    """

    def __init__(self, kept: KeptModel, before: KeptModel, records: Records, task: TrainingTask):
        """`before` is `kept` as it was before any refit, and so has not seen the dev rows."""
        self._kept = kept
        self._before = before
        self._records = records
        self._task = task
        self._shares = kept.output.shares
        self._dev = records.rows(task.name, "dev")

    def _logits(self, kept: KeptModel, split: str) -> Logits:
        rows = self._records.rows(self._task.name, split, spelled=kept.spelled)
        feeder = kept.feeder(stored=True)
        logits = {}
        for kind in self._shares:
            alone = kept.only(kind)
            (found,) = alone.logits(rows, Feeder() if alone.encoder is None else feeder)
            logits[kind] = found[:, :, None]
        return logits

    @cached_property
    def _dev_logits(self) -> Logits:
        return self._logits(self._before, "dev")

    def blend(self, asked: Sequence[str]) -> Blend:
        """Return the blend of the parts with these names."""
        unknown = [kind for kind in asked or [""] if kind not in _KINDS]
        if unknown:
            raise InputError(f"There is no part {unknown[0]!r:.40}. {suggest(unknown[0], _KINDS)}")
        usable = [kind for kind, share in self._shares.items() if share]
        lacking = [kind for kind in asked if kind not in usable]
        if lacking:
            raise InputError(
                f"The model of {self._task.name!r} has no part {lacking[0]!r}. Choose from "
                f"{some(usable)}, or train a run that has it."
            )
        kinds = [kind for kind in usable if kind in asked]
        ones = dict.fromkeys(kinds, np.ones(1))
        bias = self._kept.output.bias
        if kinds == usable:
            return Blend(ones, bias)
        scale = 1 / sum(self._shares[kind] / _KINDS[kind].weight_alone for kind in kinds)
        found = fit_blend(
            self._task.objective,
            {kind: scale * self._dev_logits[kind] for kind in kinds},
            self._dev.labels,
            self._task.row_weights(self._dev),
            ones,
            with_bias=bool(bias.any()),
        )
        return Blend({kind: scale * found.weights[kind] for kind in kinds}, found.bias)

    def model(self, kept: KeptModel, blend: Blend) -> KeptModel:
        """Return `kept` or `before` under a blend, with the thresholds that suit it."""
        kept = kept.with_origin(parts=list(blend.weights))
        if blend.weights.keys() == self._shares.keys():
            return kept
        logits = _applied(blend, self._dev_logits)
        calibration = None
        if kept.output.calibration is not None:
            calibration = fit_calibration(self._task, logits, self._dev)
        objective = kept.output.objective
        objective = objective.tuned(objective.link(logits), self._dev.labels)
        shares = {kind: factor * self._shares[kind] for kind, (factor,) in blend.weights.items()}
        output = kept.output.remixed(shares, blend.bias)
        return kept.with_outputs(replace(output, objective=objective, calibration=calibration))

    def choices(self, metric: str, export: Path) -> dict[str, Any]:
        """Return for each choice of parts its speed, its size and its score, on test if any."""
        task = self._task
        split = "test" if task.stored.rows("test") else "dev"
        logits = self._logits(self._kept, split) if split == "test" else self._dev_logits
        truth = self._records.rows(task.name, split).labels
        texts = self._timed_texts()
        feeder = self._kept.feeder(stored=False)
        choices = []
        for size in range(1, len(self._shares) + 1):
            for kinds in itertools.combinations(self._shares, size):
                blend = self.blend(kinds)
                kept = self.model(self._kept, blend)
                prob = task.objective.link(_applied(blend, logits))
                score = score_by(kept.output.objective.score(prob, truth), metric)
                model, bytes = self._as_exported(kept, feeder, export)
                cost = {"rows_per_second": _speed(model, texts), "bytes": bytes}
                choices.append({"parts": kinds, "score": score} | cost)
        scored = {"task": task.name, "split": split, "examples": len(truth), "metric": metric}
        return scored | {"choices": choices}

    def _timed_texts(self) -> list[Texts]:
        rows = self._dev[:32]
        count = np.searchsorted(np.cumsum((rows.pieces or rows).lengths.sum(1)), TIMED_TOKENS) + 1
        return self._records.texts(self._task.name, "dev", min(int(count), len(rows)))

    def _as_exported(self, kept: KeptModel, feeder: Feeder, export: Path) -> tuple[Model, int]:
        """Return a model that is as fast as this one's export would be, and that export's size."""
        if kept.on_a_transformer:
            # Freezing takes long, and the trained model runs the graph's ops as quickly.
            size = export.stat().st_size - _bytes(self._kept) + _bytes(kept)
            return TrainedModel(kept, feeder), size
        graph = freeze(kept)
        return FrozenModel(graph, export), graph.ByteSize()


def _applied(blend: Blend, logits: Logits) -> np.ndarray:
    return blend.apply({kind: logits[kind] for kind in blend.weights})


def _bytes(kept: KeptModel) -> int:
    _, arrays = kept.stored()
    return sum(array.nbytes for array in arrays.values())


def _speed(model: Model, texts: Sequence[Texts]) -> float:
    model.predict_proba(texts[:1])
    began = time.perf_counter()
    rounds = 0
    while not rounds or time.perf_counter() - began < 0.1:
        model.predict_proba(texts)
        rounds += 1
    return rounds * len(texts) / (time.perf_counter() - began)
