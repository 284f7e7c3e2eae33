"""A pickled export starts only once in a worker, however many tasks bring it along."""

from collections.abc import Callable
from typing import Any

from mtl.runtime.forks import fork_safe_lock
from mtl.runtime.model import Model

MOST_MODELS = 4  # a process remembers so many, and forgets the one that was brought longest ago

_models: dict[str, Model] = {}
_LOCK = fork_safe_lock()


def once_in_a_process(digest: str, build: Callable[..., Model], *arguments: Any) -> Model:
    """Return `build(*arguments)`, unless this process has the model with this digest already."""
    with _LOCK:
        model = _models.pop(digest, None) or build(*arguments)
        _models[digest] = model
        if len(_models) > MOST_MODELS:
            del _models[next(iter(_models))]
    return model
