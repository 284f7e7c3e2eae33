"""`mtl export`, which is also the last stage of training."""

import logging
from pathlib import Path
from typing import Any

from mtl.data.records.store import Records
from mtl.export.write import DEV_ROWS, write_export
from mtl.model.held_out import HeldOut
from mtl.model.kept import KeptModel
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
) -> dict[str, Any]:
    """With `int8`, returns the dev accuracy before and after quantising."""
    run = RunFolder(path)
    task = run.task(task)
    records, kept, cost = Records(run.records), KeptModel.load(run.kept(task, best)), {}
    if int8:
        kept, before = kept.in_int8(), KeptModel.load(run.before_refit(task, best))
        both = {"float32": before, "int8": before.in_int8()}
        for name, model in both.items() if task in records.tasks else ():
            held_out = HeldOut(task, model.predict_splits(records, ["dev"]))
            cost[name] = held_out.scores(records)["dev"]["accuracy"]
    write_export(kept, _dev_texts(records, task), out, format, vectors)
    return cost


def _dev_texts(records: Records, task: str) -> list[tuple[str, ...]]:
    """A task that was carried over from an earlier run has none."""
    return records.texts(task, "dev", DEV_ROWS) if task in records.tasks else []


def export_tasks(run: RunFolder, records: Records) -> None:
    for task in run.state().exported:
        kept, path = KeptModel.load(run.kept(task)), run.export(task)
        write_export(kept, _dev_texts(records, task), path)
        log.debug("Exported and verified %s (%.1f MB).", task, path.stat().st_size / 1e6)
