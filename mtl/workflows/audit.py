"""`mtl audit`: the training rows whose label is probably wrong. It only reads the run."""

import logging
from itertools import compress
from pathlib import Path
from typing import Any

from mtl.analysis.doubts import Answered, answer_rows, confused_labels, doubted
from mtl.config.load import load_config, paths_of
from mtl.config.schema import Config
from mtl.core.cells import listed
from mtl.core.task import INPUTS, Input, TaskSpec
from mtl.data.origins import find_origins
from mtl.data.records.manifest import TaskRecords
from mtl.data.records.store import Records
from mtl.data.writers import check_suffix, write_rows
from mtl.errors import InputError, option, some
from mtl.model.header import read_kept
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
    if not records.tasks[task].holds_out:
        raise InputError(f"{task!r} has too few labelled rows to check any against the others.")
    texts = Input(records.tasks[task].pair).names
    output = [] if records.tasks[task].outputs is None else ["output"]
    names = ["file", "line", *texts, *output, "label", "suggested", "prob", "suggested_prob"]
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
        or not records.tasks[task].holds_out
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
    outputs = records.tasks[task].each_output(task)
    found = [_audit_output(run, records, config, x) for x in outputs if not outputs[x].members]
    rows = sorted((row for each in found for row in each["rows"]), key=lambda row: row["prob"])
    return {
        "examples": max(each["examples"] for each in found),
        "rows": rows[:most],
        "confused": [pair for each in found for pair in each["confused"]],
    }


def _audit_output(run: RunFolder, records: Records, config: Config, name: str) -> dict[str, Any]:
    info = records.info(name)
    settings = config.tasks[info.source]
    spec = info.spec(name, settings.symmetric)
    which = {} if info.name is None else {"output": info.name}
    answered = _answers(run, records, spec, with_dev=not paths_of(settings, "dev"))
    found = [(answered.texts[row], x) for row, x in doubted(spec, answered)]
    wanted = [(texts, listed(doubt["label"])) for texts, doubt in found]
    origins = _origins(config, info, records.task_of(name), wanted)
    rows = []
    for origin, (texts, doubt) in zip(origins, found, strict=True):
        if origin is not None:
            file, line = origin
            place = {"file": None if file is None else str(file), "line": line}
            rows.append(place | dict(zip(INPUTS, texts, strict=False)) | which | doubt)
    gone = len(found) - len(rows)
    if gone:
        log.warning(
            "%d doubted rows were mended or removed since training, and are left out.", gone
        )
    confused = [which | pair for pair in confused_labels(spec, answered)]
    return {"examples": len(answered.texts), "rows": rows, "confused": confused}


def _answers(run: RunFolder, records: Records, spec: TaskSpec, with_dev: bool) -> Answered:
    """A run that chose its mix on folds has stored theirs, which the other tasks have helped."""
    task = records.task_of(spec.name)
    if run.kept(task).with_suffix(HELD_OUT).exists():
        outputs = read_kept(run.kept(task))[0].outline.outputs
        objectives = [output.objective for output in outputs if not output.hidden]
        held_out = HeldOut.stored(run.kept(task), task, objectives)
        if "train" in held_out.splits(records, "dev") and with_dev:
            marked = held_out.marked(records, "dev")[records.info(spec.name).number]
            texts = list(compress(held_out.texts(records, "dev"), marked.filled))
            return Answered(texts, marked.truth[marked.filled], marked.answer.prob[marked.filled])
    return answer_rows(records, spec, ["train", "dev"] if with_dev else ["train"])


def _origins(config: Config, output: TaskRecords, task: str, rows: Any) -> list[Any]:
    if not rows:
        return []
    try:
        return find_origins(config, output.source, task, output.number, output.labels, rows)
    except InputError as error:
        log.warning("The rows' lines are unknown, since their file cannot be read: %s", error)
        first, *others = paths_of(config.tasks[output.source], "train")
        return [(None if others else first, None)] * len(rows)
