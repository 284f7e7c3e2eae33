"""`mtl export`, which is also the last stage of training."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

from mtl.evaluation import score
from mtl.export.write import DEV_ROWS, write_export
from mtl.model.kept import KeptModel
from mtl.model.quantise import quantise
from mtl.records.store import Records
from mtl.runs.folder import RunFolder
from mtl.workflows.evaluate import kept_path, only_task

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
    task = only_task(run, task)
    records, kept, cost = Records(run.records), KeptModel.load(kept_path(run, task, best)), {}
    if int8:
        small = replace(kept, weights=quantise(kept.weights), origin=kept.origin | {"int8": True})
        if task in records.tasks:
            dev = records.rows(task, "dev")
            cost = {
                n: score(k.probabilities(dev), dev.labels)["accuracy"]
                for n, k in (("float32", kept), ("int8", small))
            }
        kept = small
    write_export(kept, _dev_texts(records, task), out, format, vectors)
    return cost


def _dev_texts(records: Records, task: str) -> list[tuple[str, ...]]:
    """A task that was carried over from an earlier run has none."""
    return records.texts(task, "dev", DEV_ROWS) if task in records.tasks else []


def export_tasks(run: RunFolder, tasks: list[str]) -> None:
    records = Records(run.records)
    for task in tasks:
        kept, path = KeptModel.load(kept_path(run, task, None)), run.export(task)
        write_export(kept, _dev_texts(records, task), path)
        log.debug("Exported and verified %s (%.1f MB).", task, path.stat().st_size / 1e6)
