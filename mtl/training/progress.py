"""Everything about a run's position that is not a tensor. Checkpoints store it as JSON."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from mtl.evaluation import Scores

OnStep = Callable[[str, int, int], None]  # the phase, its steps so far, and its most


@dataclass
class Evaluation:
    step: int
    phase: str
    scores: dict[str, Scores]  # of each task's network, on dev
    averaged: list[int] = field(default_factory=list)  # the steps whose weights were averaged

    @property
    def file(self) -> str:
        """The name of its weights among the checkpoints."""
        return f"weights-{self.step:09d}{'-averaged' * bool(self.averaged)}.npz"


@dataclass
class Progress:
    step: int = 0
    seconds: float = 0.0
    history_bytes: int = 0
    evaluations: list[Evaluation] = field(default_factory=list)
    # The rest belongs to the current phase.
    phase: int = 0
    phase_name: str = ""
    phase_step: int = 0
    phase_began: float = 0.0  # in `seconds`
    task_steps: dict[str, int] = field(default_factory=dict)
    draws: dict[str, int] = field(default_factory=dict)  # batches taken, by lesson
    schedule: dict[str, Any] = field(default_factory=dict)
    window: dict[str, dict[str, float]] = field(default_factory=dict)  # sums since the last entry

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Progress":
        evaluations = [Evaluation(**fields) for fields in stored["evaluations"]]
        return replace(cls(**stored), evaluations=evaluations)

    def next_phase(self) -> "Progress":
        carried = self.step, self.seconds, self.history_bytes, self.evaluations
        return Progress(*carried, phase=self.phase + 1, phase_began=self.seconds)

    def scored(self, phase: str) -> list[Evaluation]:
        """The phase's evaluations of weights as they were trained."""
        return [e for e in self.evaluations if e.phase == phase and not e.averaged]
