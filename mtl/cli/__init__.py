"""The `mtl` command: arguments in, text out."""

from typing import Any

import click

from mtl.cli import failures, setup, training, using
from mtl.version import VERSION


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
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


for _command in (
    setup.init,
    *(training.check, training.prepare, training.train, training.compare),
    *(using.evaluate, using.export, using.predict, using.serve),
    *(setup.schema, setup.completion),
):
    main.add_command(_command)
