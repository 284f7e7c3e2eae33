"""`mtl prepare`, which is also the first stage of training."""

import logging
from pathlib import Path

from mtl.config.safe_yaml import dump_yaml
from mtl.config.schema import Config
from mtl.errors import InputError
from mtl.files import write_text
from mtl.records.manifest import Manifest, by_content, inputs_of, reusable
from mtl.workflows.changes import LIMITS, Plain, changed_keys, describe
from mtl.workflows.folder import RunFolder

log = logging.getLogger(__name__)


def prepare(config: Config, out: Path) -> Manifest:
    plain, run = by_content(config), RunFolder(out)
    with run.claimed():
        trained = run.has_training()
        if trained and inputs_of(plain) not in (
            inputs_of(run.state()[k]) for k in ("requested", "pinned")
        ):
            refuse_changes(run, plain)
        manifest = ensure_records(config, plain, run)
        if not trained:
            write_config(config, run)
        return manifest


def refuse_changes(run: RunFolder, plain: Plain) -> None:
    state = run.state()
    if changed := [key for key in changed_keys(plain, state) if key not in LIMITS]:
        listed = "; ".join(describe(key, plain, state) for key in changed[:8])
        raise InputError(
            f"{run.path} belongs to another config. What differs: {listed}. Choose another --out, "
            "or replace the run with `mtl train --overwrite`."
        )


def ensure_records(config: Config, plain: Plain, run: RunFolder) -> Manifest:
    inputs = inputs_of(plain)
    if manifest := reusable(run.records, inputs):
        log.info("Reusing the records in %s.", run.records)
    else:
        from mtl.records.build import build_records

        # The folder becomes a run only when its input has proved readable.
        manifest = build_records(config, inputs, run.records, before_placing=run.update)
    for warning in manifest.warnings:
        log.warning("%s", warning)
    for name, task in manifest.tasks.items():
        sizes = ", ".join(f"{task.rows(split):,} {split}" for split in task.shards)
        log.info("%s: %s; %d labels.", name, sizes, len(task.labels))
    return manifest


def write_config(config: Config, run: RunFolder) -> None:
    plain = config.model_dump()
    plain["tasks"] = {
        name: task.model_dump(exclude_defaults=True) for name, task in config.tasks.items()
    }
    write_text(run.config, dump_yaml(plain))
