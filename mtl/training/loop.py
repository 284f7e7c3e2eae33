"""The outer loop: phases, steps, evaluations, checkpoints and stops, in plain Python."""

import logging
import math
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import NamedTuple

import numpy as np

from mtl.backend import tf
from mtl.console import OnStep
from mtl.core.parameters import named_arrays
from mtl.core.scores import merit
from mtl.data.records.store import Records
from mtl.errors import RunError, option
from mtl.files import Arrays
from mtl.network.architecture import HEAD, POOL, last_layer
from mtl.planning.phases import Phase
from mtl.planning.plan import Plan
from mtl.runs.folder import RunFolder
from mtl.training import process, validation
from mtl.training.checkpoints import Checkpoints, read_weights
from mtl.training.distributed.devices import Devices, Message
from mtl.training.history import History
from mtl.training.progress import Evaluation, Progress
from mtl.training.schedules import schedule_for
from mtl.training.stepper import Stepper
from mtl.training.stopping import Limits, overfitting, ranked, watched

log = logging.getLogger(__name__)
SOFTENING = 0.25


class Hooks(NamedTuple):
    """What the loop writes to and listens to, in every phase."""

    checkpoints: Checkpoints
    history: History
    profiler: process.Profiler
    interruption: process.Interruption
    on_step: OnStep | None


def train(
    plan: Plan,
    records: Records,
    run: RunFolder,
    devices: Devices,
    initial_weights: Callable[[Phase], Arrays] | None = None,
    on_step: OnStep | None = None,
) -> Progress:
    """Train every phase, from the newest checkpoint if there is one, and return how it ended.

    `initial_weights` gives those that a phase does not start afresh with.
    """
    config = plan.config
    wanted = partial(validation.still_wanted, plan)
    checkpoints = Checkpoints(run.checkpoints, config.train.keep_checkpoints, wanted)
    progress, given = checkpoints.restore() or (Progress(), {})
    if given:
        log.info("Resuming from step %d.", progress.step)
    with (
        closing(History(run.history, run.tensorboard, progress.history_bytes)) as history,
        closing(process.Profiler(config.train.profile, run.tensorboard)) as profiler,
        process.Interruption() as interruption,
        process.numerics(config.train.debug_numerics),
    ):
        hooks = Hooks(checkpoints, history, profiler, interruption, on_step)
        for phase in plan.phases[progress.phase :]:
            progress.phase_name = phase.name
            limits = Limits.of(config.train, plan.phases, progress)
            earlier = [e for e in progress.evaluations if e.phase == phase.follows]
            lacking = limits.at_steps if phase.follows and not earlier else None
            reason = limits.reached(progress) or lacking
            if reason and not given:
                log.warning(
                    "Skipping the phase %s: %s. Raise it to run that too.", phase.name, reason
                )
            else:
                if not given and phase.follows:
                    start = ranked(earlier, config.train.metric, config.target)[0]
                    given = read_weights(run.checkpoints, start)
                    if plan.phase(phase.follows).preliminary:
                        _soften_heads(phase, given)
                elif not given and initial_weights:
                    given = initial_weights(phase)
                devices.tell(Message.PHASE, [progress.phase])
                stepper = Stepper(config, phase, records, devices, given)
                Trainer(stepper, progress, limits, hooks).run()
            progress = progress.next_phase()
            given = {}
    return progress


def _soften_heads(phase: Phase, snapshot: Arrays) -> None:
    """Make the heads less sure, in place. Heads that know their rows by heart pass on noise."""
    softened = (*last_layer(HEAD), *last_layer(POOL))
    layouts = {group.name: group.layout for group in phase.groups if group.name in snapshot}
    for variable, layout in layouts.items():
        for name, array in named_arrays(layout, snapshot[variable]).items():
            if name.endswith(softened):
                array *= SOFTENING


