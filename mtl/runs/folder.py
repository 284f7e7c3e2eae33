"""A run folder: its layout, its lock, its log, and replacing it without losing it."""

import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from mtl.config.load import map_paths
from mtl.config.safe_yaml import dump_yaml
from mtl.config.schema import Config
from mtl.data.readers.reader import STORED_ROWS
from mtl.data.records.manifest import SEEN
from mtl.data.seen import NOTHING_SEEN, Seen
from mtl.errors import InputError, option, printable, some, suggest
from mtl.files import PARTIAL, DamagedFile, copy_file, read_arrays, real_path, write_text
from mtl.runs.state import RunState

# The suffixes of two files that lie beside a refitted kept model.
BEFORE_REFIT = ".before-refit.npz"
HELD_OUT = ".held-out.npz"
_NEXT = ".next"  # the folder of a run's replacement while it trains
_READY = ".ready"  # the same folder once it has succeeded
_LOGS = ("tensorboard", "train.log", "history.jsonl", "metrics.json", "report.html")
# The state comes last: a folder is not taken for the new run until all the rest has arrived.
ENTRIES = ("config.yaml", "records", "checkpoints", "kept", *_LOGS, "export", "run.json")


def another_out() -> str:
    """Return the sentence that tells the user to choose another output."""
    return f"Choose another {option('out')}."


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold a folder for one job. A folder made here is removed again if it stays empty."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Give a folder as {option('out')}.")
    refuse_part_of_run(folder)
    lock_file = folder / ".lock"
    if lock_file.exists() and lock_file.stat().st_size > 0:
        raise InputError(f"{folder} holds a .lock that is not mtl's. {another_out()}")
    fresh = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(lock_file)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise InputError(f"Another job is using {folder}, until it ends. {another_out()}") from None
    try:
        yield
    finally:
        if fresh:
            remove_if_unused(folder)
        lock.release()


def refuse_part_of_run(path: Path) -> None:
    """Raise if `path` is, or lies in, one of a run's own files or folders.

    Only a run's export/ has room for users' files. The rest is rewritten or removed.
    """
    real = real_path(path)
    for part in (real, *real.parents):
        ours = part.name in (*ENTRIES, "inputs", _NEXT, _READY)
        if ours and RunFolder(part.parent).is_run() and (part.parent / "records").is_dir():
            if part.name == "export":  # even the export/ of a run's replacement
                return
            raise InputError(f"{path} belongs to the run {part.parent}. Choose another name.")


def _is_replacement(path: Path) -> bool:
    """Return whether `path` is a folder that holds only what a run would have put there."""
    if not path.is_dir() or path.is_symlink():
        return False
    names = {p.name for p in path.iterdir() if not p.name.endswith(PARTIAL)}
    return not names or ("run.json" in names and names <= set(ENTRIES))


def replace_folder(source: Path, target: Path) -> None:
    """Move the folder `source` to `target`, and delete the folder that was there.

    A symbolic link at `target` keeps pointing at the new content.
    """
    target = real_path(target)
    if target.is_dir():
        shutil.copymode(target, source)
        shutil.rmtree(target)
    shutil.move(source, target)


def remove_if_unused(folder: Path) -> None:
    """Remove the folder if it holds nothing but a lock file."""
    if all(path.name == ".lock" for path in folder.iterdir()):
        shutil.rmtree(folder, ignore_errors=True)


