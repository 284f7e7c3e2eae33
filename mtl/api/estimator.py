"""What mtl's two scikit-learn estimators have in common."""

from collections.abc import Iterator, Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from mtl.api.fitting import Fitted, fit_tasks
from mtl.api.inputs import Format, PathLike
from mtl.api.targets import values_in
from mtl.api.task_rows import ColumnsOf, Inputs, TaskRows, rows_by_task
from mtl.core.frames import rows_in
from mtl.errors import InputError, some
from mtl.files import check_version
from mtl.runtime.model import Model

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


class Estimator(BaseEstimator):
    """Has the parameters that `MultiTaskClassifier` describes, and a model for each task."""

    def __init__(
        self,
        *,
        target: Any = None,
        text: str | Sequence[str] | None = None,
        features: str | Sequence[str] | None = None,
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
        self.text = text
        self.features = features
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

    def _fit(
        self, X: Any, answers: list[Any], tasks: Any, sample_weight: Any, columns_of: ColumnsOf
    ) -> dict[Any, TaskRows]:
        """Train, and return the rows by task. `answers` is y as `values_in` gives it."""
        inputs = Inputs.of(X, self.text, self.features)
        by_task = rows_by_task(inputs, answers, tasks, sample_weight, columns_of)
        if self.target is not None and self.target not in by_task:
            if tasks is None:
                among = "`tasks` is not given"
            else:
                among = f"the tasks are {some(by_task, 25)}"
            raise InputError(f"target is {self.target!r}, but {among}. Name one of `tasks`.")
        self._fitted = fit_tasks(by_task, self.target, self._config_settings(), self.verbose)
        self._main = list(by_task) if self.target is None else [self.target]
        return by_task

    def _model(self, task: Any) -> Model:
        task = self._task(task)
        return self._fitted[task].model

    def _by_task(
        self, X: Any, y: Any, tasks: Any
    ) -> Iterator[tuple[Any, list[int], list[Any], list[Any]]]:
        """Yield each task with the numbers of its rows, and with its rows of X and of y."""
        rows = list(rows_in(X))
        answers = values_in(y)
        owners = [None] * len(rows) if tasks is None else values_in(tasks)
        if not len(rows) == len(answers) == len(owners):
            raise InputError("X, y and `tasks` differ in length. Give each a value for every row.")
        for task in dict.fromkeys(owners):
            own = [row for row, owner in enumerate(owners) if owner == task]
            yield self._task(task), own, [rows[row] for row in own], [answers[row] for row in own]

    def familiarity(self, X: Any, task: Any = None) -> np.ndarray:
        """Return for each row the share of held-out rows that look less like the training rows."""
        return self._model(task).familiarity(X)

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
        check_version(state, FORMAT_VERSION, f"This {type(self).__name__}")
        given = {k: v for k, v in state.items() if k != "format_version"}
        added_since: dict[str, Any] = {
            "backbone": None,
            "text": None,
            "features": None,
            "_forms": {},
        }
        super().__setstate__(added_since | given)
        if "_fitted" in state:
            self._fitted = {task: Fitted(*stored) for task, stored in state["_fitted"].items()}

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.one_d_array = True
        tags.target_tags.multi_output = True
        return tags
