"""What will be trained: every `auto` decided from the data, and the run's phases."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from mtl.config.load import encoder_name, set_key
from mtl.config.schema import Config
from mtl.core.labels import Pool
from mtl.core.task import Input
from mtl.data.records.store import Records
from mtl.errors import InputError, suggest
from mtl.network.backbone import backbone_for
from mtl.ngrams.pools import as_listed, pools_for
from mtl.runs.state import Inheritance
from mtl.training.phases import ALONE, FINETUNE, JOINT, Phase, discriminator_for, network_for
from mtl.training.tasks import TrainingTask, pace_setter, training_tasks

_BY_KIND: dict[str, dict[str, float]] = {
    "hidden": {"pairs": 128, "texts": 0},
    "dropout": {"pairs": 0.3, "texts": 0.5},
    "word_dropout": {"pairs": 0.03, "texts": 0.2},
}
# What `max_epochs: auto` aims at: steps, and the fewest and most epochs.
_EFFORT = {JOINT: (4000, 3, 20), FINETUNE: (500, 2, 8), ALONE: (2000, 3, 20)}


@dataclass(frozen=True)
class ResolvedConfig:
    config: Config  # without any `auto`; its plain form is what a run stores
    inherited: Inheritance
    tasks: dict[str, TrainingTask]
    pools: list[Pool]
    phases: list[Phase]


def resolve(requested: Config, records: Records, inherited: Inheritance) -> ResolvedConfig:
    if (target := requested.target) not in (None, *records.tasks):
        raise InputError(f"target {target!r} is not a task. {suggest(str(target), records.tasks)}")
    config = _with(requested, _settings(requested, records, inherited))
    tasks, setting = training_tasks(config, records.tasks), config.model.pools
    unshared = setting == "auto" and config.model.sharing == "none"
    pools = [] if unshared else pools_for(setting, records, tasks)
    phases = list(_phases(config, records, tasks, pools, inherited))
    listed = [as_listed(pool, tasks) for pool in pools]
    decided = {"model.pools": listed if setting == "auto" else setting}
    known = [JOINT, FINETUNE, *(f"{ALONE}-{task}" for task in tasks)]
    for key, field in (("max_epochs", "epochs"), ("eval_every", "eval_every")):
        given = getattr(config.train, key)
        if isinstance(given, dict) and (unknown := [name for name in given if name not in known]):
            raise InputError(
                f"train.{key}: there is no phase {unknown[0]!r}. {suggest(unknown[0], known)}"
            )
        decided[f"train.{key}"] = _pinned(given, {p.name: getattr(p, field) for p in phases})
    return ResolvedConfig(_with(config, decided), inherited, tasks, pools, phases)


def _with(config: Config, decided: dict[str, Any]) -> Config:
    plain = config.model_dump()
    for key, value in decided.items():
        set_key(plain, key, value, key)
    return Config.model_validate(plain)


def _settings(config: Config, records: Records, inherited: Inheritance) -> dict[str, Any]:
    """The values of the keys that the tasks and phases depend on."""
    model, train, several = config.model, config.train, len(records.tasks) > 1
    decided: dict[str, Any] = {"vectors.dim": records.manifest.dim}
    for step in ("finetune", "guard"):
        if getattr(train, step) == "auto":
            decided[f"train.{step}"] = bool(config.target and several and model.sharing == "auto")
        elif getattr(train, step) and config.target is None:
            raise InputError(f"train.{step} works on the target. Set `target`, or remove it.")
    if model.sharing == "auto":
        decided["model.sharing"] = "shared_private" if several else "none"
    kinds = {Input(task.pair).kind for task in records.tasks.values()}
    for key, defaults in _BY_KIND.items():
        decided[f"model.{key}"] = _pinned(
            getattr(model, key), {k: v for k, v in defaults.items() if k in kinds}
        )
    if train.embedding_rate == "auto":
        slow = encoder_name(config.vectors.source) or inherited.encoder_vectors
        decided["train.embedding_rate"] = 0.01 if slow else 0.15
    if train.batch_size == "auto":
        rows = sum(task.rows("train") for task in records.tasks.values())
        decided["train.batch_size"] = 32 << sum(rows > n for n in (50_000, 200_000, 800_000))
    return decided


def _phases(
    config: Config,
    records: Records,
    tasks: dict[str, TrainingTask],
    pools: list[Pool],
    inherited: Inheritance,
) -> Iterator[Phase]:
    model, train, target = config.model, config.train, config.target
    backbone = backbone_for(config, records)
    # Alignment taps that no earlier task has trained are new, and would stay random.
    shared = {"shared", "shared_alignment"} if inherited.alignment else {"shared"}
    frozen = shared if train.freeze_shared else set()

    def phase(name: str, members: list[TrainingTask], sharing: str, size: int) -> Phase:
        networks = [network_for(task, config, sharing, pools, backbone, frozen) for task in members]
        adversary = len(members) > 1 and model.adversarial > 0 and not frozen
        every = size if train.eval_every == "epoch" else int(np.clip(size, 25, 2000))
        return Phase(
            name,
            {network.task.name: network for network in networks},
            discriminator_for(networks) if adversary else None,
            size,
            _pinned(train.max_epochs, {name: _epochs(name, members, records, size)}),
            _pinned(train.eval_every, {name: every}),
        )

    alone = sorted(tasks, key=lambda task: task != target)
    if model.sharing != "none":
        paces = [pace_setter(tasks, target)] * len(tasks) if train.scale_batches else tasks.values()
        yield phase(JOINT, list(tasks.values()), model.sharing, sum(task.batches for task in paces))
        if target is not None and train.finetune:
            yield phase(FINETUNE, [tasks[target]], model.sharing, tasks[target].batches)
        alone = alone[: bool(train.guard)]
    elif train.max_steps is not None and train.max_steps < len(tasks):
        raise InputError("train.max_steps leaves a task without a step. Raise it.")
    for name in alone:
        yield phase(f"{ALONE}-{name}", [tasks[name]], "none", tasks[name].batches)


def _epochs(phase: str, tasks: list[TrainingTask], records: Records, steps_per_epoch: int) -> int:
    steps, fewest, most = _EFFORT[phase.split("-")[0]]
    if any(task.input.pair for task in tasks):
        steps //= 2  # a pair brings two texts, and matching is learnt early
    elif max(records.rows(task.name, "dev").lengths.mean() for task in tasks) < 32:
        steps *= 2  # a step on short texts teaches less, and costs less
    # A handful of rows needs more passes, just to make enough steps.
    least = math.ceil(steps / 20 / steps_per_epoch)
    return max(int(np.clip(round(steps / steps_per_epoch), fewest, most)), least)


def _pinned(given: Any, automatic: dict[str, Any]) -> Any:
    """One value where all are equal, else one for each kind or phase."""
    if not isinstance(given, str | dict):
        return given
    values = {k: given.get(k, v) if isinstance(given, dict) else v for k, v in automatic.items()}
    return values if len(set(values.values())) > 1 else next(iter(values.values()))
