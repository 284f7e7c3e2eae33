"""An export takes its name only after it has been loaded again and compared with the model."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mtl.core.objectives.objective import Answer
from mtl.core.task import FEATURES, Cells
from mtl.errors import InputError, RunError, option, suggest
from mtl.export.graph import freeze, saved_model
from mtl.export.onnx import to_onnx
from mtl.files import SAVED_MODEL, atomic, atomic_folder, real_path, write_json
from mtl.model.kept import KeptModel
from mtl.model.trained import TrainedModel
from mtl.ops.quantise import dequantise
from mtl.runs.outputs import check_output, check_saved_model, unless_model_of
from mtl.runs.receipts import why_not_own, write_receipt
from mtl.runtime.load import open_export
from mtl.runtime.model import Model, Response
from mtl.runtime.onnx import OnnxModel

log = logging.getLogger(__name__)
_BUILDERS = {"pb": freeze, "savedmodel": saved_model, "onnx": to_onnx}
TOLERANCE = 1e-5
FAMILIARITY_TOLERANCE = 1e-2  # ranks magnify the rounding of what they rank
# Integer products round each token's values. That may move the rows' answers so far: on average,
# and in any one row.
MEAN_ROUNDING, MOST_ROUNDING = 0.1, 0.4
AWKWARD = (
    "",
    " \t\r\n",
    "a",
    "ÉTÉ ｆｕｌｌ－ｗｉｄｔｈ İß cafe\u0301 it’s",
    "请问，这个怎么用？ひらがな 한국어 ไทย 👍🏽",
    "nul\0byte zero\u200bwidth\u2028line",
    "z" * 300,
    "a text that runs on, and on; " * 60
    + "to its end",  # past the 400 tokens that are read at once
)


AWKWARD_CELLS = ("", " ", "a", "-1e30", "1,200", "3,5 €", "−0.0", "9" * 400)


def write_export(
    kept: KeptModel,
    dev: Sequence[Cells],
    path: Path,
    format: str | None = None,
    vectors: Path | None = None,
    overwrite: bool = False,
) -> None:
    """Export the model to `path`, after comparing the two on `dev` and on some awkward rows.

    With `vectors`, the rows that were compared are written there too, with their answers.
    """
    format = format or ("onnx" if path.suffix.lower() == ".onnx" else "pb")
    if format not in _BUILDERS:
        raise InputError(f"There is no export format {format!r}. {suggest(format, _BUILDERS)}")
    # An earlier model of the task may have had the labels that this one has renamed.
    meta = kept.meta()
    labels = [
        x
        for own in meta.outputs or [meta]
        for x in (*own.labels, *own.columns.get("label_map", ()))
    ]
    objection = unless_model_of(kept.task, labels)
    if format == "savedmodel":
        check_saved_model(path, objection, overwrite)
    else:
        check_output(path, objection, overwrite=overwrite)
    job = ["test vectors", kept.task]
    if vectors is not None:
        if real_path(vectors).is_relative_to(real_path(path)):
            raise InputError(f"{vectors} belongs to the model. Choose another name.")
        check_output(vectors, partial(why_not_own, job=job), overwrite=overwrite)

    sides = [AWKWARD, AWKWARD[::-1]] if kept.input.pair else [AWKWARD]
    rows = [*dev, *zip(*sides, *[AWKWARD_CELLS] * len(kept.features), strict=True)]
    trained = TrainedModel(kept.map_modules(dequantise))
    expected = trained.respond(rows)
    with ExitStack() as stack:
        file = path
        if format == "savedmodel":  # TensorFlow Serving loads a version as soon as it sees one
            file = stack.enter_context(atomic_folder(path)) / SAVED_MODEL
        scratch = stack.enter_context(atomic(file))
        scratch.write_bytes(_BUILDERS[format](kept).SerializeToString(deterministic=True))
        tolerance = _verify(scratch, format, rows, expected, path)
    if vectors is not None:
        header = {"format_version": meta.format_version, "task": kept.task, "labels": meta.labels}
        cases = _cases(trained, rows, expected.answers)
        write_json(vectors, header | {"tolerance": tolerance, "cases": cases})
        write_receipt(vectors, job)


def _verify(
    file: Path, format: str, rows: Sequence[Cells], expected: Response, path: Path
) -> float:
    """Run the export in `file`, which is to stand at `path`, as clients will and as mtl will.

    Returns the tolerance that a client's answers can be held to, on either engine.
    """
    if format != "onnx":
        _compare(open_export(file, on_tensorflow=True).respond(rows), expected, path)
    model = open_export(file, lazy=True)
    if not isinstance(model, OnnxModel):  # a property test holds the kernels equal to the graph
        return TOLERANCE
    found = model.respond(rows)
    if not (model.info.backbone and model.info.origin.int8):
        _compare(found, expected, path)
        return TOLERANCE
    gaps = _gaps(found, expected)
    means = [gaps.mean()]
    if expected.familiarity is not None:
        means.append(np.abs(found.familiarity - expected.familiarity).mean())
    if not (np.max(means) <= MEAN_ROUNDING and gaps.max() <= MOST_ROUNDING):
        raise InputError(
            f"{path} was not written: in int8, this backbone's answers move by {np.max(means):.2f} "
            f"on average, and by up to {gaps.max():.2f}. Leave {option('int8')} out."
        )
    return max(2 * float(gaps.max()), TOLERANCE)


def _compare(found: Response, expected: Response, path: Path) -> None:
    """Raise unless the export that is to stand at `path` answers as the trained model does."""
    gaps = [("probabilities", _gaps(found, expected).max(), TOLERANCE)]
    if expected.familiarity is not None:
        gap = np.abs(found.familiarity - expected.familiarity).max()
        gaps.append(("familiarities", gap, FAMILIARITY_TOLERANCE))
    for what, gap, tolerance in gaps:
        log.debug("The %s of %s are within %.1e of the trained model's.", what, path.name, gap)
        if not gap <= tolerance:
            raise RunError(
                f"{path} was not written: its {what} differ from the trained model's by "
                f"{gap:.1e}. This is a fault in mtl; please report it."
            )


def _gaps(found: Response, expected: Response) -> np.ndarray:
    """Return each row's largest difference. Numbers are compared in proportion to the largest."""
    by_output = [
        np.abs(ours.prob - theirs.prob).max(1) / max(np.abs(theirs.prob).max(), 1)
        for ours, theirs in zip(found.answers, expected.answers, strict=True)
    ]
    return np.max(by_output, 0)


def _cases(model: Model, rows: Sequence[Cells], answers: list[Answer]) -> list[dict[str, Any]]:
    """Return for each row the values of the inputs and of the numeric tensors, by name."""
    names = model.input.names
    cases: list[dict[str, Any]] = [dict(zip(names, row, strict=False)) for row in rows]
    if model.features:
        for case, row in zip(cases, rows, strict=True):
            case[FEATURES] = row[len(names) :]
    for output, answer in zip(model.outputs, answers, strict=True):
        columns = output.objective.answers(answer, output.labels, threshold=0)
        for name in output.objective.prob_tensors:
            for case, value in zip(cases, columns[name], strict=True):
                case[output.scope + name] = value
    return cases
