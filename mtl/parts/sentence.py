"""The part `backbone`: linear models on the vector that a transformer gives a whole text."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from mtl.backend import tf
from mtl.config.schema import Model
from mtl.data.records.store import Records
from mtl.encoders.feeders import Feeder
from mtl.linear.models import Linear, fit_discriminant, fit_logistic
from mtl.linear.names import Names, UnlabeledPool
from mtl.network.architecture import Trunk
from mtl.network.batch import Batch, over_rows
from mtl.parts.linear import LinearFitter, LinearModels, for_each_class
from mtl.parts.linear_rows import LinearRows
from mtl.parts.part import FitContext, Fitter, Part, Trained
from mtl.planning.encoders import short_fields
from mtl.planning.names import MOST_POOL_ROWS, gains_from_pool, names_of
from mtl.text.rows import Rows

MOST_VALUES = 20_000_000  # of sentence vectors, to fit on
WEIGHT, NETWORK_WEIGHT = 0.6, 0.4  # the priors of its models on rows together, and of the network
NAMES, POOL = "the labels' names as", "a self-trained model of"
MORE_PRIORS = {NAMES: 0.4, POOL: 1.0}
FADING_ROWS = 1_000  # with so many rows, those two priors are half as large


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


class SentenceVectors:
    """Gives the `sentence_features` of rows, of labels' names and of pools, under one encoder."""

    def __init__(self, trunk: Trunk, feeder: Feeder, records: Records) -> None:
        self._trunk = trunk._replace(cnns=None)
        self._feeder = feeder
        self._records = records
        self._pools: dict[str, UnlabeledPool] = {}

    def of(self, rows: Rows) -> np.ndarray:
        """Return the features of these rows."""
        return over_rows(sentence_features, self._trunk, self._feeder, rows)

    def of_names(self, texts: Sequence[str]) -> np.ndarray:
        """Return the features of `name_texts`, with zeros for an empty one."""
        encoder = self._trunk.encoder
        assert encoder is not None
        if not any(texts):
            return np.zeros((len(texts), encoder.sentence_dim), np.float32)
        vectors = self.of(self._records.encoded([(text,) for text in texts]))
        return np.where(np.array(texts)[:, None] == "", np.float32(0), vectors)

    def pool(self, task: str) -> UnlabeledPool:
        """Return the task's unlabeled rows, or a sample of them."""
        if task not in self._pools:
            self._pools[task] = UnlabeledPool(
                self.of(self._records.rows(task, "unlabeled", MOST_POOL_ROWS))
            )
        return self._pools[task]


class SentenceModels(LinearModels):
    """Logistic regressions, and for an output with few rows also a linear discriminant.

    Beside them stand a model of the labels' names, and with very few rows one of the pool too.
    """

    features_name = "sentence vectors"
    learner = fit_logistic

    def __init__(self, trained: Trained, context: FitContext, field: int | None) -> None:
        super().__init__(trained, context, field)
        self._key = SentencePart, trained.output.input, field, self.features_key(trained)
        shape = trained.network.shape
        trunk, feeder = trained.network.trunk(trained.snapshot), trained.network.feeder
        self._vectors: SentenceVectors = context.once(
            self._key, lambda: SentenceVectors(trunk, feeder, context.records)
        )
        most_rows = MOST_VALUES // shape.encoder.sentence_dim // shape.input.sides
        self.rows = LinearRows(
            trained.output.name, context, sharing=trained.sharing, most_rows=most_rows
        )
        key = self._key, trained.output.task, self.rows.key
        self.matrix = context.once(key, lambda: self._vectors.of(self.rows.rows))

    @classmethod
    def fields(cls, records: Records, task: str) -> list[int]:
        return short_fields(records, task)

    @classmethod
    def features_key(cls, trained: Trained) -> Hashable:
        """Each snapshot of a transformer that is being fine-tuned gives other vectors."""
        return trained.name if trained.network.tunes_backbone else None

    def _rounds(self, output: str) -> int:
        """Return the rounds of self-training that the output gets."""
        gains = self.has_few_rows(output) and gains_from_pool(self.context.outputs[output].stored)
        return self.context.self_training if gains else 0

    def names(self, output: str) -> Names | None:
        """Return what the output's names and pool can teach, or None if it reads neither."""
        spec, rounds = self.context.outputs[output], self._rounds(output)
        texts = names_of(spec, self.context.settings.names is True)
        if self.field is not None or not (any(texts) or rounds):
            return None

        def made() -> Names:
            pool = self._vectors.pool(spec.task) if rounds else None
            return Names(spec, self._vectors.of_names(texts), pool, rounds)

        return self.context.once((self._key, Names, output), made)

    def own_rows(self, output: str, usable: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the features and the targets of the output's labelled rows among the `usable`."""
        own = (self.rows.owner == output) & usable & self.rows.labelled
        return self.matrix[own], self.rows.targets(output)[own]

    def models(self, output: str, usable: np.ndarray) -> dict[str, Linear]:
        models = super().models(output, usable)
        if self.has_few_rows(output) and self.context.outputs[output].labels:
            own = self.rows.own & usable & self.rows.labelled
            models["a discriminant on its"] = self.of_few_rows(fit_discriminant, own)
        names = self.names(output)
        if names is not None and names.named.any():
            models[NAMES] = names.alone(*self.own_rows(output, usable))
        if names is not None and self._rounds(output):
            models[POOL] = names.with_rows(*self.own_rows(output, usable))
        return models

    def priors(self, output: str, models: dict[str, Linear]) -> tuple[np.ndarray, float | None]:
        on_rows = WEIGHT / len(models.keys() - MORE_PRIORS)
        fading = FADING_ROWS / (FADING_ROWS + self.context.outputs[output].stored.rows("train"))
        priors = [fading * MORE_PRIORS[x] if x in MORE_PRIORS else on_rows for x in models]
        return np.array(priors), NETWORK_WEIGHT

    def dev_features(self, task: str) -> np.ndarray:
        dev = self.context.records.rows(task, "dev")
        return self.context.once((self._key, task, "dev"), lambda: self._vectors.of(dev))

    def part(self, model: Linear) -> Part:
        return SentencePart(weights={"kernel": model.kernel, "bias": model.bias})
