"""Typed, validated settings whose errors name the key, the value and the remedy."""

from collections.abc import Mapping
from typing import Any, Literal, Self, get_origin

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError

from coterie.errors import InputError, unknown


class Options(BaseModel):
    """A table of settings. The docstring under each field is its line in the manual."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def parse(cls, values: Mapping[str, Any], prefix: str = "") -> Self:
        """Validate `values`, which the user knows by keys that start with `prefix`."""
        # Pydantic would read a NumPy integer as a float, and so round a large seed.
        values = {k: v.item() if isinstance(v, np.generic) else v for k, v in values.items()}
        for key, value in values.items():
            if key not in cls.model_fields:
                raise unknown("setting", prefix + key, (prefix + name for name in cls.model_fields))
            if isinstance(value, str) and get_origin(cls.model_fields[key].annotation) is Literal:
                values[key] = value.strip().lower()
        try:
            parsed = cls(**values)
        except ValidationError as failure:
            error = failure.errors()[0]
            reason = error["msg"].removeprefix("Value error, ")
            if not error["loc"]:
                raise InputError(reason) from None
            key = str(error["loc"][0])
            given = f" = {values[key]!r}" if key in values else ""
            raise InputError(f"{prefix}{key}{given}: {reason[0].lower()}{reason[1:]}.") from None
        for key, value in values.items():
            if _read_as_number(value, getattr(parsed, key)):
                raise InputError(f"{prefix}{key} = {value!r}: give a number, not true or false.")
        return parsed


def _read_as_number(given: Any, parsed: Any) -> bool:
    """Pydantic takes true for 1, but a user who writes it has mistaken the key."""
    if isinstance(given, Mapping) and isinstance(parsed, Mapping):
        given, parsed = list(given.values()), list(parsed.values())
    if isinstance(given, list | tuple | np.ndarray) and isinstance(parsed, list | tuple):
        return any(map(_read_as_number, given, parsed, strict=False))
    return isinstance(given, bool | np.bool_) and type(parsed) in (int, float)
