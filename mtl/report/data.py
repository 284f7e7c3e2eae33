"""Everything that a run's report tells, gathered from its folder as plain JSON values.

A comparison stores one, so the templates must do without any key that is added later.
"""

import json
from functools import partial
from statistics import fmean
from typing import Any

import numpy as np

from mtl.core.scores import ALL_RIGHT, by_output, merit, score_by
from mtl.core.task import example
from mtl.data.records.store import Records
from mtl.files import read_arrays
from mtl.model.header import read_kept
from mtl.model.held_out import HeldOut
from mtl.planning.phases import Phase
from mtl.planning.plan import Plan
from mtl.planning.tasks import TrainingOutput
from mtl.report.probe import feature_maps
from mtl.runs.folder import RunFolder
from mtl.runs.state import Metrics
from mtl.training.progress import Evaluation
from mtl.training.stopping import ranked, watched

MISTAKES, MOST_CHARACTERS, MOST_POINTS = 10, 400, 150
Entries = list[dict[str, Any]]


def report_data(
    plan: Plan, records: Records, run: RunFolder, predictions: dict[str, HeldOut]
) -> dict[str, Any]:
    """Return what the templates show of a finished run, given its tasks' held-out answers."""
    config = plan.config
    metrics = Metrics.read(run.metrics)
    state = run.state()
    entries = list(map(json.loads, run.history.read_bytes().splitlines())) if plan.phases else []
    tasks: dict[str, dict[str, Any]] = {}
    for task, reports in metrics.tasks.items():
        for name, scores in by_output({task: reports}).items():
            tasks[name] = {
                "task": task,
                "scores": scores,
                "teacher": (metrics.teacher or {}).get(name, {}),
                "contest": (metrics.sharing or {}).get(task),
                "shares": (metrics.shares or {}).get(name),
                "carried": task not in plan.tasks,
            }
            if task in plan.tasks and not plan.phases:
                tasks[name]["train_rows"] = plan.tasks[task].stored.rows("train")
            elif task in plan.tasks:
                tasks[name] |= _trained(plan.outputs[name], records, run, predictions[task])
    phases = []
    began = 0
    sharing = None
    for phase in plan.phases:
        own = [entry for entry in entries if entry["phase"] == phase.name]
        if not own:
            continue
        curves = _phase(phase, own, config.train.metric, config.target)
        phases.append(curves | {"began": began, "reason": state.stops.get(phase.name)})
        began = own[-1]["step"]
        if len(phase.tasks) > 1:
            sharing = _sharing(phase, records, run, own) | {"probe": metrics.probe}
    return {
        "target": config.target or (plan.judged if metrics.shares else None),
        "metric": config.train.metric,
        "tasks": tasks,  # with each output of a table by itself
        "all_right": {
            task: {
                split: report[ALL_RIGHT] for split, report in reports.items() if ALL_RIGHT in report
            }
            for task, reports in metrics.tasks.items()
        },
        "notes": records.manifest.notes,
        "verdict": metrics.verdict.sentences if metrics.verdict else [],
        "overview": metrics.to_json().get("overview"),
        "curves": metrics.to_json().get("curves"),
        "parts": metrics.parts,
        "phases": phases,
        "sharing": sharing,
        "start": state.start,
        "warnings": records.manifest.warnings,
        "config": run.config.read_text(encoding="utf-8"),
    }


def _trained(
    output: TrainingOutput, records: Records, run: RunFolder, held_out: HeldOut
) -> dict[str, Any]:
    """The mistakes are from dev: whoever studies the test rows' will soon have tuned on them."""
    texts = records.texts(output.task, "dev")
    # Under folds, the training rows come first.
    dev = held_out.marked(records, "dev")[output.number].where(slice(-len(texts), None))
    objective, answer, truth = dev.objective, dev.answer, dev.truth
    wrong = np.flatnonzero(objective.wrong(answer, truth) & dev.filled)
    sure = objective.confidence(answer.prob, truth)[wrong]
    shown = partial(example, objective, output.labels)
    mistakes = [
        shown([*map(_shortened, texts[row])], truth[row], answer.where(slice(row, row + 1)))
        for row in wrong[np.argsort(-sure, kind="stable")][:MISTAKES]
    ]
    origin = read_kept(run.kept(output.task))[0].origin
    rows = output.stored.rows("train")
    if origin.refit:
        rows += output.stored.rows("dev")
    return {
        "train_rows": rows,
        "kept": origin.model_dump(include={"phase", "step", "averaged", "refit"}),
        "mistakes": mistakes,
    }


def _shortened(text: str) -> str:
    half = MOST_CHARACTERS // 2
    return text if len(text) <= MOST_CHARACTERS else f"{text[:half]} … {text[-half:]}"


def _phase(phase: Phase, entries: Entries, metric: str, target: str | None) -> dict[str, Any]:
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
    """Return a statistic's mean over one task's steps, or all, in up to MOST_POINTS stretches."""
    logged = [entry for entry in entries if entry["kind"] == "train"]
    steps = [entry["step"] for entry in logged]
    width = max((steps[-1] - steps[0]) / MOST_POINTS, *np.diff(steps).tolist(), 1)
    taken: dict[str, int] = {}
    stretches: dict[int, list[tuple[int, float, int]]] = {}
    for entry in logged:
        for owner, values in entry["tasks"].items():
            count = values["steps"] - taken.get(owner, 0)
            taken[owner] = values["steps"]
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
