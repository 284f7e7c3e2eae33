"""The charts and tables of a report, from the parts of a run's story."""

from collections.abc import Mapping, Sequence
from typing import Any

from mtl.evaluation import wilson_interval
from mtl.report.chart import GREY, INK, Axis, Chart, Series, colour

Part = Mapping[str, Any]
MOST_CONFUSED = 10
METRIC_NAMES = {"accuracy": "accuracy", "macro_f1": "macro-F1", "loss": "loss"}


def _values(series: Sequence[Series]) -> list[float]:
    return [point[1] for line in series for point in line.points]


def learning_curves(phase: Part, metric: str, tasks: Sequence[str]) -> list[Chart]:
    steps = Axis.around("step", [phase["began"], phase["stop"]], least_step=1)
    scores = [
        Series(task, points, colour(tasks.index(task)), "thin")
        for task, points in phase["scores"].items()
        if task != phase["watching"]
    ]
    who = phase["watching"] or "mean of the tasks"
    scores.append(Series(who, phase["score"], INK))
    losses = [Series("training", phase["train_loss"], GREY), Series("dev", phase["dev_loss"], INK)]
    name = METRIC_NAMES[metric]
    axes = (
        Axis.around(name, _values(scores), percent=metric != "loss"),
        Axis.around("loss", [0, *_values(losses)]),
    )
    return [
        Chart(title, steps, axis, lines, _at(lines[-1], phase["best"]), phase["stop"])
        for title, axis, lines in zip(
            (f"Dev {name}", f"Loss: {who}"), axes, (scores, losses), strict=True
        )
    ]


def _at(series: Series, step: int) -> Sequence[float]:
    return next(point for point in series.points if point[0] == step)


def discriminator(sharing: Part) -> Chart:
    points, chance = sharing["discriminator"], sharing["chance"]
    steps = Axis.around("step", [0, points[-1][0]], least_step=1)
    lines = [
        Series("discriminator", points, INK),
        Series(
            f"chance ({chance:.1%})", [(steps.low, chance), (steps.high, chance)], GREY, "dashed"
        ),
    ]
    return Chart(
        "The discriminator against chance", steps, Axis("accuracy", 0, 1, 0.2, True), lines
    )


def feature_map(encoder: str, points: Part, tasks: Sequence[str]) -> Chart:
    def axis(side: int, name: str) -> Axis:
        values = [point[side] for rows in points.values() for point in rows]
        margin = 0.04 * (max(values) - min(values)) or 1
        return Axis(f"{name} principal component", min(values) - margin, max(values) + margin, 0)

    dots = [Series(task, rows, colour(tasks.index(task)), "dots") for task, rows in points.items()]
    return Chart(f"{encoder.capitalize()} features", axis(0, "first"), axis(1, "second"), dots)


def calibration(scores: Part) -> Chart:
    """Neighbouring bins are joined until each has enough rows to say something."""
    least, points = max(scores["examples"] // 25, 10), []
    groups: list[list[Part]] = [[]]
    for bin_ in scores["calibration"]:
        if sum(b["examples"] for b in groups[-1]) >= least:
            groups.append([])
        groups[-1].append(bin_)
    for group in groups:
        rows = sum(b["examples"] for b in group)
        points.append(
            [
                sum(b[key] * b["examples"] for b in group) / rows
                for key in ("confidence", "accuracy")
            ]
        )
    lines = [Series("perfect", [(0, 0), (1, 1)], GREY, "dashed"), Series("model", points, INK)]
    axes = (Axis(name, 0, 1, 0.2, True) for name in ("confidence", "accuracy"))
    return Chart(f"Calibration (expected error {scores['ece']:.1%})", next(axes), next(axes), lines)


def main_first(story: Part) -> list[tuple[str, Part]]:
    """The target, the run's other tasks, then those of an earlier run."""
    return sorted(story["tasks"].items(), key=lambda x: (x[0] != story["target"], x[1]["carried"]))


def worst_first(scores: Part) -> list[tuple[str, Part]]:
    """A class without rows has no score, and comes last."""
    return sorted(scores["classes"].items(), key=lambda x: (not x[1]["examples"], x[1]["f1"]))


def confusions(scores: Part) -> list[tuple[int, str, str]]:
    """The commonest mistakes: rows, true label, predicted label."""
    cells = (
        (rows, truth, guess)
        for truth, counts in scores["confusion"].items()
        for guess, rows in counts.items()
        if guess != truth
    )
    return sorted(cells, key=lambda cell: -cell[0])[:MOST_CONFUSED]


def accuracy_interval(scores: Part) -> tuple[float, float]:
    return wilson_interval(scores["accuracy"], scores["examples"])


def lead_axis(rows: Sequence[Part]) -> Axis:
    """For the intervals of a comparison. Zero is always on it."""
    reach = max([0.005, *(abs(end) for row in rows for end in row["interval"])])
    return Axis("lead", -reach * 1.05, reach * 1.05, 0)
