import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from coterie.envs.base import Step
from coterie.nets.normalisation import RunningMeanVariance
from coterie.spec import View
from coterie.training.rewards import LateRewards, without_offset


def view(*alive):
    return View((), np.array([alive], bool))


def step(reward, alive, done=False):
    return Step(np.array([reward]), view(*alive), np.array([done]), view(*alive), {}, {})


@given(st.integers(1, 9), st.sampled_from([0.5, 0.9, 1.0]))
def test_taking_out_an_offset_lowers_every_return_alike(length, gamma):
    """Whether an episode ends before its usual 6 steps, at them or after."""
    acted, taken = np.ones((1, 1), bool), 0
    for time in range(1, length + 1):
        played = step([0.0], [time < length])
        shaped = without_offset(played, acted, np.array([6 - time]), 100, gamma)
        taken -= gamma ** (time - 1) * shaped[0, 0]
    np.testing.assert_allclose(taken, 100 * sum(gamma**k for k in range(6)), rtol=1e-5)


def test_agents_that_leave_stay_on_once_one_has_been_paid_late():
    (late := LateRewards()).start(view(1, 1, 0))
    assert late.keep_agents(view(1, 1, 0), step([0, 0, 5], [0, 1, 0])).view.alive.tolist() == [
        [0, 1, 0]
    ]
    assert late.keep_agents(view(0, 1, 0), step([1, 0, 0], [0, 1, 0])).view.alive.tolist() == [
        [1, 1, 0]
    ]
    last = late.keep_agents(view(1, 1, 0), step([0, 0, 0], [0, 0, 0], done=True))
    assert not last.next_view.alive.any()


def test_outliers_leave_the_statistics_alone_but_a_rare_signal_counts():
    rng = np.random.default_rng(0)
    x = np.stack([rng.normal(3, 2, (20, 1, 256)), np.zeros((20, 1, 256))], -1).astype(np.float32)
    x[::4, 0, 7] = 9999, 1
    statistics = RunningMeanVariance.init(1, 2)
    for batch in x:
        statistics = statistics.update_robustly(batch, np.ones((1, 256), bool))
    np.testing.assert_allclose(statistics.mean[0], [3, 5 / 5120], rtol=0.05)
    np.testing.assert_allclose(statistics.variance[0], [4, 5 / 5120], rtol=0.05)
