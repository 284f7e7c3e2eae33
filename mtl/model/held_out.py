"""A kept model's answers for rows that it had not trained on when it gave them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from mtl.core.objectives.objective import Answer, Objective
from mtl.core.reports import Marked, task_report
from mtl.core.task import Texts
from mtl.data.records.source import RowSource
from mtl.data.sketches import row_hash
from mtl.files import read_arrays, write_arrays
from mtl.model.header import FORMAT_VERSION
from mtl.model.kept import KeptModel
from mtl.network.architecture import of_output
from mtl.runs.folder import HELD_OUT, RunFolder
from mtl.text.rows import Rows


class HeldOut(NamedTuple):
    """One task's held-out answers. Under folds, `dev` has the training rows first."""

    task: str
    answers: dict[str, list[Answer]]  # for dev and any test: each output's, for all the rows
    objectives: list[Objective]  # the model's, which have its thresholds

    @classmethod
    def of(
        cls,
        run: RunFolder,
        records: RowSource,
        task: str,
        best: str | None = None,
        splits: Sequence[str] = ("dev", "test"),
    ) -> Self:
        """Return the answers of the model that a finished run kept by the metric `best`."""
        path = run.kept(task, best)
        kept = KeptModel.load(path)
        objectives = [output.objective for output in kept.asked]
        if not path.with_suffix(HELD_OUT).exists():
            return cls(task, kept.predict_splits(records, splits), objectives)
        # It was refitted, so it has seen its dev rows.
        dev = cls.stored(path, task, objectives).answers
        others = [split for split in splits if split != "dev"]
        return cls(task, dev | kept.predict_splits(records, others), objectives)

    @classmethod
    def stored(cls, kept: Path, task: str, objectives: list[Objective]) -> Self:
        """Return the dev answers that `store` has written beside a kept model's file."""
        arrays, _ = read_arrays(kept.with_suffix(HELD_OUT))
        answers = []
        for number, objective in enumerate(objectives):
            prob = arrays[of_output(number, "prob")]
            decided = arrays.get(of_output(number, "decided"))  # version 3 has added it
            answers.append(objective.answer(prob) if decided is None else Answer(prob, decided))
        return cls(task, {"dev": answers}, objectives)

    def store(self, run: RunFolder, records: RowSource, metric: str) -> Path:
        """Write the dev answers beside the model that is kept by `metric`, and return the file."""
        arrays = {"hashes": np.array(list(map(row_hash, records.texts(self.task, "dev"))))}
        for number, answer in enumerate(self.answers["dev"]):
            arrays |= {of_output(number, name): x for name, x in answer._asdict().items()}
        path = run.kept(self.task, metric).with_suffix(HELD_OUT)
        write_arrays(path, arrays, {"format_version": FORMAT_VERSION})
        return path

    def splits(self, records: RowSource, split: str) -> list[str]:
        """Return the splits whose rows `answers[split]` is about."""
        folded = len(self.answers[split][0].prob) > records.tasks[self.task].rows(split)
        return ["train", split] if folded else [split]

    def rows(self, records: RowSource, split: str) -> Rows:
        """Return the rows that `answers[split]` is about."""
        return Rows.joined([records.rows(self.task, s) for s in self.splits(records, split)])

    def texts(self, records: RowSource, split: str) -> list[Texts]:
        """Return those rows' texts."""
        return [row for s in self.splits(records, split) for row in records.texts(self.task, s)]

    def marked(self, records: RowSource, split: str) -> list[Marked]:
        """Return each output's answers for those rows, beside the true ones."""
        rows = self.rows(records, split)
        outputs = records.tasks[self.task].each_output(self.task).values()
        return [
            Marked(
                name=output.name,
                labels=output.labels,
                objective=objective,
                answer=answer,
                truth=rows.of_output(output.number).labels,
                filled=rows.filled(output.number),
            )
            for objective, answer, output in zip(
                self.objectives, self.answers[split], outputs, strict=False
            )
        ]

    def scores(self, records: RowSource, precision: float | None = None) -> dict[str, Any]:
        """Return the report of each split, but not of dev rows that are other tasks'."""
        info = records.tasks[self.task]
        return {
            split: task_report(
                self.marked(records, split), self.rows(records, split).groups, precision
            )
            for split in self.answers
            if info.own_split(split) == split
        }
