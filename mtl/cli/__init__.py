"""The `mtl` command: arguments in, text out."""

import atexit
import gc
from typing import Any

import click

from mtl.cli import (
    cache_commands,
    failures,
    label_commands,
    model_commands,
    setup_commands,
    training_commands,
)
from mtl.version import VERSION


class _Commands(click.Group):
    """The group of commands. It reports errors as messages, and lists commands as added."""

    def invoke(self, ctx: click.Context) -> Any:
        # Imports and traces make millions of lasting objects. They are not worth the garbage
        # collector's time, either during the work or at exit.
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
        with failures.reporting():
            return super().invoke(ctx)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(VERSION, prog_name="mtl")
def main() -> None:
    """Train text classifiers on several tasks at once, and export each as one frozen graph.

    INPUT is one YAML config, or data files that each become a task.
    """


# --help lists the commands in this order.
main.add_command(setup_commands.init)
main.add_command(training_commands.check)
main.add_command(training_commands.prepare)
main.add_command(training_commands.train)
main.add_command(training_commands.compare)
main.add_command(model_commands.evaluate)
main.add_command(model_commands.export)
main.add_command(model_commands.predict)
main.add_command(model_commands.serve)
main.add_command(label_commands.suggest)
main.add_command(label_commands.audit)
main.add_command(label_commands.diff)
main.add_command(cache_commands.cache)
main.add_command(setup_commands.schema)
main.add_command(setup_commands.completion)
