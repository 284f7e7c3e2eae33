"""A table's layout: its header, its width, and what each column is read as."""

import itertools
from collections import Counter
from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

from mtl.config.remedies import offering_flags
from mtl.config.task import Column, Reading
from mtl.core.cells import listed
from mtl.core.labels import label_key
from mtl.data.readers.columns import Columns, Roles
from mtl.data.readers.conventions import SUGGESTED, is_label_name
from mtl.data.readers.guards import is_own_table
from mtl.data.readers.header import find_header, may_be_header, more_header_rows
from mtl.data.readers.label_columns import LabelColumns
from mtl.data.readers.label_roles import has_labels, output_roles
from mtl.data.readers.label_studio import chosen_column
from mtl.data.readers.roles import find_roles
from mtl.data.readers.table import MAX_ROW_CHARACTERS, SAMPLE_ROWS, Record, Table
from mtl.errors import InputError, counted, some

SCORED_GROUP = "scored_group"  # among a layout's `extra` columns: `group`, where it may be absent


class OutputReading(NamedTuple):
    """How to read one of a table's outputs."""

    reading: Reading  # its `label` names the column
    known: Collection[str] = ()  # the labels that the config or the model names
    required: bool = True  # whether the file must have the column
    scope: str | None = None  # where its settings stand in the config


