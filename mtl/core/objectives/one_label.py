"""Outputs whose rows have exactly one label."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from mtl.core.objectives.objective import SMALLEST, Answer, Choice, Objective, Tensor, Wording
from mtl.core.scores import Scores
from mtl.errors import some

_ROUNDING = 0.05  # how far from 1 a table's probabilities may add up


@dataclass(frozen=True)
class OneLabel(Objective):
    """A target is a class, or -1 for no label or for one that the model lacks."""

    name: ClassVar[str | None] = None  # stored files that name no objective have this one
    metric = "accuracy"
    exclusive = True
    needs_bias = False
    self_trains = True
    combines = True
    tensors: ClassVar[tuple[Tensor, ...]] = (
        Tensor("label", "DT_STRING"),
        Tensor("prob", "DT_FLOAT", per_label=True),
    )
    wording = Wording(
        answers="one label a row",
        probabilities="a number from 0 to 1 for each label, so that a row adds up to 1",
        label="class",
        labels="classes",
        score_of_rows="of",
        note="",
        coverage="answers {share} of the rows",
        confusion=("true", "predicted"),
        confusion_matrix=True,
        metrics=("accuracy", "macro_f1"),
        label_scores=("precision", "recall", "f1"),
    )

    def own_metric(self, label_counts: Sequence[int]) -> str:
        return "macro_f1" if is_uneven(label_counts) else "accuracy"

    def offers(self, metric: str) -> bool:
        return metric == "micro_f1" or super().offers(metric)

    def reading(self, multi_label: str) -> str | None:
        return None if multi_label == "all" else multi_label

    def targets(self, rows: Sequence[Sequence[int]], classes: int) -> np.ndarray:
        found = np.array([row[0] if row else -1 for row in rows], np.int32)
        return np.where(found < classes, found, np.int32(-1))

    def is_known(self, targets: np.ndarray) -> np.ndarray:
        return targets >= 0

    def as_probabilities(self, targets: np.ndarray, classes: int) -> np.ndarray:
        return (targets[:, None] == np.arange(classes)).astype(np.float32)

    def from_presence(self, presence: np.ndarray) -> np.ndarray:
        return np.where((presence > 0).sum(1) == 1, presence.argmax(1), -1)

    def strata(self, targets: np.ndarray) -> np.ndarray:
        return targets

    def names(self, targets: np.ndarray, labels: Sequence[str]) -> list[Any]:
        return [labels[target] if target >= 0 else None for target in targets.tolist()]

    def shown(self, labels: Sequence[str]) -> Any:
        return labels[0] if labels else None

    def wants_weights(self, label_counts: Sequence[int], metric: str) -> bool:
        return metric == "macro_f1" and is_uneven(label_counts)

    def row_weights(self, targets: np.ndarray, class_weights: np.ndarray) -> np.ndarray:
        return class_weights[targets]

    def evened(self, targets: np.ndarray, row_weights: np.ndarray) -> np.ndarray:
        return balanced(targets, row_weights)

    def unweighting(self, class_weights: np.ndarray) -> np.ndarray | None:
        if np.ptp(class_weights) == 0:
            return None
        return -np.log(class_weights)

    def choices(self, targets: np.ndarray, classes: int) -> list[Choice]:
        known = self.is_known(targets)
        return [Choice(known, targets[known], classes)]

    def taught_margins(self, prob: np.ndarray) -> np.ndarray:
        """They lie between an SVM's -1 and 1. Of two classes, only the second has a margin."""
        return 2 * (prob[:, 1:] if prob.shape[1] == 2 else prob) - 1

    def second_of_two(self, targets: np.ndarray, classes: int) -> np.ndarray | None:
        return targets == 1 if classes == 2 else None

    def offset(self, classes: int) -> float:
        return 0.0

    def link(self, logits: np.ndarray) -> np.ndarray:
        powers = np.exp(logits - logits.max(1, keepdims=True))
        return powers / powers.sum(1, keepdims=True)

    def log_likelihood(self, logits: np.ndarray, targets: np.ndarray) -> np.ndarray:
        from scipy.special import log_softmax

        return log_softmax(logits, 1)[np.arange(len(targets)), targets]

    def losses(self, prob: np.ndarray, targets: np.ndarray) -> np.ndarray:
        likelihood = prob[np.arange(len(targets)), targets].astype(np.float64)
        return np.where(targets >= 0, -np.log(likelihood.clip(SMALLEST)), 0)

    def decide(self, prob: np.ndarray) -> np.ndarray:
        return prob.argmax(1)

    def log_odds(self, prob: np.ndarray, label: int) -> np.ndarray:
        prob = prob.astype(np.float64).clip(1e-30)
        return np.log(prob[:, label] / np.delete(prob, label, 1).sum(1))

    def confidence(self, prob: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return prob.max(1)

    def answers(
        self, answer: Answer, labels: Sequence[str], threshold: float
    ) -> dict[str, list[Any]]:
        prob = answer.prob.tolist()
        chosen = zip(prob, answer.decided.tolist(), strict=True)
        given = [labels[label] if row[label] >= threshold else None for row, label in chosen]
        return {"label": given, "prob": prob}

    def from_table(self, values: Sequence[float]) -> np.ndarray | None:
        if abs(sum(values) - 1) <= _ROUNDING and min(values) >= 0:
            return np.array(values, np.float32) / np.float32(sum(values))
        return None

    def softened(self, prob: np.ndarray, temperature: float) -> np.ndarray:
        powers = (prob / prob.max(1, keepdims=True).clip(SMALLEST)) ** (1 / temperature)
        return powers / powers.sum(1, keepdims=True).clip(SMALLEST)

    def weighted_answers(self, answers: np.ndarray, class_weights: np.ndarray) -> np.ndarray:
        return answers * class_weights

    def doubt(self, prob: np.ndarray, rarity: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A row is worth more the closer its two likeliest labels are."""
        second, first = np.argsort(prob, 1)[:, -2:].T
        rows = np.arange(len(prob))
        closeness = 1 - prob[rows, first] + prob[rows, second]
        rarer = np.where(rarity[second] > rarity[first], second, first)
        return closeness * rarity[rarer], rarer

    def contradiction(self, prob: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return prob[np.arange(len(prob)), targets], prob.max(1)

    def score(self, prob: np.ndarray, targets: np.ndarray) -> Scores:
        from mtl.core.objectives import one_label_metrics

        return one_label_metrics.score(prob, targets)

    def quick_score(self, predicted: np.ndarray, truth: np.ndarray, metric: str) -> float:
        """A bootstrap would spend minutes in scikit-learn's checks of its input."""
        if metric != "macro_f1":
            return float(np.mean(predicted == truth))
        both = np.bincount(np.concatenate([predicted, truth]) + 1)
        right = np.bincount(truth[predicted == truth] + 1, minlength=len(both))
        return float(np.mean(2 * right[both > 0] / both[both > 0]))

    def report(
        self,
        answer: Answer,
        targets: np.ndarray,
        groups: np.ndarray,
        labels: list[str],
        precision: float | None,
    ) -> dict[str, Any]:
        from mtl.core.objectives import one_label_metrics

        return one_label_metrics.report(answer, targets, groups, labels, precision)

    def constant_answers(self, targets: np.ndarray, classes: int) -> np.ndarray:
        return np.array([np.bincount(targets[targets >= 0], minlength=classes).argmax()])

    def baseline_answers(
        self, classifier: Any, features: Any, targets: np.ndarray, asked: Any
    ) -> np.ndarray:
        if len(np.unique(targets)) < 2:  # scikit-learn refuses a single class
            return np.full(asked.shape[0], targets.max(initial=0))
        return classifier.fit(features, targets).predict(asked)

    def in_words(self, target: np.ndarray, labels: Sequence[str]) -> str:
        return some(self.names(target[None], labels))

    def for_weak_classes(self, metric: str) -> list[str] | None:
        return [] if metric == "macro_f1" else ["train.metric=macro_f1"]

    def graph_loss(self, logits: Any, targets: Any) -> tuple[Any, Any]:
        from mtl.backend import tf

        targets = tf.cast(targets[:, 0], tf.int32)
        right = tf.equal(tf.argmax(logits, 1, tf.int32), targets)
        return tf.nn.sparse_softmax_cross_entropy_with_logits(targets, logits), right

    def graph_with_rowless(self, logits: Any, by_names: Any, rowless: Any) -> Any:
        """The names say how likely the labels with rows are together, and `logits` divide that."""
        from mtl.backend import tf

        def of_the_others(values: Any) -> Any:
            values = tf.where(rowless, -1e9, values)
            top = tf.reduce_max(values, 1, keepdims=True)
            return top + tf.math.log(tf.reduce_sum(tf.exp(values - top), 1, keepdims=True))

        return tf.where(rowless, by_names, logits - of_the_others(logits) + of_the_others(by_names))

    def graph_outputs(self, logits: Any, labels: Sequence[str]) -> dict[str, Any]:
        from mtl.backend import tf

        prob = tf.nn.softmax(logits, name="prob")
        names = tf.constant(labels, name="labels")
        return {"label": tf.gather(names, tf.argmax(prob, 1), name="label"), "prob": prob}


def is_uneven(label_counts: Sequence[int]) -> bool:
    """Return whether a model that is judged by its accuracy could afford to overlook a class."""
    counts = np.array(label_counts)
    largest = counts.max()
    smallest = counts[counts >= min(3, largest)].min()  # a stray row or two make no class
    if smallest < 500 and largest > counts.sum() / 2:
        return bool(largest >= 3 * smallest)
    return bool(largest >= 10 * smallest and largest > counts.sum() / 4)


def balanced(labels: np.ndarray, row_weights: np.ndarray) -> np.ndarray:
    """Return the weights, scaled so that every class has the same part of their sum."""
    sums = np.bincount(labels, row_weights)
    return row_weights * (sums[sums > 0].mean() / sums[labels].clip(1e-30))
