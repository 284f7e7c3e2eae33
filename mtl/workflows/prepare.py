"""`mtl prepare`: the records, and the store of vectors, without training."""

from pathlib import Path

from mtl.config.load import encoder_name
from mtl.config.schema import Config
from mtl.console import OnStep
from mtl.data.records.manifest import inputs_of
from mtl.data.unlabeled import with_unlabeled_target
from mtl.pipeline.records import ensure_records, refuse_changes
from mtl.runs.changes import by_content
from mtl.runs.folder import RunFolder
from mtl.warm_start.settings import with_warm_start


def prepare(config: Config, out: Path, on_step: OnStep | None = None, begun: bool = False) -> None:
    """Write the records. With `begun`, those in `out` have results that they must go on fitting."""
    config = with_warm_start(with_unlabeled_target(config), out)
    requested = by_content(config)
    run = RunFolder(out)
    if config.backbone or encoder_name(config.vectors.source) or encoder_name(config.teacher):
        from mtl.training.distributed.devices import limit_threads

        limit_threads(config.train.threads)
    with run.claimed():
        trained = run.has_training()
        if trained:
            state = run.state()
            if inputs_of(requested) not in (inputs_of(state.requested), inputs_of(state.pinned)):
                refuse_changes(run, requested)
        ensure_records(config, requested, run, on_step, begun)
        if not trained:
            run.write_config(config)
        if config.backbone:
            from mtl.data.records.store import Records
            from mtl.planning.encoders import encode_texts

            encode_texts(config, Records(run.records), on_step)
