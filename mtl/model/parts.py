"""The parts whose logits a kept model adds, and the model of only some of them."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from mtl.encoders.word_table import Backbone
from mtl.model.kept import KeptModel

# The weights that a part's logits are in proportion to.
_FACTORS = {
    "ngrams": ("ngrams/kernel", "ngrams/bias"),
    "network": ("network_weight",),
    "backbone": ("sentence/kernel", "sentence/bias"),
}
PARTS = tuple(_FACTORS)
_OWNERS = {
    "ngrams": "ngrams",
    "sentence": "backbone",
    "mix_bias": None,
    "calibration": None,
}  # the rest is the network's


def shares_of(kept: KeptModel) -> dict[str, float]:
    """The parts that it has, and the weight of each in its mix."""
    mix = kept.origin["mix"]
    end = len(mix) - kept.origin.get("sentence_models", 0)
    found = {"ngrams": mix[1:end], "network": mix[:1], "backbone": mix[end:]}
    return {part: sum(weights) for part, weights in found.items() if weights}


def only(
    kept: KeptModel, factors: Mapping[str, float], bias: np.ndarray | None = None
) -> KeptModel:
    """The model that adds these parts, each times its factor. It has no calibration."""
    shape = kept.shape if "network" in factors else kept.shape.without_network()
    if factors.keys() == {"ngrams"}:
        shape = replace(shape, backbone=Backbone(shape.backbone.dim))

    def is_read(name: str) -> bool:
        if name.startswith("backbone/"):
            return shape.transformer is not None
        return name in ("keys", "stems") or _OWNERS.get(name.split("/")[0], "network") in factors

    weights = {name: array for name, array in kept.weights.items() if is_read(name)}
    for part, factor in factors.items():
        weights |= {name: np.asarray(weights[name] * np.float32(factor)) for name in _FACTORS[part]}
    weights |= {} if bias is None else {"mix_bias": bias.astype(np.float32)}
    return replace(kept, shape=shape, weights=weights, origin=kept.origin | {"parts": [*factors]})
