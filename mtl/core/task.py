"""What a task is: its input, its labels and its objective."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mtl.core.objective import Objective

INPUTS = ("text", "text_b")  # a row's texts, in configs, records and exports
Texts = tuple[str, ...]  # one row: a text, or the two of a pair


@dataclass(frozen=True)
class Input:
    pair: bool = False
    symmetric: bool = False  # whether swapping a pair's texts changes nothing

    @property
    def names(self) -> tuple[str, ...]:
        return INPUTS[: self.sides]

    @property
    def sides(self) -> int:
        return 1 + self.pair

    @property
    def kind(self) -> str:
        """As the config spells it."""
        return "pairs" if self.pair else "texts"


@dataclass(frozen=True, kw_only=True)
class TaskSpec:
    name: str
    input: Input
    labels: list[str]
    objective: Objective

    def example(self, texts: list[str], target: np.ndarray, prob: np.ndarray) -> dict[str, Any]:
        """One row with its prediction, for people to read."""
        both = np.stack([target, self.objective.decide(prob[None])[0]])
        label, predicted = self.objective.names(both, self.labels)
        return {"texts": texts, "label": label, "predicted": predicted, "prob": float(prob.max())}
