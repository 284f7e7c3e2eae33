"""Label Studio's flat exports, CSV and JSON-MIN, which have a row for each annotation.

They put what was imported, what was chosen and the tool's own records side by side.
"""

from mtl.data.readers.columns import Columns
from mtl.data.readers.conventions import normal
from mtl.data.readers.roles import AmbiguousColumn
from mtl.errors import some

_MARKS = ("annotation_id", "annotator")
_RECORDS = (*_MARKS, "id", "created_at", "updated_at", "lead_time", "agreement")
# What the tool's own template and editor call the control that classifies a whole text.
_CONTROLS = {"sentiment", "choice"}


def annotation_column(columns: Columns) -> int | None:
    """Return the column that is empty for a task that nobody has annotated.

    Return None if the table is not from Label Studio.
    """
    names = columns.names or []
    if all(mark in names for mark in _MARKS):
        return names.index("annotation_id")
    return None


def chosen_column(columns: Columns, taken: set[int], warnings: list[str]) -> int | None:
    """Return the column of the annotators' choices, where others could pass for labels too.

    Columns in `taken` have another use. A choice made by name alone is added to `warnings`. None
    leaves the choice to the rules for any table.
    """
    annotation = annotation_column(columns)
    names = columns.names
    if annotation is None or names is None:
        return None
    # What was imported is there even in a task without an annotation.
    unannotated = columns.filled_without(annotation)
    found = [
        column
        for column, name in enumerate(names)
        if name not in _RECORDS and column not in taken | unannotated
        if columns.could_be_label(column)
    ]
    if len(found) < 2:
        return found[0] if found else None
    choices = some((names[column] for column in found), 12)
    controls = [column for column in found if normal(names[column]) in _CONTROLS]
    if len(controls) == 1:
        warnings.append(
            f"{columns.place}: of the columns {choices}, took {names[controls[0]]!r} for what was "
            "chosen in Label Studio. If it was imported, set `label`."
        )
        return controls[0]
    raise AmbiguousColumn(
        f"{columns.place}: cannot tell which of the columns {choices} was chosen in Label Studio, "
        "and which was imported.",
        "Set `label`.",
    )
