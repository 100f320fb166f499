"""The base of every typed group of settings."""

import difflib
from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from orchard_perception.records.errors import SettingsError

Share = Annotated[float, Field(ge=0, le=1)]


class Options(BaseModel):
    model_config = ConfigDict(
        frozen=True, allow_inf_nan=False, protected_namespaces=(), coerce_numbers_to_str=True
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_names(cls, values: Any) -> Any:
        for name in values if isinstance(values, Mapping) else ():
            if name not in cls.model_fields:
                close = difflib.get_close_matches(str(name), cls.model_fields, 1)
                remedy = f"did you mean '{close[0]}'?" if close else None
                remedy = remedy or f"choose from {', '.join(cls.model_fields)}"
                raise ValueError(f"unknown setting '{name}'; {remedy}")
        return values

    @classmethod
    def checked(cls, values: Any, origin: object = "settings") -> Self:
        """Validate `values`, or raise a one-line SettingsError that names `origin`."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            first = error.errors()[0]
            name = ".".join(map(str, first["loc"]))
            reason = first["msg"].removeprefix("Value error, ")
            if first["type"] not in ("value_error", "missing"):
                reason += f", not {first['input']!r}"
            raise SettingsError(f"{origin}: {name + ': ' if name else ''}{reason}") from None
