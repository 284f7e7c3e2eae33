"""The outer loop: phases, steps, evaluations, checkpoints and stops, in plain Python."""

import logging
import math
import time
from functools import partial
from pathlib import Path

import numpy as np

from mtl.backend import tf
from mtl.errors import RunError
from mtl.evaluation import merit
from mtl.files import Arrays
from mtl.training import runtime, validation
from mtl.training.checkpoints import Checkpoints
from mtl.training.heritage import Heritage
from mtl.training.journal import Journal
from mtl.training.plan import FINETUNE, Phase, Plan
from mtl.training.progress import Evaluation, OnStep, Progress
from mtl.training.schedules import schedule_for
from mtl.training.state import State
from mtl.training.stepper import Stepper
from mtl.training.stopping import best_for, out_of_patience, ranked, watched
from mtl.training.team import Message, Team

log = logging.getLogger(__name__)


class Trainer:
    def __init__(self, plan: Plan, folder: Path, team: Team, on_step: OnStep | None = None) -> None:
        self.team = team
        self.plan, self.folder, self.on_step = plan, folder, on_step
        self.settings = plan.config.train
        wanted = partial(validation.still_wanted, plan)
        self.checkpoints = Checkpoints(
            folder / "checkpoints", self.settings.keep_checkpoints, wanted
        )
        self.validate = validation.Validator(plan)
        self.heritage = Heritage(plan) if plan.config.start_from else None

    def run(self) -> Progress:
        """Train to the end, from the newest checkpoint if there is one."""
        self.progress, restored = self.checkpoints.restore() or (Progress(), None)
        if restored is not None:
            log.info("Resuming from step %d.", self.progress.step)
        self._saved_step = self.progress.step
        self.journal = Journal(
            self.folder / "history.jsonl", self.folder / "tensorboard", self.progress.history_bytes
        )
        self.profiler = runtime.Profiler(self.settings.profile, self.folder / "tensorboard")
        try:
            with (
                runtime.Interruption() as self.interruption,
                runtime.numerics(self.settings.debug_numerics),
            ):
                for phase in self.plan.phases[self.progress.phase :]:
                    self._run_phase(phase, restored)
                    self.progress, restored = self.progress.next_phase(), None
        finally:
            self.profiler.stop()
            self.journal.close()
        return self.progress

    def _run_phase(self, phase: Phase, restored: Arrays | None) -> None:
        progress = self.progress
        progress.phase_name = phase.name
        self._set_limits(phase)
        if restored is None and (reason := self._limit_reached()):
            log.warning("Skipping the phase %s: %s. Raise it to run that too.", phase.name, reason)
            return
        if restored is None and phase.name == FINETUNE:
            task = phase.tasks[0]
            start = best_for(task, progress.evaluations, self.settings.metric, task)
            restored = self.checkpoints.weights(start.file)
        elif restored is None and self.heritage is not None:
            restored = self.heritage.weights(phase)
        self.team.tell(Message.PHASE, [progress.phase])
        with self.team.strategy.scope():
            self.phase, self.state = phase, State(self.plan, phase, restored)
        self.stepper = Stepper(self.plan, phase, self.state, self.team)
        self.schedule = schedule_for(self.plan, phase, progress.schedule)
        log.info(
            "Phase %s: at most %d steps, %d in an epoch.",
            phase.name,
            self._most_steps,
            phase.steps_per_epoch,
        )

        self._clock = time.monotonic()
        while not (reason := self._limit_reached() or self._overfitting()):
            if self.interruption.requested or self.team.asked_to_stop:
                self._save()
                raise KeyboardInterrupt(
                    f"Stopped and saved at step {progress.step}. Run the same command to go on."
                )
            self._steps()
            evaluating = progress.phase_step % self.plan.eval_every(phase) == 0
            if evaluating:
                self._evaluate()
            elif progress.step % self.settings.log_every == 0:
                self._log_window()
            every = self.settings.checkpoint_every
            if evaluating if every == "auto" else progress.step % every == 0:
                self._save()
        if not progress.evaluations or progress.evaluations[-1].step != progress.step:
            self._evaluate()
        self._save()
        log.info("The phase %s ends at step %d: %s.", phase.name, progress.step, reason)
        self._average()

    def _set_limits(self, phase: Phase) -> None:
        """A phase may use what is left of the run's limits; tasks trained alone share them."""
        progress, train = self.progress, self.settings
        self._essential = progress.phase == 0 or self.plan.config.model.sharing == "none"
        sharers = (
            len(self.plan.phases) - progress.phase
            if self.plan.config.model.sharing == "none"
            else 1
        )
        self._most_steps = self.plan.epochs(phase) * phase.steps_per_epoch
        self._step_limit = "train.max_epochs"
        if train.max_steps is not None:
            left = (train.max_steps - (progress.step - progress.phase_step)) // sharers
            if left < self._most_steps:
                self._most_steps, self._step_limit = left, "train.max_steps"
        self._most_seconds = (60 * (train.max_minutes or math.inf) - progress.phase_began) / sharers

    def _limit_reached(self) -> str | None:
        progress = self.progress
        if self._essential and progress.phase_step == 0:
            return None
        if progress.phase_step >= self._most_steps:
            return f"{self._step_limit} is reached"
        if progress.seconds - progress.phase_began >= self._most_seconds:
            return "train.max_minutes is reached"
        return None

    def _overfitting(self) -> str | None:
        metric, patience = self.settings.metric, self.settings.patience
        scored = self.progress.scored(self.phase.name)
        if not scored or scored[-1].step != self.progress.step:
            return None
        if out_of_patience([watched(e, metric, self.plan.config.target) for e in scored], patience):
            return f"overfitting, with no better dev {metric} in {patience} evaluations"
        return None

    def _steps_in_call(self) -> int:
        """As many as may run before the loop has something to do or to decide."""
        progress, train = self.progress, self.settings
        if self.schedule.adapts or train.profile or train.debug_numerics:
            return 1
        periods = [
            (progress.phase_step, self.plan.eval_every(self.phase)),
            (progress.step, train.log_every),
        ]
        periods += (
            [] if train.checkpoint_every == "auto" else [(progress.step, train.checkpoint_every)]
        )
        until = (period - step % period for step, period in periods)
        return min(self.team.steps_per_call, max(self._most_steps - progress.phase_step, 1), *until)

    def _steps(self) -> None:
        progress, began = self.progress, time.monotonic()
        timed = (progress.seconds - progress.phase_began) / max(self._most_seconds, 1e-9)
        choices, orders = [], []
        for _ in range(self._steps_in_call()):
            choices.append(self.schedule.choose(progress.phase_step))
            done = max((progress.phase_step + 0.5) / max(self._most_steps, 1), timed)
            orders.append(self.stepper.take(self.schedule.lessons[choices[-1]], progress, done))
        try:
            with self.profiler.step(progress.step + 1):
                results = self.stepper.train(orders)
        except tf.errors.InvalidArgumentError as error:
            raise self._diverged(
                self.phase.tasks[orders[0].task], progress.step + 1, runtime.culprit(error)
            ) from None

        seconds = (time.monotonic() - began) / len(orders)
        for choice, order, values in zip(choices, orders, results, strict=False):
            task = self.phase.tasks[order.task]
            progress.step += 1
            if values.pop("diverged"):
                where = "in the loss or the gradient (train.debug_numerics=true finds the op)"
                raise self._diverged(task, progress.step, where)
            gain = values["loss"] - self.stepper.loss(order) if self.schedule.needs_gain else 0
            self.schedule.after_step(choice, values["loss"], gain)
            sums = progress.window.setdefault(task, {})
            for name, value in (values | {"steps": 1, "seconds": seconds}).items():
                sums[name] = sums.get(name, 0.0) + value
        now = time.monotonic()
        progress.seconds, self._clock = progress.seconds + now - self._clock, now
        if self.on_step:
            self.on_step(self.phase.name, progress.phase_step, self._most_steps)

    def _diverged(self, task: str, step: int, where: str) -> RunError:
        kept = "No checkpoint had been written. Train again with"
        if self._saved_step:
            kept = (
                f"The last good weights are the checkpoint of step {self._saved_step}. "
                "Train again with --overwrite and"
            )
        return RunError(
            f"Step {step}: the task {task!r} gave a non-finite value {where}. {kept} a lower "
            "train.learning_rate or train.embedding_rate."
        )

    def _entry(self, kind: str, **content: object) -> None:
        self.journal.write(
            {"step": self.progress.step, "phase": self.phase.name, "kind": kind, **content}
        )

    def _log_window(self) -> None:
        window, self.progress.window = self.progress.window, {}
        if not window:
            return
        steps, tokens, seconds = (
            sum(s[k] for s in window.values()) for k in ("steps", "tokens", "seconds")
        )
        unused = {
            "steps",
            "tokens",
            "seconds",
            *["discriminator_accuracy"] * (not self.stepper.adversary),
        }
        names = [lesson.name for lesson in self.schedule.lessons]
        self._entry(
            "train",
            tasks={
                task: {
                    name: total / sums["steps"]
                    for name, total in sums.items()
                    if name not in unused and (name != "distillation" or self.plan.is_taught(task))
                }
                | {"steps": self.progress.task_steps[task]}
                for task, sums in sorted(window.items())
            },
            speed={"steps_per_second": steps / seconds, "tokens_per_second": tokens / seconds},
            policy=dict(zip(names, self.schedule.policy().round(4).tolist(), strict=True)),
        )

    def _evaluate(self) -> None:
        self._log_window()
        self.schedule.after_evaluation(self._score(self.state.snapshot(), []).scores)

    def _score(self, snapshot: Arrays, averaged: list[int]) -> Evaluation:
        metric, target = self.settings.metric, self.plan.config.target
        scores, samples = self.validate(self.phase, snapshot)
        for task, values in scores.items():
            if not math.isfinite(values["loss"]):
                raise self._diverged(task, self.progress.step, "on its dev rows")
        evaluation = Evaluation(self.progress.step, self.phase.name, scores, averaged)
        self.checkpoints.save_weights(evaluation, snapshot)
        self.progress.evaluations.append(evaluation)
        best = ranked(
            [e for e in self.progress.evaluations if e.phase == self.phase.name], metric, target
        )[0]
        now, top = (merit({metric: watched(e, metric, target)}, metric) for e in (evaluation, best))
        who = target if target in scores else self.phase.tasks[0] if len(scores) == 1 else "mean"
        weights = f" with the mean weights of {len(averaged)} evaluations" * bool(averaged)
        headline = f"{who} dev {metric} {now:.4f}{weights} (best {top:.4f} at step {best.step})"
        self._entry(
            "averaged" if averaged else "dev",
            tasks=scores,
            **({} if averaged else {"best": {metric: top, "step": best.step}, "samples": samples}),
            headline=headline,
        )
        return evaluation

    def _average(self) -> None:
        """Score the mean of several evaluations' weights, as one more candidate to keep."""
        chosen = validation.to_average(self.plan, self.progress)
        if len(chosen) < 2:
            return
        total = self.checkpoints.weights(chosen[0].file)
        frozen = {
            name: total.pop(name) for name in self.plan.frozen(self.phase)
        }  # not to be rounded
        for evaluation in chosen[1:]:
            weights = self.checkpoints.weights(evaluation.file)
            for name in total:
                total[name] += weights[name]
        mean = frozen | {name: array / len(chosen) for name, array in total.items()}
        self._score(mean, sorted(evaluation.step for evaluation in chosen))

    def _save(self) -> None:
        progress = self.progress
        if progress.phase_step == 0 or (self._saved_step, progress.history_bytes) == (
            progress.step,
            self.journal.size,
        ):
            return
        arrays = self.state.arrays()
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise self._diverged(", ".join(self.phase.tasks), progress.step, "in its weights")
        progress.history_bytes = self.journal.size
        self.checkpoints.save(progress, arrays)
        self._saved_step = progress.step
