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
    def invoke(self, ctx: click.Context) -> Any:
        # Imports and traces make millions of lasting objects, which are not worth looking through.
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


for _module, _names in (
    (setup_commands, "init"),
    (training_commands, "check prepare train compare"),
    (model_commands, "evaluate export predict serve"),
    (label_commands, "suggest audit diff"),
    (cache_commands, "cache"),
    (setup_commands, "schema completion"),
):
    for _name in _names.split():
        main.add_command(getattr(_module, _name))
