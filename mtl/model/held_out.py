"""A kept model's answers for rows that it had not trained on when it gave them."""

from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from mtl.core.objectives.objective import Objective
from mtl.core.task import Texts
from mtl.data.records.source import RowSource
from mtl.data.sketches import row_hash
from mtl.files import Arrays, read_arrays, write_arrays
from mtl.model.kept import FORMAT_VERSION, KeptModel
from mtl.runs.folder import HELD_OUT, RunFolder
from mtl.text.rows import Rows


class HeldOut(NamedTuple):
    """Of one task. Under folds, `dev` has the training rows first."""

    task: str
    prob: Arrays  # by split: dev, and test if there is one
    objective: Objective  # the model's, which has its thresholds

    @classmethod
    def of(cls, run: RunFolder, records: RowSource, task: str, best: str | None = None) -> Self:
        """A refitted model has seen its dev rows, so their answers were stored before."""
        path = run.kept(task, best)
        kept, stored = KeptModel.load(path), path.with_suffix(HELD_OUT)
        if not stored.exists():
            return cls(task, kept.predict_splits(records, ["dev", "test"]), kept.shape.objective)
        dev = read_arrays(stored)[0]["prob"]
        return cls(
            task, {"dev": dev} | kept.predict_splits(records, ["test"]), kept.shape.objective
        )

    def store(self, run: RunFolder, records: RowSource, metric: str) -> Path:
        hashes = np.array(list(map(row_hash, records.texts(self.task, "dev"))))
        path = run.kept(self.task, metric).with_suffix(HELD_OUT)
        arrays = {"prob": self.prob["dev"], "hashes": hashes}
        write_arrays(path, arrays, {"format_version": FORMAT_VERSION})
        return path

    def splits(self, records: RowSource, split: str) -> list[str]:
        """Those whose rows `prob[split]` answers."""
        folded = len(self.prob[split]) > records.tasks[self.task].rows(split)
        return ["train", split] if folded else [split]

    def labels(self, records: RowSource, split: str) -> np.ndarray:
        parts = [records.rows(self.task, s).labels for s in self.splits(records, split)]
        return np.concatenate(parts)

    def rows(self, records: RowSource, split: str) -> Rows:
        return Rows.joined([records.rows(self.task, s) for s in self.splits(records, split)])

    def texts(self, records: RowSource, split: str) -> list[Texts]:
        return [row for s in self.splits(records, split) for row in records.texts(self.task, s)]

    def scores(self, records: RowSource, precision: float | None = None) -> dict[str, Any]:
        """The dev rows of a task without labels are not its own, and say little about it."""
        info = records.tasks[self.task]
        scores = {}
        for split, prob in self.prob.items():
            if info.own_split(split) == split:
                rows = self.rows(records, split)
                scores[split] = self.objective.report(
                    prob, rows.labels, rows.groups, info.labels, precision
                )
        return scores
