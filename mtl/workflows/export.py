"""`mtl export`, which is also the last stage of training."""

import logging
from collections.abc import Mapping
from pathlib import Path

from mtl.export.write import DEV_ROWS, write_export
from mtl.model.kept import KeptModel
from mtl.records.store import Records
from mtl.workflows.evaluate import kept_path, only_task
from mtl.workflows.folder import RunFolder

log = logging.getLogger(__name__)


def export(path: Path, task: str | None, out: Path, best: str | None = None) -> None:
    run = RunFolder(path)
    export_tasks(run, {only_task(run.finished_state(), task): out}, best)


def export_tasks(run: RunFolder, paths: Mapping[str, Path], best: str | None = None) -> None:
    records = Records(run.records)
    for task, path in paths.items():
        kept = KeptModel.load(kept_path(run, task, best))
        write_export(kept, records.texts(task, "dev", DEV_ROWS), path)
        log.debug("Exported and verified %s (%.1f MB).", task, path.stat().st_size / 1e6)
