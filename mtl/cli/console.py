"""Standard error: log lines, the progress bar, and errors as one message with an exit status."""

import errno
import io
import logging
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

from mtl.errors import InputError, RunError, printable

_USERS_FAULT = (
    PermissionError,
    FileNotFoundError,
    NotADirectoryError,
    FileExistsError,
    IsADirectoryError,
)
_PLAIN_EVERY_SECONDS = 30


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        (warn if record.levelno >= logging.WARNING else _say)(record.getMessage())


def _say(message: str) -> None:
    # Looked up each time: while the bar shows, rich stands in for standard error.
    with suppress(BrokenPipeError):  # the work goes on when nobody reads about it
        print(printable(message), file=sys.stderr, flush=True)


def warn(message: str) -> None:
    _say(f"warning: {message}")


@contextmanager
def reporting() -> Iterator[None]:
    logger, handler = logging.getLogger("mtl"), _Handler(logging.INFO)
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    if isinstance(sys.stdout, io.TextIOWrapper):  # results are UTF-8, whatever the locale
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    except InputError as error:
        _fail(str(error), 2)
    except RunError as error:
        _fail(str(error), 1)
    except KeyboardInterrupt:
        _fail("Stopped. Run the same command to go on.", 1)
    except BrokenPipeError:  # the reader, such as `head`, has all that it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        if isinstance(error, _USERS_FAULT) or error.errno in (errno.ENAMETOOLONG, errno.EROFS):
            _fail(f"{error.filename}: {error.strerror}. Check the path and its permissions.", 2)
        _fail(f"{error}. What was saved before is intact: make room, and run the same command.", 1)
    except MemoryError:
        _fail("Out of memory. Lower train.batch_size, text.max_tokens or text.max_words.", 1)
    finally:
        signal.signal(signal.SIGTERM, before)
        logger.removeHandler(handler)
        logger.propagate = True


def _fail(message: str, status: int) -> NoReturn:
    _say(f"error: {message}")
    raise SystemExit(status)


@contextmanager
def progress() -> Iterator[Callable[[str, int, int], None]]:
    """A bar on a terminal; elsewhere, a plain line now and then."""
    if not sys.stderr.isatty():
        last = time.monotonic()

        def line(phase: str, done: int, most: int) -> None:
            nonlocal last
            if time.monotonic() - last > _PLAIN_EVERY_SECONDS:
                last = time.monotonic()
                _say(f"{phase}: {done} of at most {most} steps")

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
        if done == 1 or not bar.live.is_started:
            bar.reset(task, total=most, description=phase)
            bar.start()
        bar.update(task, completed=done)

    try:
        yield advance
    finally:
        bar.stop()