class RunFolder:
    """The paths in one run's folder, and the state that is stored there. It need not exist yet."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.records = path / "records"
        self.checkpoints = path / "checkpoints"
        self.config = path / "config.yaml"
        self.metrics = path / "metrics.json"
        self.history = path / "history.jsonl"
        self.report = path / "report.html"
        self.inputs = path / "inputs"  # rows that came from memory
        self.tensorboard = path / "tensorboard"
        self._state = path / "run.json"

    def kept(self, task: str, metric: str | None = None) -> Path:
        """Return the path of the task's best model by `metric`, or else by the run's metric."""
        metrics = self.state().metrics
        if metric not in (None, *metrics):
            raise InputError(
                f"The run kept no best model by {metric}. Train with train.also_keep=[{metric}]."
            )
        return self.path / "kept" / f"{task}.{metric or metrics[0]}.npz"

    def before_refit(self, task: str, metric: str | None = None) -> Path:
        """Return the path of the kept model as it was before it trained on any dev row."""
        kept = self.kept(task, metric)
        earlier = kept.with_suffix(BEFORE_REFIT)
        return earlier if earlier.exists() else kept

    def export(self, task: str) -> Path:
        """Return the path of the export that training writes for the task."""
        return self.path / "export" / f"{task}.pb"

    def is_run(self) -> bool:
        """Return whether the folder is marked as a run, finished or not."""
        return self._state.exists()

    def state(self) -> RunState:
        """Return the state in run.json, or an empty one if the folder is no run yet."""
        return RunState.read(self._state) if self.is_run() else RunState()

    def is_damaged(self) -> bool:
        """Return whether the folder is a run whose run.json cannot be read."""
        try:
            self.state()
        except DamagedFile:
            # Without these two, the run.json may be another program's.
            return self.config.exists() and self.records.is_dir()
        return False

    @contextmanager
    def updating(self) -> Iterator[RunState]:
        """Yield the state to be changed, and store it if the block ends without an error."""
        state = self.state()
        yield state
        state.write(self._state)

    def begin(self) -> None:
        """Mark the folder as a run."""
        self.state().write(self._state)

    def finished_state(self) -> RunState:
        """Return the state, or raise if the folder is not a run that has finished training."""
        if not self.is_run():
            raise InputError(f"{self.path} is not a run folder. Give one that training wrote.")
        state = self.state()
        if not state.finished:
            raise InputError(f"{self.path} has not finished training. Run `mtl train` on it.")
        return state

    def main_task(self) -> str | None:
        """Return the target, or else the only task that the run has trained, or else None."""
        state = self.finished_state()
        if state.pinned["target"]:
            return state.pinned["target"]
        own = [task for task in state.tasks if task not in state.carried]
        return own[0] if len(own) == 1 else None

    def task(self, asked: str | None) -> str:
        """Return the task `asked` for, or else the main one. Raise if there is no such task."""
        tasks = self.finished_state().tasks
        task = self.main_task() if asked is None else asked
        if task is None:
            raise InputError(f"Choose a task with {option('task')}: {some(tasks, 25)}.")
        if task not in tasks:
            raise InputError(f"{self.path} has no task {task!r}. {suggest(task, tasks)}")
        return task

    def seen(self) -> Seen:
        """Return the rows that the run has used. One copied without its records knows none."""
        return Seen.read(self.records / SEEN) if self.records.exists() else NOTHING_SEEN

    def trained_on(self, task: str) -> np.ndarray:
        """Return the hashes of the texts that the task's kept model learnt from, in any task."""
        held_out = self.kept(task).with_suffix(HELD_OUT)
        if not held_out.exists():
            return self.seen().trained
        arrays, _ = read_arrays(held_out)  # a refitted model has learnt from these rows too
        return np.concatenate([self.seen().trained, arrays["hashes"]])

    def has_training(self) -> bool:
        """Return whether training has begun here, and has left a checkpoint or its scores."""
        stored = any(self.checkpoints.glob("step-*.npz")) or self.metrics.exists()
        return stored and bool(self.state().requested)

    def write_config(self, config: Config) -> None:
        """Write config.yaml, with every setting except the tasks' defaults."""
        plain = config.model_dump()
        plain["tasks"] = {
            name: task.model_dump(exclude_defaults=True) for name, task in config.tasks.items()
        }
        map_paths(plain, self._portable)
        write_text(self.config, dump_yaml(plain))

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Lock the folder, and refuse one in which a run would overwrite someone else's files."""
        foreign = [name for name in ENTRIES if (self.path / name).exists()]
        foreign += [name for name in (_NEXT, _READY) if _is_replacement(self.path / name)]
        if foreign and not self.is_run():
            raise InputError(
                f"{self.path} is not a run folder, and a run would overwrite its {some(foreign)}. "
                + another_out()
            )
        with locked(self.path):
            self._finish_replacing()
            yield

    @property
    def successor(self) -> "RunFolder":
        """The folder where `--overwrite` trains, until the new run has succeeded."""
        for path in (self.path / _NEXT, self.path / _READY):
            if os.path.lexists(path) and not _is_replacement(path):
                raise InputError(
                    f"{path} is not mtl's, and replacing the run needs that name. Move it away."
                )
        return RunFolder(self.path / _NEXT)

    def _portable(self, path: str) -> str:
        """Return a path as config.yaml should have it.

        A file of rows from memory gets a relative path, so that it moves along with the run, or
        with the comparison around it. One of another run is copied, since that run may be
        overwritten. Any other path stays as it is.
        """
        source = Path(path)
        if not STORED_ROWS.fullmatch(source.name):
            return path
        home = Path(os.path.abspath(self.path))  # noqa: PTH100
        if home.name == _NEXT:
            home = home.parent
        if not home.is_relative_to(source.parents[1]):
            source = RunFolder(home).inputs / source.name
            copy_file(Path(path), source)
        return Path(os.path.relpath(source, home)).as_posix()

    def adopt_successor(self) -> None:
        """Replace this run with the one that has finished training in `successor`."""
        self.successor.path.rename(self.path / _READY)
        self._finish_replacing()

    def _finish_replacing(self) -> None:
        """Move the files of a replacement that is ready into this folder, if there is one.

        This can be cut short at any point, and done again.
        """
        ready = RunFolder(self.path / _READY)
        if not _is_replacement(ready.path):
            return
        for name in ENTRIES:
            new = ready.path / name
            old = self.path / name
            if name == "export" and new.exists():
                self._take_exports(ready)
            elif new.is_dir():
                replace_folder(new, old)
            elif new.exists():
                copy_file(new, old)
                new.unlink()
        shutil.rmtree(ready.path)

    def _take_exports(self, ready: "RunFolder") -> None:
        """Replace this run's own exports with those of `ready`. Those that the user made stay."""
        if not self.is_damaged():
            for task in self.state().exported:
                if task not in ready.state().exported:
                    self.export(task).unlink(missing_ok=True)
        new = ready.path / "export"
        for path in new.iterdir():
            copy_file(path, self.path / "export" / path.name)
        shutil.rmtree(new)

    @contextmanager
    def logging(self) -> Iterator[None]:
        """Copy the package's log, in full detail, to train.log."""
        handler = _LogFile(self.path / "train.log", encoding="utf-8", delay=True)
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
        logger = logging.getLogger("mtl")
        level = logger.level
        propagate = logger.propagate
        # The program's own handlers go on getting what they got before, and no more.
        handlers: list[logging.Handler] = [handler]
        if propagate:
            handlers.append(_Upward(logger.getEffectiveLevel()))
        logger.handlers = [*logger.handlers, *handlers]
        logger.propagate = False
        logger.setLevel(logging.DEBUG)
        try:
            yield
        finally:
            logger.handlers = [h for h in logger.handlers if h not in handlers]
            logger.propagate = propagate
            logger.setLevel(level)
            handler.close()


class _Upward(logging.Handler):
    """Passes the records of its level and above on to the root logger's handlers."""

    def emit(self, record: logging.LogRecord) -> None:
        logging.getLogger().callHandlers(record)


class _LogFile(logging.FileHandler):
    """A log file in which control characters are spelled out."""

    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))

    def handleError(self, record: logging.LogRecord) -> None:
        """Stay silent, so that a full disk is reported once, by the write that matters."""
