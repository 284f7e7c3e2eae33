"""The shape of one task's network, and the weights that it needs. It starts no TensorFlow."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from mtl.core.module import Module, Weights
from mtl.core.objectives.objective import Objective
from mtl.core.parameters import Layout, Weight, dense_layout
from mtl.core.task import Input
from mtl.encoders.encoder import Encoder

SHARED, PRIVATE = "shared", "private"  # the two CNNs
HEAD, POOL = "head", "pool"  # a task's own head, and the one that it shares with its pool
POOL_ORDER = "pool/order"  # the pool's class for each of the task's; -1 for one it does not share
BOTTLENECK_LAYER = "shared/bottleneck"
DISCRIMINATOR_UNITS = 64


@dataclass(frozen=True, kw_only=True)
class Cnns(Module):
    """The shared CNN, the private one, or both. They read an encoder's vectors."""

    kind = "cnns"
    names: tuple[str, ...]  # SHARED comes first
    dim: int  # of the encoder's vectors
    widths: tuple[int, ...]
    filters: int
    aligned: bool  # whether each token of a pair also sees what it matches in the other text
    bottleneck: int = 0  # the features that the shared CNN's maxima are reduced to, if any
    side_by_side: bool = False  # whether its weights are those that `joined` gives

    @property
    def maxima(self) -> int:
        """The number of max-pooled features of one CNN."""
        return len(self.widths) * self.filters

    @property
    def judged(self) -> int:
        """The number of the shared CNN's first features, which the discriminator reads."""
        return self.bottleneck or self.maxima

    def features(self, name: str) -> int:
        """Return the number of features that one CNN gives a text."""
        size = self.judged if name == SHARED else self.maxima
        return size + self.filters if self.aligned else size

    def filter_layout(self, name: str) -> Layout:
        """Return the weights that one CNN has for single texts and pairs alike."""
        bias = Weight(f"{name}/bias", (len(self.widths), self.filters), 0)
        layout: Layout = (self._taps(f"{name}/taps", self.dim), bias)
        if name == SHARED and self.bottleneck:
            layout += dense_layout(BOTTLENECK_LAYER, self.maxima, self.bottleneck)
        return layout

    def alignment_layout(self, name: str) -> Layout:
        """Return the weights that one CNN has only for aligned pairs."""
        if not self.aligned:
            return ()
        token = dense_layout(f"{name}/token", 2 * self.dim + 2, self.filters)
        return self._taps(f"{name}/alignment_taps", self.dim + 2), *token

    def layout(self, name: str) -> Layout:
        """Return all the weights of one CNN."""
        return self.filter_layout(name) + self.alignment_layout(name)

    def _taps(self, name: str, inputs: int) -> Weight:
        return Weight(name, (sum(self.widths), self.filters, inputs), (3 * inputs) ** -0.5)

    def joined(self, concatenate: Callable[[list[Any], int], Any]) -> Self:
        """Return a copy whose CNNs' weights lie side by side, so that one convolution runs both."""
        if self.side_by_side:
            return self

        def both(weight: str, axis: int) -> Any:
            return concatenate([self.weights[f"{name}/{weight}"] for name in self.names], axis)

        weights = {"taps": both("taps", 1), "bias": both("bias", 1)}
        if self.aligned:
            weights["taps"] = concatenate([weights["taps"], both("alignment_taps", 1)], 2)
            weights["token/kernel"] = both("token/kernel", 1)
            weights["token/bias"] = both("token/bias", 0)
        if self.bottleneck:
            for name in (f"{BOTTLENECK_LAYER}/kernel", f"{BOTTLENECK_LAYER}/bias"):
                weights[name] = self.weights[name]
        return replace(self, weights=weights, side_by_side=True)

    def for_export(self) -> Self:
        return self.joined(np.concatenate)


