"""The base of what is stored as JSON. Each field states its key, so it is free to be renamed."""

from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from mtl.files import check_version, damaged, read_json, write_json


def key(name: str, default: Any = ...) -> Any:
    """Return a field that is stored under `name`. `default` is for files that lack the key."""
    return Field(default, alias=name)


class Stored(BaseModel):
    """A record that is stored as JSON. A subclass declares each of its fields with `key`."""

    model_config = ConfigDict(populate_by_name=True, defer_build=True)
    version: ClassVar[int | None] = None  # its `format_version`, if it is a format of its own

    @classmethod
    def __pydantic_init_subclass__(cls, **_: Any) -> None:
        assert all(field.alias for field in cls.model_fields.values()), "a field lacks its key"

    def to_json(self) -> dict[str, Any]:
        """Return the fields under their stored keys, leaving out those that are None."""
        fields = self.model_dump(by_alias=True, exclude_none=True)
        if self.version:
            return {"format_version": self.version, **fields}
        return fields

    @classmethod
    def from_json(cls, stored: Any, source: Path | str) -> Self:
        """Return the record for a JSON value, or raise if it is damaged or of a later version.

        `source` says where the value came from, for the error message.
        """
        if cls.version:
            check_version(stored, cls.version, source)
        try:
            return cls.model_validate(stored)
        except ValidationError as error:
            raise damaged(source, error) from error

    def write(self, path: Path) -> None:
        """Write this record to `path` as JSON, atomically."""
        write_json(path, self.to_json())

    @classmethod
    def read(cls, path: Path) -> Self:
        """Return the record in the JSON file at `path`."""
        return cls.from_json(read_json(path), path)
