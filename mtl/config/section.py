"""What every section of the config is made of."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

Auto = Literal["auto"]
Count = Annotated[int, Field(ge=1, le=2**40)]
Positive = Annotated[float, Field(gt=0)]


def _spelled(value: Any) -> Any:
    """YAML reads the label 1 as a number, but labels and cell values are strings."""
    return str(value).lower() if isinstance(value, int | float) else value


Label = Annotated[str, BeforeValidator(_spelled, json_schema_input_type=str | float | bool)]


def setting(default: Any, meaning: str) -> Any:
    """Declare a setting with its default, and with the sentence that docs/config.md has for it."""
    return Field(default, description=meaning)


class Section(BaseModel):
    """Some settings. An unknown key, or a value of another type, is refused."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False, defer_build=True)
