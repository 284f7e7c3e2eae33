"""One trial: from a config and records to each task's kept model and its scores."""

import logging
import platform
import time
from functools import partial
from importlib import metadata

from mtl.analysis.verdict import sharing_lead
from mtl.config.schema import Config
from mtl.console import OnStep
from mtl.core.objectives.objective import Scores
from mtl.core.parameters import size_of
from mtl.data.records.manifest import BACKBONE
from mtl.data.records.store import Records
from mtl.errors import some
from mtl.export.graph import check_size
from mtl.model.held_out import HeldOut
from mtl.model.kept import KeptModel
from mtl.planning.defaults import is_uneven
from mtl.planning.phases import JOINT
from mtl.planning.plan import Plan, resolve
from mtl.planning.pools import Listed, as_listed
from mtl.report.probe import probe
from mtl.runs.changes import as_begun, pinned_form
from mtl.runs.folder import BEFORE_REFIT, RunFolder
from mtl.runs.state import Inheritance, Metrics, Plain
from mtl.selection.refit import refit_network
from mtl.selection.selector import Selector
from mtl.training import loop
from mtl.training.checkpoints import read_weights
from mtl.training.distributed.devices import Devices
from mtl.training.progress import Evaluation
from mtl.version import VERSION
from mtl.warm_start.earlier_run import EarlierRun
from mtl.warm_start.weights import WarmStart

log = logging.getLogger(__name__)
Predictions = dict[str, HeldOut]  # by task
SHARES_ROWS = 20_000
_LIBRARIES = ("tensorflow", "numpy", "numba", "gensim", "scikit-learn", "scipy")


def resolve_for(run: RunFolder, config: Config, records: Records) -> Plan:
    """For a run that has begun, what was decided then stays."""
    if run.has_training():
        return resolve(as_begun(config, run.state()), records, run.state().inherited)
    inherited = EarlierRun(config.start_from).inheritance() if config.start_from else Inheritance()
    return resolve(config, records, inherited)


def run_trial(
    requested: Plain,
    resolved: Plan,
    records: Records,
    run: RunFolder,
    devices: Devices,
    on_step: OnStep | None,
) -> Predictions:
    """Train in the folder `run`, or go on there. It leaves the kept models and metrics.json."""
    config, began = resolved.config, time.monotonic()
    for network in (n for phase in resolved.phases for n in phase.networks.values()):
        table = len(records.vocabulary) * (network.shape.backbone.dim + 4)
        if network.shape.transformer:
            table = (records.folder / BACKBONE).stat().st_size // 4
        check_size(network.task.name, 4 * (table + size_of(network.shape.layout())) + 30_000_000)
    _announce(resolved, records, devices)
    earlier = EarlierRun(config.start_from) if config.start_from else None
    start = WarmStart(earlier, resolved, records) if earlier else None
    frozen = earlier if config.train.freeze_shared else None
    with run.updating() as state:
        state.requested, state.pinned = requested, pinned_form(requested, config)
        state.finished, state.label_maps = False, resolved.label_maps or state.label_maps
        state.records_version = records.manifest.format_version
        state.carried = frozen.tasks if frozen else []
        state.tasks, state.inherited = [*resolved.tasks, *state.carried], resolved.inherited
        state.exported = [config.target] if config.target is not None else list(resolved.tasks)
        state.exported += frozen.state.exported if frozen else []
        state.versions, state.start = _versions(), start.describe() if start else None
    run.write_config(config)
    log.debug("Versions: %s", state.versions)
    if state.start:
        log.info("Loaded from %s: %s.", config.start_from, "; ".join(state.start["loaded"]))
        log.info("New: %s.", "; ".join(state.start["new"]) or "nothing")

    weights, ngrams = (start.weights, start.ngrams) if start else (None, None)
    progress = loop.train(resolved, records, run, devices, weights, on_step)
    trained = time.monotonic()
    refit = partial(refit_network, resolved, records, devices, progress)
    selector = Selector(resolved, records, run.checkpoints, ngrams, refit)
    predictions = _keep(selector, progress.evaluations, run, frozen)
    with run.updating() as state:
        seconds = {"train": trained - began, "keep": time.monotonic() - trained}
        state.stops, state.seconds = progress.stops, {k: round(s, 1) for k, s in seconds.items()}
    return predictions


