"""What will be trained: every `auto` decided from the data, and the run's phases."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mtl.config.load import BUILT_IN_VECTORS, set_key
from mtl.config.schema import Config
from mtl.core.labels import Pool
from mtl.data.records.store import Records
from mtl.errors import InputError, suggest
from mtl.planning.defaults import FEW_ROWS, decide, main_task, pinned
from mtl.planning.encoders import backbones_for
from mtl.planning.phases import (
    ALONE,
    FINETUNE,
    FROZEN,
    JOINT,
    REFIT,
    Phase,
    discriminator_for,
    is_preliminary,
    network_for,
    shares,
)
from mtl.planning.pools import LabelMaps, as_listed, check_labels_from, pools_for
from mtl.planning.tasks import TrainingTask, pace_setter, training_tasks
from mtl.runs.state import Inheritance

# What `max_epochs: auto` aims at: steps, and the fewest and most epochs.
_EFFORT = {JOINT: (4000, 3, 20), FINETUNE: (500, 2, 8), ALONE: (2000, 3, 20)}
_EFFORT_WITH_HEAD_START, _EFFORT_OF_TUNING, REFIT_EPOCHS = (600, 3, 10), (150, 1, 5), 3
# Here the n-gram path carries the mix, and a network that trains longer adds nothing to it.
_BRIEF_ON_LONG_TEXTS, _BRIEF_ON_PAIRS = (1500, 2, 20), {JOINT: (700, 1, 20), ALONE: (400, 2, 20)}
MOST_BRIEF_PAIRS = 10_000
EVALUATIONS_WITH_HEAD_START = 12  # of which those within it are skipped


@dataclass(frozen=True)
class Plan:
    config: Config  # without any `auto`; its plain form is what a run stores
    inherited: Inheritance
    tasks: dict[str, TrainingTask]
    pools: list[Pool]
    phases: list[Phase]
    main: str | None  # the target, or the only task
    label_maps: LabelMaps  # those that the rows suggest

    @property
    def judged(self) -> str | None:
        """The task that the verdict is about."""
        return self.main or next((n for n, t in self.tasks.items() if t.stored.labels_from), None)

    @cached_property
    def refits(self) -> list[Phase]:
        """For each network that the main task may end with: the phase that would refit it."""
        found = {}
        for phase in self.phases if self.config.train.refit else ():
            if (network := phase.networks.get(str(self.main))) is not None:
                task = network.task
                size = task.batches + math.ceil(task.stored.rows("dev") / task.batch_size)
                sizes = size, REFIT_EPOCHS, size
                found[network.shape] = Phase(REFIT, {task.name: network}, None, *sizes)
        return list(found.values())


def resolve(requested: Config, records: Records, inherited: Inheritance) -> Plan:
    if (target := requested.target) not in (None, *records.tasks):
        raise InputError(f"target {target!r} is not a task. {suggest(str(target), records.tasks)}")
    config = _with(requested, decide(requested, records, inherited))
    tasks, setting = training_tasks(config, records.tasks), config.model.pools
    unshared = setting == "auto" and config.model.sharing == "none"
    pools, label_maps = ([], {}) if unshared else pools_for(config, records, tasks)
    check_labels_from(config, records, tasks, None if unshared else pools)
    phases = list(_phases(config, records, tasks, pools, inherited))
    listed = [as_listed(pool, tasks) for pool in pools]
    decided = {"model.pools": listed if setting == "auto" else setting}
    known = [JOINT, FINETUNE, FROZEN, *(f"{kind}-{t}" for kind in (ALONE, FROZEN) for t in tasks)]
    for key, field in (("max_epochs", "epochs"), ("eval_every", "eval_every")):
        given = getattr(config.train, key)
        if isinstance(given, dict) and (unknown := [name for name in given if name not in known]):
            raise InputError(
                f"train.{key}: there is no phase {unknown[0]!r}. {suggest(unknown[0], known)}"
            )
        decided[f"train.{key}"] = pinned(given, {p.name: getattr(p, field) for p in phases})
    config, main = _with(config, decided), main_task(config, records)
    return Plan(config, inherited, tasks, pools, phases, main, label_maps)


def _with(config: Config, decided: dict[str, Any]) -> Config:
    plain = config.model_dump()
    for key, value in decided.items():
        set_key(plain, key, value, key)
    return Config.model_validate(plain)


def _phases(
    config: Config,
    records: Records,
    tasks: dict[str, TrainingTask],
    pools: list[Pool],
    inherited: Inheritance,
) -> Iterator[Phase]:
    model, train, target = config.model, config.train, config.target
    backbones = backbones_for(config, records)
    # Alignment taps that no earlier task has trained are new, and would stay random.
    shared = {"shared", "shared_alignment"} if inherited.alignment else {"shared"}
    frozen = shared if train.freeze_shared else set()

    def phase(name: str, members: list[TrainingTask], sharing: str, size: int) -> Phase:
        backbone, encode = backbones[0 if is_preliminary(name) else -1]
        networks = [
            network_for(t, config, sharing, pools, backbone, encode, frozen) for t in members
        ]
        adversary = len(members) > 1 and model.adversarial > 0 and not frozen
        tuning = backbone != backbones[0][0]
        head_start = float(train.head_start) if len(members) > 1 and not tuning else 0.0
        effort = _effort(name, members, config, records, head_start > 0, tuning)
        automatic = _epochs(*effort, size)
        epochs = pinned(train.max_epochs, {name: automatic})
        every = min(size, epochs * size // EVALUATIONS_WITH_HEAD_START) if head_start else size
        every = size if train.eval_every == "epoch" else int(np.clip(every, 25, 2000))
        return Phase(
            name,
            {network.task.name: network for network in networks},
            discriminator_for(networks) if adversary else None,
            size,
            epochs,
            pinned(train.eval_every, {name: every}),
            head_start,
        )

    def with_preliminary(name: str, first: str, *arguments: Any) -> Iterator[Phase]:
        """New heads would send noise into the pretrained layers, so they train before those."""
        if len(backbones) > 1:
            yield phase(first, *arguments)
        yield replace(phase(name, *arguments), follows=first if len(backbones) > 1 else None)

    alone = sorted(tasks, key=lambda task: task != target)
    if model.sharing != "none":
        paces = [pace_setter(tasks, target)] * len(tasks) if train.scale_batches else tasks.values()
        size = sum(task.batches for task in paces)
        yield from with_preliminary(JOINT, FROZEN, list(tasks.values()), model.sharing, size)
        if target is not None and train.finetune:
            closing = phase(FINETUNE, [tasks[target]], model.sharing, tasks[target].batches)
            yield replace(closing, follows=JOINT)
        alone = alone[:1] if train.guard else []
    elif train.max_steps is not None and train.max_steps < len(tasks) * len(backbones):
        raise InputError("train.max_steps leaves a task without a step. Raise it.")
    for name in alone:
        names = f"{ALONE}-{name}", f"{FROZEN}-{name}"
        yield from with_preliminary(*names, [tasks[name]], "none", tasks[name].batches)


def _effort(
    phase: str,
    tasks: list[TrainingTask],
    config: Config,
    records: Records,
    head_start: bool,
    tuning: bool,
) -> tuple[int, int, int]:
    if tuning or head_start:
        return _EFFORT_OF_TUNING if tuning else _EFFORT_WITH_HEAD_START
    kind = phase.split("-")[0] if not is_preliminary(phase) else JOINT if shares(phase) else ALONE
    steps, fewest, most = _EFFORT[kind]
    borrows = config.backbone or config.teacher or config.vectors.source not in BUILT_IN_VECTORS
    helped = config.model.ngrams and not borrows and len(records.tasks) > 1
    if any(task.input.pair for task in tasks):
        target = records.tasks.get(str(config.target))
        helped = helped and config.target in [task.name for task in tasks]
        if helped and target and FEW_ROWS < target.rows("train") <= MOST_BRIEF_PAIRS:
            return _BRIEF_ON_PAIRS.get(kind, _EFFORT[kind])
        return steps // 2, fewest, most  # a pair brings two texts, and matching is learnt early
    if max(records.rows(task.name, "dev").lengths.mean() for task in tasks) < 32:
        return steps * 2, fewest, most  # a step on short texts teaches less, and costs less
    return _BRIEF_ON_LONG_TEXTS if helped and kind == JOINT else (steps, fewest, most)


def _epochs(steps: int, fewest: int, most: int, steps_per_epoch: int) -> int:
    # A handful of rows needs more passes, just to make enough steps.
    least = math.ceil(steps / 20 / steps_per_epoch)
    return max(int(np.clip(round(steps / steps_per_epoch), fewest, most)), least)
