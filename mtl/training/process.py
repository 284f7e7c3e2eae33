"""The process around the loop: signals, the profiler and numeric debugging."""

import logging
import re
import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from mtl.backend import tf

log = logging.getLogger(__name__)


class Interruption:
    """Turns Ctrl-C and SIGTERM into a request that the loop honours between steps.

    If a signal came, leaving the context raises KeyboardInterrupt.
    """

    def __init__(self) -> None:
        self.requested = False
        self._old_handlers: dict[int, Any] = {}

    def __enter__(self) -> "Interruption":
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                self._old_handlers[number] = signal.signal(number, self._request)
        return self

    def _request(self, *_: object) -> None:
        self.requested = True

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        for number, handler in self._old_handlers.items():
            signal.signal(number, handler)
        if self.requested and kind is None:
            raise KeyboardInterrupt


class Profiler:
    """Writes a trace to `folder` of the steps from the lowest to the highest of `steps`."""

    def __init__(self, steps: Sequence[int] | None, folder: Path) -> None:
        self._steps = range(min(steps), max(steps) + 1) if steps else range(0)
        self._folder = folder
        self._running = False

    def step(self, number: int) -> AbstractContextManager[Any]:
        """Return the context to run the step `number` in. The trace starts or ends as needed."""
        if number not in self._steps:
            self.close()
            return nullcontext()
        if not self._running:
            tf.profiler.experimental.start(str(self._folder))
            self._running = True
        return tf.profiler.experimental.Trace("train", step_num=number, _r=1)

    def close(self) -> None:
        """End the trace and write it, if one is running."""
        if self._running:
            self._running = False
            with suppress(tf.errors.UnavailableError):
                tf.profiler.experimental.stop()
            log.info("Wrote a profiler trace to %s.", self._folder)


@contextmanager
def numerics(debug: bool) -> Iterator[None]:
    """With `debug`, make the graphs that are traced in this context check every op's result."""
    if debug:
        tf.debugging.enable_check_numerics()
    try:
        yield
    finally:
        if debug:
            tf.debugging.disable_check_numerics()


def culprit(error: tf.errors.InvalidArgumentError) -> str:
    """Return a phrase that says in which op a step met a non-finite value.

    If `error` is about anything else, raise it again.
    """
    op = re.search(r'Detected Infinity or NaN in output \d+ of \S+ op "(\w+)"', error.message)
    if op is None:
        raise error
    network = Path(__file__).parents[1] / "network"
    frames = re.findall(r"(\w+\.py) \(L(\d+)\) (\w+)", error.message)
    for file, line, function in reversed(frames):
        if (network / file).exists():
            return f"in the op {op[1]} ({file}:{line}, {function})"
    return f"in the op {op[1]}"
