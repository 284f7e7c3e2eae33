"""Everything that a run's report tells, gathered from its folder as plain JSON values.

A comparison stores one, so the templates must do without any key that is added later.
"""

import json
from statistics import fmean
from typing import Any

import numpy as np

from mtl.evaluation import merit
from mtl.files import read_arrays, read_json
from mtl.model.kept import KeptModel
from mtl.runs.folder import RunFolder
from mtl.training.plan import JOINT, Phase, Plan
from mtl.training.probe import feature_maps
from mtl.training.progress import Evaluation
from mtl.training.stopping import out_of_patience, ranked, watched

MISTAKES, MOST_CHARACTERS, MOST_POINTS = 10, 400, 150
Entries = list[dict[str, Any]]


def story_of(plan: Plan, run: RunFolder) -> dict[str, Any]:
    metrics, config = read_json(run.metrics), plan.config
    entries = list(map(json.loads, run.history.read_bytes().splitlines()))
    phases, began = [], 0
    for phase in plan.phases:
        if own := [entry for entry in entries if entry["phase"] == phase.name]:
            phases.append(_phase(plan, phase, own, began))
            began = own[-1]["step"]
    joint = [entry for entry in entries if entry["phase"] == JOINT]
    return {
        "target": config.target,
        "metric": config.train.metric,
        "tasks": {task: _task(plan, run, task, metrics) for task in metrics["tasks"]},
        "phases": phases,
        "sharing": _sharing(plan, run, joint, metrics) if joint and len(plan.tasks) > 1 else None,
        "start": run.state().get("start"),
        "warnings": plan.records.manifest.warnings,
        "config": run.config.read_text(encoding="utf-8"),
    }


def _task(plan: Plan, run: RunFolder, task: str, metrics: dict[str, Any]) -> dict[str, Any]:
    found = {
        "scores": metrics["tasks"][task],
        "teacher": metrics.get("teacher", {}).get(task, {}),
        "contest": metrics.get("sharing", {}).get(task),
        "carried": task not in plan.tasks,
    }
    if found["carried"]:
        return found
    kept = KeptModel.load(run.kept(task, plan.config.train.metric))
    info = plan.tasks[task]
    return found | {
        "train_rows": info.rows("train"),
        "commonest": info.labels[int(np.argmax(info.label_counts))],
        "kept": {key: kept.origin[key] for key in ("phase", "step", "averaged")},
        "mistakes": _mistakes(plan, kept),
    }


def _mistakes(plan: Plan, kept: KeptModel) -> Entries:
    """From dev: whoever studies the test rows' mistakes will soon have tuned on them."""
    dev, texts = plan.records.rows(kept.task, "dev"), plan.records.texts(kept.task, "dev")
    prob, names = kept.probabilities(dev), [*kept.labels, None]
    wrong = np.flatnonzero(prob.argmax(1) != dev.labels)
    return [
        {
            "texts": list(map(_shortened, texts[row])),
            "label": names[dev.labels[row]],
            "predicted": names[prob[row].argmax()],
            "prob": float(prob[row].max()),
        }
        for row in wrong[np.argsort(-prob[wrong].max(1), kind="stable")][:MISTAKES]
    ]


def _shortened(text: str) -> str:
    half = MOST_CHARACTERS // 2
    return text if len(text) <= MOST_CHARACTERS else f"{text[:half]} … {text[-half:]}"


def _phase(plan: Plan, phase: Phase, entries: Entries, began: int) -> dict[str, Any]:
    metric, target = plan.config.train.metric, plan.config.target
    scored = [Evaluation(e["step"], phase.name, e["tasks"]) for e in entries if e["kind"] == "dev"]

    def curve(name: str) -> list[tuple[int, float]]:
        return [(e.step, merit({name: watched(e, name, target)}, name)) for e in scored]

    watching = target if target in phase.tasks else None
    return {
        "name": phase.name,
        "began": began,
        "best": ranked(scored, metric, target)[0].step,
        "stop": scored[-1].step,
        "reason": _reason(plan, phase, scored, began),
        "watching": watching or (phase.tasks[0] if len(phase.tasks) == 1 else None),
        "score": curve(metric),
        "scores": {t: [(e.step, e.scores[t][metric]) for e in scored] for t in phase.tasks},
        "dev_loss": curve("loss"),
        "train_loss": _training_curve(entries, "loss", watching),
    }


def _reason(plan: Plan, phase: Phase, scored: list[Evaluation], began: int) -> str:
    train = plan.config.train
    if scored[-1].step - began >= plan.epochs(phase) * phase.steps_per_epoch:
        return f"its {plan.epochs(phase)} epochs were done"
    merits = [watched(e, train.metric, plan.config.target) for e in scored]
    if out_of_patience(merits, train.patience):
        return f"overfitting, with no better dev {train.metric} in {train.patience} evaluations"
    limits = [f"train.{key}" for key in ("max_steps", "max_minutes") if getattr(train, key)]
    return f"{' or '.join(limits) or 'a limit'} was reached"


def _training_curve(entries: Entries, name: str, task: str | None) -> list[tuple[int, float]]:
    """The mean over the task's steps, or all tasks', in at most MOST_POINTS even stretches."""
    logged = [entry for entry in entries if entry["kind"] == "train"]
    steps = [entry["step"] for entry in logged]
    width = max((steps[-1] - steps[0]) / MOST_POINTS, *np.diff(steps).tolist(), 1)
    taken: dict[str, int] = {}
    stretches: dict[int, list[tuple[int, float, int]]] = {}
    for entry in logged:
        for owner, values in entry["tasks"].items():
            count, taken[owner] = values["steps"] - taken.get(owner, 0), values["steps"]
            if task in (None, owner) and name in values:
                number = int((steps[-1] - entry["step"]) // width)
                stretches.setdefault(number, []).append((entry["step"], values[name], count))
    columns = (list(zip(*stretch, strict=True)) for stretch in stretches.values())
    return [(at[-1], fmean(values, counts)) for at, values, counts in columns]


def _sharing(plan: Plan, run: RunFolder, joint: Entries, metrics: dict[str, Any]) -> dict[str, Any]:
    last = run.checkpoints / Evaluation(joint[-1]["step"], JOINT, {}).file
    return {
        "chance": 1 / len(plan.tasks),
        "discriminator": _training_curve(joint, "discriminator_accuracy", None),
        "probe": metrics.get("probe"),
        "maps": feature_maps(plan, plan.phases[0], read_arrays(last)[0]) if last.exists() else {},
    }
