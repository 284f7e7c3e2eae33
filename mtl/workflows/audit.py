"""`mtl audit`: the training rows whose label is probably wrong. It only reads the run."""

import logging
from pathlib import Path
from typing import Any

from mtl.analysis.doubts import Answered, answer_rows, confused_labels, doubted
from mtl.config.load import load_config, paths_of
from mtl.config.schema import Config
from mtl.core.cells import listed
from mtl.core.task import INPUTS, TaskSpec
from mtl.data.origins import find_origins
from mtl.data.records.store import Records
from mtl.data.writers import check_suffix, write_rows
from mtl.errors import InputError, option, some
from mtl.files import read_arrays
from mtl.model.held_out import HeldOut
from mtl.runs.folder import HELD_OUT, RunFolder
from mtl.runs.outputs import always, check_output

log = logging.getLogger(__name__)
REPORTED_ROWS, MOST_REPORTED_TOKENS = 5, 150_000


def audit(path: Path, task: str | None, most: int, out: Path | None) -> dict[str, Any]:
    """Return the doubted `rows`, the `confused` labels, and how many `examples` were checked."""
    run = RunFolder(path)
    task = run.task(task)
    records = Records(run.records)
    if task not in records.tasks:
        raise InputError(f"{path} took {task!r} from an earlier run. Audit that run.")
    sources = records.tasks[task].labels_from
    if sources:
        raise InputError(f"{task!r} has no labels. Choose with {option('task')}: {some(sources)}.")
    texts = records.spec(task).input.names
    names = ["file", "line", *texts, "label", "suggested", "prob", "suggested_prob"]
    if out is not None:
        check_suffix(out)
        check_output(out, always)
    found = _audit(run, records, task, most)
    rows = records.tasks[task].rows("train")
    if rows > found["examples"]:
        log.warning(
            "A sample of %s of the %s rows was checked.", f"{found['examples']:,}", f"{rows:,}"
        )
    if out is not None:
        write_rows(found["rows"], names, out, sheet="audit")
    return found


def short_audit(run: RunFolder, records: Records, task: str | None) -> dict[str, Any] | None:
    """Return the first rows of the task's audit for the report, or None where it would be slow."""
    if (
        task is None
        or records.tasks[task].labels_from
        or records.tokens(task) > MOST_REPORTED_TOKENS
    ):
        return None
    try:
        return _audit(run, records, task, REPORTED_ROWS)
    except Exception as error:  # the rest of the report is worth having without it
        log.warning("The report has no labels to check (%.200r).", error)
        return None


def _audit(run: RunFolder, records: Records, task: str, most: int) -> dict[str, Any]:
    config = load_config([run.config])
    source = records.tasks[task].source
    spec = records.tasks[task].spec(task, config.tasks[source].symmetric)
    config.tasks[source].labels = spec.labels  # as they were read then
    answered = _answers(run, records, spec, with_dev=not paths_of(config.tasks[source], "dev"))
    found = [(answered.texts[row], x) for row, x in doubted(spec, answered)]
    origins = _origins(config, source, task, [(texts, listed(x["label"])) for texts, x in found])
    rows = []
    for origin, (texts, doubt) in zip(origins, found, strict=True):
        if origin is not None:
            file, line = origin
            place = {"file": None if file is None else str(file), "line": line}
            rows.append(place | dict(zip(INPUTS, texts, strict=False)) | doubt)
    gone = len(found) - len(rows)
    if gone:
        log.warning(
            "%d doubted rows were mended or removed since training, and are left out.", gone
        )
    return {
        "examples": len(answered.texts),
        "rows": rows[:most],
        "confused": confused_labels(spec, answered),
    }


def _answers(run: RunFolder, records: Records, spec: TaskSpec, with_dev: bool) -> Answered:
    """A run that chose its mix on folds has stored theirs, which the other tasks have helped."""
    task = spec.name
    stored = run.kept(task).with_suffix(HELD_OUT)
    if stored.exists():
        held_out = HeldOut(task, {"dev": read_arrays(stored)[0]["prob"]}, spec.objective)
        if "train" in held_out.splits(records, "dev") and with_dev:
            targets = held_out.rows(records, "dev").labels
            return Answered(held_out.texts(records, "dev"), targets, held_out.prob["dev"])
    return answer_rows(records, spec, ["train", "dev"] if with_dev else ["train"])


def _origins(config: Config, source: str, task: str, rows: Any) -> list[Any]:
    try:
        return find_origins(config, source, task, rows) if rows else []
    except InputError as error:
        log.warning("The rows' lines are unknown, since their file cannot be read: %s", error)
        first, *others = paths_of(config.tasks[source], "train")
        return [(None if others else first, None)] * len(rows)
