"""A run's final score, from the records of its evaluations."""

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np

from coterie.runs.records import Record


def final_score(
    records: Sequence[Record], metric: str, over: Literal["last evaluation", "last tenth"]
) -> float:
    """A metric at the end of a run, or NaN if it is missing there.

    Reports take the last evaluation, and claims the mean over the last tenth of the steps, which
    is less noisy. Neither takes the best evaluation, which would be a maximum over noise.
    """
    if over == "last evaluation":
        return mean_of(records[-1:], metric)
    return mean_by_tenth(records, metric)[-1]


def mean_by_tenth(records: Sequence[Record], metric: str) -> np.ndarray:
    """A metric's mean in each tenth of a run's steps. A tenth with no evaluation is left out."""
    length = records[-1]["step"]
    tenths = itertools.groupby(records, lambda record: math.ceil(10 * record["step"] / length))
    return np.array([mean_of(tenth, metric) for _, tenth in tenths], float)


def mean_of(records: Iterable[Record], metric: str) -> float:
    """The mean of a metric over the records that have a finite value for it, or else NaN."""
    values = [record[metric] for record in records if is_finite(record.get(metric))]
    if len(set(values)) == 1:
        return values[0]  # so that a count stays an integer
    return float(np.mean(values)) if values else math.nan


def is_finite(value: object) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)
