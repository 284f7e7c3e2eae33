"""Each task's n-gram path: a table of n-grams, and the linear models that read it."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from mtl.data.records.store import Records
from mtl.linear.mixing import default_mix
from mtl.linear.models import Fit, Linear, fit_linear, fit_targets
from mtl.linear.telling import fit_telling
from mtl.ngrams.matrices import fit_table, matrix_of
from mtl.ngrams.table import SPELLING, NgramTable
from mtl.parts.linear_rows import MOST_SPELLED_TOKENS, LinearFitter
from mtl.planning.plan import Plan
from mtl.text.rows import Rows
from mtl.text.vocabulary import RESERVED, code_points, spell

POOLED_FEATURES = 500_000
LONG_TOKENS, LONG_SHARE = 400, 0.25  # a task with more such texts also gets `fit_telling`


class NgramPath(NamedTuple):
    table: NgramTable
    models: dict[str, Linear]  # by whose rows they were fitted on
    prior: np.ndarray  # the mix of the network and those models, before dev has its say


# From a task and its new table to an earlier run's model, on a table that serves both. Its prior
# weighs the network, the new models together, and that model.
Inherit = Callable[[str, NgramTable], NgramPath | None]


class PathFitter(LinearFitter):
    fit = staticmethod(fit_linear)

    def __init__(
        self,
        task: str,
        sharing: bool,
        resolved: Plan,
        records: Records,
        inherit: Inherit | None,
    ) -> None:
        spec = resolved.tasks[task]
        self.spelled = resolved.config.model.char_ngrams is True and not spec.input.pair
        super().__init__(task, sharing, resolved, records)
        pool, stems = self._whole_pool(task), records.vocabulary.stems
        telling = len(pool.maps) == len(self._members) and not (self._few_rows or self.dev.any())
        labels = self._pooled_labels(pool) if telling and spec.objective.exclusive else None
        classes = max(len(resolved.tasks[t].labels) for t in self.tasks)
        few = int(self.own.sum()) if self._few_rows else 0
        self.table = fit_table(spec.input, self.rows, stems, classes, labels, few)
        self._inherited = inherit and inherit(task, self.table)
        self.table = self._inherited.table if self._inherited else self.table
        self.matrix = matrix_of(self.table, self.rows)
        if self.spelled:
            words = [""] * len(RESERVED) + records.words()[len(RESERVED) :]
            self.table.arrays[SPELLING] = code_points(spell(words))

    def _completed(self, rows: Rows, task: str, split: str) -> Rows:
        records = self._records
        if self.spelled:
            helper = self._few_rows and task != self.task
            long = helper and rows.lengths.sum() > MOST_SPELLED_TOKENS
            texts = None if long else records.texts(task, split, len(rows))
            rows = rows.spelled(texts, records.tokenizer)
        return records.with_public(rows, task, split)

    def _thinned(self, others: np.ndarray) -> np.ndarray:
        return others[:: 1 + self.matrix.getnnz(1)[others].sum() // POOLED_FEATURES]

    def models(self, task: str, left_out: np.ndarray) -> dict[str, Linear]:
        models, spec = super().models(task, left_out), self._resolved.tasks[task]
        own = (self._owner == task) & self._labelled
        if not spec.input.pair and np.mean(self.rows.lengths[own] > LONG_TOKENS) > LONG_SHARE:
            at = own & ~left_out
            fit: Fit = partial(fit_targets, fit_telling)
            if self._few_rows and task == self.task:
                fit = self._evenly(fit_telling)
            labels = self._labels_for(task)[at]
            models["its telling"] = fit(
                self.matrix[at], labels, len(spec.labels), self._weights[at]
            )
        return models

    def path(self, task: str, left_out: np.ndarray) -> NgramPath:
        """With the earlier run's model, if there is one."""
        models, pool = self.models(task, left_out), self._whole_pool(task)
        prior = default_mix(len(models))
        if self._inherited and self.task in pool.maps:
            network, new, earlier = self._inherited.prior
            prior = np.array([network, *prior[1:] * new / prior[1:].sum(), earlier])
            to_first = pool.between(task, self.task)
            models |= {whose: m.fetched(to_first) for whose, m in self._inherited.models.items()}
        return NgramPath(self.table, models, prior)
