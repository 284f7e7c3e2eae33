"""Everything that a run's report tells, gathered from its folder as plain JSON values.

A comparison stores one, so the templates must do without any key that is added later.
"""

import json
from functools import partial
from statistics import fmean
from typing import Any

import numpy as np

from mtl.config.schema import Config
from mtl.core.objectives.objective import merit, score_by
from mtl.core.task import example
from mtl.data.records.store import Records
from mtl.files import read_arrays
from mtl.model.held_out import HeldOut
from mtl.planning.phases import Phase
from mtl.planning.plan import Plan
from mtl.planning.tasks import TrainingTask
from mtl.report.probe import feature_maps
from mtl.runs.folder import RunFolder
from mtl.runs.state import Metrics
from mtl.training.progress import Evaluation
from mtl.training.stopping import ranked, watched

MISTAKES, MOST_CHARACTERS, MOST_POINTS = 10, 400, 150
Entries = list[dict[str, Any]]


def report_data(
    resolved: Plan, records: Records, run: RunFolder, predictions: dict[str, HeldOut]
) -> dict[str, Any]:
    metrics, config, state = Metrics.read(run.metrics), resolved.config, run.state()
    entries = list(map(json.loads, run.history.read_bytes().splitlines()))
    tasks, phases, began, sharing = {}, [], 0, None
    for name, scores in metrics.tasks.items():
        teacher, contest = (metrics.teacher or {}).get(name, {}), (metrics.sharing or {}).get(name)
        tasks[name] = {"scores": scores, "teacher": teacher, "contest": contest, "carried": True}
        tasks[name]["shares"] = (metrics.shares or {}).get(name)
        if name in resolved.tasks:
            tasks[name] |= _trained(resolved.tasks[name], records, run, predictions[name])
    for phase in resolved.phases:
        if own := [entry for entry in entries if entry["phase"] == phase.name]:
            phases.append(
                _phase(config, phase, own) | {"began": began, "reason": state.stops.get(phase.name)}
            )
            began = own[-1]["step"]
            if len(phase.tasks) > 1:
                sharing = _sharing(phase, records, run, own) | {"probe": metrics.probe}
    return {
        "target": config.target or (resolved.judged if metrics.shares else None),
        "metric": config.train.metric,
        "tasks": tasks,
        "verdict": metrics.verdict.sentences if metrics.verdict else [],
        "parts": metrics.parts,
        "phases": phases,
        "sharing": sharing,
        "start": state.start,
        "warnings": records.manifest.warnings,
        "config": run.config.read_text(encoding="utf-8"),
    }


def _trained(
    task: TrainingTask, records: Records, run: RunFolder, held_out: HeldOut
) -> dict[str, Any]:
    """The mistakes are from dev: whoever studies the test rows' will soon have tuned on them."""
    truth, texts = (
        held_out.labels(records, "dev")[-task.stored.rows("dev") :],
        records.texts(task.name, "dev"),
    )
    prob, objective = held_out.prob["dev"][-len(truth) :], held_out.objective
    wrong = np.flatnonzero((objective.decide(prob) != truth).reshape(len(truth), -1).any(1))
    worst = wrong[np.argsort(-objective.confidence(prob, truth)[wrong], kind="stable")][:MISTAKES]
    shown = partial(example, objective, task.labels)
    origin = read_arrays(run.kept(task.name), [])[1]["origin"]
    return {
        "carried": False,
        "train_rows": task.stored.rows("train") + task.stored.rows("dev") * origin.get("refit", 0),
        "commonest": task.labels[int(np.argmax(task.stored.label_counts))],
        "kept": {key: origin.get(key) for key in ("phase", "step", "averaged", "refit")},
        "mistakes": [shown([*map(_shortened, texts[r])], truth[r], prob[r]) for r in worst],
    }


def _shortened(text: str) -> str:
    half = MOST_CHARACTERS // 2
    return text if len(text) <= MOST_CHARACTERS else f"{text[:half]} … {text[-half:]}"


def _phase(config: Config, phase: Phase, entries: Entries) -> dict[str, Any]:
    metric, target = config.train.metric, config.target
    dev = [entry for entry in entries if entry["kind"] == "dev"]
    scored = [Evaluation(step=e["step"], phase=phase.name, scores=e["tasks"]) for e in dev]

    def curve(name: str) -> list[tuple[int, float]]:
        return [(e.step, merit(watched(e, name, target), name)) for e in scored]

    watching = target if target in phase.tasks else None
    return {
        "name": phase.name,
        "best": ranked(scored, metric, target)[0].step,
        "stop": scored[-1].step,
        "borrowed": bool(watching and phase.networks[watching].task.stored.labels_from),
        "watching": watching or (phase.tasks[0] if len(phase.tasks) == 1 else None),
        "score": curve(metric),
        "scores": {
            t: [(e.step, score_by(e.scores[t], metric)) for e in scored] for t in phase.tasks
        },
        "dev_loss": curve("loss"),
        "train_loss": _training_curve(entries, "loss", watching),
    }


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


def _sharing(phase: Phase, records: Records, run: RunFolder, entries: Entries) -> dict[str, Any]:
    last = run.checkpoints / Evaluation(step=entries[-1]["step"], phase=phase.name).file
    return {
        "chance": 1 / len(phase.tasks),
        "discriminator": _training_curve(entries, "discriminator_accuracy", None),
        "maps": feature_maps(phase, read_arrays(last)[0], records) if last.exists() else {},
    }
