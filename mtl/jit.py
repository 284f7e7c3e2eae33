"""Compiling a loop with numba, which keeps the result on disk."""

from collections.abc import Callable
from typing import Any

import numba


def compiled(function: Callable[..., Any]) -> Any:
    """Return `function` compiled to run without the GIL, and cached on disk where possible."""
    try:
        return numba.njit(cache=True, nogil=True)(function)
    except RuntimeError:  # there is no folder that the cache could be written to
        return numba.njit(nogil=True)(function)
