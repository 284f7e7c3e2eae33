"""What a task predicts: its targets, loss, link function, decision and scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

Scores = dict[str, int | float]
SMALLEST = 1e-12


@dataclass(frozen=True)
class Objective:
    """One label a row. A target is a class, or -1 for no label or one that the model lacks.

    Another kind of target is a subclass, known to `objective_of`. `graph_` methods take tensors.
    Libraries are imported where they are used, so that predicting does not wait for them.
    """

    name: ClassVar[str | None] = None  # in stored files; those that name none have this one
    exclusive: ClassVar[bool] = True  # whether a row has exactly one label
    metric: ClassVar[str] = "accuracy"  # the one that people ask for first
    thresholds: tuple[float, ...] = ()  # for each class, where `tuned` has chosen any

    def targets(self, rows: Sequence[Sequence[int]], classes: int) -> np.ndarray:
        """From each row's classes, as `classes_of` numbers them. An unlabeled row has [-1]."""
        found = np.array([row[0] for row in rows], np.int32)
        return np.where(found < classes, found, np.int32(-1))

    def is_known(self, targets: np.ndarray) -> np.ndarray:
        return targets >= 0

    def as_probabilities(self, targets: np.ndarray, classes: int) -> np.ndarray:
        return (targets[:, None] == np.arange(classes)).astype(np.float32)

    def from_presence(self, presence: np.ndarray) -> np.ndarray:
        """Targets from [rows, classes] of 1 for present, 0 for absent and -1 for unknown."""
        return np.where((presence > 0).sum(1) == 1, presence.argmax(1), -1)

    def row_weights(self, targets: np.ndarray, class_weights: np.ndarray) -> np.ndarray:
        return class_weights[targets]

    def offset(self, classes: int) -> float:
        """What is added to each logit of a network, so that it starts near the labels' shares."""
        return 0.0

    def link(self, logits: np.ndarray) -> np.ndarray:
        """From logits to probabilities."""
        powers = np.exp(logits - logits.max(1, keepdims=True))
        return powers / powers.sum(1, keepdims=True)

    def log_likelihood(self, logits: np.ndarray, targets: np.ndarray) -> np.ndarray:
        from scipy.special import log_softmax

        return log_softmax(logits, 1)[np.arange(len(targets)), targets]

    def losses(self, prob: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Each row's log loss. That of a label which the model lacks is 0."""
        likelihood = prob[np.arange(len(targets)), targets].astype(np.float64)
        return np.where(targets >= 0, -np.log(likelihood.clip(SMALLEST)), 0)

    def constant_answers(self, targets: np.ndarray, classes: int) -> np.ndarray:
        """Answers among which is the best to give to all these rows alike, under any metric."""
        return np.array([np.bincount(targets[targets >= 0], minlength=classes).argmax()])

    def softened(self, prob: np.ndarray, temperature: float) -> np.ndarray:
        """What logits divided by `temperature` would give. Rows of zeros stay so."""
        powers = (prob / prob.max(1, keepdims=True).clip(SMALLEST)) ** (1 / temperature)
        return powers / powers.sum(1, keepdims=True).clip(SMALLEST)

    def weighted_answers(self, answers: np.ndarray, class_weights: np.ndarray) -> np.ndarray:
        """A teacher's probabilities, as `graph_distillation` takes them."""
        return answers * class_weights

    def tuned(self, prob: np.ndarray, targets: np.ndarray) -> Self:
        """With whatever `decide` has to learn from held-out rows."""
        return self

    def decide(self, prob: np.ndarray) -> np.ndarray:
        """From probabilities to targets."""
        return prob.argmax(1)

    def log_odds(self, prob: np.ndarray, label: int) -> np.ndarray:
        prob = prob.astype(np.float64).clip(1e-30)
        return np.log(prob[:, label] / np.delete(prob, label, 1).sum(1))

    def confidence(self, prob: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """How sure each row's decision is."""
        return prob.max(1)

    def names(self, targets: np.ndarray, labels: Sequence[str]) -> list[Any]:
        return [labels[target] if target >= 0 else None for target in targets.tolist()]

    def score(self, prob: np.ndarray, targets: np.ndarray) -> Scores:
        from mtl.core import metrics

        return metrics.score(prob, targets)

    def report(
        self,
        prob: np.ndarray,
        targets: np.ndarray,
        groups: np.ndarray,
        labels: list[str],
        precision: float | None,
    ) -> dict[str, Any]:
        """The scores with their details. `groups` has a number for each row, for the intervals."""
        from mtl.core import metrics

        return metrics.report(prob, targets, groups, labels, precision)

    def graph_loss(self, logits: Any, targets: Any) -> tuple[Any, Any]:
        """Each row's loss, and whether it is right. `targets` has all rows' end to end."""
        from mtl.backend import tf

        right = tf.equal(tf.argmax(logits, 1, tf.int32), targets)
        return tf.nn.sparse_softmax_cross_entropy_with_logits(targets, logits), right

    def graph_distillation(self, logits: Any, answers: Any, temperature: float) -> Any:
        """The Kullback-Leibler divergence from `answers`, whose rows add up to their weights.

        The temperature's square keeps its gradient at the scale of the labels' loss.
        """
        from mtl.backend import tf

        answers = tf.reshape(answers, [-1, logits.shape[1]])
        teacher = tf.math.divide_no_nan(answers, tf.reduce_sum(answers, 1, keepdims=True))
        cross = answers * tf.nn.log_softmax(logits / temperature)
        return temperature**2 * tf.reduce_sum(tf.math.xlogy(answers, teacher) - cross)

    def graph_outputs(self, logits: Any, labels: list[str]) -> dict[str, Any]:
        """An export's output tensors, each under its own name."""
        from mtl.backend import tf

        prob, names = tf.nn.softmax(logits, name="prob"), tf.constant(labels, name="labels")
        return {"label": tf.gather(names, tf.argmax(prob, 1), name="label"), "prob": prob}


def score_by(scores: Mapping[str, Any], metric: str) -> float:
    """With one label a row, micro-F1 is the accuracy."""
    return scores.get(metric, scores["accuracy"]) if metric == "micro_f1" else scores[metric]


def merit(value: float, metric: str) -> float:
    """A metric's value, signed so that more is better."""
    return -value if metric == "loss" else value


def commonest_confusions(counts: dict[str, dict[str, int]], most: int) -> list[Any]:
    """From a report's `confusion`: the rows, the true label and the predicted one."""
    cells = [(n, true, guess) for true in counts for guess, n in counts[true].items()]
    return sorted((cell for cell in cells if cell[1] != cell[2]), key=lambda c: -c[0])[:most]
