"""The shape of one task's network, and the weights that it needs. It starts no TensorFlow."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from mtl.core.module import Module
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


@dataclass(frozen=True, kw_only=True)
class Architecture:
    """A network as it trains, without weights. Equal architectures share one traced graph."""

    input: Input
    objective: Objective
    encoder: Encoder
    cnns: Cnns
    heads: Heads

    @property
    def pooled(self) -> bool:
        """Whether it has a head in common with the other tasks of a pool."""
        return self.heads.pool_classes > 0

    def pieces(self) -> dict[str, Layout]:
        """Return the weights above the encoder, for each CNN and each head that it has."""
        cnns, sentence = self.cnns, self.encoder.sentence_dim
        pieces = {name: cnns.layout(name) for name in cnns.names}
        pieces[HEAD] = self.heads.layout(HEAD, sum(map(cnns.features, cnns.names)) + sentence)
        if self.pooled:
            pieces[POOL] = self.heads.layout(POOL, cnns.features(SHARED) + sentence)
        return pieces

    def roles(self) -> dict[str, Layout]:
        """Return the same weights by who uses them. Only `own` is this task's alone."""
        pieces = self.pieces()
        roles = {}
        if SHARED in pieces:
            roles["shared"] = self.cnns.filter_layout(SHARED)
            if self.cnns.aligned:
                roles["shared_alignment"] = self.cnns.alignment_layout(SHARED)
        if POOL in pieces:
            roles["pool"] = pieces[POOL]
        roles["own"] = pieces.get(PRIVATE, ()) + pieces[HEAD]
        return roles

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
