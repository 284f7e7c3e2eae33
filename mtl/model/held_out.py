"""A kept model's answers for rows that it had not trained on when it gave them."""

from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from mtl.core.objectives.objective import Objective
from mtl.core.task import Texts
from mtl.data.records.source import RowSource
from mtl.data.sketches import row_hash
from mtl.files import Arrays, read_arrays, write_arrays
from mtl.model.header import FORMAT_VERSION
from mtl.model.kept import KeptModel
from mtl.runs.folder import HELD_OUT, RunFolder
from mtl.text.rows import Rows


class HeldOut(NamedTuple):
    """One task's held-out answers. Under folds, `dev` has the training rows first."""

    task: str
    prob: Arrays  # by split: dev, and test if there is one
    objective: Objective  # the model's, which has its thresholds

    @classmethod
    def of(cls, run: RunFolder, records: RowSource, task: str, best: str | None = None) -> Self:
        """Return the answers of the model that a finished run kept by the metric `best`."""
        path = run.kept(task, best)
        kept = KeptModel.load(path)
        if path.with_suffix(HELD_OUT).exists():  # it was refitted, so it has seen its dev rows
            arrays, _ = read_arrays(path.with_suffix(HELD_OUT))
            prob = {"dev": arrays["prob"]} | kept.predict_splits(records, ["test"])
        else:
            prob = kept.predict_splits(records, ["dev", "test"])
        return cls(task, prob, kept.output.objective)

    def store(self, run: RunFolder, records: RowSource, metric: str) -> Path:
        """Write the dev answers beside the model that is kept by `metric`, and return the file."""
        hashes = np.array(list(map(row_hash, records.texts(self.task, "dev"))))
        path = run.kept(self.task, metric).with_suffix(HELD_OUT)
        arrays = {"prob": self.prob["dev"], "hashes": hashes}
        write_arrays(path, arrays, {"format_version": FORMAT_VERSION})
        return path

    def splits(self, records: RowSource, split: str) -> list[str]:
        """Return the splits whose rows `prob[split]` answers."""
        folded = len(self.prob[split]) > records.tasks[self.task].rows(split)
        return ["train", split] if folded else [split]

    def rows(self, records: RowSource, split: str) -> Rows:
        """Return the rows that `prob[split]` answers."""
        return Rows.joined([records.rows(self.task, s) for s in self.splits(records, split)])

    def texts(self, records: RowSource, split: str) -> list[Texts]:
        """Return those rows' texts."""
        return [row for s in self.splits(records, split) for row in records.texts(self.task, s)]

    def scores(self, records: RowSource, precision: float | None = None) -> dict[str, Any]:
        """Return the report of each split, but not of dev rows that are other tasks'."""
        info = records.tasks[self.task]
        scores = {}
        for split, prob in self.prob.items():
            if info.own_split(split) == split:
                rows = self.rows(records, split)
                scores[split] = self.objective.report(
                    prob, rows.labels, rows.groups, info.labels, precision
                )
        return scores
