"""Which phases a run has, and how long each lasts."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mtl.config.load import BUILT_IN_VECTORS
from mtl.config.schema import Config
from mtl.core.labels import Pool
from mtl.data.records.store import Records
from mtl.errors import InputError
from mtl.planning.defaults import FEW_ROWS, pinned
from mtl.planning.encoders import encoders_for
from mtl.planning.phases import (
    ALONE,
    FINETUNE,
    FROZEN,
    JOINT,
    Phase,
    discriminator_for,
    network_for,
)
from mtl.planning.tasks import TrainingTask, pace_setter
from mtl.runs.state import Inheritance


class Effort(NamedTuple):
    """What `max_epochs: auto` aims at."""

    steps: int
    fewest_epochs: int
    most_epochs: int

    def epochs(self, steps_per_epoch: int) -> int:
        """Return the number of epochs that comes closest."""
        wanted = np.clip(round(self.steps / steps_per_epoch), self.fewest_epochs, self.most_epochs)
        # A handful of rows needs more passes, just to make enough steps.
        return max(int(wanted), math.ceil(self.steps / 20 / steps_per_epoch))


_USUAL = {JOINT: Effort(4000, 3, 20), FINETUNE: Effort(500, 2, 8), ALONE: Effort(2000, 3, 20)}
_WITH_HEAD_START = Effort(600, 3, 10)
_WITH_HEAD_START_ON_A_BACKBONE = Effort(300, 3, 10)  # there are no word vectors to learn
_OF_TUNING = Effort(150, 1, 5)
# Here the n-grams or a backbone carry the mix, and a network that trains longer adds nothing to it.
_BRIEF_ON_LONG_TEXTS = Effort(1500, 2, 20)
_BRIEF_ON_PAIRS = {JOINT: Effort(700, 1, 20), ALONE: Effort(400, 2, 20)}
MOST_BRIEF_PAIRS = 10_000
EVALUATIONS_WITH_HEAD_START = 12  # of which those within it are skipped


class PhasePlanner:
    """Lays out the phases for a config whose other `auto` settings are decided."""

    def __init__(
        self,
        config: Config,
        records: Records,
        tasks: dict[str, TrainingTask],
        pools: list[Pool],
        inherited: Inheritance,
    ) -> None:
        self._config = config
        self._records = records
        self._tasks = tasks
        self._pools = pools
        self._encoders = encoders_for(config, records)
        self._frozen_roles = set()
        if config.train.freeze_shared:
            self._frozen_roles.add("shared")
            if inherited.alignment:  # taps that no earlier task has trained would stay random
                self._frozen_roles.add("shared_alignment")

    def phases(self) -> list[Phase]:
        """Return the phases in the order in which they train."""
        train, target, tasks = self._config.train, self._config.target, self._tasks
        phases = []
        alone = sorted(tasks, key=lambda task: task != target)
        if self._config.model.sharing != "none":
            phases += self._with_preliminary(JOINT, JOINT, FROZEN, list(tasks.values()))
            if target is not None and train.finetune:
                closing = self._phase(FINETUNE, FINETUNE, [tasks[target]])
                phases.append(replace(closing, follows=JOINT))
            alone = alone[:1] if train.guard else []
        elif train.max_steps is not None and train.max_steps < len(tasks) * len(self._encoders):
            raise InputError("train.max_steps leaves a task without a step. Raise it.")
        for name in alone:
            phases += self._with_preliminary(
                ALONE, f"{ALONE}-{name}", f"{FROZEN}-{name}", [tasks[name]]
            )
        return phases

    def _with_preliminary(
        self, kind: str, name: str, preliminary_name: str, members: list[TrainingTask]
    ) -> list[Phase]:
        """New heads would send noise into pretrained layers, so they train before those do."""
        if len(self._encoders) == 1:
            return [self._phase(kind, name, members)]
        first = self._phase(kind, preliminary_name, members, preliminary=True)
        return [first, replace(self._phase(kind, name, members), follows=first.name)]

    def _phase(
        self, kind: str, name: str, members: list[TrainingTask], *, preliminary: bool = False
    ) -> Phase:
        model, train = self._config.model, self._config.train
        encoder, feeder = self._encoders[0 if preliminary else -1]
        networks = [
            network_for(
                task,
                self._config,
                sharing="none" if kind == ALONE else model.sharing,
                pools=self._pools,
                encoder=encoder,
                feeder=feeder,
                frozen=self._frozen_roles,
            )
            for task in members
        ]
        size = sum(task.batches for task in members)
        if kind == JOINT and train.scale_batches:
            size = len(members) * pace_setter(self._tasks, self._config.target).batches
        head_start = 0.0
        if networks[0].tunes_backbone:
            effort = _OF_TUNING
        elif len(members) > 1 and train.head_start:
            effort = _WITH_HEAD_START_ON_A_BACKBONE if self._config.backbone else _WITH_HEAD_START
            head_start = float(train.head_start)
        else:
            effort = self._effort(kind, members)
        epochs = pinned(train.max_epochs, {name: effort.epochs(size)})
        every = min(size, epochs * size // EVALUATIONS_WITH_HEAD_START) if head_start else size
        every = size if train.eval_every == "epoch" else int(np.clip(every, 25, 2000))
        adversary = len(members) > 1 and model.adversarial > 0 and not self._frozen_roles
        return Phase(
            name=name,
            kind=kind,
            networks={network.task.name: network for network in networks},
            discriminator=discriminator_for(networks) if adversary else None,
            steps_per_epoch=size,
            epochs=epochs,
            eval_every=pinned(train.eval_every, {name: every}),
            head_start=head_start,
            preliminary=preliminary,
        )

    def _effort(self, kind: str, members: list[TrainingTask]) -> Effort:
        config, usual = self._config, _USUAL[kind]
        borrows = config.backbone or config.teacher or config.vectors.source not in BUILT_IN_VECTORS
        ngrams_lead = config.model.ngrams and not borrows and len(self._tasks) > 1
        if any(task.input.pair for task in members):
            targets = [task for task in members if task.name == config.target]
            rows = targets[0].stored.rows("train") if targets else 0
            if (ngrams_lead or config.backbone) and FEW_ROWS < rows <= MOST_BRIEF_PAIRS:
                return _BRIEF_ON_PAIRS.get(kind, usual)
            # A pair brings two texts, and matching is learnt early.
            return usual._replace(steps=usual.steps // 2)
        if max(self._records.rows(task.name, "dev").lengths.mean() for task in members) < 32:
            # A step on short texts teaches less, and costs less.
            return usual._replace(steps=usual.steps * 2)
        return _BRIEF_ON_LONG_TEXTS if ngrams_lead and kind == JOINT else usual
