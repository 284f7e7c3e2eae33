"""TensorFlow, imported without its start-up noise. Every module takes `tf` from here."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from mtl.errors import RunError, on_command_line

_process: int | None = None  # the one in which mtl first ran TensorFlow


def refuse_after_fork() -> None:
    """Call this before running TensorFlow. A forked child lacks its threads, and would hang."""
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
    saved, null = os.dup(2), os.open(os.devnull, os.O_WRONLY)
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
# without where that fails. A program that imports mtl may need it, so only a command leaves it out.
_UNWANTED = {"keras"} - sys.modules.keys() if on_command_line.get() else set()
sys.modules.update(dict.fromkeys(_UNWANTED))  # type: ignore[arg-type]
try:
    with quietly():
        import tensorflow as tf
finally:
    for _name in _UNWANTED:
        del sys.modules[_name]
if _LEVEL is None:
    del os.environ["TF_CPP_MIN_LOG_LEVEL"]  # it has been read, and is not ours to leave behind

__all__ = ["quietly", "refuse_after_fork", "tf"]
