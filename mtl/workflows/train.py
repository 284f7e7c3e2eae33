"""`mtl train`: prepare, train, keep, score and export; or go on with whichever was cut short."""

import logging
import os
import platform
import shutil
import time
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING

from mtl.config.load import load_config
from mtl.config.schema import Config
from mtl.errors import InputError
from mtl.records.manifest import by_content, inputs_of, reusable
from mtl.runs.changes import Plain, changed_keys, raises_a_limit
from mtl.runs.earlier import EarlierRun
from mtl.runs.folder import RunFolder
from mtl.training.cluster import read_cluster
from mtl.training.progress import OnStep
from mtl.version import VERSION
from mtl.workflows.borrowing import settled
from mtl.workflows.prepare import ensure_records, refuse_changes, write_config

if TYPE_CHECKING:
    from mtl.training.plan import Plan

log = logging.getLogger(__name__)
_LIBRARIES = ("tensorflow", "numpy", "numba", "gensim", "scikit-learn", "scipy")


def train(
    config: Config,
    out: Path,
    *,
    overwrite: bool = False,
    on_step: OnStep | None = None,
    export: bool = True,
) -> RunFolder | None:
    """Returns the run, except on a worker other than the chief.

    Without `export` there is no report either: the caller only wants the kept models.
    """
    if (cluster := read_cluster()) is None:
        return _lead(config, out, overwrite, on_step, export)
    if cluster.rank is None:
        log.info("The chief evaluates and holds the weights, so this job has nothing to do.")
        return None
    from mtl.training.follower import follow
    from mtl.training.team import form_team

    team = form_team(config.train)
    with team.together():
        if team.is_chief:
            return _lead(config, out, overwrite, on_step, export)
        follow(team, lambda: _plan_of_chief(RunFolder(out), overwrite))
        return None


def _plan_of_chief(run: RunFolder, overwrite: bool) -> "Plan":
    from mtl.records.store import Records
    from mtl.training.plan import Plan

    run = run.successor if overwrite and run.successor.is_run() else run
    if not run.is_run():
        raise InputError(f"{run.path} is not the chief's run folder. Put --out on shared storage.")
    return Plan(load_config([run.config]), Records(run.records), run.state())


def _lead(
    config: Config, out: Path, overwrite: bool, on_step: OnStep | None, export: bool
) -> RunFolder:
    config = settled(config, out)
    plain, run = by_content(config), RunFolder(out)
    with run.claimed():
        if overwrite and (run.is_damaged() or run.has_training()):
            _train(config, plain, _successor(run, plain), on_step, export)
            run.adopt_successor()
        else:
            _train(config, plain, run, on_step, export)
    return run


def _successor(run: RunFolder, plain: Plain) -> RunFolder:
    """An interrupted replacement goes on if it is this one."""
    successor = run.successor
    if not successor.has_training() or changed_keys(plain, successor.state()):
        shutil.rmtree(successor.path, ignore_errors=True)
        successor.path.mkdir()
        if reusable(run.records, inputs_of(plain)):
            share_records(run.records, successor)
    return successor


def share_records(records: Path, run: RunFolder) -> None:
    """Records are never changed in place, so a hard link is as good as a copy."""

    def link(source: str, target: str) -> None:
        try:
            os.link(source, target)
        except OSError:
            shutil.copyfile(source, target)

    run.update()
    shutil.copytree(records, run.records, copy_function=link)


def _train(
    config: Config, plain: Plain, run: RunFolder, on_step: OnStep | None, export: bool
) -> None:
    state = run.state() if run.has_training() else {}
    if state:
        refuse_changes(run, plain)
    outputs = [run.report, *map(run.export, state.get("exported", ()))] * export
    finished = state.get("finished") and all(path.exists() for path in outputs)
    if finished and not changed_keys(plain, state):
        log.info("%s is finished. Raise a limit to train on, or use --overwrite.", run.path)
        return

    from mtl.records.store import Records
    from mtl.training.checkpoints import rewind_to_first_phase
    from mtl.training.loop import Trainer
    from mtl.training.plan import Plan
    from mtl.training.team import form_team
    from mtl.workflows.announce import announce
    from mtl.workflows.keep import keep_and_score

    began = time.monotonic()
    team = form_team(config.train)
    ensure_records(config, plain, run, settled=bool(state) or not export)
    prepared = time.monotonic()
    plan = Plan(config, Records(run.records), state)
    _check_export_size(plan)
    pinned = plain | plan.config.model_dump(mode="json", include={"model", "train"})
    pinned["vectors"] = plain["vectors"] | {"dim": plan.config.vectors.dim}
    if state and raises_a_limit(pinned, state["pinned"]):
        if not any(run.checkpoints.glob("step-*.npz")):
            raise InputError(f"{run.path} has no checkpoint to go on from. Use --overwrite.")
        if raises_a_limit(state["pinned"], pinned):
            raise InputError(
                f"{run.path} was trained to higher limits than some of these. Keep those as in its "
                "config.yaml, or use --overwrite."
            )
        run.update(finished=False)
        rewind_to_first_phase(run.checkpoints)
    elif state.get("finished"):
        log.info("%s is finished, and no limit was raised.", run.path)
        if not finished:
            _publish(plan, run)
        return

    with run.logging():
        versions = _versions()
        exported = [config.target] if config.target is not None else list(plan.tasks)
        carried = []
        if config.train.freeze_shared:
            earlier = EarlierRun(str(config.start_from))
            carried, exported = earlier.tasks, exported + earlier.state["exported"]
        run.update(
            requested=plain,
            pinned=pinned,
            finished=False,
            versions=versions,
            tasks=[*plan.tasks, *carried],
            carried=carried,
            inherited=plan.inherited._asdict(),
            exported=exported,
        )
        write_config(plan.config, run)
        log.debug("Versions: %s", versions)
        for warning in plan.records.manifest.warnings:
            log.debug("Warning about the data: %s", warning)
        trainer = Trainer(plan, run.path, team, on_step)
        announce(trainer, run)
        trainer.run()
        trained = time.monotonic()
        keep_and_score(trainer, run)
        kept = time.monotonic()
        if export:
            _publish(plan, run)
        seconds = {
            "prepare": prepared - began,
            "train": trained - prepared,
            "keep": kept - trained,
            "export": time.monotonic() - kept,
        }
        run.update(finished=True, seconds={stage: round(s, 1) for stage, s in seconds.items()})


def _publish(plan: "Plan", run: RunFolder) -> None:
    from mtl.report.pages import write_run_page
    from mtl.workflows.export import export_tasks
    from mtl.workflows.story import story_of

    export_tasks(run, run.state()["exported"])
    try:
        write_run_page(story_of(plan, run), run.report)
    except Exception as error:  # whatever it is, the models must stay usable
        log.warning("The report could not be written (%.200r). The models are whole.", error)


def _versions() -> dict[str, str]:
    found = {"mtl": VERSION, "python": platform.python_version()}
    for name in _LIBRARIES:
        try:
            found[name] = metadata.version(name)
        except metadata.PackageNotFoundError:  # installed under another name, as tensorflow-cpu
            found[name] = __import__(name).__version__
    return found


def _check_export_size(plan: "Plan") -> None:
    from mtl.export.graph import check_size

    words = len(plan.records.vocabulary)
    for phase in plan.phases:
        for task in phase.tasks:
            shape = plan.architecture(task, phase)
            check_size(task, 4 * (words * (shape.dim + 4) + shape.size()) + 30_000_000)
