"""An export or a run as a teacher. It reads raw text, so its vocabulary does not matter."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mtl.corpora.corpus import DEV, TEST
from mtl.corpora.splits import among
from mtl.errors import InputError, some
from mtl.inference.kept import TrainedModel
from mtl.inference.load import load
from mtl.inference.model import Model, Texts
from mtl.model.kept import KeptModel
from mtl.records.build import Draft
from mtl.runs.earlier import EarlierRun
from mtl.runs.folder import RunFolder
from mtl.teaching.teacher import Teacher, columns_for, other_labels, possible_pupils


class ModelTeacher(Teacher):
    """A model teaches the task of its name. Where no name is common, labels decide."""

    def __init__(self, path: Path, draft: Draft) -> None:
        self._pupils: dict[str, tuple[Model, list[int]]] = {}
        models = _of_run(path, draft) if RunFolder(path).is_run() else [load(path)]
        lessons = [(model.task, model) for model in models if model.task in draft.tasks]
        if not lessons:
            lessons = [(task, models[0]) for task in possible_pupils(draft)]
            fitting = [(t, m) for t, m in lessons if _fits(m, draft, t)]
            lessons = fitting or lessons
        for task, model in lessons:
            if model.pair != draft.tasks[task].pair:
                kinds = ["single texts", "pairs"][:: 1 if model.pair else -1]
                raise InputError(
                    f"{path}: the task {task!r} has {kinds[0]}, and the teacher takes {kinds[1]}. "
                    "Give another teacher."
                )
            if (columns := columns_for(draft.tasks[task], model.labels)) is None:
                raise other_labels(draft, task, model.labels)
            self._pupils[task] = model, columns
        self.tasks = list(self._pupils)

    def answer(self, task: str, texts: Sequence[Texts]) -> np.ndarray:
        model, columns = self._pupils[task]
        return model.predict_proba(texts)[:, columns]


def _fits(model: Model, draft: Draft, task: str) -> bool:
    info = draft.tasks[task]
    return model.pair == info.pair and columns_for(info, model.labels) is not None


def _of_run(path: Path, draft: Draft) -> list[Model]:
    run = EarlierRun(str(path))
    names = [task for task in run.tasks if task in draft.tasks]
    if not names and (main := run.folder.main_task()):
        names = [main]
    if not names:
        raise InputError(
            f"{path}: the teacher's tasks are {some(run.tasks, 10)}, and none of them is a task "
            f"here. Give one of its exports, such as {run.folder.export(run.tasks[0])}."
        )
    held_out = draft.corpus.hashes(DEV, TEST)
    hashes = np.concatenate(
        [t.hashes[np.isin(t.split, (DEV, TEST))] for t in draft.corpus.tasks.values()]
    )
    if known := len(np.unique(hashes[among(hashes, run.seen().trained), 0])):
        draft.warnings.append(
            f"{path}: the teacher was trained on {known:,} of the {len(held_out):,} dev and test "
            "texts, so its scores will be too high. Give both runs the same dev and test rows."
        )
    return [TrainedModel(KeptModel.load(run.kept(t))) for t in names]
