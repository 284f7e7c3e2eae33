"""What a run comes to, in figures and in sentences. The terminal and the report both show it."""

from collections.abc import Mapping
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from mtl.analysis import sentences
from mtl.analysis.baseline import Labelled, best_constant, own_rows, ten_lines, tfidf
from mtl.analysis.learning_curve import on_the_curve
from mtl.analysis.overview import on_an_overview, on_the_source
from mtl.analysis.significance import Contest, Lead, paired_interval, score_interval
from mtl.config.load import paths_of
from mtl.core.intervals import share_interval
from mtl.core.objectives.objective import Objective
from mtl.core.reports import AllRight
from mtl.core.scores import ALL_RIGHT, Scores, as_text, score_by
from mtl.core.task import Texts
from mtl.data.records.store import Records
from mtl.model.held_out import HeldOut
from mtl.planning.plan import Plan
from mtl.planning.pools import LabelMaps
from mtl.planning.tasks import TrainingOutput
from mtl.runs.state import Metrics, Verdict
from mtl.selection.contenders import Contender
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
        score, low, high = (as_text(x, self.metric) for x in (others.score(), *others.interval()))
        return f"On the other {rest.sum():,} it is {score} (95% interval {low} to {high})."


def sharing_lead(shared: Contender, alone: Contender, metric: str) -> Scores:
    """Return both models' scores on their held-out rows, and the shared one's lead."""
    contests = []
    for blended, ours, theirs in zip(shared.asked, shared.answers, alone.answers, strict=True):
        filled, output = blended.candidate.filled, blended.candidate.output
        rows = blended.candidate.rows[filled]
        sides = ours.decided[None, filled], theirs.decided[None, filled]
        contests.append(
            Contest(blended.objective, rows.labels, rows.groups, *sides, output.counted(metric))
        )
    lead = paired_interval(contests, shared.task.counted(metric))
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
    split = "test" if "test" in held_out.answers else "dev"
    if not task.stored.holds_out:
        return _without_dev(plan, records, held_out, metrics)
    on_shares = sentences.on_shares(task.outputs[0], (metrics.shares or {}).get(task.name))
    if task.stored.labels_from and split == "dev":
        rows, metric = task.stored.rows("unlabeled"), task.counted(chosen_by)
        verdict = Verdict(task=task.name, split="unlabeled", examples=rows, metric=metric)
        next_steps = sentences.next_steps(plan, verdict, label_maps)
        verdict.sentences = [sentences.on_no_labels(task), *on_shares, *next_steps]
        return verdict

    judge = _Judge(plan, records, held_out, split)
    report = metrics.tasks[task.name][split]
    verdict = judge.table(report) if task.is_table else judge.only_output(report)
    contest = (metrics.sharing or {}).get(task.name, {})
    if "lead" in contest:
        verdict.sharing_lead = [contest[key] for key in ("lead", "low", "high")]
    verdict.sentences += on_shares or sentences.on_sharing(verdict, len(plan.phases[0].tasks) > 1)
    for output in task.asked:
        prefix = f"{output.stored.name}: " if task.is_table else ""
        own = sentences.on_rowless_labels(output, plan.config.model.names is True)
        if output.name in (metrics.curves or {}):
            own.append(on_the_curve((metrics.curves or {})[output.name]))
        verdict.sentences += [prefix + sentence for sentence in own]
    verdict.sentences += sentences.next_steps(plan, verdict, label_maps)
    return verdict


