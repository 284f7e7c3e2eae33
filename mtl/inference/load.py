"""From a path to the model that runs it."""

import os
from pathlib import Path

from mtl.errors import InputError
from mtl.files import require_file
from mtl.inference.model import Model


def load(path: str | os.PathLike[str]) -> Model:
    """Open an export."""
    path = Path(path)
    require_file(path)
    if path.is_dir():
        exports = sorted(path.glob("export/*.pb"))
        hint = f"such as {exports[0]}" if exports else "which `mtl train` writes to RUN/export"
        raise InputError(f"{path} is a folder. Give an exported model, {hint}.")
    from mtl.inference.frozen import FrozenModel

    return FrozenModel(path)
