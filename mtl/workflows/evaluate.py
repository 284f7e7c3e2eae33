"""`mtl evaluate`: a run's stored scores, or a model's on new data."""

import logging
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mtl.config.schema import Reading
from mtl.core.labels import classes_of
from mtl.data.copies import find_copies, groups_of
from mtl.data.readers.reader import group_setting, open_rows
from mtl.data.seen import NOTHING_SEEN
from mtl.data.sketches import Sketcher
from mtl.data.spellings import Spellings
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
    if data is None and (carried := [name for name in tasks if name in state.carried]):
        raise InputError(
            f"{path} took {some(carried)} from an earlier run, without their rows. Give --data, "
            "or choose another --task."
        )

    from mtl.data.records.store import Records
    from mtl.model.held_out import HeldOut
    from mtl.model.kept import KeptModel, TrainedModel

    if data is not None:
        kept = KeptModel.load(run.kept(tasks[0], best))
        return score_file(TrainedModel(kept), run, data, reading, precision)
    records = Records(run.records)
    scores = {t: HeldOut.of(run, records, t, best).scores(records, precision) for t in tasks}
    return Metrics(tasks=scores, optimistic=["dev"]).to_json()


def _as_trained(reading: Reading, hint: Reading, model: Model) -> Reading:
    if model.objective.exclusive and reading.multi_label == "all":
        raise InputError(f"The model of {model.task!r} gives one label a row. Leave `all` out.")
    found = {
        key: getattr(reading, key) or getattr(hint, key) for key in ("label_map", "label_separator")
    }
    found |= {} if model.objective.exclusive else {"multi_label": "all"}
    return reading.model_copy(update=found)


def score_file(
    model: Model, run: RunFolder | None, file: Path, reading: Reading, precision: float | None
) -> dict[str, Any]:
    """The scores as `data`. If the run trained on some rows, the others' scores are `unseen`."""
    hint, report = Reading(**model.info.columns), model.objective.report
    reading = _as_trained(reading, hint, model)
    spellings, sketcher = Spellings(reading), Sketcher()
    spelled, parts, named_groups = [], [], []
    extra = group_setting(reading, group_column(model, run))
    opened = partial(open_rows, labelled=True, pair=model.pair, hint=hint, known=model.labels)
    with opened(file, reading, extra=extra, argument="data") as reader:
        path, flagged = reader.path, reader.layout.has_room_for_several
        for batch in batches(reader.rows(), lambda row: row.texts):
            spelled += [spellings.add(row.label, path, row.line, flagged) for row in batch]
            for row in batch:
                sketcher.add(row.texts)
                named_groups.append(reader.group_of(row))
            parts.append(model.predict_proba([row.texts for row in batch]))
    resolved = spellings.resolve(model.labels, may_be_several=False)
    if reader.layout.columns.suggested:
        log.warning(
            "%s: `mtl suggest` picked these rows as the hardest. Others score higher.", path
        )
    for warning in reader.warnings + resolved.warnings:
        log.warning("%s", warning)
    used = np.array([label is not None for label in resolved.meaning])[spelled]
    places = {label: place for place, label in enumerate(model.labels)}
    classes = [(-1,) if x is None else classes_of(x, places) for x in resolved.meaning]
    truth = model.objective.targets(classes, len(places))[spelled][used]
    new = [[x for x in labels or () if x not in places] for labels in resolved.meaning]
    lacking = np.array(list(map(bool, new)))[spelled][used]
    if not used.any():
        raise InputError(f"{path}: no row is left to score. Check `multi_label` and `label_map`.")
    if lacking.any():
        unseen = [number for number, labels in enumerate(new) if labels]
        names = dict.fromkeys(label for number in unseen for label in new[number])
        message = (
            f"{spellings.places[unseen[0]]}: {lacking.sum()} of {len(truth)} rows have a label "
            f"that the model lacks ({some(names)}; it has "
            f"{some(model.labels)})."
        )
        if lacking.mean() > 0.5:
            raise InputError(f"{message} Use the model's labels, and check the `label` column.")
        log.warning("%s They count as wrong.", message)
    prob, seen = np.concatenate(parts)[used], run.seen() if run else NOTHING_SEEN
    sketches = sketcher.sketches()
    groups = groups_of(named_groups, find_copies([sketches])[0])[used]
    splits = {"data": report(prob, truth, groups, model.labels, precision)}
    matches = seen.match(sketches)
    learnt = run.trained_on(model.task) if run else seen.trained
    trained, tuned = (matches.among(stored)[used] for stored in (learnt, seen.tuned))
    if run is not None and not len(seen.trained):
        log.warning("%s has lost its records, so rows that it trained on go unnoticed.", run.path)
    elif run is not None:
        splits["data"]["trained_on"] = int(trained.sum())
    if trained.any():
        rest = "Give other rows." if trained.all() else "`unseen` is the score without them."
        log.warning(
            "%s: the model was trained on %s of these %s rows, or on near copies of them, so their "
            "score is too high. %s",
            *(path, f"{trained.sum():,}", f"{len(truth):,}", rest),
        )
    if count := (tuned & ~trained).sum():
        log.warning("%s: %d rows were dev rows, which chose the model.", path, count)
    if trained.any() and not trained.all():
        new = ~trained
        splits["unseen"] = report(prob[new], truth[new], groups[new], model.labels, precision)
    optimistic = None
    if trained.any():  # dev rows flatter the score of the others too
        optimistic = list(splits) if (tuned & ~trained).any() else ["data"]
    return Metrics(tasks={model.task: splits}, optimistic=optimistic).to_json()
