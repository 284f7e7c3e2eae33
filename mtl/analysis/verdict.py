"""What a run comes to, in figures and in sentences. The terminal and the report both show it."""

from typing import NamedTuple

import numpy as np

from mtl.analysis import sentences
from mtl.analysis.baseline import Labelled, best_constant, own_rows, ten_lines, tfidf
from mtl.analysis.significance import Contest, Lead, paired_interval, score_interval
from mtl.config.load import paths_of
from mtl.core.objectives.objective import Objective
from mtl.core.scores import Scores, counted_metric, score_by
from mtl.core.task import TaskSpec, Texts
from mtl.data.records.store import Records
from mtl.model.held_out import HeldOut
from mtl.planning.plan import Plan
from mtl.planning.pools import LabelMaps
from mtl.runs.state import Metrics, Verdict
from mtl.selection.candidates import Blended
from mtl.selection.selector import training_folds
from mtl.text.rows import Rows

MOST_BASELINE_TOKENS = 150_000  # beyond this, the baseline would take as long as the run
FEWEST_OTHER_ROWS = 20  # to give a score of their own


class _Answers(NamedTuple):
    """The targets that a model gives some rows, and the metric that they are judged by."""

    objective: Objective
    rows: Rows
    predicted: np.ndarray
    metric: str

    def score(self) -> float:
        return self.objective.quick_score(self.predicted, self.rows.labels, self.metric)

    def interval(self) -> tuple[float, float]:
        rows = self.rows
        return score_interval(self.objective, self.predicted, rows.labels, rows.groups, self.metric)

    def lead_over(self, theirs: np.ndarray) -> Lead:
        rows = self.rows
        contest = Contest(
            self.objective, rows.labels, rows.groups, self.predicted[None], theirs[None]
        )
        return paired_interval([contest], self.metric)

    def on_the_others(self, left_out: np.ndarray) -> str | None:
        """Return a sentence with the score of the rows outside this mask, if they are enough."""
        rest = ~left_out
        if rest.all() or rest.sum() < FEWEST_OTHER_ROWS:
            return None
        others = self._replace(rows=self.rows[rest], predicted=self.predicted[rest])
        low, high = others.interval()
        return (
            f"On the other {rest.sum():,} it is {others.score():.1%} (95% interval {low:.1%} to "
            f"{high:.1%})."
        )


def sharing_lead(shared: Blended, alone: Blended, metric: str) -> Scores:
    """Return both models' scores on their held-out rows, and the shared one's lead."""
    predicted = shared.objective.decide(shared.prob)
    ours = _Answers(shared.objective, shared.candidate.rows, predicted, counted_metric(metric))
    lead = ours.lead_over(alone.objective.decide(alone.prob))
    return {
        "shared": score_by(shared.scores(), metric),
        "alone": score_by(alone.scores(), metric),
        "lead": lead.middle,
        "low": lead.low,
        "high": lead.high,
    }


def judge(
    plan: Plan, records: Records, held_out: HeldOut, metrics: Metrics, label_maps: LabelMaps
) -> Verdict:
    """Return the verdict on one task's answers. `label_maps` are those that the rows suggest."""
    task, chosen_by = plan.tasks[held_out.task], plan.config.train.metric
    metric = counted_metric(chosen_by)
    split = "test" if "test" in held_out.prob else "dev"
    on_shares = sentences.on_shares(task, (metrics.shares or {}).get(task.name))
    if task.stored.labels_from and split == "dev":
        rows = task.stored.rows("unlabeled")
        verdict = Verdict(task=task.name, split="unlabeled", examples=rows, metric=metric)
        next_steps = sentences.next_steps(plan, verdict, label_maps)
        verdict.sentences = [sentences.on_no_labels(task), *on_shares, *next_steps]
        return verdict

    scored = held_out.rows(records, split)
    predicted = held_out.objective.decide(held_out.prob[split])
    ours = _Answers(task.objective, scored, predicted, metric)
    splits = held_out.splits(records, split)
    suggested = np.concatenate([records.suggested(task.name, each) for each in splits])
    leaked = np.zeros(len(scored), bool)
    if splits == [split] and paths_of(task.settings, split):  # mtl's own splits part no copies
        leaked = np.isin(scored.copies, _trained_copies(plan, records, task.name, split))
    constant = best_constant(task, scored.labels, metric)
    verdict = Verdict(
        task=task.name,
        split="folds" if "train" in splits else split,
        examples=len(scored),
        metric=metric,
        score=ours.score(),
        interval=list(ours.interval()),
        majority=ours._replace(predicted=constant).score(),
        suggested=int(suggested.sum()) or None,
        leaked=int(leaked.sum()) or None,
    )
    if records.tokens(task.name) <= MOST_BASELINE_TOKENS:
        baseline = _baseline(records, task, held_out, verdict.split)
        verdict.baseline = ours._replace(predicted=baseline).score()
        verdict.baseline_lead = list(ours.lead_over(baseline))
    contest = (metrics.sharing or {}).get(task.name, {})
    if "lead" in contest:
        verdict.sharing_lead = [contest[key] for key in ("lead", "low", "high")]
    scores = metrics.tasks[task.name][split]
    always = task.objective.in_words(constant[0], task.labels)
    verdict.sentences = [
        sentences.on_the_score(verdict, scores["loss"] if chosen_by == "loss" else None),
        *sentences.on_leaked_rows(verdict, ours.on_the_others(leaked)),
        *sentences.on_suggested_rows(verdict, ours.on_the_others(suggested)),
        sentences.on_the_baselines(verdict, always, task.input.pair),
        *sentences.on_weak_classes(scores, chosen_by, task),
        *(on_shares or sentences.on_sharing(verdict, len(plan.phases[0].tasks) > 1)),
        *sentences.next_steps(plan, verdict, label_maps),
    ]
    return verdict


def _trained_copies(plan: Plan, records: Records, task: str, split: str) -> np.ndarray:
    """Return the `Rows.copies` of all that the model which answered this split has trained on."""
    trained = [records.copies(name, "train") for name in records.tasks]
    if split == "test" and plan.refits:
        trained.append(records.copies(task, "dev"))
    return np.concatenate(trained)


def _baseline(records: Records, task: TaskSpec, held_out: HeldOut, split: str) -> np.ndarray:
    """Return a baseline's targets for the rows that the model is scored on."""

    def answers(rows: Labelled, asked: list[Texts]) -> np.ndarray:
        if not len(rows.texts):
            return task.objective.targets([()] * len(asked), len(task.labels))
        if task.input.pair:  # ten lines cannot compare two texts
            return tfidf(task, records.tokenizer, rows, asked)
        return ten_lines(task, rows, asked)

    if split != "folds":
        return answers(own_rows(records, task.name, split), records.texts(task.name, split))
    every = Labelled(held_out.texts(records, "dev"), held_out.rows(records, "dev").labels)
    known = task.objective.is_known(every.targets)

    def answer_fold(usable: np.ndarray, asked: np.ndarray) -> np.ndarray:
        return answers(every.where(known & usable), list(every.where(asked).texts))

    folds = training_folds(records, task.name).with_one_more(records.rows(task.name, "dev"))
    return folds.answer(answer_fold)
