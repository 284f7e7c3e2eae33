"""The part `features`: linear models on a row's categories and numbers."""

from dataclasses import dataclass, replace

import numpy as np

from mtl.backend import tf
from mtl.config.schema import Model
from mtl.linear.models import Linear, fit_logistic
from mtl.network.batch import Batch
from mtl.parts.linear import LinearFitter, LinearModels, for_each_class
from mtl.parts.linear_rows import LinearRows, Stretch
from mtl.parts.part import FitContext, Fitter, Part, Trained
from mtl.text.features import feature_values
from mtl.text.inputs import FEATURE_VALUES
from mtl.text.rows import Rows

WEIGHT = 0.6  # the prior of its models together
FREEDOM = 3  # the logistic regression's C


@dataclass(frozen=True, kw_only=True)
class FeaturePart(Part):
    """Its weights are a `kernel` and a `bias`."""

    kind = "features"
    is_optional = False

    def logits(self, batch: Batch) -> tf.Tensor:
        values = batch.inputs[FEATURE_VALUES]
        return for_each_class(values @ self.weights["kernel"] + self.weights["bias"])

    @classmethod
    def is_wanted(cls, trained: Trained, settings: Model) -> bool:
        return any(feature.width for feature in trained.output.stored.features)

    @classmethod
    def fitter(cls, context: FitContext) -> Fitter:
        return LinearFitter(FeatureModels, context)


def _fit(matrix: np.ndarray, labels: np.ndarray, classes: int, row_weights: np.ndarray) -> Linear:
    return fit_logistic(matrix, labels, classes, row_weights, FREEDOM)


class FeatureModels(LinearModels):
    """Other tasks have other columns, so these learn from the task's own rows alone."""

    features_name = "features"
    learner = _fit

    def __init__(self, trained: Trained, context: FitContext, field: int | None) -> None:
        super().__init__(trained, context, field)
        self._task = trained.output.task
        self.rows = LinearRows(
            trained.output.name, context, sharing=False, complete=self._completed
        )
        self.matrix = self.rows.rows.features

    def _values(self, split: str, most: int | None = None) -> np.ndarray:
        records = self.context.records
        cells = records.features(self._task, split, most)
        return feature_values(records.tasks[self._task].features, cells)

    def _completed(self, stretch: Stretch) -> Rows:
        return replace(stretch.rows, features=self._values(stretch.split, len(stretch.rows)))

    def priors(self, output: str, models: dict[str, Linear]) -> tuple[np.ndarray, float | None]:
        return np.full(len(models), WEIGHT / len(models)), None

    def dev_features(self, task: str) -> np.ndarray:
        return self._values("dev")

    def part(self, model: Linear) -> Part:
        return FeaturePart(weights={"kernel": model.kernel, "bias": model.bias})
