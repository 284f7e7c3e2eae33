"""`mtl diff`: two models on the same labelled rows."""

import logging
from collections import Counter
from collections.abc import Sequence
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from mtl.analysis.difference import Labels, difference
from mtl.config.schema import Reading
from mtl.core.cells import listed
from mtl.core.labels import label_key
from mtl.core.objectives.kinds import common_objective
from mtl.core.objectives.objective import Objective
from mtl.core.task import INPUTS
from mtl.data.copies import find_copies, groups_of
from mtl.data.readers.reader import Row, group_setting, open_rows
from mtl.data.seen import NOTHING_SEEN
from mtl.data.sketches import Sketches
from mtl.data.spellings import Spellings
from mtl.errors import InputError, some
from mtl.model.opening import group_column, open_model
from mtl.runs.folder import RunFolder
from mtl.runtime.model import Model

log = logging.getLogger(__name__)
Opened = tuple[Model, RunFolder | None]


def diff(old: Path, new: Path, data: Path, task: str | None, reading: Reading) -> dict[str, Any]:
    """Answer the rows of `data` with two models, and return what `mtl diff --json` prints."""
    opened = _open_both(old, new, task)
    models = [model for model, _ in opened]
    before, after = models
    if before.pair != after.pair:
        raise InputError(f"Only one of {old} and {new} takes pairs. Give two models of one task.")
    objective = common_objective([model.objective for model in models])
    reading = _reading_for(reading, before, after, objective)
    group = group_column(*opened[1]) or group_column(*opened[0])
    rows, truth, named_groups = _read(data, reading, group, models)
    sketches = Sketches.of(row.texts for row in rows)
    fresh = _unseen(rows[0].file, sketches, dict(zip((old, new), opened, strict=True)))
    groups = groups_of(named_groups, find_copies([sketches])[0])[fresh]
    rows = list(compress(rows, fresh))
    truth = list(compress(truth, fresh))
    renamed = _renamed(before, after)

    def as_new(labels: Sequence[str]) -> Labels:
        return tuple(dict.fromkeys(filter(None, (renamed.get(label_key(x), x) for x in labels))))

    texts = [row.texts for row in rows]
    by_old, by_new = ([as_new(listed(x)) for x in model.predict(texts)] for model in models)
    metric = "macro_f1" if after.info.origin.metric == "macro_f1" else objective.metric
    left_out = int((~fresh).sum())
    found = difference(objective, metric, truth, by_old, by_new, groups=groups, left_out=left_out)
    known = as_new(before.labels)
    found["labels_added"] = [label for label in after.labels if label not in known]
    found["labels_lost"] = [x for x in before.labels if not set(as_new([x])) & set(after.labels)]

    def shown(at: int) -> dict[str, Any]:
        sides = {"label": truth, "old": by_old, "new": by_new}
        labels = {key: objective.shown(side[at]) for key, side in sides.items()}
        return {"line": rows[at].line, **dict(zip(INPUTS, texts[at], strict=False)), **labels}

    return found | {key: list(map(shown, found[key])) for key in ("fixed_rows", "broken_rows")}


def _open_both(old: Path, new: Path, task: str | None) -> list[Opened]:
    """Open both models. In a run of several tasks, that of the other model's task is meant."""
    vague = [p for p in (old, new) if RunFolder(p).is_run() and not RunFolder(p).main_task()]
    found: dict[Path, Opened] = {}
    for path in sorted((old, new), key=vague.__contains__):
        other = next((model.task for model, _ in found.values() if path in vague), None)
        found[path] = open_model(path, task or other)
    if task is not None and all(model.task != task for model, _ in found.values()):
        raise InputError(f"Neither {old} nor {new} is a model of {task!r}. Leave the task out.")
    return [found[old], found[new]]


def _renamed(before: Model, after: Model) -> dict[str, str | None]:
    """Return the new model's name for each label, by its key. A `label_map` may have changed it."""
    old, new = (Reading(**model.info.columns).label_map for model in (before, after))
    own = {label_key(label): label for label in after.labels}
    uses = Counter(old.values())
    undone = {label_key(y): own.get(label_key(x), y) for x, y in old.items() if y and uses[y] == 1}
    return undone | {label_key(x): y for x, y in new.items()} | own


def _reading_for(reading: Reading, before: Model, after: Model, objective: Objective) -> Reading:
    """Return how to read the file, which may spell its labels as either model's files did."""
    old, new = (Reading(**model.info.columns) for model in (before, after))
    keys = set(map(label_key, after.labels))
    label_map = {x: y for x, y in old.label_map.items() if label_key(x) not in keys} | new.label_map
    found: dict[str, Any] = {"label_map": reading.label_map or label_map}
    found["label_separator"] = reading.label_separator or new.label_separator or old.label_separator
    found["multi_label"] = objective.reading(reading.multi_label)
    if found["multi_label"] is None:
        raise InputError(
            f"Both models give {objective.wording.answers}. Leave "
            f"`multi_label: {reading.multi_label}` out."
        )
    return reading.model_copy(update=found)


def _read(
    data: Path, reading: Reading, group: str | None, models: list[Model]
) -> tuple[list[Row], list[Labels], list[int]]:
    """Return the usable rows, their labels, and the hashes of their `group` cells."""
    known = [label for model in models for label in model.labels]
    with open_rows(
        data,
        reading,
        labelled=True,
        pair=models[-1].pair,
        hint=Reading(**models[-1].info.columns),
        extra=group_setting(reading, group),
        argument="data",
        known=known,
    ) as reader:
        rows = list(reader.rows())
        flagged = reader.layout.has_room_for_several
    spellings = Spellings(reading)
    numbers = [spellings.add(row.label, row.file, row.line, flagged) for row in rows]
    resolved = spellings.resolve(known, may_be_several=False)
    for warning in reader.warnings + resolved.warnings:
        log.warning("%s", warning)
    meant = zip(rows, (resolved.meaning[number] for number in numbers), strict=True)
    kept = [(row, labels) for row, labels in meant if labels is not None]
    if not kept:
        raise InputError(f"{reader.path}: no row is left. Check `multi_label` and `label_map`.")
    strange = [(row, x) for row, labels in kept if (x := set(labels) - set(known))]
    if strange:
        message = (
            f"{reader.path}:{strange[0][0].line}: {len(strange):,} of {len(kept):,} rows have a "
            f"label that neither model has, such as {some(sorted(strange[0][1]))}."
        )
        if len(strange) > len(kept) / 2:
            raise InputError(f"{message} Use the models' labels, and check the `label` column.")
        log.warning("%s They count as wrong for both.", message)
    rows = [row for row, _ in kept]
    return rows, [labels for _, labels in kept], list(map(reader.group_of, rows))


def _unseen(file: Path | str, rows: Sketches, opened: dict[Path, Opened]) -> np.ndarray:
    """Return a mask of the rows that neither model is known to have trained on, nor on a copy."""
    trained, tuned = np.zeros((2, len(rows)), bool)
    for path, (model, run) in opened.items():
        seen = run.seen() if run else NOTHING_SEEN
        if run is None or not len(seen.trained):
            log.warning("%s has no run's records, so rows that it trained on go unnoticed.", path)
            continue
        matches = seen.match(rows)
        trained |= matches.among(run.trained_on(model.task))
        tuned |= matches.among(seen.tuned)
    if trained.all():
        raise InputError(
            f"{file}: the models were trained on all its rows, or on near copies. Give others."
        )
    count = (tuned & ~trained).sum()
    if count:
        log.warning("%s: %d rows were dev rows, which chose one of the models.", file, count)
    return ~trained
