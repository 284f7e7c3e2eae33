"""Tasks whose rows have any number of labels: a probability and a threshold for each label."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from mtl.core.objectives.objective import SMALLEST, Objective, Scores

# As log-odds: probabilities from 1% to 95%.
_CANDIDATES = np.linspace(-4.6, 3, 77)
_NEIGHBOURS = np.exp(-0.5 * (np.subtract.outer(_CANDIDATES, _CANDIDATES) / 0.3) ** 2)
HALFWAY_ROWS = 30  # a label with this many held-out rows moves halfway to its own best threshold


@dataclass(frozen=True)
class MultiLabel(Objective):
    """A target has 0 or 1 for each class, and then the number of its labels that the model lacks.

    An entry of -1 is unknown: all are in an unlabeled row, and some in another task's.
    """

    name: ClassVar[str | None] = "multi_label"
    exclusive: ClassVar[bool] = False
    metric: ClassVar[str] = "micro_f1"

    def targets(self, rows: Sequence[Sequence[int]], classes: int) -> np.ndarray:
        found = np.zeros((len(rows), classes + 1), np.int8)
        owner = np.repeat(np.arange(len(rows)), list(map(len, rows)))
        column = np.fromiter(itertools.chain.from_iterable(rows), int)
        found[owner, column] = 1
        found[:, -1] = np.bincount(owner[column == classes], minlength=len(rows)).clip(max=127)
        found[owner[column < 0]] = -1
        return found

    def is_known(self, targets: np.ndarray) -> np.ndarray:
        return np.asarray((targets >= 0).any(1))

    def as_probabilities(self, targets: np.ndarray, classes: int) -> np.ndarray:
        return (targets[:, :classes] > 0).astype(np.float32)

    def from_presence(self, presence: np.ndarray) -> np.ndarray:
        lacking = presence.max(1, keepdims=True, initial=-1).clip(max=0)
        return np.hstack([presence, lacking]).astype(np.int8)

    def row_weights(self, targets: np.ndarray, class_weights: np.ndarray) -> np.ndarray:
        """The mean of its labels' weights. A row without one weighs as the commonest would."""
        present = self.as_probabilities(targets, len(class_weights))
        count = present.sum(1)
        return np.where(count > 0, present @ class_weights / count.clip(1), class_weights.min())

    def offset(self, classes: int) -> float:
        return -math.log(classes - 1)

    def link(self, logits: np.ndarray) -> np.ndarray:
        return np.exp(-np.logaddexp(0, -logits))

    def log_likelihood(self, logits: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return -np.logaddexp(0, np.where(targets[:, :-1] > 0, -logits, logits)).sum(1)

    def losses(self, prob: np.ndarray, targets: np.ndarray) -> np.ndarray:
        likelihood = np.where(targets[:, :-1] > 0, prob, 1 - prob).astype(np.float64)
        return -np.log(likelihood.clip(SMALLEST)).sum(1)

    def constant_answers(self, targets: np.ndarray, classes: int) -> np.ndarray:
        """The commonest set for accuracy, the commonest labels for micro-F1, all for macro-F1."""
        present = targets[:, :-1] > 0
        sets, times = np.unique(present, axis=0, return_counts=True)
        commonest_set = sets[np.argmax(times)]
        counts = present.sum(0)
        order = np.argsort(-counts, kind="stable")
        chosen = len(targets) * np.arange(1, classes + 1)
        micro_f1 = 2 * np.cumsum(counts[order]) / (chosen + targets.sum(dtype=int))
        commonest_labels = np.argsort(order) <= np.argmax(micro_f1)
        answers = np.stack([commonest_set, commonest_labels, counts > 0])
        return self.from_presence(answers.astype(np.int8))

    def softened(self, prob: np.ndarray, temperature: float) -> np.ndarray:
        present, absent = prob ** (1 / temperature), (1 - prob) ** (1 / temperature)
        return present / (present + absent)

    def weighted_answers(self, answers: np.ndarray, class_weights: np.ndarray) -> np.ndarray:
        """Each label's weight, shared between its presence and its absence."""
        return np.stack([answers, (1 - answers) * answers.any(1, keepdims=True)], 2)

    def tuned(self, prob: np.ndarray, targets: np.ndarray) -> Self:
        """The common threshold is the best for micro-F1.

        A label's own is the best for the sum of micro-F1 and macro-F1, while the others keep the
        common one. The fewer rows the label has, the nearer it stays to that.
        """
        cuts, present = self.link(_CANDIDATES), targets[:, :-1] > 0
        chosen, right = (
            np.array([len(p) - np.searchsorted(np.sort(p), cuts) for p in columns])
            for columns in (prob.T, map(np.compress, present.T, prob.T))
        )
        rows = present.sum(0)
        both = chosen + rows[:, None]

        def best(score: np.ndarray) -> np.ndarray:
            """Smoothed, so that a threshold keeps clear of the rows on both its sides."""
            smooth = score @ _NEIGHBOURS / _NEIGHBOURS.sum(0)
            return np.asarray((smooth - 1e-6 * np.abs(_CANDIDATES)).argmax(-1))

        common = best(2 * right.sum(0) / both.sum(0).clip(1))
        all_right, all_both = (x + x[:, common].sum() - x[:, common, None] for x in (right, both))
        own = best(2 * all_right / all_both.clip(1) + 2 * right / both.clip(1) / len(rows))
        share = rows / (rows + HALFWAY_ROWS)
        found = self.link(share * _CANDIDATES[own] + (1 - share) * _CANDIDATES[common])
        return replace(self, thresholds=tuple(found.round(4).tolist()))

    def chosen(self, prob: np.ndarray) -> np.ndarray:
        return prob.astype(np.float32) >= np.array(self.thresholds or 0.5, np.float32)

    def decide(self, prob: np.ndarray) -> np.ndarray:
        return self.from_presence(self.chosen(prob).astype(np.int8))

    def log_odds(self, prob: np.ndarray, label: int) -> np.ndarray:
        own = prob[:, label].astype(np.float64).clip(SMALLEST, 1 - SMALLEST)
        return np.log(own / (1 - own))

    def confidence(self, prob: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Of the surest wrong answer among a row's labels; without one, of the likeliest label."""
        present = targets[:, :-1] > 0
        wrong = np.where(self.chosen(prob) != present, np.abs(prob - present), 0).max(1)
        return np.where(wrong > 0, wrong, prob.max(1))

    def names(self, targets: np.ndarray, labels: Sequence[str]) -> list[Any]:
        return [list(itertools.compress(labels, row)) for row in (targets > 0).tolist()]

    def score(self, prob: np.ndarray, targets: np.ndarray) -> Scores:
        from mtl.core.objectives import multi_label_metrics

        return multi_label_metrics.score(prob, self.decide(prob), targets)

    def report(
        self,
        prob: np.ndarray,
        targets: np.ndarray,
        groups: np.ndarray,
        labels: list[str],
        precision: float | None,
    ) -> dict[str, Any]:
        from mtl.core.objectives import multi_label_metrics

        decided = self.decide(prob)
        found = multi_label_metrics.report(prob, decided, targets, groups, labels, precision)
        for scores, threshold in zip(found["classes"].values(), self.thresholds, strict=False):
            scores["threshold"] = threshold
        return found

    def graph_loss(self, logits: Any, targets: Any) -> tuple[Any, Any]:
        from mtl.backend import tf

        present = tf.reshape(targets, [-1, logits.shape[1] + 1])[:, :-1] > 0
        losses = tf.nn.softplus(tf.where(present, -logits, logits))
        return tf.reduce_sum(losses, 1), tf.reduce_all(tf.equal(logits > 0, present), 1)

    def graph_distillation(self, logits: Any, answers: Any, temperature: float) -> Any:
        """Each label is a choice between two classes."""
        from mtl.backend import tf

        two = tf.pad(tf.reshape(logits, [-1, 1]), [[0, 0], [0, 1]])
        return super().graph_distillation(two, answers, temperature)

    def graph_outputs(self, logits: Any, labels: list[str]) -> dict[str, Any]:
        from mtl.backend import tf

        prob, names = tf.sigmoid(logits, name="prob"), tf.constant(labels, name="labels")
        thresholds = tf.constant(self.thresholds or 0.5, tf.float32, [len(labels)], "thresholds")
        return {
            "label": tf.gather(names, tf.argmax(prob, 1), name="label"),
            "prob": prob,
            "chosen": tf.greater_equal(prob, thresholds, name="chosen"),
        }
