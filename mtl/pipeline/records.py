"""The first stage of training: making sure that a run's folder has the config's records."""

import logging
import shutil

from mtl.config.schema import Config
from mtl.console import OnStep
from mtl.data.records.manifest import Manifest, TaskRecords, inputs_of, reusable
from mtl.errors import InputError, option, some
from mtl.files import PARTIAL, DamagedFile
from mtl.preparing.records import build_records
from mtl.runs.changes import LIMITS, changed_keys, describe
from mtl.runs.folder import RunFolder, replace_folder
from mtl.runs.state import Plain

log = logging.getLogger(__name__)


def refuse_changes(run: RunFolder, requested: Plain) -> None:
    """Refuse a config that differs in more than its limits from that which the run began with."""
    changed = [key for key in changed_keys(requested, run.state()) if key not in LIMITS]
    if changed:
        listed = describe(changed, requested, run.state())
        raise InputError(
            f"{run.path} belongs to another config. What differs: {listed}. Choose another "
            f"{option('out')}, or train with {option('overwrite')} to replace the run."
        )


def ensure_records(
    config: Config, requested: Plain, run: RunFolder, on_step: OnStep | None, begun: bool = False
) -> None:
    """Write the run's records, unless it has them. `requested` is the config `by_content`.

    A run that has `begun`, or has trained, keeps its records for as long as they are whole.
    """
    begun = begun or run.has_training()
    manifest = reusable(run.records, None if begun else inputs_of(requested))
    if manifest is not None:
        log.info("Reusing the records in %s.", run.records)
    elif begun and run.state().records_version < Manifest.version:
        raise DamagedFile(
            f"{run.records} is missing or damaged, and an earlier mtl split its rows in another "
            f"way. Restore it from a copy, or train with {option('overwrite')}."
        )
    else:
        manifest = _replace_records(config, inputs_of(requested), run, on_step)
    for warning in manifest.warnings:
        log.warning("%s", warning)
    for name, task in manifest.tasks.items():
        own = [split for split in task.shards if task.own_split(split) == split]
        sizes = ", ".join(f"{task.rows(split):,} {split}" for split in own)
        origin = f", from {some(task.labels_from)}" if task.labels_from else ""
        log.info("%s: %s; %s%s.", name, sizes, _answers(task), origin)
    for note in manifest.notes:
        log.info("%s", note)


def _answers(task: TaskRecords) -> str:
    if task.outputs is not None:
        return ", ".join(f"{x.name} ({_answers(x)})" for x in task.outputs if not x.members)
    return f"{len(task.labels)} labels" if task.labels else task.objective.wording.answers


def _replace_records(
    config: Config, inputs: Plain, run: RunFolder, on_step: OnStep | None
) -> Manifest:
    """Build the records beside the old ones, which go only at the end."""
    scratch = run.records.with_name(f".{run.records.name}{PARTIAL}")
    shutil.rmtree(scratch, ignore_errors=True)
    try:
        manifest = build_records(config, inputs, scratch, on_step)
        run.begin()  # the folder becomes a run only now that its input has proved readable
        replace_folder(scratch, run.records)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    with run.updating() as state:
        state.records_version = manifest.format_version
    return manifest
