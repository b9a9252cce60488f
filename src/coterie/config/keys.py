"""Settings by dotted key, such as `learner.gamma`."""

from collections.abc import Iterable, Mapping
from typing import Any

from coterie.errors import InputError

SECTIONS = ("env", "learner", "channel", "run")
MAX_DEPTH = 32  # of the lists and tables within one setting

FlatSettings = dict[str, Any]


def flatten(settings: Mapping[str, Any]) -> FlatSettings:
    """`{"learner": {"gamma": 1}}` as `{"learner.gamma": 1}`. Deeper tables stay whole."""
    flat = {}
    for key, value in settings.items():
        if key.lower() in SECTIONS and isinstance(value, Mapping):
            flat.update({_canonical(f"{key}.{inner}"): item for inner, item in value.items()})
        else:
            flat[_canonical(key)] = value
    for key, value in flat.items():
        if not _is_within(value, MAX_DEPTH):
            raise too_deep(key)
    return flat


def too_deep(key: str) -> InputError:
    return InputError(f"{key:.80} is nested too deeply: the limit is {MAX_DEPTH} lists or tables.")


def _is_within(value: Any, depth: int) -> bool:
    if not isinstance(value, Mapping | list | tuple):
        return True
    items = value.values() if isinstance(value, Mapping) else value
    return depth > 0 and all(_is_within(item, depth - 1) for item in items)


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


def merge(tables: Iterable[FlatSettings]) -> FlatSettings:
    """Later tables win."""
    merged: FlatSettings = {}
    for table in tables:
        if "learner.hidden" in table:  # it is for all networks, unless told otherwise alongside
            merged.pop("learner.critic_hidden", None)
        merged.update(table)
    return merged


def may_name_code(key: str) -> bool:
    """Whether a setting's value may be a reference to a user's own code."""
    return key in ("environment", "algo") or key.startswith("learner.")
