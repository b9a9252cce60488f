"""Settings by dotted key, such as `learner.gamma`."""

from collections.abc import Mapping
from typing import Any

SECTIONS = ("env", "learner", "run")

FlatSettings = dict[str, Any]


def flatten(settings: Mapping[str, Any]) -> FlatSettings:
    """`{"learner": {"gamma": 1}}` as `{"learner.gamma": 1}`. Deeper tables stay whole."""
    flat = {}
    for key, value in settings.items():
        if key.lower() in SECTIONS and isinstance(value, Mapping):
            flat.update({_tidy(f"{key}.{inner}"): item for inner, item in value.items()})
        else:
            flat[_tidy(key)] = value
    return flat


def _tidy(key: str) -> str:
    """In lower case, but for an environment's options, which may be a user's own keywords."""
    return f"env.{key[4:]}" if key.lower().startswith("env.") else key.lower()
