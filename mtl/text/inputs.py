"""The names under which a graph reads tokenized rows. An ONNX export has them as its inputs."""

from collections.abc import Callable

import numpy as np

from mtl.text.rows import Rows

Inputs = dict[str, np.ndarray]

WORD_INPUTS = ("ids", "lengths")  # as `Rows.packed` gives them
CHARACTERS = "characters"  # all texts' code points end to end, for character n-grams
PIECE_INPUTS = ("pieces", "piece_lengths")  # the same as WORD_INPUTS, for a transformer's tokens
FEATURE_VALUES = "feature_values"  # [rows, values], as `feature_values` gives them


def of_field(name: str, field: int) -> str:
    """Return the name that an input of the whole text has for one of its fields."""
    return f"field_{field}_{name}"


def word_inputs(rows: Rows) -> dict[str, np.ndarray]:
    """Return the rows' WORD_INPUTS, and their CHARACTERS if they have any."""
    inputs = dict(zip(WORD_INPUTS, rows.packed(), strict=True))
    if rows.characters is not None:
        inputs[CHARACTERS], _ = rows.characters.packed()
    return inputs


def all_inputs(rows: Rows, of_text: Callable[[Rows], Inputs]) -> Inputs:
    """Return the inputs of the rows' text, fields and features. `of_text` gives those of a text."""
    inputs = of_text(rows)
    for number, field in enumerate(rows.fields):
        inputs |= {of_field(name, number): value for name, value in of_text(field).items()}
    if rows.features is not None:
        inputs[FEATURE_VALUES] = rows.features
    return inputs
