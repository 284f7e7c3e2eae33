"""Where a task's rows stand in its files. The records hold only their texts."""

from collections import defaultdict
from collections.abc import Sequence

from mtl.config.schema import Config
from mtl.core.labels import label_key
from mtl.core.task import Texts
from mtl.data.corpus import read_corpus
from mtl.data.readers.reader import Row
from mtl.data.readers.table import Origin


def find_origins(
    config: Config, source: str, task: str, wanted: Sequence[tuple[Texts, Sequence[str]]]
) -> list[Origin | None]:
    """For rows with their labels, in the files as they are now. None for one that is not there."""
    texts, found = {row for row, _ in wanted}, list[Row]()

    def visit(name: str, split: str, row: Row) -> None:
        if name == task and row.texts in texts:
            found.append(row)

    settings = config.tasks[source].model_copy(update={"test": None, "unlabeled": None})
    alone = config.model_copy(update={"tasks": {source: settings}, "target": None})
    corpus = read_corpus(alone, visit, must_split=False).tasks.get(task)
    places: dict[tuple[Texts, frozenset[str]], list[Origin]] = defaultdict(list)
    for row in found:
        labels = corpus and corpus.meaning[corpus.spellings.numbers[row.label]]
        places[row.texts, frozenset(map(label_key, labels or ()))].append(row.origin)
    offers = {key: iter(origins) for key, origins in places.items()}
    keys = ((row, frozenset(map(label_key, labels))) for row, labels in wanted)
    return [next(offers[key], None) if key in offers else None for key in keys]
