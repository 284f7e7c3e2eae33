"""`mtl export`, which is also the last stage of training."""

import gc
import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mtl.config.load import load_config
from mtl.config.schema import safe_name
from mtl.data.records.store import Records
from mtl.errors import InputError, option, suggest
from mtl.export.onnx import to_onnx
from mtl.export.remix import Remixer, score_of
from mtl.export.write import write_export
from mtl.model.held_out import HeldOut
from mtl.model.kept import KeptModel
from mtl.parts.network import NetworkPart
from mtl.parts.sentence import SentencePart
from mtl.planning.tasks import training_tasks
from mtl.runs.folder import RunFolder
from mtl.runtime.onnx import OnnxModel
from mtl.selection.familiarity import with_familiarity

log = logging.getLogger(__name__)
# The rows that verify an export. A backbone reads each three times, so its tokens are limited too.
DEV_ROWS, FEWEST_DEV_ROWS, DEV_TOKENS = 100, 5, 1_000


def export(
    path: Path,
    task: str | None,
    out: Path,
    *,
    format: str | None = None,
    int8: bool = False,
    best: str | None = None,
    vectors: Path | None = None,
    parts: str | Sequence[str] | None = None,
    output: str | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Export a task's model from the run at `path` to `out`, or only one `output` of it.

    Returns a `metric`. With `parts` or `int8`, it also has that metric's value on dev before and
    after each, and the number of those `examples`.
    """
    run = RunFolder(path)
    task = run.task(task)
    records = Records(run.records)
    kept = KeptModel.load(run.kept(task, best))
    names = [str(each.name) for each in kept.asked if kept.is_table]
    if output is not None and output not in names:
        remedy = suggest(output, names) if names else f"Leave {option('output')} out."
        raise InputError(f"The model of {task!r} has no output {output!r}. {remedy}")
    scored = {}  # the models as they were before they saw the dev rows
    has_dev = task in records.tasks and records.tasks[task].holds_out
    dev = None  # its held-out answers, where they are not the run's own
    if (int8 or parts is not None) and has_dev:
        scored["float32"] = KeptModel.load(run.before_refit(task, best), like=kept)
    if parts is not None:
        if task not in records.tasks:
            raise InputError(
                f"{path} took {task!r} from an earlier run, without the rows that mix its parts. "
                "Export it from that run."
            )
        if not has_dev:
            raise InputError(
                f"The model of {task!r} has only one part. For a small model, train a new run "
                "with this one as its `teacher`."
            )
        kinds = parts.replace(",", " ").split() if isinstance(parts, str) else parts
        spec = training_tasks(load_config([run.config]), records.tasks)[task]
        before = scored["float32"]
        remixer = Remixer(kept, before, records, spec)
        blend = remixer.blends(kinds)
        _explain_parts(kinds, spec.stored.rows("dev"), kept.on_a_transformer)
        kept = remixer.model(kept, blend)
        if any(output.rowless for output in before.outputs) and not kept.on_a_transformer:
            log.warning("Without the backbone, the model never gives a label that has no rows.")
        scored = {"whole": before, "float32": remixer.model(before, blend)}
        dev = scored["float32"].predict_splits(records, ["dev"])["dev"]
    metric = "score" if kept.is_table else kept.output.objective.metric
    if output is not None:
        kept = kept.of_output(output)
        metric = kept.output.metric or kept.output.objective.metric
    # Fewer parts or outputs leave a model without its familiarity, as earlier releases did.
    if kept.familiarity is None and task in records.tasks:
        if has_dev:
            dev = dev or HeldOut.of(run, records, task, best, ["dev"]).answers["dev"]
            dev = dev if output is None else [dev[names.index(output)]]
        kept = with_familiarity(kept, records, dev)
    if int8:
        kept = kept.in_int8()
        if scored:
            scored["int8"] = scored["float32"].in_int8()
    cost: dict[str, Any] = {"metric": metric}
    if scored:
        cost["examples"] = records.tasks[task].rows("dev")
    for name in list(scored):  # each is let go once it is scored, to free its memory
        cost[name] = _dev_score(scored.pop(name), records, metric, output)
    if output is not None:
        kept = replace(kept, task=safe_name(f"{task}-{output}"))
    write_export(kept, _dev_texts(records, task), out, format, vectors, overwrite)
    return cost


def _explain_parts(kinds: Sequence[str], dev_rows: int, on_a_transformer: bool) -> None:
    message = "%d dev rows mix the parts and score them, so up to %.0f points may be noise."
    log.info(message, dev_rows, 100 / dev_rows**0.5)
    if on_a_transformer and NetworkPart.kind in kinds and SentencePart.kind not in kinds:
        log.info(
            "The network reads the transformer, so that stays in the file. For a small "
            "network, train a new run with this one as its `teacher`."
        )


def _dev_score(kept: KeptModel, records: Records, metric: str, output: str | None) -> float:
    if kept.on_a_transformer and kept.origin.int8:  # only an export multiplies in integers
        exported = OnnxModel(to_onnx(kept).SerializeToString(), Path(kept.task))
        answers = exported.answers(records.cells(kept.task, "dev"))
    else:
        answers = kept.predict_splits(records, ["dev"])["dev"]
    return score_of(kept, answers, records.rows(kept.task, "dev"), metric, output)


def _dev_texts(records: Records, task: str) -> list[tuple[str, ...]]:
    """Return the rows that verify an export. A task from an earlier run has none."""
    if task not in records.tasks:
        return []
    info = records.tasks[task]
    split = "dev" if info.holds_out else info.typical_split
    pieces = records.rows(task, split, DEV_ROWS).pieces
    if pieces is None:
        return records.cells(task, split, DEV_ROWS)
    fitting = np.searchsorted(np.cumsum(pieces.lengths.sum(1)), DEV_TOKENS)
    return records.cells(task, split, min(max(int(fitting), FEWEST_DEV_ROWS), DEV_ROWS))


def export_tasks(run: RunFolder, records: Records) -> None:
    """Write the .pb of each task that the run exports, into its own folder."""
    for task in run.state().exported:
        kept = KeptModel.load(run.kept(task))
        path = run.export(task)
        write_export(kept, _dev_texts(records, task), path, overwrite=True)
        level = logging.INFO if kept.on_a_transformer else logging.DEBUG  # that takes a while
        log.log(level, "Exported and verified %s (%.1f MB).", task, path.stat().st_size / 1e6)
        if kept.on_a_transformer:
            gc.collect()  # the verified graph has cycles, which hold a copy of the weights
