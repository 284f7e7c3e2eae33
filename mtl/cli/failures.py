"""Showing an error as one message, with an exit status."""

import errno
import io
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from mtl.console import say, showing_log
from mtl.errors import InputError, RunError, on_command_line, require_whole_install

# These mean that the user gave a bad path.
_PATH_FAULTS = {
    errno.EACCES,
    errno.EPERM,
    errno.EROFS,
    errno.ENAMETOOLONG,
    errno.ENOENT,
    errno.EEXIST,
    errno.ENOTDIR,
    errno.EISDIR,
}


@contextmanager
def reporting() -> Iterator[None]:
    """Run a command's block with the log shown, and turn its errors into a message and an exit.

    The status is 2 for a fault in the input, and 1 for work that could not be finished. SIGTERM
    stops the block as Ctrl-C does.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):  # results are UTF-8, whatever the locale
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    old_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    reset_token = on_command_line.set(True)
    try:
        with showing_log():
            try:
                yield
            except ModuleNotFoundError:
                require_whole_install("This command")
                raise
    except InputError as error:
        _fail(str(error), 2)
    except RunError as error:
        _fail(str(error), 1)
    except KeyboardInterrupt as stop:
        _fail(str(stop) or "Stopped. Run the same command to go on.", 1)
    except BrokenPipeError:  # the reader, such as `head`, has all that it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        if error.errno in _PATH_FAULTS:
            _fail(f"{error.filename}: {error.strerror}. Check the path and its permissions.", 2)
        _fail(f"{error}. What was saved before is intact: make room, and run the same command.", 1)
    except MemoryError:
        _fail("Out of memory. Lower train.batch_size, text.max_tokens or text.max_words.", 1)
    finally:
        signal.signal(signal.SIGTERM, old_handler)
        on_command_line.reset(reset_token)


def _fail(message: str, status: int) -> NoReturn:
    say(f"error: {message}")
    raise SystemExit(status)
