"""The variables of a phase: weights, and each optimizer's moments."""

import math
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from mtl.backend import tf
from mtl.files import Arrays
from mtl.model.architecture import Shapes, discriminator_shapes, initial_vector, named_arrays
from mtl.training.plan import JOINT, Phase, Plan
from mtl.training.updates import LARGEST_LOSS_SCALE

MEMORY_ROWS = 128  # features kept for the discriminator, over all tasks
INITIAL_ACCUMULATOR = 1e-6


def vector_names(plan: Plan, phase: Phase, task: str) -> dict[str, str]:
    """The name of the weight vector behind each part of the task's architecture."""
    shape, pool = plan.architecture(task, phase), plan.pool_of(task, phase)
    names = {"own": f"task/{task}"}
    if pool is not None:
        names["pool"] = f"pool/{pool[0]}" + "/symmetric" * shape.symmetric
    return {part: names.get(part, part) for part in shape.parts()}


def task_weights(plan: Plan, phase: Phase, task: str, snapshot: Mapping[str, Any]) -> Arrays:
    """What one task's network reads, by name, out of a phase's weight vectors."""
    parts = plan.architecture(task, phase).parts()
    weights = {"embedding": snapshot["embedding"]}
    for part, name in vector_names(plan, phase, task).items():
        weights |= named_arrays(parts[part], np.asarray(snapshot[name]))
    if (pool := plan.pool_of(task, phase)) is not None:
        weights["pool/order"] = np.array(pool[1], np.int32)
    return weights


def has_adversary(plan: Plan, phase: Phase) -> bool:
    rivals = phase.name == JOINT and len(phase.tasks) > 1
    return rivals and plan.config.model.adversarial > 0 and "shared" not in plan.frozen(phase)


def fresh_vector(plan: Plan, name: str, shapes: Shapes) -> np.ndarray:
    """Seeded by name, a task alone starts alike whatever else the run trains."""
    random = np.random.default_rng([plan.config.seed, zlib.crc32(name.encode())])
    return initial_vector(shapes, random)


class State:
    """Fresh variables, but for those that `given` has values for, which are taken out of it."""

    def __init__(self, plan: Plan, phase: Phase, given: Arrays | None = None) -> None:
        self.plan, self.phase, self._given = plan, phase, given or {}
        self.variables: dict[str, tf.Variable] = {}
        self._add("optimizer/loss_scale", np.array([LARGEST_LOSS_SCALE, 0], np.float32))
        table = plan.records.vectors()
        self._add("embedding", table)
        self._add("optimizer/embedding", np.full(len(table), INITIAL_ACCUMULATOR, np.float32))
        for task in phase.tasks:
            parts = plan.architecture(task, phase).parts()
            for part, name in vector_names(plan, phase, task).items():
                self._add_trained(name, parts[part], f"optimizer/task/{task}/{part}")
        if has_adversary(plan, phase):
            tasks, size = len(phase.tasks), plan.architecture(phase.tasks[0], phase).maxima
            self._add_trained(
                "discriminator", discriminator_shapes(size, tasks), "optimizer/discriminator"
            )
            rows = int(np.clip(math.ceil(MEMORY_ROWS / tasks), 4, 32))
            self._add("discriminator/memory", np.zeros((tasks, rows, size), np.float32))

    def _add(self, name: str, value: np.ndarray) -> None:
        # With the number of words left open, runs on other corpora can reuse a step's trace.
        by_word = name in ("embedding", "optimizer/embedding") and not tf.distribute.has_strategy()
        shape = [None, *value.shape[1:]] if by_word else None
        self.variables[name] = tf.Variable(self._given.pop(name, value), shape=shape)

    def _add_trained(self, name: str, shapes: Shapes, optimizer: str) -> None:
        if name not in self.variables:
            self._add(name, fresh_vector(self.plan, name, shapes))
        for moment in ("m", "v"):
            self._add(f"{optimizer}/{moment}", np.zeros(self.variables[name].shape, np.float32))

    def of_task(self, task: str) -> dict[str, tf.Variable]:
        """All that a step of this task may change, under names that are alike for every task."""
        names = {"embedding": "embedding", "embedding/accumulator": "optimizer/embedding"}
        names["loss_scale"] = "optimizer/loss_scale"
        trained = {
            part: (name, f"optimizer/task/{task}/{part}")
            for part, name in vector_names(self.plan, self.phase, task).items()
        }
        if "discriminator" in self.variables:
            trained["discriminator"] = "discriminator", "optimizer/discriminator"
            names["memory"] = "discriminator/memory"
        for part, (name, optimizer) in trained.items():
            names |= {part: name, f"{part}/m": f"{optimizer}/m", f"{part}/v": f"{optimizer}/v"}
        return {role: self.variables[name] for role, name in names.items()}

    def arrays(self) -> Arrays:
        return {name: variable.numpy() for name, variable in self.variables.items()}

    def snapshot(self) -> Arrays:
        """The weights that make predictions."""
        others = ("optimizer/", "discriminator")
        return {
            name: v.numpy() for name, v in self.variables.items() if not name.startswith(others)
        }
