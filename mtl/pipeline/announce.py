"""What the log says before training: the devices, the pools, and settings without effect."""

import logging

from mtl.errors import some
from mtl.planning.plan import Plan
from mtl.planning.pools import Listed, as_listed

log = logging.getLogger(__name__)


def announce(plan: Plan, devices: str) -> None:
    """Say what is about to be trained, on the devices of this name."""
    model, train, tasks = plan.config.model, plan.config.train, plan.tasks.values()
    log.info("Training on %s, with sharing: %s.", devices, model.sharing)
    if (train.finetune or train.guard) and model.sharing == "none":
        log.warning("train.finetune and train.guard do nothing without sharing.")
    if train.schedule != "sampled" and any(task.settings.weight != 1 for task in tasks):
        log.warning("A task's weight does nothing under the schedule %s.", train.schedule)
    for name, output in plan.outputs.items():
        counts, metric = output.stored.label_counts, output.judged_by(train.metric)
        wanted = output.objective.wants_weights(counts, output.judged_by("macro_f1"))
        if output.settings.class_weights == "square_root" and wanted:
            share = max(counts) / output.stored.rows("train")
            message = "%s has uneven classes (%.0f%% in one): rare ones weigh more, and %s decides."
            log.info(message, name, 100 * share, metric)
    for pool in plan.pools:
        _announce_pool(as_listed(pool, plan.outputs))
    labelled = [task for task in tasks if not task.stored.labels_from]
    if not plan.pools and model.sharing != "none" and len(labelled) > 1:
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
