"""What the training rows say about whether a label of one task is a label of another.

A quick linear model of each task scores the other tasks' rows. The measure is Somers' D: 1 if a
label's margin ranks all the rows of the other label first, and 0 if it says nothing about them.
"""

import itertools
import logging
from collections.abc import Mapping
from functools import cache, cached_property

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_matrix
from scipy.stats import rankdata

from mtl.config.task import Task
from mtl.core.cells import listed
from mtl.core.labels import Pool, label_key, pool_of
from mtl.core.objectives.kinds import can_match_labels
from mtl.core.task import Input, TaskSpec
from mtl.data.folds import Folds
from mtl.data.records.source import RowSource
from mtl.linear.models import Linear, fit_svm, fit_targets
from mtl.linear.sample import training_sample
from mtl.ngrams.matrices import fit_table, matrix_of
from mtl.text.rows import Rows

log = logging.getLogger(__name__)

Link = tuple[tuple[str, int], tuple[str, int]]  # two labels, each as its task and number
MOST_ROWS, FEWEST_ROWS, FOLDS = 5_000, 600, 3
# Equal words stand unless the rows show, by 1.5 standard errors, that their D is below this.
LEAST_D = 0.2
# Other labels are proven equal if each task's model does this share as well on the other's rows as
# on its own. Two different emotions reach 0.6, and the same sentiment in two domains 0.7 to 1.
PROOF = 0.7
SUGGESTIVE_Z, SUGGESTIVE_D = 2.5, 0.15
COMMON_ROWS = 0.1  # tasks that have more of their rows in common come from one table
_SAY_NOTHING = {"yes", "no", "y", "n", "true", "false", "t", "f", "是", "否"}


def separation(margins: np.ndarray, present: np.ndarray) -> np.ndarray:
    """Return D, and its standard error if it were 0, as [2, rows' classes, margins' columns]."""
    rows = len(present)
    inside = present.sum(0, dtype=int)[:, None]
    pairs = np.maximum(inside * (rows - inside), 1)
    ranks = rankdata(margins, axis=0)
    sums = csr_matrix(present).T @ (ranks - (rows + 1) / 2)
    return np.stack(np.broadcast_arrays(2 * sums / pairs, np.sqrt((rows + 1) / 3 / pairs)))


def _margins(model: Linear, matrix: csr_matrix) -> np.ndarray:
    """Return a margin for each class. Of two classes, the first gets the second's negative."""
    margins = model.margins(matrix)
    return margins - margins[:, ::-1] if len(model.bias) == 1 else margins


