"""The variables of a phase: weights, and each optimizer's moments."""

import math
import zlib
from collections.abc import Sequence

import numpy as np

from mtl.backend import tf
from mtl.core.parameters import ParamGroup, initial_vector
from mtl.data.records.store import Records
from mtl.files import Arrays
from mtl.planning.phases import Phase
from mtl.training.optimizers import LARGEST_LOSS_SCALE, Variables

MEMORY_ROWS = 128  # features kept for the discriminator, over all tasks
INITIAL_ACCUMULATOR = 1e-6


def fresh_vector(group: ParamGroup, seed: int) -> np.ndarray:
    """Seeded by name, a task alone starts alike whatever else the run trains."""
    random = np.random.default_rng([seed, zlib.crc32(group.name.encode())])
    return initial_vector(group.layout, random)


class TrainState:
    """Fresh variables, but for those that `given` has values for, which are taken out of it."""

    def __init__(self, phase: Phase, records: Records, seed: int, given: Arrays) -> None:
        self._phase, self._seed, self._given = phase, seed, given
        self.variables: dict[str, tf.Variable] = {}
        shape = phase.networks[phase.tasks[0]].shape
        initial = shape.backbone.initial(records)
        scale = np.array([LARGEST_LOSS_SCALE, 0], np.float32)
        self._common = self._add("loss_scale", "optimizer/loss_scale", scale)
        self._own = {t: self._add_groups(n.groups, initial) for t, n in phase.networks.items()}
        if phase.discriminator:
            rows = int(np.clip(math.ceil(MEMORY_ROWS / len(phase.tasks)), 4, 32))
            memory = np.zeros((len(phase.tasks), rows, shape.judged), np.float32)
            self._common |= self._add_groups([phase.discriminator], {})
            self._common |= self._add("memory", "discriminator/memory", memory)

    def _add(self, role: str, name: str, value: np.ndarray, by_rows: bool = False) -> Variables:
        if name not in self.variables:
            # With the number of words left open, runs on other corpora can reuse a step's trace.
            shape = (
                [None, *value.shape[1:]] if by_rows and not tf.distribute.has_strategy() else None
            )
            self.variables[name] = tf.Variable(self._given.pop(name, value), shape=shape)
        return {role: self.variables[name]}

    def _add_groups(self, groups: Sequence[ParamGroup], initial: Arrays) -> Variables:
        found: Variables = {}
        for group in groups:
            role, value = group.role, initial.get(group.name)
            value = fresh_vector(group, self._seed) if value is None else value
            found |= self._add(role, group.name, value, group.by_rows)
            if group.by_rows:
                sums = np.full(len(value), INITIAL_ACCUMULATOR, np.float32)
                found |= self._add(f"{role}/accumulator", group.moments, sums, True)
            for moment in () if group.by_rows else "mv":
                zeros = np.zeros_like(value)
                found |= self._add(f"{role}/{moment}", f"{group.moments}/{moment}", zeros)
        return found

    def of_task(self, task: str) -> Variables:
        """All that a step of this task may change, under names that are alike for every task."""
        return self._common | self._own[task]

    def arrays(self) -> Arrays:
        return {name: variable.numpy() for name, variable in self.variables.items()}

    def snapshot(self) -> Arrays:
        """The weights that make predictions."""
        names = dict.fromkeys(group.name for group in self._phase.groups)
        return {name: self.variables[name].numpy() for name in names}
