"""A task's model from a run or from an export, with the run that knows what it trained on."""

from pathlib import Path

from mtl.files import real_path
from mtl.runs.folder import RunFolder
from mtl.runtime.load import load
from mtl.runtime.model import Model


def run_of(export: Path, model: Model) -> RunFolder | None:
    """Return the run of an export that still lies in its run's folder, else None."""
    run = RunFolder(real_path(export).parent.parent)
    return run if run.is_run() and run.export(model.task) == real_path(export) else None


def open_model(path: Path, task: str | None) -> tuple[Model, RunFolder | None]:
    """Return the model at `path`, and its run if that is known. `task` chooses within a run."""
    run = RunFolder(path)
    if not run.is_run():
        model = load(path)
        return model, run_of(path, model)
    from mtl.model.kept import KeptModel
    from mtl.model.trained import TrainedModel

    return TrainedModel.with_store(KeptModel.load(run.kept(run.task(task)))), run


def group_column(model: Model, run: RunFolder | None) -> str | None:
    """Return the name of the `group` column that the model was trained with, if it had one."""
    if "group" in model.info.columns or run is None:
        return model.info.columns.get("group")
    # Models before version 3 do not name it. A task of `split_by` begins with its source's name.
    for source, settings in run.state().pinned["tasks"].items():
        owns = model.task == source or (
            settings["split_by"] and model.task.startswith(f"{source}-")
        )
        if owns and isinstance(settings["group"], str):
            return settings["group"]
    return None
