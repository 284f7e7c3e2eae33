"""`--label-names`: a list of labels, or a table of their names and descriptions."""

import csv
import re
from pathlib import Path

from mtl.config.task import Reading
from mtl.core.labels import label_key
from mtl.data.readers.conventions import (
    ALL_LABEL_NAMES,
    INDEX_NAME,
    normal,
)
from mtl.data.readers.formats import open_table
from mtl.errors import InputError

_FILE_NAME = re.compile(r"[^,]*\.(txt|csv|tsv|jsonl?|xlsx?|parquet)", re.IGNORECASE)
_NAMES = {"code", "name", "names", "labelname", "queue", *ALL_LABEL_NAMES}
_DESCRIPTIONS = {"description", "descriptions", "definition", "meaning", "explanation", "text"}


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
    """Return each row's place, name and description."""
    with open_table(path, Reading(), may_be_plain=True, argument="") as table:
        records = [(record.line, _cells(record.cells)) for record in table.records]
        header = table.names
    records = [(line, x) for line, x in records if any(x) and not x[0].startswith("```")]
    for number, (_, cells) in enumerate([] if header else records):  # a title may stand above it
        if not any(kind.isdisjoint(map(normal, cells)) for kind in (_NAMES, _DESCRIPTIONS)):
            header, records = cells, records[number + 1 :]
            break
    if not header and len(records) == 1:  # a list on one line
        ((line, cells),) = records
        return [(f"{path}:{line}", name.strip(), "") for name in ",".join(cells).split(",")]
    if not header and records and _is_header(records[0][1]):
        (_, header), *records = records
    width = max((len(cells) for _, cells in records), default=0)
    named, described = _columns(path, header, width)
    rows = []
    for line, cells in records:
        by_column: dict[int | None, str] = dict(enumerate(cells))
        rows.append((f"{path}:{line}", by_column.get(named, ""), by_column.get(described, "")))
    return rows


def _cells(cells: list[str]) -> list[str]:
    """A plain line may have a description after a tab or a colon."""
    if len(cells) == 1:
        cells = re.split(r"\t|: ", cells[0], maxsplit=1)
    return [" ".join(cell.split()) for cell in cells]


def _is_header(cells: list[str]) -> bool:
    is_short = all(len(cell.split()) <= 2 for cell in cells)
    return is_short and not _NAMES.union(_DESCRIPTIONS).isdisjoint(map(normal, cells))


def _columns(path: Path, header: list[str] | None, width: int) -> tuple[int, int | None]:
    """Return the column of the names, and that of the descriptions if there is one."""
    if not header and width <= 2:
        return 0, 1
    columns = list(map(normal, header or ()))
    named = [number for number, name in enumerate(columns) if name in _NAMES]
    described = [number for number, name in enumerate(columns) if name in _DESCRIPTIONS]
    others = [x for x in columns if x not in _NAMES | _DESCRIPTIONS and not INDEX_NAME.fullmatch(x)]
    if len(named) != 1 or len(described) > 1 or (others and not described):
        raise InputError(
            f"{path}: cannot tell which columns have the labels and their descriptions. Give it a "
            "row for each label, under the column names `name` and `description`."
        )
    return named[0], described[0] if described else None
