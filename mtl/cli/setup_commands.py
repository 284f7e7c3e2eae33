"""The commands that set up a config, an editor and a shell."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from mtl.cli import options


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=options.PATH)
@click.option("--out", type=options.PATH, default="config.yaml", help="Default: config.yaml.")
@options.columns
@options.target
@options.settings
def init(
    files: Sequence[Path], out: Path, target: str | None, overrides: Sequence[str], **columns: Any
) -> None:
    """Write a commented config for data files.

    Example: mtl init general.csv mine.csv --target mine
    """
    from mtl.workflows.init import init

    config = options.config(files, overrides, columns, target=target)
    schema_path = init(config, out)
    options.echo(f"Config: {out}", f"Its schema, for editors: {schema_path}")
    options.echo(f"Next: mtl check {shlex.quote(str(out))}")


@click.command()
def schema() -> None:
    """Print the config's JSON Schema, for editors.

    Example: mtl schema > mtl.schema.json
    """
    from mtl.config.schema import json_schema

    click.echo(json_schema(), nl=False)


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that makes a shell complete mtl's commands.

    Example: eval "$(mtl completion bash)"
    """
    from click.shell_completion import shell_complete

    shell_complete(
        context.find_root().command,
        ctx_args={},
        prog_name="mtl",
        complete_var="_MTL_COMPLETE",
        instruction=f"{shell}_source",
    )
