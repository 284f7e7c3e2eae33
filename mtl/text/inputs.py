"""The names under which a graph reads tokenized rows. An ONNX export has them as its inputs."""

import numpy as np

from mtl.text.rows import Rows

WORD_INPUTS = ("ids", "lengths")  # as `Rows.packed` gives them
CHARACTERS = "characters"  # all texts' code points end to end, for character n-grams
PIECE_INPUTS = ("pieces", "piece_lengths")  # the same as WORD_INPUTS, for a transformer's tokens


def word_inputs(rows: Rows) -> dict[str, np.ndarray]:
    """Return the rows' WORD_INPUTS, and their CHARACTERS if they have any."""
    inputs = dict(zip(WORD_INPUTS, rows.packed(), strict=True))
    if rows.characters is not None:
        inputs[CHARACTERS], _ = rows.characters.packed()
    return inputs