def judge_tasks(
    plan: Plan, records: Records, held_out: Mapping[str, HeldOut], metrics: Metrics
) -> Verdict:
    """Return the verdict on a run of several tasks, of which none is the target."""
    quick = sum(map(records.tokens, plan.tasks)) <= MOST_BASELINE_TOKENS
    by_task = {}
    for name, task in plan.tasks.items():
        split = "test" if "test" in held_out[name].answers else "dev"
        judge = _Judge(plan, records, held_out[name], split, with_baseline=quick)
        report = metrics.tasks[name][split]
        by_task[name] = judge.table(report) if task.is_table else judge.only_output(report)
    each = list(by_task.values())
    alike = len({verdict.metric for verdict in each}) == 1
    verdict = Verdict(
        split="test" if all(verdict.split == "test" for verdict in each) else "dev",
        examples=sum(verdict.examples for verdict in each),
        metric=each[0].metric if alike else "score",
        score=fmean(verdict.score or 0 for verdict in each) if alike else None,
        tasks=by_task,
    )
    verdict.sentences = sentences.on_several_tasks(verdict, plan)
    return verdict


def _without_dev(plan: Plan, records: Records, held_out: HeldOut, metrics: Metrics) -> Verdict:
    task = plan.tasks[held_out.task]
    scored = "test" in held_out.answers
    if scored:
        judge, report = _Judge(plan, records, held_out, "test"), metrics.tasks[task.name]["test"]
        verdict = judge.table(report) if task.is_table else judge.only_output(report)
    else:
        rows, metric = task.stored.rows("unlabeled"), task.counted(plan.config.train.metric)
        verdict = Verdict(task=task.name, split="unlabeled", examples=rows, metric=metric)
    verdict.sentences.append(on_the_source(task, scored=scored))
    for name, found in (metrics.overview or {}).items():
        verdict.sentences += on_an_overview(name, found)
    verdict.sentences += sentences.next_steps(plan, verdict, {})
    return verdict


class _Judge:
    """Judges one task's answers for the rows of one split."""

    def __init__(
        self,
        plan: Plan,
        records: Records,
        held_out: HeldOut,
        split: str,
        *,
        with_baseline: bool = True,
    ) -> None:
        self._with_baseline = with_baseline
        self._task = task = plan.tasks[held_out.task]
        self._chosen_by = plan.config.train.metric
        self._records = records
        self._held_out = held_out
        self._rows = held_out.rows(records, split)
        self._marked = held_out.marked(records, split)
        splits = held_out.splits(records, split)
        self._split = "folds" if "train" in splits else split
        self._suggested = np.concatenate([records.suggested(task.name, each) for each in splits])
        self._leaked = np.zeros(len(self._rows), bool)
        if splits == [split] and paths_of(task.settings, split):  # mtl's own splits part no copies
            trained = _trained_copies(plan, records, task.name, split)
            self._leaked = np.isin(self._rows.copies, trained)

    def only_output(self, report: dict[str, Any]) -> Verdict:
        (output,) = self._task.outputs
        ours = self._answers(output)
        verdict = self._on_output(output, ours, report)
        loss = report["loss"] if self._chosen_by == "loss" else None
        verdict.sentences[:0] = [
            sentences.on_the_score(verdict, loss),
            *self._doubts(verdict, ours),
        ]
        return verdict

    def table(self, report: dict[str, Any]) -> Verdict:
        task = self._task
        outputs = {}
        for output in task.asked:
            name = str(output.stored.name)
            if name in report["outputs"]:
                outputs[name] = self._on_output(
                    output, self._answers(output), report["outputs"][name]
                )
        verdict = Verdict(
            task=task.name,
            split=self._split,
            examples=len(self._rows),
            metric=task.counted(self._chosen_by),
            score=fmean(each.score or 0 for each in outputs.values()),
            outputs=outputs,
        )
        all_right = AllRight.of(self._marked)
        if all_right is not None and len(all_right.right) >= min(
            FEWEST_OTHER_ROWS, len(self._rows) / 2
        ):
            verdict.metric = ALL_RIGHT
            verdict.examples = len(all_right.right)
            verdict.score = report[ALL_RIGHT]
            groups = self._rows.groups[all_right.complete]
            verdict.interval = list(share_interval(all_right.right, groups))
        doubts = self._doubts(verdict, None)
        verdict.sentences = [
            sentences.on_the_table(verdict, task),
            *doubts,
            *(sentences.on_an_output(name, each) for name, each in outputs.items()),
        ]
        return verdict

    def _doubts(self, verdict: Verdict, ours: _Answers | None) -> list[str]:
        """Count the scored rows that flatter the score or pull it down, and say so."""
        verdict.suggested = int(self._suggested.sum()) or None
        verdict.leaked = int(self._leaked.sum()) or None
        without = [ours and ours.on_the_others(rows) for rows in (self._leaked, self._suggested)]
        return [
            *sentences.on_leaked_rows(verdict, without[0]),
            *sentences.on_suggested_rows(verdict, without[1]),
        ]

    def _answers(self, output: TrainingOutput) -> _Answers:
        marked = self._marked[output.number]
        rows = self._rows.of_output(output.number)[marked.filled]
        predicted = marked.answer.decided[marked.filled]
        return _Answers(output.objective, rows, predicted, output.counted(self._chosen_by))

    def _on_output(self, output: TrainingOutput, ours: _Answers, report: dict[str, Any]) -> Verdict:
        """Return an output's figures, with the sentences on its baselines and its errors."""
        constant = best_constant(output, ours.rows.labels, ours.metric)
        verdict = Verdict(
            task=output.name,
            split=self._split,
            examples=len(ours.rows),
            metric=ours.metric,
            score=ours.score(),
            interval=list(ours.interval()),
            majority=ours._replace(predicted=constant).score(),
            suggested=int(self._suggested.sum()) or None,
        )
        has_rows = self._task.stored.holds_out
        quick = (
            has_rows
            and self._with_baseline
            and self._records.tokens(output.task) <= MOST_BASELINE_TOKENS
        )
        if quick:
            baseline = _baseline(self._records, output, self._held_out, self._split)
            verdict.baseline = ours._replace(predicted=baseline).score()
            verdict.baseline_lead = list(ours.lead_over(baseline))
        always = output.objective.in_words(constant[0], output.labels)
        verdict.sentences = [
            sentences.on_the_baselines(verdict, always, output.input.pair, has_rows),
            *output.objective.on_the_errors(report),
            *sentences.on_weak_classes(report, output.judged_by(self._chosen_by), output),
        ]
        return verdict


