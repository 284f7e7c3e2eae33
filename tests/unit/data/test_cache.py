"""The store of vectors: private, checked, and bounded."""

import sqlite3
import stat
from contextlib import closing

import pytest

from mtl.data.cache import Cache, store_files
from mtl.errors import RunError
from mtl.files import cache_folder
from support import as_json, mtl, refusal


def entries(*numbers):
    return [(bytes([n]), bytes([n]) * 100_000) for n in numbers]


def stored(cache):
    return sorted(key[0] for key in cache.get([bytes([n]) for n in range(50)]))


def modes():
    paths = [cache_folder(), *cache_folder().iterdir()]
    return {stat.S_IMODE(path.stat().st_mode) for path in paths}


def test_only_its_owner_can_read_it():
    Cache("tokens", "a").put(entries(1))
    assert modes() == {0o700, 0o600}


def test_what_an_earlier_release_left_open_is_closed(tmp_path, monkeypatch):
    monkeypatch.delenv("MTL_CACHE")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    cache_folder().mkdir(0o755)
    (cache_folder() / "tokens-v1-abc.sqlite").touch(0o644)
    Cache("tokens", "a")
    assert modes() == {0o700, 0o600}


@pytest.mark.parametrize("damaged", [b"\1" * 99_999 + b"\0", b"\1" * 10, "text", None])
def test_a_damaged_entry_is_absent_until_it_is_stored_again(damaged):
    cache = Cache("tokens", "a")
    cache.put(entries(1, 2))
    with closing(sqlite3.connect(cache.path)) as db, db:
        db.execute("UPDATE vectors SET data = ? WHERE key = ?", (damaged, b"\1"))
    assert (stored(cache), cache.lacking([b"\1", b"\2"])) == ([2], {b"\1"})
    cache.put(entries(1))
    assert cache.get([b"\1"]) == dict(entries(1))


def test_a_damaged_file_is_named():
    cache = Cache("embeddings", "abc")
    cache.close()
    cache.path.write_bytes(b"not a database" * 100)
    with pytest.raises(RunError, match="Delete that file"):
        Cache("embeddings", "abc")


def test_what_was_used_longest_ago_makes_room(monkeypatch):
    monkeypatch.setenv("MTL_CACHE_GB", "0.00058")
    other, cache = Cache("embeddings", "a"), Cache("tokens", "b")
    (cache_folder() / "notes.sqlite").write_text("mine")
    other.put(entries(1, 2, 3))
    cache.put(entries(11, 12, 13))
    assert (stored(other), stored(cache)) == ([2, 3], [11, 12, 13])
    cache.lacking([bytes([11])])
    cache.put(entries(14, 15, 16))
    assert stored(cache) == [11, 13, 14, 15, 16]
    assert list(store_files()) == [cache.path]
    assert cache.path.stat().st_size <= 580_000
    assert (cache_folder() / "notes.sqlite").exists()


def test_the_command_shows_and_clears_it(monkeypatch):
    assert "0 files" in mtl("cache").stdout
    Cache("tokens", "a").put(entries(1))
    (cache_folder() / "notes.txt").write_text("mine")
    found = as_json("cache")
    assert (len(found["files"]), found["limit_bytes"]) == (1, 10**10)
    assert 100_000 < found["bytes"] < 150_000
    assert as_json("cache", "--clear")["bytes"] == 0
    assert [path.name for path in cache_folder().iterdir()] == ["notes.txt"]
    monkeypatch.setenv("MTL_CACHE_GB", "lots")
    assert "MTL_CACHE_GB is 'lots'" in refusal("cache")
