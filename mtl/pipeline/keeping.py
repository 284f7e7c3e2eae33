"""Writing the models that selection chooses into a run's folder, with their scores."""

import logging
from pathlib import Path

from mtl.analysis.verdict import sharing_lead
from mtl.core.scores import Scores
from mtl.data.records.store import Records
from mtl.model.held_out import HeldOut
from mtl.model.kept import KeptModel
from mtl.planning.phases import JOINT
from mtl.planning.plan import Plan
from mtl.report.probe import probe
from mtl.runs.folder import BEFORE_REFIT, RunFolder
from mtl.runs.state import Metrics
from mtl.selection.familiarity import with_familiarity
from mtl.selection.selector import Selected, Selector
from mtl.training.checkpoints import read_weights
from mtl.training.progress import Evaluation
from mtl.warm_start.earlier_run import EarlierRun

log = logging.getLogger(__name__)
Predictions = dict[str, HeldOut]  # by task
SHARES_ROWS = 20_000


def keep_models(
    plan: Plan,
    records: Records,
    selector: Selector,
    evaluations: list[Evaluation],
    run: RunFolder,
    carried: EarlierRun | None,
) -> Predictions:
    """Write kept/ and metrics.json, and return the held-out answers of the models to export.

    The models of the run `carried` are copied in beside them.
    """
    results = Metrics(optimistic=["dev"])
    predictions = {}
    written: set[Path] = set()
    for metric in run.state().metrics:
        for selected in selector.select(evaluations, metric, list(plan.tasks)):
            chosen = selected.chosen
            kept = with_familiarity(selected.model, records, chosen.answers)
            selected = selected._replace(model=kept)
            objectives = [output.objective for output in kept.asked]
            held_out = HeldOut(kept.task, {"dev": chosen.answers}, objectives)
            written |= _save(selected, held_out, records, run, metric)
            if metric == plan.config.train.metric:
                held_out.answers.update(kept.predict_splits(records, ["test"]))
                predictions[kept.task] = held_out
                _add_scores(results, selected, held_out, records, metric)
    if carried is not None:
        written |= carried.copy_models(run)
        results.tasks |= Metrics.read(carried.folder.metrics).tasks
    for stale in set((run.path / "kept").glob("*.npz")) - written:
        stale.unlink()
    teacher = {name: x.teacher_scores for name, x in records.outputs.items() if x.teacher_scores}
    results.teacher = teacher or None
    if plan.config.train.probe:
        results.probe = _probe(plan, records, evaluations, run)
    results.write(run.metrics)
    return predictions


def _save(
    selected: Selected, held_out: HeldOut, records: Records, run: RunFolder, metric: str
) -> set[Path]:
    """Write one task's model by one metric, and return all its files."""
    path = run.kept(selected.model.task, metric)
    files = {path, selected.model.save(path)}
    if selected.before_refit is not None:
        before = path.with_suffix(BEFORE_REFIT)
        files |= {before, selected.before_refit.save(before), held_out.store(run, records, metric)}
    return files


def _add_scores(
    results: Metrics, selected: Selected, held_out: HeldOut, records: Records, metric: str
) -> None:
    task = held_out.task
    results.tasks[task] = held_out.scores(records)
    if records.tasks[task].labels_from:
        results.shares = (results.shares or {}) | {task: _shares(selected.model, records)}
    elif len(selected.rivals) > 1:
        shared, alone = selected.rivals
        results.sharing = {task: sharing_lead(shared, alone, metric)}


def _shares(kept: KeptModel, records: Records) -> Scores:
    """Return how often the model gives each label to the task's unlabeled rows."""
    labels, objective = kept.output.labels, kept.output.objective
    if not labels:
        return {}
    (answer,) = kept.answers(kept.rows(records, "unlabeled", SHARES_ROWS), kept.feeder(stored=True))
    shares = objective.as_probabilities(answer.decided, len(labels)).mean(0, dtype=float)
    return dict(zip(labels, shares.tolist(), strict=True))


def _probe(
    plan: Plan, records: Records, evaluations: list[Evaluation], run: RunFolder
) -> Scores | None:
    joint = [evaluation for evaluation in evaluations if evaluation.phase == JOINT]
    if not joint:
        return None
    last = read_weights(run.checkpoints, joint[-1])
    found = probe(plan.phase(JOINT), plan.config.target, last, records)
    if found:
        shares = ", ".join(f"{name} {value:.1%}" for name, value in found.items())
        log.debug("A fresh probe names the task from the features: %s.", shares)
    return found
