"""The sentences of a verdict. Each function returns those on one subject, if there are any."""

import json
import shlex
from typing import Any

from mtl.analysis.significance import Lead, in_points
from mtl.core.scores import ALL_RIGHT, METRIC_NAMES, SHARES, Scores, as_text
from mtl.errors import counted, some
from mtl.planning.names import names_of
from mtl.planning.plan import Plan
from mtl.planning.pools import LabelMaps
from mtl.planning.tasks import TrainingOutput, TrainingTask
from mtl.runs.state import Verdict

MOST_SHARES = 8
WEAK_RECALL, FEWEST_CLASS_ROWS = 0.25, 3


def on_no_labels(task: TrainingTask) -> str:
    """Say that a task without any labelled row has no score."""
    return (
        f"{task.name} has no labels, so the model's accuracy on it is unknown until you give "
        "a labelled test file (`test`, or `mtl evaluate --data`). It may be far below that "
        f"on {some(task.stored.labels_from)}, whose labels it learnt."
    )


FEW_TASKS = 4  # so many get their sentences each


def _rows(verdict: Verdict) -> str:
    rows = {
        "test": "test rows",
        "dev": "dev rows, which also chose the model",
        "folds": "rows, each answered by a model that had not trained on it",
    }[verdict.split]
    if verdict.split == "dev" and not verdict.suggested:
        rows += ", so this is optimistic"
    if verdict.split == "folds" and not verdict.suggested:
        rows += ". Those answers also tuned the model, so this is a little optimistic"
    return f"{verdict.examples:,} {rows}"


def _interval(verdict: Verdict) -> str:
    low, high = (as_text(end, verdict.metric) for end in verdict.interval or [0, 0])
    return f"95% interval {low} to {high}"


def _score(verdict: Verdict) -> str:
    score, name = as_text(verdict.score or 0, verdict.metric), METRIC_NAMES[verdict.metric]
    words = f"{score} {name}" if verdict.metric in SHARES else f"a {name} of {score}"
    return f"{words} ({_interval(verdict)})"


def on_the_score(verdict: Verdict, loss: float | None) -> str:
    """Give the score and say what rows it comes from. `loss` is for a model chosen by that."""
    has = "has" if loss is None else f"has a loss of {loss:.3f}, and"
    return f"{verdict.task} {has} {_score(verdict)} on {_rows(verdict)}."


def on_the_table(verdict: Verdict, task: TrainingTask) -> str:
    """Say how often all of a table's labels are right, and what rows the scores come from."""
    if verdict.metric != ALL_RIGHT:
        return f"{verdict.task} is scored on {_rows(verdict)}."
    *others, last = (str(output.stored.name) for output in task.asked if output.labels)
    which = f"both {others[0]}" if len(others) == 1 else f"all of {', '.join(others)}"
    return (
        f"{verdict.task} has {which} and {last} right in {verdict.score:.1%} "
        f"({_interval(verdict)}) of {_rows(verdict)}."
    )


def on_several_tasks(verdict: Verdict, plan: Plan) -> list[str]:
    """Sum up a run without a target. Of many tasks, only those that fail get a sentence."""
    tasks = verdict.tasks or {}
    found = []
    if verdict.score is not None:
        lowest, *_, highest = sorted(tasks.values(), key=lambda each: each.score or 0)
        mean, low, high = (as_text(x.score or 0, x.metric) for x in (verdict, lowest, highest))
        found.append(
            f"The {len(tasks)} tasks have a mean {METRIC_NAMES[verdict.metric]} of {mean}, from "
            f"{low} ({lowest.task}) to {high} ({highest.task})."
        )
    if len(tasks) <= FEW_TASKS or verdict.score is None:
        found += [" ".join(each.sentences) for each in tasks.values()]
    else:
        found += _on_many_tasks(verdict)
    if plan.config.model.sharing != "none":
        found.append("`mtl compare` tells whether sharing helped.")
    found.append(
        "Next: if one task matters most, name it with `--target`. The run is then tuned for it."
    )
    return found


