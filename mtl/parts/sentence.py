"""The part `backbone`: linear models on the vector that a transformer gives a whole text."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from mtl.backend import tf
from mtl.config.schema import Model
from mtl.data.records.store import Records
from mtl.linear.models import Linear, fit_discriminant, fit_logistic
from mtl.network.batch import Batch, over_rows
from mtl.parts.linear import LinearFitter, LinearModels, for_each_class
from mtl.parts.linear_rows import LinearRows
from mtl.parts.part import FitContext, Fitter, Part, Trained
from mtl.planning.encoders import short_fields
from mtl.text.rows import Rows

MOST_VALUES = 20_000_000  # of sentence vectors, to fit on
WEIGHT, NETWORK_WEIGHT = 0.6, 0.4  # the priors of its models together, and of the network


def sentence_features(batch: Batch) -> tf.Tensor:
    """Return what the linear models read of each row, at about unit length."""
    input, sentences = batch.trunk.input, batch.encoded.sentences
    units = sentences * tf.math.rsqrt(tf.reduce_sum(tf.square(sentences), 1, keepdims=True) + 1e-6)
    if not input.pair:
        return units
    u, v = tf.split(units, 2)
    sides = [(u + v) / 2] if input.symmetric else [u / 2, v / 2]
    cosine = tf.reduce_sum(u * v, 1, keepdims=True)
    return tf.concat([*sides, tf.abs(u - v), u * v * (u.shape[1] ** 0.5 / 2), cosine], 1)


@dataclass(frozen=True, kw_only=True)
class SentencePart(Part):
    """Its weights are a `kernel` and a `bias`."""

    kind = "backbone"
    reads_encoder = True

    def logits(self, batch: Batch) -> tf.Tensor:
        features = sentence_features(batch.of_field(self.field))
        return for_each_class(features @ self.weights["kernel"] + self.weights["bias"])

    @classmethod
    def is_wanted(cls, trained: Trained, settings: Model) -> bool:
        return trained.network.shape.encoder.sentence_dim > 0

    @classmethod
    def fitter(cls, context: FitContext) -> Fitter:
        return LinearFitter(SentenceModels, context)


class SentenceModels(LinearModels):
    """Logistic regressions, and for an output with few rows also a linear discriminant."""

    features_name = "sentence vectors"
    learner = fit_logistic

    def __init__(self, trained: Trained, context: FitContext, field: int | None) -> None:
        super().__init__(trained, context, field)
        self._key = SentencePart, trained.output.input, field, self.features_key(trained)
        shape = trained.network.shape
        self._trunk = trained.network.trunk(trained.snapshot)._replace(cnns=None)
        self._feeder = trained.network.feeder
        most_rows = MOST_VALUES // shape.encoder.sentence_dim // shape.input.sides
        self.rows = LinearRows(
            trained.output.name, context, sharing=trained.sharing, most_rows=most_rows
        )
        key = self._key, trained.output.task, self.rows.key
        self.matrix = context.once(key, lambda: self._features(self.rows.rows))

    @classmethod
    def fields(cls, records: Records, task: str) -> list[int]:
        return short_fields(records, task)

    @classmethod
    def features_key(cls, trained: Trained) -> Hashable:
        """Each snapshot of a transformer that is being fine-tuned gives other vectors."""
        return trained.name if trained.network.tunes_backbone else None

    def _features(self, rows: Rows) -> np.ndarray:
        return over_rows(sentence_features, self._trunk, self._feeder, rows)

    def models(self, output: str, usable: np.ndarray) -> dict[str, Linear]:
        models = super().models(output, usable)
        if self.has_few_rows(output) and self.context.outputs[output].labels:
            own = self.rows.own & usable & self.rows.labelled
            models["a discriminant on its"] = self.of_few_rows(fit_discriminant, own)
        return models

    def priors(self, output: str, models: dict[str, Linear]) -> tuple[np.ndarray, float | None]:
        return np.full(len(models), WEIGHT / len(models)), NETWORK_WEIGHT

    def dev_features(self, task: str) -> np.ndarray:
        dev = self.context.records.rows(task, "dev")
        return self.context.once((self._key, task, "dev"), lambda: self._features(dev))

    def part(self, model: Linear) -> Part:
        return SentencePart(weights={"kernel": model.kernel, "bias": model.bias})
