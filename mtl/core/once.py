"""Sharing a result between the parts of a model that need it."""

from collections.abc import Callable, Hashable
from typing import Any


class Once:
    """Computes a value when its key is first asked for, and keeps it for whoever asks next."""

    def __init__(self) -> None:
        self._computed: dict[Hashable, Any] = {}

    def __call__(self, key: Hashable, compute: Callable[[], Any]) -> Any:
        if key not in self._computed:
            self._computed[key] = compute()
        return self._computed[key]
