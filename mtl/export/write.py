"""An export takes its name only after it has been loaded again and compared with the model."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mtl.errors import RunError
from mtl.export.graph import freeze
from mtl.files import atomic
from mtl.inference.kept import TrainedModel
from mtl.inference.load import load
from mtl.inference.model import Texts
from mtl.model.kept import KeptModel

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


def write_export(kept: KeptModel, dev: Sequence[Texts], path: Path) -> None:
    rows = [*dev, *zip(*[AWKWARD, AWKWARD[::-1]][: kept.shape.sides], strict=True)]
    with atomic(path) as scratch:
        scratch.write_bytes(freeze(kept).SerializeToString(deterministic=True))
        gap = np.abs(
            load(scratch).predict_proba(rows) - TrainedModel(kept).predict_proba(rows)
        ).max()
        if not gap <= TOLERANCE:
            raise RunError(
                f"{path} was not written: its probabilities differ from the trained model's by "
                f"{gap:.1e}. This is a fault in mtl; please report it."
            )
