"""Training, comparing, and finished runs, from Python."""

import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mtl import console
from mtl.api.inputs import Format, Inputs, PathLike, configured, store_rows
from mtl.config.schema import Reading
from mtl.console import OnStep
from mtl.errors import InputError
from mtl.runs.folder import RunFolder
from mtl.runtime.model import Model
from mtl.workflows import evaluate as evaluating
from mtl.workflows import train as training


class Run:
    """A finished run."""

    def __init__(self, path: PathLike) -> None:
        self._folder = RunFolder(Path(path).absolute())
        self._folder.finished_state()

    @property
    def path(self) -> Path:
        return self._folder.path

    @property
    def tasks(self) -> list[str]:
        return self._folder.finished_state().tasks

    @property
    def report(self) -> Path:
        """Its report.html."""
        return self._folder.report

    def evaluate(self, task: str | None = None, data: Any = None) -> dict[str, Any]:
        """What `mtl evaluate --json` prints. `data` is a labelled file, or rows."""
        if not isinstance(task, str | None):
            raise InputError("`task` is the name of a task. Give rows as `data=`.")
        if data is None:
            return evaluating.evaluate(self.path, task, None, Reading())
        with _as_file(data, labelled=True) as path:
            return evaluating.evaluate(self.path, task, path, Reading())

    def suggest(
        self, data: Any, *, task: str | None = None, n: int = 100, out: PathLike | None = None
    ) -> list[dict[str, Any]]:
        """The rows that `mtl suggest` prints. `data` is a file, or rows, which count from 1."""
        from mtl.workflows.suggest import suggest

        with _as_file(data, labelled=False) as path:
            sheet = None if out is None else Path(out)
            return suggest(self.path, path, task, _count(n), sheet, Reading())

    def audit(
        self, task: str | None = None, *, n: int = 100, out: PathLike | None = None
    ) -> dict[str, Any]:
        """`rows` has what `mtl audit` prints, and `confused` the labels taken for each other."""
        from mtl.workflows.audit import audit

        return audit(self.path, task, _count(n), None if out is None else Path(out))

    def export(
        self,
        task: str | None,
        out: PathLike,
        *,
        format: Format | None = None,
        int8: bool = False,
        parts: str | Sequence[str] | None = None,
        overwrite: bool = False,
    ) -> Path:
        """Write a task's model, verified. A task of None is the target, or the only one.

        It replaces only a model of the same task, unless `overwrite` is true.
        """
        from mtl.workflows.export import export

        export(
            self.path, task, Path(out), format=format, int8=int8, parts=parts, overwrite=overwrite
        )
        return Path(out)

    def model(self, task: str | None = None) -> Model:
        """A task's kept model, which predicts as its export does."""
        from mtl.model.kept import KeptModel
        from mtl.model.trained import TrainedModel

        return TrainedModel(KeptModel.load(self._folder.kept(self._folder.task(task))))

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
    """Prepare, train, evaluate and export into the folder `out`. Called again, it resumes.

    `config` is a YAML file, data files, or a dict. In a dict, a split may be rows: a list, a data
    frame or a dataset. `settings` overrides dotted keys, as `--set` does.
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
    """Find out whether sharing helped. Returns what `mtl compare --json` prints."""
    from mtl.workflows.compare import compare

    if seeds < 1:
        raise InputError(f"seeds is {seeds}. Give 1 or more.")
    with _configured(config, out, target, settings) as checked, watched(verbose) as on_step:
        return compare(checked, Path(out), seeds, on_step)


def diff(old: PathLike, new: PathLike, data: Any, *, task: str | None = None) -> dict[str, Any]:
    """What `mtl diff --json` prints, for runs or exports. `data` is a labelled file, or rows."""
    from mtl.workflows.diff import diff

    with _as_file(data, labelled=True) as path:
        return diff(Path(old), Path(new), path, task, Reading())


@contextmanager
def _as_file(data: Any, *, labelled: bool) -> Iterator[Path]:
    if isinstance(data, str | os.PathLike):
        yield Path(data)
        return
    with tempfile.TemporaryDirectory() as folder:
        yield store_rows(data, Path(folder), labelled=labelled)


def _count(n: int) -> int:
    if n < 1:
        raise InputError(f"n is {n}. Give 1 or more.")
    return n


def _configured(config: Inputs, out: PathLike, target: str | None, settings: Any) -> Any:
    settings = dict(settings or {}) | ({} if target is None else {"target": target})
    return configured(config, settings, RunFolder(Path(out)).inputs)


@contextmanager
def watched(verbose: bool) -> Iterator[OnStep | None]:
    """Without `verbose`, the logger `mtl` is left to the program's own settings."""
    if not verbose:
        yield None
        return
    with console.showing_log(), console.progress() as on_step:
        yield on_step
