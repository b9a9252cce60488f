"""Finding the runs under a folder, and telling which are repeats of one experiment."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from coterie.runs.folder import CONFIG, METRICS, STATUS, Run
from coterie.training.recipes import flatten


def is_run(folder: Path) -> bool:
    """A config alone does not make one: many a project has a config.toml."""
    exists = os.path.isfile  # unlike Path.is_file, it forgives a folder that we may not enter
    return exists(folder / CONFIG) and (exists(folder / STATUS) or exists(folder / METRICS))


def find_runs(folders: Iterable[Path]) -> Iterator[Run]:
    """Every run in or under the folders, once, however many paths lead to it."""
    seen = set()
    for folder in folders:
        for here, inside, _ in os.walk(folder, followlinks=True):
            path = Path(here)
            if (real := path.resolve()) in seen:
                inside.clear()
                continue
            seen.add(real)
            inside.sort(key=natural)
            if is_run(path):
                yield Run(path)


def identity(settings: Mapping[str, Any], code: Mapping[str, str], *ignored: str) -> str:
    """Equal for two runs if their user code is, and all their settings but the `ignored`."""
    kept = {key: value for key, value in flatten(settings).items() if key not in ignored}
    return json.dumps([kept, code], sort_keys=True, default=str)


def natural(name: str) -> list[Any]:
    """A sorting key that puts seed-2 before seed-10."""
    return [int(part) if odd % 2 else part for odd, part in enumerate(re.split(r"(\d+)", name))]


def written(value: Any) -> str:
    """A setting's value as one would give it to `--set`."""
    return value if isinstance(value, str) else json.dumps(value, default=str, ensure_ascii=False)