class Layout:
    """A table's header, width and roles of columns, as found from its first records.

    `records` are all of those below the header. `reader.open_rows` describes the arguments.
    """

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
        outputs: Mapping[str, OutputReading],
    ) -> None:
        self.path = path
        self.table = table
        self.reading = reading
        self.labelled = labelled
        self.warnings: list[str] = []
        self.header: list[str] | None = None
        # Whether rows may differ in length without being at fault.
        self.ragged = table.names is not None or table.format.startswith("xls")

        self._outputs = outputs
        sample = self._take_header(self._first_records(), hint)
        self.records = itertools.chain(sample, table.records)
        data = [record for record in sample if record.filled]
        if not data and labelled:
            raise self._no_rows(sample)
        names = self._measure(data)
        data = [record for record in data if not self.overflows(record)] or data
        self.columns = Columns(f"{path}:{self._first_line}", names, self.width, data)
        if self.columns.suggests_lists and reading.multi_label == "error":
            reading = self.reading = self.reading.model_copy(update={"multi_label": "all"})

        self.roles = Roles(text=[0], text_b=[0] if pair else [], label=None)
        self._label_is_given = False
        self.extra: dict[str, int] = {}
        self.where: dict[int, set[str]] = {}
        self.features: list[int] = []
        self._output_roles = {name: Roles([], [], None) for name in outputs}
        if data:
            self._assign(pair, hint, extra)
            unsettled = names is None and table.may_have_header and reading.header is None
            if unsettled and may_be_header(data, self.roles.label):
                self.warnings.append(
                    f"{path}:{data[0].line}: read {some(data[0].cells)} as data, but it may be a "
                    "header. Set `header` to true or false to settle it."
                )
        self.labels = LabelColumns(table, self.columns, self.roles, reading, known)
        self.outputs = [self._output_columns(name, each) for name, each in outputs.items()]
        # Whether mtl wrote the table, and so put apostrophes before some of its cells.
        self.guarded = False
        if self.header:
            self.guarded = bool(self.columns.suggested) or is_own_table(self.header)

    def _output_columns(self, name: str, output: OutputReading) -> LabelColumns:
        known = {*output.known, *output.reading.label_map}
        with offering_flags(output.scope, self.warnings):
            roles = self._output_roles[name]
            return LabelColumns(self.table, self.columns, roles, output.reading, known)

    def _first_records(self) -> list[Record]:
        """Take a sample off the table: SAMPLE_ROWS records, or fewer where they are large."""
        sample = []
        size = cells = 0
        for record in self.table.records:
            record.check_size(self.path)
            sample.append(record)
            size += sum(map(len, record.cells))
            cells += len(record.cells)
            if (len(sample) >= SAMPLE_ROWS and size) or size + 20 * cells > 4 * MAX_ROW_CHARACTERS:
                break
        return sample

    def _take_header(self, sample: list[Record], hint: Reading | None) -> list[Record]:
        """Find the header in the sample, and return the records below it."""
        self._first_line = next((record.line for record in sample if record.filled), 1)
        named = self.reading if hint is None or self.reading.text is not None else hint
        # A sheet of `mtl suggest` has its own layout, also if it follows a file without a header.
        follows_positions = self.labelled and hint is not None and hint.label is None
        if follows_positions and sample and SUGGESTED in sample[0].cells[1:-1]:
            named = self.reading = _by_names(self.reading)
        if self.table.names is not None or not (self.table.may_have_header or self.reading.header):
            return sample
        given: dict[str, object] = {"header": self.reading.header}
        answered = [c for output in self._outputs.values() for c in listed(output.reading.label)]
        if answered:  # their names tell a header too
            given["features"] = [*listed(named.features), *answered]
        header = find_header(sample, named.model_copy(update=given))
        if header is None:
            return sample
        self.header = sample[header.position].cells
        self._first_line = sample[header.position].line
        if header.guessed:
            self.warnings.append(
                f"{self.path}:{self._first_line}: took {some(self.header)} for a header. "
                "Set `header` to true or false to settle it."
            )
        if titles := sum(record.filled > 1 for record in sample[: header.position]):
            self.warnings.append(
                f"{self.path}:{self._first_line}: this is the header, so mtl passed over "
                f"{counted(titles, 'row')} above it. If they are data, set `header: false`."
            )
        below = sample[header.position + 1 :]
        more = more_header_rows(sample[header.position], below)
        if more:
            self.warnings.append(
                f"{self.path}:{below[0].line}: passed over {counted(more, 'more row')} of the "
                f"header, beginning with {some(filter(None, below[0].cells), 3)}."
            )
        return below[more:]

    def _no_rows(self, sample: list[Record]) -> InputError:
        reasons = [f"line {record.line}: {record.fault}" for record in sample if record.fault]
        reasons += self.table.notes
        why = f" ({reasons[0]})" if reasons else ""
        return InputError(f"{self.path}: holds no rows{why}. Give a file with texts and labels.")

    def _measure(self, data: list[Record]) -> list[str] | None:
        """Set the table's width from its first rows, and return its columns' names, if any."""
        names = self.table.names or self.header
        widths = Counter(len(record.cells) for record in data)
        usual = widths.most_common(1)[0][0] if data else 1
        unnamed_first = self.header is not None and usual == len(self.header) + 1
        if unnamed_first and all(r.cells[0].isdigit() and r.cells[-1].strip() for r in data):
            names = ["", *(self.header or ())]  # R writes no name above its row numbers
        if self.ragged:
            self.width = max(len(names or ()), max(widths, default=1))
        else:
            self.width = len(names) if names else usual
        Record(self._first_line, [""] * self.width).check_size(self.path)
        if names is not None and self.table.names is None:
            names = [name.strip() for name in names] + [""] * (self.width - len(names))
        # Where the last column is always filled, a short row has lost a field. Where it is not, a
        # long one has been shifted even if it ends in empty fields.
        last = [
            r.cells[self.width - 1].strip() for r in data if len(r.cells) == usual >= self.width
        ]
        self._usual = usual
        self.ends_filled = bool(last) and all(last)
        return names

    def _assign(
        self, pair: bool | None, hint: Reading | None, extra: Mapping[str, Column | None]
    ) -> None:
        """Give the columns their roles: texts, label, `extra` and `where`."""
        columns = self.columns
        reading = self._with_hints(hint)
        self._find_extra(extra)
        self._find_where(pair)
        taken = set(self.where)
        if "split_by" in self.extra:
            taken.add(self.extra["split_by"])
        self.features = [columns.find(c, "features") for c in listed(reading.features)]
        reserved = [*self.features, *self._find_outputs()]
        labelled = self.labelled and not self._outputs
        if labelled and reading.label is None:
            chosen = chosen_column(columns, taken | set(self.extra.values()), self.warnings)
            if chosen is not None:
                reading = reading.model_copy(update={"label": columns.name(chosen)})
        self._label_is_given = reading.label is not None
        self.roles = find_roles(
            columns, reading, taken, labelled=labelled, pair=pair, reserved=reserved
        )
        self._refuse_two_roles(reserved)
        if pair is False and self.roles.text_b:
            raise InputError(f"{self.path}: `text_b` is set, but the task takes single texts.")
        sides = [*self.roles.text, *self.roles.text_b]
        guessed = pair is None and reading.text is None and not columns.names
        if guessed and self.roles.text_b and columns.is_title(*sides):
            self.warnings.append(
                f"{columns.place}: read the columns {some(sides)} as a pair of texts. If they are "
                f"a title and its body, set `text: {sides}`. If not, set `text` and `text_b`."
            )

    def _find_outputs(self) -> list[int]:
        """Find the columns of each output, and return them all."""
        for name, (reading, _, required, _) in self._outputs.items():
            if required or all(has_labels(self.columns, x) for x in listed(reading.label)):
                self._output_roles[name] = output_roles(self.columns, reading)
        found = [self.columns.positions(roles) for roles in self._output_roles.values()]
        if found and not any(found):
            raise InputError(
                f"{self.columns.place}: has no column for any of the outputs "
                f"{some(self._outputs, 10)}. Name its columns as the training file did."
            )
        return list({column for columns in found for column in columns})

    def _refuse_two_roles(self, reserved: list[int]) -> None:
        """A model that reads its own answer would seem to be perfect."""
        uses = Counter([*reserved, *set(self.columns.positions(self.roles))])
        for column, count in uses.items():
            if count > 1:
                raise InputError(
                    f"{self.columns.place}: the column {self.columns.name(column)!r} is given "
                    "twice among the texts, the features and the labels. Give it one role."
                )

    def _with_hints(self, hint: Reading | None) -> Reading:
        """Return the settings, with unset columns filled in from the format and from `hint`."""
        reading = self.reading
        if reading.label is None and self.table.label in (self.columns.names or ()):
            reading = reading.model_copy(update={"label": self.table.label})
        if hint is None:
            return reading
        for key in ("text", "text_b", "label"):
            hinted = getattr(hint, key)
            has = partial(has_labels, self.columns) if key == "label" else self.columns.has
            if getattr(reading, key) is None and all(map(has, listed(hinted))):
                reading = reading.model_copy(update={key: hinted})
        if reading.text is None:
            self._refuse_lacking(listed(hint.text), "text", unless_all=True)
        if reading.features is None and hint.features is not None:
            self._refuse_lacking(listed(hint.features), "features", unless_all=self._only_texts())
            if all(map(self.columns.has, listed(hint.features))):
                reading = reading.model_copy(update={"features": hint.features})
        return reading

    def _only_texts(self) -> bool:
        return not self.labelled and self.width == 1

    def _refuse_lacking(self, wanted: list[Column], key: str, unless_all: bool) -> None:
        """Refuse a file without some columns that training had. It may lack them all, or not."""
        lacking = [column for column in wanted if not self.columns.has(column)]
        if lacking and not (unless_all and lacking == wanted):
            raise InputError(
                f"{self.columns.place}: lacks the column {some(lacking)}, which the training file "
                f"has. Add it, even if it is empty, or say where it is: --set {key}=COLUMN"
            )

    def _find_extra(self, extra: Mapping[str, Column | None]) -> None:
        for key, column in extra.items():
            # Rows that are only scored need no groups, but their intervals go by any they have.
            required = self.labelled and key != SCORED_GROUP
            if column is not None and (required or self.columns.matches(column)):
                self.extra[key] = self.columns.find(column, key)

    def _find_where(self, pair: bool | None) -> None:
        text_columns = 2 if pair else 1
        if not self.labelled and self.width <= text_columns:
            return  # a file of nothing but texts has no column to select by
        for column, values in self.reading.where.items():
            allowed = values if isinstance(values, list) else [values]
            self.where[self.columns.find(column, "where")] = set(map(label_key, allowed))

    def label_columns(self, output: int) -> LabelColumns:
        """Return what reads the output of this number. A file without `outputs` has one."""
        return self.outputs[output] if self.outputs else self.labels

    def unused(self) -> dict[str, str]:
        """Return, by name, the `Columns.kind_of` each column that could serve and has no role."""
        columns = self.columns
        used = {*self.features, *self.extra.values(), *self.where, columns.suggested}
        for roles in (self.roles, *self._output_roles.values()):
            used.update(columns.positions(roles))
        kinds = {c: columns.kind_of(c) for c in range(self.width) if c not in used}
        return {str(columns.name(c)): kind for c, kind in kinds.items() if kind}

    @property
    def guessed_label(self) -> str | None:
        """The name of the label's column, if it was taken only because its values recur."""
        names = self.columns.names
        column = self.roles.label
        if self._label_is_given or self.columns.suggested or not names or column is None:
            return None
        return None if is_label_name(names[column]) else names[column]

    def used(self) -> Reading:
        """Return the settings that would select the columns that were read."""
        roles = self.roles
        name = self.columns.name
        return Reading(
            text=[name(column) for column in roles.text],
            text_b=[name(column) for column in roles.text_b] or None,
            label=self.labels.used(),
            features=[name(column) for column in self.features] or None,
        )

    def overflows(self, record: Record) -> bool:
        """Return whether the record has more fields than the table has columns."""
        if self.ragged or len(record.cells) <= self.width:
            return False
        shifted = len(record.cells) > self._usual and not self.ends_filled
        return shifted or any(cell.strip() for cell in record.cells[self.width :])


def _by_names(reading: Reading) -> Reading:
    """Return the settings without `header`, and without columns that are given by position."""
    keys = ("text", "text_b", "label")
    places = [key for key in keys if any(isinstance(c, int) for c in listed(getattr(reading, key)))]
    return reading.model_copy(update=dict.fromkeys([*places, "header"]))
