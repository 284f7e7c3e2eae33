"""Standard error: log lines and the progress bar."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from mtl.errors import printable

_PLAIN_EVERY_SECONDS = 30
ENCODING = "encoding"  # the one phase that counts tokens, not steps
# A callback that is given the phase, the steps done so far, and the most steps that it can take.
OnStep = Callable[[str, int, int], None]


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            warn(record.getMessage())
        else:
            say(record.getMessage())


def say(message: str) -> None:
    """Print one line on standard error, with its control characters spelled out."""
    # `sys.stderr` is looked up each time, because rich replaces it while the bar shows.
    with suppress(BrokenPipeError):  # the work goes on when nobody reads about it
        print(printable(message), file=sys.stderr, flush=True)


def warn(message: str) -> None:
    """Print `message` on standard error as a warning."""
    say(f"warning: {message}")


@contextmanager
def showing_log() -> Iterator[None]:
    """Show the package's log on standard error, and only there, while the block runs."""
    logger = logging.getLogger("mtl")
    handler = _Handler(logging.INFO)
    old_level = logger.level
    old_propagate = logger.propagate
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(old_level)
        logger.propagate = old_propagate


@contextmanager
def progress() -> Iterator[OnStep]:
    """Yield a callback that shows progress: a bar on a terminal, else a line now and then."""
    if sys.stderr.isatty():
        with _progress_bar() as on_step:
            yield on_step
    else:
        yield _progress_lines()


def _progress_lines() -> OnStep:
    """Return a callback that prints a plain line, at most once in `_PLAIN_EVERY_SECONDS`."""
    last_printed = time.monotonic()

    def on_step(phase: str, done: int, most: int) -> None:
        nonlocal last_printed
        if time.monotonic() - last_printed <= _PLAIN_EVERY_SECONDS:
            return
        last_printed = time.monotonic()
        if phase == ENCODING:
            say(f"{phase}: {done / most:.0%} of the tokens")
        else:
            say(f"{phase}: {done} of at most {most} steps")

    return on_step


@contextmanager
def _progress_bar() -> Iterator[OnStep]:
    """Yield a callback that draws a bar, which starts afresh with each phase."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    bar = Progress(
        *columns, console=Console(stderr=True, soft_wrap=True), transient=True, refresh_per_second=4
    )
    task = bar.add_task("")

    def on_step(phase: str, done: int, most: int) -> None:
        if done == 1 or bar.tasks[0].description != phase or bar.tasks[0].total != most:
            bar.reset(task, total=most, description=phase)
            bar.start()
        bar.update(task, completed=done)

    try:
        yield on_step
    finally:
        bar.stop()
