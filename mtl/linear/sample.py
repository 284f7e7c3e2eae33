"""How many rows the linear models are fitted on, so that their memory stays within fixed bounds."""

from collections.abc import Sequence

import numpy as np

from mtl.data.records.source import RowSource
from mtl.text.rows import Rows

MOST_TOKENS = 4_000_000
MOST_ROWS_TIMES_CLASSES = 10_000_000


def training_sample(
    records: RowSource, tasks: Sequence[str], most: int | None = None, split: str = "train"
) -> list[Rows]:
    """Return up to `most` rows of each task. The largest tasks are cut until all fit the bounds."""
    sizes = np.array([records.info(task).rows(split) for task in tasks])
    tokens = np.array([records.tokens(task, split) for task in tasks]) / sizes
    outputs = [
        output for task in tasks for output in records.info(task).outputs or [records.info(task)]
    ]
    classes = max(len(output.labels) for output in outputs)
    most_cells = max(MOST_ROWS_TIMES_CLASSES, 10 * classes**2)
    cap = min(int(sizes.max()), most or 2**62)
    while cap > 1:
        rows = np.minimum(sizes, cap)
        if rows @ tokens <= MOST_TOKENS and rows.sum() * classes <= most_cells:
            break
        cap = int(cap * 0.95)
    return [records.rows(task, split, cap) for task in tasks]
