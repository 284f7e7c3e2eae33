"""`mtl` as a scikit-learn regressor."""

from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from mtl.api.estimator import Estimator
from mtl.api.targets import columns_in, number_columns, values_in


class MultiTaskRegressor(RegressorMixin, Estimator):
    """A model of the numbers that go with texts, pairs or a table's rows.

    Its parameters are those of `MultiTaskClassifier`.
    """

    __module__ = "mtl"  # pickles name the class by its public path

    def fit(self, X: Any, y: Any, tasks: Any = None, sample_weight: Any = None) -> Self:
        """Train on the rows, and return this estimator.

        X has a text, a pair or named columns for each row, and `tasks` names each row's task. y has
        a number for each row, or a column of them for each output. Those columns may have gaps.
        """
        self._fit(X, values_in(y), tasks, sample_weight, number_columns)
        return self

    def predict(self, X: Any, task: Any = None) -> np.ndarray:
        """Return each row's number, or [rows, outputs]."""
        return self._numbers(X, task)[..., 0]

    def predict_interval(self, X: Any, task: Any = None) -> np.ndarray:
        """Return the ends of each 90% interval, as [rows, 2] or [rows, outputs, 2]."""
        return self._numbers(X, task)[..., 1:]

    def score(self, X: Any, y: Any, sample_weight: Any = None, tasks: Any = None) -> float:
        """Return R², as the mean over the outputs. A gap in y is left out.

        With `tasks`, each row is answered by the model of its own task.
        """
        parts = []
        for task, numbers, rows, answers in self._by_task(X, y, tasks):
            names = [output.name for output in self._model(task).outputs]
            truth = np.array(columns_in(answers, names), float).T
            parts.append((numbers, truth, self.predict(rows, task).reshape(truth.shape)))
        order, truth, predicted = map(np.concatenate, zip(*parts, strict=True))
        weights = np.ones(len(order)) if sample_weight is None else np.asarray(sample_weight)[order]
        scores = [
            r2_score(truth[at, column], predicted[at, column], sample_weight=weights[at])
            for column, at in enumerate(~np.isnan(truth.T))
        ]
        return float(np.mean(scores))

    def _numbers(self, X: Any, task: Any) -> np.ndarray:
        model = self._model(task)
        found = [answer.prob.astype(float) for answer in model.answers(X)]
        return np.stack(found, 1) if model.is_table else found[0]
