"""The one reader behind check, prepare, evaluate and predict: a file in, rows out."""

import logging
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from mtl.config.task import Column, Reading
from mtl.core.cells import MISSING, joined_fields, plain_number
from mtl.core.labels import label_key
from mtl.data.readers.decoding import BROKEN
from mtl.data.readers.formats import open_table
from mtl.data.readers.guards import unguarded
from mtl.data.readers.json_rows import read_json_lines
from mtl.data.readers.layout import SCORED_GROUP, Layout, OutputReading
from mtl.data.readers.table import Origin, Record
from mtl.data.readers.totals import marking_totals
from mtl.data.sketches import text_hash
from mtl.errors import InputError, counted, some
from mtl.files import require_file

log = logging.getLogger(__name__)
STORED_ROWS = re.compile(r"rows-[0-9a-f]{16}\.jsonl")  # the file of rows that came from memory


class Row(NamedTuple):
    """One row as its texts and its label, with its cells and the place where it stands."""

    line: int
    text: str
    text_b: str | None
    label: str  # as spelled in the file; empty where the file is read without labels
    cells: list[str]
    file: Path | str
    origin: Origin  # differs from `file` and `line` in a folder of texts
    features: tuple[str, ...] = ()
    answers: tuple[str | None, ...] = ()  # with `outputs`, in place of `label`; None where empty

    def answer(self, output: int) -> str | None:
        """Return the cell of the output of this number. A file without `outputs` has one."""
        return self.answers[output] if self.answers else self.label

    @property
    def texts(self) -> tuple[str, ...]:
        """The row's one text, or the two of its pair."""
        return (self.text,) if self.text_b is None else (self.text, self.text_b)


