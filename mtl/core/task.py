"""What a task is: its input, its labels and its objective."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mtl.core.labels import LabelMap
from mtl.core.objectives.objective import Answer, Objective

INPUTS = ("text", "text_b")  # a row's texts, in configs, records and exports
FEATURES = "features"  # likewise, the cells of its features
FAMILIARITY = "familiarity"  # the tensor, and the key of an answer
Texts = tuple[str, ...]  # one row: a text, or the two of a pair
Cells = tuple[str, ...]  # all that a model reads of one row: its texts, and then its features


def output_name(task: str, output: str | None) -> str:
    """Return the name by which a run knows an output. That of a task's `label` is the task's."""
    return task if output is None else f"{task}.{output}"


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
    """What a task reads, and what it answers. Each output of a table has one of its own."""

    name: str
    input: Input
    labels: list[str]
    objective: Objective

    @property
    def classes(self) -> int:
        """The number of its logits."""
        return self.objective.classes(self.labels)

    def presence(self, targets: np.ndarray) -> np.ndarray:
        """Return [rows, classes] of 1 for present, 0 for absent, and -1 in an unlabeled row."""
        present = self.objective.as_probabilities(targets, len(self.labels)).astype(np.int8)
        return np.where(self.objective.is_known(targets)[:, None], present, np.int8(-1))

    def borrow(self, other: "TaskSpec", targets: np.ndarray, to_other: LabelMap) -> np.ndarray:
        """Return another task's targets as this one's, as far as their common labels tell."""
        return self.objective.from_presence(to_other.fetch(other.presence(targets), -1))


def example(
    objective: Objective, labels: list[str], texts: list[str], target: np.ndarray, answer: Answer
) -> dict[str, Any]:
    """Describe one row with its label and the `answer` for it alone, for people to read."""
    label, predicted = objective.names(np.stack([target, answer.decided[0]]), labels)
    sure = float(objective.confidence(answer.prob, target[None])[0])
    return {"texts": texts, "label": label, "predicted": predicted, "prob": sure}
