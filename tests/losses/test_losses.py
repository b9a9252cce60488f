import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coterie import losses

a = jnp.array


def test_td_loss_bootstraps_only_before_termination_and_skips_absent_agents():
    # Targets: 2 + 0.9 * 10 = 11, and -1 + 0 * 7 = -1. Errors: -3 and 1. The third is absent.
    target = losses.td_target(a([2.0, -1.0, 5.0]), a([0.9, 0.0, 0.9]), a([10.0, 7.0, 3.0]))
    loss = losses.td_loss(a([8.0, 0.0, 100.0]), target, a([True, True, False]))
    assert float(loss) == pytest.approx((9 + 1) / 2)


def test_no_gradient_flows_into_the_target():
    slope = jax.grad(lambda q: losses.td_target(a([1.0]), a([0.5]), q).sum())(a([3.0]))
    assert float(slope[0]) == 0


def test_a_reward_of_the_wrong_shape_is_caught_not_broadcast():
    with pytest.raises(TypeError):
        losses.td_target(jnp.zeros((3, 1)), jnp.zeros(3), jnp.zeros(3))


@pytest.mark.parametrize(("pessimism", "expected"), [(1, [1, 2]), (0, [2, 4]), (0.5, [1.5, 3])])
def test_twins_go_from_their_mean_to_their_minimum(pessimism, expected):
    value = losses.pessimistic_value(a([[1.0, 6.0], [3.0, 2.0]]), float(pessimism))
    np.testing.assert_allclose(value, expected)


def test_gae_stops_at_a_time_limit_but_keeps_its_bootstrap():
    # γ = 0.5 and λ = 0.8, with a time limit after the second step. Rewards 1, 2, 3; values
    # 1, 2, 4; next values 2, 6 (the real last observation's) and 8. So δ = 1, 3, 3.
    errors = a([1.0, 2.0, 3.0]) + 0.5 * a([2.0, 6.0, 8.0]) - a([1.0, 2.0, 4.0])
    found = losses.generalised_advantages(errors, jnp.full(3, 0.5), a([False, True, False]), 0.8)
    np.testing.assert_allclose(found, [1 + 0.4 * 3, 3, 3], rtol=1e-6)


@given(st.lists(st.floats(-5, 5), min_size=6, max_size=6), st.floats(0, 1))
def test_gae_at_lambda_one_is_the_discounted_sum(errors, gamma):
    found = losses.generalised_advantages(a(errors), jnp.full(6, gamma), jnp.zeros(6, bool), 1.0)
    assert found[0] == pytest.approx(sum(e * gamma**t for t, e in enumerate(errors)), abs=1e-4)


def test_the_surrogate_clips_only_what_would_profit():
    ratios, advantages = a([1.5, 1.5, 0.5, 0.5]), a([2.0, -2.0, 2.0, -2.0])
    found = losses.clipped_surrogate_loss(jnp.log(ratios), advantages, 0.2)
    np.testing.assert_allclose(found, [-2.4, 3.0, -1.0, 1.6], rtol=1e-6)


def test_the_deterministic_policy_gradient_is_the_chain_rule():
    # μ = θ o and Q = −(a − 3)². At θ = 1 and o = 2, ∇ₐQ ∇μ = 2 · 2. The second agent is absent.
    def loss(theta):
        return losses.dpg_loss(-((theta * a([2.0, 9.0]) - 3) ** 2), a([True, False]))

    assert jax.value_and_grad(loss)(1.0) == (1, -4)


def test_an_n_step_reward_stops_where_its_discounts_do():
    found = losses.n_step_reward(
        a([[1.0, 1], [2, 2], [4, 4]]), a([[1.0, 1], [0.5, 0.5], [0.25, 0]])
    )
    assert found.tolist() == [3, 2]


def test_the_entropy_bonus_trains_the_policy_and_the_temperature_loss_the_temperature():
    log_alpha, entropy = jnp.log(a([0.5, 2.0])), a([3.0, 1.0])
    bonus, (to_alpha, to_entropy) = jax.value_and_grad(losses.entropy_bonus, (0, 1))(
        log_alpha, entropy
    )
    np.testing.assert_allclose([bonus, *to_alpha, *to_entropy], [3.5, 0, 0, 0.5, 2], rtol=1e-6)
    to_alpha, to_entropy = jax.grad(losses.temperature_loss, (0, 1))(
        log_alpha, entropy, a([1.0, 4.0])
    )
    assert (to_alpha.tolist(), to_entropy.tolist()) == ([2, -3], [0, 0])


def test_means_leave_out_absent_agents():
    alive = np.array([[1, 1, 0], [1, 0, 0]], bool)
    assert losses.team_mean(np.array([[1.0, 2, 3], [5, 6, 7]]), alive).tolist() == [3, 2, 0]
    found = losses.standardise_advantages(a([1.0, 5.0, 99.0]), a([True, True, False]))
    np.testing.assert_allclose(found[:2], [-1, 1])


def test_uniformity_by_hand():
    points = jnp.array([[[0.0, 0.0], [1.0, 0.0], [1.0, 1.0]]])  # each is paired with the next
    np.testing.assert_allclose(losses.uniformity_loss(points), np.exp([[-1, -1, -2]]), rtol=1e-6)


def test_the_mean_bernoulli_effect_is_the_difference_that_it_makes():
    done = a([[1.0, 0, 0, 0]])  # as often as its chance says
    assert losses.bernoulli_effect(
        a([7.0, 2, 2, 2]), done, jnp.full((1, 4), 0.25)
    ).mean() == pytest.approx(5)
