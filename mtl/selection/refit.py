"""The last steps of the target's chosen network, which see its dev rows too."""

import logging
import math

from mtl.data.records.store import Records
from mtl.errors import RunError
from mtl.files import Arrays
from mtl.planning.phases import Network
from mtl.planning.plan import Plan
from mtl.training.distributed.devices import Devices, Message
from mtl.training.progress import Progress
from mtl.training.schedules import Stage
from mtl.training.stepper import Stepper

log = logging.getLogger(__name__)


def refit_network(
    plan: Plan,
    records: Records,
    devices: Devices,
    ended: Progress,
    network: Network,
    snapshot: Arrays,
) -> Arrays:
    """Return the snapshot after the refit, within what the loop that `ended` left of the limits.

    No held-out row is left to judge it, so it is short and slow. A stopped one is done again.
    """
    train, task = plan.config.train, network.task.name
    phase = next(each for each in plan.refits if each.networks[task].shape == network.shape)
    steps = min(phase.epochs * phase.steps_per_epoch, (train.max_steps or 2**62) - ended.step)
    if steps <= 0 or ended.seconds >= 60 * (train.max_minutes or math.inf):
        log.info("%s: the run's limits leave no step in which the network sees the dev rows.", task)
        return snapshot
    devices.tell(Message.PHASE, [len(plan.phases) + plan.refits.index(phase)])
    stepper = Stepper(plan.config, phase, records, devices, dict(snapshot))
    progress = Progress()
    for first in range(0, steps, stepper.steps_per_call):
        call = range(first, min(first + stepper.steps_per_call, steps))
        requests = [stepper.take(Stage(task), progress, (step + 0.5) / steps) for step in call]
        if any(values["diverged"] for values in stepper.train(requests)):
            raise RunError(
                f"The task {task!r} gave a non-finite value on its dev rows. Train again with a "
                "lower train.learning_rate or train.embedding_rate."
            )
    return stepper.state.snapshot()
