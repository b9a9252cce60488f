"""Finding the runs under a folder, and comparing their settings and code."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from coterie.config.keys import flatten
from coterie.experiments.text import natural_sort_key
from coterie.runs.folder import Run, is_run
from coterie.runs.identity import comparable


def find_runs(folders: Iterable[Path]) -> Iterator[Run]:
    """Every run in or under the folders, once, however many paths lead to it."""
    seen = set()
    for folder in folders:
        for here, subfolders, _ in os.walk(folder, followlinks=True):
            path = Path(here)
            if (real := path.resolve()) in seen:
                subfolders.clear()
                continue
            seen.add(real)
            subfolders.sort(key=natural_sort_key)
            if is_run(path):
                yield Run(path)


def identity(settings: Mapping[str, Any], code: Mapping[str, str], *ignored: str) -> str:
    """A key that is equal for runs with the same user code and settings, `ignored` aside."""
    kept = {key: value for key, value in flatten(settings).items() if key not in ignored}
    return json.dumps([comparable(kept, code), code], sort_keys=True, default=str)
