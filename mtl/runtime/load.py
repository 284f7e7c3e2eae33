"""From a path to the model that runs it."""

import os
from pathlib import Path

from mtl.errors import InputError, require_whole_install
from mtl.files import SAVED_MODEL, require_file
from mtl.runtime.compiled import CompiledModel
from mtl.runtime.constants import read_sealed
from mtl.runtime.model import Model, not_a_model
from mtl.runtime.onnx import OnnxModel

# All three formats are protocol buffers. A frozen graph begins with a node. The other two begin
# with a version, which is 1 in a SavedModel and higher in an ONNX file.
_NODE_FIELD = b"\x0a"
_VERSION_FIELD = b"\x08"
_SAVED_MODEL_START = _VERSION_FIELD + b"\x01"


def load(path: str | os.PathLike[str]) -> Model:
    """Open an export: a .pb, a SavedModel's folder, or an ONNX file."""
    return open_export(Path(path))


def open_export(path: Path, *, lazy: bool = False, on_tensorflow: bool = False) -> Model:
    """Return the model that runs the export at `path`.

    Unless it is to run `on_tensorflow`, a graph runs without that where it can. If a model on the
    kernels is `lazy`, it starts quickly and is slow for its first rows.
    """
    require_file(path)
    if path.is_dir():
        path = _saved_model_in(path)
    with path.open("rb") as file:
        start = file.read(2)
    saved_model = start == _SAVED_MODEL_START
    if start.startswith(_VERSION_FIELD) and not saved_model:
        return OnnxModel(path.read_bytes(), path)
    if not saved_model and not start.startswith(_NODE_FIELD):
        raise not_a_model(path, "it is no graph")
    if not on_tensorflow:
        sealed = read_sealed(path, saved_model=saved_model)
        if sealed and sealed.packed_twin:
            return OnnxModel(sealed, path)
        if sealed:
            return CompiledModel(sealed, path, lazy=lazy)
    require_whole_install(f"{path} is another release's export, or was changed. It", ["tensorflow"])
    from mtl.runtime.frozen import FrozenModel, read_graph

    return FrozenModel(read_graph(path, saved_model=saved_model), path)


def _saved_model_in(folder: Path) -> Path:
    """Return the file with a SavedModel's graph. For any other folder, suggest an export."""
    if (folder / SAVED_MODEL).is_file():
        return folder / SAVED_MODEL
    exports = sorted(folder.glob("export/*.pb"))
    exports += [file.parent for file in folder.glob(f"*/{SAVED_MODEL}")]
    hint = f"such as {exports[0]}" if exports else "which `mtl train` writes to RUN/export"
    raise InputError(f"{folder} is a folder. Give an exported model, {hint}.")
