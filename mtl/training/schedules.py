"""Which task each step trains.

A schedule gives a policy: the probability of each stage. The draw is a function of the seed and
the step, and whatever a schedule learns is in `state`, which checkpoints hold.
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
    task: str
    bucket: int = -1  # a quartile of the task's rows by length, or -1 for all rows

    @property
    def name(self) -> str:
        return self.task if self.bucket < 0 else f"{self.task}/length-{self.bucket + 1}"


class Schedule:
    adapts = False  # whether a step's result can change the next choice
    waiting: str | None = None  # a task that `Sampled` does not draw yet
    needs_gain = False  # whether `after_step` wants the batch's loss measured a second time

    def __init__(self, stages: list[Stage], seed: int, state: dict[str, Any]) -> None:
        self.stages, self.seed, self.state = stages, seed, state

    def policy(self) -> np.ndarray:
        return np.full(len(self.stages), 1 / len(self.stages))

    def choose(self, step: int) -> int:
        bounds = np.cumsum(self.policy())
        draw = np.random.default_rng([self.seed, step]).random() * bounds[-1]
        return int(np.searchsorted(bounds, draw, side="right"))

    def after_step(self, stage: int, loss: float, gain: float) -> None:
        """`gain` is how far the step lowered its own batch's loss."""

    def after_evaluation(self, scores: dict[str, Scores]) -> None:
        """Called with each task's dev scores."""


class Alternating(Schedule):
    def choose(self, step: int) -> int:
        return step % len(self.stages)


class Sampled(Schedule):
    def __init__(self, stages: list[Stage], seed: int, weights: np.ndarray) -> None:
        super().__init__(stages, seed, {})
        self._weights = weights

    def policy(self) -> np.ndarray:
        weights = self._weights * [stage.task != self.waiting for stage in self.stages]
        return weights / weights.sum()


class Bandit(Schedule):
    """Exp3.S, rewarded by prediction gain (Graves et al. 2017)."""

    adapts = needs_gain = True
    # The paper's rate, 0.001, is for runs a hundred times longer than these.
    RATE, EXPLORATION, REMEMBERED = 0.01, 0.05, 500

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
        gains = self.state["gains"] = [*self.state["gains"][1 - self.REMEMBERED :], gain]
        low, high = np.quantile(gains, [0.2, 0.8])
        reward = 2 * (np.clip(gain, low, high) - low) / (high - low) - 1 if high > low else 0.0
        weights = np.array(self.state["weights"])
        weights[stage] *= math.exp(self.RATE * reward / self.policy()[stage])
        # Each arm passes a little weight to the others, so that one left behind can return.
        self.state["rounds"] += 1
        share = 1 / self.state["rounds"]
        weights = (1 - share) * weights + share * (weights.sum() - weights) / (len(weights) - 1)
        self.state["weights"] = (weights / weights.sum()).tolist()


class LookBackAndForward(Schedule):
    """Stages in order, with a share of earlier and later ones. It stays on the last."""

    adapts = True
    WINDOW = 20

    def __init__(self, stages: list[Stage], seed: int, state: dict[str, Any], train: Train) -> None:
        super().__init__(stages, seed, state)
        self.settings = train.lessons
        self.metric = "loss" if self.settings.signal == "loss" else train.metric
        if not state:
            state.update(current=0, losses=[], merits=[])

    def policy(self) -> np.ndarray:
        current, policy = self.state["current"], np.zeros(len(self.stages))
        policy[:current] = self.settings.back / max(current, 1)
        policy[current + 1 :] = self.settings.forward / max(len(policy) - current - 1, 1)
        policy[current] = 1 - policy.sum()
        return policy

    def after_step(self, stage: int, loss: float, gain: float) -> None:
        if self.settings.signal == "loss" and stage == self.state["current"]:
            self.state["losses"].append(loss)
            if len(self.state["losses"]) == self.WINDOW:
                self._read(float(np.mean(self.state["losses"])))

    def after_evaluation(self, scores: dict[str, Scores]) -> None:
        if self.settings.signal == "dev":
            self._read(score_by(scores[self.stages[self.state["current"]].task], self.metric))

    def _read(self, value: float) -> None:
        merits = [*self.state["merits"], merit(value, self.metric)]
        bar = self.settings.threshold
        passed = bar is not None and merits[-1] > merit(bar, self.metric)
        self.state.update(losses=[], merits=merits)
        if passed or out_of_patience(merits, self.settings.stall):
            self.state.update(
                current=min(self.state["current"] + 1, len(self.stages) - 1), merits=[]
            )


def schedule_for(config: Config, phase: Phase, state: dict[str, Any]) -> Schedule:
    train, stages = config.train, [Stage(task) for task in phase.tasks]
    if train.schedule == "lessons" and train.lessons.over == "lengths":
        # Any other tasks come first, whole.
        last = config.target if config.target in phase.tasks else phase.tasks[-1]
        stages.remove(Stage(last))
        stages += [Stage(last, bucket) for bucket in range(BUCKETS)]
    if train.schedule == "alternating" or len(stages) == 1:
        return Alternating(stages, config.seed, state)
    if train.schedule == "bandit":
        return Bandit(stages, config.seed, state)
    if train.schedule == "lessons":
        return LookBackAndForward(stages, config.seed, state, train)
    sizes = np.array([n.task.stored.rows("train") for n in phase.networks.values()])
    weights = np.array([n.task.settings.weight for n in phase.networks.values()])
    return Sampled(stages, config.seed, weights * (sizes / sizes.max()) ** (1 / train.temperature))
