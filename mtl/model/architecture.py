"""The shape of one task's network, and the weights that it needs."""

import math
from dataclasses import dataclass

import numpy as np

Shapes = dict[str, tuple[int, ...]]
DISCRIMINATOR_UNITS = 64


@dataclass(frozen=True)
class Architecture:
    """Tasks with equal architectures share one traced graph."""

    classes: int
    pairs: str | None  # aligned | bilinear | None for single texts
    symmetric: bool
    encoders: tuple[str, ...]  # shared, private, or both
    pooled: bool  # whether a second head is shared with tasks whose labels mean the same
    dim: int
    widths: tuple[int, ...]
    filters: int
    hidden: int

    @property
    def sides(self) -> int:
        return 1 if self.pairs is None else 2

    @property
    def maxima(self) -> int:
        """The max-pooled features of one encoder."""
        return len(self.widths) * self.filters

    def parts(self) -> dict[str, Shapes]:
        """The weights, grouped by who else uses them. Only `own` is this task's alone."""
        parts: dict[str, Shapes] = {}
        own: Shapes = {}
        if "shared" in self.encoders:
            parts["shared"] = self._encoder("shared")
            if self.pairs == "aligned":
                parts["shared_alignment"] = self._alignment("shared")
        if "private" in self.encoders:
            own |= self._encoder("private")
            own |= self._alignment("private") if self.pairs == "aligned" else {}
        if self.pooled:
            parts["pool"] = self._head("pool", 1)
        return parts | {"own": own | self._head("head", len(self.encoders))}

    def size(self) -> int:
        """The number of weights, without the embedding table."""
        return sum(math.prod(shape) for part in self.parts().values() for shape in part.values())

    def _encoder(self, name: str) -> Shapes:
        return {
            f"{name}/taps": (sum(self.widths), self.filters, self.dim),
            f"{name}/bias": (len(self.widths), self.filters),
        }

    def _alignment(self, name: str) -> Shapes:
        return {
            f"{name}/alignment_taps": (sum(self.widths), self.filters, self.dim + 2),
            f"{name}/token/kernel": (2 * self.dim + 2, self.filters),
            f"{name}/token/bias": (self.filters,),
        }

    def _head(self, name: str, encoders: int) -> Shapes:
        size = encoders * (self.maxima + self.filters * (self.pairs == "aligned"))
        shapes: Shapes = {}
        if self.pairs == "bilinear":
            shapes[f"{name}/bilinear"] = (size, size)
            size = (1 if self.symmetric else 2) * size + 1
        elif self.pairs == "aligned":
            size *= 3 if self.symmetric else 4
        if self.hidden:
            shapes |= dense_shapes(f"{name}/hidden", size, self.hidden)
        return shapes | dense_shapes(f"{name}/out", self.hidden or size, self.classes)


def dense_shapes(name: str, inputs: int, outputs: int) -> Shapes:
    return {f"{name}/kernel": (inputs, outputs), f"{name}/bias": (outputs,)}


def discriminator_shapes(features: int, tasks: int) -> Shapes:
    hidden = dense_shapes("discriminator/hidden", features, DISCRIMINATOR_UNITS)
    return hidden | dense_shapes("discriminator/out", DISCRIMINATOR_UNITS, tasks)


def initial_vector(shapes: Shapes, random: np.random.Generator) -> np.ndarray:
    """Fresh weights, end to end in one vector: an optimizer then needs one op for them all."""
    pieces = []
    for name, shape in shapes.items():
        inputs = 3 * shape[-1] if name.endswith("taps") else shape[0]
        limit = (
            0
            if name.endswith("bias")
            else 1 / inputs
            if name.endswith("bilinear")
            else inputs**-0.5
        )
        pieces.append(random.uniform(-limit, limit, math.prod(shape)))
    return np.concatenate(pieces).astype(np.float32)


def named_arrays(shapes: Shapes, vector: np.ndarray) -> dict[str, np.ndarray]:
    pieces = np.split(vector, np.cumsum([math.prod(shape) for shape in shapes.values()])[:-1])
    return {name: piece.reshape(shapes[name]) for name, piece in zip(shapes, pieces, strict=True)}
