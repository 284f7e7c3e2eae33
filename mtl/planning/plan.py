"""What will be trained. It is decided once, from the config and the records, and passed down."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from mtl.config.load import BUILT_IN_VECTORS
from mtl.config.overrides import set_key
from mtl.config.schema import Config, Train
from mtl.core.labels import Pool
from mtl.data.records.store import Records
from mtl.errors import InputError, suggest
from mtl.planning.defaults import decide, main_task, pinned
from mtl.planning.phases import ALONE, FINETUNE, FROZEN, JOINT, REFIT, Phase
from mtl.planning.pools import LabelMaps, as_listed, check_labels_from, pools_for
from mtl.planning.sequence import PhasePlanner
from mtl.planning.tasks import TrainingOutput, TrainingTask, training_tasks
from mtl.runs.state import Inheritance

REFIT_EPOCHS = 3


@dataclass(frozen=True, kw_only=True)
class Plan:
    """A run's config with every `auto` decided, and the tasks, pools and phases that follow."""

    config: Config  # its plain form is what a run stores
    inherited: Inheritance
    tasks: dict[str, TrainingTask]
    pools: list[Pool]
    phases: list[Phase]  # none for a task without dev rows
    main: str | None  # the target, or the only task
    label_maps: LabelMaps  # those that the rows suggest

    def phase(self, name: str) -> Phase:
        """Return the phase of this name."""
        return next(phase for phase in self.phases if phase.name == name)

    @property
    def outputs(self) -> dict[str, TrainingOutput]:
        """The outputs of all its tasks, by name."""
        return _outputs_of(self.tasks)

    @property
    def judged(self) -> str | None:
        """The task that the verdict is about."""
        unlabeled = (name for name, task in self.tasks.items() if task.stored.labels_from)
        return self.main or next(unlabeled, None)

    @property
    def few_rows(self) -> str | None:
        """The task that is trained in the way that suits few rows, if any is."""
        return self.main if self.config.train.few_rows else None

    @property
    def refitted(self) -> str | None:
        """The task whose chosen model goes on to train on its dev rows, if any does."""
        return self.main if self.config.train.refit else None

    @property
    def folded(self) -> str | None:
        """The task whose training rows also weigh its parts, through folds, if any.

        Folds would undersell a network that knows more than the linear models, as it sits them out.
        """
        config = self.config
        borrows = config.teacher or config.start_from or config.train.backbone_layers
        if borrows or config.vectors.source not in BUILT_IN_VECTORS or not config.train.refit:
            return None
        return self.few_rows

    @cached_property
    def refits(self) -> list[Phase]:
        """For each network that the refitted task may end with: the phase that would refit it."""
        by_shape = {}
        for phase in self.phases:
            if self.refitted in phase.networks:
                network = phase.networks[self.refitted]
                task = network.task
                batches = task.batches + math.ceil(task.stored.rows("dev") / task.batch_size)
                by_shape[network.shape] = Phase(
                    name=REFIT,
                    kind=REFIT,
                    networks={task.name: network},
                    steps_per_epoch=batches,
                    epochs=REFIT_EPOCHS,
                    eval_every=batches,
                )
        return list(by_shape.values())


def make_plan(requested: Config, records: Records, inherited: Inheritance) -> Plan:
    """Decide all that the config leaves open. `inherited` is from the run in `start_from`."""
    target = requested.target
    if target not in (None, *records.tasks):
        raise InputError(f"target {target!r} is not a task. {suggest(str(target), records.tasks)}")
    config = _with(requested, decide(requested, records, inherited))
    tasks = training_tasks(config, records.tasks)
    outputs = _outputs_of(tasks)
    decided: dict[str, Any] = {}
    if config.model.pools == "auto" and config.model.sharing == "none":
        pools: list[Pool] = []
        label_maps: LabelMaps = {}
        check_labels_from(config, records, outputs, pools=None)
    else:
        pools, label_maps = pools_for(config, records, outputs)
        check_labels_from(config, records, outputs, pools)
    if config.model.pools == "auto":
        decided["model.pools"] = [as_listed(pool, outputs) for pool in pools]
    phases = []
    if all(task.holds_out for task in records.tasks.values()):
        phases = PhasePlanner(config, records, tasks, pools, inherited).phases()
        decided |= _lengths_of(phases, config.train, list(tasks))
    return Plan(
        config=_with(config, decided),
        inherited=inherited,
        tasks=tasks,
        pools=pools,
        phases=phases,
        main=main_task(target, records.tasks),
        label_maps=label_maps,
    )


def _outputs_of(tasks: dict[str, TrainingTask]) -> dict[str, TrainingOutput]:
    return {output.name: output for task in tasks.values() for output in task.outputs}


def _lengths_of(phases: list[Phase], train: Train, tasks: list[str]) -> dict[str, Any]:
    """Return the settings that are given by phase, as the phases have them."""
    known = [JOINT, FINETUNE, FROZEN]
    known += [f"{kind}-{task}" for kind in (ALONE, FROZEN) for task in tasks]
    by_phase = {
        "max_epochs": {phase.name: phase.epochs for phase in phases},
        "eval_every": {phase.name: phase.eval_every for phase in phases},
    }
    decided = {}
    for key, values in by_phase.items():
        given = getattr(train, key)
        unknown = [name for name in given if name not in known] if isinstance(given, dict) else []
        if unknown:
            raise InputError(
                f"train.{key}: there is no phase {unknown[0]!r}. {suggest(unknown[0], known)}"
            )
        decided[f"train.{key}"] = pinned(given, values)
    return decided


def _with(config: Config, decided: dict[str, Any]) -> Config:
    plain = config.model_dump()
    for key, value in decided.items():
        set_key(plain, key, value, key)
    return Config.model_validate(plain)
