"""Saying what is about to be trained, and which settings will have no effect."""

import logging

from mtl.runs.folder import RunFolder
from mtl.training.loop import Trainer
from mtl.training.plan import JOINT, Plan

log = logging.getLogger(__name__)


def announce(trainer: Trainer, run: RunFolder) -> None:
    plan = trainer.plan
    train = plan.config.train
    log.info("Training on %s, with sharing: %s.", trainer.team.name, plan.config.model.sharing)
    if (train.finetune or train.guard) and plan.phases[0].name != JOINT:
        log.warning("train.finetune and train.guard do nothing without sharing.")
    if train.schedule != "sampled" and any(t.weight != 1 for t in plan.config.tasks.values()):
        log.warning("A task's weight does nothing under the schedule %s.", train.schedule)
    _pools(plan)
    if trainer.heritage is not None:
        start = trainer.heritage.describe()
        run.update(start=start)
        log.info("Loaded from %s: %s.", plan.config.start_from, "; ".join(start["loaded"]))
        log.info("New: %s.", "; ".join(start["new"]) or "nothing")


def _pools(plan: Plan) -> None:
    for pool in plan.pools:
        if len(set(map(tuple, pool.values()))) == 1:
            log.info("Pooled, since their labels mean the same: %s.", ", ".join(pool))
        else:
            matched = [
                " = ".join(f"{t} {x!r}" for t, x in zip(pool, row, strict=True))
                for row in zip(*pool.values(), strict=True)
            ]
            log.info("Pooled, with these labels matched: %s.", "; ".join(matched[:10]))
    if not plan.pools and plan.config.model.sharing != "none" and len(plan.tasks) > 1:
        log.info("No labels are pooled. If some tasks' labels mean the same, set model.pools.")
