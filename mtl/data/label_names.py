"""`--label-names`: a list of labels, or a table of their names and descriptions."""

import csv
import re
from pathlib import Path

from mtl.config.schema import Reading
from mtl.core.labels import label_key
from mtl.data.readers.conventions import LABEL_NAMES, LIST_NAMES, normal
from mtl.data.readers.formats import open_table
from mtl.errors import InputError

_FILE_NAME = re.compile(r"[^,]*\.(txt|csv|tsv|jsonl?|xlsx?|parquet)", re.IGNORECASE)
_NAMES = {"name", "names", "labelname", "queue", *LIST_NAMES}.union(*LABEL_NAMES)
_DESCRIPTIONS = {"description", "descriptions", "definition", "meaning", "explanation"}


def read_label_names(given: str) -> dict[str, str]:
    """Return each label with its description, which may be empty, in the order given."""
    if _FILE_NAME.fullmatch(given) or ("," not in given and Path(given).is_file()):
        source, rows = given, _of_table(Path(given))
    else:
        names = next(csv.reader([" ".join(given.splitlines())], skipinitialspace=True), [])
        source, rows = "--label-names", [("--label-names", name.strip(), "") for name in names]
    found: dict[str, tuple[str, str]] = {}
    for place, name, description in rows:
        if description and not name:
            raise InputError(f"{place}: a description has no label. Give it a name.")
        if label_key(name) in found:
            raise InputError(f"{place}: the label {name!r:.60} stands twice. Remove one.")
        if name:
            found[label_key(name)] = name, description
    if len(found) < 2:
        raise InputError(
            f"{source}: give at least two labels: as billing,delivery,fault, or in a file with a "
            "row for each."
        )
    return dict(found.values())


def _of_table(path: Path) -> list[tuple[str, str, str]]:
    """Return each row's place, name and description. Without a header, they stand in that order."""
    with open_table(path, Reading(), may_be_plain=True, argument="") as table:
        records = [(x.line, [cell.strip() for cell in x.cells]) for x in table.records]
        header = table.names
    # Where only some labels have a description, the file may be taken for a text a line.
    records = [
        (line, cells[0].split("\t") if len(cells) == 1 else cells) for line, cells in records
    ]
    records = [(line, cells) for line, cells in records if any(cells)]
    if (
        not header
        and records
        and not {*map(normal, records[0][1])}.isdisjoint(_NAMES | _DESCRIPTIONS)
    ):
        (_, header), *records = records
    columns = list(map(normal, header or ()))
    described = next((n for n, x in enumerate(columns) if x in _DESCRIPTIONS), None)
    named = next((n for n, x in enumerate(columns) if x in _NAMES), 1 if described == 0 else 0)
    width = max((len(cells) for _, cells in records), default=0)
    if described is None and width > 2:
        raise InputError(
            f"{path}: cannot tell which columns have the labels and their descriptions. Call them "
            "`name` and `description`."
        )
    described = 1 - named if described is None else described
    rows = []
    for line, cells in records:
        cells += [""] * (max(width, 2) - len(cells))
        rows.append((f"{path}:{line}", cells[named], cells[described]))
    return rows
