"""The words that weighed most in a decision, found by leaving each out. Any export can do that."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mtl.core.task import Texts
from mtl.runtime.model import Model, shortened

# Each word costs a prediction of the whole text. Where there are more than so many, they are first
# left out in groups, and only the weightiest quarter of those goes on.
MOST_WORDS, GROUPS = 400, 100


def weighty_words(model: Model, row: Texts, label: int, most: int) -> list[dict[str, Any]]:
    """A word's weight is how far the label's log-odds fall when all its occurrences are removed."""
    sides = [shortened(model, text) for text in row]
    words = list(dict.fromkeys(word for side in sides for _, word in side if word))

    def weights_of(groups: Sequence[Sequence[str]]) -> np.ndarray:
        without = (
            tuple("".join(part for part, word in side if word not in left_out) for side in sides)
            for left_out in map(set, [(), *groups])
        )
        odds = model.objective.log_odds(model.predict_proba(without), label)
        return odds[0] - odds[1:]

    while len(words) > MOST_WORDS:
        groups = [words[number::GROUPS] for number in range(GROUPS)]
        weightiest = np.argsort(-weights_of(groups), kind="stable")[: GROUPS // 4]
        words = [word for number in weightiest for word in groups[number]]
    weights = weights_of([[word] for word in words])
    order = np.argsort(-weights, kind="stable")[:most]
    words = list(map(model.tokenizer.word_of, words))
    return [{"word": words[i], "weight": float(weights[i])} for i in order if weights[i] > 0]
