"""Against values worked out on paper, and against SciPy."""

import numpy as np
import pytest
from scipy import stats

from coterie.experiments.analysis import statistics
from coterie.experiments.analysis.statistics import bootstrap

RNG = np.random.default_rng(1)
EASY, HARD = RNG.normal(10, 1, 12), RNG.exponential(3, 9)


def test_worked_examples():
    # Of eight scores the middle four count: (3 + 4 + 5 + 10) / 4.
    strata = [np.array([100.0, 1, 4, 2]), np.array([3.0, 10, 5, 50])]
    assert statistics.interquartile_mean(strata) == 5.5
    assert statistics.mean([np.array([0.0, 0, 0]), np.array([6.0])]) == 3
    # Of six pairs, 3 beats both and 2 beats one and ties one; 1 ties one.
    strata = [np.array([1.0, 2, 3]), np.array([1.0, 2])]
    assert statistics.probability_of_improvement(strata) == pytest.approx(4 / 6)
    assert [a.tolist() for a in statistics.normalise([[-10, 0], [30]])] == [[0, 0.25], [1]]
    assert [a.tolist() for a in statistics.normalise([[2], [2]])] == [[0.5], [0.5]]


@pytest.mark.parametrize("count", range(1, 12))
def test_interquartile_mean_is_scipys_trimmed_mean(count):
    expected = stats.trim_mean(EASY[:count], 0.25)
    assert statistics.interquartile_mean([EASY[:count]]) == pytest.approx(expected)


def trimmed(*strata, axis):
    return stats.trim_mean(np.concatenate(strata, axis), 0.25, axis)


def mean_of_means(first, second, axis):
    return (first.mean(axis) + second.mean(axis)) / 2


def mann_whitney(*strata, axis):
    def share(x, y):
        wins = stats.mannwhitneyu(x, y, axis=axis, method="asymptotic").statistic
        return wins / (x.shape[axis] * y.shape[axis])

    return (share(*strata[:2]) + share(*strata[2:])) / 2


@pytest.mark.parametrize(
    ("ours", "theirs", "strata"),
    [
        (statistics.mean, mean_of_means, [EASY, HARD]),
        (statistics.interquartile_mean, trimmed, [EASY, HARD]),
        (
            statistics.probability_of_improvement,
            mann_whitney,
            [EASY.round(), EASY[:7].round() - 1, HARD, EASY - 7],
        ),
    ],
)
def test_intervals_are_scipys_stratified_bootstrap(ours, theirs, strata):
    found = bootstrap(ours, strata)
    low, high = stats.bootstrap(
        strata, theirs, method="percentile", n_resamples=20_000, random_state=2
    ).confidence_interval
    assert found["value"] == pytest.approx(theirs(*strata, axis=-1))
    assert found["interval"] == pytest.approx([low, high], abs=0.03 * (high - low))


def test_seeds_are_resampled_within_their_environment():
    assert bootstrap(statistics.interquartile_mean, [[0] * 4, [1] * 4])["interval"] == [0.5, 0.5]


def test_bands_are_students_intervals():
    curves = EASY.reshape(4, 3)
    _, high = stats.t.interval(0.95, 3, curves.mean(0), stats.sem(curves))
    assert statistics.t_half_width(curves) == pytest.approx(high - curves.mean(0))


def test_two_seeds_get_no_interval():
    assert bootstrap(statistics.mean, [EASY, HARD[:2]])["interval"] is None
    assert statistics.t_half_width(EASY.reshape(2, 6)) is None
