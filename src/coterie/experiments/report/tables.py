"""Tables: a report's scores as CSV, and tables of text with which to open its page."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from coterie.experiments.text import natural_sort_key
from coterie.runs.records import add_metrics

ESTIMATE_COLUMNS = ("mean", "mean_low", "mean_high", "iqm", "iqm_low", "iqm_high")
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


class Table(NamedTuple):
    title: str
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]  # a cell may have several lines


class Preface(NamedTuple):
    tables: Sequence[Table]
    notes: Sequence[str]


def as_csv(columns: Sequence[str], rows: Sequence[Mapping[str, object]], newline: str) -> str:
    """A row's cell is left empty where it lacks the column."""
    file = io.StringIO()
    lines: list[Sequence[object]] = [columns, *([*map(row.get, columns)] for row in rows)]
    csv.writer(file, lineterminator=newline).writerows(map(_escape_formula, line) for line in lines)
    return file.getvalue()


def summary_csv(summary: Mapping[str, Any]) -> str:
    """A row for each method in each environment, with each seed's score at its end."""
    rows = [
        _row(task, method)
        for task in summary["environments"]
        for method in task["methods"]
        if method["runs"]
    ]
    first = ("environment", "method", "seeds", *ESTIMATE_COLUMNS)
    columns = list(dict.fromkeys([*first, *(name for row in rows for name in row)]))
    columns.sort(key=lambda name: natural_sort_key(name) if re.fullmatch(r"seed_\d+", name) else [])
    return as_csv(columns, rows, newline="\r\n")


def _row(task: Mapping[str, Any], method: Mapping[str, Any]) -> dict[str, object]:
    row = method["final"] | {f"seed_{run['seed']}": run["score"] for run in method["runs"]}
    for name in ("mean", "iqm"):
        low, high = method[name]["interval"] or (None, None)
        row |= {name: method[name]["value"], f"{name}_low": low, f"{name}_high": high}
    row |= {"environment": task["name"], "method": method["name"], "seeds": len(method["runs"])}
    row |= {"score": task["score"], "actions": method["actions"]}
    row["stopped"] = sum(run["stopped"] for run in method["runs"])
    row["caveats"] = " ".join(method["caveats"])
    keys = ("return_mean", "return_against_random")
    by_side = {f"{side['name']}/{key}": side[key] for side in method["sides"] for key in keys}
    return add_metrics(row, by_side, "side_")


def _escape_formula(value: object) -> object:
    """A spreadsheet would run text that starts like a formula. A negative number is not text."""
    risky = isinstance(value, str) and value.lstrip(" ").startswith(FORMULA_STARTS)
    return f"'{value}" if risky else value