def _trained_copies(plan: Plan, records: Records, task: str, split: str) -> np.ndarray:
    """Return the `Rows.copies` of all that the model which answered this split has trained on."""
    trained = [np.zeros(0, np.int64)]
    trained += [
        records.copies(name, "train") for name, x in records.tasks.items() if x.rows("train")
    ]
    if split == "test" and plan.refits:
        trained.append(records.copies(task, "dev"))
    return np.concatenate(trained)


def _baseline(records: Records, task: TrainingOutput, held_out: HeldOut, split: str) -> np.ndarray:
    """Return a baseline's targets for the rows that the model is scored on."""

    def answers(rows: Labelled, asked: list[Texts]) -> np.ndarray:
        if not len(rows.texts):
            return task.objective.targets([()] * len(asked), len(task.labels))
        if task.input.pair:  # ten lines cannot compare two texts
            return tfidf(task, records.tokenizer, rows, asked)
        return ten_lines(task, rows, asked)

    if split != "folds":
        return answers(own_rows(records, task.name, split), records.texts(task.name, split))
    rows = held_out.rows(records, "dev")
    every = Labelled(held_out.texts(records, "dev"), rows.of_output(task.number).labels)
    known = task.objective.is_known(every.targets)

    def answer_fold(usable: np.ndarray, asked: np.ndarray) -> np.ndarray:
        return answers(every.where(known & usable), list(every.where(asked).texts))

    folds = training_folds(records, task.task).with_one_more(records.rows(task.task, "dev"))
    return folds.answer(answer_fold)[rows.filled(task.number)]
