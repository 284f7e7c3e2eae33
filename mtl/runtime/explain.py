"""The words that weighed most in a decision, found by leaving each out. Any export can do that."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mtl.core.task import Texts
from mtl.runtime.model import Model, shortened

# Each word costs a prediction of the whole text. More than MOST_WORDS words are therefore first
# left out in GROUPS groups, and only the weightiest quarter of the groups goes on.
MOST_WORDS = 400
GROUPS = 100


def weighty_words(model: Model, row: Texts, label: int, most: int) -> list[dict[str, Any]]:
    """Return up to `most` words of `row` that speak for the class `label`, weightiest first.

    Each is a dict of `word` and `weight`. The weight is how far the label's log-odds fall when all
    occurrences of the word are removed.
    """
    sides = [shortened(model, text) for text in row]
    words = list(dict.fromkeys(word for side in sides for _, word in side if word))

    def row_without(left_out: set[str]) -> Texts:
        return tuple("".join(part for part, word in side if word not in left_out) for side in sides)

    def weights_of(groups: Sequence[Sequence[str]]) -> np.ndarray:
        # The first row is whole, and each of the others lacks one group.
        rows = (row_without(set(group)) for group in [(), *groups])
        odds = model.objective.log_odds(model.predict_proba(rows), label)
        return odds[0] - odds[1:]

    while len(words) > MOST_WORDS:
        groups = [words[number::GROUPS] for number in range(GROUPS)]
        weightiest = np.argsort(-weights_of(groups), kind="stable")[: GROUPS // 4]
        words = [word for number in weightiest for word in groups[number]]
    weights = weights_of([[word] for word in words])
    order = np.argsort(-weights, kind="stable")[:most]
    words = list(map(model.tokenizer.word_of, words))
    return [{"word": words[i], "weight": float(weights[i])} for i in order if weights[i] > 0]
