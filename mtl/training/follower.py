"""A worker other than the chief: it takes the steps that it is told to, and writes nothing."""

import logging
from collections.abc import Callable

from mtl.errors import RunError
from mtl.training import runtime, step
from mtl.training.plan import Plan
from mtl.training.state import State
from mtl.training.stepper import Order, Stepper
from mtl.training.team import Message, Team

log = logging.getLogger(__name__)


def follow(team: Team, read_plan: Callable[[], Plan]) -> None:
    """`read_plan` is called once the chief has prepared the run folder."""
    plan = None
    with runtime.Interruption() as interruption:
        while True:
            message, numbers = team.listen(interruption.requested)
            if message == Message.END:
                if numbers[0]:
                    raise RunError("The chief has stopped, and its log says why.")
                return
            if message == Message.PHASE:
                plan = plan or read_plan()
                phase = plan.phases[int(numbers[0])]
                log.info("Phase %s, on %s.", phase.name, team.name)
                # The strategy gives each new variable the chief's value, restored or not.
                with team.strategy.scope():
                    state = State(plan, phase)
                stepper = Stepper(plan, phase, state, team)
                continue
            rows = numbers.reshape(-1, len(Order._fields)).tolist()
            orders = [Order._make([*map(int, row[:-1]), row[-1]]) for row in rows]
            stepper.run(step.train_step if message == Message.TRAIN else step.task_loss, orders)
