"""The charts and tables of a report, from the parts of a run's data."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from mtl.core.objectives.kinds import leading_metrics, objective_behind
from mtl.core.objectives.objective import Wording
from mtl.core.scores import METRIC_NAMES, SHARES, Confusion, as_text, commonest_confusions, score_by
from mtl.report.chart import GREY, INK, Axis, Chart, Series, colour

Part = Mapping[str, Any]
MOST_CONFUSED = 10


def _values(series: Sequence[Series]) -> list[float]:
    return [point[1] for line in series for point in line.points]


def learning_curves(phase: Part, metric: str, tasks: Sequence[str]) -> list[Chart]:
    """Return a phase's charts of the dev score and the loss. `tasks` gives each task its colour."""
    steps = Axis.around("step", [phase["began"], phase["stop"]], least_step=1)
    scores = [
        Series(task, points, colour(tasks.index(task)), "thin")
        for task, points in phase["scores"].items()
        if task != phase["watching"]
    ]
    who = phase["watching"] or "mean of the tasks"
    if phase.get("borrowed"):
        who += ", on its sources' rows"
    scores.append(Series(who, phase["score"], INK))
    losses = [Series("training", phase["train_loss"], GREY), Series("dev", phase["dev_loss"], INK)]
    name = METRIC_NAMES[metric]

    def chart(title: str, axis: Axis, lines: list[Series]) -> Chart:
        best = next(point for point in lines[-1].points if point[0] == phase["best"])
        return Chart(title, steps, axis, lines, best, phase["stop"])

    score_axis = Axis.around(name, _values(scores), percent=metric in SHARES)
    loss_axis = Axis.around("loss", [0, *_values(losses)])
    return [chart(f"Dev {name}", score_axis, scores), chart(f"Loss: {who}", loss_axis, losses)]


def against_rows(name: str, curve: Part) -> Chart:
    """Return the chart of an output's held-out score against the number of its rows."""
    points = list(zip(curve["rows"], curve["scores"], strict=True))
    rows = Axis.around("labelled rows", [0, *curve["rows"]], least_step=1)
    metric = curve["metric"]
    scores = Axis.around(METRIC_NAMES[metric], curve["scores"], percent=metric in SHARES)
    return Chart(name, rows, scores, [Series("a quick model", points, INK)])


def discriminator(sharing: Part) -> Chart:
    """Return the chart of the discriminator's accuracy during the joint phase."""
    points, chance = sharing["discriminator"], sharing["chance"]
    steps = Axis.around("step", [0, points[-1][0]], least_step=1)
    level = Series(f"chance ({chance:.1%})", [(0, chance), (steps.high, chance)], GREY, "dashed")
    lines = [Series("discriminator", points, INK), level]
    shares = Axis("accuracy", 0, 1, 0.2, percent=True)
    return Chart("The discriminator against chance", steps, shares, lines)


def feature_map(encoder: str, points: Part, tasks: Sequence[str]) -> Chart:
    """Return the scatter plot of one CNN's features, with a colour for each task."""

    def axis(side: int, name: str) -> Axis:
        values = [point[side] for rows in points.values() for point in rows]
        margin = 0.04 * (max(values) - min(values)) or 1
        return Axis(f"{name} principal component", min(values) - margin, max(values) + margin, 0)

    dots = [Series(task, rows, colour(tasks.index(task)), "dots") for task, rows in points.items()]
    return Chart(f"{encoder.capitalize()} features", axis(0, "first"), axis(1, "second"), dots)


def calibration(scores: Part) -> Chart:
    """Return the chart of accuracy against confidence. Small bins join their neighbours."""
    least = max(scores["examples"] // 25, 10)
    points = []
    groups: list[list[Part]] = [[]]
    for bin_ in scores["calibration"]:
        if sum(b["examples"] for b in groups[-1]) >= least:
            groups.append([])
        groups[-1].append(bin_)
    for group in groups:
        rows = [b["examples"] for b in group]
        points.append([fmean([b[key] for b in group], rows) for key in ("confidence", "accuracy")])
    lines = [Series("perfect", [(0, 0), (1, 1)], GREY, "dashed"), Series("model", points, INK)]
    axes = (Axis(name, 0, 1, 0.2, True) for name in ("confidence", "accuracy"))
    return Chart(f"Calibration (expected error {scores['ece']:.1%})", next(axes), next(axes), lines)


def against_the_truth(scores: Part) -> Chart:
    """Return the plot of some rows' answers against their true numbers."""
    points = scores["points"]
    values = [value for point in points for value in point]
    if scores["skewed"] and min(values) > 0:
        points = [[math.log10(value) for value in point] for point in points]
        true, answered = (Axis.of_powers(name, values) for name in ("true", "answer"))
    else:
        step = (max(values) - min(values)) / 100 or 1
        true, answered = (Axis.around(name, values, least_step=step) for name in ("true", "answer"))
    diagonal = Series("perfect", [(true.low, true.low), (true.high, true.high)], GREY, "dashed")
    dots = Series("rows", points, colour(0), "dots")
    return Chart("Answers against the truth", true, answered, [diagonal, dots])


def task_names(data: Part) -> list[str]:
    """Return the names of the tasks. A table stands in `tasks` once for each of its outputs."""
    return list(dict.fromkeys(each.get("task", name) for name, each in data["tasks"].items()))


def is_of(task: str | None, name: str) -> bool:
    """Return whether the entry of this name in `tasks` is the task, or one of its outputs."""
    return name.partition(".")[0] == task


def main_first(data: Part) -> list[tuple[str, Part]]:
    """Return the tasks in order: the target, the run's others, then those of an earlier run."""
    return sorted(
        data["tasks"].items(), key=lambda x: (not is_of(data["target"], x[0]), x[1]["carried"])
    )


def wording(scores: Part) -> Wording:
    """Return the words of the objective that gave these scores."""
    return objective_behind(scores).wording


def headline(data: Part) -> str:
    """Return the metric that the tables over all tasks show."""
    scored = [task["scores"]["dev"] for task in data["tasks"].values() if "dev" in task["scores"]]
    own = {objective_behind(scores).metric for scores in scored}
    return leading_metrics(scored)[0] if len(own) < 2 or own <= set(SHARES) else "score"


def main_score(scores: Part) -> float:
    """Return the score that people ask for first."""
    return score_by(scores, objective_behind(scores).metric)


def main_text(scores: Part, headline: str | None = None) -> str:
    """Return that score as text. Under the `headline` `score`, it also gets its metric's name."""
    metric = objective_behind(scores).metric
    text = as_text(main_score(scores), metric)
    return f"{text} {METRIC_NAMES[metric]}" if headline == "score" else text


def on_the_errors(scores: Part) -> list[str]:
    """Return the objective's sentences on its other scores."""
    return objective_behind(scores).on_the_errors(scores)


def worst_first(scores: Part) -> list[tuple[str, Part]]:
    """Return each class with its scores, by its F1. One without rows has none, and comes last."""
    return sorted(scores["classes"].items(), key=lambda x: (not x[1]["examples"], x[1]["f1"]))


def confusions(scores: Part) -> list[Confusion]:
    """Return the commonest mistakes."""
    return commonest_confusions(scores["confusion"], MOST_CONFUSED)


def lead_axis(rows: Sequence[Part]) -> Axis:
    """Return the axis for the intervals of a comparison's rows. Zero is always on it."""
    reach = max([0.005, *(abs(end) for row in rows for end in row["interval"])])
    return Axis("lead", -reach * 1.05, reach * 1.05, 0)
