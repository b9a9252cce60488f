"""A report's scores, for people to read on stdout."""

from collections.abc import Mapping
from typing import Any

from coterie.cli.printing import files_written, line, table
from coterie.experiments.text import SCORE_NAMES, format_estimate


def print_report(summary: Mapping[str, Any]) -> None:
    for task in summary["environments"]:
        if methods := [method for method in task["methods"] if method["runs"]]:
            _print_task(task, methods)
    for note in summary["notes"]:
        line(note, "yellow")
    files_written(summary["files"].values())


def _print_task(task: Mapping[str, Any], methods: list[Mapping[str, Any]]) -> None:
    table(
        [task["name"], "seeds", f"mean {SCORE_NAMES[task['score']]} (95%)", "IQM (95%)", "actions"],
        (
            [m["name"], len(m["runs"]), *map(format_estimate, (m["mean"], m["iqm"])), m["actions"]]
            for m in methods
        ),
    )
    if sides := [
        [method["name"], side["name"], side["return_mean"], side["return_against_random"]]
        for method in methods
        for side in method["sides"]
    ]:
        line()
        table(["", "side", "return", "against random play"], sides)
    for method in methods:
        for caveat in method["caveats"]:
            line(f"{method['name']}. {caveat}", "yellow")
    line()
