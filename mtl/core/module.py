"""The base of everything in a model that has weights."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, ClassVar, Self

from pydantic import TypeAdapter

Weights = Mapping[str, Any]  # by name: arrays, or tensors while a graph is being built
_adapter: Callable[[type], TypeAdapter] = cache(TypeAdapter)


@dataclass(frozen=True, kw_only=True)
class Module:
    """Some weights, and the settings that say what is computed with them.

    A subclass's fields are its settings. They are stored under their names, so a field is never
    renamed, and a new one gets the default that older models behaved as. Modules with equal
    settings are equal whatever their weights, and so share one traced graph.
    """

    kind: ClassVar[str]  # its name in stored files
    tables: ClassVar[tuple[str, ...]] = ()  # the weights whose length depends on the corpus
    weights: Weights = field(default_factory=dict, compare=False, repr=False)

    def with_weights(self, weights: Weights) -> Self:
        """Return a copy that has these weights in place of its own."""
        return replace(self, weights=weights)

    def settings(self) -> dict[str, Any]:
        """Return the settings as JSON values."""
        return _adapter(type(self)).dump_python(self, mode="json", exclude={"weights"})

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Self:
        """Return the module, without weights, whose `settings` these are."""
        return _adapter(cls).validate_python(settings)

    def int8_axes(self) -> dict[str, int]:
        """Return its large weights, each with the axis along which 8-bit values share a step."""
        return {}

    def integer_kernels(self) -> list[str]:
        """Return those of them that onnxruntime multiplies in integers."""
        return []

    def for_export(self) -> Self:
        """Return the module in the form in which an exported graph holds it."""
        return self
