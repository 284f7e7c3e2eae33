"""Multi-task adversarial text classification."""

import importlib
from typing import TYPE_CHECKING, Any

from mtl.errors import InputError, RunError, require_whole_install
from mtl.version import VERSION as __version__

__all__ = [
    "InputError",
    "Model",
    "MultiTaskClassifier",
    "MultiTaskRegressor",
    "Run",
    "RunError",
    "__version__",
    "compare",
    "diff",
    "load",
    "train",
]
# The module that defines each name that is imported on first use.
_HOMES = {
    "Model": "runtime.model",
    "MultiTaskClassifier": "api.classifier",
    "MultiTaskRegressor": "api.regressor",
    "Run": "api.runs",
    "compare": "api.runs",
    "diff": "api.runs",
    "load": "runtime.load",
    "train": "api.runs",
}

if TYPE_CHECKING:
    from mtl.api.classifier import MultiTaskClassifier
    from mtl.api.regressor import MultiTaskRegressor
    from mtl.api.runs import Run, compare, diff, train
    from mtl.runtime.load import load
    from mtl.runtime.model import Model
else:

    def __getattr__(name: str) -> Any:
        """Import a public name on first use, so that `mtl --help` does not wait for NumPy."""
        if name not in _HOMES:
            raise AttributeError(f"module 'mtl' has no attribute {name!r}")
        if _HOMES[name].startswith("api."):
            require_whole_install(f"mtl.{name}")
        return getattr(importlib.import_module(f"mtl.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
