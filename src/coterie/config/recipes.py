"""Looking up an environment's defaults in `recipes.toml`."""

import functools
import tomllib
from collections.abc import Iterator
from importlib import resources
from typing import Any

from coterie.config.keys import FlatSettings, flatten
from coterie.config.presets import Preset

RECIPES = ("tuned", "paper")


def entry_for(name: str, options: Any) -> str:
    """A built-in environment's entry, or the last variation of it whose `when` matches."""
    matches = [
        entry
        for entry, table in _book().items()
        if entry.startswith(f"{name}/")
        and all(low <= getattr(options, key) <= high for key, (low, high) in table["when"].items())
    ]
    return matches[-1] if matches else name


def default_algorithm(entry: str) -> str:
    return [table["algo"] for table in _lineage(entry) if "algo" in table][-1]


def layers(entry: str, recipe: str, preset: Preset | None = None) -> list[FlatSettings]:
    """The recipe's settings, most general first. Without a preset, those for any algorithm."""
    tables = list(_tables(entry, recipe))
    found = [flatten({k: v for k, v in t.items() if k not in ("only", "from")}) for t in tables]
    if preset is None:
        return found

    def only(name: str) -> list[FlatSettings]:
        return [flatten(table.get("only", {}).get(name, {})) for table in tables]

    return [*found, *only(preset.learner), dict(getattr(preset, recipe)), *only(preset.family)]


def _tables(entry: str, recipe: str) -> Iterator[dict[str, Any]]:
    for table in (ancestor[recipe] for ancestor in _lineage(entry) if recipe in ancestor):
        if "from" in table:
            yield from _tables(table["from"], recipe)
        yield table


def _lineage(entry: str) -> list[dict[str, Any]]:
    table = _book()[entry]
    parents = table.get("like", [])
    parents = [parents] if isinstance(parents, str) else parents
    return [*(ancestor for parent in parents for ancestor in _lineage(parent)), table]


@functools.cache
def _book() -> dict[str, Any]:
    return tomllib.loads(resources.files(__package__).joinpath("recipes.toml").read_text("utf-8"))
