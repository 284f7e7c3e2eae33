"""What a run comes to, in figures and in sentences. The terminal and the report both show it."""

import json
import shlex
from typing import Any

import numpy as np

from mtl.analysis.baseline import Baseline, best_constant, own_rows, ten_lines
from mtl.analysis.significance import (
    Contest,
    counted_metric,
    in_points,
    paired_interval,
    quick_score,
    score_interval,
)
from mtl.config.load import paths_of
from mtl.core.cells import listed
from mtl.core.objectives.objective import Scores, score_by
from mtl.data.records.store import Records
from mtl.data.splits import each_fold
from mtl.errors import counted, some
from mtl.model.held_out import HeldOut
from mtl.planning.plan import Plan
from mtl.planning.tasks import TrainingTask
from mtl.report.figures import METRIC_NAMES
from mtl.runs.state import Metrics, RunState, Verdict
from mtl.selection.candidates import Candidate
from mtl.selection.selector import TRAINING_FOLDS, training_folds
from mtl.text.rows import Rows

MOST_BASELINE_TOKENS = 150_000  # beyond this, the baseline would take as long as the run
MOST_SHARES = 8
WEAK_RECALL, FEWEST_CLASS_ROWS = 0.25, 3
FEWEST_OTHER_ROWS = 20  # to give a score of their own


def _lead(rows: Rows, ours: np.ndarray, theirs: np.ndarray, metric: str) -> list[float]:
    contest = Contest(rows.labels, rows.groups, ours[None], theirs[None])
    return list(paired_interval([contest], metric))


def sharing_lead(shared: Candidate, alone: Candidate, metric: str) -> Scores:
    ours, theirs = (each.objective.decide(each.prob) for each in (shared, alone))
    found = _lead(shared.rows, ours, theirs, counted_metric(metric))
    scores = {
        "shared": score_by(shared.scores(), metric),
        "alone": score_by(alone.scores(), metric),
    }
    return scores | dict(zip(("lead", "low", "high"), found, strict=True))


def judge(
    resolved: Plan, records: Records, held_out: HeldOut, metrics: Metrics, state: RunState
) -> Verdict:
    task, metric = resolved.tasks[held_out.task], counted_metric(resolved.config.train.metric)
    split = "test" if "test" in held_out.prob else "dev"
    shares = _on_shares(task, (metrics.shares or {}).get(task.name))
    if task.stored.labels_from and split == "dev":
        rows = task.stored.rows("unlabeled")
        verdict = Verdict(task=task.name, split="unlabeled", examples=rows, metric=metric)
        verdict.sentences = [
            f"{task.name} has no labels, so the model's accuracy on it is unknown until you give "
            "a labelled test file (`test`, or `mtl evaluate --data`). It may be far below that "
            f"on {some(task.stored.labels_from)}, whose labels it learnt.",
            *shares,
            *_next_steps(resolved, verdict, state),
        ]
        return verdict
    scored = held_out.rows(records, split)
    truth, predicted = scored.labels, held_out.objective.decide(held_out.prob[split])
    splits = held_out.splits(records, split)
    suggested = np.concatenate([records.suggested(task.name, each) for each in splits])
    leaked = np.zeros(len(truth), bool)
    if splits == [split] and paths_of(task.settings, split):  # mtl's own splits part no copies
        leaked = np.isin(scored.copies, _trained_copies(resolved, records, task.name, split))
    constant = best_constant(task.stored, truth, metric)
    verdict = Verdict(
        task=task.name,
        split="folds" if "train" in splits else split,
        examples=len(truth),
        metric=metric,
        score=quick_score(predicted, truth, metric),
        interval=list(score_interval(predicted, truth, scored.groups, metric)),
        majority=quick_score(constant, truth, metric),
        suggested=int(suggested.sum()) or None,
        leaked=int(leaked.sum()) or None,
    )
    if (baseline := _baseline(records, held_out, verdict.split)) is not None:
        verdict.baseline = quick_score(baseline, truth, metric)
        verdict.baseline_lead = _lead(scored, predicted, baseline, metric)
    if "lead" in (contest := (metrics.sharing or {}).get(task.name, {})):
        verdict.sharing_lead = [contest[key] for key in ("lead", "low", "high")]
    scores = metrics.tasks[task.name][split]
    loss = f"a loss of {scores['loss']:.3f}, and " if resolved.config.train.metric == "loss" else ""
    verdict.sentences = [
        _on_the_score(verdict, loss),
        *_on_leaked_rows(verdict, _score_of(~leaked, scored, predicted, metric)),
        *_on_suggested_rows(verdict, _score_of(~suggested, scored, predicted, metric)),
        _on_the_baselines(verdict, _in_words(constant[0], task), task.input.pair),
        *_on_weak_classes(scores, resolved.config.train.metric, task),
        *(shares or _on_sharing(verdict, len(resolved.phases[0].tasks) > 1)),
        *_next_steps(resolved, verdict, state),
    ]
    return verdict


