"""Sessions that own threads must never be closed in a forked child, which lacks those threads."""

import ctypes
import os
import weakref
from typing import Any

_sessions: weakref.WeakSet[Any] = weakref.WeakSet()


def keep_in_forks(session: Any) -> None:
    """Make every child that is forked from now on keep `session` open until the child ends."""
    _sessions.add(session)


def _keep_all() -> None:
    """Give each session a reference that is never released."""
    for session in _sessions:
        # Even a global name would be dropped when the interpreter shuts down.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(session))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_keep_all)
