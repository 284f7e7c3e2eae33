"""From each output's logits to its answers. `mtl.model.joint` has the same in graph ops."""

from collections.abc import Mapping, Sequence

import numpy as np

from mtl.core.module import Weights
from mtl.core.objectives.objective import Answer
from mtl.core.objectives.one_label import OneLabel

Logits = Mapping[str | None, np.ndarray]  # by the output's name


def decoded_together(
    outputs: Sequence[str], weights: Weights, logits: Logits
) -> dict[str | None, Answer]:
    """Return the answers of a `Joint`'s members, by name, given its `outputs` and its weights."""
    *members, combination = outputs
    *shares, of_combination = weights["shares"]
    columns = weights["combinations"].T
    total = of_combination * logits[combination] + weights["bias"]
    for name, share, classes in zip(members, shares, columns, strict=True):
        total = total + share * logits[name][:, classes]
    prob = OneLabel().link(total)
    best = (total + weights["preference"]).argmax(1)
    answers: dict[str | None, Answer] = {}
    for name, classes in zip(members, columns, strict=True):
        has_label = (classes[:, None] == np.arange(logits[name].shape[1])).astype(prob.dtype)
        answers[name] = Answer((prob @ has_label).clip(max=1), classes[best])
    return answers
