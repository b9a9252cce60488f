"""Formatting settings and estimates, and sorting names, as people expect."""

import json
import re
from collections.abc import Mapping
from typing import Any

from coterie._internal.console import format_number
from coterie.runs.records import AGAINST_RANDOM

SCORE_NAMES = {"return_mean": "return", AGAINST_RANDOM: "return against random play"}


def format_setting(value: object) -> str:
    """A setting's value as one would give it to `--set`."""
    return value if isinstance(value, str) else json.dumps(value, default=str, ensure_ascii=False)


def format_estimate(estimate: Mapping[str, Any]) -> str:
    interval = " to ".join(map(format_number, estimate["interval"] or ()))
    return f"{format_number(estimate['value'], missing='–')} ({interval or 'no interval'})"


def shorten(text: str, length: int) -> str:
    """At most `length` characters, with an ellipsis in place of the middle."""
    head = (length - 1) // 2
    return text if len(text) <= length else f"{text[:head]}…{text[head + 1 - length :]}"


def natural_sort_key(name: str) -> list[int | str]:
    """Puts seed-2 before seed-10."""
    return [int(text) if i % 2 else text for i, text in enumerate(re.split(r"(\d+)", name))]
