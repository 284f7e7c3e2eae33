"""`mtl prepare`, which is also the first stage of training."""

import logging
import shutil
from contextlib import ExitStack
from pathlib import Path

from mtl.config.load import SPLITS, encoder_name, map_paths, paths_of
from mtl.config.safe_yaml import dump_yaml
from mtl.config.schema import Config
from mtl.errors import InputError
from mtl.files import PARTIAL, write_text
from mtl.records.manifest import Manifest, by_content, inputs_of, reusable
from mtl.runs.changes import LIMITS, Plain, changed_keys, describe
from mtl.runs.earlier import EarlierRun
from mtl.runs.folder import STORED_ROWS, RunFolder, replace_folder
from mtl.workflows.borrowing import settled

log = logging.getLogger(__name__)


def prepare(config: Config, out: Path) -> Manifest:
    config = settled(config, out)
    plain, run = by_content(config), RunFolder(out)
    with run.claimed():
        trained = run.has_training()
        if trained and inputs_of(plain) not in (
            inputs_of(run.state()[k]) for k in ("requested", "pinned")
        ):
            refuse_changes(run, plain)
        manifest = ensure_records(config, plain, run, settled=trained)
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


def ensure_records(config: Config, plain: Plain, run: RunFolder, *, settled: bool) -> Manifest:
    """With `settled`, the config's pools may be those that `auto` chose after the teacher."""
    inputs = inputs_of(plain)
    if manifest := reusable(run.records, inputs, ignoring=("teacher_pools",) * settled):
        log.info("Reusing the records in %s.", run.records)
    else:
        manifest = _build_records(config, inputs, run)
    for warning in manifest.warnings:
        log.warning("%s", warning)
    for name, task in manifest.tasks.items():
        sizes = ", ".join(f"{task.rows(split):,} {split}" for split in task.shards)
        log.info("%s: %s; %d labels.", name, sizes, len(task.labels))
    return manifest


def _build_records(config: Config, inputs: Plain, run: RunFolder) -> Manifest:
    """All that can be refused is, before the long work. The old records go only at the end."""
    from mtl.pretrained.encoder import open_encoder
    from mtl.records.build import Draft

    scratch = run.records.with_name(f".{run.records.name}{PARTIAL}")
    shutil.rmtree(scratch, ignore_errors=True)
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, scratch, ignore_errors=True)
        encoders = {
            source: stack.enter_context(open_encoder(name))
            for source in dict.fromkeys([config.vectors.source, config.teacher])
            if (name := encoder_name(source))
        }
        earlier = EarlierRun(config.start_from) if config.start_from else None
        draft, teacher = Draft(config, earlier, scratch), None
        if earlier and config.train.freeze_shared:
            earlier.refuse_names(list(draft.tasks))
        if config.teacher is not None:
            from mtl.teaching.lesson import find_teacher, teach

            teacher = find_teacher(draft, encoders.get(config.teacher))
        draft.warnings[:] = [_by_key(warning, config) for warning in draft.warnings]
        draft.write(inputs, encoders.get(config.vectors.source))
        if teacher is not None:
            teach(teacher, draft)
        run.update()  # the folder becomes a run only now that its input has proved readable
        replace_folder(scratch, run.records)
    return Manifest.read(run.records)


def _by_key(message: str, config: Config) -> str:
    """Rows from memory go by their key, not by the file that holds them."""
    for name, task in config.tasks.items():
        for split in SPLITS:
            for path in paths_of(task, split):
                if STORED_ROWS.fullmatch(path.name):
                    message = message.replace(str(path), f"tasks.{name}.{split}")
    return message


def write_config(config: Config, run: RunFolder) -> None:
    plain = config.model_dump()
    plain["tasks"] = {
        name: task.model_dump(exclude_defaults=True) for name, task in config.tasks.items()
    }
    map_paths(plain, run.portable)
    write_text(run.config, dump_yaml(plain))
