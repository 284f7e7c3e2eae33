"""What a config leaves to the run that it starts from, and the checks that need no corpus."""

import logging
from pathlib import Path

from mtl.config.load import encoder_name, is_folder
from mtl.config.schema import Config
from mtl.encoders.pretrained.reading import read_model
from mtl.errors import InputError, some
from mtl.runs.folder import ENTRIES, another_out
from mtl.warm_start.earlier_run import EarlierRun

log = logging.getLogger(__name__)
# They decide whether earlier weights fit, so the earlier run's are the defaults.
_INHERITED = {
    "text": ("tokenizer", "max_tokens"),
    "model": ("widths", "filters", "pairs", "hidden"),
}


def with_warm_start(config: Config, out: Path | None = None) -> Config:
    """Return the config with what it takes from `start_from`, for a run in the folder `out`."""
    if out is not None:
        _refuse_replacing_inputs(config, out)
    if config.start_from is None:
        return config
    earlier = EarlierRun(config.start_from)
    config = config.model_copy(deep=True)
    for name, keys in _INHERITED.items():
        section = getattr(config, name)
        for key in set(keys) - section.model_fields_set:
            setattr(section, key, earlier.state.requested[name][key])
    if config.text.rule == "auto":
        config.text.rule = earlier.pinned["text"]["rule"]
    if config.model.bottleneck == "auto" and earlier.shares:
        config.model.bottleneck = earlier.cnns.bottleneck
    _inherit_backbone(config, earlier)
    dim = earlier.pinned["vectors"]["dim"]
    if config.vectors.dim not in ("auto", dim):
        raise InputError(
            f"vectors.dim is {config.vectors.dim}, and {earlier.folder.path} has {dim}, so none "
            "of its weights would fit. Leave vectors.dim out."
        )
    config.vectors.dim = dim
    if config.train.freeze_shared:
        _keep_new_tasks(config, earlier)
    if config.model.sharing == "auto" and len(config.tasks) == 1:
        alone = next(iter(config.tasks.values())).split_by is None
        if alone and (earlier.shares or config.train.freeze_shared):
            config.model.sharing = "shared_private"
    return config


def _refuse_replacing_inputs(config: Config, out: Path) -> None:
    # With a frozen encoder the earlier models are carried over, so a run may grow in place.
    keys = ["teacher"] if config.train.freeze_shared else ["start_from", "teacher"]
    for key in keys:
        source = getattr(config, key)
        if source and not encoder_name(source) and _is_part_of(Path(source), out):
            raise InputError(f"{key} is {source}, which this run would replace. {another_out()}")


def _is_part_of(path: Path, run: Path) -> bool:
    path = path.resolve()
    run = run.resolve()
    return path == run or any(path.is_relative_to(run / name) for name in ENTRIES)


def _inherit_backbone(config: Config, earlier: EarlierRun) -> None:
    """CNNs fit only the vectors that they learnt on. Here `auto` means the earlier run's."""
    path, had = earlier.folder.path, earlier.transformer
    if had is None:
        if config.backbone or config.train.backbone_layers:
            raise InputError(
                f"{path} has no backbone, so its weights would not fit one. Train from the "
                "corpora, or leave out `backbone` and train.backbone_layers."
            )
        return
    name = encoder_name(config.backbone)
    same = name in (None, had.source, had.source.partition("@")[0])
    if name is not None and is_folder(config.backbone):
        same = read_model(name, had.max_tokens).fingerprint == had.fingerprint
    if not same or config.vectors.source not in ("auto", "random"):
        raise InputError(
            f"{path} has the backbone {had.source}, and its weights fit no other vectors. Leave "
            "out `backbone` and vectors.source."
        )
    config.backbone = "auto"


def _keep_new_tasks(config: Config, earlier: EarlierRun) -> None:
    path, model = earlier.folder.path, config.model
    had = earlier.pinned["model"] | {"bottleneck": earlier.cnns.bottleneck}
    for key in ("widths", "filters", "bottleneck"):
        if getattr(model, key) not in ("auto", had[key]):
            raise InputError(
                f"model.{key} differs from that of {path}, so its encoder would not fit. Leave "
                f"model.{key} out."
            )
    if model.sharing == "none":
        raise InputError("train.freeze_shared needs a shared encoder. Leave model.sharing out.")
    old = [name for name in config.tasks if name in earlier.tasks]
    if len(old) == len(config.tasks) or config.target in earlier.tasks:
        raise InputError(
            f"{path} already has {some(old or [config.target])}, and train.freeze_shared keeps its "
            "tasks as they are. Give a new task and target, or train without freezing."
        )
    if old:
        log.info("Not reading %s, which stay as they are in %s.", some(old), path)
    config.tasks = {name: task for name, task in config.tasks.items() if name not in old}
    if model.pools != "auto":
        pools = ({t: x for t, x in pool.items() if t not in earlier.tasks} for pool in model.pools)
        model.pools = [pool for pool in pools if len(pool) > 1]
