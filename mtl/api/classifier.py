"""`mtl` as a scikit-learn classifier."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from mtl.api.estimator import Estimator
from mtl.api.targets import INDICATORS, ONE, Classes, class_columns, columns_in, values_in
from mtl.core.cells import listed


class MultiTaskClassifier(ClassifierMixin, Estimator):
    """A classifier of texts, pairs or a table's rows that can learn several tasks together.

    A parameter of None leaves its config key at the default.

    Parameters
    ----------
    target : one of the values in `tasks`
        The task that matters, and that `predict` and `score` take where none is named.
    text, features : a column's name, or a list of them
        In a frame X, the columns with the text's fields, and those of categories or numbers.
        Without `text`, X's other columns are one text, or a pair.
    sharing, adversarial, orthogonality, filters, ngrams
        The config's `model.` keys of these names.
    backbone, vectors, teacher
        The config's `backbone`, `vectors.source` and `teacher`.
    learning_rate, max_epochs, max_steps
        The config's `train.` keys of these names.
    settings : dict
        Any other keys, dotted: `{"train.patience": 6}`.
    random_state : int, RandomState or None
        The config's `seed`.
    verbose : bool
        Show the training's log on standard error.

    Attributes
    ----------
    classes_ : array, or a list with one for each of y's columns
        The labels of the target or the only task; otherwise those of all tasks. For an indicator
        matrix of two columns it has each column's 0 and 1, as scikit-learn's scorers need.
    task_classes_ : dict
        Each task's labels, in the order of the columns of `predict_proba`.
    """

    __module__ = "mtl"  # pickles name the class by its public path

    def fit(self, X: Any, y: Any, tasks: Any = None, sample_weight: Any = None) -> Self:
        """Train on the rows, and return this estimator.

        X has a text, a pair or named columns for each row, and `tasks` names each row's task. y has
        a label for each row. For a multi-label task it has lists, or is an indicator matrix. Any
        other frame has a column for each output, and may have gaps.
        """
        by_task = self._fit(
            X, values_in(y), tasks, sample_weight, lambda own: class_columns(own, y)
        )
        self.task_classes_: dict[Any, Any] = {}
        self._forms: dict[Any, Any] = {}
        for task, rows in by_task.items():
            names, forms = map(list, zip(*(x.classes or () for x in rows.columns), strict=True))
            is_table = rows.columns[0].name is not None
            self.task_classes_[task] = names if is_table else names[0]
            self._forms[task] = forms if is_table else forms[0]
        return self

    @property
    def classes_(self) -> Any:
        check_is_fitted(self)
        classes = [self.task_classes_[task] for task in self._main]
        names = classes[0] if len(classes) == 1 else _union(classes)
        forms = [self._forms.get(task) for task in self._main]
        if len(names) == 2 and all(form == INDICATORS for form in forms):
            # scikit-learn takes any two names for the classes of a binary classifier.
            return np.array([[0, 1], [0, 1]])
        return names

    def predict_proba(self, X: Any, task: Any = None) -> Any:
        """Return the probabilities as [rows, classes], in the order of `task_classes_[task]`.

        With several outputs, return a list with such an array for each.
        """
        found = self._model(task).predict_proba(X)
        return list(found.values()) if isinstance(found, dict) else found

    def predict(self, X: Any, task: Any = None) -> np.ndarray:
        """Return each row's label, its chosen labels, or as [rows, outputs] those of each output.

        They have the form and the type that `fit` was given.
        """
        columns = self._predicted(X, self._task(task))
        if not self._model(task).is_table:
            return columns[0]
        alike = len({column.dtype for column in columns}) == 1
        return np.column_stack(columns if alike else [column.astype(object) for column in columns])

    def score(self, X: Any, y: Any, sample_weight: Any = None, tasks: Any = None) -> float:
        """Return the share of rows that have all their labels right. A gap in y is never wrong.

        With `tasks`, each row is answered by the model of its own task.
        """
        right: dict[int, bool] = {}
        for task, numbers, rows, answers in self._by_task(X, y, tasks):
            model = self._model(task)
            given = columns_in(answers, [output.name for output in model.outputs])
            right |= dict.fromkeys(numbers, True)
            for classes, predicted, column in zip(
                self._classes(task), self._predicted(rows, task), given, strict=True
            ):
                for number, guess, truth in zip(numbers, predicted, column, strict=True):
                    if truth is not None or not model.is_table:
                        right[number] &= classes.agree(guess, truth)
        return float(np.average([right[row] for row in sorted(right)], weights=sample_weight))

    def _classes(self, task: Any) -> list[Classes]:
        forms = self._forms.get(task, ONE)
        return list(map(Classes, listed(self.task_classes_[task]), listed(forms)))

    def _predicted(self, X: Any, task: Any) -> list[np.ndarray]:
        answers = zip(self._classes(task), self._model(task).answers(X), strict=True)
        return [classes.answers(answer.decided) for classes, answer in answers]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


def _union(classes: list[Any]) -> Any:
    """Return all the tasks' labels once each: sorted if they are of one kind, else as they come."""
    if isinstance(classes[0], list):  # an array for each output
        return [_union(list(same)) for same in zip(*classes, strict=True)]
    if len({array.dtype.kind for array in classes}) == 1:
        return np.unique(np.concatenate(classes))
    labels = dict.fromkeys(label for array in classes for label in array.tolist())
    return np.array(list(labels), object)