def _trained_copies(resolved: Plan, records: Records, task: str, split: str) -> np.ndarray:
    """The `Rows.copies` of all that the model which answered this split has trained on."""
    trained = [records.copies(name, "train") for name in records.tasks]
    if split == "test" and resolved.refits:
        trained.append(records.copies(task, "dev"))
    return np.concatenate(trained)


def _score_of(part: np.ndarray, scored: Rows, predicted: np.ndarray, metric: str) -> str | None:
    """In words: the score of the rows in this mask, if they are enough and not all."""
    if part.all() or part.sum() < FEWEST_OTHER_ROWS:
        return None
    truth, predicted = scored.labels[part], predicted[part]
    low, high = score_interval(predicted, truth, scored.groups[part], metric)
    score = quick_score(predicted, truth, metric)
    return f"On the other {len(truth):,} it is {score:.1%} (95% interval {low:.1%} to {high:.1%})."


def _baseline(records: Records, held_out: HeldOut, split: str) -> np.ndarray | None:
    """Its answers for the same rows. Ten lines cannot compare two texts, so pairs get TF-IDF."""
    task = held_out.task
    if records.tokens(task) > MOST_BASELINE_TOKENS:
        return None

    def answers(rows: list[Any], labels: np.ndarray, asked: list[Any]) -> np.ndarray:
        if labels.ndim == 1 and len(set(labels.tolist())) < 2:
            return np.full(len(asked), labels.max(initial=0))
        if records.tasks[task].pair:
            return Baseline(records.tokenizer, rows, labels).predict(asked)
        return ten_lines(rows, labels, asked)

    if split != "folds":
        return answers(*own_rows(records, task, split), records.texts(task, split))
    texts, rows = held_out.texts(records, "dev"), held_out.rows(records, "dev")
    labels = rows.labels
    dev_fold = np.full(records.tasks[task].rows("dev"), TRAINING_FOLDS)
    fold, found = np.append(training_folds(records, task), dev_fold), np.zeros_like(labels)
    known = held_out.objective.is_known(labels)
    for inside, left_out in each_fold(fold, rows.copies):
        used, asked = np.flatnonzero(known & ~left_out), np.flatnonzero(inside)
        found[asked] = answers([texts[r] for r in used], labels[used], [texts[r] for r in asked])
    return found


def _on_the_score(verdict: Verdict, loss: str) -> str:
    rows = {
        "test": "test rows",
        "dev": "dev rows, which also chose the model",
        "folds": "rows, each answered by a model that had not trained on it",
    }[verdict.split]
    if verdict.split == "dev" and not verdict.suggested:
        rows += ", so this is optimistic"
    if verdict.split == "folds" and not verdict.suggested:
        rows += ". Those answers also tuned the model, so this is a little optimistic"
    low, high = verdict.interval or [0, 0]
    return (
        f"{verdict.task} has {loss}{verdict.score:.1%} {METRIC_NAMES[verdict.metric]} (95% "
        f"interval {low:.1%} to {high:.1%}) on {verdict.examples:,} {rows}."
    )


