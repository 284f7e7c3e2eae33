"""Everything about a run's position that is not a tensor. Checkpoints store it as JSON."""

from typing import Any

from mtl.core.scores import Scores
from mtl.core.stored import Stored, key


class Evaluation(Stored):
    """The dev scores of the weights at one step."""

    step: int = key("step")
    phase: str = key("phase")
    scores: dict[str, Scores] = key("scores", {})  # of each task's network, on dev
    averaged: list[int] = key("averaged", [])  # the steps whose weights were averaged

    @property
    def file(self) -> str:
        """The name of the file among the checkpoints that holds these weights."""
        ending = "-averaged" if self.averaged else ""
        return f"weights-{self.step:09d}{ending}.npz"


class Progress(Stored):
    """How far a run has come, as a whole and in its current phase."""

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
        """Return the progress at the start of the next phase. The run's own fields carry over."""
        return Progress(
            step=self.step,
            seconds=self.seconds,
            history_bytes=self.history_bytes,
            evaluations=self.evaluations,
            stops=self.stops,
            phase=self.phase + 1,
            phase_began=self.seconds,
        )

    def scored(self) -> list[Evaluation]:
        """Return the current phase's evaluations, without those of averaged weights."""
        return [e for e in self.evaluations if e.phase == self.phase_name and not e.averaged]
