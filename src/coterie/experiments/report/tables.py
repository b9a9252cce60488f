"""The table of scores as CSV: a row for each method in each environment."""

import csv
import io
from collections.abc import Mapping
from typing import Any

from coterie.experiments.text import natural

FIRST = (
    "environment",
    "method",
    "seeds",
    "mean",
    "mean_low",
    "mean_high",
    "iqm",
    "iqm_low",
    "iqm_high",
)
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def as_csv(summary: Mapping[str, Any]) -> str:
    rows = [
        _row(task["name"], method)
        for task in summary["environments"]
        for method in task["methods"]
        if method["runs"]
    ]
    names = dict.fromkeys([*FIRST, *(name for row in rows for name in row)])
    columns = sorted(names, key=lambda name: natural(name) if name.startswith("seed_") else [])
    file = io.StringIO()
    lines: list[list[Any]] = [columns, *([row.get(name) for name in columns] for row in rows)]
    csv.writer(file).writerows(map(_defused, line) for line in lines)
    return file.getvalue()


def _row(environment: str, method: Mapping[str, Any]) -> dict[str, Any]:
    row = method["final"] | {f"seed_{run['seed']}": run["score"] for run in method["runs"]}
    for name in ("mean", "iqm"):
        low, high = method[name]["interval"] or (None, None)
        row |= {name: method[name]["value"], f"{name}_low": low, f"{name}_high": high}
    return row | {
        "environment": environment,
        "method": method["name"],
        "seeds": len(method["runs"]),
    }


def _defused(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula. A negative number is not text."""
    risky = isinstance(value, str) and value.lstrip(" ").startswith(FORMULA_STARTS)
    return f"'{value}" if risky else value
