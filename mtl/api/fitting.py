"""From an estimator's X, y and tasks, through a run in a temporary folder, to models in memory."""

import logging
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mtl.api.inputs import configured
from mtl.api.runs import watched
from mtl.api.targets import Classes, values_in
from mtl.config.schema import safe_name
from mtl.core.cells import cell_of
from mtl.core.frames import rows_in
from mtl.core.labels import label_key
from mtl.core.task import INPUTS, Texts
from mtl.data.copies import find_copies
from mtl.data.sketches import Sketches
from mtl.data.splits import hold_out, hold_out_several
from mtl.errors import InputError, some
from mtl.files import Arrays
from mtl.runs.folder import RunFolder
from mtl.runtime.model import Model
from mtl.workflows.train import train

if TYPE_CHECKING:
    from mtl.model.kept import KeptModel

log = logging.getLogger(__name__)
ONLY_TASK = "task"  # the name of the task where `tasks` is not given


@dataclass
class TaskRows:
    """The rows of one task, out of the X and y that `fit` was given."""

    texts: list[Texts]
    columns: list[str]
    classes: Classes
    labels: np.ndarray  # indices into `classes`; with several labels a row, an indicator matrix
    weights: np.ndarray


class Fitted:
    """A task's model, as plain values and arrays in a kept model's format."""

    def __init__(self, header: dict[str, Any], weights: Arrays) -> None:
        self.stored = header, weights

    def kept(self) -> "KeptModel":
        """Return the model, whichever release has stored it."""
        from mtl.model.kept import KeptModel

        return KeptModel.restore(*self.stored, "This MultiTaskClassifier")

    @cached_property
    def model(self) -> Model:
        """The model that answers raw text."""
        from mtl.model.trained import TrainedModel

        return TrainedModel(self.kept())


def _features(X: Any) -> tuple[list[Texts], list[str]]:
    """Return each row's texts, and the columns' names if any. Every column of X is an input."""
    rows = list(rows_in(X))
    names = list(rows[0]) if rows and isinstance(rows[0], Mapping) else []
    if len(names) > 2:
        raise InputError(f"X has the columns {some(names, 10)}. Give only a text's, or a pair's.")
    names = list(INPUTS) if set(names) == set(INPUTS) else names
    cells = (tuple(map(row.get, names)) if isinstance(row, Mapping) else row for row in rows)
    return [row if isinstance(row, tuple) else (row,) for row in cells], names


def rows_by_task(X: Any, y: Any, tasks: Any, sample_weight: Any) -> dict[Any, TaskRows]:
    """Check the arguments of `fit`, and return their rows by task."""
    texts, columns = _features(X)
    labels = values_in(y)
    if any(len(sides) == 2 for sides in texts) and any(
        list(side) == labels for side in zip(*texts, strict=False)
    ):
        raise InputError("One of the columns of X is y itself. Give only the text's column.")
    owners = [ONLY_TASK] * len(texts) if tasks is None else values_in(tasks)
    if not len(texts) == len(labels) == len(owners) > 0:
        counts = f"X has {len(texts)} rows, y {len(labels)}"
        if tasks is not None:
            counts += f", tasks {len(owners)}"
        raise InputError(f"{counts}. Give each a value for every row.")
    members: dict[Any, list[int]] = {}
    for row, (sides, label, owner) in enumerate(zip(texts, labels, owners, strict=True)):
        if not 1 <= len(sides) <= 2 or not all(isinstance(text, str) for text in sides):
            raise InputError(f"Row {row} of X is {sides!r:.60}. Give a string, or a pair of them.")
        if label is None or owner is None:
            raise InputError(f"Row {row} has no label or no task. Drop it, or fill it in.")
        rows = members.setdefault(owner.item() if isinstance(owner, np.generic) else owner, [])
        if rows and len(texts[rows[0]]) != len(sides):
            raise InputError(f"Row {row} of X mixes texts and pairs in a task. Give one kind.")
        rows.append(row)
    classes = {task: Classes.of([labels[r] for r in rows], y) for task, rows in members.items()}
    weights = _weights(sample_weight, len(texts))
    return {
        task: TaskRows([texts[r] for r in rows], columns, *classes[task], weights[rows])
        for task, rows in members.items()
    }


def _weights(sample_weight: Any, rows: int) -> np.ndarray:
    with suppress(ValueError, TypeError):
        given = np.asarray(1 if sample_weight is None else sample_weight, float)
        weights = np.broadcast_to(given, rows)
        if np.isfinite(weights).all() and weights.min() >= 0 and weights.any():
            return weights
    raise InputError(f"Give `sample_weight` a number from 0 up for each of the {rows} rows.")


def _distinct(names: list[str], key: Any) -> list[str]:
    """Return the names as they are if mtl tells them all apart, else each with its number."""
    keys = set(map(key, names))
    if len(keys) == len(names) and all(keys) and all(name == name.strip() for name in names):
        return names
    return [f"{number}_{name}".strip() for number, name in enumerate(names)]


def fit_tasks(
    found: Mapping[Any, TaskRows], target: Any, settings: Mapping[str, Any], verbose: bool
) -> dict[Any, Fitted]:
    """Train a run on these tasks in a temporary folder, and return each task's model."""
    from mtl.model.kept import KeptModel

    safe = _distinct([safe_name(str(task))[:50] for task in found], str.casefold)
    names = dict(zip(found, safe, strict=True))
    config = {"tasks": {names[t]: _task(t, rows) for t, rows in found.items()}}
    if "target" in settings:
        raise InputError("`settings` holds `target`. Give it as the parameter `target=`.")
    settings = {**settings, "target": names.get(target)}
    with tempfile.TemporaryDirectory(prefix="mtl-") as folder:
        run = RunFolder(Path(folder))
        with configured(config, settings, run.inputs) as checked, watched(verbose) as on_step:
            train(checked, run.path, on_step=on_step, export=False)
        models: dict[Any, Fitted] = {}
        earlier: list[KeptModel] = []
        for task, name in names.items():
            kept = KeptModel.load(run.kept(name))
            for other in earlier:
                kept = kept.sharing_arrays(other)  # they are held, and pickled, only once
            earlier.append(kept)
            header, arrays = kept.stored()
            header.columns |= dict(zip(INPUTS, found[task].columns, strict=False))
            models[task] = Fitted(header.to_json(), arrays)
    return models


def _task(task: Any, rows: TaskRows) -> dict[str, Any]:
    """Return the settings of a task in a config, with its rows in place of a file."""
    labels = _distinct(list(map(cell_of, rows.classes.names.tolist())), label_key)
    names = (*INPUTS[: len(rows.texts[0])], "label", "sample_weight")
    several = rows.labels.ndim == 2
    given = [list(compress(labels, x)) if several else labels[x] for x in rows.labels]
    cells = zip(rows.texts, given, rows.weights.tolist(), strict=True)
    data = [dict(zip(names, (*texts, *rest), strict=True)) for texts, *rest in cells]
    settings: dict[str, Any] = {"train": data, "labels": labels, "max_skipped": len(data)}
    settings |= {name: name for name in names}
    groups = find_copies([Sketches.of(rows.texts)])[0].first
    if several:
        settings["multi_label"] = "all"
        sets = [np.flatnonzero(row).tolist() for row in rows.labels]
        held = hold_out_several(sets, groups, count=1, seed=0)
    else:
        held = hold_out(rows.labels, groups, count=1, seed=0)
    if len(labels) > 1 and not held.any():
        log.warning("%s has too few distinct texts for dev rows, so it may overfit.", task)
        settings["dev"] = data
    return settings
