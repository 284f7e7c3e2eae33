"""The columns that `mtl predict` adds to a table, and their cells for one of its lines."""

from collections.abc import Callable
from typing import Any, NamedTuple

from mtl.core.task import FAMILIARITY
from mtl.runtime.model import Model, ModelOutput

MOST_PROBABILITY_COLUMNS = 20

Line = dict[str, Any]


class Columns(NamedTuple):
    """Some columns' names, and what gives one line's cells in them."""

    names: list[str]
    cells: Callable[[Line], list[Any]]


def match_columns(key: str, matches: int) -> Columns:
    """Return the columns of so many ranked candidates, whose scores stand under `key`."""

    def cells(line: Line) -> list[Any]:
        return [cell for match in line["matches"] for cell in (match["text"], match[key])]

    ranks = range(1, matches + 1)
    return Columns([f"{name}_{rank}" for rank in ranks for name in ("match", key)], cells)


def answer_columns(model: Model, top_k: int | None, explain: bool) -> Columns:
    """Return the columns of a model's answers. A table's begin with their output's name."""
    by_output = {output.name: _of_output(output, top_k, explain) for output in model.outputs}
    last = [FAMILIARITY] if model.info.familiarity else []

    def cells(line: Line) -> list[Any]:
        lines = line["outputs"] if model.is_table else {None: line}
        found = [cell for name, own in by_output.items() for cell in own.cells(lines[name])]
        return found + [line[key] for key in last]

    names = [
        column if name is None else f"{name}.{column}"
        for name, own in by_output.items()
        for column in own.names
    ]
    return Columns(names + last, cells)


def _of_output(output: ModelOutput, top_k: int | None, explain: bool) -> Columns:
    labels, objective = output.labels, output.objective
    more = objective.more_columns(labels)
    ranks = range(1, min(top_k or 0, len(labels)) + 1)
    # Where each label has columns anyway, it gets its probability too, however many there are.
    few = len(labels) <= max(MOST_PROBABILITY_COLUMNS, len(more))
    listed = labels if few and not ranks else []
    names = ["predicted_label", "confidence"] if labels else []
    names += [*(f"prob_{label}" for label in listed), *more]
    names += [f"{name}_{rank}" for rank in ranks for name in ("label", "prob")]
    if explain:
        names.append("words")

    def cells(line: Line) -> list[Any]:
        prob = line.get("prob", {})
        found = [line["label"] or "", prob.get(line["label"], max(prob.values()))] if labels else []
        found += [prob[label] for label in listed]
        found += objective.more_cells(line, labels)
        found += [cell for ranked in list(prob.items())[: len(ranks)] for cell in ranked]
        if explain:
            found.append(" ".join(word["word"] for word in line["words"]))
        return found

    return Columns(names, cells)
