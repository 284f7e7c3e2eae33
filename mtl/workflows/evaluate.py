"""`mtl evaluate`: a run's stored scores, or a model's on new data."""

import logging
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mtl.config.schema import Reading
from mtl.core.labels import classes_of
from mtl.data.copies import find_copies, groups_of
from mtl.data.readers.reader import group_setting, open_rows
from mtl.data.seen import NOTHING_SEEN
from mtl.data.sketches import Sketcher, Sketches
from mtl.data.spellings import Meaning, Spellings
from mtl.errors import InputError, some
from mtl.model.opening import group_column, run_of
from mtl.runs.folder import RunFolder
from mtl.runs.state import Metrics
from mtl.runtime.load import load
from mtl.runtime.model import Model, batches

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


class _Answered(NamedTuple):
    """The usable rows of a labelled file, with a model's answers."""

    name: Path | str  # the file's, in messages
    prob: np.ndarray
    truth: np.ndarray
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
        return model.objective.report(
            rows.prob[at], rows.truth[at], rows.groups[at], model.labels, precision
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


def _as_trained(reading: Reading, hint: Reading, model: Model) -> Reading:
    """Return the user's reading, with what it leaves open as the model's training files had it."""
    multi_label = model.objective.reading(reading.multi_label)
    if multi_label is None:
        raise InputError(
            f"The model of {model.task!r} gives {model.objective.wording.answers}. Leave "
            f"`{reading.multi_label}` out."
        )
    settled = {
        "label_map": reading.label_map or hint.label_map,
        "label_separator": reading.label_separator or hint.label_separator,
        "multi_label": multi_label,
    }
    return reading.model_copy(update=settled)


def _answer_file(model: Model, file: Path, reading: Reading, group: str | None) -> _Answered:
    hint = Reading(**model.info.columns)
    reading = _as_trained(reading, hint, model)
    spellings = Spellings(reading)
    sketcher = Sketcher()
    spelled = []
    parts = []
    named_groups = []
    with open_rows(
        file,
        reading,
        labelled=True,
        pair=model.pair,
        hint=hint,
        known=model.labels,
        extra=group_setting(reading, group),
        argument="data",
    ) as reader:
        flagged = reader.layout.has_room_for_several
        for batch in batches(reader.rows(), lambda row: row.texts):
            for row in batch:
                spelled.append(spellings.add(row.label, reader.path, row.line, flagged))
                sketcher.add(row.texts)
                named_groups.append(reader.group_of(row))
            parts.append(model.predict_proba([row.texts for row in batch]))
    resolved = spellings.resolve(model.labels, may_be_several=False)
    if reader.layout.columns.suggested:
        message = "%s: `mtl suggest` picked these rows as the hardest. Others score higher."
        log.warning(message, reader.path)
    for warning in reader.warnings + resolved.warnings:
        log.warning("%s", warning)
    used = np.array([labels is not None for labels in resolved.meaning])[spelled]
    if not used.any():
        raise InputError(
            f"{reader.path}: no row is left to score. Check `multi_label` and `label_map`."
        )
    spelling = np.array(spelled)[used]
    _check_new_labels(model.labels, resolved.meaning, spelling, spellings.places)
    places = {label: place for place, label in enumerate(model.labels)}
    classes = [(-1,) if x is None else classes_of(x, places) for x in resolved.meaning]
    sketches = sketcher.sketches()
    return _Answered(
        name=reader.path,
        prob=np.concatenate(parts)[used],
        truth=model.objective.targets(classes, len(places))[spelling],
        groups=groups_of(named_groups, find_copies([sketches])[0])[used],
        sketches=sketches,
        used=used,
    )


def _check_new_labels(
    labels: list[str], meaning: list[Meaning], spelling: np.ndarray, places: list[str]
) -> None:
    """Warn of rows with a label that the model lacks, and refuse a file of mostly such rows.

    `spelling` has a number for each row. `meaning` and `places` have an entry for each number.
    """
    known = set(labels)
    new = [[label for label in meant or () if label not in known] for meant in meaning]
    lacking = np.array(list(map(bool, new)))[spelling]
    if not lacking.any():
        return
    first = next(number for number, found in enumerate(new) if found)
    names = dict.fromkeys(label for found in new for label in found)
    message = (
        f"{places[first]}: {lacking.sum()} of {len(lacking)} rows have a label that the model "
        f"lacks ({some(names)}; it has {some(labels)})."
    )
    if lacking.mean() > 0.5:
        raise InputError(f"{message} Use the model's labels, and check the `label` column.")
    log.warning("%s They count as wrong.", message)
