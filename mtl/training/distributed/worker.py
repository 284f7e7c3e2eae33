"""A worker other than the chief: it takes the steps that it is told to, and writes nothing."""

import logging
from collections.abc import Callable

from mtl.data.records.store import Records
from mtl.errors import RunError
from mtl.planning.plan import Plan
from mtl.training import step
from mtl.training.distributed.devices import Devices, Message
from mtl.training.process import Interruption
from mtl.training.stepper import Stepper, StepRequest

log = logging.getLogger(__name__)


def work(devices: Devices, read_run: Callable[[], tuple[Plan, Records]]) -> None:
    """`read_run` is called once the chief has prepared the run folder."""
    run = None
    with Interruption() as interruption:
        while True:
            message, numbers = devices.listen(interruption.requested)
            if message == Message.END:
                if numbers[0]:
                    raise RunError("The chief has stopped, and its log says why.")
                return
            if message == Message.PHASE:
                resolved, records = run = run or read_run()
                phase = [*resolved.phases, *resolved.refits][int(numbers[0])]
                log.info("Phase %s, on %s.", phase.name, devices.name)
                # The strategy gives each new variable the chief's value, restored or not.
                stepper = Stepper(resolved.config, phase, records, devices, {})
                continue
            rows = numbers.reshape(-1, len(StepRequest._fields)).tolist()
            requests = [StepRequest._make([*map(int, row[:-1]), row[-1]]) for row in rows]
            stepper.run(step.train_step if message == Message.TRAIN else step.task_loss, requests)
