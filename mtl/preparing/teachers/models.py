"""An export or a run as a teacher. It reads raw text, so its vocabulary does not matter."""

from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mtl.console import OnStep
from mtl.core.labels import LabelMap
from mtl.core.objectives.kinds import answer_alike
from mtl.core.task import Cells, output_name
from mtl.data.records.draft import Draft, WordedDraft
from mtl.data.records.manifest import TaskRecords
from mtl.data.tasks import DEV, TEST, Corpus
from mtl.errors import InputError, some
from mtl.model.kept import KeptModel
from mtl.model.trained import TrainedModel
from mtl.preparing.teachers.teacher import Teacher, other_labels, possible_pupils
from mtl.runs.folder import RunFolder
from mtl.runtime.load import load
from mtl.runtime.model import Model, ModelOutput
from mtl.text.rows import Rows
from mtl.warm_start.earlier_run import EarlierRun

_INPUTS = {False: "single texts", True: "pairs"}


class _Source(NamedTuple):
    """One output of a model."""

    model: Model
    number: int

    @property
    def output(self) -> ModelOutput:
        return self.model.outputs[self.number]

    def fits(self, pupil: TaskRecords) -> bool:
        same_labels = LabelMap.by_name(pupil.labels, self.output.labels).is_one_to_one
        same_column = None in (pupil.name, self.output.name) or pupil.name == self.output.name
        return self.model.pair == pupil.pair and same_labels and same_column


class ModelTeacher(Teacher):
    """A model teaches the outputs of its names. Where no name is common, labels decide."""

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
        named = {
            output_name(model.task, output.name): _Source(model, number)
            for model in models
            for number, output in enumerate(model.outputs)
        }
        self._sources = {name: source for name, source in named.items() if name in draft.outputs}
        if not self._sources:
            pupils = possible_pupils(draft, target)
            offered = [source for source in named.values() if source.model is models[0]]
            fitting = {
                x: source for x in pupils for source in offered if source.fits(draft.info(x))
            }
            self._sources = fitting or dict.fromkeys(pupils, offered[0])
        for name, source in self._sources.items():
            _check(path, source, draft, name)
        self.outputs = list(self._sources)
        self._answers = lru_cache(4)(lambda model, rows: model.answers(rows))  # outputs share them

    def study(self, rows: WordedDraft) -> None:
        """A transformer encodes all its texts at once, and can so tell how long that will take."""
        pairs = ((self._draft.task_of(name), x.model) for name, x in self._sources.items())
        for task, model in dict.fromkeys(pairs):
            if isinstance(model, TrainedModel):
                model.feeder.fill(partial(self._shards, task, model), self._on_step)

    def _shards(self, task: str, model: TrainedModel) -> Iterator[Rows]:
        for shard in self._draft.shards.values():
            if shard.task == task:
                cells = self._draft.shard_cells(task, shard.name)
                yield model.rows(model.cells_of(cells, self._draft.tasks[task].feature_names))

    def answer(self, output: str, rows: Sequence[Cells]) -> np.ndarray:
        source, info = self._sources[output], self._draft.info(output)
        cells = tuple(source.model.cells_of(rows, info.feature_names))
        prob = self._answers(source.model, cells)[source.number].prob
        if not info.labels:
            return prob.copy()
        return LabelMap.by_name(info.labels, source.output.labels).fetch(prob)


def _check(path: Path, source: _Source, draft: Draft, task: str) -> None:
    info, objective = draft.info(task), source.output.objective
    if source.model.pair != info.pair:
        raise InputError(
            f"{path}: the task {task!r} has {_INPUTS[info.pair]}, and the teacher takes "
            f"{_INPUTS[source.model.pair]}. Give another teacher."
        )
    if not answer_alike(objective, info.objective):
        raise InputError(
            f"{path}: the task {task!r} has {info.objective.wording.answers}, and "
            f"the teacher gives {objective.wording.answers}. Give another teacher."
        )
    if not source.fits(info):
        raise other_labels(path, source.output.labels, draft, task)
    lacking = [name for name in source.model.features if name not in info.feature_names]
    if lacking:
        raise InputError(
            f"{path}: the teacher reads the features {some(lacking)}. Add them to the `features` "
            f"of {draft.task_of(task)!r}."
        )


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
