"""An export or a run as a teacher. It reads raw text, so its vocabulary does not matter."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from mtl.console import OnStep
from mtl.core.labels import LabelMap
from mtl.core.objectives.kinds import objective_of
from mtl.core.task import Texts
from mtl.data.records.draft import Draft, WordedDraft
from mtl.data.records.manifest import TaskRecords
from mtl.data.tasks import DEV, TEST, Corpus
from mtl.errors import InputError, some
from mtl.model.kept import KeptModel
from mtl.model.trained import TrainedModel
from mtl.preparing.teachers.teacher import Teacher, other_labels, possible_pupils
from mtl.runs.folder import RunFolder
from mtl.runtime.load import load
from mtl.runtime.model import Model
from mtl.text.rows import Rows
from mtl.warm_start.earlier_run import EarlierRun

_INPUTS = {False: "single texts", True: "pairs"}


class ModelTeacher(Teacher):
    """A model teaches the task of its name. Where no name is common, labels decide."""

    def __init__(
        self, path: Path, draft: Draft, target: str | None, on_step: OnStep | None
    ) -> None:
        self._draft = draft
        self._on_step = on_step
        if RunFolder(path).is_run():
            run = EarlierRun(str(path))
            models = _of_run(run, list(draft.tasks))
            self.warnings = _on_seen_rows(run.folder, draft.corpus)
        else:
            models = [load(path)]
            self.warnings = _on_a_refit(path, models[0])
        self._models = {model.task: model for model in models if model.task in draft.tasks}
        if not self._models:
            pupils = possible_pupils(draft, target)
            fitting = [task for task in pupils if _fits(models[0], draft.tasks[task])]
            self._models = dict.fromkeys(fitting or pupils, models[0])
        for task, model in self._models.items():
            _check(path, model, draft, task)
        self.tasks = list(self._models)

    def study(self, rows: WordedDraft) -> None:
        """A transformer encodes all its texts at once, and can so tell how long that will take."""
        for task, model in self._models.items():
            if isinstance(model, TrainedModel):
                model.feeder.fill(partial(self._shards, task, model), self._on_step)

    def _shards(self, task: str, model: TrainedModel) -> Iterator[Rows]:
        for shard in self._draft.shards.values():
            if shard.task == task:
                yield model.rows(self._draft.shard_texts(task, shard.name))

    def answer(self, task: str, texts: Sequence[Texts]) -> np.ndarray:
        model = self._models[task]
        label_map = LabelMap.by_name(self._draft.tasks[task].labels, model.labels)
        return label_map.fetch(model.predict_proba(texts))


def _fits(model: Model, task: TaskRecords) -> bool:
    return model.pair == task.pair and LabelMap.by_name(task.labels, model.labels).is_one_to_one


def _check(path: Path, model: Model, draft: Draft, task: str) -> None:
    info = draft.tasks[task]
    if model.pair != info.pair:
        raise InputError(
            f"{path}: the task {task!r} has {_INPUTS[info.pair]}, and the teacher takes "
            f"{_INPUTS[model.pair]}. Give another teacher."
        )
    if model.objective.name != info.objective:
        raise InputError(
            f"{path}: the task {task!r} has {objective_of(info.objective).wording.answers}, and "
            f"the teacher gives {model.objective.wording.answers}. Give another teacher."
        )
    if not _fits(model, info):
        raise other_labels(path, model.labels, draft, task)


def _of_run(run: EarlierRun, tasks: list[str]) -> list[Model]:
    """Return the run's models of these tasks, or else its main task's, as before any refit."""
    folder = run.folder
    names = [task for task in run.tasks if task in tasks]
    if not names:
        main = folder.main_task()
        if main is None:
            raise InputError(
                f"{folder.path}: the teacher's tasks are {some(run.tasks, 10)}, and none of them "
                f"is a task here. Give one of its exports, such as {folder.export(run.tasks[0])}."
            )
        names = [main]
    first = KeptModel.load(folder.before_refit(names[0]))
    kept = [first, *(KeptModel.load(folder.before_refit(name), like=first) for name in names[1:])]
    # The tasks share one copy of a transformer.
    feeders = {model.encoder: model.feeder(stored=True) for model in kept}
    return [TrainedModel(model, feeders[model.encoder]) for model in kept]


def _on_seen_rows(run: RunFolder, corpus: Corpus) -> list[str]:
    seen = run.seen()
    rows = corpus.sketches(DEV, TEST)
    known = len(np.unique(rows.hashes[seen.match(rows).among(seen.trained), 0]))
    if not known:
        return []
    held_out = len(corpus.hashes(DEV, TEST))
    return [
        f"{run.path}: the teacher was trained on {known:,} of the {held_out:,} dev and test "
        "texts, so its scores will be too high. Give both runs the same dev and test rows."
    ]


def _on_a_refit(path: Path, model: Model) -> list[str]:
    if not model.info.origin.refit:
        return []
    return [
        f"{path}: the teacher was trained on its dev rows too. If this run holds out the same "
        "texts, its scores will be too high. To avoid that, give the teacher's run folder."
    ]
