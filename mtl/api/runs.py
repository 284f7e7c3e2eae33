"""Training, comparing, and finished runs, from Python."""

import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from mtl import console
from mtl.api.inputs import Format, Inputs, PathLike, configured, store_rows
from mtl.config.schema import Config
from mtl.config.task import Reading
from mtl.console import OnStep
from mtl.errors import InputError
from mtl.runs.folder import RunFolder
from mtl.runtime.model import Model
from mtl.workflows import evaluate as evaluating
from mtl.workflows import train as training


class Run:
    """A finished run, opened from its folder. Any other folder raises an `InputError`."""

    def __init__(self, path: PathLike) -> None:
        self._folder = RunFolder(Path(path).absolute())
        self._folder.finished_state()  # raises unless the run has finished

    @property
    def path(self) -> Path:
        """The run's folder, as an absolute path."""
        return self._folder.path

    @property
    def tasks(self) -> list[str]:
        """The names of the run's tasks."""
        return self._folder.finished_state().tasks

    @property
    def report(self) -> Path:
        """The path of the run's report.html."""
        return self._folder.report

    def evaluate(self, task: str | None = None, data: Any = None) -> dict[str, Any]:
        """Return the scores that `mtl evaluate --json` prints.

        `data` is a labelled file, or rows, to score instead of the run's own splits.
        """
        if not isinstance(task, str | None):
            raise InputError("`task` is the name of a task. Give rows as `data=`.")
        if data is None:
            return evaluating.evaluate(self.path, task, None, Reading())
        with _as_file(data, labelled=True) as path:
            return evaluating.evaluate(self.path, task, path, Reading())

    def suggest(
        self,
        data: Any,
        *,
        task: str | None = None,
        n: int | None = None,
        out: PathLike | None = None,
    ) -> list[dict[str, Any]]:
        """Return the `n` rows of `data` to label next, as `mtl suggest` prints them.

        `data` is a file, or rows, which count from 1. `out` is a sheet to write them to as well.
        Without `n` they are 100, or one for each label without any if those are more.
        """
        from mtl.workflows.suggest import suggest

        with _as_file(data, labelled=False) as path:
            sheet = None if out is None else Path(out)
            most = None if n is None else _checked_count(n)
            return suggest(self.path, path, task, most, sheet, Reading())

    def audit(
        self, task: str | None = None, *, n: int = 100, out: PathLike | None = None
    ) -> dict[str, Any]:
        """Return up to `n` training rows whose label is probably wrong, in a dict.

        Its key `rows` has what `mtl audit` prints, and `confused` has the labels that are taken for
        each other. `out` is a sheet to write the rows to as well.
        """
        from mtl.workflows.audit import audit

        sheet = None if out is None else Path(out)
        return audit(self.path, task, _checked_count(n), sheet)

    def export(
        self,
        task: str | None,
        out: PathLike,
        *,
        format: Format | None = None,
        int8: bool = False,
        parts: str | Sequence[str] | None = None,
        output: str | None = None,
        overwrite: bool = False,
    ) -> Path:
        """Write a task's model to `out`, verified against the trained one, and return that path.

        A task of None is the target, or the only one. The export replaces only a model of the same
        task, unless `overwrite` is true.
        """
        from mtl.workflows.export import export

        export(
            self.path,
            task,
            Path(out),
            format=format,
            int8=int8,
            parts=parts,
            output=output,
            overwrite=overwrite,
        )
        return Path(out)

    def model(self, task: str | None = None) -> Model:
        """Return a task's kept model, which predicts as its export does.

        A task of None is the target, or the only one.
        """
        from mtl.model.kept import KeptModel
        from mtl.model.trained import TrainedModel

        path = self._folder.kept(self._folder.task(task))
        return TrainedModel(KeptModel.load(path))

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"mtl.Run({str(self.path)!r})"


def train(
    config: Inputs,
    out: PathLike,
    *,
    target: str | None = None,
    settings: Mapping[str, Any] | None = None,
    overwrite: bool = False,
    verbose: bool = True,
) -> Run:
    """Prepare, train, evaluate and export into the folder `out`, and return the finished run.

    Called again, it resumes. `config` is a YAML file, data files, or a dict. In a dict, a split may
    be rows: a list, a data frame or a dataset. `settings` overrides dotted keys, as `--set` does.
    """
    with _configured(config, out, target, settings) as checked, watched(verbose) as on_step:
        training.train(checked, Path(out), overwrite=overwrite, on_step=on_step)
    return Run(out)


def compare(
    config: Inputs,
    out: PathLike,
    *,
    target: str | None = None,
    settings: Mapping[str, Any] | None = None,
    seeds: int = 3,
    verbose: bool = True,
) -> dict[str, Any]:
    """Find out whether sharing helped, and return what `mtl compare --json` prints.

    Each variant is trained `seeds` times, into `out`. The other arguments are those of `train`.
    """
    from mtl.workflows.compare import compare

    if seeds < 1:
        raise InputError(f"seeds is {seeds}. Give 1 or more.")
    with _configured(config, out, target, settings) as checked, watched(verbose) as on_step:
        return compare(checked, Path(out), seeds, on_step)


def diff(old: PathLike, new: PathLike, data: Any, *, task: str | None = None) -> dict[str, Any]:
    """Score two runs or exports on the same rows, and return what `mtl diff --json` prints.

    `data` is a labelled file, or rows.
    """
    from mtl.workflows.diff import diff

    with _as_file(data, labelled=True) as path:
        return diff(Path(old), Path(new), path, task, Reading())


@contextmanager
def _as_file(data: Any, *, labelled: bool) -> Iterator[Path]:
    """Yield `data` if it is a path, and otherwise a temporary file that holds its rows."""
    if isinstance(data, str | os.PathLike):
        yield Path(data)
        return
    with tempfile.TemporaryDirectory() as folder:
        yield store_rows(data, Path(folder), labelled=labelled)


def _checked_count(n: int) -> int:
    if n < 1:
        raise InputError(f"n is {n}. Give 1 or more.")
    return n


def _configured(
    config: Inputs, out: PathLike, target: str | None, settings: Mapping[str, Any] | None
) -> AbstractContextManager[Config]:
    """Return `configured` for a run in `out`, with `target` as one more setting."""
    all_settings = dict(settings or {})
    if target is not None:
        all_settings["target"] = target
    return configured(config, all_settings, RunFolder(Path(out)).inputs)


@contextmanager
def watched(verbose: bool) -> Iterator[OnStep | None]:
    """Show the log and the progress while the block runs, and yield the progress callback.

    Without `verbose` this yields None, and the logger `mtl` is left to the program's own settings.
    """
    if not verbose:
        yield None
        return
    with console.showing_log(), console.progress() as on_step:
        yield on_step
