"""What every teacher offers, and how its labels are matched with a task's."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mtl.core.task import Texts
from mtl.data.records.draft import Draft, WordedDraft
from mtl.errors import InputError, some


class Teacher(ABC):
    """A model that labels a draft's rows. Making one is quick, and refuses all that it can."""

    tasks: list[str]  # those that it teaches
    warnings: Sequence[str] = ()

    def study(self, rows: WordedDraft) -> None:  # noqa: B027
        """Do the long work that comes before any answer, if there is some."""

    @abstractmethod
    def answer(self, task: str, texts: Sequence[Texts]) -> np.ndarray:
        """Return [rows, classes] in the order of the task's labels, and zeros for no answer."""


def possible_pupils(draft: Draft, target: str | None) -> list[str]:
    """Return the tasks that a teacher may be meant for, if it knows none by name."""
    return [target] if target else list(draft.tasks)


def other_labels(teacher: Path, labels: Sequence[str], draft: Draft, task: str) -> InputError:
    """Return the error for a teacher whose labels are not the task's."""
    return InputError(
        f"{teacher}: the teacher has the labels {some(labels, 10)}, and the task {task!r} has "
        f"{some(draft.tasks[task].labels, 10)}. Give a teacher with the same labels."
    )
