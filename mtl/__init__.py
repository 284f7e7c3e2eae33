"""Multi-task adversarial text classification."""

from typing import TYPE_CHECKING, Any

from mtl.errors import InputError
from mtl.version import VERSION as __version__

if TYPE_CHECKING:
    from mtl.inference.load import load

__all__ = ["InputError", "__version__", "load"]


def __getattr__(name: str) -> Any:
    """`load` brings in NumPy, which `mtl --help` should not wait for."""
    if name == "load":
        from mtl.inference.load import load

        return load
    raise AttributeError(f"module 'mtl' has no attribute {name!r}")
