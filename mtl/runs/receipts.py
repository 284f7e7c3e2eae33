"""What mtl wrote where, so that it can tell its own untouched output from a user's work.

A table has no room for a checksum of its own, so the receipts lie in the user's cache folder.
"""

from contextlib import suppress
from pathlib import Path

from mtl.files import (
    DamagedFile,
    cache_folder,
    content_hash,
    make_cache_folder,
    read_json,
    real_path,
    value_hash,
    write_json,
)

MOST_RECEIPTS = 2_000  # the newest stay


def _receipt_of(path: Path) -> Path:
    """Return where the receipt for the file `path` is stored."""
    return cache_folder() / "receipts" / f"{value_hash(str(real_path(path)))[:32]}.json"


def write_receipt(path: Path, job: list[str]) -> None:
    """Note that `job` has just written this file. Where that fails, the file is merely unknown."""
    receipt = _receipt_of(path)
    with suppress(OSError):
        make_cache_folder()
        receipt.parent.mkdir(0o700, exist_ok=True)
        write_json(receipt, {"job": value_hash(job), "content": content_hash(path)})
        receipts = list(receipt.parent.glob("*.json"))
        if len(receipts) > MOST_RECEIPTS:
            oldest = min(receipts, key=lambda each: each.stat().st_mtime)
            oldest.unlink()


def why_not_own(path: Path, job: list[str]) -> str | None:
    """Return why the file is not the untouched output of `job`, for a message, or None if it is."""
    try:
        receipt = read_json(_receipt_of(path))
        content = receipt["content"]
        written_by = receipt["job"]
    except (DamagedFile, OSError, KeyError, TypeError):
        return "mtl cannot tell that it holds none of your work"
    if content != content_hash(path):
        return "it has been changed since mtl wrote it"
    if written_by != value_hash(job):
        return "mtl wrote it for another task or another input"
    return None
