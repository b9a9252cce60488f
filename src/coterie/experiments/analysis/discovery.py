"""Finding the runs under a folder, and telling which are repeats of one experiment."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from coterie.config.keys import flatten
from coterie.experiments.text import natural
from coterie.runs.folder import CONFIG, METRICS, STATUS, Run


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
