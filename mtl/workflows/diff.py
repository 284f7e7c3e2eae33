"""`mtl diff`: two models on the same labelled rows."""

import logging
from collections import Counter
from collections.abc import Sequence
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from mtl.analysis.difference import Labels, difference
from mtl.analysis.significance import counted_metric
from mtl.config.schema import Reading
from mtl.core.cells import listed
from mtl.core.labels import label_key
from mtl.core.objectives.multi_label import MultiLabel
from mtl.core.objectives.objective import Objective
from mtl.core.task import INPUTS
from mtl.data.copies import find_copies, groups_of
from mtl.data.readers.reader import Row, group_setting, open_rows
from mtl.data.sketches import Sketches
from mtl.data.spellings import Spellings
from mtl.errors import InputError, some
from mtl.model.opening import group_column, open_model
from mtl.runs.folder import RunFolder
from mtl.runtime.model import Model

log = logging.getLogger(__name__)
Opened = tuple[Model, RunFolder | None]


def diff(old: Path, new: Path, data: Path, task: str | None, reading: Reading) -> dict[str, Any]:
    opened = _open_both(old, new, task)
    models = before, after = [model for model, _ in opened]
    if before.pair != after.pair:
        raise InputError(f"Only one of {old} and {new} takes pairs. Give two models of one task.")
    objective = Objective() if all(m.objective.exclusive for m in models) else MultiLabel()
    reading = _reading_for(reading, before, after, objective)
    group = group_column(*opened[1]) or group_column(*opened[0])
    rows, truth, named_groups = _read(data, reading, group, models)
    sketches = Sketches.of(row.texts for row in rows)
    fresh = _unseen(rows[0].file, sketches, dict(zip((old, new), opened, strict=True)))
    groups = groups_of(named_groups, find_copies([sketches])[0])[fresh]
    total, rows, truth = len(rows), list(compress(rows, fresh)), list(compress(truth, fresh))
    renamed = _renamed(before, after)

    def as_new(labels: Sequence[str]) -> Labels:
        return tuple(dict.fromkeys(filter(None, (renamed.get(label_key(x), x) for x in labels))))

    texts = [row.texts for row in rows]
    answers = [[as_new(listed(found)) for found in model.predict(texts)] for model in models]
    metric = counted_metric(after.info.origin["metric"])
    metric = objective.metric if metric != "macro_f1" else metric
    found = difference(
        objective, metric, truth, *answers, groups=groups, left_out=total - len(rows)
    )
    known = as_new(before.labels)
    found["labels_added"] = [label for label in after.labels if label not in known]
    found["labels_lost"] = [x for x in before.labels if not set(as_new([x])) & set(after.labels)]

    def shown(at: int) -> dict[str, Any]:
        sides = zip(("label", "old", "new"), (truth, *answers), strict=True)
        labels = {k: next(iter(x[at]), None) if objective.exclusive else [*x[at]] for k, x in sides}
        return {"line": rows[at].line, **dict(zip(INPUTS, texts[at], strict=False)), **labels}

    return found | {key: list(map(shown, found[key])) for key in ("fixed_rows", "broken_rows")}


def _open_both(old: Path, new: Path, task: str | None) -> list[Opened]:
    """A run of several tasks goes by the other model's task."""
    vague = [p for p in (old, new) if RunFolder(p).is_run() and not RunFolder(p).main_task()]
    found: dict[Path, Opened] = {}
    for path in sorted((old, new), key=vague.__contains__):
        other = next((model.task for model, _ in found.values() if path in vague), None)
        found[path] = open_model(path, task or other)
    if task is not None and all(model.task != task for model, _ in found.values()):
        raise InputError(f"Neither {old} nor {new} is a model of {task!r}. Leave the task out.")
    return [found[old], found[new]]


def _renamed(before: Model, after: Model) -> dict[str, str | None]:
    """By key: the new model's name for a label, which either model's `label_map` may change."""
    old, new = (Reading(**model.info.columns).label_map for model in (before, after))
    own, uses = {label_key(label): label for label in after.labels}, Counter(old.values())
    undone = {label_key(y): own.get(label_key(x), y) for x, y in old.items() if y and uses[y] == 1}
    return undone | {label_key(x): y for x, y in new.items()} | own


def _reading_for(reading: Reading, before: Model, after: Model, objective: Objective) -> Reading:
    """The file may spell its labels as either model's training files did."""
    old, new = (Reading(**model.info.columns) for model in (before, after))
    keys = set(map(label_key, after.labels))
    label_map = {x: y for x, y in old.label_map.items() if label_key(x) not in keys} | new.label_map
    found: dict[str, Any] = {"label_map": reading.label_map or label_map}
    found["label_separator"] = reading.label_separator or new.label_separator or old.label_separator
    if objective.exclusive and reading.multi_label == "all":
        raise InputError("Both models give one label a row. Leave `multi_label: all` out.")
    return reading.model_copy(
        update=found | ({} if objective.exclusive else {"multi_label": "all"})
    )


def _read(
    data: Path, reading: Reading, group: str | None, models: list[Model]
) -> tuple[list[Row], list[Labels], list[int]]:
    """The usable rows, their labels, and the hashes of their `group` cells."""
    known, spellings = [x for model in models for x in model.labels], Spellings(reading)
    hint, pair = Reading(**models[-1].info.columns), models[-1].pair
    extra = group_setting(reading, group)
    with open_rows(
        data,
        reading,
        labelled=True,
        pair=pair,
        hint=hint,
        extra=extra,
        argument="data",
        known=known,
    ) as reader:
        rows, flagged = list(reader.rows()), reader.layout.has_room_for_several
    numbers = [spellings.add(row.label, row.file, row.line, flagged) for row in rows]
    resolved = spellings.resolve(known, may_be_several=False)
    for warning in reader.warnings + resolved.warnings:
        log.warning("%s", warning)
    meant = zip(rows, (resolved.meaning[number] for number in numbers), strict=True)
    if not (kept := [(row, labels) for row, labels in meant if labels is not None]):
        raise InputError(f"{reader.path}: no row is left. Check `multi_label` and `label_map`.")
    if strange := [(row, x) for row, labels in kept if (x := set(labels) - set(known))]:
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
    """Whether neither model is known to have trained on each row, or on a near copy of it."""
    trained, tuned = np.zeros((2, len(rows)), bool)
    for path, (model, run) in opened.items():
        if run is None or not len((seen := run.seen()).trained):
            log.warning("%s has no run's records, so rows that it trained on go unnoticed.", path)
            continue
        matches = seen.match(rows)
        trained |= matches.among(run.trained_on(model.task))
        tuned |= matches.among(seen.tuned)
    if trained.all():
        raise InputError(
            f"{file}: the models were trained on all its rows, or on near copies. Give others."
        )
    if count := (tuned & ~trained).sum():
        log.warning("%s: %d rows were dev rows, which chose one of the models.", file, count)
    return ~trained
