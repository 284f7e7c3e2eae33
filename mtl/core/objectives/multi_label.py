"""Outputs whose rows have any number of labels: a probability and a threshold for each label."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from mtl.core.objectives.objective import SMALLEST, Answer, Choice, Objective, Tensor, Wording
from mtl.core.objectives.thresholds import best_thresholds
from mtl.core.scores import Scores
from mtl.errors import some


@dataclass(frozen=True)
class MultiLabel(Objective):
    """A target has 0 or 1 for each class, and then the number of its labels that the model lacks.

    An entry of -1 is unknown: all are in an unlabeled row, and some in another task's.
    """

    name = "multi_label"
    metric = "micro_f1"
    exclusive = False
    needs_bias = True
    line_keys: ClassVar[dict[str, Any]] = {"labels": []}
    tensors = (
        Tensor("label", "DT_STRING"),
        Tensor("prob", "DT_FLOAT", per_label=True),
        Tensor("chosen", "DT_BOOL", per_label=True),
    )
    wording = Wording(
        answers="several labels a row",
        probabilities="a number from 0 to 1 for each label",
        label="label",
        labels="labels",
        score_of_rows="micro-F1 on",
        note=(
            "A row has any number of labels. All of them are right in {accuracy} of the rows. A "
            "label is chosen where its probability reaches its threshold."
        ),
        coverage="keeps {share} of the labels",
        confusion=("missed", "chosen instead"),
        confusion_matrix=False,
        metrics=("micro_f1", "macro_f1", "accuracy"),
        label_scores=("precision", "recall", "f1", "threshold"),
    )

    def reading(self, multi_label: str) -> str | None:
        return "all"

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

    def strata(self, targets: np.ndarray) -> np.ndarray:
        """A row goes by its rarest label, and rows without any go together."""
        present = targets > 0
        rarest = (present / present.sum(0).clip(1)).argmax(1)
        return np.where(present.any(1), rarest, -1)

    def names(self, targets: np.ndarray, labels: Sequence[str]) -> list[Any]:
        return [list(itertools.compress(labels, row)) for row in (targets > 0).tolist()]

    def shown(self, labels: Sequence[str]) -> Any:
        return list(labels)

    def wants_weights(self, label_counts: Sequence[int], metric: str) -> bool:
        """Never, since a rare label gets a threshold of its own."""
        return False

    def row_weights(self, targets: np.ndarray, class_weights: np.ndarray) -> np.ndarray:
        """A row has the mean of its labels' weights. Without a label, it has the least."""
        present = self.as_probabilities(targets, len(class_weights))
        count = present.sum(1)
        return np.where(count > 0, present @ class_weights / count.clip(1), class_weights.min())

    def evened(self, targets: np.ndarray, row_weights: np.ndarray) -> np.ndarray:
        """One weight for a row cannot even out all its labels."""
        return row_weights

    def unweighting(self, class_weights: np.ndarray) -> np.ndarray | None:
        """A row's weight holds for all its labels, so no shift of one label undoes it."""
        return None

    def choices(self, targets: np.ndarray, classes: int) -> list[Choice]:
        """Each label is a choice between its absence and its presence."""
        columns = targets.T[:classes].astype(int)
        return [Choice(column >= 0, column[column >= 0], 2) for column in columns]

    def taught_margins(self, prob: np.ndarray) -> np.ndarray:
        return 2 * prob - 1

    def second_of_two(self, targets: np.ndarray, classes: int) -> np.ndarray | None:
        return None

    def offset(self, classes: int) -> float:
        return -math.log(classes - 1)

    def link(self, logits: np.ndarray) -> np.ndarray:
        return np.exp(-np.logaddexp(0, -logits))

    def log_likelihood(self, logits: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return -np.logaddexp(0, np.where(targets[:, :-1] > 0, -logits, logits)).sum(1)

    def losses(self, prob: np.ndarray, targets: np.ndarray) -> np.ndarray:
        likelihood = np.where(targets[:, :-1] > 0, prob, 1 - prob).astype(np.float64)
        return -np.log(likelihood.clip(SMALLEST)).sum(1)

    def tuned(self, prob: np.ndarray, targets: np.ndarray) -> Self:
        return replace(self, thresholds=best_thresholds(prob, targets[:, :-1] > 0))

    def untuned(self, classes: int) -> Self:
        return replace(self, thresholds=(0.5,) * classes)

    def decide(self, prob: np.ndarray) -> np.ndarray:
        return self.from_presence(self._chosen(prob).astype(np.int8))

    def _chosen(self, prob: np.ndarray) -> np.ndarray:
        return prob.astype(np.float32) >= np.array(self.thresholds or 0.5, np.float32)

    def log_odds(self, prob: np.ndarray, label: int) -> np.ndarray:
        own = prob[:, label].astype(np.float64).clip(SMALLEST, 1 - SMALLEST)
        return np.log(own / (1 - own))

    def confidence(self, prob: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """A row is as sure as its surest wrong label. Without one, its likeliest label counts."""
        present = targets[:, :-1] > 0
        wrong = np.where(self._chosen(prob) != present, np.abs(prob - present), 0).max(1)
        return np.where(wrong > 0, wrong, prob.max(1))

    def answers(
        self, answer: Answer, labels: Sequence[str], threshold: float
    ) -> dict[str, list[Any]]:
        """`label` is the likeliest one, whether it is chosen or not."""
        prob = answer.prob
        likeliest = zip(prob.argmax(1).tolist(), prob.max(1).tolist(), strict=True)
        chosen = self._chosen(prob) & (prob.astype(float) >= threshold)
        return {
            "label": [labels[label] if value >= threshold else None for label, value in likeliest],
            "prob": prob.tolist(),
            "chosen": chosen.tolist(),
            "labels": self.names(chosen, labels),
        }

    def more_columns(self, labels: Sequence[str]) -> list[str]:
        return ["predicted_labels", *(f"has_{label}" for label in labels)]

    def more_cells(self, line: dict[str, Any], labels: Sequence[str]) -> list[Any]:
        chosen = line["labels"]
        return [";".join(chosen), *(int(label in chosen) for label in labels)]

    def from_table(self, values: Sequence[float]) -> np.ndarray | None:
        if all(0 <= value <= 1 for value in values):
            return np.array(values, np.float32).clip(SMALLEST)  # a row of zeros is no answer
        return None

    def softened(self, prob: np.ndarray, temperature: float) -> np.ndarray:
        present = prob ** (1 / temperature)
        absent = (1 - prob) ** (1 / temperature)
        return present / (present + absent)

    def weighted_answers(self, answers: np.ndarray, class_weights: np.ndarray) -> np.ndarray:
        """Each label's weight is shared between its presence and its absence."""
        absent = np.where(answers.any(1, keepdims=True), 1 - answers, 0)
        return np.stack([answers, absent], 2)

    def doubt(self, prob: np.ndarray, rarity: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A row is worth more the nearer one of its labels is to its threshold."""
        cut = np.array(self.thresholds)
        nearness = np.where(prob < cut, prob / cut, (1 - prob) / (1 - cut)) * rarity
        return nearness.max(1), nearness.argmax(1)

    def contradiction(self, prob: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A row's most doubted label speaks for it."""
        present = targets[:, :-1] > 0
        as_given = np.where(present, prob, 1 - prob)
        least = np.where(present != self._chosen(prob), as_given, 1).min(1)
        return least, 1 - least

    def sheet_advice(self, none_applies: str) -> str | None:
        return (
            f"Where no label applies, write {none_applies}. A row that you leave empty is left out."
        )

    def score(self, prob: np.ndarray, targets: np.ndarray) -> Scores:
        from mtl.core.objectives import multi_label_metrics

        return multi_label_metrics.score(prob, self.decide(prob), targets)

    def quick_score(self, predicted: np.ndarray, truth: np.ndarray, metric: str) -> float:
        from mtl.core.objectives import multi_label_metrics

        return multi_label_metrics.label_scores(predicted, truth)[metric]

    def report(
        self,
        answer: Answer,
        targets: np.ndarray,
        groups: np.ndarray,
        labels: list[str],
        precision: float | None,
    ) -> dict[str, Any]:
        from mtl.core.objectives import multi_label_metrics

        found = multi_label_metrics.report(*answer, targets, groups, labels, precision)
        for scores, threshold in zip(found["classes"].values(), self.thresholds, strict=False):
            scores["threshold"] = threshold
        return found

    def constant_answers(self, targets: np.ndarray, classes: int) -> np.ndarray:
        """The best is the commonest set, the commonest labels or all labels, by the metric."""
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

    def baseline_answers(
        self, classifier: Any, features: Any, targets: np.ndarray, asked: Any
    ) -> np.ndarray:
        from sklearn.multiclass import OneVsRestClassifier

        learnable = targets.copy()
        learnable[:, -1] = 0  # no model can name the labels that training lacks
        return OneVsRestClassifier(classifier).fit(features, learnable).predict(asked)

    def in_words(self, target: np.ndarray, labels: Sequence[str]) -> str:
        (names,) = self.names(target[None], labels)
        if len(names) == len(labels):
            return "every label"
        return some(names) or "no label"

    def graph_loss(self, logits: Any, targets: Any) -> tuple[Any, Any]:
        from mtl.backend import tf

        present = targets[:, :-1] > 0
        losses = tf.nn.softplus(tf.where(present, -logits, logits))
        return tf.reduce_sum(losses, 1), tf.reduce_all(tf.equal(logits > 0, present), 1)

    def graph_distillation(self, logits: Any, answers: Any, temperature: float) -> Any:
        """Each label is a choice between two classes."""
        from mtl.backend import tf

        two = tf.pad(tf.reshape(logits, [-1, 1]), [[0, 0], [0, 1]])
        return super().graph_distillation(two, answers, temperature)

    def graph_outputs(self, logits: Any, labels: Sequence[str]) -> dict[str, Any]:
        from mtl.backend import tf

        prob = tf.sigmoid(logits, name="prob")
        names = tf.constant(labels, name="labels")
        thresholds = tf.constant(self.thresholds or 0.5, tf.float32, [len(labels)], "thresholds")
        return {
            "label": tf.gather(names, tf.argmax(prob, 1), name="label"),
            "prob": prob,
            "chosen": tf.greater_equal(prob, thresholds, name="chosen"),
        }
