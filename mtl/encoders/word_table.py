"""What turns token ids into the vectors that the encoders read."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from mtl.config.schema import Config
from mtl.core.parameters import ParamGroup
from mtl.files import Arrays

if TYPE_CHECKING:  # describing a network starts no TensorFlow
    from mtl.data.records.store import Records
    from mtl.ops.convolution import Packed


@dataclass(frozen=True)
class Backbone:
    """The word table. Another backbone is a subclass, listed in `architecture.BACKBONES`."""

    dim: int
    name: ClassVar[str | None] = None  # in stored files; those that name none have this one
    # Its weights with a row for each word. A batch reads only its own words' rows, and the tasks
    # of a run store them once.
    tables: ClassVar[tuple[str, ...]] = ("embedding",)

    def to_json(self) -> dict[str, Any]:
        """Its part of a stored architecture."""
        return {"dim": self.dim}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Backbone":
        return cls(stored["dim"])

    def groups(self, config: Config) -> tuple[ParamGroup, ...]:
        names, frozen = ("embedding", "embedding", "optimizer/embedding"), config.vectors.frozen
        return (ParamGroup(*names, (), "adagrad", "embedding", frozen=frozen, per_task=False),)

    def initial(self, records: "Records") -> Arrays:
        """The first values of its groups, by name."""
        return {"embedding": records.vectors()}

    def int8_axes(self) -> dict[str, int]:
        """Its large weights, each with the axis along which eight-bit values share a step."""
        return dict.fromkeys(self.tables, 1)

    def vectors(self, weights: Mapping[str, Any], batch: "Packed") -> Any:
        """Those that `batch.word` points into. Each table holds the rows of `batch.words`."""
        return weights["embedding"]
