"""`mtl train`: prepare, train, keep, score and export; or go on with whichever was cut short."""

import logging
import os
import shutil
import time
from pathlib import Path
from typing import TYPE_CHECKING

from mtl.config.load import load_config
from mtl.config.schema import Config
from mtl.console import OnStep
from mtl.data.records.manifest import inputs_of, reusable
from mtl.data.unlabeled import with_unlabeled_target
from mtl.errors import InputError, option
from mtl.pipeline.records import ensure_records, refuse_changes
from mtl.runs.changes import as_begun, by_content, changed_keys, pinned_form, raises_a_limit
from mtl.runs.folder import RunFolder
from mtl.runs.state import Metrics, Plain
from mtl.training.distributed.cluster import read_cluster
from mtl.warm_start.settings import with_warm_start

if TYPE_CHECKING:  # a finished run is recognised without starting TensorFlow
    from mtl.data.records.store import Records
    from mtl.pipeline.keeping import Predictions
    from mtl.planning.plan import Plan

log = logging.getLogger(__name__)


def train(
    config: Config,
    out: Path,
    *,
    overwrite: bool = False,
    on_step: OnStep | None = None,
    export: bool = True,
) -> RunFolder | None:
    """Train the config in the folder `out`. Returns the run, but None on a worker of a cluster.

    Without `export` there is no report either: the caller only wants the kept models.
    """
    cluster = read_cluster()
    if cluster is None:
        return _lead(config, out, overwrite, on_step, export)
    if cluster.rank is None:
        log.info("The chief evaluates and holds the weights, so this job has nothing to do.")
        return None
    from mtl.training.distributed.devices import find_devices
    from mtl.training.worker import work

    devices = find_devices(config.train)
    with devices.together():
        if devices.is_chief:
            return _lead(config, out, overwrite, on_step, export)
        work(devices, lambda: _run_of_chief(RunFolder(out), overwrite))
        return None


def _run_of_chief(run: RunFolder, overwrite: bool) -> tuple["Plan", "Records"]:
    from mtl.data.records.store import Records
    from mtl.planning.plan import make_plan

    run = run.successor if overwrite and run.successor.is_run() else run
    if not run.is_run():
        raise InputError(
            f"{run.path} is not the chief's run folder. Put {option('out')} on shared storage."
        )
    records = Records(run.records)
    return make_plan(load_config([run.config]), records, run.state().inherited), records


def _lead(
    config: Config, out: Path, overwrite: bool, on_step: OnStep | None, export: bool
) -> RunFolder:
    config = with_warm_start(with_unlabeled_target(config), out)
    plain = by_content(config)
    run = RunFolder(out)
    with run.claimed():
        if overwrite and (run.is_damaged() or run.has_training()):
            _train(config, plain, _successor(run, plain), on_step, export)
            run.adopt_successor()
        else:
            _train(config, plain, run, on_step, export)
    return run


def _successor(run: RunFolder, plain: Plain) -> RunFolder:
    """Return the folder in which the run's replacement trains. One that was cut short goes on."""
    successor = run.successor
    if not successor.has_training() or changed_keys(plain, successor.state()):
        shutil.rmtree(successor.path, ignore_errors=True)
        successor.path.mkdir()
        if reusable(run.records, inputs_of(plain)):
            successor.begin()
            shutil.copytree(run.records, successor.records, copy_function=_link)
    return successor


def _link(source: str, target: str) -> None:
    """Records are never changed in place, so a hard link is as good as a copy."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)


def _train(
    config: Config, plain: Plain, run: RunFolder, on_step: OnStep | None, export: bool
) -> None:
    state = run.state() if run.has_training() else None
    published = True
    if state is not None:
        refuse_changes(run, plain)
        config = as_begun(config, state)
        if export:
            published = all(
                path.exists() for path in [run.report, *map(run.export, state.exported)]
            )
        if state.finished and published and not changed_keys(plain, state):
            message = "%s is finished. Raise a limit to train on, or use %s."
            log.info(message, run.path, option("overwrite"))
            return

    from mtl.data.records.store import Records
    from mtl.pipeline.trial import plan_for, run_trial
    from mtl.planning.encoders import encode_texts
    from mtl.training.distributed.devices import find_devices

    began = time.monotonic()
    devices = find_devices(config.train)
    ensure_records(config, plain, run, on_step)
    records = Records(run.records)
    plan = plan_for(run, config, records)
    if state is not None:
        pinned = pinned_form(plain, plan.config)
        if raises_a_limit(pinned, state.pinned):
            _reopen(run, pinned)
        elif state.finished:
            log.info("%s is finished, and no limit was raised.", run.path)
            if not published:
                _publish(plan, records, run, None)
            return
    with run.logging():
        seconds = {"prepare": round(time.monotonic() - began, 1)}
        if records.manifest.backbone:
            began = time.monotonic()
            encode_texts(plan.config, records, on_step)
            seconds["encode"] = round(time.monotonic() - began, 1)
        predictions = run_trial(plain, plan, records, run, devices, on_step)
        began = time.monotonic()
        if export:
            _publish(plan, records, run, predictions)
        with run.updating() as state:
            state.finished = True
            state.seconds = seconds | state.seconds
            state.seconds["export"] = round(time.monotonic() - began, 1)


def _reopen(run: RunFolder, pinned: Plain) -> None:
    """Go back to the end of the first phase, to train on under higher limits."""
    from mtl.training.checkpoints import checkpoint_files, rewind_to_first_phase

    if not checkpoint_files(run.checkpoints):
        raise InputError(f"{run.path} has no checkpoint to go on from. Use {option('overwrite')}.")
    if raises_a_limit(run.state().pinned, pinned):
        raise InputError(
            f"{run.path} was trained to higher limits than some of these. Keep those as in its "
            f"config.yaml, or use {option('overwrite')}."
        )
    with run.updating() as state:
        state.finished = False
    rewind_to_first_phase(run.checkpoints)


def _publish(plan: "Plan", records: "Records", run: RunFolder, found: "Predictions | None") -> None:
    """Write the exports, the verdict and the report. `found` is the trial's, if it just ran."""
    from mtl.analysis.learning_curve import learning_curves
    from mtl.analysis.verdict import judge, judge_tasks
    from mtl.model.held_out import HeldOut
    from mtl.report.data import report_data
    from mtl.report.pages import write_run_page
    from mtl.workflows.audit import short_audit
    from mtl.workflows.export import export_tasks
    from mtl.workflows.parts import table_of_parts

    export_tasks(run, records)
    try:
        found = found or {task: HeldOut.of(run, records, task) for task in plan.tasks}
        metrics = Metrics.read(run.metrics)
        if plan.judged is None:
            metrics.verdict = judge_tasks(plan, records, found, metrics)
        else:
            if records.manifest.backbone and plan.phases and metrics.tasks.get(str(plan.main)):
                task = plan.tasks[str(plan.main)]
                metric = task.counted(plan.config.train.metric)
                metrics.parts = table_of_parts(run, records, task, metric)
            metrics.curves = learning_curves(plan, records, plan.tasks[plan.judged]) or None
            label_maps = run.state().label_maps
            metrics.verdict = judge(plan, records, found[plan.judged], metrics, label_maps)
        metrics.write(run.metrics)
        data = report_data(plan, records, run, found)
        write_run_page(data | {"audit": short_audit(run, records, plan.main)}, run.report)
    except Exception as error:  # whatever it is, the models must stay usable
        log.warning("The report could not be written (%.200r). The models are whole.", error)
