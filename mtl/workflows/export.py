"""`mtl export`, which is also the last stage of training."""

import gc
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mtl.analysis.significance import counted_metric
from mtl.config.load import load_config
from mtl.data.records.store import Records
from mtl.errors import InputError
from mtl.export.parts import Remixer
from mtl.export.write import DEV_ROWS, write_export
from mtl.model.kept import KeptModel
from mtl.planning.plan import Plan
from mtl.planning.tasks import training_tasks
from mtl.runs.folder import RunFolder

log = logging.getLogger(__name__)


def export(
    path: Path,
    task: str | None,
    out: Path,
    *,
    format: str | None = None,
    int8: bool = False,
    best: str | None = None,
    vectors: Path | None = None,
    parts: str | Sequence[str] | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """With `parts` or `int8`, returns a `metric`, and its value on dev before and after each."""
    run = RunFolder(path)
    task = run.task(task)
    records, kept = Records(run.records), KeptModel.load(run.kept(task, best))
    scored = {}  # as they were before they saw the dev rows
    if (int8 or parts is not None) and task in records.tasks:
        scored["float32"] = before = KeptModel.load(run.before_refit(task, best), like=kept)
    if parts is not None:
        if task not in records.tasks:
            raise InputError(
                f"{path} took {task!r} from an earlier run, without the rows that mix its parts. "
                "Export it from that run."
            )
        parts = parts.replace(",", " ").split() if isinstance(parts, str) else parts
        spec = training_tasks(load_config([run.config]), records.tasks)[task]
        remixer = Remixer(kept, before, records, spec)
        mix = remixer.mix(parts)
        rows = spec.stored.rows("dev")
        message = "%d dev rows mix the parts and score them, so up to %.0f points may be noise."
        log.info(message, rows, 100 / rows**0.5)
        if kept.shape.transformer and "network" in parts and "backbone" not in parts:
            log.info(
                "The network reads the transformer, so that stays in the file. For a small "
                "network, train a new run with this one as its `teacher`."
            )
        kept = remixer.model(kept, mix)
        scored = {"whole": before, "float32": remixer.model(before, mix)}
    if int8:
        kept = kept.in_int8()
        scored |= {"int8": scored["float32"].in_int8()} if scored else {}
    cost: dict[str, Any] = {"metric": (metric := kept.shape.objective.metric)}
    for name in list(scored):
        objective = scored[name].shape.objective
        prob = scored.pop(name).predict_splits(records, ["dev"])["dev"]
        cost[name] = objective.score(prob, records.rows(task, "dev").labels)[metric]
    write_export(kept, _dev_texts(records, task), out, format, vectors, overwrite)
    return cost


def _dev_texts(records: Records, task: str) -> list[tuple[str, ...]]:
    """A task that was carried over from an earlier run has none."""
    return records.texts(task, "dev", DEV_ROWS) if task in records.tasks else []


def export_tasks(run: RunFolder, records: Records) -> None:
    for task in run.state().exported:
        kept, path = KeptModel.load(run.kept(task)), run.export(task)
        write_export(kept, _dev_texts(records, task), path, overwrite=True)  # the run's own file
        level = logging.INFO if kept.shape.transformer else logging.DEBUG  # that takes a while
        log.log(level, "Exported and verified %s (%.1f MB).", task, path.stat().st_size / 1e6)
        if kept.shape.transformer:
            gc.collect()  # the verified graph has cycles, which hold a copy of the weights


def choices_of_parts(resolved: Plan, records: Records, run: RunFolder) -> dict[str, Any]:
    task = resolved.tasks[str(resolved.main)]
    kept = KeptModel.load(run.kept(task.name))
    remixer = Remixer(kept, KeptModel.load(run.before_refit(task.name), like=kept), records, task)
    return remixer.choices(counted_metric(resolved.config.train.metric), run.export(task.name))
