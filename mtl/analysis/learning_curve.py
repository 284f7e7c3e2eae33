"""Whether more labelled rows would help: a quick model's held-out score on fewer and fewer of them.

That model is one linear part on the output's own rows. The whole model usually scores higher.
"""

from typing import Any

import numpy as np

from mtl.analysis.significance import Contest, Lead, in_points, paired_interval
from mtl.data.folds import Folds
from mtl.data.records.store import Records
from mtl.linear.models import Learner, fit_logistic, fit_svm, fit_targets, with_even_classes
from mtl.network.architecture import Trunk
from mtl.ngrams.matrices import fit_table, matrix_of
from mtl.parts.sentence import SentenceVectors
from mtl.planning.encoders import frozen_transformer
from mtl.planning.plan import Plan
from mtl.planning.tasks import TrainingOutput, TrainingTask
from mtl.runs.state import Curve
from mtl.text.rows import Rows

SHARES = (1 / 8, 1 / 4, 1 / 2, 1)
FOLDS = 4
FEWEST_ROWS, MOST_TOKENS = 40, 500_000
MOST_FOLDED_ROWS = 2_000  # of more, only the dev rows are scored
FLAT = 0.02  # a curve is flat if doubling the rows has surely brought less


def learning_curves(plan: Plan, records: Records, task: TrainingTask) -> dict[str, Curve]:
    """Return the curve of each of the task's outputs, unless it has too few rows or too many.

    There is none either if the quick model gives all rows one answer, which would look flat.
    """
    stored = task.stored
    if stored.labels_from or not stored.holds_out or records.tokens(task.name) > MOST_TOKENS:
        return {}
    rows = Rows.joined([records.rows(task.name, split) for split in ("train", "dev")])
    matrix, learner = _features(plan, records, task, rows)
    curves = {}
    for output in task.asked:
        own = rows.of_output(output.number)
        known = np.flatnonzero(output.objective.is_known(own.labels))
        if len(known) >= FEWEST_ROWS:
            is_dev = known >= stored.rows("train")
            metric = output.counted(plan.config.train.metric)
            curve = _curve(output, own[known], is_dev, matrix[known], learner, metric)
            if curve is not None:
                curves[output.name] = curve
    return curves


def _features(plan: Plan, records: Records, task: TrainingTask, rows: Rows) -> tuple[Any, Learner]:
    if records.manifest.backbone is None:
        table = fit_table(task.input, rows, records.vocabulary.stems, 2)
        return matrix_of(table, rows), fit_svm
    encoder, feeder = frozen_transformer(records)
    return SentenceVectors(Trunk(task.input, encoder, None), feeder, records).of(rows), fit_logistic


def _curve(
    output: TrainingOutput,
    rows: Rows,
    is_dev: np.ndarray,
    matrix: Any,
    learner: Learner,
    metric: str,
) -> Curve | None:
    objective = output.objective
    if metric != "accuracy":  # then rare classes count too, and few rows would overlook them
        learner = with_even_classes(learner)
    strata, weights = objective.strata(rows.labels), output.row_weights(rows)
    scored = is_dev if len(rows) > MOST_FOLDED_ROWS and is_dev.any() else np.ones(len(rows), bool)
    sizes: list[int] = []

    def answer(usable: np.ndarray, asked: np.ndarray) -> np.ndarray:
        """Return [rows, classes, shares]."""
        margins = np.zeros((asked.sum(), output.classes, len(SHARES)), np.float32)
        order = _evenly(strata, np.flatnonzero(usable))
        sizes.append(len(order))
        for number, share in enumerate(SHARES):
            at = order[: round(share * len(order))]
            if len(at):
                model = fit_targets(learner, output, matrix[at], rows.labels[at], weights[at])
                margins[:, :, number] = model.margins(matrix[asked])
        return margins

    if scored.all():
        margins = Folds.of_strata(rows, strata, FOLDS).answer(answer)
    else:
        margins = answer(~np.isin(rows.copies, rows.copies[scored]), scored)
    truth = rows.labels[scored]
    decided = []
    for logits in np.moveaxis(margins, 2, 0):
        tuned = objective.tuned(objective.link(logits), truth)
        decided.append(tuned.decide(tuned.link(logits)))
    if (decided[-1] == decided[-1][0]).all():
        return None
    contest = Contest(objective, truth, rows.groups[scored], decided[-1][None], decided[-2][None])
    return Curve(
        metric=metric,
        rows=[round(share * float(np.mean(sizes))) for share in SHARES],
        scores=[objective.quick_score(own, truth, metric) for own in decided],
        gain=list(paired_interval([contest], metric)),
    )


def _evenly(strata: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Order the rows so that each stratum has its share of any first few."""
    random = np.random.default_rng(len(rows))
    place = np.zeros(len(rows))
    for stratum in np.unique(strata[rows]):
        inside = np.flatnonzero(strata[rows] == stratum)
        place[inside] = (random.permutation(len(inside)) + random.random()) / len(inside)
    return rows[np.argsort(place, kind="stable")]


def on_the_curve(curve: Curve) -> str:
    """Say whether the score is still rising with the number of rows."""
    gain = Lead(*curve.gain)
    half, whole = curve.rows[-2:]
    found = f"from {half:,} rows to {whole:,}, a quick model's score moves by {in_points(gain)}"
    if gain.low > 0:
        return f"The learning curve is still rising, so more labelled rows should help: {found}."
    if gain.high < FLAT:
        return f"The learning curve is flat, so more rows of this kind will bring little: {found}."
    return f"The rows are too few to tell whether the learning curve is still rising: {found}."
