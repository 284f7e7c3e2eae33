"""Ways into training below the command, for tests that start TensorFlow."""

from mtl.config.load import load_config
from mtl.data.records.store import Records
from mtl.planning.plan import make_plan
from mtl.runs.state import Inheritance
from mtl.training.distributed.devices import find_devices
from mtl.training.progress import Progress
from mtl.training.schedules import Stage
from mtl.training.stepper import Stepper
from mtl.workflows.prepare import prepare
from mtl.workflows.train import train
from support import config_for


def records_for(folder, tasks, **settings):
    prepare(load_config([config_for(folder, tasks, **settings)]), folder / "run")
    return Records(folder / "run" / "records")


def plan_for(folder, tasks, **settings):
    records = records_for(folder, tasks, **settings)
    return make_plan(load_config([folder / "config.yaml"]), records, Inheritance())


def kept_run(folder, tasks, name="run", **settings):
    """A finished run without exports or a report, which most tests do not need."""
    train(load_config([config_for(folder, tasks, **settings)]), folder / name, export=False)
    return folder / name


def at_step(monkeypatch, number, action):
    """Run `action(stepper)` just before this process's step `number`."""
    original, calls = Stepper.train, iter(range(1, 10**6))

    def train(self, *arguments):
        if next(calls) == number:
            action(self)
        return original(self, *arguments)

    monkeypatch.setattr(Stepper, "train", train)


def stepper_for(folder, tasks, phase=0, **settings):
    plan = plan_for(folder, tasks, **settings)
    records, devices = Records(folder / "run" / "records"), find_devices(plan.config.train)
    return Stepper(plan.config, plan.phases[phase], records, devices, {})


def step_once(stepper, task="a", done=0.5, progress=None):
    """The change in each variable, the step's statistics and its first replica's feed."""
    before = stepper.state.arrays()
    request = stepper.take(Stage(task), progress or Progress(), done)
    (statistics,) = stepper.train([request])
    changes = {name: after - before[name] for name, after in stepper.state.arrays().items()}
    return changes, statistics, stepper.feeds(request)[0][0]