class Reader:
    """One pass over a file. `warnings` is complete when the pass has ended."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.path = layout.path
        self.warnings = list(layout.warnings)
        self.skipped = 0
        self._matched: dict[int, set[str]] = defaultdict(set)

    def rows(self) -> Iterator[Row]:
        """Yield the usable rows. Blank ones are passed over, and other unusable ones counted.

        Raise `InputError` at the end if more were unusable than `max_skipped` allows.
        """
        good = unlabeled = 0
        examples: list[str] = []
        read_all = True
        for record in marking_totals(self._checked()):
            if not record.fault and not any(cell.strip() for cell in record.cells):
                continue
            row = self._row(record)
            fault = self._fault(record, row)
            if not self.layout.overflows(record) and not record.fault and not self._selected(row):
                continue
            if fault in ("", "no label") and self._is_unlabeled(row):
                unlabeled += 1
                continue
            if not fault:
                good += 1
                yield row
                continue
            self.skipped += 1
            if len(examples) < 10:
                examples.append(f"line {record.line} ({fault})")
            if self.skipped > max(10_000, good) and self.layout.reading.max_skipped == "auto":
                read_all = False
                break
        if unlabeled and not good:
            raise InputError(f"{self.path}: no row has a label yet. Fill in the label column.")
        if unlabeled:
            self.warnings.append(
                f"{self.path}: left out {counted(unlabeled, 'row')} with no class."
            )
        self._settle(good, examples, read_all=read_all)

    def _is_unlabeled(self, row: Row) -> bool:
        if row.answers:
            return all(answer is None for answer in row.answers)
        return self.layout.labels.is_unlabeled(row.cells)

    def every_row(self) -> Iterator[Row]:
        """Yield a row for each record that `where` selects, blank or not, as prediction needs."""
        for record in self._checked():
            if record.fault or self.layout.overflows(record):
                fault = record.fault or self._too_wide(record)
                raise InputError(f"{self.path}:{record.line}: {fault}. Mend the row.")
            row = self._row(record)
            if self._selected(row):
                yield row

    def group_of(self, row: Row) -> int:
        """Return the hash of the row's cell in the `group` column, or 0 if it has none."""
        column = self.layout.extra.get("group", self.layout.extra.get(SCORED_GROUP))
        if column is None or not row.cells[column].strip():
            return 0
        return text_hash(row.cells[column])

    def _checked(self) -> Iterator[Record]:
        """Yield the records, checked for size, and add the warnings about the whole file."""
        layout = self.layout
        rows = broken = first_broken = 0
        for record in layout.records:
            rows += 1
            record.check_size(self.path)
            if BROKEN in "".join(record.cells):
                broken += 1
                first_broken = first_broken or record.line
            yield record
        self.warnings += layout.table.encoding_warnings()
        self.warnings += [f"{self.path}: {note}" for note in layout.table.notes]
        for column, allowed in layout.where.items():
            if unmatched := allowed - self._matched[column]:
                self.warnings.append(
                    f"{self.path}: no row has {some(sorted(unmatched))} in the column "
                    f"{layout.columns.name(column)!r}. Check `where`."
                )
        if broken and not layout.table.is_sound():
            message = (
                f"{self.path}:{first_broken}: {broken} of {rows} rows hold bytes that are not "
                f"{layout.table.encoding or 'text'}. If that is the wrong encoding, set `encoding`."
            )
            if broken > max(5, rows / 2) and layout.reading.encoding:
                raise InputError(message)
            self.warnings.append(message)

    def _row(self, record: Record) -> Row:
        layout = self.layout
        roles = layout.roles
        cells = record.cells
        if len(cells) < layout.width:
            # A blank line is an empty text, and a workbook does not store a row's last empty cells.
            gap = MISSING if record.filled and not layout.table.format.startswith("xls") else ""
            cells = cells + [gap] * (layout.width - len(cells))
        if layout.guarded:
            exact = {*roles.text, *roles.text_b} if layout.columns.suggested else ()
            cells = [unguarded(cell, column in exact) for column, cell in enumerate(cells)]
        text = _joined(cells, roles.text)
        text_b = _joined(cells, roles.text_b) if roles.text_b else None
        return Row(
            line=record.line,
            text=text,
            text_b=text_b,
            label=layout.labels.cell(cells),
            cells=cells,
            file=self.path,
            origin=record.origin or (self.path, record.line),
            features=tuple(plain_number(cells[column]).strip() for column in layout.features),
            answers=tuple(output.answer(cells) for output in layout.outputs),
        )

    def _selected(self, row: Row) -> bool:
        """Return whether `where` selects the row, and note which of its values were seen."""
        selected = True
        for column, allowed in self.layout.where.items():
            value = label_key(row.cells[column])
            if value in allowed:
                self._matched[column].add(value)
            else:
                selected = False
        return selected

    def _too_wide(self, record: Record) -> str:
        return (
            f"{len(record.cells)} fields where {self.layout.width} are expected; "
            "put quotes around a text that holds the delimiter"
        )

    def _fault(self, record: Record, row: Row) -> str:
        """Return why the row cannot be used, or an empty string if it can."""
        layout = self.layout
        if record.fault:
            return record.fault
        if layout.overflows(record):
            return self._too_wide(record)
        if record.cells == layout.header:
            return "the header again"
        if not row.text or row.text_b == "":
            return "no text"
        needs_label = layout.labelled and not layout.outputs and layout.reading.multi_label != "all"
        if needs_label and not row.label:
            return "no label"
        for labels in (layout.labels, *layout.outputs):
            if fault := labels.fault(row.cells):
                return fault
        if len(record.cells) < layout.width and layout.ends_filled and not layout.ragged:
            return f"{len(record.cells)} fields where {layout.width} are expected"
        if "split_by" in layout.extra and not row.cells[layout.extra["split_by"]].strip():
            return "no value for split_by"
        return ""

    def _settle(self, good: int, examples: list[str], *, read_all: bool) -> None:
        """Warn of the skipped rows, or raise `InputError` if they are too many."""
        total = good + self.skipped
        setting = self.layout.reading.max_skipped
        allowed = skips_allowed(total, good) if setting == "auto" else setting
        message = f"{self.skipped:,} of {total:,} rows are unusable: {', '.join(examples)}"
        message += ", and more." if self.skipped > len(examples) else "."
        if self.skipped > allowed:
            if all(example.endswith("(no label)") for example in examples):
                message += " If a row may have no label, or several, set `multi_label: all`."
            suspects = "the columns"
            if self.layout.table.format in ("CSV", "TSV") or not self.layout.columns.names:
                suspects = "`delimiter` and the columns"
            allowing = "raise `max_skipped`"
            if read_all and good:
                allowing = f"set `max_skipped: {self.skipped}`"
            message += f" Mend them, check {suspects}, or {allowing} to go on without them."
            if not self.layout.columns.names:
                message += " If the labels are in another file, set `label_file`."
            raise InputError(f"{self.path}: {message}")
        if self.skipped:
            self.warnings.append(
                f"{self.path}: {message} They were skipped; mend them to use them."
            )
        if self.layout.labelled and not good:
            raise InputError(f"{self.path}: no row is left to use. Check `where`.")


