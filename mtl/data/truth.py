"""The true answers in a file that a finished model is scored on."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple

from mtl.config.remedies import with_flags
from mtl.config.task import Reading
from mtl.core.objectives.objective import Objective
from mtl.data.amounts import read_numbers
from mtl.data.readers.layout import OutputReading
from mtl.data.readers.reader import Reader, Row, group_setting, open_rows
from mtl.data.spellings import Meaning, Spellings
from mtl.errors import InputError, some

log = logging.getLogger(__name__)


class Expected(NamedTuple):
    """One of the answers that a model gives."""

    name: str | None  # None unless it is a table's
    labels: Sequence[str]
    objective: Objective
    columns: Mapping[str, Any]  # how the training file had it


class Truth:
    """Reads a file's answers as the training file's were read, unless `reading` says otherwise."""

    def __init__(self, outputs: Sequence[Expected], reading: Reading) -> None:
        if outputs[0].name is not None and reading.label is not None:
            raise InputError(
                f"The model has the outputs {some(x.name for x in outputs)}, and finds them by "
                "those names. Leave `label` out, and name the file's columns so."
            )
        self._outputs = outputs
        self._reading = reading
        self._spellings = [Spellings(_as_trained(reading, output)) for output in outputs]
        self._spelled: list[list[int | None]] = [[] for _ in outputs]
        self.groups: list[int] = []  # each row's `Reader.group_of`

    def open(
        self, file: Path, hint: Reading, *, pair: bool, group: str | None
    ) -> AbstractContextManager[Reader]:
        """Open the file. `hint` has the training file's columns, and `group` is that of its run."""
        table = {
            output.name: OutputReading(spellings.reading, output.labels, required=False)
            for output, spellings in zip(self._outputs, self._spellings, strict=True)
            if output.name is not None
        }
        return open_rows(
            file,
            self._reading if table else self._spellings[0].reading,
            labelled=True,
            pair=pair,
            hint=hint,
            known=self._outputs[0].labels,
            extra=group_setting(self._reading, group),
            argument="data",
            outputs=table,
        )

    def add(self, row: Row, reader: Reader) -> None:
        """Note the answers of the file's next row."""
        self.groups.append(reader.group_of(row))
        for number, spellings in enumerate(self._spellings):
            cell = row.answer(number)
            several = reader.layout.label_columns(number).has_room_for_several
            spelled = None if cell is None else spellings.add(cell, reader.path, row.line, several)
            self._spelled[number].append(spelled)

    def meanings(self, reader: Reader, whose: str) -> list[list[Meaning]]:
        """Return what each row means for each output, once all are added, and log the warnings.

        `whose` names the model or models in messages.
        """
        for warning in reader.warnings:
            log.warning("%s", with_flags(warning, None))
        found = [self._of_output(number, whose) for number in range(len(self._outputs))]
        if all(meaning is None for each in found for meaning in each):
            raise InputError(
                f"{reader.path}: no row is left to score. Check `multi_label` and `label_map`."
            )
        for output, meanings in zip(self._outputs, found, strict=True):
            if all(meaning is None for meaning in meanings):
                log.warning(
                    "%s: no row answers %r, so that is not scored.", reader.path, output.name
                )
        return found

    def _of_output(self, number: int, whose: str) -> list[Meaning]:
        output, spellings = self._outputs[number], self._spellings[number]
        meaning: Sequence[Meaning]
        if output.labels:
            labels = spellings.resolve(output.labels, may_be_several=False)
            meaning, warnings = labels.meaning, labels.warnings
        else:
            meaning, _, warnings = read_numbers(spellings, output.columns.get("decimal"))
        for warning in warnings:
            log.warning("%s", with_flags(warning, None))
        if output.labels:
            _check_new_labels(output.labels, meaning, spellings, whose)
        return [None if x is None else meaning[x] for x in self._spelled[number]]


def _as_trained(reading: Reading, output: Expected) -> Reading:
    hint = Reading(**output.columns)
    multi_label = output.objective.reading(reading.multi_label)
    if multi_label is None:
        raise InputError(
            f"The model gives {output.objective.wording.answers}. Leave "
            f"`multi_label: {reading.multi_label}` out."
        )
    settled = {
        "label": reading.label if output.name is None else hint.label,
        "label_map": reading.label_map or hint.label_map,
        "label_separator": reading.label_separator or hint.label_separator,
        "multi_label": multi_label,
    }
    return reading.model_copy(update=settled)


def _check_new_labels(
    labels: Sequence[str], meaning: Sequence[Meaning], spellings: Spellings, whose: str
) -> None:
    """Warn of rows with a label that the model lacks, and refuse a file of mostly such rows."""
    known = set(labels)
    new = [[label for label in meant or () if label not in known] for meant in meaning]
    lacking = [number for number, found in enumerate(new) if found]
    if not lacking:
        return
    rows = sum(spellings.counts[number] for number in lacking)
    total = sum(n for n, meant in zip(spellings.counts, meaning, strict=True) if meant is not None)
    names = dict.fromkeys(label for found in new for label in found)
    message = (
        f"{spellings.places[lacking[0]]}: {rows:,} of {total:,} rows have a label that {whose} "
        f"({some(names)}; known are {some(dict.fromkeys(labels))})."
    )
    if rows > total / 2:
        raise InputError(f"{message} Use the known labels, and check the `label` column.")
    log.warning("%s They count as wrong.", message)
