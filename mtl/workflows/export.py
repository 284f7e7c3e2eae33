"""`mtl export`, which is also the last stage of training."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

from mtl.errors import InputError
from mtl.evaluation import score
from mtl.export.write import DEV_ROWS, write_export
from mtl.model.kept import KeptModel
from mtl.model.quantise import quantise
from mtl.records.store import Records
from mtl.runs.folder import ENTRIES, RunFolder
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
    taken = [(path / name).resolve() for name in ENTRIES if name != "export"]
    for target in filter(None, (out, vectors)):
        if any(target.resolve().is_relative_to(other) for other in taken):
            raise InputError(f"{target} belongs to the run, or to the model. Choose another name.")
        refuse_other_file(target)
        taken.append(target.resolve())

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


def refuse_other_file(path: Path) -> None:
    """An export may replace an export or its test vectors, and nothing else."""
    if not path.is_file() or path.suffix.lower() in (".pb", ".onnx"):
        return
    content = path.read_bytes() if path.stat().st_size < 2**31 else b"large"
    if content and not (b'"format_version"' in content and b'"labels"' in content):
        raise InputError(f"{path} exists, and is no export. Choose another name.")


def export_tasks(run: RunFolder, tasks: list[str]) -> None:
    records = Records(run.records)
    for task in tasks:
        kept, path = KeptModel.load(kept_path(run, task, None)), run.export(task)
        write_export(kept, _dev_texts(records, task), path)
        log.debug("Exported and verified %s (%.1f MB).", task, path.stat().st_size / 1e6)
