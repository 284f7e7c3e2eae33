"""The store of vectors: by a hash of their text, in one SQLite file for each encoder.

A text can be largely recovered from its vectors, so only their owner may read the files.
"""

import math
import os
import sqlite3
import time
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from mtl.errors import InputError, RunError
from mtl.files import cache_folder, make_cache_folder

FORMAT_VERSION = 2  # in each file's name. Version 1 has no checksums, and so is never read.
DEFAULT_GB = 10.0
_MOST_VARIABLES = 900  # in one SQL statement
# Reading an entry that was used within this time does not write to the file.
_FRESH_SECONDS = 3600
_SCHEMA = """
PRAGMA auto_vacuum = FULL;
CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, checksum INTEGER, data BLOB);
CREATE TABLE IF NOT EXISTS uses (key BLOB PRIMARY KEY, time REAL, size INTEGER);
CREATE INDEX IF NOT EXISTS by_time ON uses (time);
"""


def size_limit() -> int:
    """Return the most bytes that the store's files may take together, from MTL_CACHE_GB."""
    given = os.environ.get("MTL_CACHE_GB") or str(DEFAULT_GB)
    with suppress(ValueError):
        if 0 < float(given) < math.inf:
            return round(float(given) * 1e9)
    raise InputError(f"MTL_CACHE_GB is {given!r:.40}. Give a number above 0, such as 2.5.")


def store_files() -> dict[Path, os.stat_result]:
    """Return each of the store's files with its status, the one used longest ago first."""
    found = {}
    for kind in ("tokens", "embeddings"):
        for path in cache_folder().glob(f"{kind}-v*-*.sqlite"):
            with suppress(FileNotFoundError):  # another job has just removed it
                found[path] = path.stat()
    return dict(sorted(found.items(), key=lambda item: item[1].st_mtime))


def remove(path: Path) -> None:
    """Delete one of the store's files."""
    path.unlink(missing_ok=True)
    path.with_name(f"{path.name}-journal").unlink(missing_ok=True)


class Cache:
    """One encoder's file in the store, which maps keys to bytes.

    Each `put` is a transaction, so a stopped job loses one chunk and jobs can share a file.
    """

    def __init__(self, kind: str, fingerprint: str) -> None:
        self.path = cache_folder() / f"{kind}-v{FORMAT_VERSION}-{fingerprint}.sqlite"
        self._limit = size_limit()
        with self._guarded():
            make_cache_folder()
            self.path.touch(0o600)
            for path in store_files():
                with suppress(OSError):  # it is another account's
                    path.chmod(0o600)
            self._db = sqlite3.connect(self.path, timeout=120)
            self._db.executescript(_SCHEMA)
            self._make_room()

    def get(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        """Return the entries that are stored under these keys. A damaged one counts as absent."""
        with self._guarded():
            found = dict(self._sound(keys))
            recent = time.time() - _FRESH_SECONDS
            last_uses = self._select("time", "uses", keys)
            self._touch([key for key, used_at in last_uses if used_at < recent])
        return found

    def lacking(self, keys: Sequence[bytes]) -> set[bytes]:
        """Return the keys that `get` would not find.

        The others count as just used, so they are the last to be evicted.
        """
        with self._guarded():
            present = [key for key, _ in self._sound(keys)]
            self._touch(present)
        return set(keys).difference(present)

    def put(self, entries: Iterable[tuple[bytes, bytes]]) -> None:
        """Store each key's data, and evict what no longer fits."""
        with self._guarded():
            with self._db:
                for key, data in entries:
                    row = (key, _checksum(key, data), data)
                    use = (key, time.time(), len(data))
                    self._db.execute("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?)", row)
                    self._db.execute("INSERT OR REPLACE INTO uses VALUES (?, ?, ?)", use)
            self._make_room()

    def close(self) -> None:
        """Close the file."""
        self._db.close()

    def _sound(self, keys: Sequence[bytes]) -> Iterator[tuple[bytes, bytes]]:
        """Yield the key and the data of each of these entries whose checksum is right."""
        for key, checksum, data in self._select("checksum, data", "vectors", keys):
            if isinstance(data, bytes) and checksum == _checksum(key, data):
                yield key, data

    def _select(self, columns: str, table: str, keys: Sequence[bytes]) -> Iterator[tuple]:
        """Yield the key and the `columns` of each row of `table` that has one of the keys."""
        for start in range(0, len(keys), _MOST_VARIABLES):
            part = keys[start : start + _MOST_VARIABLES]
            marks = ",".join("?" * len(part))
            query = f"SELECT key, {columns} FROM {table} WHERE key IN ({marks})"
            yield from self._db.execute(query, part)

    def _touch(self, keys: list[bytes]) -> None:
        """Note that these entries were used just now."""
        if keys:
            with self._db:
                uses = [(time.time(), key) for key in keys]
                self._db.executemany("UPDATE uses SET time = ? WHERE key = ?", uses)

    def _make_room(self) -> None:
        """Evict entries until the store is within its limit.

        Other encoders' vectors go first, and in each file those that were used longest ago.
        """
        files = store_files()
        excess = sum(status.st_size for status in files.values()) - self._limit
        for path in sorted(files, key=lambda path: path == self.path):
            if excess <= 0:
                return
            if path == self.path:
                _evict(self._db, excess)
            else:
                new_size = _shrink(path, excess)
                excess -= files[path].st_size - new_size

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        """Turn an error of SQLite or of the file system into one that gives the remedy."""
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise RunError(
                f"The store of vectors {self.path} cannot be used ({error}). Delete that file, "
                "make room, or set MTL_CACHE to another folder."
            ) from None


def _checksum(key: bytes, data: bytes) -> int:
    return zlib.crc32(data, zlib.crc32(key))


def _evict(db: sqlite3.Connection, size: int) -> None:
    """Delete at least `size` bytes of the entries that were used longest ago."""
    keys = []
    with closing(db.execute("SELECT key, size FROM uses ORDER BY time")) as oldest_first:
        for key, freed in oldest_first:
            keys.append((key,))
            size -= freed
            if size <= 0:
                break
    with db:
        db.executemany("DELETE FROM vectors WHERE key = ?", keys)
        db.executemany("DELETE FROM uses WHERE key = ?", keys)


def _shrink(path: Path, size: int) -> int:
    """Free `size` bytes of another encoder's file, or else remove it. Return its new size."""
    with suppress(sqlite3.DatabaseError, FileNotFoundError):  # damaged, or of another version
        before = path.stat()
        if before.st_size > size:
            with closing(sqlite3.connect(path, timeout=120)) as db:
                _evict(db, size)
            os.utime(path, (before.st_atime, before.st_mtime))  # eviction is not a use
            return path.stat().st_size
    remove(path)
    return 0
