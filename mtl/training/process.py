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
    """Turns Ctrl-C and SIGTERM into a request that the loop honours between steps."""

    def __init__(self) -> None:
        self.requested = False
        self._before: dict[int, Any] = {}

    def __enter__(self) -> "Interruption":
        if threading.current_thread() is threading.main_thread():
            self._before = {
                s: signal.signal(s, self._request) for s in (signal.SIGINT, signal.SIGTERM)
            }
        return self

    def _request(self, *_: object) -> None:
        self.requested = True

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        for number, handler in self._before.items():
            signal.signal(number, handler)
        if self.requested and kind is None:
            raise KeyboardInterrupt


class Profiler:
    def __init__(self, steps: Sequence[int] | None, folder: Path) -> None:
        self._steps = range(min(steps), max(steps) + 1) if steps else range(0)
        self._folder, self._running = folder, False

    def step(self, number: int) -> AbstractContextManager[Any]:
        if number not in self._steps:
            self.close()
            return nullcontext()
        if not self._running:
            tf.profiler.experimental.start(str(self._folder))
            self._running = True
        return tf.profiler.experimental.Trace("train", step_num=number, _r=1)

    def close(self) -> None:
        if self._running:
            self._running = False
            with suppress(tf.errors.UnavailableError):
                tf.profiler.experimental.stop()
            log.info("Wrote a profiler trace to %s.", self._folder)


@contextmanager
def numerics(debug: bool) -> Iterator[None]:
    """With `debug`, graphs traced inside check the result of every op."""
    if debug:
        tf.debugging.enable_check_numerics()
    try:
        yield
    finally:
        if debug:
            tf.debugging.disable_check_numerics()


def culprit(error: tf.errors.InvalidArgumentError) -> str:
    """Where a step met a non-finite value. Any other fault is raised again."""
    if op := re.search(r'Detected Infinity or NaN in output \d+ of \S+ op "(\w+)"', error.message):
        source = re.findall(r"(\w+\.py) \(L(\d+)\) (\w+)", error.message)
        ours = [at for at in source if (Path(__file__).parents[1] / "network" / at[0]).exists()]
        return f"in the op {op[1]}" + (" ({}:{}, {})".format(*ours[-1]) if ours else "")
    raise error
