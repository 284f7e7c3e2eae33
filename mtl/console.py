"""Standard error: log lines and the progress bar."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from mtl.errors import printable

_PLAIN_EVERY_SECONDS = 30
ENCODING = "encoding"  # the one phase that counts tokens, not steps
OnStep = Callable[[str, int, int], None]  # is told the phase, its steps so far, and its most


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        (warn if record.levelno >= logging.WARNING else say)(record.getMessage())


def say(message: str) -> None:
    # Looked up each time: while the bar shows, rich stands in for standard error.
    with suppress(BrokenPipeError):  # the work goes on when nobody reads about it
        print(printable(message), file=sys.stderr, flush=True)


def warn(message: str) -> None:
    say(f"warning: {message}")


@contextmanager
def showing_log() -> Iterator[None]:
    """Show the package's log on standard error, and only there, while the block runs."""
    logger, handler = logging.getLogger("mtl"), _Handler(logging.INFO)
    level, propagate = logger.level, logger.propagate
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        logger.propagate = propagate


@contextmanager
def progress() -> Iterator[OnStep]:
    """A bar on a terminal; elsewhere, a plain line now and then."""
    if not sys.stderr.isatty():
        last = time.monotonic()

        def line(phase: str, done: int, most: int) -> None:
            nonlocal last
            if time.monotonic() - last > _PLAIN_EVERY_SECONDS:
                last = time.monotonic()
                share = f"{done / most:.0%} of the tokens"
                say(
                    f"{phase}: "
                    + (share if phase == ENCODING else f"{done} of at most {most} steps")
                )

        yield line
        return

    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    bar = Progress(
        *columns, console=Console(stderr=True, soft_wrap=True), transient=True, refresh_per_second=4
    )
    task = bar.add_task("")

    def advance(phase: str, done: int, most: int) -> None:
        if done == 1 or bar.tasks[0].description != phase or bar.tasks[0].total != most:
            bar.reset(task, total=most, description=phase)
            bar.start()
        bar.update(task, completed=done)

    try:
        yield advance
    finally:
        bar.stop()
