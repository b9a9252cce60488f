"""Each environment's default algorithm, step budget and tuning, from the TOML files beside this.

like: the entries that this one starts from.
when: ranges of options, for which an entry named `environment/...` takes over.
from: under a recipe, another entry whose settings for that recipe come first.
only: under a recipe, the changes for one kind of learner or one algorithm.

A setting that the algorithm has no use for is passed over. Recipes never change an algorithm's
structure: that belongs to its preset.
"""

import functools
import tomllib
from collections.abc import Iterator
from importlib import resources
from typing import Any

from coterie.config.keys import FlatSettings, flatten
from coterie.config.presets import Preset

RECIPES = ("tuned", "paper")
# Each `--recipe`'s tables. Under `general`, any environment is tuned as an unknown one is.
TABLES = {"tuned": "tuned", "paper": "paper", "general": "tuned"}


def entry_for(name: str, options: Any) -> str:
    """A built-in environment's entry, or the last variation of it whose `when` matches."""
    matches = [
        entry
        for entry, table in entries().items()
        if entry.startswith(f"{name}/")
        and all(low <= getattr(options, key) <= high for key, (low, high) in table["when"].items())
    ]
    return matches[-1] if matches else name


def default_algorithm(entry: str) -> str:
    return [table["algo"] for table in _ancestors(entry) if "algo" in table][-1]


def for_any_algorithm(entry: str, recipe: str) -> list[FlatSettings]:
    """A recipe's settings, most general first."""
    tables = _tables(entry, recipe)
    return [flatten({k: v for k, v in t.items() if k not in ("only", "from")}) for t in tables]


def for_preset(entry: str, recipe: str, preset: Preset, kind: str) -> list[FlatSettings]:
    """The same, then those for the preset's kind of learner, its own, and its family's."""

    def only(name: str) -> list[FlatSettings]:
        return [flatten(table.get("only", {}).get(name, {})) for table in _tables(entry, recipe)]

    own = dict(getattr(preset, TABLES[recipe]))
    return [*for_any_algorithm(entry, recipe), *only(kind), own, *only(preset.family)]


@functools.cache
def entries() -> dict[str, Any]:
    files = (file for file in resources.files(__name__).iterdir() if file.name.endswith(".toml"))
    return {k: v for file in files for k, v in tomllib.loads(file.read_text("utf-8")).items()}


def _tables(entry: str, recipe: str) -> Iterator[dict[str, Any]]:
    key = TABLES[recipe]
    for table in (ancestor[key] for ancestor in _ancestors(entry) if key in ancestor):
        if "from" in table:
            yield from _tables(table["from"], recipe)
        yield table


def _ancestors(entry: str) -> list[dict[str, Any]]:
    """The entries that this one is like, the most distant first, and then itself."""
    table = entries()[entry]
    parents = table.get("like", [])
    parents = [parents] if isinstance(parents, str) else parents
    return [*(ancestor for parent in parents for ancestor in _ancestors(parent)), table]
