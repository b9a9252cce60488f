from itertools import product

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coterie.nets.mixers import build_mixer, mix

seeds = st.integers(0, 2**32 - 1)
mixed = jax.jit(lambda *inputs: mix(*inputs)[0])


def random_mixer(name, seed):
    rng = np.random.default_rng(seed)
    return build_mixer(name, 8, 3, 4, rng), rng


@given(seeds, st.integers(0, 2), st.floats(0, 10))
def test_the_monotonic_mixer_never_falls_as_a_utility_rises(seed, agent, rise):
    mixer, rng = random_mixer("monotonic", seed)
    utilities, state = 3 * rng.normal(size=(3, 64)), 3 * rng.normal(size=(64, 4))
    raised = utilities + rise * (np.arange(3) == agent)[:, None]
    assert (mixed(mixer, raised, state) >= mixed(mixer, utilities, state) - 1e-5).all()


@given(seeds)
def test_each_agents_own_maximum_gives_the_joint_maximum(seed):
    mixer, rng = random_mixer("monotonic", seed)
    table, state = rng.normal(size=(3, 4)), np.tile(rng.normal(size=4), (64, 1))
    joint = np.array(list(product(*table))).T
    values = np.asarray(mixed(mixer, joint, state))
    assert values[np.ravel_multi_index(table.argmax(1), (4, 4, 4))] >= values.max() - 1e-6


def test_the_unconstrained_mixer_can_fall():
    mixer, rng = random_mixer("unconstrained", 0)
    utilities, state = rng.normal(size=(3, 64)), rng.normal(size=(64, 4))
    assert (mixed(mixer, utilities + 1, state) < mixed(mixer, utilities, state) - 1e-3).any()


def test_the_hypernetwork_by_hand():
    # With zero weights, the biases are W1 = (-2, 3), b1 = -1, w2 = -4 and V = 0.5.
    mixer = jax.tree.map(
        jnp.zeros_like, build_mixer("monotonic", 1, 2, 1, np.random.default_rng(0))
    )
    mixer = eqx.tree_at(
        lambda m: (m.w1.layers[-1].bias, m.b1.bias, m.w2.layers[-1].bias, m.v.layers[-1].bias),
        mixer,
        tuple(jnp.array(x) for x in ([-2.0, 3.0], [-1.0], [-4.0], [0.5])),
    )
    assert mixer(jnp.array([1.0, 2.0]), jnp.ones(1)) == pytest.approx(7 * 4 + 0.5)
    assert mixer(jnp.array([1.0, -1.0]), jnp.ones(1)) == pytest.approx(np.expm1(-2) * 4 + 0.5)
