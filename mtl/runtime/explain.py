"""The words that weighed most in a decision, found by leaving each out. Any export can do that."""

from typing import Any

import numpy as np

from mtl.core.task import Texts
from mtl.runtime.model import Model, essence


def weighty_words(model: Model, row: Texts, label: int, most: int) -> list[dict[str, Any]]:
    """A word's weight is how far the label's log-odds fall when all its occurrences are removed."""
    sides = [model.tokenizer(text) for text in row]
    words = list(dict.fromkeys(token for tokens in sides for token in tokens))
    left_out = [None, *words]
    without = (tuple(essence(t for t in side if t != word) for side in sides) for word in left_out)
    odds = model.objective.log_odds(model.predict_proba(without), label)
    weights = odds[0] - odds[1:]
    order = np.argsort(-weights, kind="stable")[:most]
    return [{"word": words[i], "weight": float(weights[i])} for i in order if weights[i] > 0]
