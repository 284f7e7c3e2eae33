"""From rows to a table of n-grams and to sparse matrices, within fixed bounds on memory."""

import math
from collections.abc import Sequence

import numpy as np
import scipy.sparse

from mtl.core.task import Input
from mtl.data.records.source import RowSource
from mtl.ngrams.features import count_ngrams, features
from mtl.ngrams.table import PAIR_SUMMARIES, SPELLING, TABLES, NgramTable, choose_ngrams
from mtl.ops import tracing
from mtl.text.rows import Rows

MOST_TOKENS = 4_000_000  # larger corpora are sampled
MOST_ROWS_TIMES_CLASSES = 10_000_000
_CHUNK_TOKENS = 30_000


def training_sample(
    records: RowSource, tasks: Sequence[str], most: int | None = None, split: str = "train"
) -> list[Rows]:
    """The tasks' rows, with the largest tasks cut until all fit the bounds."""
    sizes = np.array([records.tasks[task].rows(split) for task in tasks])
    tokens = np.array([records.tokens(task, split) for task in tasks]) / sizes
    classes = max(len(records.tasks[task].labels) for task in tasks)
    cap = min(int(sizes.max()), most or 2**62)
    while cap > 1 and (
        np.minimum(sizes, cap) @ tokens > MOST_TOKENS
        or np.minimum(sizes, cap).sum() * classes > max(MOST_ROWS_TIMES_CLASSES, 10 * classes**2)
    ):
        cap = int(cap * 0.95)
    return [records.rows(task, split, cap) for task in tasks]


def fit_table(
    input: Input,
    rows: Rows,
    stems: np.ndarray,
    classes: int,
    labels: np.ndarray | None,
    few: int = 0,
) -> NgramTable:
    """`labels` lets texts of two classes favour the n-grams that tell them apart.

    The first `few` rows are those of a task with few rows, which the table is to serve. A table for
    an export needs rows with their `public` form, and has only the n-grams of that.
    """
    weights, keys, owners, start = tracing.tensors({"stems": stems}), [], [], 0
    for chunk in (rows.public or rows).chunks(_CHUNK_TOKENS, window=1):
        row, key, _ = tracing.call(count_ngrams, input.sides, weights, TABLES, *chunk.inputs())
        keys.append(key)
        owners.append(start + row)
        start += len(chunk)
    positive = None
    if labels is not None and classes == 2 and not input.pair:
        positive = (labels == 1)[np.concatenate(owners)]
    favoured = np.concatenate(owners) < few if few else None
    arrays = choose_ngrams(input, classes, len(rows), np.concatenate(keys), positive, favoured)
    table = NgramTable(input, {"stems": stems, **arrays})
    if input.pair:
        centre = table.arrays["ngrams/centre"] = np.zeros(PAIR_SUMMARIES, np.float32)
        sample = matrix_of(table, rows[:: math.ceil(len(rows) / 2000)])
        centre += 2 * sample[:, -2 * PAIR_SUMMARIES : -PAIR_SUMMARIES].toarray().mean(0)
    return table


def matrix_of(table: NgramTable, rows: Rows) -> scipy.sparse.csr_matrix:
    weights, blocks = tracing.tensors({k: v for k, v in table.arrays.items() if k != SPELLING}), []
    for chunk in rows.chunks(_CHUNK_TOKENS, window=1):
        row, column, value = tracing.call(features, table.input, weights, TABLES, *chunk.inputs())
        entries = (value[value != 0], (row[value != 0], column[value != 0]))
        blocks.append(scipy.sparse.csr_matrix(entries, shape=(len(chunk), table.width)))
    return scipy.sparse.vstack(blocks, "csr")
