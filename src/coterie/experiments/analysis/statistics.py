"""Estimates from a few seeds, with 95% intervals, after Agarwal et al. (2021).

A stratum is one method's scores in one environment. Statistics take strata whose last axis is the
seed, so that the same function serves the scores themselves and a batch of resamples.
"""

from collections.abc import Callable, Sequence
from typing import TypedDict

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import fdtri, stdtrit  # F and t quantiles; scipy.stats is slow to import

MIN_SEEDS = 3  # two scores have only three different resamples
RESAMPLES = 5000
TAIL = 0.025  # of the probability, on each side of an interval

Strata = Sequence[np.ndarray]


class Estimate(TypedDict):
    value: float | None
    interval: list[float] | None


def mean(strata: Strata) -> np.ndarray:
    """Each environment counts the same, however many seeds it has."""
    return np.mean([scores.mean(-1) for scores in strata], axis=0)


def interquartile_mean(strata: Sequence[ArrayLike]) -> np.ndarray:
    """The mean of all scores but the lowest and the highest quarter, rounded down."""
    scores = np.sort(np.concatenate(strata, axis=-1))
    count = scores.shape[-1]
    return scores[..., count // 4 : count - count // 4].mean(-1)


def probability_of_improvement(strata: Strata) -> np.ndarray:
    """The chance that a run of ours beats a run of theirs, where a tie counts half.

    The strata are ours and theirs in the first environment, then in the second, and so on.
    """
    chances = [
        (1 + np.sign(ours[..., :, None] - theirs[..., None, :]).mean((-2, -1))) / 2
        for ours, theirs in zip(strata[::2], strata[1::2], strict=True)
    ]
    return np.mean(chances, axis=0)


def bootstrap(statistic: Callable[[Strata], np.ndarray], scores: Sequence[ArrayLike]) -> Estimate:
    """A statistic with its percentile interval, from resampling the seeds within each stratum."""
    strata = [np.asarray(stratum, float) for stratum in scores]
    estimate = Estimate(value=float(statistic(strata)), interval=None)
    if min(map(len, strata)) >= MIN_SEEDS:
        rng = np.random.default_rng(0)  # so that the same runs give the same report
        batch = (RESAMPLES // 10,)  # to save memory where every pair of seeds is compared
        resampled = [
            statistic([rng.choice(stratum, batch + stratum.shape) for stratum in strata])
            for _ in range(10)
        ]
        estimate["interval"] = np.quantile(resampled, [TAIL, 1 - TAIL]).tolist()
    return estimate


def t_half_width(samples: np.ndarray) -> np.ndarray | None:
    """Half the width of Student's t interval for the mean over the first axis, the seeds."""
    if (seeds := len(samples)) < MIN_SEEDS:
        return None
    return stdtrit(seeds - 1, 1 - TAIL) * samples.std(0, ddof=1) / np.sqrt(seeds)


def student_mean(scores: np.ndarray) -> Estimate:
    """The mean with Student's interval, which unlike the bootstrap's allows for few seeds."""
    return _symmetric(scores.mean(), t_half_width(scores))


def welch_difference(ours: np.ndarray, theirs: np.ndarray) -> Estimate:
    """The difference of two means with Welch's interval, as their variances may differ."""
    difference, counts = ours.mean() - theirs.mean(), np.array([len(ours), len(theirs)])
    if counts.min() < MIN_SEEDS:
        return _symmetric(difference, None)
    variances = np.array([ours.var(ddof=1), theirs.var(ddof=1)]) / counts
    if not variances.any():
        return _symmetric(difference, 0.0)
    degrees = variances.sum() ** 2 / (variances**2 / (counts - 1)).sum()  # of freedom
    return _symmetric(difference, stdtrit(degrees, 1 - TAIL) * np.sqrt(variances.sum()))


def std_ratio(ours: np.ndarray, theirs: np.ndarray) -> Estimate:
    """The ratio of two standard deviations, with its interval from the F distribution."""
    if min(len(ours), len(theirs)) < MIN_SEEDS or not np.ptp(theirs):
        return Estimate(value=None, interval=None)
    ratio = ours.std(ddof=1) / theirs.std(ddof=1)
    quantiles = fdtri(len(ours) - 1, len(theirs) - 1, [1 - TAIL, TAIL])
    return Estimate(value=float(ratio), interval=(ratio / np.sqrt(quantiles)).tolist())


def _symmetric(value: float, radius: float | np.ndarray | None) -> Estimate:
    interval = None if radius is None else [float(value - radius), float(value + radius)]
    return Estimate(value=float(value), interval=interval)


def normalise(strata: Sequence[ArrayLike]) -> list[np.ndarray]:
    """Several methods' scores in one environment, from 0 for the worst run to 1 for the best."""
    arrays = [np.asarray(stratum, float) for stratum in strata]
    low, high = min(a.min() for a in arrays), max(a.max() for a in arrays)
    return [(a - low) / (high - low) if high > low else np.full_like(a, 0.5) for a in arrays]
