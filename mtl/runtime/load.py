"""From a path to the model that runs it."""

import os
from pathlib import Path

from mtl.errors import InputError
from mtl.files import SAVED_MODEL, require_file
from mtl.runtime.compiled import CompiledModel
from mtl.runtime.constants import read_sealed
from mtl.runtime.model import Model, not_a_model


def load(path: str | os.PathLike[str]) -> Model:
    """Open an export: a .pb, a SavedModel's folder, or an ONNX file."""
    return open_export(Path(path))


def open_export(path: Path, *, lazy: bool = False, kernels: bool = True) -> Model:
    """A `lazy` model starts quickly, and is slow for its first rows. `kernels` may run a graph."""
    require_file(path)
    if path.is_dir():
        if not (path / SAVED_MODEL).is_file():
            exports = sorted(path.glob("export/*.pb"))
            exports += [file.parent for file in path.glob(f"*/{SAVED_MODEL}")]
            hint = f"such as {exports[0]}" if exports else "which `mtl train` writes to RUN/export"
            raise InputError(f"{path} is a folder. Give an exported model, {hint}.")
        path /= SAVED_MODEL
    # All three are protocol buffers. Two begin with a version: SavedModel's is 1, ONNX's is more.
    with path.open("rb") as file:
        start = file.read(2)
    if start[:1] == b"\x08" and start != b"\x08\x01":
        from mtl.runtime.onnx import OnnxModel

        return OnnxModel(path.read_bytes(), path)
    if start[:1] not in (b"\x08", b"\x0a"):
        raise not_a_model(path, "it is no graph")
    saved_model = start == b"\x08\x01"
    if kernels and (sealed := read_sealed(path, saved_model=saved_model)):
        return CompiledModel(sealed, path, lazy=lazy)
    from mtl.runtime.frozen import FrozenModel, read_graph

    return FrozenModel(read_graph(path, saved_model=saved_model), path)
