"""Which task each step trains.

A schedule gives a policy: the probability of each stage. The draw is a function of the seed and
the step, and whatever a schedule learns is in `state`, which checkpoints hold.

A new one subclasses `Schedule`, and keeps what it learns in its `state`, which checkpoints store.
Name it in `schedule_for` and in the schema.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from mtl.config.schema import Config, Train
from mtl.core.scores import Scores, merit, score_by
from mtl.data.records.batches import BUCKETS
from mtl.planning.phases import Phase
from mtl.training.stopping import out_of_patience


@dataclass(frozen=True)
class Stage:
    """The rows that a step may draw its batch from: those of a task, or a part of them."""

    task: str
    bucket: int = -1  # a quartile of the task's rows by length, or -1 for all rows

    @property
    def name(self) -> str:
        """The stage's name in the history and in checkpoints."""
        return self.task if self.bucket < 0 else f"{self.task}/length-{self.bucket + 1}"


class Schedule:
    """Chooses a stage for each step. This base class draws all stages equally often."""

    adapts = False  # whether a step's result can change the next choice
    waiting: str | None = None  # a task that `Sampled` does not draw yet
    needs_gain = False  # whether `after_step` wants the batch's loss measured a second time

    def __init__(self, stages: list[Stage], seed: int, state: dict[str, Any]) -> None:
        self.stages = stages
        self.seed = seed
        self.state = state

    def policy(self) -> np.ndarray:
        """Return the probability of each stage for the next step."""
        return np.full(len(self.stages), 1 / len(self.stages))

    def choose(self, step: int) -> int:
        """Return the index of the stage that the phase's step number `step` trains."""
        bounds = np.cumsum(self.policy())
        draw = np.random.default_rng([self.seed, step]).random() * bounds[-1]
        return int(np.searchsorted(bounds, draw, side="right"))

    def after_step(self, stage: int, loss: float, gain: float) -> None:
        """Learn from a step of `stage`. `gain` is how far it lowered its own batch's `loss`."""

    def after_evaluation(self, scores: dict[str, Scores]) -> None:
        """Learn from an evaluation. `scores` has each task's dev scores."""


class Alternating(Schedule):
    """Takes the stages in turn."""

    def choose(self, step: int) -> int:
        return step % len(self.stages)


class Sampled(Schedule):
    """Draws the stages in proportion to fixed weights, except those of the `waiting` task."""

    def __init__(self, stages: list[Stage], seed: int, weights: np.ndarray) -> None:
        super().__init__(stages, seed, {})
        self._weights = weights

    def policy(self) -> np.ndarray:
        is_waiting = [stage.task == self.waiting for stage in self.stages]
        weights = np.where(is_waiting, 0.0, self._weights)
        return weights / weights.sum()


class Bandit(Schedule):
    """Favours the stages whose steps lower the loss most.

    This is Exp3.S, rewarded by prediction gain (Graves et al. 2017).
    """

    adapts = True
    needs_gain = True
    # The paper's rate, 0.001, is for runs a hundred times longer than these.
    RATE = 0.01
    EXPLORATION = 0.05  # the share of the policy that is spread evenly
    REMEMBERED = 500  # so many of the latest gains set the scale of a reward

    def __init__(self, stages: list[Stage], seed: int, state: dict[str, Any]) -> None:
        super().__init__(stages, seed, state)
        if not state:
            state.update(weights=[1 / len(stages)] * len(stages), gains=[], rounds=1)

    def policy(self) -> np.ndarray:
        weights = np.array(self.state["weights"])
        return (1 - self.EXPLORATION) * weights + self.EXPLORATION / len(weights)

    def after_step(self, stage: int, loss: float, gain: float) -> None:
        if not math.isfinite(gain):
            return  # the next step reports it
        self.state["gains"] = [*self.state["gains"], gain][-self.REMEMBERED :]
        reward = self._reward(gain)
        weights = np.array(self.state["weights"])
        weights[stage] *= math.exp(self.RATE * reward / self.policy()[stage])
        # Each arm passes a little weight to the others, so that one left behind can return.
        self.state["rounds"] += 1
        share = 1 / self.state["rounds"]
        weights = (1 - share) * weights + share * (weights.sum() - weights) / (len(weights) - 1)
        self.state["weights"] = (weights / weights.sum()).tolist()

    def _reward(self, gain: float) -> float:
        """Scale `gain` to between -1 and 1, by the 20th and 80th percentile of the latest gains."""
        low, high = np.quantile(self.state["gains"], [0.2, 0.8])
        if high > low:
            return 2 * (np.clip(gain, low, high) - low) / (high - low) - 1
        return 0.0


