"""The part `ngrams`: linear models on the TF-IDF of a text's n-grams."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from scipy.sparse import csr_matrix

from mtl.backend import tf
from mtl.config.schema import Model
from mtl.core.task import Input
from mtl.data.records.store import Records
from mtl.linear.mixing import MARGIN_WEIGHT, NETWORK_WEIGHT, margin_prior
from mtl.linear.models import Linear, fit_svm
from mtl.linear.telling import fit_telling
from mtl.network.batch import Batch
from mtl.ngrams.features import count_ngrams, features
from mtl.ngrams.matrices import fit_table, matrix_of
from mtl.ngrams.merge import EarlierNgrams, merged
from mtl.ngrams.table import NgramTable
from mtl.ops.quantise import rows_of
from mtl.parts.linear import LinearFitter, LinearModels, for_each_class
from mtl.parts.linear_rows import LinearRows, Stretch
from mtl.parts.part import FitContext, Fitter, Part, Trained
from mtl.text.rows import Rows

MOST_SPELLED_TOKENS = 300_000  # a larger output that only helps the target brings no characters
POOLED_FEATURES = 500_000
LONG_TOKENS, LONG_SHARE = 400, 0.25  # an output with more such texts also gets `fit_telling`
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
        batch, table = batch.of_field(self.field), self.table
        counts = batch.once(table, lambda: count_ngrams(table, batch.inputs))
        row, column, value = features(table, batch.inputs, counts)
        terms = rows_of(self.weights, "kernel", column) * value[:, None]
        rows = tf.size(batch.inputs["lengths"]) // self.input.sides
        # In float64, the thousands of terms of a long text add up alike in any order and runtime.
        sums = tf.math.unsorted_segment_sum(tf.cast(terms, tf.float64), row, rows)
        return for_each_class(tf.cast(sums, tf.float32) + self.weights["bias"])

    @classmethod
    def is_wanted(cls, trained: Trained, settings: Model) -> bool:
        return settings.ngrams

    @classmethod
    def fitter(cls, context: FitContext) -> Fitter:
        return LinearFitter(NgramModels, context)


class NgramModels(LinearModels):
    """One table serves all the outputs of `rows`, and the earlier run's model if there is one."""

    features_name = "n-grams"
    learner = fit_svm

    def __init__(self, trained: Trained, context: FitContext, field: int | None) -> None:
        super().__init__(trained, context, field)
        self._output = trained.output
        self._on_a_transformer = trained.network.shape.encoder.pretrained
        self._spelled = context.settings.char_ngrams is True and not self._output.input.pair
        self.rows = LinearRows(
            self._output.name, context, sharing=trained.sharing, complete=self._completed
        )
        self._table = self._fit_table()
        self._earlier: EarlierNgrams | None = None
        earlier = context.earlier_ngrams(self._output.name) if context.earlier_ngrams else None
        if earlier is not None:
            self._table, model = merged(self._table, earlier.table, earlier.model)
            self._earlier = earlier._replace(table=self._table, model=model)
        # The table stays alive, so its id is never another's.
        key = id(self._table), self.rows.key
        self.matrix = context.once(key, lambda: matrix_of(self._table, self.rows.rows))

    @classmethod
    def fields(cls, records: Records, task: str) -> list[int]:
        count = records.tasks[task].fields
        return list(range(count)) if count > 1 else []

    def _completed(self, stretch: Stretch) -> Rows:
        """Return the rows with their characters, if those are read, and with their public form."""
        records, (output, split, rows) = self.context.records, stretch
        task = records.task_of(output)
        if self._spelled:
            only_helps = self._output.task == self.context.few_rows and task != self._output.task
            texts = None
            if not only_helps or rows.lengths.sum() <= MOST_SPELLED_TOKENS:
                texts = records.texts(task, split, len(rows))
            rows = rows.spelled(texts, records.tokenizer)
        return records.with_public(rows, task, split)

    def _fit_table(self) -> NgramTable:
        rows, output = self.rows, self._output
        tasks = {self.context.outputs[name].task for name in rows.served}
        classes = max(x.classes for x in self.context.outputs.values() if x.task in tasks)
        pool = rows.whole_pool(output.name)
        positive = None
        # A table that has seen labels would flatter the answers for rows that are held out of it.
        all_train = not rows.few_rows and not rows.dev.any()
        if len(pool.maps) == len(rows.members) and all_train and output.stored.table is None:
            positive = output.objective.second_of_two(rows.pooled_targets(pool), classes)
        few = int(rows.own.sum()) if rows.few_rows else 0
        stems = self.context.records.vocabulary.stems
        fit = partial(fit_table, output.input, rows.rows, stems, classes, positive, few)
        if output.stored.table is None:
            return fit()
        return self.context.once((NgramTable, output.task, classes, rows.key), fit)

    def thinned(self, others: np.ndarray) -> np.ndarray:
        return others[:: 1 + self.matrix.getnnz(1)[others].sum() // POOLED_FEATURES]

    def _inherited(self, output: str) -> EarlierNgrams | None:
        """Return the earlier run's model, if the output's labels are those that it was read for."""
        return self._earlier if self.rows.output in self.rows.whole_pool(output).maps else None

    def models(self, output: str, usable: np.ndarray) -> dict[str, Linear]:
        rows = self.rows
        models = super().models(output, usable)
        own = (rows.owner == output) & rows.labelled
        long = np.mean(rows.rows.lengths[own] > LONG_TOKENS) > LONG_SHARE
        if long and not self._output.input.pair and self.context.outputs[output].labels:
            learner = self.evenly(fit_telling) if self.has_few_rows(output) else fit_telling
            models["its telling"] = self.fit_with(
                learner, output, own & usable, rows.targets(output)
            )
        earlier = self._inherited(output)
        if earlier is not None:
            to_first = rows.whole_pool(output).between(output, rows.output)
            models["the earlier run's"] = earlier.model.fetched(to_first)
        return models

    def priors(self, output: str, models: dict[str, Linear]) -> tuple[np.ndarray, float | None]:
        prior = margin_prior(len(models))
        network = NETWORK_WEIGHT
        earlier = self._inherited(output)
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
