"""Multi-task adversarial text classification."""

from mtl.version import VERSION as __version__

__all__ = ["__version__"]
