"""A task's whole model at one evaluation: all its outputs, blended and decoded."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from mtl.core.objectives.objective import Answer
from mtl.core.scores import Scores
from mtl.model.joint import Joint
from mtl.planning.tasks import TrainingTask
from mtl.selection.candidates import Blended, Candidate
from mtl.selection.joints import fit_joint


@dataclass(frozen=True)
class Contender:
    """It has the answers for the task's held-out rows, by which it is chosen or not."""

    outputs: tuple[Blended, ...]
    joints: tuple[Joint, ...] = ()

    @classmethod
    def of(cls, outputs: Sequence[Blended], *, calibrate: bool) -> Self:
        """Return the contender of all a task's outputs, with a joint for each combination."""
        joints = []
        for output in outputs:
            members = [outputs[number] for number in output.candidate.output.stored.members or ()]
            if members:
                joints.append(fit_joint(members, output, calibrate=calibrate))
        return cls(tuple(outputs), tuple(joints))

    @property
    def first(self) -> Candidate:
        """The first output's candidate. All have the same network, evaluation and rows."""
        return self.outputs[0].candidate

    @property
    def task(self) -> TrainingTask:
        """The task that it is a model of."""
        return self.first.network.task

    @property
    def asked(self) -> tuple[Blended, ...]:
        """The outputs that the config names."""
        return self.outputs[: len(self.task.asked)]

    @cached_property
    def answers(self) -> list[Answer]:
        """What each output that is `asked` says about all the held-out rows."""
        logits = {x.candidate.output.stored.name: x.final_logits for x in self.outputs}
        together = {
            k: answer for joint in self.joints for k, answer in joint.answers(logits).items()
        }
        return [
            together.get(x.candidate.output.stored.name) or x.objective.answer(x.prob)
            for x in self.asked
        ]

    def _filled(self) -> list[tuple[Blended, np.ndarray, np.ndarray]]:
        """Return each output with its probabilities and targets, for the rows that answer it."""
        return [
            (x, answer.prob[x.candidate.filled], x.candidate.rows.labels[x.candidate.filled])
            for x, answer in zip(self.asked, self.answers, strict=True)
        ]

    def scores(self) -> Scores:
        """Return the scores of the held-out rows."""
        of_outputs = [x.objective.score(prob, truth) for x, prob, truth in self._filled()]
        return self.task.scores(of_outputs, len(self.first.rows))

    def losses(self) -> np.ndarray:
        """Return each held-out row's loss, summed over the outputs."""
        losses = np.zeros(len(self.first.rows))
        for output, prob, truth in self._filled():
            losses[output.candidate.filled] += output.objective.losses(prob, truth)
        return losses
