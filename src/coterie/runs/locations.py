"""Finding the files that a run's config names, after its project was copied, moved or renamed.

The first line of config.toml, a comment, says where the run was and what each relative name meant.
"""

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from coterie._internal.data_files import is_file
from coterie._internal.imports import find_modules, import_root, is_own

CONFIG, HEADER = "config.toml", "# Saved at "
exists = os.path.exists  # unlike Path.exists, it does not raise where access is denied


def header(config: Mapping[str, Any], run: Path) -> str:
    """The line to put before this config, if it names any of the user's files."""
    texts = set(strings_in(config))
    names = {text: str(path) for text in sorted(texts) if (path := _meaning(text))}
    if not names and not any(Path(text).is_absolute() for text in texts):
        return ""
    return f"{HEADER}{json.dumps({'run': str(run.resolve()), 'names': names})}\n"


def relocated(config: dict[str, Any], text: str, run: Path) -> dict[str, Any]:
    """The config that was read from `text`, naming the files of the project that now holds it."""
    run, was, names = run.resolve(), None, {}
    with suppress(ValueError, TypeError, KeyError, RecursionError):
        saved = json.loads(text.partition("\n")[0].removeprefix(HEADER))
        was, names = Path(saved["run"]), {k: Path(v) for k, v in dict(saved["names"]).items()}

    def relocate(value: str) -> str:
        where, name = _split(value)
        if not (file := names.get(value, Path(where))).is_absolute() or not file.name:
            return value
        module = Path(where).name if name and not where.endswith(".py") else None
        if module and value not in names:
            file = _top_package(module, file.parent)
        found = _follow(file, was, run) if was else _guess(file, run)
        if found == (_meaning(value) if value in names else file):
            return value
        return f"{found.parent / module if module else found}{name}"

    return _map_strings(config, relocate)


def strings_in(value: Any) -> Iterator[str]:
    found: list[str] = []
    _map_strings(value, found.append)
    return iter(found)


def _map_strings(value: Any, function: Callable[[str], Any]) -> Any:
    if isinstance(value, Mapping):
        return {key: _map_strings(item, function) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_map_strings(item, function) for item in value]
    return function(value) if isinstance(value, str) else value


def _split(text: str) -> tuple[str, str]:
    """A reference's file or module, and its `:name`. Other text has no name."""
    match = re.fullmatch(r"(.+)(:[^\W\d]\w*)", text)
    return (match[1], match[2]) if match else (text, "")


def _meaning(text: str) -> Path | None:
    """The user's file that a relative path or a module's name gives, from the current folder."""
    where, name = _split(text)
    if Path(where).is_absolute():
        return None
    if name and not where.endswith(".py"):
        path = find_modules(where, [Path.cwd()]).get(where)
        return _top_package(where, import_root(where, path)) if path and is_own(path) else None
    return Path(where).resolve() if Path(where).suffix and is_file(where) else None


def _top_package(module: str, root: Path) -> Path:
    """Not a folder that merely has a top-level module's name."""
    top, dot, _ = module.partition(".")
    return root / top if dot or is_file(root / top / "__init__.py") else root / f"{top}.py"


def _follow(file: Path, was: Path, run: Path) -> Path:
    """Where a file is, now that the run has gone from `was` to `run`: with it, or else left."""
    for project in filter(file.is_relative_to, was.parents):
        inside = was.relative_to(project).parts
        # As far above the run as before, or above the same folder of runs.
        roots = [*run.parents[len(inside) - 1 : len(inside)]]
        roots += (folder.parent for folder in run.parents if folder.name == inside[0])
        for root in roots:
            if exists(found := root / file.relative_to(project)):
                return found
    return _guess(file, run, copies=False)


def _guess(file: Path, run: Path, *, copies: bool = True) -> Path:
    """With no more to go on: a file whose folder is gone, or whose project has this run's twin."""
    is_gone = not exists(file.parent)
    for root in [*run.parents, *([Path.cwd()] if is_gone else [])]:
        for project in reversed(file.parents):
            is_copy = copies and not is_gone and exists(project / run.relative_to(root) / CONFIG)
            if (is_gone or is_copy) and exists(found := root / file.relative_to(project)):
                return found
    return file
