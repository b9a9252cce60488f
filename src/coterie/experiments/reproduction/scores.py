"""Each run's figures, and the CSV file that keeps them: all that claims are judged from."""

import csv
import io
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from coterie.experiments.analysis.results import is_number

LOGGED = (
    "success",
    "train_last_reward",
    "determinant",
    "sampled_determinant",
    "sampled_consistency",
)
EARLY_EPISODES = 5000
TEXT = ("paper", "command", "recipe", "task", "method")
COUNTS = ("seed", "steps", "paper_steps")

Records = Sequence[dict[str, Any]]
Sheet = list[dict[str, Any]]
"""One command's results: a row for each run, of TEXT, COUNTS and the figures that it has."""


def figures(records: Records) -> dict[str, float]:
    """Of a finished run. One evaluation is noisy, so most are means over its last tenth."""
    length = records[-1]["step"]
    tenths = [
        list(tenth) for _, tenth in itertools.groupby(records, lambda r: -10 * r["step"] // length)
    ]
    returns = np.array([_mean(tenth, "return_mean") for tenth in tenths], float)
    found = {
        "return": returns[-1],
        "average_return": returns.mean(),
        "deepest_fall": (np.maximum.accumulate(returns) - returns).max(),
        **{name: _mean(tenths[-1], name) for name in LOGGED},
        "early_determinant": _early_determinant(records),
        "agreement": _agreement(records[-1]),
        "training_seconds": _training_seconds(records),
    }
    # Rounded here, so that the file gives the same verdicts as the runs.
    return {name: float(f"{value:.5g}") for name, value in found.items() if is_number(value)}


def as_csv(sheet: Sheet) -> str:
    file = io.StringIO()
    columns = list(dict.fromkeys(itertools.chain(*sheet)))
    writer = csv.DictWriter(file, columns, lineterminator="\n")
    writer.writeheader()
    writer.writerows(sheet)
    return file.getvalue()


def read_csv(path: Path) -> Sheet:
    kinds = dict.fromkeys(TEXT, str) | dict.fromkeys(COUNTS, int)
    return [
        {name: kinds.get(name, float)(text) for name, text in row.items() if text}
        for row in csv.DictReader(path.read_text("utf-8").splitlines())
    ]


def _mean(records: Records, name: str) -> float | None:
    values = [record[name] for record in records if is_number(record.get(name))]
    return float(np.mean(values)) if values else None


def _early_determinant(records: Records) -> float | None:
    """Or at the end, if the run is shorter than that."""
    name = "sampled_determinant"
    points = [(r["episodes"], r[name]) for r in records if is_number(r.get(name))]
    return float(np.interp(EARLY_EPISODES, *np.transpose(points))) if points else None


def _agreement(record: dict[str, Any]) -> float | None:
    """How much of two speakers' matrices is the same, from 0 to 1."""
    matrices = [speaker["matrix"] for speaker in record.get("language", {}).values()]
    return float(np.min(matrices, axis=0).sum(1).mean()) if len(matrices) > 1 else None


def _training_seconds(records: Records) -> float | None:
    """For the whole run, at its pace after the first evaluation, by when all is compiled."""
    if len(records) < 2:
        return None
    first, last = records[0], records[-1]
    return (last["seconds"] - first["seconds"]) * last["step"] / (last["step"] - first["step"])
