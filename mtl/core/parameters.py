"""Weights in groups. A group is stored and updated as one variable, and says how it trains."""

import math
import zlib
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np


class Weight(NamedTuple):
    """One array of a layout."""

    name: str
    shape: tuple[int, ...]
    limit: float  # fresh values lie within ±limit. 0 marks a bias, which the L2 loss spares.


Layout = tuple[Weight, ...]


@dataclass(frozen=True)
class ParamGroup:
    """Tasks share a group by giving it the same `name`, and its optimizer by the same `moments`.

    Groups that differ only in those two are equal, so that their tasks share a traced step.
    """

    role: str  # its name within a step
    name: str = field(compare=False)  # its variable's, in checkpoints
    moments: str = field(compare=False)
    layout: Layout  # its weights, end to end; none for a table that is read by rows
    optimizer: str  # adam, adamw or sgd; for a table, adagrad
    rate: str = "learning"  # a field of the step's `Rates`
    weight_decay: float = 0.0
    frozen: bool = False
    per_task: bool = True  # whether its optimizer counts only this task's steps
    predicts: bool = True  # false for the discriminator, which is neither clipped nor kept

    @property
    def by_rows(self) -> bool:
        """Whether it is a table, of which a step reads and updates only some rows."""
        return not self.layout

    def fresh_vector(self, seed: int) -> np.ndarray:
        """Return its first values. They go by its name, whatever else the run trains."""
        random = np.random.default_rng([seed, zlib.crc32(self.name.encode())])
        return initial_vector(self.layout, random)


def dense_layout(name: str, inputs: int, outputs: int) -> Layout:
    """Return the kernel and the bias of a dense layer."""
    kernel = Weight(f"{name}/kernel", (inputs, outputs), inputs**-0.5)
    return kernel, Weight(f"{name}/bias", (outputs,), 0)


def size_of(layout: Layout) -> int:
    """Return the number of values in all its weights."""
    return sum(math.prod(weight.shape) for weight in layout)


def initial_vector(layout: Layout, random: np.random.Generator) -> np.ndarray:
    """Return fresh values for all its weights, end to end."""
    pieces = [random.uniform(-limit, limit, math.prod(shape)) for _, shape, limit in layout]
    return np.concatenate(pieces).astype(np.float32)


def named_arrays(layout: Layout, vector: np.ndarray) -> dict[str, np.ndarray]:
    """Return each weight by its name, as a view of the vector that has them all."""
    pieces = np.split(vector, np.cumsum([math.prod(weight.shape) for weight in layout])[:-1])
    return {w.name: piece.reshape(w.shape) for w, piece in zip(layout, pieces, strict=True)}
