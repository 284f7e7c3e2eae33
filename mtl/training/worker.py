"""A worker other than the chief: it takes the steps that it is told to, and writes nothing."""

import logging
from collections.abc import Callable

import numpy as np

from mtl.data.records.store import Records
from mtl.errors import RunError
from mtl.planning.plan import Plan
from mtl.training import step
from mtl.training.distributed.devices import Devices, Message
from mtl.training.process import Interruption
from mtl.training.stepper import Stepper, StepRequest

log = logging.getLogger(__name__)


def work(devices: Devices, read_run: Callable[[], tuple[Plan, Records]]) -> None:
    """Do what the chief says until it ends the run. Raise `RunError` if the chief has failed.

    `read_run` is called once, after the chief has prepared the run folder.
    """
    run = None
    with Interruption() as interruption:
        while True:
            message, numbers = devices.listen(interruption.requested)
            if message == Message.END:
                chief_failed = numbers[0]
                if chief_failed:
                    raise RunError("The chief has stopped, and its log says why.")
                return
            if message == Message.PHASE:
                if run is None:
                    run = read_run()
                plan, records = run
                phase = [*plan.phases, *plan.refits][int(numbers[0])]
                log.info("Phase %s, on %s.", phase.name, devices.name)
                # The strategy gives each new variable the chief's value, restored or not.
                stepper = Stepper(plan.config, phase, records, devices, {})
                continue
            body = step.train_step if message == Message.TRAIN else step.task_loss
            stepper.run(body, _requests(numbers))


def _requests(numbers: np.ndarray) -> list[StepRequest]:
    """Return the requests that the chief sent as floats. All fields but the last are integers."""
    rows = numbers.reshape(-1, len(StepRequest._fields)).tolist()
    return [StepRequest._make([*map(int, integers), done]) for *integers, done in rows]
