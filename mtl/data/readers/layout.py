"""A table's layout: its header, its width, and what each column is read as."""

import itertools
from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from mtl.config.schema import Column, Reading
from mtl.core.cells import listed
from mtl.core.labels import label_key
from mtl.data.readers.columns import Columns, Roles
from mtl.data.readers.conventions import SUGGESTED, is_label_name
from mtl.data.readers.guards import is_own_table
from mtl.data.readers.header import find_header, may_be_header
from mtl.data.readers.label_columns import LabelColumns
from mtl.data.readers.label_studio import chosen_column
from mtl.data.readers.table import MAX_ROW_CHARACTERS, SAMPLE_ROWS, Record, Table
from mtl.errors import InputError, some

SCORED_GROUP = "scored_group"  # among a layout's `extra` columns: `group`, where it may be absent


class Layout:
    """Found from a table's first records. `records` are all of those below the header."""

    def __init__(
        self,
        path: Path | str,
        table: Table,
        reading: Reading,
        *,
        labelled: bool,
        pair: bool | None,
        hint: Reading | None,
        extra: Mapping[str, Column | None],
        known: Collection[str],
    ) -> None:
        self.path, self.table, self.reading, self.labelled = path, table, reading, labelled
        self.warnings: list[str] = []
        self.header: list[str] | None = None
        named = reading if hint is None or reading.text is not None else hint
        sample = self._start(named, labelled and hint is not None and hint.label is None)
        data = [record for record in sample if record.filled]
        if not data and labelled:
            faults = (f" (line {r.line}: {r.fault})" for r in sample if r.fault)
            fault = next(itertools.chain(faults, (f" ({note})" for note in table.notes)), "")
            raise InputError(f"{path}: holds no rows{fault}. Give a file with texts and labels.")

        names = table.names or self.header
        widths = Counter(len(record.cells) for record in data)
        usual = widths.most_common(1)[0][0] if data else 1
        unnamed_first = self.header is not None and usual == len(self.header) + 1
        if unnamed_first and all(r.cells[0].isdigit() and r.cells[-1].strip() for r in data):
            names = ["", *(self.header or ())]  # R writes no name above its row numbers
        self.ragged = table.names is not None or table.format.startswith("xls")
        width = max(len(names or ()), max(widths, default=1) if self.ragged else 0)
        self.width = width if names or self.ragged else usual
        Record(self._first_line, [""] * self.width).check_size(path)
        if names is not None and table.names is None:
            names = [name.strip() for name in names] + [""] * (self.width - len(names))
        # Where the last column is always filled, a short row has lost a field. Where it is not, a
        # long one has been shifted even if it ends in empty fields.
        last = [
            r.cells[self.width - 1].strip() for r in data if len(r.cells) == usual >= self.width
        ]
        self._usual, self.ends_filled = usual, bool(last) and all(last)
        data = [r for r in data if not self.overflows(r)] or data
        self.columns = Columns(f"{path}:{self._first_line}", names, self.width, data)
        if self.columns.suggests_lists and reading.multi_label == "error":
            reading = self.reading = self.reading.model_copy(update={"multi_label": "all"})
        self.roles = Roles([0], [0] if pair else [], None)
        self._label_is_given = False
        self.extra: dict[str, int] = {}
        self.where: dict[int, set[str]] = {}
        if data:
            self._assign(pair, hint, extra)
            unsettled = names is None and table.may_have_header and reading.header is None
            if unsettled and may_be_header(data, self.roles.label):
                self.warnings.append(
                    f"{path}:{data[0].line}: read {some(data[0].cells)} as data, but it may be a "
                    "header. Set `header` to true or false to settle it."
                )
        self.labels = LabelColumns(table, self.columns, self.roles, reading, known)
        self.guarded = self.header and (self.columns.suggested or is_own_table(self.header))

    def _start(self, reading: Reading, follows_positions: bool) -> list[Record]:
        """Take the header off the table, and return the first records below it.

        A sheet of `mtl suggest` has its own layout, also if it follows a file without a header.
        """
        sample, size, cells = [], 0, 0
        for record in self.table.records:
            record.check_size(self.path)
            sample.append(record)
            size, cells = size + sum(map(len, record.cells)), cells + len(record.cells)
            if (len(sample) >= SAMPLE_ROWS and size) or size + 20 * cells > 4 * MAX_ROW_CHARACTERS:
                break
        self._first_line = next((record.line for record in sample if record.filled), 1)
        if follows_positions and sample and SUGGESTED in sample[0].cells[1:-1]:
            reading = self.reading = _by_names(self.reading)
        if self.table.names is None and (self.table.may_have_header or self.reading.header):
            settings = reading.model_copy(update={"header": self.reading.header})
            index, guessed = find_header(sample, settings)
            if index is not None:
                self.header, self._first_line = sample[index].cells, sample[index].line
                if guessed:
                    self.warnings.append(
                        f"{self.path}:{self._first_line}: took {some(self.header)} for a header. "
                        "Set `header` to true or false to settle it."
                    )
                if titles := sum(record.filled > 1 for record in sample[:index]):
                    self.warnings.append(
                        f"{self.path}:{self._first_line}: this is the header, and {titles} rows "
                        "above it were passed over. If they are data, set `header: false`."
                    )
                sample = sample[index + 1 :]
        self.records = itertools.chain(sample, self.table.records)
        return sample

    def _assign(
        self, pair: bool | None, hint: Reading | None, extra: Mapping[str, Column | None]
    ) -> None:
        reading, columns = self.reading, self.columns
        if reading.label is None and self.table.label in (columns.names or ()):
            reading = reading.model_copy(update={"label": self.table.label})
        for key in ("text", "text_b", "label") if hint else ():
            hinted = listed(getattr(hint, key))
            present = all(map(columns.has, hinted))
            if getattr(reading, key) is None and present:
                reading = reading.model_copy(update={key: getattr(hint, key)})
        for key, column in extra.items():
            # Rows that are only scored need no groups, but their intervals go by any they have.
            required = self.labelled and key != SCORED_GROUP
            if column is not None and (required or columns.matches(column)):
                self.extra[key] = columns.find(column, key)
        for column, values in reading.where.items():
            allowed = values if isinstance(values, list) else [values]
            if self.labelled or self.width > 1 + bool(pair):
                self.where[columns.find(column, "where")] = set(map(label_key, allowed))
        taken = {*self.where, *(c for key, c in self.extra.items() if key == "split_by")}
        if self.labelled and reading.label is None:
            chosen = chosen_column(columns, taken | set(self.extra.values()), self.warnings)
            if chosen is not None:
                reading = reading.model_copy(update={"label": columns.name(chosen)})
        self._label_is_given = reading.label is not None
        self.roles = columns.roles(reading, taken, labelled=self.labelled, pair=pair)
        if pair is False and self.roles.text_b:
            raise InputError(f"{self.path}: `text_b` is set, but the task takes single texts.")
        sides = [*self.roles.text, *self.roles.text_b]
        guessed = pair is None and reading.text is None and not columns.names
        if guessed and self.roles.text_b and columns.is_title(*sides):
            self.warnings.append(
                f"{columns.place}: read the columns {some(sides)} as a pair of texts. If they are "
                f"a title and its body, set `text: {sides}`. If not, set `text` and `text_b`."
            )

    @property
    def has_room_for_several(self) -> bool:
        """Whether the columns themselves say that a row may have any number of labels."""
        return bool(self.roles.indicators) or self.columns.suggests_lists

    @property
    def guessed_label(self) -> str | None:
        """The name of the label's column, if it was taken only because its values recur."""
        names, column = self.columns.names, self.roles.label
        if self._label_is_given or self.columns.suggested or not names or column is None:
            return None
        return None if is_label_name(names[column]) else names[column]

    def used(self) -> Reading:
        """The columns that were read, as settings that would select them."""
        roles, name = self.roles, self.columns.name
        label: Any = roles.indicators if roles.label is None else name(roles.label)
        return Reading(
            text=[name(column) for column in roles.text],
            text_b=[name(column) for column in roles.text_b] or None,
            label=list(map(name, label)) if isinstance(label, list) else label,
        )

    def overflows(self, record: Record) -> bool:
        if self.ragged or len(record.cells) <= self.width:
            return False
        shifted = len(record.cells) > self._usual and not self.ends_filled
        return shifted or any(cell.strip() for cell in record.cells[self.width :])


def _by_names(reading: Reading) -> Reading:
    keys = ("text", "text_b", "label")
    places = [key for key in keys if any(isinstance(c, int) for c in listed(getattr(reading, key)))]
    return reading.model_copy(update=dict.fromkeys([*places, "header"]))
