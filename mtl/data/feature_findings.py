"""What a user should know of the features before training: identifiers, and answers in disguise."""

import numpy as np

from mtl.core.labels import label_key
from mtl.core.numbers import number_in
from mtl.data.amounts import with_a_unit
from mtl.data.outputs import OutputCorpus
from mtl.data.readers.conventions import INDEX_NAME
from mtl.data.tasks import TRAIN, TaskCorpus
from mtl.text.features import Feature

FEWEST_ROWS = 20
DISTINCT = 0.9  # an identifier has so many values for each row
LEFT_OF_CHANCE = 0.05  # an answer is given away if no more than this is left of a guess's errors


def on_features(task: TaskCorpus) -> list[str]:
    """Return a warning for each feature that is of no use, or of too much."""
    rows = np.flatnonzero(task.split == TRAIN)
    rows = rows[np.unique(task.copies.rows[rows], return_index=True)[1]]
    warnings = []
    for feature, column in zip(task.features, task.feature_cells, strict=True):
        cells = column.cells(rows)
        subject = f"{task.name}: the feature {feature.name!r}"
        if example := with_a_unit(cells):
            warnings.append(
                f"{subject} has numbers with a unit, such as {example!r}, which count as "
                "categories. Remove the unit, so that they count as numbers."
            )
        elif _is_identifier(feature, cells):
            warnings.append(
                f"{subject} looks like an identifier: nearly every row has a value of its own. It "
                "says nothing about new rows, so remove it from `features`."
            )
        elif feature.width < 2 and not feature.knots:
            warnings.append(f"{subject} has no two values that recur. Remove it from `features`.")
        for output in task.asked:
            if _gives_away(feature, cells, output, rows):
                what = "the label" if output.name is None else f"the output {output.name!r}"
                warnings.append(
                    f"{subject} gives {what} away: it alone tells nearly every row's answer. If it "
                    "is not known before the answer is, the scores will be false. Then remove it."
                )
    return warnings


def _is_identifier(feature: Feature, cells: list[str]) -> bool:
    filled = [cell for cell in cells if cell]
    if len(filled) < FEWEST_ROWS or len(set(filled)) < DISTINCT * len(filled):
        return False
    if not feature.knots:
        return True
    # Amounts can all differ too, but they are not equally long, and seldom without any repeat.
    if not all(cell.isdigit() for cell in filled) or len(set(filled)) < len(filled):
        return False
    numbers = np.array(list(map(float, filled)))
    counts_rows = np.ptp(numbers) < 3 * len(numbers)
    equally_long = len(set(map(len, filled))) == 1
    return bool(counts_rows or equally_long or INDEX_NAME.fullmatch(feature.name.casefold()))


def _gives_away(feature: Feature, cells: list[str], output: OutputCorpus, rows: np.ndarray) -> bool:
    """Rows are sorted by the feature, and each one's answer is guessed from its neighbour's."""
    keys: list[float | str | None] = [label_key(cell) for cell in cells]
    if feature.knots:
        keys = [number_in(cell, feature.decimal) for cell in cells]
    usable = [at for at, key in enumerate(keys) if key is not None and output.filled[rows[at]]]
    if len(usable) < FEWEST_ROWS:
        return False
    values = np.array([keys[at] for at in usable])
    order = np.argsort(values, kind="stable")
    same_value = values[order][1:] == values[order][:-1]
    if not feature.knots and same_value.mean() < 0.5:
        return False
    answered = rows[usable][order]
    answers = output.label[answered]
    if output.labels:
        errors = answers[1:] != answers[:-1]
        chance = 1 - np.square(np.unique(answers, return_counts=True)[1] / len(answers)).sum()
    else:
        ranks = np.argsort(np.argsort(output.targets(answered)[:, 0], kind="stable"))
        errors = np.square(np.diff(ranks)) * 5  # so that only a near copy of the number counts
        chance = 2 * ranks.var()
    # Where the value changes, so may the answer.
    counted = same_value if same_value.mean() >= 0.5 else np.ones_like(same_value)
    return bool(chance > 0 and errors[counted].mean() <= LEFT_OF_CHANCE * chance)
