"""Decoding outputs together, as one of the combinations of labels that the training rows have."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mtl.backend import tf
from mtl.core.module import Module
from mtl.core.objectives.objective import Answer
from mtl.runtime.decoding import Logits, decoded_together


@dataclass(frozen=True, kw_only=True)
class Joint(Module):
    """A combination's logit is the weighted sum of its labels' logits and of its own.

    A label's probability is the sum over the combinations that have it. The weights are:

    - `combinations`: [combinations, members], each member's class.
    - `shares`: a weight for each of `outputs`.
    - `bias`: for each combination.
    - `preference`: what class weights add to each, in choosing one but not in its probability.
    """

    kind = "joint"

    outputs: tuple[str, ...]  # the names of its members, and then of their combination's output

    def answers(self, logits: Logits) -> dict[str | None, Answer]:
        """Return each member's answer, by name."""
        return decoded_together(self.outputs, self.weights, logits)

    def graph_answers(self, logits: Mapping[str | None, tf.Tensor]) -> dict[str | None, Answer]:
        """Return what `answers` does, in graph ops."""
        *members, combination = self.outputs
        shares = self.weights["shares"]
        columns = [self.weights["combinations"][:, number] for number in range(len(members))]
        total = shares[len(members)] * logits[combination] + self.weights["bias"]
        for number, name in enumerate(members):
            total += shares[number] * tf.gather(logits[name], columns[number], axis=1)
        prob = tf.nn.softmax(total)
        best = tf.argmax(total + self.weights["preference"], 1)
        answers: dict[str | None, Answer] = {}
        for name, classes in zip(members, columns, strict=True):
            has_label = tf.equal(classes[:, None], np.arange(logits[name].shape[1], dtype=np.int32))
            summed = tf.minimum(prob @ tf.cast(has_label, tf.float32), 1.0)
            answers[name] = Answer(summed, tf.gather(classes, best))
        return answers


def member_tensors(answer: Answer, labels: Sequence[str]) -> dict[str, tf.Tensor]:
    """Return an export's tensors for one of `Joint.graph_answers`, each under its own name."""
    return {
        "label": tf.gather(tf.constant(labels, name="labels"), answer.decided, name="label"),
        "prob": tf.identity(answer.prob, name="prob"),
        "class": tf.identity(answer.decided, name="class"),
    }
