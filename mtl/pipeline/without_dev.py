"""The trial of a task without dev rows: one fit, where other tasks have a loop and a choice."""

import logging

from mtl.analysis.overview import overview
from mtl.data.records.store import Records
from mtl.model.held_out import HeldOut
from mtl.pipeline.keeping import Predictions
from mtl.planning.names import MOST_POOL_ROWS
from mtl.planning.plan import Plan
from mtl.runs.folder import RunFolder
from mtl.runs.state import Metrics
from mtl.selection.familiarity import with_familiarity
from mtl.selection.without_dev import fit_without_dev

log = logging.getLogger(__name__)


def keep_without_dev(plan: Plan, records: Records, run: RunFolder) -> Predictions:
    """Write kept/ and metrics.json, and return the model's answers for any test rows."""
    (task,) = plan.tasks.values()
    source = "the teacher's answers" if task.has_teacher else "its labels' names"
    log.info("%s: no rows can be held out, so it is learnt from %s.", task.name, source)
    kept, similarities = fit_without_dev(plan, records)
    kept = with_familiarity(kept, records, None)
    for metric in run.state().metrics:
        kept.save(run.kept(task.name, metric))
    objectives = [output.objective for output in kept.asked]
    held_out = HeldOut(task.name, kept.predict_splits(records, ["test"]), objectives)
    results = Metrics(tasks={task.name: held_out.scores(records)})
    if task.stored.typical_split == "unlabeled":
        texts = records.texts(task.name, "unlabeled", MOST_POOL_ROWS)
        rows = kept.rows(records, "unlabeled", MOST_POOL_ROWS)
        answers = kept.answers(rows, kept.feeder(stored=True))
        results.overview = {}
        for number, (output, answer) in enumerate(zip(kept.outputs, answers, strict=True)):
            to_names = similarities[number] if similarities else None
            results.overview[task.outputs[number].name] = overview(output, answer, texts, to_names)
    results.write(run.metrics)
    return {task.name: held_out}