def _on_many_tasks(verdict: Verdict) -> list[str]:
    tasks = verdict.tasks or {}
    found = []
    if verdict.split == "dev":
        found.append("Dev rows chose the models, so their scores are optimistic. Set `test`.")
    level = [
        name
        for name, each in tasks.items()
        if each.interval and each.majority is not None and each.interval[0] <= each.majority
    ]
    if level:
        found.append(f"These are not clearly better than one constant answer: {some(level, 10)}.")
    leaked = sum(each.leaked or 0 for each in tasks.values())
    if leaked:
        found.append(
            f"{leaked:,} of the {verdict.examples:,} scored rows have a copy or near copy in "
            "training, which flatters the scores."
        )
    return found


def on_an_output(name: str, verdict: Verdict) -> str:
    """Give the score of one of a table's outputs, and its own verdict's sentences."""
    return " ".join(
        [f"{name} has {_score(verdict)} on {verdict.examples:,} rows.", *verdict.sentences]
    )


def on_leaked_rows(verdict: Verdict, others: str | None) -> list[str]:
    """Warn of scored rows that training had. `others` is a sentence on the rest, if any."""
    if not verdict.leaked:
        return []
    found = counted(verdict.leaked, "of those rows has", "of those rows have")
    remedy = others or "Score it on other rows."
    return [f"{found} a copy or near copy in training, which flatters that score. {remedy}"]


def on_suggested_rows(verdict: Verdict, others: str | None) -> list[str]:
    """Say what rows from `mtl suggest` do to the score. `others` is a sentence on the rest."""
    if not verdict.suggested:
        return []
    which = "all" if verdict.suggested == verdict.examples else f"{verdict.suggested:,} of"
    found = f"`mtl suggest` picked {which} those rows for being the hardest."
    if 2 * verdict.suggested >= verdict.examples:
        found += (
            " So this is a score on hard rows, and no estimate for ordinary ones, where the model "
            "probably does better. It may even fall from round to round while the model improves."
        )
    else:
        found += " They probably pull the score below that on ordinary rows."
    if others is None:
        return [f"{found} For a fair score, label some random rows and give them as `test`."]
    if verdict.split != "test":
        others += " Those rows also tuned the model, which flatters that figure a little."
    return [f"{found} {others}"]


def on_the_baselines(verdict: Verdict, constant: str, pair: bool, has_rows: bool = True) -> str:
    """Hold the score against always answering `constant`, and a linear model if it `has_rows`."""
    majority, baseline = (
        as_text(x or 0, verdict.metric) for x in (verdict.majority, verdict.baseline)
    )
    found = f"On the same rows, always answering {constant} gets {majority}"
    of_use = min(verdict.interval or ()) > (verdict.majority or 0)
    if not of_use:
        found += ", so they do not show that the model is of use"
    if not has_rows:
        return f"{found}."
    if verdict.baseline_lead is None:
        return f"{found}. `mtl compare` also fits ten lines of scikit-learn."
    lead = Lead(*verdict.baseline_lead)
    stands = lead.choose(ahead="ahead", behind="behind", level="level with that, within noise")
    name = "TF-IDF with a linear model gets" if pair else "Ten lines of scikit-learn get"
    # To beat what loses to a constant answer is no merit, and to lose to it by luck no fault.
    if not of_use and (lead.low > 0 or (verdict.baseline or 0) <= (verdict.majority or 0)):
        return f"{found}. {name} {baseline}."
    return f"{found}. {name} {baseline}: the model is {stands} ({in_points(lead)})."


def on_weak_classes(scores: dict[str, Any], metric: str, output: TrainingOutput) -> list[str]:
    """Name the labels that the model never or rarely finds, by the report `scores`."""
    classes = {x: row for x, row in scores.get("classes", {}).items() if row["examples"]}
    never = [label for label, row in classes.items() if row["recall"] == 0]
    rarely = [
        f"{some([label])} ({row['recall']:.0%} of {row['examples']:,} rows)"
        for label, row in sorted(classes.items(), key=lambda item: item[1]["recall"])
        if 0 < row["recall"] < WEAK_RECALL and row["examples"] >= FEWEST_CLASS_ROWS
    ]
    found = []
    if never:
        found.append(f"never finds {some(never, 10)}")
    if rarely:
        found.append(f"rarely finds {', '.join(rarely[:5])}")
    remedy = "Label more such rows, or merge such a label with another by `label_map`."
    settings = output.objective.for_weak_classes(metric)
    if settings is not None and output.settings.class_weights != "balanced":
        settings = [f"{output.key}.class_weights=balanced", *settings]
        flags = " ".join(f"--set {shlex.quote(setting)}" for setting in settings)
        remedy += f" To find more of them at a cost to the others, train a new run with: {flags}"
    return [f"It {', and '.join(found)}. {remedy}"] if found else []


