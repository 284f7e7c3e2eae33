"""How a model is stored: as an outline in JSON, and the arrays that the outline names.

A kept model's header has an outline, and so has the seal of an export.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from mtl.core.module import Module, Weights
from mtl.core.objectives.kinds import HasObjective
from mtl.core.stored import Stored, key


class StoredModule(Stored):
    """A `Module` without its arrays."""

    kind: str = key("kind")
    settings: dict[str, Any] = key("settings", {})
    arrays: dict[str, str] = key("arrays")  # for each of its weights: the array that holds it

    def weights(self, arrays: Weights) -> dict[str, Any]:
        """Return its weights, out of all the model's arrays."""
        return {name: arrays[stored] for name, stored in self.arrays.items()}

    def module(self, kinds: Iterable[type[Module]], arrays: Weights | None = None) -> Any:
        """Return it as the one of `kinds` that it names. Without `arrays`, it has no weights."""
        by_name = {kind.kind: kind for kind in kinds}
        module = by_name[self.kind].from_settings(self.settings)
        return module if arrays is None else module.with_weights(self.weights(arrays))


class StoredOutput(HasObjective):
    """An `Output` without its arrays."""

    name: str | None = key("name", None)
    hidden: bool = key("hidden", False)
    metric: str | None = key("metric", None)
    columns: dict[str, Any] | None = key("columns", None)
    labels: list[str] = key("labels")
    parts: list[StoredModule] = key("parts")
    mix: StoredModule = key("mix")
    calibration: StoredModule | None = key("calibration", None)
    rowless: StoredModule | None = key("rowless", None)


class Outline(Stored):
    """A model's modules. It has no encoder or CNNs where none of its parts reads them."""

    encoder: StoredModule | None = key("encoder", None)
    cnns: StoredModule | None = key("cnns", None)
    outputs: list[StoredOutput] = key("outputs")
    joints: list[StoredModule] = key("joints", [])
    familiarity: StoredModule | None = key("familiarity", None)


def _equal(first: np.ndarray, second: np.ndarray) -> bool:
    return first.dtype == second.dtype and np.array_equal(first, second)


class ArrayCollector:
    """Gathers a model's arrays while its outline is made. One that modules share is held once."""

    def __init__(self, arrays: Weights | None = None) -> None:
        self.arrays = dict(arrays or {})

    def add(self, module: Module, scope: str) -> StoredModule:
        """Take the module's weights, under names that begin with `scope`, and describe it."""
        names = {}
        for name, array in module.weights.items():
            same = [stored for stored, other in self.arrays.items() if other is array]
            if not same and name in module.tables:  # a table's outputs read the same n-grams
                same = [stored for stored, other in self.arrays.items() if _equal(other, array)]
            names[name] = same[0] if same else scope + name
            self.arrays[names[name]] = array
        return StoredModule(kind=module.kind, settings=module.settings(), arrays=names)