def _keep(
    selector: Selector, evaluations: list[Evaluation], run: RunFolder, frozen: EarlierRun | None
) -> Predictions:
    config, records = selector.config, selector.records
    results, predictions, written = Metrics(optimistic=["dev"]), {}, set()
    for metric in run.state().metrics:
        for kept, before_refit, chosen, rivals in selector.select(
            evaluations, metric, records.tasks
        ):
            written |= {path := run.kept(kept.task, metric), kept.save(path)}
            held_out = HeldOut(kept.task, {"dev": chosen.prob}, chosen.objective)
            if before_refit is not None:
                written |= {path := path.with_suffix(BEFORE_REFIT), before_refit.save(path)}
                written.add(held_out.store(run, records, metric))
            if metric == config.train.metric:
                held_out.prob.update(kept.predict_splits(records, ["test"]))
                predictions[kept.task] = held_out
                results.tasks[kept.task] = held_out.scores(records)
                if records.tasks[kept.task].labels_from:
                    results.shares = (results.shares or {}) | {kept.task: _shares(kept, records)}
                elif len(rivals) > 1:
                    results.sharing = {kept.task: sharing_lead(rivals[0], rivals[1], metric)}
    if frozen:
        written |= frozen.copy_models(run)
        results.tasks |= Metrics.read(frozen.folder.metrics).tasks
    for stale in set((run.path / "kept").glob("*.npz")) - written:
        stale.unlink()

    teacher = {t: info.teacher_scores for t, info in records.tasks.items() if info.teacher_scores}
    results.teacher = teacher or None
    if config.train.probe and (joint := [e for e in evaluations if e.phase == JOINT]):
        phase = next(phase for phase in selector.resolved.phases if phase.name == JOINT)
        last = read_weights(run.checkpoints, joint[-1])
        results.probe = probe(phase, config.target, last, records)
    if results.probe:
        shares = ", ".join(f"{name} {value:.1%}" for name, value in results.probe.items())
        log.debug("A fresh probe names the task from the features: %s.", shares)
    results.write(run.metrics)
    return predictions


def _shares(kept: KeptModel, records: Records) -> Scores:
    """How often the model gives each label to the task's unlabeled rows."""
    rows, objective = (
        records.rows(kept.task, "unlabeled", SHARES_ROWS, kept.spelled),
        kept.shape.objective,
    )
    given = objective.decide(objective.link(kept.logits(rows, kept.token_vectors(stored=True))))
    shares = objective.as_probabilities(given, len(kept.labels)).mean(0, dtype=float)
    return dict(zip(kept.labels, shares.tolist(), strict=True))


def _announce(resolved: Plan, records: Records, devices: Devices) -> None:
    """Say what is about to be trained, and which settings will have no effect."""
    model, train, tasks = resolved.config.model, resolved.config.train, resolved.tasks
    for warning in records.manifest.warnings:
        log.debug("Warning about the data: %s", warning)
    log.info("Training on %s, with sharing: %s.", devices.name, model.sharing)
    if (train.finetune or train.guard) and model.sharing == "none":
        log.warning("train.finetune and train.guard do nothing without sharing.")
    if train.schedule != "sampled" and any(task.settings.weight != 1 for task in tasks.values()):
        log.warning("A task's weight does nothing under the schedule %s.", train.schedule)
    for name, task in tasks.items():
        if task.settings.class_weights == "square_root" and is_uneven(task.stored.label_counts):
            share = max(task.stored.label_counts) / task.stored.rows("train")
            message = "%s has uneven classes (%.0f%% in one): rare ones weigh more, and %s decides."
            log.info(message, name, 100 * share, train.metric)
    for pool in resolved.pools:
        _announce_pool(as_listed(pool, tasks))
    labelled = [task for task in tasks.values() if not task.stored.labels_from]
    if not resolved.pools and model.sharing != "none" and len(labelled) > 1:
        log.info(
            "No labels are pooled. If some mean the same, name them alike with `label_map`, and "
            "let model.pools be `auto`."
        )


def _announce_pool(pool: Listed) -> None:
    classes = [
        {task: label for task, label in zip(pool, labels, strict=True) if label is not None}
        for labels in zip(*pool.values(), strict=True)
    ]
    if all(len(set(same.values())) == 1 for same in classes):
        names = some((next(iter(same.values())) for same in classes), 10)
        log.info("Pooled, since the labels %s mean the same: %s.", names, ", ".join(pool))
    else:
        matched = (" = ".join(f"{t} {x!r}" for t, x in same.items()) for same in classes[:10])
        log.info("Pooled, with these labels matched: %s.", "; ".join(matched))


def _versions() -> dict[str, str]:
    found = {"mtl": VERSION, "python": platform.python_version()}
    for name in _LIBRARIES:
        try:
            found[name] = metadata.version(name)
        except metadata.PackageNotFoundError:  # installed under another name, as tensorflow-cpu
            found[name] = __import__(name).__version__
    return found
