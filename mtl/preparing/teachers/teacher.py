"""What every teacher offers, and how its labels are matched with a task's."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mtl.core.task import Cells
from mtl.data.records.draft import Draft, WordedDraft
from mtl.errors import InputError, some


class Teacher(ABC):
    """A model that labels a draft's rows. Making one is quick, and refuses all that it can."""

    outputs: list[str]  # those that it teaches, as `output_name` has them
    warnings: Sequence[str] = ()

    def study(self, rows: WordedDraft) -> None:  # noqa: B027
        """Do the long work that comes before any answer, if there is some."""

    @abstractmethod
    def answer(self, output: str, rows: Sequence[Cells]) -> np.ndarray:
        """Return the output's `prob` for these rows, with zeros for no answer."""


def possible_pupils(draft: Draft, target: str | None) -> list[str]:
    """Return the outputs that a teacher may be meant for: the target's, or else all."""
    asked = [name for name, output in draft.outputs.items() if not output.members]
    return [name for name in asked if target in (None, draft.task_of(name))]


def other_labels(teacher: Path, labels: Sequence[str], draft: Draft, task: str) -> InputError:
    """Return the error for a teacher whose labels are not the task's."""
    return InputError(
        f"{teacher}: the teacher has the labels {some(labels, 10)}, and the task {task!r} has "
        f"{some(draft.info(task).labels, 10)}. Give a teacher with the same labels."
    )