def on_rowless_labels(output: TrainingOutput, reads_names: bool) -> list[str]:
    """Name the labels that are known by their names alone."""
    names = names_of(output, reads_names)
    labels = [
        x
        for x, name, rowless in zip(output.labels, names, output.stored.rowless, strict=True)
        if name and rowless
    ]
    if not labels:
        return []
    return [
        f"No training row has {some(labels, 10)}, so the model goes by the name. How well it finds "
        "such rows is unknown until you label some, and `mtl suggest` brings them forward. If a "
        "sheet shows none, remove the label, since it takes rows from the others."
    ]


def on_shares(task: TrainingOutput, shares: Scores | None) -> list[str]:
    """Say how often each label is given to the rows of a task without labels."""
    if not shares:
        return []
    known = dict(zip(task.labels, task.stored.label_counts, strict=True))
    shown = [
        f"{shares[label]:.0%} {some([label])} ({known[label] / task.stored.rows('train'):.0%})"
        for label in sorted(shares, key=lambda label: -shares[label])[:MOST_SHARES]
    ]
    more = f", and {len(shares) - MOST_SHARES} rarer labels" if len(shares) > MOST_SHARES else ""
    return [
        f"The predicted shares of its {task.stored.rows('unlabeled'):,} unlabeled rows are "
        f"{', '.join(shown)}{more}. In brackets is each label's share of the labelled rows. If "
        "the predicted shares are far from what you expect, distrust the model."
    ]


def on_sharing(verdict: Verdict, shared: bool) -> list[str]:
    """Say whether sharing helped, in a run whose tasks have `shared` an encoder."""
    if verdict.sharing_lead is None:
        if not shared:
            return []
        return ["The tasks shared an encoder. `mtl compare` tells whether that helped."]
    lead = Lead(*verdict.sharing_lead)
    effect = lead.choose(ahead="helped", behind="hurt", level="made no difference beyond noise")
    rows = "" if verdict.split == "dev" else " on the rows that chose the model"
    return [f"Against training alone, sharing {effect}{rows} ({in_points(lead)})."]


def next_steps(plan: Plan, verdict: Verdict, label_maps: LabelMaps) -> list[str]:
    """Offer the `label_map`s that the rows suggest, and then the one step that should help most."""
    config = plan.config
    steps = []
    for task, suggested in list(label_maps.items())[:3]:
        source, settings = plan.tasks[task].stored.source, plan.tasks[task].settings
        whole = {old: suggested.get(new or "", new) for old, new in settings.label_map.items()}
        whole |= {old: new for old, new in suggested.items() if old not in whole}
        setting = f"tasks.{source}.label_map={json.dumps(whole, ensure_ascii=False)}"
        steps.append(
            f"The rows suggest that {task} and {verdict.task} have labels in common, but do not "
            f"prove it. If they mean the same, train a new run with: --set {shlex.quote(setting)}"
        )
    stored = plan.tasks[str(verdict.task)].stored
    if not stored.holds_out:
        return [
            "Next: fill in the sheet that `mtl suggest RUN FILE --out sheet.csv` writes, and train "
            "a new run with it as one more file."
        ]
    if stored.labels_from:
        step = "Next: label a few hundred rows, which `mtl suggest` picks, and train with them."
        if not config.backbone:
            step += " A new run with `--backbone auto` should help too."
        return [*steps, step]
    small = stored.rows("train") < 5_000
    if small and not config.backbone and not config.teacher:
        return [
            *steps,
            "Next: with so few rows, the largest gain comes from a pretrained transformer. Train "
            "a new run with `--backbone auto` (the key `backbone`), which downloads one.",
        ]
    if verdict.split == "dev" and not verdict.suggested:
        return [*steps, "Next: set `test` for a fair score."]
    return [
        *steps,
        "Next: mend the wrong labels that `mtl audit` finds, and add rows by `mtl suggest`.",
    ]