@dataclass(frozen=True, kw_only=True)
class Heads:
    """The layers from the CNNs' features to one output's logits. Its fields are stored."""

    input: Input
    comparison: str | None  # of a pair's texts: aligned or bilinear
    classes: int
    pool_classes: int  # those of a second head, which it shares with its pool; 0 without one
    hidden: int
    offset: float  # added to each logit

    def layout(self, name: str, features: int) -> Layout:
        """Return the weights of HEAD or POOL, which reads so many features of each text."""
        layout: Layout = ()
        size = features
        if self.comparison == "bilinear":
            layout += (Weight(f"{name}/bilinear", (size, size), 1 / size),)
            size = (1 if self.input.symmetric else 2) * size + 1
        elif self.comparison == "aligned":
            size *= 3 if self.input.symmetric else 4
        if self.hidden:
            layout += dense_layout(f"{name}/hidden", size, self.hidden)
        classes = self.classes if name == HEAD else self.pool_classes
        return layout + dense_layout(f"{name}/out", self.hidden or size, classes)


class Trunk(NamedTuple):
    """What a model's outputs have in common. It lacks what none of their parts reads."""

    input: Input
    encoder: Encoder | None
    cnns: Cnns | None


class OutputShape(NamedTuple):
    """One output of a network as it trains."""

    objective: Objective
    heads: Heads

    @property
    def pooled(self) -> bool:
        """Whether it has a head in common with the other outputs of a pool."""
        return self.heads.pool_classes > 0


def of_output(number: int, name: str) -> str:
    """Return what a network calls one output's piece, role or weight of this name."""
    return f"{number}/{name}" if number else name


@dataclass(frozen=True, kw_only=True)
class Architecture:
    """A network as it trains, without weights. Equal architectures share one traced graph."""

    input: Input
    encoder: Encoder
    cnns: Cnns
    outputs: tuple[OutputShape, ...]

    def head_layouts(self, number: int) -> dict[str, Layout]:
        """Return the weights of one output's HEAD and of any POOL, as that output names them."""
        cnns, sentence, output = self.cnns, self.encoder.sentence_dim, self.outputs[number]
        layouts = {HEAD: output.heads.layout(HEAD, sum(map(cnns.features, cnns.names)) + sentence)}
        if output.pooled:
            layouts[POOL] = output.heads.layout(POOL, cnns.features(SHARED) + sentence)
        return layouts

    def head_weights(self, number: int, weights: Weights) -> dict[str, Any]:
        """Return those weights, out of all the network's."""
        names = [weight.name for layout in self.head_layouts(number).values() for weight in layout]
        return {name: weights[of_output(number, name)] for name in names}

    def pieces(self) -> dict[str, Layout]:
        """Return the weights above the encoder, for each CNN and each head that it has."""
        pieces = {name: self.cnns.layout(name) for name in self.cnns.names}
        for number in range(len(self.outputs)):
            for name, layout in self.head_layouts(number).items():
                renamed = (w._replace(name=of_output(number, w.name)) for w in layout)
                pieces[of_output(number, name)] = tuple(renamed)
        return pieces

    def roles(self) -> dict[str, Layout]:
        """Return the same weights by who uses them. Only `own` is this task's alone."""
        pieces = self.pieces()
        roles = {}
        if SHARED in pieces:
            roles["shared"] = self.cnns.filter_layout(SHARED)
            if self.cnns.aligned:
                roles["shared_alignment"] = self.cnns.alignment_layout(SHARED)
        own = pieces.get(PRIVATE, ())
        for number, output in enumerate(self.outputs):
            own += pieces[of_output(number, HEAD)]
            if output.pooled:
                roles[of_output(number, POOL)] = pieces[of_output(number, POOL)]
        return roles | {"own": own}

    def layout(self) -> Layout:
        """Return all the weights above the encoder."""
        return sum(self.roles().values(), ())


def last_layer(head: str) -> tuple[str, str]:
    """Return the names of the kernel and the bias that give a head's logits."""
    return f"{head}/out/kernel", f"{head}/out/bias"


def discriminator_layout(features: int, tasks: int) -> Layout:
    """Return the weights of a discriminator that tells so many tasks apart."""
    hidden = dense_layout("discriminator/hidden", features, DISCRIMINATOR_UNITS)
    return hidden + dense_layout("discriminator/out", DISCRIMINATOR_UNITS, tasks)