def skips_allowed(total: int, good: int) -> int:
    """Return what `max_skipped: auto` comes to for `total` rows, of which `good` are usable."""
    return min(max(5, total // 100), good)


def _joined(cells: list[str], columns: list[int]) -> str:
    """Return the text of these columns, with each on a line of its own."""
    if len(columns) == 1:
        return MISSING if cells[columns[0]] is MISSING else cells[columns[0]].strip()
    if all(cells[column] is MISSING for column in columns):
        return MISSING
    return joined_fields([cells[column] for column in columns])


def group_setting(reading: Reading, trained_with: str | None) -> dict[str, Column | None]:
    """Return the `extra` argument of `open_rows` for a file that is to be scored.

    A `group` in `reading` must be in the file. The column that the run was `trained_with` is used
    only if it is there.
    """
    return {SCORED_GROUP: trained_with} if reading.group is None else {"group": reading.group}


def name_of(path: Path, argument: str) -> Path | str:
    """Return what messages call the file: its path, or `argument` for rows from memory."""
    return argument if argument and STORED_ROWS.fullmatch(path.name) else path


@contextmanager
def open_rows(
    path: Path,
    reading: Reading,
    *,
    labelled: bool,
    pair: bool | None = None,
    hint: Reading | None = None,
    extra: Mapping[str, Column | None] | None = None,
    argument: str = "",
    known: Collection[str] = (),
    outputs: Mapping[str, OutputReading] | None = None,
) -> Iterator[Reader]:
    """Open a file or a folder, and yield a `Reader` for one pass over its rows.

    `labelled` says whether the rows must have labels.
    `pair` says whether a row has two texts, and is None where the file may decide.
    `argument` is what the file was given as, such as `tasks.NAME.train`, for messages.
    `hint` has the columns of the task's training file, which are used where this file has them.
    `extra` has other columns to find, by the setting that names them.
    `known` has the labels that the config or the model names.
    `outputs` are a table's, by name. They are read in place of a label.
    """
    known = {*known, *reading.label_map}
    layout = partial(
        Layout,
        labelled=labelled,
        pair=pair,
        hint=hint,
        extra=extra or {},
        known=known,
        outputs=outputs or {},
    )
    if name_of(path, argument) != path:
        require_file(path)
        yield Reader(layout(argument, read_json_lines(path, "utf-8", argument), reading))
        return
    with open_table(path, reading, may_be_plain=not labelled, argument=argument) as table:
        try:
            reader = Reader(layout(path, table, reading))
        except InputError:
            # A wrong guess at the encoding may be why the columns were not found.
            for warning in table.encoding_warnings():
                log.warning("%s", warning)
            raise
        yield reader
