"""Predictions as a file that keeps the input's columns, and in which text stays text."""

import csv
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

from mtl.corpora.columns import is_number
from mtl.corpora.table import MISSING, Literal, Several
from mtl.errors import InputError, printable_json
from mtl.files import atomic
from mtl.runs.outputs import PREDICTIONS, check_output
from mtl.workflows.predict import MATCHES, Options, Predictions
from mtl.workflows.sources import distinct

Cells = Iterable[Sequence[str | float]]
MOST_PROBABILITY_COLUMNS = 20
_SHEET_ROWS, _SHEET_COLUMNS, _CELL_CHARACTERS = 1_048_576, 16_384, 32_767
_ENCODER = json.JSONEncoder(ensure_ascii=False)
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


def as_line(answer: dict[str, Any]) -> str:
    return printable_json(_json(answer))


def _json(value: Any) -> str:
    """A cell has the type that it had in the input, and a number keeps its spelling."""
    if isinstance(value, Several):
        value = dict(zip(value.keys, value.items, strict=True)) if value.keys else value.items
    if isinstance(value, dict) and not all(type(item) is float for item in value.values()):
        return "{" + ", ".join(f"{_json(key)}: {_json(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_json, value)) + "]"
    if isinstance(value, Literal):
        return value
    return "null" if value is MISSING else _ENCODER.encode(value)


def check_predictions_file(out: Path, inputs: Iterable[Path | IO[bytes] | None]) -> None:
    if out.suffix.lower() not in (".csv", ".xlsx", ".jsonl"):
        raise InputError(f"--out {out}: name the file .csv, .xlsx or .jsonl.")
    check_output(out, PREDICTIONS, inputs)


def write_predictions(found: Predictions, labels: list[str], options: Options, out: Path) -> None:
    with atomic(out) as scratch:
        if out.suffix.lower() == ".jsonl":
            with scratch.open("w", encoding="utf-8", newline="\n") as file:
                file.writelines(f"{as_line(row)}\n" for row in _objects(found))
        elif out.suffix.lower() == ".csv":
            _write_csv(_table(found, labels, options), scratch)
        else:
            _write_xlsx(_table(found, labels, options), scratch, out)


def _objects(found: Predictions) -> Iterator[dict[str, Any]]:
    names: list[str] = []
    for item, answer in found.answers:
        if not names:
            clashes = [name for name in found.names if name in answer]
            renamed = distinct([*found.names, *(f"input_{name}" for name in clashes)])
            new = dict(zip(clashes, renamed[len(found.names) :], strict=True))
            names = [new.get(name, name) for name in found.names]
        yield dict(zip(names, item.cells, strict=True)) | answer


def _table(found: Predictions, labels: list[str], options: Options) -> Cells:
    ranking = options.candidates is not None
    ranks = (options.top_k or MATCHES) if ranking else min(options.top_k or 0, len(labels))
    listed = labels if not ranks and len(labels) <= MOST_PROBABILITY_COLUMNS else []
    added = [] if ranking else ["predicted_label", "confidence", *(f"prob_{x}" for x in listed)]
    added += [
        f"{name}_{n + 1}"
        for n in range(ranks)
        for name in ("match" if ranking else "label", "prob")
    ]
    added += ["words"] * bool(options.explain)
    yield distinct([*found.names, *added])

    for item, answer in found.answers:
        cells: list[Any] = list(item.cells)
        if ranking:
            cells += [x for match in answer["matches"] for x in (match["text"], match["prob"])]
        else:
            cells += [answer["label"] or "", max(answer["prob"].values())]
            cells += [answer["prob"][label] for label in listed]
            cells += [x for ranked in answer["prob"].items() for x in ranked] if ranks else []
        if options.explain:
            cells.append(" ".join(word["word"] for word in answer["words"]))
        yield cells + [""] * (len(found.names) + len(added) - len(cells))


def _write_csv(rows: Cells, path: Path) -> None:
    def inert(cell: str | float) -> str | float:
        formula = (
            isinstance(cell, str)
            and re.match(r"\s*[=+\-@＝＋－＠]|[\t\r]", cell)
            and not is_number(cell)
        )
        return f"'{cell}" if formula else cell

    # Excel needs the BOM to read UTF-8. Quoting keeps a text whole where it splits at semicolons.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, quoting=csv.QUOTE_NONNUMERIC).writerows(map(inert, row) for row in rows)


def _write_xlsx(rows: Cells, path: Path, name: Path) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    book = Workbook(write_only=True)
    sheet = book.create_sheet("predictions")
    sheet.freeze_panes = "A2"

    def typed(value: str | float, number: int) -> Any:
        if not isinstance(value, str) or not value:
            return value if value != "" else None
        if isinstance(value, Literal) and len(value) <= 15 and not re.search(r"\d[eE]", value):
            return json.loads(value)  # Excel would round a longer one
        text = _NOT_IN_XML.sub(lambda found: f"_x{ord(found[0]):04X}_", value)
        if len(text) > _CELL_CHARACTERS:
            raise InputError(
                f"{name}: row {number} has a text too long for Excel. Write .jsonl or .csv."
            )
        cell = WriteOnlyCell(sheet, text)
        cell.data_type = "s"  # never a formula or an error value
        return cell

    try:
        for number, row in enumerate(rows, 1):
            if number > _SHEET_ROWS or len(row) > _SHEET_COLUMNS:
                raise InputError(
                    f"{name}: more rows or columns than Excel holds. Write .jsonl or .csv."
                )
            sheet.append([typed(value, number) for value in row])
    finally:
        book.save(path)  # this also removes the sheet's temporary file
