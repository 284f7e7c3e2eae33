"""One of a model's answers: its objective, its parts, and the mix that adds them up."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from mtl.backend import tf
from mtl.core.module import Module, Weights
from mtl.core.objectives.kinds import stored_objective
from mtl.core.objectives.objective import Objective
from mtl.core.outline import ArrayCollector, StoredOutput
from mtl.model.calibration import Calibration
from mtl.model.rowless import Rowless
from mtl.network.batch import Batch
from mtl.parts.kinds import PARTS
from mtl.parts.part import Part


@dataclass(frozen=True, kw_only=True)
class Mix(Module):
    """Its weights are a number under each part's `kind`, and a `bias` for each class."""

    kind = "mix"

    @classmethod
    def of(cls, shares: Mapping[str, float], bias: np.ndarray) -> Self:
        """Return the mix that gives each part, by its kind, this weight."""
        weights = {kind: np.array(share, np.float32) for kind, share in shares.items()}
        return cls(weights=weights | {"bias": bias.astype(np.float32)})


class Terms(NamedTuple):
    """All that an output's logits are computed from."""

    parts: tuple[Part, ...]
    mix: Mix
    calibration: Calibration | None
    rowless: Rowless | None
    objective: Objective | None  # only with `rowless`

    def logits(self, batch: Batch) -> tf.Tensor:
        """Return [rows, classes]: the weighted sum of the parts' logits, calibrated."""
        total = self.mix.weights["bias"]
        for part in self.parts:
            total = part.logits(batch) * self.mix.weights[part.kind] + total
        if self.calibration is not None:
            total = self.calibration.graph_apply(total)
        if self.rowless is None or self.objective is None:
            return total
        mask = self.rowless.weights["labels"] > 0
        return self.objective.graph_with_rowless(total, self.rowless.logits(batch), mask)


@dataclass(frozen=True, kw_only=True)
class Output:
    """What a model says about one column of labels."""

    name: str | None = None  # as under a table's `outputs`
    hidden: bool = False  # whether it only helps to decode others
    metric: str | None = None  # the one that it was judged by
    columns: dict[str, Any] | None = None  # of a table's output: the training file's, with its own
    labels: list[str]
    objective: Objective  # with its thresholds
    parts: tuple[Part, ...]  # in the order of PARTS. Those of one kind read different fields.
    mix: Mix
    calibration: Calibration | None = None
    rowless: Rowless | None = None

    @property
    def terms(self) -> Terms:
        """Its modules. Outputs with equal terms share a traced graph, whatever their labels."""
        objective = None if self.rowless is None else self.objective
        return Terms(self.parts, self.mix, self.calibration, self.rowless, objective)

    @property
    def shares(self) -> dict[str, float]:
        """Each part's weight in the mix, by its kind."""
        return {part.kind: float(self.mix.weights[part.kind]) for part in self.parts}

    @property
    def bias(self) -> np.ndarray:
        """What the mix adds to each class's logit."""
        return self.mix.weights["bias"]

    def part(self, kind: type[Part]) -> Any:
        """Return its part of this type that reads the whole text, or None."""
        return next((part for part in self.parts if isinstance(part, kind)), None)

    def named(self, kinds: Collection[str]) -> list[str]:
        """Return the kinds of its parts that are among these, or that cannot be left out."""
        kept = [part.kind for part in self.parts if part.kind in kinds or not part.is_optional]
        return list(dict.fromkeys(kept))

    def remixed(self, shares: Mapping[str, float], bias: np.ndarray | None = None) -> Self:
        """Return an output of only these parts, with these weights, and nothing after their sum."""
        parts = tuple(part for part in self.parts if part.kind in shares)
        mix = Mix.of(shares, np.zeros_like(self.bias) if bias is None else bias)
        return replace(self, parts=parts, mix=mix, calibration=None, rowless=None)

    def map_modules(self, change: Callable[[Any], Any]) -> Self:
        """Return a copy in which `change` has replaced each module."""
        return replace(
            self,
            parts=tuple(map(change, self.parts)),
            mix=change(self.mix),
            calibration=None if self.calibration is None else change(self.calibration),
            rowless=None if self.rowless is None else change(self.rowless),
        )

    def store(self, collector: ArrayCollector, scope: str) -> StoredOutput:
        """Describe it, and give the collector its arrays under names that begin with `scope`."""

        def add(module: Module, field: int | None = None) -> Any:
            name = module.kind if field is None else f"{module.kind}_{field}"
            return collector.add(module, f"{scope}{name}/")

        return StoredOutput(
            labels=self.labels,
            name=self.name,
            hidden=self.hidden,
            metric=self.metric,
            columns=self.columns,
            **stored_objective(self.objective),
            parts=[add(part, part.field) for part in self.parts],
            mix=add(self.mix),
            calibration=None if self.calibration is None else add(self.calibration),
            rowless=None if self.rowless is None else add(self.rowless),
        )

    @classmethod
    def restore(cls, stored: StoredOutput, arrays: Weights) -> Self:
        """Return the output that `store` described, with its weights out of `arrays`."""
        calibration = stored.calibration
        return cls(
            labels=stored.labels,
            name=stored.name,
            hidden=stored.hidden,
            metric=stored.metric,
            columns=stored.columns,
            objective=stored.objective,
            parts=tuple(part.module(PARTS, arrays) for part in stored.parts),
            mix=stored.mix.module([Mix], arrays),
            calibration=None if calibration is None else calibration.module([Calibration], arrays),
            rowless=None if stored.rowless is None else stored.rowless.module([Rowless], arrays),
        )
