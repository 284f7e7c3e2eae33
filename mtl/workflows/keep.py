"""The stage after the loop: write each task's kept model, and metrics.json."""

import logging
from pathlib import Path
from typing import Any

from mtl.files import copy_file, read_arrays, read_json, write_json
from mtl.runs.earlier import EarlierRun
from mtl.runs.folder import RunFolder
from mtl.training.loop import Trainer
from mtl.training.plan import JOINT
from mtl.training.probe import probe
from mtl.training.selection import Selector
from mtl.training.validation import metrics_kept
from mtl.workflows.evaluate import score_splits

log = logging.getLogger(__name__)


def keep_and_score(trainer: Trainer, run: RunFolder) -> None:
    plan, evaluations = trainer.plan, trainer.progress.evaluations
    selector = Selector(plan, trainer.checkpoints, trainer.heritage)
    results: dict[str, Any] = {"tasks": {}, "optimistic": ["dev"]}
    written = set()
    for metric in metrics_kept(plan):
        for kept in selector.kept_models(evaluations, metric, list(plan.tasks)):
            written |= {run.kept(kept.task, metric), kept.save(run.kept(kept.task, metric))}
            if metric == plan.config.train.metric:
                results["tasks"][kept.task] = score_splits(kept, plan.records)
                if contest := selector.contests.get((kept.task, metric)):
                    results.setdefault("sharing", {})[kept.task] = contest
    if trainer.heritage is not None and plan.config.train.freeze_shared:
        earlier = trainer.heritage.earlier
        written |= _carry(earlier, run, metrics_kept(plan))
        results["tasks"] |= read_json(earlier.folder.metrics)["tasks"]
    for stale in set((run.path / "kept").glob("*.npz")) - written:
        stale.unlink()

    if teacher := {t: info.teacher_scores for t, info in plan.tasks.items() if info.teacher_scores}:
        results["teacher"] = teacher
    if plan.config.train.probe and plan.phases[0].name == JOINT:
        joint = [e for e in evaluations if e.phase == JOINT]
        if found := probe(plan, plan.phases[0], trainer.checkpoints.weights(joint[-1].file)):
            results["probe"] = found
            shares = ", ".join(f"{name} {value:.1%}" for name, value in found.items())
            log.info("A fresh probe names the task from the features: %s.", shares)
    write_json(run.metrics, results)


def _carry(earlier: EarlierRun, run: RunFolder, metrics: list[str]) -> set[Path]:
    """Copy the earlier tasks' kept models. The first metric's is the one that was exported."""
    copies: dict[Path, Path] = {}
    for task in earlier.tasks:
        for number, metric in enumerate(metrics):
            source = earlier.folder.kept(task, metric)
            source = source if number and source.exists() else earlier.kept(task)
            words, target = read_arrays(source, [])[1]["words"], run.kept(task, metric)
            copies |= {target: source, target.with_name(words): source.with_name(words)}
    for target, source in copies.items():
        copy_file(source, target)
    return set(copies)
