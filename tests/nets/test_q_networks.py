import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from tiny_worlds import box, network_config

from coterie.nets import q_networks
from coterie.spec import Group

seeds = st.integers(0, 2**32 - 1)


def arguments(space, seed):
    group = Group(("a", "b"), box(3), space)
    return group, network_config(group, seed, hidden=[8])


@jax.jit
def search(peak, draws):
    return q_networks.cross_entropy_method(lambda u: -((u - peak) ** 2).sum(-1), draws, 6, ())


@given(seeds, st.tuples(*[st.floats(-0.9, 0.9)] * 2))
def test_cem_finds_a_known_optimum(seed, peak):
    draws = np.random.default_rng(seed).normal(size=(4, 64, 2))
    np.testing.assert_allclose(search(np.array(peak), draws), peak, atol=0.03)


def test_cem_refits_before_the_tanh_and_returns_the_best_sample():
    # The elites of z = (-3, 0, 1, 2) are 1 and 2: mean 1.5 and deviation 0.707 (divisor n - 1).
    draws = jnp.array([[-3.0, 0, 1, 2], [-1.0, 0, 0.5, 1]])[..., None]
    best = q_networks.cross_entropy_method(lambda u: u[..., 0], draws, 2, ())
    assert best[0] == pytest.approx(np.tanh(1.5 + 0.5**0.5))


@jax.jit
def values_around_best(utility, features, others):
    return utility.value(features, utility.greedy(features, None)), utility.value(features, others)


@given(seeds)
def test_nafs_action_is_its_maximum(seed):
    group, config = arguments(box(3), seed)
    features, others = (
        config.rng.normal(size=(2, 50, 3)),
        config.rng.uniform(-1, 1, (2, 50, 3)),
    )
    best, other = values_around_best(q_networks.NAFQNetwork(group, config), features, others)
    assert (best > other).all()


def test_naf_by_hand():
    # V = 5, μ = 0 and L = [[1, 0], [3, 2]]; the 9 above the diagonal is ignored.
    utility = jax.tree.map(jnp.zeros_like, q_networks.NAFQNetwork(*arguments(box(2), 0)))
    bias = jnp.tile(jnp.array([5, 0, 0, 0, 9, 3, np.log(2)]), (2, 1))
    utility = eqx.tree_at(lambda u: u.net.head.bias, utility, bias)
    value = utility.value(jnp.zeros((2, 1, 3)), jnp.full((2, 1, 2), jnp.array([1.0, 0.5])))
    np.testing.assert_allclose(value, 5 - 0.5 * (2.5**2 + 1**2), rtol=1e-6)


def test_a_greedy_search_depends_on_the_observation_alone():
    group, config = arguments(box(2), 0)
    utility, features = q_networks.CEMQNetwork(group, config, 2, 64, 6), np.ones((2, 5, 3))
    features[:, 1] = -1
    actions = jax.jit(q_networks.CEMQNetwork.greedy)(utility, features, None)
    np.testing.assert_allclose(actions[:, 0], actions[:, 4], atol=1e-6)


def test_the_table_takes_the_best_legal_combination():
    group, config = arguments(spaces.MultiDiscrete([2, 3]), 0)
    utility, features = (
        q_networks.DiscreteQNetwork(group, config),
        config.rng.normal(size=(2, 30, 3)),
    )
    mask = np.broadcast_to(np.array([1, 1, 0, 1, 1], bool), (2, 30, 5))
    legal = [
        np.array(u, np.float32)
        for u in ([1, 0, 0, 1, 0], [1, 0, 0, 0, 1], [0, 1, 0, 1, 0], [0, 1, 0, 0, 1])
    ]
    values = np.stack([utility.value(features, u) for u in legal])
    np.testing.assert_array_equal(utility.greedy(features, mask), np.array(legal)[values.argmax(0)])
