"""Where a task's rows stand in its files. The records hold only their texts."""

from collections import defaultdict, deque
from collections.abc import Sequence
from typing import Any

import numpy as np

from mtl.config.schema import Config
from mtl.core.labels import label_key
from mtl.core.task import Texts
from mtl.data.amounts import read_numbers
from mtl.data.readers.reader import Row
from mtl.data.readers.table import Origin
from mtl.data.sources import read_source
from mtl.data.spellings import Meaning
from mtl.data.tasks import Corpus

_Key = tuple[Texts, frozenset[str]]


def find_origins(
    config: Config,
    source: str,
    task: str,
    output: int,
    labels: Sequence[str],
    wanted: Sequence[tuple[Texts, Sequence[Any]]],
) -> list[Origin | None]:
    """Return the file and line of each `wanted` row, which is given as its texts and its labels.

    `source` is the key under `tasks` that `task` comes from. Its files are read as they are now,
    and a row that is no longer there gets None. `output` is the number of the output in question,
    and `labels` are all that it had. It has none if it is a number.
    """
    wanted_texts = {texts for texts, _ in wanted}
    found: list[Row] = []

    def visit(name: str, split: str, row: Row) -> None:
        if name == task and row.texts in wanted_texts:
            found.append(row)

    settings = config.tasks[source].model_copy(update={"test": None, "unlabeled": None})
    corpus = Corpus()
    read_source(source, settings, corpus, visit, pair=None)
    if not found:
        return [None] * len(wanted)

    spellings = corpus.tasks[task].outputs[output].spellings
    meaning: Sequence[Meaning] = (
        spellings.resolve(labels).meaning if labels else read_numbers(spellings).meaning
    )
    places: dict[_Key, deque[Origin]] = defaultdict(deque)
    for row in found:
        cell = row.answer(output)
        if cell is not None:
            places[_key(row.texts, meaning[spellings.numbers[cell]] or ())].append(row.origin)

    # Each place is given out once, so that equal rows get different lines.
    origins = []
    for texts, wanted_labels in wanted:
        left = places[_key(texts, wanted_labels)]
        origins.append(left.popleft() if left else None)
    return origins


def _key(texts: Texts, labels: Sequence[Any]) -> _Key:
    """Return a key that is equal for rows with the same texts and the same labels."""
    return texts, frozenset(
        label_key(x if isinstance(x, str) else str(np.float32(x))) for x in labels
    )
