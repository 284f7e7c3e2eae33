"""An export takes its name only after it has been loaded again and compared with the model."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from mtl.config.schema import INPUTS
from mtl.errors import InputError, RunError, suggest
from mtl.export.graph import freeze, saved_model
from mtl.export.onnx import to_onnx
from mtl.files import atomic, write_json
from mtl.inference.kept import TrainedModel
from mtl.inference.load import SAVED_MODEL, load
from mtl.inference.model import FORMAT_VERSION, Texts
from mtl.model.kept import KeptModel
from mtl.model.quantise import dequantise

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
) -> None:
    """With `vectors`, the rows that were compared are written there too, with their answers."""
    format = format or ("onnx" if path.suffix.lower() == ".onnx" else "pb")
    if format not in _BUILDERS:
        raise InputError(f"There is no export format {format!r}. {suggest(format, _BUILDERS)}")
    rows = [*dev, *zip(*[AWKWARD, AWKWARD[::-1]][: kept.shape.sides], strict=True)]
    if format == "savedmodel":
        if path.is_file() or any(p.name != SAVED_MODEL for p in path.glob("[!.]*")):
            raise InputError(f"{path} holds something else. Give a new folder for the SavedModel.")
        path /= SAVED_MODEL
    content = _BUILDERS[format](kept).SerializeToString(deterministic=True)
    expected = TrainedModel(replace(kept, weights=dequantise(kept.weights))).predict_proba(rows)
    with atomic(path) as scratch:
        scratch.write_bytes(content)
        gap = np.abs(load(scratch).predict_proba(rows) - expected).max()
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
        header = {"format_version": FORMAT_VERSION, "task": kept.task, "labels": kept.labels}
        write_json(vectors, header | {"tolerance": TOLERANCE, "cases": cases})
