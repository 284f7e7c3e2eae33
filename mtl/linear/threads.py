"""Fitting small models on one thread."""

from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

SMALL_VALUES = 5_000_000

_controller = cache(ThreadpoolController)


def few_threads(values: int) -> AbstractContextManager[Any]:
    """Return the context for a fit by L-BFGS on a matrix of so many values.

    Its steps go back and forth between NumPy and SciPy. Each has threads of its own, which keep
    spinning while the other's work, so a small fit is several times as fast without them.
    """
    return _controller().limit(limits=1) if values < SMALL_VALUES else nullcontext()
