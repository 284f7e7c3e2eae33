"""The seal: the last node of an export that can run without TensorFlow.

It has the model's outline, and a digest of all other nodes, which tells an unaltered export. A
model that the kernels cannot run also has a *twin*: the same model for onnxruntime, as an ONNX
graph that takes its large weights from this one's constants.
"""

from pathlib import Path
from typing import Any

import numpy as np

from mtl.core.flat_weights import arrays_by_module
from mtl.core.outline import Outline
from mtl.core.stored import Stored, key
from mtl.files import Arrays
from mtl.runtime.meta import ExportMeta

SEAL = "seal"
SEAL_VERSION = 2  # a change to what the graph computes needs a new one
TWIN = "twin"  # the node that holds the twin, compressed with zlib
WEIGHTS = "weights"  # the scope of the nodes that hold the outline's arrays


class Seal(Stored):
    """What running a graph without TensorFlow needs to know of it, besides its constants."""

    seal_version: int = key("version", SEAL_VERSION)
    digest: str = key("digest")
    outline: Outline = key("outline")
    leak: float = key("leak")  # the slope of the leaky ReLU
    epsilon: float = key("epsilon")  # for standardising the shared CNN's maxima
    twin_weights: list[str] | None = key("twin_weights", None)  # the nodes that any twin reads


def current(
    seal: dict[str, Any], meta: ExportMeta, arrays: Arrays, path: Path | str
) -> tuple[Seal, Arrays]:
    """Return a seal of any version as one of this version, with the arrays that it names.

    The graph under a seal of version 1 has one flat set of weights, whose n-grams are weighted.
    """
    if seal["version"] == SEAL_VERSION:
        return Seal.from_json(seal, path), arrays
    names = arrays_by_module(arrays)
    classes = len(meta.labels)
    arrays = {"mix_bias": np.zeros(classes, np.float32), "one": np.ones((), np.float32)} | arrays
    outline: dict[str, Any] = {}
    parts: list[dict[str, Any]] = []
    if "ngrams" in names:
        settings = {"characters": seal["spelled"]}
        parts.append({"kind": "ngrams", "settings": settings, "arrays": names["ngrams"]})
    if "network" in names:
        heads = {
            "hidden": len(arrays.get("head/hidden/bias", ())),
            "pool_classes": len(arrays.get("pool/out/bias", ())),
            "offset": meta.objective.offset(classes),
        }
        parts.append({"kind": "network", "settings": {"heads": heads}, "arrays": names["network"]})
        bottleneck = len(arrays.get("shared/bottleneck/bias", ()))
        cnns = {"names": seal["encoders"], "widths": seal["widths"], "bottleneck": bottleneck}
        outline["cnns"] = {"kind": "cnns", "settings": cnns, "arrays": names["cnns"]}
        table = {"max_tokens": None}
        outline["encoder"] = {"kind": "word_table", "settings": table, "arrays": names["encoder"]}
    shares = {"network": "network_weight", "ngrams": "one"}
    mix = {part["kind"]: shares[part["kind"]] for part in parts} | {"bias": "mix_bias"}
    output = {"labels": meta.labels, "parts": parts, "mix": {"kind": "mix", "arrays": mix}}
    return Seal.model_validate(seal | {"outline": outline | {"outputs": [output]}}), arrays
