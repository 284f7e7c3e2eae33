"""A file of texts and their probabilities as a teacher, whatever model wrote it."""

import math
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mtl.config.task import Reading
from mtl.core.labels import LabelMap, label_key
from mtl.core.objectives.objective import Objective
from mtl.core.task import Cells
from mtl.data.readers.conventions import is_number
from mtl.data.readers.formats import open_table
from mtl.data.readers.reader import Row, open_rows
from mtl.data.records.draft import Draft
from mtl.data.records.manifest import TaskRecords
from mtl.data.sketches import row_hash
from mtl.data.tasks import TRAIN, UNLABELED
from mtl.errors import InputError, some
from mtl.preparing.teachers.teacher import Teacher, other_labels, possible_pupils

# `mtl predict --out` writes prob.LABEL in JSON Lines, and prob_LABEL in tables.
_PREFIX = re.compile(r"prob[._ ]", re.IGNORECASE)
_VALUE = "value"


class FileTeacher(Teacher):
    """Rows are matched by their text, so their order does not matter, nor do spare rows."""

    def __init__(self, path: Path, draft: Draft, target: str | None) -> None:
        self._draft = draft
        self._answers = {}
        self.warnings: list[str] = []
        candidates = possible_pupils(draft, target)
        names = _column_names(path)
        offered = {t: _probability_columns(names, draft.info(t)) for t in candidates}
        if not any(offered.values()):
            raise _no_probabilities(path, names, draft.info(candidates[0]))
        maps = {
            t: LabelMap.by_name(draft.info(t).labels or [_VALUE], list(offered[t]))
            for t in candidates
        }
        fitting = [task for task in candidates if maps[task].is_one_to_one]
        if not fitting:
            first = next(task for task in candidates if offered[task])
            raise other_labels(path, list(offered[first]), draft, first)
        for task in fitting:
            info, corpus = draft.info(task), draft.corpus.tasks[draft.task_of(task)]
            columns = maps[task].fetch(np.array(list(offered[task].values()))).tolist()
            answers = _read(path, info, columns, self.warnings)
            wanted = corpus.content[np.isin(corpus.split, (TRAIN, UNLABELED))]
            missing = ~np.isin(wanted, list(answers))
            if missing.all():
                continue
            self._answers[task] = answers
            if missing.any():
                self.warnings.append(
                    f"{path}: has no row for {missing.sum():,} of the {len(wanted):,} training "
                    f"and unlabeled texts of {task!r}. They go untaught; add them to the file."
                )
        self.outputs = list(self._answers)
        if not self.outputs:
            raise InputError(
                f"{path}: none of its texts is a training or unlabeled text of "
                f"{some(candidates)}. Give each row its text, in a column named `text`."
            )

    def answer(self, output: str, rows: Sequence[Cells]) -> np.ndarray:
        spec, answers = self._draft.spec(output), self._answers[output]
        nothing = np.zeros(spec.objective.width(spec.labels), np.float32)
        return np.array([answers.get(row_hash(row[: spec.input.sides]), nothing) for row in rows])


def _column_names(path: Path) -> list[str]:
    with open_table(path, Reading(header=True), may_be_plain=False) as table:
        header = next((record.cells for record in table.records if record.filled), [])
        return [name.strip() for name in table.names or header]


def _probability_columns(names: list[str], output: TaskRecords) -> dict[str, int]:
    """Return each label that the file has a column for, with that column's number.

    A table's columns begin with their output's name. A number has one column, under `_VALUE`.
    """
    start = "" if output.name is None else rf"(?:outputs\.)?{re.escape(output.name)}\."
    own = {name[m.end() :]: i for i, name in enumerate(names) if (m := re.match(start, name))}
    if not output.labels:
        column = own.get("predicted_value", own.get(_VALUE))
        return {} if column is None else {_VALUE: column}
    found = {name[m.end() :]: i for name, i in own.items() if (m := _PREFIX.match(name))}
    keys = set(map(label_key, output.labels))
    return found or {name: i for name, i in own.items() if label_key(name) in keys}


def _no_probabilities(path: Path, names: list[str], output: TaskRecords) -> InputError:
    start = "" if output.name is None else f"{output.name}."
    example = start + (f"prob_{output.labels[0]}" if output.labels else "predicted_value")
    return InputError(
        f"{path}:1: found no probabilities among the columns {some(names, 10)}. A teacher is "
        "hf:MODEL, a run, an export, or a table with the texts and a column for each label, "
        f"such as {example!r}."
    )


def _read(
    path: Path, task: TaskRecords, columns: list[int], warnings: list[str]
) -> dict[int, np.ndarray]:
    hint = Reading.model_validate(task.columns | {"features": None})
    answers: dict[int, np.ndarray] = {}
    with open_rows(path, Reading(header=True), labelled=False, pair=task.pair, hint=hint) as reader:
        for row in reader.rows():
            prob = _probabilities(path, row, columns, task.objective)
            # A spreadsheet's guard against formulas is no part of the text.
            answers.setdefault(row_hash([text.removeprefix("'") for text in row.texts]), prob)
            answers[row_hash(row.texts)] = prob
    warnings += reader.warnings
    return answers


def _probabilities(path: Path, row: Row, columns: list[int], objective: Objective) -> np.ndarray:
    cells = [row.cells[column] for column in columns]
    values = [float(cell.replace(",", ".")) if is_number(cell) else math.nan for cell in cells]
    prob = objective.from_table(values)
    if prob is None:
        shown = some(row.cells[column] for column in sorted(columns))
        raise InputError(
            f"{path}:{row.line}: {shown} are no probabilities. Give "
            f"{objective.wording.probabilities}."
        )
    return prob
