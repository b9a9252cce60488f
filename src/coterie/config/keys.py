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
            flat.update({_canonical(f"{key}.{inner}"): item for inner, item in value.items()})
        else:
            flat[_canonical(key)] = value
    return flat


def _canonical(key: str) -> str:
    """In lower case, but for an environment's options, which may be a user's own keywords."""
    return f"env.{key[4:]}" if key.lower().startswith("env.") else key.lower()


def section(settings: Mapping[str, Any], name: str) -> dict[str, Any]:
    """The settings under `name.`, without that prefix."""
    prefix = f"{name}."
    return {k.removeprefix(prefix): v for k, v in settings.items() if k.startswith(prefix)}


def prefixed(name: str, table: Mapping[str, Any]) -> FlatSettings:
    """The inverse of `section`."""
    return {f"{name}.{key}": value for key, value in table.items()}


def may_name_code(key: str) -> bool:
    """Whether a setting's value may be a reference to a user's own code."""
    return key in ("environment", "algo") or key.startswith("learner.")
