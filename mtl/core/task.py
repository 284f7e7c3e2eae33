"""What a task is: its input, its labels and its objective."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mtl.core.labels import LabelMap
from mtl.core.objectives.objective import Objective

INPUTS = ("text", "text_b")  # a row's texts, in configs, records and exports
Texts = tuple[str, ...]  # one row: a text, or the two of a pair


@dataclass(frozen=True)
class Input:
    """What a row holds: a text, or a pair of texts."""

    pair: bool = False
    symmetric: bool = False  # whether swapping a pair's texts changes nothing

    @property
    def names(self) -> tuple[str, ...]:
        """The names of a row's texts."""
        return INPUTS[: self.sides]

    @property
    def sides(self) -> int:
        """The number of texts in a row."""
        return 2 if self.pair else 1

    @property
    def kind(self) -> str:
        """The word for this input in a config."""
        return "pairs" if self.pair else "texts"


@dataclass(frozen=True, kw_only=True)
class TaskSpec:
    """What a task reads, and what it answers."""

    name: str
    input: Input
    labels: list[str]
    objective: Objective

    def presence(self, targets: np.ndarray) -> np.ndarray:
        """Return [rows, classes] of 1 for present, 0 for absent, and -1 in an unlabeled row."""
        present = self.objective.as_probabilities(targets, len(self.labels)).astype(np.int8)
        return np.where(self.objective.is_known(targets)[:, None], present, np.int8(-1))

    def borrow(self, other: "TaskSpec", targets: np.ndarray, to_other: LabelMap) -> np.ndarray:
        """Return another task's targets as this one's, as far as their common labels tell."""
        return self.objective.from_presence(to_other.fetch(other.presence(targets), -1))


def example(
    objective: Objective, labels: list[str], texts: list[str], target: np.ndarray, prob: np.ndarray
) -> dict[str, Any]:
    """Describe one row with its label and its prediction, for people to read."""
    both = np.stack([target, objective.decide(prob[None])[0]])
    label, predicted = objective.names(both, labels)
    sure = float(objective.confidence(prob[None], target[None])[0])
    return {"texts": texts, "label": label, "predicted": predicted, "prob": sure}