class Evidence:
    """Compares tasks of texts, or of pairs. Models are fitted only where a question needs them."""

    def __init__(
        self,
        records: RowSource,
        tasks: Mapping[str, TaskSpec],
        settings: Mapping[str, Task],
        target: str | None,
    ) -> None:
        self._records = records
        self._tasks = tasks
        self._settings = settings
        self._target = target
        self._model = cache(self._fit)
        self._own = cache(self._own_d)
        self._across = cache(self._cross_d)

    def links(self) -> list[Link]:
        """Return the pairs of labels that mean the same, the surest first."""
        found: list[tuple[float, list[Link]]] = []
        for a, b in itertools.combinations(self._tasks, 2):
            if self._records.task_of(a) == self._records.task_of(b):
                continue  # two columns of one table answer different questions
            matches = self._equal_words(a, b)
            strength = np.inf if matches else self._proof(a, b)
            if not matches and strength >= PROOF:
                matches = self._best_matches(a, b)
            found.append((strength, [((a, i), (b, j)) for i, j in matches]))
        return [link for _, links in sorted(found, key=lambda x: -x[0]) for link in links]

    def suggestions(self, pools: list[Pool]) -> dict[str, dict[str, str]]:
        """Return for other tasks the `label_map` to the target's labels that the rows hint at."""
        target = self._target
        if target is None or target not in self._tasks:
            return {}
        pool = pool_of(target, len(self._tasks[target].labels), pools)
        suggested = {}
        for task in self._tasks:
            if task != target and self._may_hint(task, target):
                label_map = self._hinted(task, target, pool)
                if label_map:
                    suggested[task] = label_map
        return suggested

    def _is_helper(self, task: str) -> bool:
        return self._records.task_of(task) != self._target

    def _can_match(self, a: str, b: str) -> bool:
        return can_match_labels(self._tasks[a].objective, self._tasks[b].objective)

    def _may_hint(self, task: str, target: str) -> bool:
        in_a_table = self._records.task_of(task) != task
        if in_a_table or not self._can_match(task, target) or self._are_columns(task, target):
            return False
        # N-grams know too little of how two texts relate to hint at less than half a proof.
        return not self._tasks[task].input.pair or self._proof(task, target) >= PROOF / 2

    def _hinted(self, task: str, target: str, pool: Pool) -> dict[str, str]:
        own, theirs = self._tasks[task].labels, self._tasks[target].labels
        d, error = self._both_ways(task, target).copy()
        if task in pool.maps:  # those that are pooled already need no hint
            shared = pool.between(task, target)
            d[np.array(shared.classes) >= 0] = 0
            d[:, np.array(shared.inverse().classes) >= 0] = 0
        rows, columns = linear_sum_assignment(d, maximize=True)
        z = (d / error)[rows, columns]
        # Among many pairs of labels, some look alike by luck.
        least_z = max(SUGGESTIVE_Z, np.sqrt(2 * np.log(error.size)))
        sure = (d[rows, columns] >= SUGGESTIVE_D) & (z >= least_z)
        if len(own) == len(theirs) <= 5 and sure.any():
            sure |= z > 1  # few labels on both sides are likely to be the same ones
        found = {own[i]: theirs[j] for i, j in zip(rows[sure], columns[sure], strict=True)}
        # A label that already has one of the new names must not be merged into it.
        taken = set(map(label_key, found.values()))
        return found | {x: f"{task} {x}" for x in own if x not in found and label_key(x) in taken}

    def _are_columns(self, a: str, b: str) -> bool:
        """Whether the tasks answer two questions about the same rows, as a table's columns do."""
        ours, theirs = self._settings[a], self._settings[b]
        same_file = set(listed(ours.train)) & set(listed(theirs.train))
        if same_file and (ours.label, ours.label_file) != (theirs.label, theirs.label_file):
            return True
        first, second = self._samples[a].copies, self._samples[b].copies
        return len(np.intersect1d(first, second)) > COMMON_ROWS * min(len(first), len(second))

    def _equal_words(self, a: str, b: str) -> list[tuple[int, int]]:
        """Return the pairs of classes that are spelled alike, unless the rows speak against it.

        Digits and words such as `yes` count only where the user has matched them.
        """
        renamed = {task: self._settings[task].label_map.values() for task in (a, b)}
        named = {task: {label_key(x) for x in renamed[task] if x} for task in (a, b)}
        given = named[a] | named[b]
        matched = set.intersection(*(named[t] for t in (a, b) if self._is_helper(t)))
        ours, theirs = (list(map(label_key, self._tasks[task].labels)) for task in (a, b))
        places = {key: j for j, key in enumerate(theirs)}
        equal = [
            (i, places[key])
            for i, key in enumerate(ours)
            if key in places
            and (key in matched or (key not in _SAY_NOTHING and any(map(str.isalpha, key))))
        ]
        if not equal:
            return []
        d, error = self._both_ways(a, b)
        least = np.maximum(0, LEAST_D - 1.5 * error)
        # The user's word counts until the rows speak against it. So does a sheet's, which was
        # filled in with a model's labels, and holds just the rows that this model could not tell.
        if self._records.info(a).from_sheets or self._records.info(b).from_sheets:
            given = set(ours)
        return [at for at in equal if d[at] > (-error if ours[at[0]] in given else least)[at]]

    def _best_matches(self, a: str, b: str) -> list[tuple[int, int]]:
        ends = linear_sum_assignment(self._both_ways(a, b)[0], maximize=True)
        return list(zip(*(end.tolist() for end in ends), strict=True))

    def _proof(self, a: str, b: str) -> float:
        """Return how well each task's model does on the other's rows, as a share of its own."""
        if len(self._tasks[a].labels) != len(self._tasks[b].labels) or not self._can_match(a, b):
            return 0
        ours, theirs = np.array(self._best_matches(a, b)).T
        d, error = self._both_ways(a, b)[:, ours, theirs]
        if (d < 2 * error).any() or not self._agree(a, b, theirs):
            return 0
        across = self._across(a, b)[0, ours, theirs], self._across(b, a)[0, theirs, ours]
        doubt = error.mean() * np.sqrt(max(1 - d.mean() ** 2, 0))  # rounding can lift D over 1
        found = np.sqrt(np.prod(np.mean(across, 1).clip(0))) - doubt
        share = found / np.sqrt(max(self._own(a) * self._own(b), 0.1))
        log.debug("%s and %s predict each other %.2f as well as themselves.", a, b, share)
        return share

    def _agree(self, a: str, b: str, order: np.ndarray) -> bool:
        """Return whether common texts get matching labels. A model knows those by heart."""
        ours, theirs = (
            dict(zip(rows.each(), rows.labels, strict=True))
            for rows in (self._samples[a], self._samples[b])
        )
        same = [order[ours[text]] == theirs[text] for text in ours.keys() & theirs.keys()]
        return len(same) < 20 or np.mean(same) >= 0.9

    def _both_ways(self, a: str, b: str) -> np.ndarray:
        """Return the `separation` of a's labels by b's. The surer direction counts for more."""
        d, error = np.stack([self._across(a, b), self._across(b, a).transpose(0, 2, 1)], 1)
        precision = (error**-2).sum(0)
        return np.stack([(d / error**2).sum(0) / precision, precision**-0.5])

    def _cross_d(self, rows_of: str, model_of: str) -> np.ndarray:
        margins = _margins(self._model(model_of), self._matrices[rows_of])
        return separation(margins, self._tasks[rows_of].presence(self._samples[rows_of].labels))

    def _own_d(self, task: str) -> float:
        """Return the mean D of a task's labels under its own model, out of fold."""
        spec, rows = self._tasks[task], self._samples[task]

        def answer(usable: np.ndarray, asked: np.ndarray) -> np.ndarray:
            return _margins(self._fit(task, usable), self._matrices[task][asked])

        margins = Folds.deal(rows, spec.objective, FOLDS).answer(answer)
        return float(np.diag(separation(margins, spec.presence(rows.labels))[0]).mean())

    def _fit(self, task: str, at: np.ndarray | slice = slice(None)) -> Linear:
        targets = self._samples[task].labels[at]
        matrix = self._matrices[task][at]
        return fit_targets(fit_svm, self._tasks[task], matrix, targets, np.ones(len(targets)))

    @cached_property
    def _samples(self) -> dict[str, Rows]:
        most = int(np.clip(2 * MOST_ROWS // len(self._tasks), FEWEST_ROWS, MOST_ROWS))
        samples = training_sample(self._records, list(self._tasks), most)
        return dict(zip(self._tasks, samples, strict=True))

    @cached_property
    def _matrices(self) -> dict[str, csr_matrix]:
        inputs = [task.input for task in self._tasks.values()]
        input = Input(inputs[0].pair, all(each.symmetric for each in inputs))
        classes = max(len(task.labels) for task in self._tasks.values())
        everything = Rows.joined([rows.unlabeled() for rows in self._samples.values()])
        table = fit_table(input, everything, self._records.vocabulary.stems, classes)
        return {task: matrix_of(table, rows) for task, rows in self._samples.items()}
