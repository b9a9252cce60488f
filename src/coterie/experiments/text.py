"""Writing values and numbers, and sorting names, as people expect."""

import json
import re
from collections.abc import Mapping
from typing import Any


def written(value: Any) -> str:
    """A setting's value as one would give it to `--set`."""
    return value if isinstance(value, str) else json.dumps(value, default=str, ensure_ascii=False)


def number(value: float | None) -> str:
    if value is None:
        return "–"
    decimals = 3 - sum(abs(value) >= bound for bound in (10, 100, 1000))
    text = f"{value:.1e}" if 0 < abs(value) < 0.005 else f"{value:,.{decimals}f}"
    return text.replace("-", "−")


def with_interval(estimate: Mapping[str, Any]) -> str:
    interval = " to ".join(map(number, estimate["interval"] or ()))
    return f"{number(estimate['value'])} ({interval or 'no interval'})"


def natural(name: str) -> list[Any]:
    """A sorting key that puts seed-2 before seed-10."""
    return [int(part) if odd % 2 else part for odd, part in enumerate(re.split(r"(\d+)", name))]
