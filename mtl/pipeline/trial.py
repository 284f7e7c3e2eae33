"""One trial: from a plan and records to each task's kept model and its scores."""

import logging
import platform
import time
from functools import partial
from importlib import metadata

from mtl.config.schema import Config
from mtl.console import OnStep
from mtl.core.parameters import size_of
from mtl.data.records.manifest import BACKBONE
from mtl.data.records.store import Records
from mtl.export.model_ops import check_size
from mtl.pipeline.announce import announce
from mtl.pipeline.keeping import Predictions, keep_models
from mtl.pipeline.without_dev import keep_without_dev
from mtl.planning.plan import Plan, make_plan
from mtl.runs.changes import pinned_form
from mtl.runs.folder import RunFolder
from mtl.runs.state import Inheritance, Plain
from mtl.selection.refit import refit_network
from mtl.selection.selector import Selector
from mtl.training import loop
from mtl.training.distributed.devices import Devices
from mtl.version import VERSION
from mtl.warm_start.earlier_run import EarlierRun
from mtl.warm_start.weights import WarmStart

log = logging.getLogger(__name__)
_LIBRARIES = ("tensorflow", "numpy", "numba", "gensim", "scikit-learn", "scipy")
_NGRAM_BYTES = 30_000_000  # room for what is not known before training


def plan_for(run: RunFolder, config: Config, records: Records) -> Plan:
    """Return the run's plan. If it has begun, `config` must be as `as_begun` gives it."""
    inherited = Inheritance()
    if run.has_training():
        inherited = run.state().inherited
    elif config.start_from:
        inherited = EarlierRun(config.start_from).inheritance()
    return make_plan(config, records, inherited)


def run_trial(
    requested: Plain,
    plan: Plan,
    records: Records,
    run: RunFolder,
    devices: Devices,
    on_step: OnStep | None,
) -> Predictions:
    """Train in the folder `run`, or go on there, and return each task's held-out answers.

    It leaves the kept models and metrics.json. `requested` is the user's config `by_content`.
    """
    began = time.monotonic()
    _check_sizes(plan, records)
    for warning in records.manifest.warnings:
        log.debug("Warning about the data: %s", warning)
    if not plan.phases:
        _record_beginning(requested, plan, records, run, None, None)
        return keep_without_dev(plan, records, run)
    announce(plan, devices.name)
    start = carried = None
    if plan.config.start_from:
        earlier = EarlierRun(plan.config.start_from)
        start = WarmStart(earlier, plan, records)
        carried = earlier if plan.config.train.freeze_shared else None
    _record_beginning(requested, plan, records, run, start, carried)

    progress = loop.train(plan, records, run, devices, start.weights if start else None, on_step)
    trained = time.monotonic()
    refit = partial(refit_network, plan, records, devices, progress)
    selector = Selector(plan, records, run.checkpoints, refit, start.ngrams if start else None)
    predictions = keep_models(plan, records, selector, progress.evaluations, run, carried)
    with run.updating() as state:
        state.stops = progress.stops
        seconds = {"train": trained - began, "keep": time.monotonic() - trained}
        state.seconds = {stage: round(value, 1) for stage, value in seconds.items()}
    return predictions


def _check_sizes(plan: Plan, records: Records) -> None:
    """Refuse a model that could not be exported, before it is trained."""
    of_encoder = 4 * len(records.vocabulary) * (records.manifest.dim + 4)
    if records.manifest.backbone:
        of_encoder = (records.folder / BACKBONE).stat().st_size
    for phase in plan.phases:
        for task, network in phase.networks.items():
            check_size(task, of_encoder + 4 * size_of(network.shape.layout()) + _NGRAM_BYTES)


def _record_beginning(
    requested: Plain,
    plan: Plan,
    records: Records,
    run: RunFolder,
    start: WarmStart | None,
    carried: EarlierRun | None,
) -> None:
    """Write run.json and config.yaml. `carried` is the run whose models are copied into this."""
    config = plan.config
    with run.updating() as state:
        state.requested = requested
        state.pinned = pinned_form(requested, config)
        state.finished = False
        state.label_maps = plan.label_maps or state.label_maps
        state.records_version = records.manifest.format_version
        state.inherited = plan.inherited
        state.carried = carried.tasks if carried else []
        state.tasks = [*plan.tasks, *state.carried]
        state.exported = [config.target] if config.target is not None else list(plan.tasks)
        if carried:
            state.exported += carried.state.exported
        state.versions = _versions()
        state.start = start.describe() if start else None
    run.write_config(config)
    log.debug("Versions: %s", state.versions)
    if state.start:
        log.info("Loaded from %s: %s.", config.start_from, "; ".join(state.start["loaded"]))
        log.info("New: %s.", "; ".join(state.start["new"]) or "nothing")


def _versions() -> dict[str, str]:
    found = {"mtl": VERSION, "python": platform.python_version()}
    for name in _LIBRARIES:
        try:
            found[name] = metadata.version(name)
        except metadata.PackageNotFoundError:  # installed under another name, as tensorflow-cpu
            found[name] = __import__(name).__version__
    return found
