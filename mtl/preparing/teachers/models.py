"""An export or a run as a teacher. It reads raw text, so its vocabulary does not matter."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from mtl.console import OnStep
from mtl.core.labels import LabelMap
from mtl.core.task import Texts
from mtl.data.records.draft import Draft
from mtl.data.tasks import DEV, TEST
from mtl.errors import InputError, some
from mtl.model.kept import KeptModel, TrainedModel
from mtl.preparing.teachers.teacher import Teacher, other_labels, possible_pupils
from mtl.runs.folder import RunFolder
from mtl.runtime.load import load
from mtl.runtime.model import Model
from mtl.text.rows import Rows
from mtl.warm_start.earlier_run import EarlierRun


class ModelTeacher(Teacher):
    """A model teaches the task of its name. Where no name is common, labels decide."""

    def __init__(self, path: Path, draft: Draft, on_step: OnStep | None) -> None:
        self._draft, self._on_step = draft, on_step
        self._pupils: dict[str, tuple[Model, LabelMap]] = {}
        models = _of_run(path, draft) if RunFolder(path).is_run() else _of_export(path, draft)
        pairings = [(model.task, model) for model in models if model.task in draft.tasks]
        if not pairings:
            pairings = [(task, models[0]) for task in possible_pupils(draft)]
            fitting = [(t, m) for t, m in pairings if _fits(m, draft, t)]
            pairings = fitting or pairings
        for task, model in pairings:
            if model.pair != draft.tasks[task].pair:
                kinds = ["single texts", "pairs"][:: 1 if model.pair else -1]
                raise InputError(
                    f"{path}: the task {task!r} has {kinds[0]}, and the teacher takes {kinds[1]}. "
                    "Give another teacher."
                )
            if model.info.objective != draft.tasks[task].objective:
                kinds = ["one label", "several labels"][:: 1 if model.info.objective else -1]
                raise InputError(
                    f"{path}: the task {task!r} has {kinds[0]} a row, and the teacher gives "
                    f"{kinds[1]}. Give another teacher."
                )
            if not _fits(model, draft, task):
                raise other_labels(draft, task, model.labels)
            self._pupils[task] = model, LabelMap.by_name(draft.tasks[task].labels, model.labels)
        self.tasks = list(self._pupils)

    def study(self) -> None:
        """A transformer encodes all its texts at once, and can so tell how long that will take."""
        for task, (model, _) in self._pupils.items():
            if isinstance(model, TrainedModel) and model.token_vectors:
                model.token_vectors.fill(partial(self._shards, task, model), self._on_step)

    def _shards(self, task: str, model: TrainedModel) -> Iterator[Rows]:
        names = (name for split in self._draft.tasks[task].shards.values() for name in split)
        return (model.rows(self._draft.shard_texts(task, name)) for name in names)

    def answer(self, task: str, texts: Sequence[Texts]) -> np.ndarray:
        model, label_map = self._pupils[task]
        return label_map.fetch(model.predict_proba(texts))


def _fits(model: Model, draft: Draft, task: str) -> bool:
    info = draft.tasks[task]
    return model.pair == info.pair and LabelMap.by_name(info.labels, model.labels).is_one_to_one


def _of_export(path: Path, draft: Draft) -> list[Model]:
    if (model := load(path)).info.origin.get("refit"):
        draft.warnings.append(
            f"{path}: the teacher was trained on its dev rows too. If this run holds out the same "
            "texts, its scores will be too high. To avoid that, give the teacher's run folder."
        )
    return [model]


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
    seen, rows = run.folder.seen(), draft.corpus.sketches(DEV, TEST)
    if known := len(np.unique(rows.hashes[seen.match(rows).among(seen.trained), 0])):
        draft.warnings.append(
            f"{path}: the teacher was trained on {known:,} of the {len(held_out):,} dev and test "
            "texts, so its scores will be too high. Give both runs the same dev and test rows."
        )
    first = KeptModel.load(run.folder.before_refit(names[0]))
    kept = [first, *(KeptModel.load(run.folder.before_refit(t), like=first) for t in names[1:])]
    # The tasks share one copy of a transformer.
    vectors = {model.shape.backbone: model.token_vectors(stored=True) for model in kept}
    return [TrainedModel(model, vectors[model.shape.backbone]) for model in kept]
