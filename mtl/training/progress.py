"""Everything about a run's position that is not a tensor. Checkpoints store it as JSON."""

from typing import Any

from mtl.core.scores import Scores
from mtl.core.stored import Stored, key


class Evaluation(Stored):
    step: int = key("step")
    phase: str = key("phase")
    scores: dict[str, Scores] = key("scores", {})  # of each task's network, on dev
    averaged: list[int] = key("averaged", [])  # the steps whose weights were averaged

    @property
    def file(self) -> str:
        """The name of its weights among the checkpoints."""
        ending = "-averaged" if self.averaged else ""
        return f"weights-{self.step:09d}{ending}.npz"


class Progress(Stored):
    step: int = key("step", 0)
    seconds: float = key("seconds", 0.0)
    history_bytes: int = key("history_bytes", 0)
    evaluations: list[Evaluation] = key("evaluations", [])
    stops: dict[str, str] = key("stops", {})  # why each phase ended
    # The rest belongs to the current phase.
    phase: int = key("phase", 0)
    phase_name: str = key("phase_name", "")
    phase_step: int = key("phase_step", 0)
    phase_began: float = key("phase_began", 0.0)  # in `seconds`
    task_steps: dict[str, int] = key("task_steps", {})
    draws: dict[str, int] = key("draws", {})  # batches taken, by stage
    schedule: dict[str, Any] = key("schedule", {})
    window: dict[str, dict[str, float]] = key("window", {})  # sums since the last log entry

    def next_phase(self) -> "Progress":
        carried = ("step", "seconds", "history_bytes", "evaluations", "stops")
        values = {name: getattr(self, name) for name in carried}
        return Progress(**values, phase=self.phase + 1, phase_began=self.seconds)

    def scored(self) -> list[Evaluation]:
        """The current phase's evaluations of weights as they were trained."""
        return [e for e in self.evaluations if e.phase == self.phase_name and not e.averaged]
