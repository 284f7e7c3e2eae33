"""The `mtl` command."""

from mtl.cli.commands import main

__all__ = ["main"]
