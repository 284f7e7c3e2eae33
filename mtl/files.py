"""Atomic writes, content hashes, and the two containers that every stored format uses."""

import hashlib
import json
import os
import re
import shutil
import stat
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from mtl.errors import InputError, option

Arrays = dict[str, np.ndarray]
PARTIAL = ".partial"
SAVED_MODEL = "saved_model.pb"  # in a SavedModel's folder


class DamagedFile(InputError):
    """A file that mtl wrote is cut short or altered."""


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch file that takes the name `path` only if the block succeeds.

    A symbolic link keeps pointing at the new content, and a replaced file keeps its permissions.
    """
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the name of a file to write.")
    path = real_path(path)
    replaced = path.stat() if path.exists() else None
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = _scratch_beside(path)
    try:
        scratch.touch(0o600 if replaced else 0o666)
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        if replaced:
            _copy_permissions(replaced, scratch)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def _copy_permissions(source: os.stat_result, target: Path) -> None:
    """Give `target` the mode of `source`, and its group and owner where that is allowed."""
    # Either may not be ours to give, and Windows has no `chown`.
    with suppress(OSError, AttributeError):
        os.chown(target, uid=-1, gid=source.st_gid)
    with suppress(OSError, AttributeError):
        os.chown(target, uid=source.st_uid, gid=-1)
    target.chmod(stat.S_IMODE(source.st_mode))


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """Yield `path` if it exists, else a hidden folder that takes its name if the block succeeds."""
    if path.is_dir():
        yield path
        return
    scratch = _scratch_beside(real_path(path))
    scratch.mkdir(parents=True, exist_ok=True)
    try:
        yield scratch
        scratch.rename(real_path(path))
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def cache_folder() -> Path:
    """Return the folder where mtl keeps what belongs to the user and to no run."""
    if given := os.environ.get("MTL_CACHE"):
        return Path(given).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "mtl"


def make_cache_folder() -> None:
    """Create the cache folder so that only its owner may enter it.

    A folder that MTL_CACHE names and that exists already keeps its permissions.
    """
    cache_folder().mkdir(0o700, parents=True, exist_ok=True)
    if not os.environ.get("MTL_CACHE"):
        cache_folder().chmod(0o700)


def real_path(path: Path) -> Path:
    """Return `path` with its links resolved. Unlike `Path.resolve`, it survives a loop of links."""
    return Path(os.path.realpath(path))


def _scratch_beside(path: Path) -> Path:
    return path.with_name(f".{path.name}.{os.getpid()}{PARTIAL}")


def copy_file(source: Path, target: Path) -> None:
    """Copy the content of `source` to `target`, atomically."""
    with atomic(target) as scratch:
        shutil.copyfile(source, scratch)


def write_text(path: Path, text: str) -> None:
    """Write `text` to `path` atomically, as UTF-8 with Unix line endings."""
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="\n")


def write_json(path: Path, value: Any) -> None:
    """Write `value` to `path` atomically, as indented JSON."""
    write_text(path, json.dumps(value, indent=1, ensure_ascii=False) + "\n")


def read_json(path: Path) -> Any:
    """Return the value in a JSON file that mtl wrote. Raise `DamagedFile` if there is none."""
    try:
        return json.loads(path.read_bytes())
    except (ValueError, FileNotFoundError) as error:
        raise damaged(path, error) from error


def write_arrays(path: Path, arrays: Mapping[str, np.ndarray], header: Any) -> None:
    """Write `arrays` atomically as a NumPy .npz file, with `header` as JSON in one more entry."""
    entries: dict[str, Any] = {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)}
    entries.update(arrays)
    with atomic(path) as scratch, scratch.open("wb") as file:
        np.savez(file, **entries)


def read_arrays(path: Path, names: Iterable[str] | None = None) -> tuple[Arrays, Any]:
    """Return the arrays (all, or those in `names`) and the header that `write_arrays` wrote.

    The zip's checksums reveal damage, which raises `DamagedFile`.
    """
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as stored:
            if names is None:
                names = [name for name in stored.files if name != "header"]
            arrays = {name: stored[name] for name in names}
            header = json.loads(stored["header"].tobytes())
            return arrays, header
    except (zipfile.BadZipFile, ValueError, KeyError, EOFError, OSError, RuntimeError) as error:
        raise damaged(path, error) from error


def damaged(path: Path | str, error: Exception) -> DamagedFile:
    """Return the error to raise when reading the stored file at `path` failed with `error`."""
    return DamagedFile(
        f"{path} is missing or damaged ({type(error).__name__}). "
        f"Restore it from a copy, or train again with {option('overwrite')}."
    )


def check_version(header: Any, known: int, path: Path | str) -> None:
    """Raise unless the header of the file at `path` has a format version of at most `known`."""
    found = header.get("format_version") if isinstance(header, dict) else None
    if not isinstance(found, int):
        raise DamagedFile(f"{path} has no format version, so mtl did not write it.")
    if found > known:
        raise InputError(
            f"{path} has format version {found}, and this mtl reads up to {known}. Upgrade mtl."
        )


def content_hash(path: Path) -> str:
    """Return the SHA-256 of a file, or of a folder's files and their relative names."""
    if path.is_dir():
        inside = sorted(p for p in path.rglob("*") if p.is_file() and not p.name.startswith("."))
        return value_hash([(p.relative_to(path).as_posix(), content_hash(p)) for p in inside])
    require_file(path)
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def arrays_hash(arrays: Mapping[str, np.ndarray]) -> str:
    """Return a short hash of the arrays' bytes, taken in the order of their names."""
    digest = hashlib.sha256()
    for name in sorted(arrays):
        digest.update(np.ascontiguousarray(arrays[name]).data)
    return digest.hexdigest()[:24]


def value_hash(value: Any) -> str:
    """Return the SHA-256 of a JSON value. The order of a dict's keys does not matter."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def archive_kind(start: bytes) -> str | None:
    """Return the archive format of a file that begins with `start`, or None if it is no archive."""
    marks = {
        "zip": rb"PK\x03\x04",
        "bzip2": rb"BZh\d1AY",
        "xz": rb"\xfd7zXZ",
        "7z": rb"7z\xbc\xaf",
        "tar": rb".{257}ustar[\0 ][0 ][0\0]",
    }
    return next((kind for kind, mark in marks.items() if re.match(mark, start, re.DOTALL)), None)


def require_file(path: Path) -> None:
    """Raise an `InputError` unless `path` exists and may be read."""
    if not path.exists():
        raise InputError(
            f"{path}: no such file. Check the path; in a config it is relative to the config file."
        )
    if not os.access(path, os.R_OK):
        raise InputError(f"{path}: permission denied. Make the file readable.")
