"""A forked child lacks its parent's threads, so it must not wait for any of them."""

import ctypes
import os
import threading
import weakref
from typing import Any

_sessions: weakref.WeakSet[Any] = weakref.WeakSet()


def fork_safe_lock() -> threading.Lock:
    """Return a lock that a fork waits for. A child would otherwise inherit it locked for ever."""
    lock = threading.Lock()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
        )
    return lock


def keep_in_forks(session: Any) -> None:
    """Make every child that is forked from now on keep `session` open: closing joins threads."""
    _sessions.add(session)


def _keep_all() -> None:
    """Give each session a reference that is never released."""
    for session in _sessions:
        # Even a global name would be dropped when the interpreter shuts down.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(session))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_keep_all)