class Trainer:
    """Trains one phase, and moves `progress` on."""

    def __init__(self, stepper: Stepper, progress: Progress, limits: Limits, hooks: Hooks) -> None:
        self.stepper = stepper
        self.progress = progress
        self.limits = limits
        self.hooks = hooks
        self.config = stepper.config
        self.phase = stepper.phase
        self.schedule = schedule_for(self.config, self.phase, progress.schedule)
        self.validate = validation.Validator(self.phase, stepper.records)
        self._saved_step = progress.step
        self._clock = time.monotonic()

    def run(self) -> None:
        """Take steps until a limit is reached or the dev score shows overfitting."""
        progress, phase, train = self.progress, self.phase, self.config.train
        log.info(
            "Phase %s: at most %d steps, %d in an epoch.",
            phase.name,
            self.limits.steps,
            phase.steps_per_epoch,
        )
        while not (reason := self._reason_to_stop()):
            if self.hooks.interruption.requested or self.stepper.devices.asked_to_stop:
                self._save()
                raise KeyboardInterrupt(
                    f"Stopped and saved at step {progress.step}. Run the same command to go on."
                )
            self._steps()
            evaluating = progress.phase_step % phase.eval_every == 0
            if evaluating and not self.schedule.waiting:
                self._evaluate()
            elif progress.step % train.log_every == 0:
                self._log_window()
            saving = evaluating
            if train.checkpoint_every != "auto":
                saving = progress.step % train.checkpoint_every == 0
            if saving:
                self._save()
        if not progress.evaluations or progress.evaluations[-1].step != progress.step:
            self._evaluate()
        self._save()
        progress.stops[phase.name] = reason
        log.info("The phase %s ends at step %d: %s.", phase.name, progress.step, reason)
        self._average()

    def _reason_to_stop(self) -> str | None:
        train, target = self.config.train, self.config.target
        return self.limits.reached(self.progress) or overfitting(train, target, self.progress)

    def _steps_in_call(self) -> int:
        """Return how many steps may run before the loop has something to do or to decide."""
        progress, train = self.progress, self.config.train
        if self.schedule.adapts or train.profile or train.debug_numerics:
            return 1
        periods = [(progress.phase_step, self.phase.eval_every), (progress.step, train.log_every)]
        if train.checkpoint_every != "auto":
            periods.append((progress.step, train.checkpoint_every))
        until = (period - step % period for step, period in periods)
        left = max(self.limits.steps - progress.phase_step, 1)
        return min(self.stepper.steps_per_call, left, *until)

    def _done(self) -> float:
        """Return the share of the phase that will have passed in the middle of the next step."""
        progress, limits = self.progress, self.limits
        timed = (progress.seconds - progress.phase_began) / max(limits.seconds, 1e-9)
        return max((progress.phase_step + 0.5) / max(limits.steps, 1), timed)

    def _steps(self) -> None:
        progress = self.progress
        began = time.monotonic()
        choices = []
        requests = []
        for _ in range(self._steps_in_call()):
            done = self._done()
            self.schedule.waiting = self.config.target if done < self.phase.head_start else None
            choices.append(self.schedule.choose(progress.phase_step))
            requests.append(self.stepper.take(self.schedule.stages[choices[-1]], progress, done))
        try:
            with self.hooks.profiler.step(progress.step + 1):
                results = self.stepper.train(requests)
        except tf.errors.InvalidArgumentError as error:
            task = self.phase.tasks[requests[0].task]
            raise self._diverged(task, progress.step + 1, process.culprit(error)) from None

        seconds = (time.monotonic() - began) / len(requests)
        for choice, request, values in zip(choices, requests, results, strict=False):
            task = self.phase.tasks[request.task]
            progress.step += 1
            if values.pop("diverged"):
                where = "in the loss or the gradient (train.debug_numerics=true finds the op)"
                raise self._diverged(task, progress.step, where)
            gain = values["loss"] - self.stepper.loss(request) if self.schedule.needs_gain else 0
            self.schedule.after_step(choice, values["loss"], gain)
            sums = progress.window.setdefault(task, {})
            for name, value in (values | {"steps": 1, "seconds": seconds}).items():
                sums[name] = sums.get(name, 0.0) + value
        now = time.monotonic()
        progress.seconds += now - self._clock
        self._clock = now
        if self.hooks.on_step:
            self.hooks.on_step(self.phase.name, progress.phase_step, self.limits.steps)

    def _diverged(self, task: str, step: int, where: str) -> RunError:
        kept = "No checkpoint had been written. Train again with"
        if self._saved_step:
            kept = (
                f"The last good weights are the checkpoint of step {self._saved_step}. "
                f"Train again with {option('overwrite')} and"
            )
        return RunError(
            f"Step {step}: the task {task!r} gave a non-finite value {where}. {kept} a lower "
            "train.learning_rate or train.embedding_rate."
        )

    def _entry(self, kind: str, **content: object) -> None:
        place = {"step": self.progress.step, "phase": self.phase.name}
        self.hooks.history.write(place | {"kind": kind} | content)

    def _log_window(self) -> None:
        window = self.progress.window
        self.progress.window = {}
        if not window:
            return
        seconds = sum(sums["seconds"] for sums in window.values())
        tasks = {}
        done = {name: sum(sums[name] for sums in window.values()) for name in ("steps", "tokens")}
        for task, sums in sorted(window.items()):
            unused = ["tokens", "seconds"]
            if not self.phase.discriminator:
                unused.append("discriminator_accuracy")
            if not self.phase.networks[task].task.has_teacher:
                unused.append("distillation")
            means = {name: x / sums["steps"] for name, x in sums.items() if name not in unused}
            tasks[task] = means | {"steps": self.progress.task_steps[task]}
        names = [stage.name for stage in self.schedule.stages]
        policy = dict(zip(names, self.schedule.policy().round(4).tolist(), strict=True))
        speed = {f"{name}_per_second": count / seconds for name, count in done.items()}
        self._entry("train", tasks=tasks, speed=speed, policy=policy)

    def _evaluate(self) -> None:
        self._log_window()
        self.schedule.after_evaluation(self._score(self.stepper.state.snapshot(), []).scores)

    def _score(self, snapshot: Arrays, averaged: list[int]) -> Evaluation:
        metric, target = self.config.train.metric, self.config.target
        scores, samples = self.validate(snapshot)
        for task, values in scores.items():
            if not math.isfinite(values["loss"]):
                raise self._diverged(task, self.progress.step, "on its dev rows")
        evaluation = Evaluation(
            step=self.progress.step, phase=self.phase.name, scores=scores, averaged=averaged
        )
        self.hooks.checkpoints.save_weights(evaluation, snapshot)
        self.progress.evaluations.append(evaluation)
        own = [e for e in self.progress.evaluations if e.phase == self.phase.name]
        best = ranked(own, metric, target)[0]
        now, top = (merit(watched(e, metric, target), metric) for e in (evaluation, best))
        who = self.phase.tasks[0] if len(scores) == 1 else "mean"
        if target in scores:
            who = target
        if who in scores and self.phase.networks[who].task.stored.labels_from:
            who += "'s sources'"
        weights = f" with the mean weights of {len(averaged)} evaluations" if averaged else ""
        headline = f"{who} dev {metric} {now:.4f}{weights} (best {top:.4f} at step {best.step})"
        details = {} if averaged else {"best": {metric: top, "step": best.step}, "samples": samples}
        self._entry("averaged" if averaged else "dev", tasks=scores, **details, headline=headline)
        return evaluation

    def _average(self) -> None:
        """Score the mean of several evaluations' weights, as one more candidate to keep."""
        chosen = validation.to_average(self.config.train, self.config.target, self.progress)
        if len(chosen) < 2:
            return
        folder = self.hooks.checkpoints.folder
        total = read_weights(folder, chosen[0])
        # The mean of equal weights would be rounded.
        frozen = {name: total.pop(name) for name in {g.name for g in self.phase.groups if g.frozen}}
        for evaluation in chosen[1:]:
            weights = read_weights(folder, evaluation)
            for name in total:
                total[name] += weights[name]
        mean = frozen | {name: array / len(chosen) for name, array in total.items()}
        self._score(mean, sorted(evaluation.step for evaluation in chosen))

    def _save(self) -> None:
        progress = self.progress
        size = self.hooks.history.size
        saved = self._saved_step == progress.step and progress.history_bytes == size
        if saved or progress.phase_step == 0:
            return
        arrays = self.stepper.state.arrays()
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise self._diverged(", ".join(self.phase.tasks), progress.step, "in its weights")
        progress.history_bytes = size
        self.hooks.checkpoints.save(progress, arrays)
        self._saved_step = progress.step
