"""The shape of one task's network, and the weights that it needs."""

from dataclasses import dataclass, replace
from typing import Any

from mtl.core.objectives.objective import Objective
from mtl.core.parameters import Layout, Weight, dense_layout
from mtl.core.task import Input, objective_of
from mtl.encoders.transformer import Transformer
from mtl.encoders.word_table import Backbone

DISCRIMINATOR_UNITS, BOTTLENECK_LAYER = 64, "shared/bottleneck"
BACKBONES: dict[str | None, type[Backbone]] = {
    Backbone.name: Backbone,
    Transformer.name: Transformer,
}


@dataclass(frozen=True)
class Architecture:
    """Tasks with equal architectures share one traced graph."""

    input: Input
    objective: Objective
    classes: int
    backbone: Backbone
    comparison: str | None  # of a pair's texts: aligned or bilinear
    encoders: tuple[str, ...]  # shared, private, or both; none in a model without its network
    pool_classes: int  # those of a second head, which it shares with its pool; 0 without one
    widths: tuple[int, ...]
    filters: int
    hidden: int
    bottleneck: int = 0  # the features that the shared encoder's maxima are reduced to, if any
    window: int | None = None  # the most word ids that it reads of a text, from its two ends

    def to_json(self) -> dict[str, Any]:
        kinds = {"objective": self.objective.name, "backbone": self.backbone.name}
        optional: dict[str, Any] = kinds | {"thresholds": self.objective.thresholds}
        optional["bottleneck"] = self.bottleneck
        optional["window"] = self.window
        return {
            "classes": self.classes,
            "pairs": self.comparison,
            "symmetric": self.input.symmetric,
            "encoders": self.encoders,
            "pooled": self.pooled,
            "pool_classes": self.pool_classes,
            **self.backbone.to_json(),
            "widths": self.widths,
            "filters": self.filters,
            "hidden": self.hidden,
        } | {key: value for key, value in optional.items() if value}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Architecture":
        return cls(
            input=Input(stored["pairs"] is not None, stored["symmetric"]),
            objective=objective_of(stored.get("objective"), stored.get("thresholds")),
            classes=stored["classes"],
            backbone=BACKBONES[stored.get("backbone")].from_json(stored),
            comparison=stored["pairs"],
            encoders=tuple(stored["encoders"]),
            pool_classes=stored.get("pool_classes", stored["classes"] * stored["pooled"]),
            widths=tuple(stored["widths"]),
            filters=stored["filters"],
            hidden=stored["hidden"],
            bottleneck=stored.get("bottleneck", 0),
            window=stored.get("window"),
        )

    @property
    def pooled(self) -> bool:
        return self.pool_classes > 0

    @property
    def transformer(self) -> Transformer | None:
        return self.backbone if isinstance(self.backbone, Transformer) else None

    @property
    def aligned(self) -> bool:
        return self.comparison == "aligned"

    @property
    def maxima(self) -> int:
        """The max-pooled features of one encoder."""
        return len(self.widths) * self.filters

    @property
    def judged(self) -> int:
        """The first features of the shared encoder, which the discriminator reads."""
        return self.bottleneck or self.maxima

    def without_network(self) -> "Architecture":
        return replace(self, encoders=(), pool_classes=0, bottleneck=0)

    def parts(self) -> dict[str, Layout]:
        """The weights above the backbone, by who uses them. Only `own` is this task's alone."""
        parts: dict[str, Layout] = {}
        if "shared" in self.encoders:
            parts["shared"] = self._encoder("shared")
            if self.bottleneck:
                parts["shared"] += dense_layout(BOTTLENECK_LAYER, self.maxima, self.bottleneck)
            if self.aligned:
                parts["shared_alignment"] = self._alignment("shared")
        if self.pooled:
            parts["pool"] = self._head("pool", 1, self.pool_classes)
        own: Layout = ()
        if "private" in self.encoders:
            own = self._encoder("private")
            if self.aligned:
                own += self._alignment("private")
        parts["own"] = own + self._head("head", len(self.encoders), self.classes)
        return parts

    def layout(self) -> Layout:
        return sum(self.parts().values(), ())

    def _taps(self, name: str, inputs: int) -> Weight:
        return Weight(name, (sum(self.widths), self.filters, inputs), (3 * inputs) ** -0.5)

    def _encoder(self, name: str) -> Layout:
        bias = Weight(f"{name}/bias", (len(self.widths), self.filters), 0)
        return self._taps(f"{name}/taps", self.backbone.dim), bias

    def _alignment(self, name: str) -> Layout:
        token = dense_layout(f"{name}/token", 2 * self.backbone.dim + 2, self.filters)
        return self._taps(f"{name}/alignment_taps", self.backbone.dim + 2), *token

    def _head(self, name: str, encoders: int, classes: int) -> Layout:
        of_encoder = self.maxima + self.filters if self.aligned else self.maxima
        size = encoders * of_encoder + self.judged - self.maxima
        if self.transformer:
            size += self.backbone.dim  # the sentence vector
        layout: Layout = ()
        if self.comparison == "bilinear":
            layout += (Weight(f"{name}/bilinear", (size, size), 1 / size),)
            size = (1 if self.input.symmetric else 2) * size + 1
        elif self.aligned:
            size *= 3 if self.input.symmetric else 4
        if self.hidden:
            layout += dense_layout(f"{name}/hidden", size, self.hidden)
        return layout + dense_layout(f"{name}/out", self.hidden or size, classes)


def discriminator_layout(features: int, tasks: int) -> Layout:
    hidden = dense_layout("discriminator/hidden", features, DISCRIMINATOR_UNITS)
    return hidden + dense_layout("discriminator/out", DISCRIMINATOR_UNITS, tasks)
