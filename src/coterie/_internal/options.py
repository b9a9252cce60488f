"""Typed, validated settings whose errors name the key, the value and the remedy."""

from collections.abc import Mapping
from typing import Any, Literal, Self, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError

from coterie.errors import InputError, unknown


class Options(BaseModel):
    """A table of settings. The docstring under each field is its line in the manual."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def parse(cls, values: Mapping[str, Any], prefix: str = "") -> Self:
        """Validate `values`, which the user knows by keys that start with `prefix`."""
        values = dict(values)
        for key, value in values.items():
            if key not in cls.model_fields:
                raise unknown("setting", prefix + key, (prefix + name for name in cls.model_fields))
            if isinstance(value, str) and get_origin(cls.model_fields[key].annotation) is Literal:
                values[key] = value.strip().lower()
            # Python takes true for 1, but a user who writes it has mistaken the key.
            if isinstance(value, bool) and cls.model_fields[key].annotation in (int, float):
                raise InputError(f"{prefix}{key} = {value!r}: input should be a number.")
        try:
            return cls(**values)
        except ValidationError as failure:
            error = failure.errors()[0]
            reason = error["msg"].removeprefix("Value error, ")
            if not error["loc"]:
                raise InputError(reason) from None
            key = str(error["loc"][0])
            given = f" = {values[key]!r}" if key in values else ""
            raise InputError(f"{prefix}{key}{given}: {reason[0].lower()}{reason[1:]}.") from None
