"""The variables of a phase: weights, and each optimizer's moments."""

import math
from collections.abc import Sequence

import numpy as np

from mtl.backend import tf
from mtl.core.parameters import ParamGroup
from mtl.data.records.store import Records
from mtl.files import Arrays
from mtl.planning.phases import Phase
from mtl.training.optimizers import LARGEST_LOSS_SCALE, Variables

MEMORY_ROWS = 128  # features kept for the discriminator, over all tasks
INITIAL_ACCUMULATOR = 1e-6


class TrainState:
    """Fresh variables, but for those that `given` has values for, which are taken out of it."""

    def __init__(self, phase: Phase, records: Records, seed: int, given: Arrays) -> None:
        self._phase = phase
        self._seed = seed
        self._given = given
        self.variables: dict[str, tf.Variable] = {}
        shape = phase.networks[phase.tasks[0]].shape
        initial = shape.encoder.initial(records)
        scale = np.array([LARGEST_LOSS_SCALE, 0], np.float32)
        self._common = self._add("loss_scale", "optimizer/loss_scale", scale)
        self._own = {t: self._add_groups(n.groups, initial) for t, n in phase.networks.items()}
        if phase.discriminator:
            rows = int(np.clip(math.ceil(MEMORY_ROWS / len(phase.tasks)), 4, 32))
            memory = np.zeros((len(phase.tasks), rows, shape.cnns.judged), np.float32)
            self._common |= self._add_groups([phase.discriminator], {})
            self._common |= self._add("memory", "discriminator/memory", memory)

    def _add(self, role: str, name: str, value: np.ndarray, by_rows: bool = False) -> Variables:
        if name not in self.variables:
            # With the number of words left open, runs on other corpora can reuse a step's trace.
            shape = None
            if by_rows and not tf.distribute.has_strategy():
                shape = [None, *value.shape[1:]]
            self.variables[name] = tf.Variable(self._given.pop(name, value), shape=shape)
        return {role: self.variables[name]}

    def _add_groups(self, groups: Sequence[ParamGroup], initial: Arrays) -> Variables:
        found: Variables = {}
        for group in groups:
            role = group.role
            value = initial[group.name] if group.name in initial else group.fresh_vector(self._seed)
            found |= self._add(role, group.name, value, group.by_rows)
            if group.by_rows:
                sums = np.full(len(value), INITIAL_ACCUMULATOR, np.float32)
                found |= self._add(f"{role}/accumulator", group.moments, sums, by_rows=True)
                continue
            for moment in ("m", "v"):
                zeros = np.zeros_like(value)
                found |= self._add(f"{role}/{moment}", f"{group.moments}/{moment}", zeros)
        return found

    def of_task(self, task: str) -> Variables:
        """Return all that a step of this task may change, under names alike for every task."""
        return self._common | self._own[task]

    def arrays(self) -> Arrays:
        """Return the values of all variables, as a checkpoint holds them."""
        return {name: variable.numpy() for name, variable in self.variables.items()}

    def snapshot(self) -> Arrays:
        """Return the values of the variables that make predictions."""
        names = dict.fromkeys(group.name for group in self._phase.groups)
        return {name: self.variables[name].numpy() for name in names}
