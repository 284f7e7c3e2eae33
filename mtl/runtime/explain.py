"""The words that weighed most in a decision, found by leaving each out. Any export can do that."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mtl.core.task import Cells
from mtl.runtime.model import Model, shortened

# Each word costs a prediction of the whole text. More than MOST_WORDS words are therefore first
# left out in GROUPS groups, and only the weightiest quarter of the groups goes on.
MOST_WORDS = 400
GROUPS = 100


def weighty_words(
    model: Model, row: Cells, output: int, label: int, most: int
) -> list[dict[str, Any]]:
    """Return up to `most` words of `row` that speak for one output's `label`, weightiest first.

    Each is a dict of `word` and `weight`. The weight is how far the label's log-odds fall when all
    occurrences of the word are removed. For a number, it is how far that falls or rises.
    """
    sides = [shortened(model, text) for text in row[: model.input.sides]]
    asked = model.outputs[output]
    words = list(dict.fromkeys(word for side in sides for _, word in side if word))

    def row_without(left_out: set[str]) -> Cells:
        texts = ("".join(part for part, word in side if word not in left_out) for side in sides)
        return *texts, *row[len(sides) :]

    def weights_of(groups: Sequence[Sequence[str]]) -> np.ndarray:
        # The first row is whole, and each of the others lacks one group.
        rows = (row_without(set(group)) for group in [(), *groups])
        odds = asked.objective.log_odds(model.answers(rows)[output].prob, label)
        return odds[0] - odds[1:]

    def weightiest_first(weights: np.ndarray) -> np.ndarray:
        return np.argsort(-weights if asked.labels else -np.abs(weights), kind="stable")

    while len(words) > MOST_WORDS:
        groups = [words[number::GROUPS] for number in range(GROUPS)]
        weightiest = weightiest_first(weights_of(groups))[: GROUPS // 4]
        words = [word for number in weightiest for word in groups[number]]
    weights = weights_of([[word] for word in words])
    telling = weights > 0 if asked.labels else weights != 0
    order = weightiest_first(weights)[:most]
    words = list(map(model.tokenizer.word_of, words))
    return [{"word": words[i], "weight": float(weights[i])} for i in order if telling[i]]
