"""Kept models of format versions 1 and 2, whose weights were one flat dict, in today's form."""

from typing import Any

import numpy as np

from mtl.core.flat_weights import arrays_by_module
from mtl.core.objectives.kinds import objective_of
from mtl.encoders.transformer import CENTRE, NORM, POSITIONS, SCALE, WORDS, Transformer
from mtl.encoders.word_table import EMBEDDING, WordTable
from mtl.files import Arrays
from mtl.text.pieces import TOKENIZER

Json = dict[str, Any]


def upgraded(header: Json, arrays: Arrays) -> tuple[Json, Arrays]:
    """Return the header and the arrays of version 3. Those in the file of `words` stay as is."""
    shape = header["shape"]
    input = {"pair": shape["pairs"] is not None, "symmetric": shape["symmetric"]}
    names = arrays_by_module([*arrays, "stems"])
    settings = {
        "ngrams": {"input": input, "characters": "ngrams/spelling" in arrays},
        "network": {"heads": _heads(shape, input)},
        "backbone": {},
    }
    parts = [
        {"kind": kind, "settings": settings[kind], "arrays": names[kind]}
        for kind in settings
        if kind in names
    ]
    mix, arrays = _mix(header["origin"], shape["classes"], names, arrays)
    output = {
        "labels": header["labels"],
        "objective": shape.get("objective"),
        "thresholds": shape.get("thresholds"),
        "parts": parts,
        "mix": mix,
    }
    cnns = {"kind": "cnns", "settings": _cnns(shape), "arrays": names["cnns"]}
    outline = {"encoder": _encoder(shape), "cnns": cnns, "outputs": [output]}
    origin = {k: v for k, v in header["origin"].items() if k not in ("mix", "sentence_models")}
    return header | {"input": input, "origin": origin, "outline": outline}, arrays


def _encoder(shape: Json) -> Json:
    if shape.get("backbone") is None:
        arrays = {EMBEDDING: EMBEDDING}
        return {"kind": WordTable.kind, "settings": {"dim": shape["dim"]}, "arrays": arrays}
    transformer = Transformer.from_settings(shape)
    names = [WORDS, POSITIONS, f"{NORM}/scale", f"{NORM}/bias", CENTRE, SCALE, TOKENIZER]
    names += [weight.name for weight in transformer.layout(range(transformer.layers))]
    arrays = {name: name for name in names}
    return {"kind": Transformer.kind, "settings": transformer.settings(), "arrays": arrays}


def _cnns(shape: Json) -> Json:
    return {
        "names": shape["encoders"],
        "dim": shape["dim"],
        "widths": shape["widths"],
        "filters": shape["filters"],
        "aligned": shape["pairs"] == "aligned",
        "bottleneck": shape.get("bottleneck", 0),
    }


def _heads(shape: Json, input: Json) -> Json:
    whole_pool = shape["classes"] if shape["pooled"] else 0  # version 1 knew no other
    return {
        "input": input,
        "comparison": shape["pairs"],
        "classes": shape["classes"],
        "pool_classes": shape.get("pool_classes", whole_pool),
        "hidden": shape["hidden"],
        "offset": objective_of(shape.get("objective")).offset(shape["classes"]),
    }


def _mix(
    origin: Json, classes: int, names: dict[str, dict[str, str]], arrays: Arrays
) -> tuple[Json, Arrays]:
    """Take the parts' weights out of their kernels, and return the mix with the changed arrays.

    `origin.mix` had the network's weight, then each n-gram model's, then each sentence model's.
    """
    end = len(origin["mix"]) - origin.get("sentence_models", 0)
    shares = {"ngrams": sum(origin["mix"][1:end]), "backbone": sum(origin["mix"][end:])}
    arrays = dict(arrays)
    mix = {"network": "network_weight", "bias": "mix_bias"}
    arrays.setdefault("mix_bias", np.zeros(classes, np.float32))
    for kind in shares.keys() & names.keys():
        # A part of weight 0 could still hold the mix's bias, so it must go on counting.
        share = np.float32(max(shares[kind], 1e-6))
        for weight in ("kernel", "bias"):
            arrays[names[kind][weight]] = arrays[names[kind][weight]] / share
        mix[kind] = f"{kind}_weight"
        arrays[mix[kind]] = np.array(share)
    return {"kind": "mix", "arrays": mix}, arrays
