import pytest

from mtl.core.stored import Stored, key
from mtl.errors import InputError


class Renamed(Stored):
    version = 1
    new_name: int = key("old_name")
    added: str | None = key("added", None)


def test_a_field_is_stored_under_its_key_and_not_its_name():
    stored = {"format_version": 1, "old_name": 3}
    assert Renamed(new_name=3).to_json() == stored
    assert Renamed.from_json(stored, "a.json").new_name == 3


def test_a_later_version_is_refused():
    with pytest.raises(InputError, match="Upgrade"):
        Renamed.from_json({"format_version": 2, "old_name": 3}, "a.json")
