"""`mtl` as a scikit-learn estimator."""

from collections.abc import Mapping
from numbers import Integral
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from mtl.api.fitting import Fitted, fit_tasks, rows_by_task
from mtl.api.inputs import Format, PathLike
from mtl.api.targets import ONE, Classes, values_in
from mtl.core.frames import rows_in
from mtl.errors import InputError, some
from mtl.files import check_version

FORMAT_VERSION = 1  # of its pickles
# Each parameter's config key.
_KEYS = {
    "vectors": "vectors.source",
    "teacher": "teacher",
    "backbone": "backbone",
    "sharing": "model.sharing",
    "adversarial": "model.adversarial",
    "orthogonality": "model.orthogonality",
    "filters": "model.filters",
    "ngrams": "model.ngrams",
    "learning_rate": "train.learning_rate",
    "max_epochs": "train.max_epochs",
    "max_steps": "train.max_steps",
}


class MultiTaskClassifier(ClassifierMixin, BaseEstimator):
    """A classifier of texts, or of pairs of texts, that can learn several tasks together.

    A parameter of None leaves its config key at the default.

    Parameters
    ----------
    target : one of the values in `tasks`
        The task that matters, and that `predict` and `score` take where none is named.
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
    classes_ : array
        The labels of the target or the only task; otherwise those of all tasks.
    task_classes_ : dict
        Each task's labels, in the order of the columns of `predict_proba`.
    """

    __module__ = "mtl"  # pickles name the class by its public path

    def __init__(
        self,
        *,
        target: Any = None,
        sharing: str | None = None,
        adversarial: float | None = None,
        orthogonality: float | None = None,
        filters: int | None = None,
        ngrams: bool | None = None,
        backbone: str | None = None,
        vectors: PathLike | None = None,
        teacher: PathLike | None = None,
        learning_rate: float | None = None,
        max_epochs: int | None = None,
        max_steps: int | None = None,
        settings: Mapping[str, Any] | None = None,
        random_state: int | np.random.RandomState | None = 0,
        verbose: bool = False,
    ) -> None:
        self.target = target
        self.sharing = sharing
        self.adversarial = adversarial
        self.orthogonality = orthogonality
        self.filters = filters
        self.ngrams = ngrams
        self.backbone = backbone
        self.vectors = vectors
        self.teacher = teacher
        self.learning_rate = learning_rate
        self.max_epochs = max_epochs
        self.max_steps = max_steps
        self.settings = settings
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any, tasks: Any = None, sample_weight: Any = None) -> Self:
        """Train on the rows, and return this estimator.

        X has a text, or a pair, for each row, and `tasks` names each row's task. y has a label for
        each row. For a multi-label task it has lists, or is an indicator matrix.
        """
        by_task = rows_by_task(X, y, tasks, sample_weight)
        if self.target is not None and self.target not in by_task:
            if tasks is None:
                among = "`tasks` is not given"
            else:
                among = f"the tasks are {some(by_task, 25)}"
            raise InputError(f"target is {self.target!r}, but {among}. Name one of `tasks`.")
        self._fitted = fit_tasks(by_task, self.target, self._config_settings(), self.verbose)
        self._main = list(by_task) if self.target is None else [self.target]
        self.task_classes_ = {task: rows.classes.names for task, rows in by_task.items()}
        self._forms = {task: rows.classes.form for task, rows in by_task.items()}
        classes = [self.task_classes_[task] for task in self._main]
        self.classes_ = classes[0] if len(classes) == 1 else _union(classes)
        return self

    def predict_proba(self, X: Any, task: Any = None) -> np.ndarray:
        """Return the probabilities as [rows, classes], in the order of `task_classes_[task]`."""
        task = self._task(task)
        return self._fitted[task].model.predict_proba(X)

    def predict(self, X: Any, task: Any = None) -> np.ndarray:
        """Return each row's likeliest label, or its chosen labels for a multi-label task.

        They have the form and the type that `fit` was given.
        """
        task = self._task(task)
        model = self._fitted[task].model
        decisions = model.objective.decide(model.predict_proba(X))
        return self._classes(task).answers(decisions)

    def score(self, X: Any, y: Any, sample_weight: Any = None, tasks: Any = None) -> float:
        """Return the share of rows that have all their labels right.

        With `tasks`, each row is answered by the model of its own task.
        """
        texts = list(rows_in(X))
        labels = values_in(y)
        owners = [None] * len(texts) if tasks is None else values_in(tasks)
        if not len(texts) == len(labels) == len(owners):
            raise InputError("X, y and `tasks` differ in length. Give each a value for every row.")
        right = np.zeros(len(texts))
        for task in set(owners):
            rows = [row for row, owner in enumerate(owners) if owner == task]
            predicted = self.predict([texts[row] for row in rows], task)
            agree = self._classes(self._task(task)).agree
            right[rows] = [
                agree(guess, labels[row]) for guess, row in zip(predicted, rows, strict=True)
            ]
        return float(np.average(right, weights=sample_weight))

    def export(
        self,
        out: PathLike,
        task: Any = None,
        *,
        format: Format | None = None,
        overwrite: bool = False,
    ) -> Path:
        """Write a task's model to `out`, for `mtl.load` or for TensorFlow, and return that path.

        The export's labels are strings. It replaces only a model of the same task, unless
        `overwrite` is true.
        """
        from mtl.export.write import write_export

        task = self._task(task)
        write_export(self._fitted[task].kept(), [], Path(out), format, overwrite=overwrite)
        return Path(out)

    def _config_settings(self) -> dict[str, Any]:
        """Return the dotted config keys that the parameters set. Named ones win over `settings`."""
        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = int(check_random_state(seed).randint(2**31 - 1))
        settings: dict[str, Any] = {"seed": seed, "train.probe": False}
        settings.update(self.settings or {})
        for parameter, key in _KEYS.items():
            value = getattr(self, parameter)
            if value is not None:
                settings[key] = value
        return settings

    def _classes(self, task: Any) -> Classes:
        return Classes(self.task_classes_[task], self._forms.get(task, ONE))

    def _task(self, task: Any) -> Any:
        """Return `task` if it was fitted. For None, return the target or the only task."""
        check_is_fitted(self)
        if task is None:
            if len(self._main) == 1:
                return self._main[0]
            raise InputError(
                f"Set `target`, or name one task with `task=`: {some(self._fitted, 25)}."
            )
        if np.ndim(task) > 0 or task not in self._fitted:
            raise InputError(
                f"{task!r:.40} is no task. Name one task with `task=`: {some(self._fitted, 25)}."
            )
        return task

    def __getstate__(self) -> dict[str, Any]:
        """Return the state to pickle, with each model as plain values and arrays.

        No class of ours but this one is named in a pickle, so the modules are free to move.
        """
        state = dict(super().__getstate__(), format_version=FORMAT_VERSION)
        if "_fitted" in state:
            state["_fitted"] = {task: fitted.stored for task, fitted in self._fitted.items()}
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_version(state, FORMAT_VERSION, "This MultiTaskClassifier")
        given = {k: v for k, v in state.items() if k != "format_version"}
        super().__setstate__({"backbone": None, "_forms": {}} | given)  # older pickles lack them
        if "_fitted" in state:
            self._fitted = {task: Fitted(*stored) for task, stored in state["_fitted"].items()}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.one_d_array = True
        tags.classifier_tags.multi_label = True
        return tags


def _union(classes: list[np.ndarray]) -> np.ndarray:
    """Return all the tasks' labels once each: sorted if they are of one kind, else as they come."""
    if len({array.dtype.kind for array in classes}) == 1:
        return np.unique(np.concatenate(classes))
    labels = dict.fromkeys(label for array in classes for label in array.tolist())
    return np.array(list(labels), object)
