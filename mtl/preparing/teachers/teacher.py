"""What every teacher offers, and how its labels are matched with a task's."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from mtl.core.task import Texts
from mtl.data.records.draft import Draft
from mtl.errors import InputError, some


class Teacher(ABC):
    """Making one is quick, and refuses all that can be refused."""

    tasks: list[str]  # those that it teaches

    def study(self) -> None:  # noqa: B027
        """The long work, for a teacher that has any. The draft now has its vocabulary."""

    @abstractmethod
    def answer(self, task: str, texts: Sequence[Texts]) -> np.ndarray:
        """[rows, classes] in the order of the task's labels, and zeros where it has no answer."""


def possible_pupils(draft: Draft) -> list[str]:
    """Of a teacher that knows no task by name."""
    return [draft.config.target] if draft.config.target else list(draft.tasks)


def other_labels(draft: Draft, task: str, labels: Sequence[str]) -> InputError:
    return InputError(
        f"{draft.config.teacher}: the teacher has the labels {some(labels, 10)}, and the task "
        f"{task!r} has {some(draft.tasks[task].labels, 10)}. Give a teacher with the same labels."
    )
