"""A model of fewer parts: mixing them anew, and what each choice of them costs and brings."""

import itertools
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from mtl.core.objectives.objective import score_by
from mtl.core.task import Texts
from mtl.data.records.store import Records
from mtl.errors import InputError, some, suggest
from mtl.export.graph import freeze
from mtl.files import Arrays
from mtl.linear.mixing import PULL, Mix, fit_mix
from mtl.model.calibration import fit_calibration
from mtl.model.kept import KeptModel, TrainedModel
from mtl.model.parts import PARTS, only, shares_of
from mtl.planning.tasks import TrainingTask
from mtl.runtime.calibration import SHIFT
from mtl.runtime.frozen import FrozenModel
from mtl.runtime.model import Model

_ALONE = {"ngrams": 2.5, "network": 1.0, "backbone": 1.0}  # about each one's weight by itself
TIMED_TOKENS = 1_000


class Remixer:
    """The dev rows weigh the parts of the model that has not seen them."""

    def __init__(self, kept: KeptModel, before: KeptModel, records: Records, task: TrainingTask):
        """`before` is `kept` as it was before any refit."""
        self.kept, self.before, self._records, self._task = kept, before, records, task
        self._shares = shares_of(self.kept)

    def _logits(self, kept: KeptModel, split: str) -> dict[str, np.ndarray]:
        rows = self._records.rows(self._task.name, split, spelled=kept.spelled)
        models = {part: only(kept, {part: 1}) for part in self._shares}
        encode = kept.token_vectors(stored=True)
        return {
            p: m.logits(rows, encode if m.shape.transformer else None) for p, m in models.items()
        }

    @cached_property
    def _dev(self) -> dict[str, np.ndarray]:
        return self._logits(self.before, "dev")

    def mix(self, asked: Sequence[str]) -> tuple[dict[str, float], np.ndarray | None]:
        """The arguments of `only`."""
        if unknown := [part for part in asked or [""] if part not in PARTS]:
            raise InputError(f"There is no part {unknown[0]!r:.40}. {suggest(unknown[0], PARTS)}")
        usable = [part for part, share in self._shares.items() if share]
        if lacking := [part for part in asked if part not in usable]:
            raise InputError(
                f"The model of {self._task.name!r} has no part {lacking[0]!r}. Choose from "
                f"{some(usable)}, or train a run that has it."
            )
        parts = [part for part in usable if part in asked]
        if parts == usable:
            return dict.fromkeys(parts, 1.0), self.kept.weights.get("mix_bias")
        task, rows = self._task, self._records.rows(self._task.name, "dev")
        scale = 1 / sum(self._shares[part] / _ALONE[part] for part in parts)
        logits = np.stack([scale * self._dev[part] for part in parts], 2)
        given = rows.labels, task.row_weights(rows), np.ones(len(parts)), PULL
        found = fit_mix(task.objective, logits, *given, "mix_bias" in self.kept.weights)
        return dict(zip(parts, (scale * found.weights).tolist(), strict=True)), found.bias

    def model(self, kept: KeptModel, mix: tuple[dict[str, float], np.ndarray | None]) -> KeptModel:
        """`kept` or `before` with only those parts, and the thresholds that suit them."""
        factors, bias = mix
        if factors.keys() == self._shares.keys():
            return replace(kept, origin=kept.origin | {"parts": list(factors)})
        task, rows = self._task, self._records.rows(self._task.name, "dev")
        logits, calibration = self._mixed(self._dev, factors, bias), None
        if SHIFT in kept.weights:
            calibration = fit_calibration(
                task.objective, logits, rows.labels, rows.weights, task.class_weights
            )
        objective = kept.shape.objective.tuned(task.objective.link(logits), rows.labels)
        return only(kept, factors, bias).calibrated(calibration).deciding(objective)

    def _mixed(
        self, logits: Arrays, factors: dict[str, float], bias: np.ndarray | None
    ) -> np.ndarray:
        stacked = np.stack([logits[part] for part in factors], 2)
        return Mix(np.array([*factors.values()]), bias).logits(stacked)

    def choices(self, metric: str, export: Path) -> dict[str, Any]:
        """Each choice's score, on test if there is one, its speed and its size."""
        task, records = self._task, self._records
        split = "test" if task.stored.rows("test") else "dev"
        logits = self._logits(self.kept, split) if split == "test" else self._dev
        truth, dev = records.rows(task.name, split).labels, records.rows(task.name, "dev", 32)
        count = np.searchsorted(np.cumsum((dev.pieces or dev).lengths.sum(1)), TIMED_TOKENS) + 1
        texts, found = records.texts(task.name, "dev", min(int(count), len(dev))), []
        encode = self.kept.token_vectors(stored=False)
        for size in range(len(self._shares)):
            for parts in itertools.combinations(self._shares, size + 1):
                kept = self.model(self.kept, mix := self.mix(parts))
                prob = task.objective.link(self._mixed(logits, *mix))
                score = score_by(kept.shape.objective.score(prob, truth), metric)
                model: Model
                if kept.shape.transformer:
                    # Freezing takes long, and the trained model runs the graph's ops as quickly.
                    model = TrainedModel(kept, encode)
                    bytes = export.stat().st_size - _bytes(self.kept) + _bytes(kept)
                else:
                    model, bytes = FrozenModel(graph := freeze(kept), export), graph.ByteSize()
                cost = {"rows_per_second": _speed(model, texts), "bytes": bytes}
                found.append({"parts": parts, "score": score} | cost)
        scored = {"task": task.name, "split": split, "examples": len(truth), "metric": metric}
        return scored | {"choices": found}


def _bytes(kept: KeptModel) -> int:
    return sum(array.nbytes for array in kept.weights.values())


def _speed(model: Model, texts: Sequence[Texts]) -> float:
    model.predict_proba(texts[:1])
    began, rounds = time.perf_counter(), 0
    while (seconds := time.perf_counter() - began) < 0.1 or not rounds:
        model.predict_proba(texts)
        rounds += 1
    return rounds * len(texts) / seconds
