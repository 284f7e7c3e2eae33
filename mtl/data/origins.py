"""Where a task's rows stand in its files. The records hold only their texts."""

from collections import defaultdict
from collections.abc import Sequence

from mtl.config.schema import Config
from mtl.core.labels import label_key
from mtl.core.task import Texts
from mtl.data.corpus import read_source
from mtl.data.readers.reader import Row
from mtl.data.readers.table import Origin
from mtl.data.tasks import Corpus


def find_origins(
    config: Config, source: str, task: str, wanted: Sequence[tuple[Texts, Sequence[str]]]
) -> list[Origin | None]:
    """For rows with their labels, in the files as they are now. None for one that is not there."""
    texts, found = {row for row, _ in wanted}, list[Row]()

    def visit(name: str, split: str, row: Row) -> None:
        if name == task and row.texts in texts:
            found.append(row)

    settings = config.tasks[source].model_copy(update={"test": None, "unlabeled": None})
    read_source(source, settings, corpus := Corpus(), visit, None)
    if not found:
        return [None] * len(wanted)
    spellings = corpus.tasks[task].spellings
    meaning = spellings.resolve(settings.labels or ()).meaning
    places: dict[tuple[Texts, frozenset[str]], list[Origin]] = defaultdict(list)
    for row in found:
        labels = meaning[spellings.numbers[row.label]]
        places[row.texts, frozenset(map(label_key, labels or ()))].append(row.origin)
    offers = {key: iter(origins) for key, origins in places.items()}
    keys = ((row, frozenset(map(label_key, labels))) for row, labels in wanted)
    return [next(offers[key], None) if key in offers else None for key in keys]
