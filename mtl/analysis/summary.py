"""From the variants' predictions to a table, and a sentence on whether sharing helped."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from mtl.analysis.significance import Contest, paired_interval, quick_score, verdict
from mtl.files import Arrays
from mtl.text.rows import Rows

_PHRASES = {"helped": "helped", "hurt": "hurt", "no difference": "made no measurable difference"}


class Result(NamedTuple):
    predictions: Arrays  # model/TASK, and network/TASK without the n-gram path
    header: dict[str, Any]


Results = Mapping[str, Sequence[Result]]  # by variant, then by seed
Row = dict[str, Any]


Scored = Mapping[str, Rows]  # by task


def summarize(results: Results, truth: Scored, splits: Mapping[str, str], metric: str) -> Row:
    def report(name: str, tasks: Sequence[str]) -> dict[str, Any]:
        variants = {variant: _row(results, variant, truth, tasks, metric) for variant in results}
        lead, (low, high) = variants["defaults"]["vs_alone"], variants["defaults"]["interval"]
        on_dev = any(splits[task] == "dev" for task in tasks)
        found = verdict(low, high)
        rows = "dev rows, which made the choices and so are optimistic" if on_dev else "test rows"
        sentence = (
            f"{name}: sharing {_PHRASES[found]} ({100 * lead:+.1f} points of {metric} against "
            f"training alone, 95% interval {100 * low:+.1f} to {100 * high:+.1f}, on {rows})."
        )
        split = {"split": "dev" if on_dev else "test", "optimistic": on_dev}
        return {"verdict": found, "sentence": sentence, **split, "variants": variants}

    summary = {"metric": metric, "seeds": len(results["alone"])}
    summary["tasks"] = {task: report(task, [task]) for task in truth}
    return summary | ({"mean": report("Over all tasks", list(truth))} if len(truth) > 1 else {})


def _row(results: Results, variant: str, truth: Scored, tasks: Sequence[str], metric: str) -> Row:
    runs, alone = results[variant], results["alone"]

    def scores(part: str) -> list[float]:
        return [
            fmean(quick_score(r.predictions[f"{part}/{t}"], truth[t].labels, metric) for t in tasks)
            for r in runs
        ]

    def stacked(group: Sequence[Result], task: str) -> np.ndarray:
        return np.stack([result.predictions[f"model/{task}"] for result in group])

    contests = [
        Contest(truth[task].labels, truth[task].groups, stacked(runs, task), stacked(alone, task))
        for task in tasks
    ]
    lead, low, high = paired_interval(contests, metric)
    row = {
        "mean": fmean(scores("model")),
        "scores": scores("model"),
        "vs_alone": lead,
        "interval": [low, high],
        "seconds": fmean(result.header["seconds"] for result in runs),
    }
    if "export_bytes" in runs[0].header:
        row["network"] = fmean(scores("network"))
        row["export_bytes"] = round(fmean(r.header["export_bytes"][t] for r in runs for t in tasks))
    if probe := runs[0].header.get("probe"):
        row["probe"] = {name: fmean(r.header["probe"][name] for r in runs) for name in probe}
    return row
