"""The command that shows and clears the store of vectors."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

import click

from mtl.cli import options, render
from mtl.errors import counted


@click.command()
@click.option("--clear", is_flag=True, help="Delete all the vectors. Runs and exports need none.")
@options.as_json
def cache(clear: bool, as_json: bool) -> None:
    """Show or clear the store of vectors that backbones and encoders fill.

    Example: mtl cache --clear
    """
    from mtl.data.cache import remove, size_limit, store_files
    from mtl.files import cache_folder

    limit = size_limit()
    if clear:
        for path in store_files():
            remove(path)
    found = store_files()
    files = [
        {
            "name": path.name,
            "bytes": status.st_size,
            "used": datetime.fromtimestamp(status.st_mtime).isoformat(" ", "minutes"),
        }
        for path, status in found.items()
    ]
    size = sum(status.st_size for status in found.values())
    store = {"folder": str(cache_folder()), "bytes": size, "limit_bytes": limit, "files": files}
    options.show(store, as_json, _lines)


def _lines(store: dict[str, Any]) -> Iterator[str]:
    """Yield a summary of the store, and then a table of its files."""
    files = store["files"]
    megabytes = store["bytes"] / 1e6
    limit = store["limit_bytes"] / 1e6
    yield (
        f"{store['folder']}: {counted(len(files), 'file')} of vectors, {megabytes:,.1f} MB "
        f"of at most {limit:,.0f} (MTL_CACHE_GB)."
    )
    if files:
        rows = [[file["name"], file["used"], f"{file['bytes'] / 1e6:,.1f}"] for file in files]
        yield from render.table([["file", "last used", "MB"], *rows], left=2)
