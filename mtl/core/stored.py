"""The base of what is stored as JSON. Each field states its key, so it is free to be renamed."""

from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from mtl.files import check_version, damaged, read_json, write_json


def key(name: str, default: Any = ...) -> Any:
    """A field that is stored under `name`. Its default is for files that lack the key."""
    return Field(default, alias=name)


class Stored(BaseModel):
    model_config = ConfigDict(populate_by_name=True, defer_build=True)
    version: ClassVar[int | None] = None  # its `format_version`, if it is a format of its own

    @classmethod
    def __pydantic_init_subclass__(cls, **_: Any) -> None:
        assert all(field.alias for field in cls.model_fields.values()), "a field lacks its key"

    def to_json(self) -> dict[str, Any]:
        """A field that is None is left out."""
        header = {"format_version": self.version} if self.version else {}
        return header | self.model_dump(by_alias=True, exclude_none=True)

    @classmethod
    def from_json(cls, stored: Any, source: Path | str) -> Self:
        if cls.version:
            check_version(stored, cls.version, source)
        try:
            return cls.model_validate(stored)
        except ValidationError as error:
            raise damaged(source, error) from error

    def write(self, path: Path) -> None:
        write_json(path, self.to_json())

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.from_json(read_json(path), path)
