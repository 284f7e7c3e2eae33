"""A pretrained transformer as the backbone: its shape, its weights' names, and its top layers."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from mtl.config.schema import Config
from mtl.core.parameters import Layout, ParamGroup, Weight, dense_layout
from mtl.encoders.word_table import Backbone
from mtl.errors import InputError
from mtl.files import Arrays
from mtl.text.pieces import PieceTokenizer, piece_tokenizer

if TYPE_CHECKING:
    from mtl.data.records.store import Records
    from mtl.ops.convolution import Packed

# The mean of each dimension of its last vectors, and the factor that gives it a variance of 1.
CENTRE, SCALE = "backbone/centre", "backbone/scale"


@dataclass(frozen=True)
class Transformer(Backbone):
    source: str  # NAME@COMMIT, or a folder's name
    fingerprint: str  # of the weights that the run began with
    layers: int
    heads: int
    inner: int  # the width of a feed-forward layer
    epsilon: float
    prefix: str  # what the model expects before each text
    max_tokens: int
    tuned: int = 0  # the top layers that train
    name: ClassVar[str] = "transformer"
    tables: ClassVar[tuple[str, ...]] = ()

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Transformer":
        return cls(**{field.name: stored[field.name] for field in fields(cls)})

    @property
    def depth(self) -> int:
        """The layers whose result never changes, and so is stored."""
        return self.layers - self.tuned

    def tuning(self, layers: int | str) -> "Transformer":
        if isinstance(layers, int) and layers > self.layers:
            raise InputError(
                f"train.backbone_layers is {layers}, and {self.source} has {self.layers}. Give "
                "that many at most, or `all`."
            )
        return replace(self, tuned=self.layers if isinstance(layers, str) else layers)

    def tokenizer(self, weights: Mapping[str, Any]) -> PieceTokenizer:
        return piece_tokenizer(weights, self.to_json())

    def layout(self, layers: range) -> Layout:
        def norm(name: str) -> Layout:
            return tuple(Weight(f"{name}/{end}", (self.dim,), 0) for end in ("scale", "bias"))

        found: Layout = ()
        for name in (f"backbone/{layer}" for layer in layers):
            found += dense_layout(f"{name}/attention", self.dim, 3 * self.dim)
            found += dense_layout(f"{name}/mix", self.dim, self.dim) + norm(f"{name}/mix_norm")
            found += dense_layout(f"{name}/widen", self.dim, self.inner)
            found += dense_layout(f"{name}/narrow", self.inner, self.dim)
            found += norm(f"{name}/narrow_norm")
        return found

    def frozen_weights(self, weights: Mapping[str, Any]) -> dict[str, Any]:
        """Those of `weights` that `bert.frozen_vectors` reads."""
        parts = {"words", "positions", "norm", *map(str, range(self.depth))}
        starts = tuple(f"backbone/{part}{end}" for part in parts for end in ("/", "_step/"))
        return {name: w for name, w in weights.items() if f"{name}/".startswith(starts)}

    def int8_axes(self) -> dict[str, int]:
        kernels = (w.name for w in self.layout(range(self.layers)) if w.limit)
        return dict.fromkeys(kernels, 0) | {"backbone/words": 1, "backbone/positions": 1}

    def _layouts(self) -> dict[str, Layout]:
        standard = tuple(Weight(name, (self.dim,), 0) for name in (CENTRE, SCALE))
        found = {"standard": standard, "backbone": self.layout(range(self.depth, self.layers))}
        return {name: layout for name, layout in found.items() if layout}

    def groups(self, config: Config) -> tuple[ParamGroup, ...]:
        """One optimizer serves all tasks, since its moments are twice the layers' size."""
        return tuple(
            replace(group, frozen=name == "standard", per_task=False)
            for name, layout in self._layouts().items()
            for group in [ParamGroup(name, name, f"optimizer/{name}", layout, "adam", "backbone")]
        )

    def initial(self, records: "Records") -> Arrays:
        found = {}
        for name, layout in self._layouts().items():
            weights = records.backbone_weights(weight.name for weight in layout)
            found[name] = np.concatenate([array.ravel() for array in weights.values()])
        return found

    def vectors(self, weights: Mapping[str, Any], batch: "Packed") -> Any:
        """`weights` has the frozen layers' result, as `vectors`."""
        from mtl.encoders.transformer_layers import run_layers

        top = range(self.depth, self.layers)
        x = run_layers(self, weights, weights["vectors"], batch.lengths, top)
        return (x - weights[CENTRE]) * weights[SCALE]
