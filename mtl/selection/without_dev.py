"""The model of a task that has too few labelled rows to hold any out, or none at all.

No network trains, since nothing could stop it or weigh it. On a backbone, each output is one
linear model on sentence vectors. Under a teacher, it is one on n-grams.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mtl.core.objectives.objective import Objective
from mtl.data.folds import Folds
from mtl.data.records.store import Records
from mtl.encoders.encoder import Encoder
from mtl.errors import InputError
from mtl.linear.mixing import MARGIN_WEIGHT, fit_blend
from mtl.linear.models import fit_taught
from mtl.linear.names import Names, units
from mtl.linear.sample import training_sample
from mtl.model.kept import KeptModel
from mtl.model.output import Mix, Output
from mtl.network.architecture import Trunk
from mtl.ngrams.matrices import fit_table, matrix_of
from mtl.parts.ngrams import MOST_SPELLED_TOKENS, NgramPart
from mtl.parts.part import Part
from mtl.parts.sentence import SentencePart, SentenceVectors
from mtl.planning.encoders import frozen_transformer
from mtl.planning.names import gains_from_pool, names_of
from mtl.planning.plan import Plan
from mtl.planning.tasks import TrainingOutput, TrainingTask
from mtl.runtime.meta import Origin
from mtl.version import VERSION

NAMES, TEACHER = "names", "teacher"  # as the `phase` of such a model's origin
SCALED_ON = 5  # under a teacher, one row in so many sets how sure the model is


class Unjudged(NamedTuple):
    """Such a model. `similarities` has for each output [typical rows, labels], if it read names."""

    model: KeptModel
    similarities: list[np.ndarray]


def fit_without_dev(plan: Plan, records: Records) -> Unjudged:
    """Return the model of the plan's only task."""
    (task,) = plan.tasks.values()
    if records.manifest.backbone is None:
        outputs = _from_teacher(task, records)
        return Unjudged(_kept(plan, records, None, outputs), [])
    encoder, feeder = frozen_transformer(records)
    encoder = encoder.with_weights(records.backbone_weights())
    vectors = SentenceVectors(Trunk(task.input, encoder, None), feeder, records)
    stored = task.stored
    pool = vectors.pool(task.name) if stored.typical_split == "unlabeled" else None
    if stored.rows("train"):
        rows = records.rows(task.name, "train")
    else:
        rows = records.rows(task.name, "unlabeled", 1)[:0]
    features = vectors.of(rows) if len(rows) else np.zeros((0, encoder.sentence_dim), np.float32)
    typical = features if pool is None else pool.vectors
    outputs, similarities = [], []
    for output in task.outputs:
        of_names = vectors.of_names(names_of(output, wanted=True))
        rounds = int(plan.config.train.self_training) if gains_from_pool(output.stored) else 0
        targets = rows.of_output(output.number).labels
        known = output.objective.is_known(targets)
        model = Names(output, of_names, pool, rounds).with_rows(features[known], targets[known])
        part = SentencePart(weights={"kernel": model.kernel, "bias": model.bias})
        outputs.append(_output(output, output.objective.untuned(output.classes), part, 1, None))
        centre = typical.mean(0)
        similarities.append(units(typical - centre) @ units(of_names - centre).T)
    return Unjudged(_kept(plan, records, encoder, outputs), similarities)


def _from_teacher(task: TrainingTask, records: Records) -> list[Output]:
    (rows,) = training_sample(records, [task.name], split="unlabeled")
    if not task.input.pair and rows.lengths.sum() <= MOST_SPELLED_TOKENS:
        rows = records.rows(task.name, "unlabeled", len(rows), spelled=True)
    classes = max(output.classes for output in task.outputs)
    public = records.with_public(rows, task.name, "unlabeled")
    table = fit_table(task.input, public, records.vocabulary.stems, classes)
    matrix = matrix_of(table, rows)
    outputs = []
    for output in task.outputs:
        objective, prob = output.objective, rows.of_output(output.number).teacher
        if prob is None or prob.any(1).sum() < 2 * SCALED_ON:
            raise InputError(
                f"The teacher has answered too few rows of {output.name!r} to learn from. Give "
                "more unlabeled rows, and a teacher that has all the task's outputs."
            )
        taught = prob.any(1)
        targets, margins = objective.decide(prob), objective.taught_margins(prob)
        held = taught & (Folds.of_strata(rows, objective.strata(targets), SCALED_ON).fold == 0)
        first, model = (
            fit_taught(matrix[at], margins[at], rows.weights[at]) for at in (taught & ~held, taught)
        )
        logits = {NgramPart.kind: first.margins(matrix[held])[:, :, None]}
        prior = {NgramPart.kind: np.array([MARGIN_WEIGHT])}
        blend = fit_blend(
            objective, logits, targets[held], rows.weights[held], prior, with_bias=True
        )
        objective = objective.tuned(objective.link(blend.apply(logits)), targets[held])
        (share,) = blend.weights[NgramPart.kind]
        outputs.append(_output(output, objective, NgramPart.of(table, model), share, blend.bias))
    return outputs


def _output(
    output: TrainingOutput, objective: Objective, part: Part, share: float, bias: np.ndarray | None
) -> Output:
    return Output(
        name=output.stored.name,
        columns=None if output.stored.table is None else output.stored.columns,
        labels=output.labels,
        objective=objective,
        parts=(part,),
        mix=Mix.of({part.kind: share}, np.zeros(output.classes) if bias is None else bias),
    )


def _kept(
    plan: Plan, records: Records, encoder: Encoder | None, outputs: list[Output]
) -> KeptModel:
    (task,) = plan.tasks.values()
    metric = plan.config.train.metric
    judged = zip(outputs, task.outputs, strict=True)
    return KeptModel(
        task=task.name,
        input=task.input,
        columns=task.stored.columns,
        origin=Origin(
            mtl=VERSION,
            seed=plan.config.seed,
            tasks=[task.name],
            phase=TEACHER if encoder is None else NAMES,
            step=0,
            averaged=[],
            metric=metric,
        ),
        tokenizer=records.tokenizer,
        vocabulary=records.vocabulary,
        encoder=encoder,
        cnns=None,
        outputs=tuple(replace(x, metric=spec.judged_by(metric)) for x, spec in judged),
        is_table=task.is_table,
        fields=task.stored.fields,
    )
