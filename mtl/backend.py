"""TensorFlow, imported without its start-up noise. Every module takes `tf` from here."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from mtl.errors import RunError, on_command_line

_process: int | None = None  # the id of the process in which mtl first ran TensorFlow


def refuse_after_fork() -> None:
    """Raise a `RunError` if this process was forked from one that had run TensorFlow.

    Call this before running TensorFlow. A forked child lacks its threads, and would hang.
    """
    global _process
    if _process not in (None, os.getpid()):
        raise RunError(
            "This needs TensorFlow, which cannot run in a process that was forked after it "
            'started. Use multiprocessing.get_context("spawn"), or load the model only after the '
            "fork, or export it as ONNX."
        )
    _process = os.getpid()


@contextmanager
def quietly() -> Iterator[None]:
    """Discard what native code writes to standard error, unless the user asked for its log."""
    if _VERBOSE:
        yield
        return
    sys.stderr.flush()
    saved = os.dup(2)
    null = os.open(os.devnull, os.O_WRONLY)
    try:
        os.dup2(null, 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)
        os.close(null)


# The level alone does not silence the lines written before TensorFlow's logging is set up.
_LEVEL = os.environ.get("TF_CPP_MIN_LOG_LEVEL")
_VERBOSE = os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") != "3"
# TensorFlow would import Keras, which mtl does not use and which takes a third of the time. It does
# without Keras if the import fails, and None in `sys.modules` makes it fail. A program that imports
# mtl may need Keras, so only a command leaves it out.
_WITHOUT_KERAS = on_command_line.get() and "keras" not in sys.modules
if _WITHOUT_KERAS:
    sys.modules["keras"] = None  # type: ignore[assignment]
try:
    with quietly():
        import tensorflow as tf
finally:
    if _WITHOUT_KERAS:
        del sys.modules["keras"]
if _LEVEL is None:
    del os.environ["TF_CPP_MIN_LOG_LEVEL"]  # it has been read, and is not ours to leave behind

__all__ = ["quietly", "refuse_after_fork", "tf"]
