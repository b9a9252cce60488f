"""Reading a user's config file."""

import re
from pathlib import Path
from typing import Any

from coterie.config.keys import FlatSettings, flatten, may_name_code
from coterie.errors import InputError
from coterie.runs.folder import Location, read_toml


def read_config(location: Location) -> FlatSettings:
    """A config file's settings. Files that it names are looked for beside it first."""
    settings = flatten(read_toml(location))
    if isinstance(settings.get("env"), str):
        raise InputError(f"In '{location}', write environment = ...; [env] holds its options.")
    return {
        key: resolve_relative(Path(location).parent, key, value) for key, value in settings.items()
    }


def resolve_relative(folder: Path, key: str, value: Any) -> Any:
    """A setting's value, with the file that it names found in `folder` if it is there."""
    if not isinstance(value, str):
        return value
    if key == "curriculum":
        file = value
    elif may_name_code(key) and (reference := re.fullmatch(r"(.+\.py):\w+", value.strip())):
        file = reference[1]
    else:
        return value
    return str(folder / value.strip()) if (folder / file).is_file() else value
