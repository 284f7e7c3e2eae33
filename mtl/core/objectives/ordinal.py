"""Outputs whose labels are grades, such as stars: classes that have an order."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from mtl.core.numbers import in_words
from mtl.core.objectives.objective import Amounts, Answer, Tensor
from mtl.core.objectives.one_label import OneLabel
from mtl.core.scores import Scores


@dataclass(frozen=True)
class Ordinal(OneLabel):
    """The classes stand in the order of the grades. A row's `value` is its expected grade."""

    name = "ordinal"
    metric = "kappa"
    needs_bias = True
    has_order = True
    combines = False
    line_keys: ClassVar[dict[str, Any]] = {"value": None}
    tensors = (*OneLabel.tensors, Tensor("value", "DT_FLOAT"))
    wording = replace(
        OneLabel.wording,
        answers="a grade",
        label="grade",
        labels="grades",
        score_of_rows="quadratic kappa on",
        metrics=("kappa", "mae", "pearson", "spearman", "accuracy", "macro_f1"),
    )

    grades: tuple[float, ...] = ()  # each class's number; where they are words, its position

    def own_metric(self, label_counts: Sequence[int]) -> str:
        return self.metric

    def counted(self, metric: str) -> str:
        return self.metric if metric == "loss" else metric

    def wants_weights(self, label_counts: Sequence[int], metric: str) -> bool:
        """Unweighted, the likeliest grade is too often the commonest, however far off that is."""
        return metric == self.metric or super().wants_weights(label_counts, metric)

    def amounts(self, targets: np.ndarray, classes: int) -> Amounts:
        """The logits are those of a bell curve around the regression's answer."""
        positions = np.arange(classes)
        standard = (positions - positions.mean()) / positions.std()
        known = self.is_known(targets)
        return Amounts(known, standard[targets[known]], 2 * standard, -(standard**2) / 2)

    def _values(self, prob: np.ndarray) -> np.ndarray:
        return prob @ np.array(self.grades, np.float32)

    def answers(
        self, answer: Answer, labels: Sequence[str], threshold: float
    ) -> dict[str, list[Any]]:
        values = self._values(answer.prob).tolist()
        return super().answers(answer, labels, threshold) | {"value": values}

    def more_columns(self, labels: Sequence[str]) -> list[str]:
        return ["predicted_value"]

    def more_cells(self, line: dict[str, Any], labels: Sequence[str]) -> list[Any]:
        return ["" if line["value"] is None else line["value"]]

    def _placed(self, predicted: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """Return the true positions. A grade that the model lacks counts as the farthest off."""
        last = len(self.grades) - 1
        return np.where(truth >= 0, truth, np.where(2 * predicted < last, last, 0))

    def _grade_scores(self, answer: Answer, targets: np.ndarray) -> Scores:
        from mtl.core.objectives import amount_metrics

        truth = self._placed(answer.decided, targets)
        found = amount_metrics.scores(self._values(answer.prob), np.array(self.grades)[truth])
        return {"kappa": amount_metrics.kappa(answer.decided, truth), **found}

    def score(self, prob: np.ndarray, targets: np.ndarray) -> Scores:
        return super().score(prob, targets) | self._grade_scores(self.answer(prob), targets)

    def quick_score(self, predicted: np.ndarray, truth: np.ndarray, metric: str) -> float:
        from mtl.core.objectives import amount_metrics

        if metric == "kappa":
            return amount_metrics.kappa(predicted, self._placed(predicted, truth))
        if metric not in amount_metrics.METRICS:
            return super().quick_score(predicted, truth, metric)
        grades = np.array(self.grades)
        true_grades = grades[self._placed(predicted, truth)]
        return amount_metrics.METRICS[metric](grades[predicted], true_grades)

    def report(
        self,
        answer: Answer,
        targets: np.ndarray,
        groups: np.ndarray,
        labels: list[str],
        precision: float | None,
    ) -> dict[str, Any]:
        found = super().report(answer, targets, groups, labels, precision)
        return found | self._grade_scores(answer, targets)

    def on_the_errors(self, report: Mapping[str, Any]) -> list[str]:
        return [
            f"It gives the exact grade in {report['accuracy']:.1%} of the rows. Its `value` is "
            f"off by {in_words(report['mae'])} on average (MAE), and always answering the median "
            f"by {in_words(report['constant_mae'])}."
        ]

    def for_weak_classes(self, metric: str) -> list[str] | None:
        return []

    def graph_outputs(self, logits: Any, labels: Sequence[str]) -> dict[str, Any]:
        from mtl.backend import tf

        found = super().graph_outputs(logits, labels)
        weighted = found["prob"] * np.array(self.grades, np.float32)
        return found | {"value": tf.reduce_sum(weighted, 1, name="value")}
