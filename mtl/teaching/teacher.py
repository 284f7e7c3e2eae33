"""What every teacher offers, and how its labels are matched with a task's."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from mtl.corpora.labels import label_key
from mtl.errors import InputError, some
from mtl.inference.model import Texts
from mtl.records.build import Draft
from mtl.records.manifest import TaskRecords
from mtl.records.store import Records


class Teacher(ABC):
    """Making one is quick, and refuses all that can be refused."""

    tasks: list[str]  # those that it teaches

    def study(self, records: Records) -> None:  # noqa: B027
        """The long work, for a teacher that has any."""

    @abstractmethod
    def answer(self, task: str, texts: Sequence[Texts]) -> np.ndarray:
        """[rows, classes] in the order of the task's labels, and zeros where it has no answer."""


def columns_for(task: TaskRecords, labels: Sequence[str]) -> list[int] | None:
    """Where each of the task's labels stands among a teacher's, if they are the same labels."""
    keys, wanted = list(map(label_key, labels)), list(map(label_key, task.labels))
    return [keys.index(key) for key in wanted] if sorted(keys) == sorted(wanted) else None


def possible_pupils(draft: Draft) -> list[str]:
    """Of a teacher that knows no task by name."""
    return [draft.config.target] if draft.config.target else list(draft.tasks)


def other_labels(draft: Draft, task: str, labels: Sequence[str]) -> InputError:
    return InputError(
        f"{draft.config.teacher}: the teacher has the labels {some(labels, 10)}, and the task "
        f"{task!r} has {some(draft.tasks[task].labels, 10)}. Give a teacher with the same labels."
    )