class LookBackAndForward(Schedule):
    """Goes through the stages in order, with a share of steps for earlier and later ones.

    It stays on the last stage once it is there.
    """

    adapts = True
    WINDOW = 20  # the mean of so many training losses makes one score

    def __init__(self, stages: list[Stage], seed: int, state: dict[str, Any], train: Train) -> None:
        super().__init__(stages, seed, state)
        self.settings = train.lessons
        self.metric = "loss" if self.settings.signal == "loss" else train.metric
        if not state:
            state.update(current=0, losses=[], merits=[])

    def policy(self) -> np.ndarray:
        current = self.state["current"]
        policy = np.zeros(len(self.stages))
        policy[:current] = self.settings.back / max(current, 1)
        policy[current + 1 :] = self.settings.forward / max(len(policy) - current - 1, 1)
        policy[current] = 1 - policy.sum()
        return policy

    def after_step(self, stage: int, loss: float, gain: float) -> None:
        if self.settings.signal == "loss" and stage == self.state["current"]:
            self.state["losses"].append(loss)
            if len(self.state["losses"]) == self.WINDOW:
                self._note_score(float(np.mean(self.state["losses"])))

    def after_evaluation(self, scores: dict[str, Scores]) -> None:
        if self.settings.signal == "dev":
            task = self.stages[self.state["current"]].task
            self._note_score(score_by(scores[task], self.metric))

    def _note_score(self, value: float) -> None:
        """Note a score of the current stage, and move on if it is good enough or has stalled."""
        merits = [*self.state["merits"], merit(value, self.metric)]
        bar = self.settings.threshold
        passed = bar is not None and merits[-1] > merit(bar, self.metric)
        self.state.update(losses=[], merits=merits)
        if passed or out_of_patience(merits, self.settings.stall):
            next_stage = min(self.state["current"] + 1, len(self.stages) - 1)
            self.state.update(current=next_stage, merits=[])


def schedule_for(config: Config, phase: Phase, state: dict[str, Any]) -> Schedule:
    """Return the schedule that `config` asks for, over the tasks of `phase`.

    `state` is empty at first, or comes from a checkpoint. The schedule changes it in place.
    """
    train = config.train
    stages = [Stage(task) for task in phase.tasks]
    if train.schedule == "lessons" and train.lessons.over == "lengths":
        # One task is divided by length. Any others come before it, undivided.
        last = config.target if config.target in phase.tasks else phase.tasks[-1]
        stages.remove(Stage(last))
        stages += [Stage(last, bucket) for bucket in range(BUCKETS)]
    if train.schedule == "alternating" or len(stages) == 1:
        return Alternating(stages, config.seed, state)
    if train.schedule == "bandit":
        return Bandit(stages, config.seed, state)
    if train.schedule == "lessons":
        return LookBackAndForward(stages, config.seed, state, train)
    tasks = [network.task for network in phase.networks.values()]
    sizes = np.array([task.stored.rows("train") for task in tasks])
    weights = np.array([task.settings.weight for task in tasks])
    return Sampled(stages, config.seed, weights * (sizes / sizes.max()) ** (1 / train.temperature))
