"""From an estimator's X, y and tasks, through a run in a temporary folder, to models in memory."""

import logging
import tempfile
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mtl.api.inputs import configured
from mtl.api.runs import watched
from mtl.api.targets import told_apart
from mtl.api.task_rows import TaskRows
from mtl.config.schema import safe_name
from mtl.core.cells import listed
from mtl.core.task import INPUTS
from mtl.data.copies import find_copies
from mtl.data.sketches import Sketches
from mtl.data.splits import hold_out_several
from mtl.errors import InputError
from mtl.files import Arrays
from mtl.runs.folder import RunFolder
from mtl.runtime.model import Model
from mtl.text.names import name_texts
from mtl.workflows.train import train

if TYPE_CHECKING:
    from mtl.model.kept import KeptModel

log = logging.getLogger(__name__)
# In the rows that a run is given. No frame's column is likely to have these names.
LABEL, WEIGHT = "(label)", "(weight)"


class Fitted:
    """A task's model, as plain values and arrays in a kept model's format."""

    def __init__(self, header: dict[str, Any], weights: Arrays) -> None:
        self.stored = header, weights

    def kept(self) -> "KeptModel":
        """Return the model, whichever release has stored it."""
        from mtl.model.kept import KeptModel

        return KeptModel.restore(*self.stored, "This estimator")

    @cached_property
    def model(self) -> Model:
        """The model that answers raw text."""
        from mtl.model.trained import TrainedModel

        return TrainedModel(self.kept())


def fit_tasks(
    found: Mapping[Any, TaskRows], target: Any, settings: Mapping[str, Any], verbose: bool
) -> dict[Any, Fitted]:
    """Train a run on these tasks in a temporary folder, and return each task's model."""
    from mtl.model.kept import KeptModel

    safe = told_apart([safe_name(str(task))[:50] for task in found], str.casefold)
    names = dict(zip(found, safe, strict=True))
    reads_names = bool(settings.get("backbone")) and len(found) == 1
    config = {"tasks": {names[t]: _task(t, rows, reads_names) for t, rows in found.items()}}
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
            if header.columns.get("label") == LABEL:
                header.columns["label"] = "label"
            models[task] = Fitted(header.to_json(), arrays)
    return models


def _task(task: Any, rows: TaskRows, reads_names: bool) -> dict[str, Any]:
    """Return the settings of a task in a config, with its rows in place of a file."""
    inputs = rows.inputs
    texts = inputs.texts or list(INPUTS[: len(rows.texts[0])])
    names = [*texts, *inputs.features, *(column.name or LABEL for column in rows.columns), WEIGHT]
    others = zip(*(column.cells for column in rows.columns), rows.weights.tolist(), strict=True)
    data = [dict(zip(names, a + b, strict=True)) for a, b in zip(inputs.cells, others, strict=True)]
    settings: dict[str, Any] = {"train": data, "sample_weight": WEIGHT, "max_skipped": len(data)}
    settings |= {"text": texts} if inputs.are_fields else dict(zip(INPUTS, texts, strict=False))
    if inputs.features:
        settings["features"] = inputs.features
    first = rows.columns[0]
    if first.name is not None:
        return settings | {"outputs": {column.name: column.settings for column in rows.columns}}
    settings |= {"label": LABEL, **first.settings}
    by_names = reads_names and len(rows.texts[0]) == 1 and not inputs.features
    if by_names and any(name_texts(first.settings.get("labels", ()), {})):
        return settings  # it can do without dev rows
    if first.classes is not None and len(first.classes.names) > 1 and not _can_hold_out(rows):
        log.warning("%s has too few distinct texts for dev rows, so it may overfit.", task)
        settings["dev"] = data
    return settings


def _can_hold_out(rows: TaskRows) -> bool:
    """Return whether some row can be held out, with each label keeping one to train on."""
    (column,) = rows.columns
    places = {label: place for place, label in enumerate(column.settings["labels"])}
    classes = [[places[label] for label in listed(cell)] for cell in column.cells]
    groups = find_copies([Sketches.of(rows.texts)])[0].first
    return bool(hold_out_several(classes, groups, count=1, seed=0).any())
