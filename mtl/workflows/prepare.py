"""`mtl prepare`, which is also the first stage of training."""

import logging
import shutil
import warnings
from contextlib import ExitStack
from pathlib import Path

from mtl.config.load import encoder_name
from mtl.config.schema import Config
from mtl.console import OnStep
from mtl.data.records.manifest import Manifest, inputs_of, reusable
from mtl.data.seen import NOTHING_SEEN
from mtl.data.unlabeled import with_unlabeled_target
from mtl.errors import InputError, option, some
from mtl.files import PARTIAL, DamagedFile
from mtl.runs.changes import LIMITS, by_content, changed_keys, describe
from mtl.runs.folder import RunFolder, replace_folder
from mtl.runs.state import Plain
from mtl.warm_start.earlier_run import EarlierRun
from mtl.warm_start.settings import with_warm_start

log = logging.getLogger(__name__)


def prepare(config: Config, out: Path, on_step: OnStep | None = None, begun: bool = False) -> None:
    """Write the records. With `begun`, those in `out` have results that they must go on fitting."""
    config = with_warm_start(with_unlabeled_target(config), out)
    plain, run = by_content(config), RunFolder(out)
    if config.backbone:
        from mtl.training.distributed.devices import limit_threads

        limit_threads(config.train.threads)
    with run.claimed():
        state = run.state() if (trained := run.has_training()) else None
        if state and inputs_of(plain) not in map(inputs_of, (state.requested, state.pinned)):
            refuse_changes(run, plain)
        ensure_records(config, plain, run, on_step, begun)
        if not trained:
            run.write_config(config)
        if config.backbone:
            from mtl.data.records.store import Records
            from mtl.planning.encoders import encode_texts

            encode_texts(config, Records(run.records), on_step)


def refuse_changes(run: RunFolder, plain: Plain) -> None:
    if changed := [key for key in changed_keys(plain, run.state()) if key not in LIMITS]:
        listed = describe(changed, plain, run.state())
        raise InputError(
            f"{run.path} belongs to another config. What differs: {listed}. Choose another "
            f"{option('out')}, or train with {option('overwrite')} to replace the run."
        )


def ensure_records(
    config: Config, plain: Plain, run: RunFolder, on_step: OnStep | None, begun: bool = False
) -> None:
    """A run that has begun keeps its records as long as they are whole."""
    begun = begun or run.has_training()
    if manifest := reusable(run.records, None if begun else inputs_of(plain)):
        log.info("Reusing the records in %s.", run.records)
    elif begun and run.state().records_version < Manifest.version:
        raise DamagedFile(
            f"{run.records} is missing or damaged, and an earlier mtl split its rows in another "
            f"way. Restore it from a copy, or train with {option('overwrite')}."
        )
    else:
        manifest = _build_records(config, inputs_of(plain), run, on_step)
    for warning in manifest.warnings:
        log.warning("%s", warning)
    for name, task in manifest.tasks.items():
        own = [split for split in task.shards if task.own_split(split) == split]
        sizes = ", ".join(f"{task.rows(split):,} {split}" for split in own)
        origin = f", from {some(task.labels_from)}" if task.labels_from else ""
        log.info("%s: %s; %d labels%s.", name, sizes, len(task.labels), origin)


def _build_records(
    config: Config, inputs: Plain, run: RunFolder, on_step: OnStep | None
) -> Manifest:
    """All that can be refused is, before the long work. The old records go only at the end."""
    from mtl.data.records.draft import Draft
    from mtl.preparing.old_encoder import open_encoder
    from mtl.preparing.vectors import choose_words

    scratch = run.records.with_name(f".{run.records.name}{PARTIAL}")
    shutil.rmtree(scratch, ignore_errors=True)
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, scratch, ignore_errors=True)
        # Idle workers are meant to stop, to free their memory. joblib starts another if need be.
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", "A worker stopped while some jobs were given")
        encoders = {
            source: stack.enter_context(open_encoder(name))
            for source in dict.fromkeys([config.vectors.source, config.teacher])
            if (name := encoder_name(source))
        }
        earlier = EarlierRun(config.start_from) if config.start_from else None
        seen = earlier.folder.seen() if earlier else NOTHING_SEEN
        if config.backbone:  # this starts TensorFlow, for which a refusal should not have to wait
            from mtl.preparing.backbone import add_backbone, named_backbone

            named = named_backbone(config, earlier)
        draft, teacher = Draft(config, seen, scratch), None
        if earlier and config.train.freeze_shared:
            earlier.refuse_names(list(draft.tasks))
        if config.backbone:
            add_backbone(draft, named)
        if config.teacher is not None:
            from mtl.preparing.teachers.teaching import find_teacher, teach

            teacher = find_teacher(draft, encoders.get(config.teacher), on_step)
        word_table = choose_words(draft, encoders.get(config.vectors.source), earlier)
        if teacher is not None:
            teach(teacher, draft)
        manifest = draft.write(inputs, word_table)
        run.begin()  # the folder becomes a run only now that its input has proved readable
        replace_folder(scratch, run.records)
        with run.updating() as state:
            state.records_version = manifest.format_version
    return manifest