def _on_leaked_rows(verdict: Verdict, others: str | None) -> list[str]:
    if not verdict.leaked:
        return []
    found = counted(verdict.leaked, "of those rows has", "of those rows have")
    remedy = others or "Score it on other rows."
    return [f"{found} a copy or near copy in training, which flatters that score. {remedy}"]


def _on_suggested_rows(verdict: Verdict, others: str | None) -> list[str]:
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


def _in_words(answer: np.ndarray, task: TrainingTask) -> str:
    (names,) = task.objective.names(answer[None], task.labels)
    if len(listed(names)) == len(task.labels):
        return "every label"
    return some(listed(names)) or "no label"


def _on_the_baselines(verdict: Verdict, constant: str, pair: bool) -> str:
    found = f"On the same rows, always answering {constant} gets {verdict.majority:.1%}"
    of_use = min(verdict.interval or ()) > (verdict.majority or 0)
    if not of_use:
        found += ", so they do not show that the model is of use"
    if verdict.baseline_lead is None:
        return f"{found}. `mtl compare` also fits ten lines of scikit-learn."
    _, low, high = verdict.baseline_lead
    stands = "ahead" if low > 0 else "behind" if high < 0 else "level with that, within noise"
    name = "TF-IDF with logistic regression gets" if pair else "Ten lines of scikit-learn get"
    # To beat what loses to a constant answer is no merit, and to lose to it by luck no fault.
    if not of_use and (low > 0 or (verdict.baseline or 0) <= (verdict.majority or 0)):
        return f"{found}. {name} {verdict.baseline:.1%}."
    return (
        f"{found}. {name} {verdict.baseline:.1%}: the model is {stands} "
        f"({in_points(verdict.baseline_lead)})."
    )


def _on_weak_classes(scores: dict[str, Any], metric: str, task: TrainingTask) -> list[str]:
    classes = {x: row for x, row in scores["classes"].items() if row["examples"]}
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
    if task.settings.class_weights != "balanced" and task.objective.exclusive:
        settings = "`class_weights: balanced`"
        if metric != "macro_f1":
            settings += " and train.metric=macro_f1"
        remedy += f" To find more of them at a cost to the others, set {settings}."
    return [f"It {', and '.join(found)}. {remedy}"] if found else []


def _on_shares(task: TrainingTask, shares: Scores | None) -> list[str]:
    if shares is None:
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


def _on_sharing(verdict: Verdict, shared: bool) -> list[str]:
    if verdict.sharing_lead is None:
        if not shared:
            return []
        return ["The tasks shared an encoder. `mtl compare` tells whether that helped."]
    _, low, high = verdict.sharing_lead
    effect = "helped" if low > 0 else "hurt" if high < 0 else "made no difference beyond noise"
    rows = "" if verdict.split == "dev" else " on the rows that chose the model"
    return [f"Against training alone, sharing {effect}{rows} ({in_points(verdict.sharing_lead)})."]


def _next_steps(resolved: Plan, verdict: Verdict, state: RunState) -> list[str]:
    config, steps = resolved.config, []
    for task, suggested in list(state.label_maps.items())[:3]:
        source, settings = resolved.tasks[task].stored.source, resolved.tasks[task].settings
        whole = {old: suggested.get(new or "", new) for old, new in settings.label_map.items()}
        whole |= {old: new for old, new in suggested.items() if old not in whole}
        setting = f"tasks.{source}.label_map={json.dumps(whole, ensure_ascii=False)}"
        steps.append(
            f"The rows suggest that {task} and {verdict.task} have labels in common, but do not "
            f"prove it. If they mean the same, train a new run with: --set {shlex.quote(setting)}"
        )
    stored = resolved.tasks[verdict.task].stored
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
