"""`mtl evaluate`: a run's stored scores, or a model's on new data."""

import logging
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mtl.config.task import Reading
from mtl.core.objectives.objective import Answer
from mtl.core.reports import Marked, task_report
from mtl.data.copies import find_copies, groups_of
from mtl.data.seen import NOTHING_SEEN
from mtl.data.sketches import Sketcher, Sketches
from mtl.data.spellings import Meaning
from mtl.data.truth import Expected, Truth
from mtl.errors import InputError, some
from mtl.model.opening import group_column, run_of
from mtl.runs.folder import RunFolder
from mtl.runs.state import Metrics
from mtl.runtime.load import load
from mtl.runtime.model import Model, ModelOutput, Response, batches

log = logging.getLogger(__name__)


def evaluate(
    path: Path,
    task: str | None,
    data: Path | None,
    reading: Reading,
    best: str | None = None,
    precision: float | None = None,
) -> dict[str, Any]:
    """Return what `mtl evaluate --json` prints for a run or an export, on its rows or `data`."""
    run = RunFolder(path)
    if not path.is_dir() or (data is not None and not run.is_run()):
        if data is None or best is not None:
            raise InputError(
                f"{path} is not a run folder. To score an export, give --data FILE (and no --best)."
            )
        model = load(path)
        if task not in (None, model.task):
            raise InputError(
                f"{path} is the model of {model.task!r}, not {task!r}. Leave --task out."
            )
        return score_file(model, run_of(path, model), data, reading, precision)

    state = run.finished_state()
    tasks = state.tasks if task is None and data is None else [run.task(task)]
    if data is None and best is None and precision is None:
        stored = Metrics.read(run.metrics)
        return stored.to_json() | {"tasks": {name: stored.tasks[name] for name in tasks}}
    carried = [name for name in tasks if name in state.carried]
    if data is None and carried:
        raise InputError(
            f"{path} took {some(carried)} from an earlier run, without their rows. Give --data, "
            "or choose another --task."
        )

    from mtl.data.records.store import Records
    from mtl.model.held_out import HeldOut
    from mtl.model.kept import KeptModel
    from mtl.model.trained import TrainedModel

    if data is not None:
        kept = KeptModel.load(run.kept(tasks[0], best))
        return score_file(TrainedModel(kept), run, data, reading, precision)
    records = Records(run.records)
    scores = {t: HeldOut.of(run, records, t, best).scores(records, precision) for t in tasks}
    return Metrics(tasks=scores, optimistic=["dev"]).to_json()


def time_parts(path: Path) -> dict[str, Any]:
    """Return a run's stored results, with the speed of each choice in its table of parts."""
    run = RunFolder(path)
    run.finished_state()
    stored = Metrics.read(run.metrics)
    if stored.parts is None:
        raise InputError(
            f"{path} has no table of parts. Only a run on a backbone has one, with a target or "
            "only one task, and with dev rows. Leave --time-parts out."
        )

    from mtl.workflows.parts import with_speeds

    return stored.to_json() | {"parts": with_speeds(run, stored.parts)}


class _Answered(NamedTuple):
    """The usable rows of a labelled file, with a model's answers."""

    name: Path | str  # the file's, in messages
    outputs: list[Marked]
    groups: np.ndarray
    sketches: Sketches  # of all the file's rows
    used: np.ndarray  # a mask over those


def score_file(
    model: Model, run: RunFolder | None, file: Path, reading: Reading, precision: float | None
) -> dict[str, Any]:
    """Return the model's scores on a file, as `data`.

    If its run trained on some of the rows, the scores of the others are given as `unseen`.
    """
    rows = _answer_file(model, file, reading, group_column(model, run))

    def report(at: np.ndarray | slice) -> dict[str, Any]:
        return task_report(
            [output.where(at) for output in rows.outputs], rows.groups[at], precision
        )

    splits = {"data": report(slice(None))}
    seen = run.seen() if run else NOTHING_SEEN
    if run is None or not len(seen.trained):
        if run is not None:
            message = "%s has lost its records, so rows that it trained on go unnoticed."
            log.warning(message, run.path)
        return Metrics(tasks={model.task: splits}).to_json()
    matches = seen.match(rows.sketches)
    trained = matches.among(run.trained_on(model.task))[rows.used]
    only_tuned = matches.among(seen.tuned)[rows.used] & ~trained
    splits["data"]["trained_on"] = int(trained.sum())
    optimistic = None
    if trained.any():
        log.warning(
            "%s: the model was trained on %s of these %s rows, or on near copies of them, so their "
            "score is too high. %s",
            rows.name,
            f"{trained.sum():,}",
            f"{len(trained):,}",
            "Give other rows." if trained.all() else "`unseen` is the score without them.",
        )
        if not trained.all():
            splits["unseen"] = report(~trained)
        # Dev rows flatter the score of the others too.
        optimistic = list(splits) if only_tuned.any() else ["data"]
    if only_tuned.any():
        log.warning(
            "%s: %d rows were dev rows, which chose the model.", rows.name, only_tuned.sum()
        )
    return Metrics(tasks={model.task: splits}, optimistic=optimistic).to_json()


def _answer_file(model: Model, file: Path, reading: Reading, group: str | None) -> _Answered:
    expected = [Expected(x.name, x.labels, x.objective, x.info.columns) for x in model.outputs]
    truth = Truth(expected, reading)
    sketcher = Sketcher()
    parts = []
    with truth.open(file, Reading(**model.info.columns), pair=model.pair, group=group) as reader:
        for batch in batches(reader.rows(), lambda row: row.texts):
            for row in batch:
                truth.add(row, reader)
                sketcher.add(row.texts)
            parts.append(model.respond([row.texts + row.features for row in batch]))
    if reader.layout.columns.suggested:
        message = "%s: `mtl suggest` picked these rows as the hardest. Others score higher."
        log.warning(message, reader.path)
    meanings = truth.meanings(reader, "the model lacks")
    outputs = list(map(_marked, model.outputs, Response.joined(parts).answers, meanings))
    used = np.any([output.filled for output in outputs], 0)
    sketches = sketcher.sketches()
    return _Answered(
        name=reader.path,
        outputs=[output.where(used) for output in outputs],
        groups=groups_of(truth.groups, find_copies([sketches])[0])[used],
        sketches=sketches,
        used=used,
    )


def _marked(output: ModelOutput, answer: Answer, meanings: list[Meaning]) -> Marked:
    objective = output.objective
    places = {label: place for place, label in enumerate(output.labels)}
    classes = [(-1,) if x is None else objective.numbered(x, places) for x in meanings]
    return Marked(
        name=output.name,
        labels=output.labels,
        objective=objective,
        answer=answer,
        truth=objective.targets(classes, len(places)),
        filled=np.array([meaning is not None for meaning in meanings]),
    )
