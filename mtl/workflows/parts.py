"""The table of parts: what each choice of a model's parts scores and weighs, and how fast it is."""

import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from mtl.config.load import load_config
from mtl.core.task import Cells
from mtl.data.records.store import Records
from mtl.export.graph import freeze
from mtl.export.remix import Remixer, score_of
from mtl.model.kept import KeptModel
from mtl.planning.tasks import TrainingTask, training_tasks
from mtl.runs.folder import RunFolder
from mtl.runtime.load import open_export
from mtl.runtime.model import Model

TIMED_TOKENS, TIMED_ROWS, ROUNDS = 1_000, 32, 9


def remixer_of(run: RunFolder, records: Records, task: TrainingTask) -> tuple[KeptModel, Remixer]:
    """Return the task's kept model, and what mixes its parts anew."""
    kept = KeptModel.load(run.kept(task.name))
    before = KeptModel.load(run.before_refit(task.name), like=kept)
    return kept, Remixer(kept, before, records, task)


def table_of_parts(
    run: RunFolder, records: Records, task: TrainingTask, metric: str
) -> dict[str, Any]:
    """Return each choice's score, on test if the task has any, and the size of its export."""
    whole, remixer = remixer_of(run, records, task)
    split = "test" if task.stored.rows("test") else "dev"
    rows = records.rows(task.name, split)
    besides_weights = run.export(task.name).stat().st_size - _bytes(whole)
    choices = []
    for kinds, blends in remixer.each_choice():
        kept = remixer.model(whole, blends)
        # Freezing a transformer takes long.
        size = besides_weights + _bytes(kept) if kept.on_a_transformer else freeze(kept).ByteSize()
        score = score_of(kept, remixer.answers(blends, split), rows, metric)
        choices.append({"parts": kinds, "score": score, "rows_per_second": None, "bytes": size})
    about = {"task": task.name, "split": split, "examples": len(rows), "metric": metric}
    return about | {"choices": choices}


def _bytes(kept: KeptModel) -> int:
    _, arrays = kept.stored()
    return sum(array.nbytes for array in arrays.values())


def with_speeds(run: RunFolder, table: dict[str, Any]) -> dict[str, Any]:
    """Return the run's table of parts with the `rows_per_second` of each choice's export.

    A machine's speed drifts. So each choice takes turns with the whole model, and only their ratio
    counts.
    """
    records = Records(run.records)
    task = training_tasks(load_config([run.config]), records.tasks)[table["task"]]
    whole, remixer = remixer_of(run, records, task)
    texts = _timed_texts(records, task.name)
    reference = _exported(whole)
    of_whole = []
    ratios = []
    for _, blends in list(remixer.each_choice())[:-1]:
        model = _exported(remixer.model(whole, blends))
        rounds = [(_seconds(model, texts), _seconds(reference, texts)) for _ in range(ROUNDS)]
        ratios.append(median(theirs / own for own, theirs in rounds))
        of_whole += [theirs for _, theirs in rounds]
    speeds = [ratio * len(texts) / median(of_whole) for ratio in [*ratios, 1]]
    timed = zip(table["choices"], speeds, strict=True)
    return table | {"choices": [choice | {"rows_per_second": speed} for choice, speed in timed]}


def _timed_texts(records: Records, task: str) -> list[Cells]:
    rows = records.rows(task, "dev", TIMED_ROWS)
    count = np.searchsorted(np.cumsum((rows.pieces or rows).lengths.sum(1)), TIMED_TOKENS) + 1
    return records.cells(task, "dev", min(int(count), len(rows)))


def _exported(kept: KeptModel) -> Model:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.pb")
        path.write_bytes(freeze(kept).SerializeToString(deterministic=True))
        return open_export(path)


def _seconds(model: Model, texts: Sequence[Cells]) -> float:
    began = time.perf_counter()
    model.answers(texts)
    return time.perf_counter() - began
