"""What labelling tools export as JSON: the rows that people settled on, with their labels."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from mtl.config.remedies import remedy
from mtl.config.task import Reading
from mtl.core.cells import listed
from mtl.data.readers.label_objects import LEVELS
from mtl.data.readers.table import SAMPLE_ROWS
from mtl.errors import InputError, counted, some

Item = tuple[int, Any]
Row = dict[str, Any]
_ANSWERS = {"accept": "", "reject": "rejected in Prodigy", "ignore": "ignored in Prodigy"}


class _Tool(NamedTuple):
    settle: Callable[[Row], Row | str]  # a row to read, or why it has no label
    label: str | None = None  # the column, unless the user names one


def settled(
    items: Iterator[Item], reading: Reading, path: Path | str, notes: list[str]
) -> tuple[Iterator[Item], str | None]:
    """Return the items that have a label, and the label's column if the tool tells it.

    Items that come from no known tool are all returned. Once the items have been read, `notes` says
    how many were left out, and why.
    """
    sample = list(itertools.islice(items, SAMPLE_ROWS))
    if all(_awaits_annotation(row) for _, row in sample):
        for item in items:
            sample.append(item)
            if not _awaits_annotation(item[1]):
                break
    items = itertools.chain(sample, items)
    rows = [row for _, row in sample if isinstance(row, dict)]
    if not rows:
        return items, None
    tool = _prodigy(rows, reading, path) or _label_studio(rows, reading, path)
    if tool is None:
        return items, None
    return _settled_by(tool, items, notes), tool.label


def _settled_by(tool: _Tool, items: Iterator[Item], notes: list[str]) -> Iterator[Item]:
    reasons: Counter[str] = Counter()
    first_line: dict[str, int] = {}
    for line, item in items:
        if not isinstance(item, dict):
            yield line, item
            continue
        outcome = tool.settle(item)
        if isinstance(outcome, str):
            reasons[outcome] += 1
            first_line.setdefault(outcome, line)
        else:
            yield line, outcome
    for why, count in reasons.items():
        notes.append(
            f"left out {counted(count, 'row')} {why}. The first is on line {first_line[why]}."
        )


def _prodigy(rows: list[Row], reading: Reading, path: Path | str) -> _Tool | None:
    """Return how to read the rows if they are Prodigy's, or else None.

    A rejected row is left out, since it says only that its label is wrong.
    """
    if "answer" in reading.where or not all(str(row.get("answer")) in _ANSWERS for row in rows):
        return None
    if reading.label == "answer":
        return _Tool(lambda row: _ANSWERS["ignore"] if row.get("answer") == "ignore" else row)
    asked = {str(row["label"]) for row in rows if "label" in row}
    if not asked and not any("accept" in row for row in rows) and "_task_hash" not in rows[0]:
        return None
    # Where options were offered, a `label` came with the imported rows and nobody judged it.
    offered = any("options" in row for row in rows)
    if len(asked) == 1 and not offered and reading.label is None and len(rows) > 1:
        raise InputError(
            f"{path}: each row was asked only whether it is {some(asked)}. Set `label: answer` to "
            "learn accept against reject."
        )
    has_choices = any(row.get("accept") if asked else "accept" in row for row in rows)
    chosen = "accept" if offered or has_choices else None
    return _Tool(lambda row: _ANSWERS.get(str(row.get("answer"))) or row, chosen)


def _label_studio(rows: list[Row], reading: Reading, path: Path | str) -> _Tool | None:
    """Return how to read the rows if they are Label Studio's, or else None."""
    if any("annotation_id" in row and "annotator" in row for row in rows):
        return _Tool(_without_choices)
    if not all(isinstance(row.get("data"), dict) for row in rows):
        return None
    controls = dict.fromkeys(x for row in rows for a in _annotations(row) for x in _choices(a))
    if not controls or (reading.label is not None and listed(reading.label)[0] not in controls):
        return None
    if reading.label is None and len(controls) > 1:
        raise InputError(
            f"{path}: its annotations answer the questions {some(controls, 12)}. Choose one, as "
            f"with {remedy('label', next(iter(controls)))}."
        )
    control = str(listed(reading.label)[0]) if reading.label else next(iter(controls))
    return _Tool(partial(_agreed, control=control, reading=reading), control)


def _awaits_annotation(task: Any) -> bool:
    return (
        isinstance(task, dict) and {"data", "annotations"} <= task.keys() and not _annotations(task)
    )


def _without_choices(row: Row) -> Row:
    """Return a row of the export JSON-MIN with each object of several choices as their list."""
    return {k: v.get("choices", v) if isinstance(v, dict) else v for k, v in row.items()}


def _objects(value: Any) -> list[Row]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _annotations(task: Row) -> list[Row]:
    """Return the task's annotations, less those cancelled by an annotator who skipped it."""
    found = _objects(task.get("annotations", task.get("completions")))
    return [annotation for annotation in found if not annotation.get("was_cancelled")]


def _choices(annotation: Row) -> dict[str, list[str]]:
    """Return the choices by the name of the control that asked. A taxonomy's are paths."""
    found: dict[str, list[str]] = {}
    for result in _objects(annotation.get("result")):
        kind = result.get("type")
        value = result.get("value")
        if kind in ("choices", "taxonomy", "rating") and isinstance(value, dict):
            names = (LEVELS.join(map(str, listed(choice))) for choice in listed(value.get(kind)))
            found.setdefault(str(result.get("from_name")), []).extend(names)
    return found


def _agreed(task: Row, control: str, reading: Reading) -> Row | str:
    """Return the task as a row with its labels under `control`, or why it has no label.

    The labels are the ground truth if one is marked, and else what most annotators chose.
    """
    annotations = _annotations(task)
    annotations = [a for a in annotations if a.get("ground_truth")] or annotations
    answers = [_choices(annotation).get(control, []) for annotation in annotations]
    if reading.multi_label != "all":
        answers = [answer for answer in answers if answer]
    data = task.get("data")
    if not answers or not isinstance(data, dict):
        return "with no annotation, or only cancelled ones"
    if reading.multi_label == "all":
        votes = Counter(label for answer in answers for label in dict.fromkeys(answer))
        labels = [label for label, count in votes.items() if 2 * count >= len(answers)]
    else:
        (best, most), *others = Counter(map(frozenset, answers)).most_common(2)
        if others and others[0][1] == most:
            return "whose annotators disagree, with no majority"
        labels = next(answer for answer in answers if set(answer) == best)
    if any(str(name).startswith("data.") for name in listed(reading.text)):
        return {"data": data, control: labels}
    return data | {control: labels}
