"""An export takes its name only after it has been loaded again and compared with the model."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np

from mtl.core.task import INPUTS, Texts
from mtl.errors import InputError, RunError, suggest
from mtl.export.graph import freeze, saved_model
from mtl.export.onnx import to_onnx
from mtl.files import SAVED_MODEL, atomic, atomic_folder, real_path, write_json
from mtl.model.kept import KeptModel
from mtl.model.trained import TrainedModel
from mtl.ops.quantise import dequantise
from mtl.runs.outputs import check_output, check_saved_model, unless_model_of
from mtl.runs.receipts import why_not_own, write_receipt
from mtl.runtime.load import open_export

_BUILDERS = {"pb": freeze, "savedmodel": saved_model, "onnx": to_onnx}
TOLERANCE = 1e-5
DEV_ROWS = 100
AWKWARD = (
    "",
    " \t\r\n",
    "a",
    "ÉTÉ ｆｕｌｌ－ｗｉｄｔｈ İß cafe\u0301 it’s",
    "请问，这个怎么用？ひらがな 한국어 ไทย 👍🏽",
    "nul\0byte zero\u200bwidth\u2028line",
    "z" * 300,
    "a text that runs on, and on; " * 150 + "to its end",
)


def write_export(
    kept: KeptModel,
    dev: Sequence[Texts],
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
    labels = [*kept.output.labels, *kept.columns.get("label_map", ())]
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
    rows = [*dev, *zip(*sides, strict=True)]
    expected = TrainedModel(kept.map_modules(dequantise)).predict_proba(rows)
    with ExitStack() as stack:
        file = path
        if format == "savedmodel":  # TensorFlow Serving loads a version as soon as it sees one
            file = stack.enter_context(atomic_folder(path)) / SAVED_MODEL
        scratch = stack.enter_context(atomic(file))
        scratch.write_bytes(_BUILDERS[format](kept).SerializeToString(deterministic=True))
        gap = np.abs(open_export(scratch, kernels=False).predict_proba(rows) - expected).max()
        if not gap <= TOLERANCE:
            raise RunError(
                f"{path} was not written: its probabilities differ from the trained model's by "
                f"{gap:.1e}. This is a fault in mtl; please report it."
            )
    if vectors is not None:
        cases = [
            dict(zip(INPUTS, row, strict=False)) | {"prob": prob.tolist()}
            for row, prob in zip(rows, expected, strict=True)
        ]
        version = kept.meta().format_version
        header = {"format_version": version, "task": kept.task, "labels": kept.output.labels}
        write_json(vectors, header | {"tolerance": TOLERANCE, "cases": cases})
        write_receipt(vectors, job)
