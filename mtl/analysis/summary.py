"""From the variants' predictions to a table, and a sentence on whether sharing helped."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from mtl.analysis.significance import Contest, Lead, paired_interval
from mtl.core.objectives.objective import Objective
from mtl.files import Arrays
from mtl.text.rows import Rows

_PHRASES = {"helped": "helped", "hurt": "hurt", "no difference": "made no measurable difference"}


class Result(NamedTuple):
    """What one variant came to with one seed."""

    predictions: Arrays  # model/TASK, and network/TASK for the network by itself
    header: dict[str, Any]


class Scored(NamedTuple):
    """The rows that one output is scored on."""

    objective: Objective
    metric: str
    split: str
    rows: Rows


Results = Mapping[str, Sequence[Result]]  # by variant, then by seed


def summarize(results: Results, scored: Mapping[str, Scored], metric: str) -> dict[str, Any]:
    """Return what `mtl compare --json` prints: a report on each task, and on their mean."""
    summary: dict[str, Any] = {"metric": metric, "seeds": len(results["alone"])}
    summary["tasks"] = {t: _report(t, results, {t: scored[t]}, scored[t].metric) for t in scored}
    if len(scored) > 1:
        summary["mean"] = _report("Over all tasks", results, scored, metric)
    return summary


def _report(
    name: str, results: Results, scored: Mapping[str, Scored], metric: str
) -> dict[str, Any]:
    variants = {v: _row(runs, results["alone"], scored, metric) for v, runs in results.items()}
    lead = Lead(variants["defaults"]["vs_alone"], *variants["defaults"]["interval"])
    verdict = lead.choose(ahead="helped", behind="hurt", level="no difference")
    on_dev = any(each.split == "dev" for each in scored.values())
    rows = "dev rows, which made the choices and so are optimistic" if on_dev else "test rows"
    sentence = (
        f"{name}: sharing {_PHRASES[verdict]} ({100 * lead.middle:+.1f} points of {metric} against "
        f"training alone, 95% interval {100 * lead.low:+.1f} to {100 * lead.high:+.1f}, on {rows})."
    )
    split = {"split": "dev" if on_dev else "test", "optimistic": on_dev}
    return {
        "verdict": verdict,
        "sentence": sentence,
        "metric": metric,
        **split,
        "variants": variants,
    }


def _row(
    runs: Sequence[Result], alone: Sequence[Result], scored: Mapping[str, Scored], metric: str
) -> dict[str, Any]:
    def score(result: Result, part: str) -> float:
        return fmean(
            objective.quick_score(result.predictions[f"{part}/{task}"], rows.labels, own)
            for task, (objective, own, _, rows) in scored.items()
        )

    def stacked(group: Sequence[Result], task: str) -> np.ndarray:
        return np.stack([result.predictions[f"model/{task}"] for result in group])

    contests = [
        Contest(objective, rows.labels, rows.groups, stacked(runs, task), stacked(alone, task), own)
        for task, (objective, own, _, rows) in scored.items()
    ]
    lead = paired_interval(contests, metric)
    scores = [score(result, "model") for result in runs]
    row = {
        "mean": fmean(scores),
        "scores": scores,
        "vs_alone": lead.middle,
        "interval": [lead.low, lead.high],
        "seconds": fmean(result.header["seconds"] for result in runs),
    }
    if "export_bytes" in runs[0].header:
        row["network"] = fmean(score(result, "network") for result in runs)
        sizes = [result.header["export_bytes"][task] for result in runs for task in scored]
        row["export_bytes"] = round(fmean(sizes))
    probe = runs[0].header.get("probe")
    if probe:
        row["probe"] = {name: fmean(r.header["probe"][name] for r in runs) for name in probe}
    return row
