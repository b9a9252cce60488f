"""Writing values and numbers, and sorting names, as people expect."""

import json
import re
from collections.abc import Mapping
from typing import Any

from coterie._internal.console import format_number


def written(value: Any) -> str:
    """A setting's value as one would give it to `--set`."""
    return value if isinstance(value, str) else json.dumps(value, default=str, ensure_ascii=False)


def with_interval(estimate: Mapping[str, Any]) -> str:
    interval = " to ".join(map(format_number, estimate["interval"] or ()))
    return f"{format_number(estimate['value'], '–')} ({interval or 'no interval'})"


def natural(name: str) -> list[Any]:
    """A sorting key that puts seed-2 before seed-10."""
    return [int(part) if odd % 2 else part for odd, part in enumerate(re.split(r"(\d+)", name))]
