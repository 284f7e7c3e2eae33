"""From rows to a table of n-grams, and to sparse matrices of their features."""

import math

import numpy as np
import scipy.sparse

from mtl.core.task import Input
from mtl.ngrams.features import count_ngrams, features
from mtl.ngrams.table import PAIR_SUMMARIES, NgramTable, choose_ngrams
from mtl.ops import tracing
from mtl.text.inputs import word_inputs
from mtl.text.rows import Rows

_CHUNK_TOKENS = 30_000


def fit_table(
    input: Input,
    rows: Rows,
    stems: np.ndarray,
    classes: int,
    positive: np.ndarray | None = None,
    few: int = 0,
) -> NgramTable:
    """Return a table of the rows' n-grams. It has those of characters if the rows have any.

    `positive` is from `Objective.second_of_two`, and favours the n-grams that tell two classes of
    texts apart. The first `few` rows are those of a task with few rows, which the table is to
    serve. A table for an export needs rows with their `public` form, and has only its n-grams.
    """
    empty = NgramTable(
        input=input, characters=rows.characters is not None, weights={"stems": stems}
    )
    keys, owners = _keys_and_rows(empty, rows.public or rows)
    chosen = choose_ngrams(
        input,
        classes,
        len(rows),
        keys,
        positive=None if positive is None or input.pair else positive[owners],
        favoured=owners < few if few else None,
    )
    table = empty.with_weights({"stems": stems, **chosen})
    if not input.pair:
        return table
    uncentred = table.with_weights({**table.weights, "centre": np.zeros(PAIR_SUMMARIES, "f")})
    sample = matrix_of(uncentred, rows[:: math.ceil(len(rows) / 2000)])
    centre = 2 * sample[:, -2 * PAIR_SUMMARIES : -PAIR_SUMMARIES].toarray().mean(0)
    return table.with_weights({**table.weights, "centre": centre})


def _keys_and_rows(table: NgramTable, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's distinct keys end to end, and the number of each one's row."""
    table = tracing.in_tensors(table)
    keys = []
    owners = []
    start = 0
    for chunk in rows.chunks(_CHUNK_TOKENS, window=1):
        counts = tracing.call(count_ngrams, table, word_inputs(chunk))
        keys.append(counts.key)
        owners.append(start + counts.row)
        start += len(chunk)
    return np.concatenate(keys), np.concatenate(owners)


def matrix_of(table: NgramTable, rows: Rows) -> scipy.sparse.csr_matrix:
    """Return the rows' features, as [rows, table.width]."""
    width = table.width
    table = tracing.in_tensors(table)
    blocks = []
    for chunk in rows.chunks(_CHUNK_TOKENS, window=1):
        row, column, value = tracing.call(features, table, word_inputs(chunk))
        entries = (value[value != 0], (row[value != 0], column[value != 0]))
        blocks.append(scipy.sparse.csr_matrix(entries, shape=(len(chunk), width)))
    return scipy.sparse.vstack(blocks, "csr")
