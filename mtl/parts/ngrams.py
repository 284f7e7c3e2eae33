"""The part `ngrams`: linear models on the TF-IDF of a text's n-grams."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_matrix

from mtl.backend import tf
from mtl.config.schema import Model
from mtl.core.task import Input
from mtl.linear.mixing import MARGIN_WEIGHT, NETWORK_WEIGHT, margin_prior
from mtl.linear.models import Linear, fit_svm
from mtl.linear.telling import fit_telling
from mtl.network.architecture import Architecture
from mtl.network.batch import Batch
from mtl.ngrams.features import features
from mtl.ngrams.matrices import fit_table, matrix_of
from mtl.ngrams.merge import EarlierNgrams, merged
from mtl.ngrams.table import NgramTable
from mtl.ops.quantise import rows_of
from mtl.parts.linear import LinearFitter, LinearModels, for_each_class
from mtl.parts.linear_rows import LinearRows, Stretch
from mtl.parts.part import FitContext, Fitter, Part, Trained
from mtl.text.rows import Rows

MOST_SPELLED_TOKENS = 300_000  # a larger task that only helps the target brings no characters
POOLED_FEATURES = 500_000
LONG_TOKENS, LONG_SHARE = 400, 0.25  # a task with more such texts also gets `fit_telling`
WEIGHT_ON_A_TRANSFORMER = 0.45  # the prior of its models together, in place of MARGIN_WEIGHT


@dataclass(frozen=True, kw_only=True)
class NgramPart(Part):
    """Its weights are those of an `NgramTable`, and a `kernel` and a `bias`."""

    kind = "ngrams"
    tables = (*NgramTable.tables, "kernel")
    weight_alone = 2.5
    input: Input
    characters: bool

    @classmethod
    def of(cls, table: NgramTable, model: Linear) -> Self:
        """Return the part that applies `model` to the table's features."""
        weights = {**table.weights, "kernel": model.kernel, "bias": model.bias}
        return cls(input=table.input, characters=table.characters, weights=weights)

    @property
    def table(self) -> NgramTable:
        """The table whose features it reads."""
        weights = {k: w for k, w in self.weights.items() if k not in ("kernel", "bias")}
        return NgramTable(input=self.input, characters=self.characters, weights=weights)

    @property
    def model(self) -> Linear:
        """The model that it applies to them."""
        return Linear(self.weights["kernel"], self.weights["bias"])

    @property
    def reads_characters(self) -> bool:
        return self.characters

    def int8_axes(self) -> dict[str, int]:
        return {"kernel": 0, "scale": 0}

    def logits(self, batch: Batch) -> tf.Tensor:
        row, column, value = features(self.table, batch.inputs)
        terms = rows_of(self.weights, "kernel", column) * value[:, None]
        rows = tf.size(batch.inputs["lengths"]) // self.input.sides
        # In float64, the thousands of terms of a long text add up alike in any order and runtime.
        sums = tf.math.unsorted_segment_sum(tf.cast(terms, tf.float64), row, rows)
        return for_each_class(tf.cast(sums, tf.float32) + self.weights["bias"])

    @classmethod
    def is_wanted(cls, shape: Architecture, settings: Model) -> bool:
        return settings.ngrams

    @classmethod
    def fitter(cls, context: FitContext) -> Fitter:
        return LinearFitter(NgramModels, context)


class NgramModels(LinearModels):
    """One table serves all the tasks of `rows`, and the earlier run's model if there is one."""

    features_name = "n-grams"
    learner = fit_svm

    def __init__(self, trained: Trained, context: FitContext) -> None:
        super().__init__(trained, context)
        self._task = trained.task
        self._on_a_transformer = trained.network.shape.encoder.pretrained
        self._spelled = context.settings.char_ngrams is True and not self._task.input.pair
        self.rows = LinearRows(
            self._task.name, context, sharing=trained.sharing, complete=self._completed
        )
        self._table = self._fit_table()
        self._earlier: EarlierNgrams | None = None
        earlier = context.earlier_ngrams(self._task.name) if context.earlier_ngrams else None
        if earlier is not None:
            self._table, model = merged(self._table, earlier.table, earlier.model)
            self._earlier = earlier._replace(table=self._table, model=model)
        self.matrix = matrix_of(self._table, self.rows.rows)

    def _completed(self, stretch: Stretch) -> Rows:
        """Return the rows with their characters, if those are read, and with their public form."""
        records, (task, split, rows) = self.context.records, stretch
        if self._spelled:
            only_helps = self._task.name == self.context.few_rows and task != self._task.name
            texts = None
            if not only_helps or rows.lengths.sum() <= MOST_SPELLED_TOKENS:
                texts = records.texts(task, split, len(rows))
            rows = rows.spelled(texts, records.tokenizer)
        return records.with_public(rows, task, split)

    def _fit_table(self) -> NgramTable:
        rows, task = self.rows, self._task
        classes = max(len(self.context.tasks[name].labels) for name in rows.served)
        pool = rows.whole_pool(task.name)
        positive = None
        # A table that has seen labels would flatter the answers for rows that are held out of it.
        if len(pool.maps) == len(rows.members) and not rows.few_rows and not rows.dev.any():
            positive = task.objective.second_of_two(rows.pooled_targets(pool), classes)
        few = int(rows.own.sum()) if rows.few_rows else 0
        stems = self.context.records.vocabulary.stems
        return fit_table(task.input, rows.rows, stems, classes, positive, few)

    def thinned(self, others: np.ndarray) -> np.ndarray:
        return others[:: 1 + self.matrix.getnnz(1)[others].sum() // POOLED_FEATURES]

    def _inherited(self, task: str) -> EarlierNgrams | None:
        """Return the earlier run's model, if the task's labels are those that it was read for."""
        return self._earlier if self.rows.task in self.rows.whole_pool(task).maps else None

    def models(self, task: str, usable: np.ndarray) -> dict[str, Linear]:
        rows = self.rows
        models = super().models(task, usable)
        own = (rows.owner == task) & rows.labelled
        if not self._task.input.pair and np.mean(rows.rows.lengths[own] > LONG_TOKENS) > LONG_SHARE:
            learner = self.evenly(fit_telling) if self.has_few_rows(task) else fit_telling
            models["its telling"] = self.fit_with(learner, task, own & usable, rows.targets(task))
        earlier = self._inherited(task)
        if earlier is not None:
            to_first = rows.whole_pool(task).between(task, rows.task)
            models["the earlier run's"] = earlier.model.fetched(to_first)
        return models

    def priors(self, task: str, models: dict[str, Linear]) -> tuple[np.ndarray, float | None]:
        prior = margin_prior(len(models))
        network = NETWORK_WEIGHT
        earlier = self._inherited(task)
        if earlier is not None:
            new = np.full(len(models) - 1, earlier.new_weight / (len(models) - 1))
            prior = np.append(new, earlier.weight)
            network = earlier.network_weight
        if self._on_a_transformer:
            return prior * WEIGHT_ON_A_TRANSFORMER / MARGIN_WEIGHT, None
        return prior, network

    def dev_features(self, task: str) -> csr_matrix:
        return matrix_of(self._table, self.context.records.rows(task, "dev", spelled=self._spelled))

    def part(self, model: Linear) -> Part:
        return NgramPart.of(self._table, model)
