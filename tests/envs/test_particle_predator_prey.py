"""The prey's rule, the view radius and the torus, on cases worked out by hand."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose

from coterie.envs.particle.physics import Bodies
from coterie.envs.particle.predator_prey import PredatorPrey, PredatorPreyOptions

KEY = jax.random.key(0)
STILL = (np.zeros((3, 2), np.float32),)


def predator_prey(**options):
    return PredatorPrey(PredatorPreyOptions(**options))


def scene(predators, prey, obstacles=((0.5, -0.6), (-0.5, -0.6))):
    position = jnp.float32([*predators, prey])
    return Bodies(position, jnp.zeros_like(position), jnp.float32(obstacles))


def escapes(world, state):
    """The force on the prey, over many samples."""
    prey_force = jax.jit(jax.vmap(lambda key: world.prey_force(state, key)[0]))
    return np.asarray(prey_force(jax.random.split(KEY, 300)))


def test_the_released_prey_flees_the_nearest_predator_alone_with_a_force_of_at_most_one():
    # It runs to the right, although a second predator waits there.
    force = escapes(predator_prey(), scene([(1.3, 0), (-0.3, 0), (0, 2)], prey=(0, 0)))
    assert_allclose(force.mean(axis=0), [0.92, 0], atol=0.03)
    assert np.linalg.norm(force, axis=1).max() <= 1


def test_the_released_prey_never_aims_at_a_predator():
    force = escapes(predator_prey(), scene([(-0.3, 0), (0.95, 0), (0, 2)], prey=(0, 0)))
    assert 0.125 <= np.linalg.norm(force - [0.95, 0], axis=1).min() < 0.135


def test_the_released_prey_stays_when_every_escape_is_blocked(monkeypatch):
    monkeypatch.setattr("coterie.envs.particle.predator_prey.CATCH_DISTANCE", 1.5)
    assert not escapes(predator_prey(), scene([(0.3, 0), (3, 3), (-3, 3)], prey=(0, 0))).any()


def test_the_torus_prey_aims_at_the_point_farthest_from_its_closest_predator():
    # Predators at y = 0 and x = -2/3, 0 and 2/3 leave most room at y = 1, across the edge.
    state = scene([(0, 0), (2 / 3, 0), (-2 / 3, 0)], prey=(0.2, -0.7))
    ends = np.array([0.2, -0.7]) + escapes(predator_prey(variant="torus"), state) / 4
    assert ends[:, 1].mean() == pytest.approx(-1, abs=0.01)
    assert np.abs(ends[:, 1] + 1).max() < 0.15


@pytest.mark.parametrize("variant", ["released", "torus"])
def test_top_speeds(variant):
    state = scene([(-0.8, 0.8), (-0.4, 0.8), (0.4, 0.8)], prey=(0, 0))
    state = state._replace(velocity=jnp.float32([[3, 4], [1, 0], [0, 0], [0, 9]]))
    state, _ = jax.jit(predator_prey(variant=variant).step)(state, STILL, KEY)
    assert_allclose(state.velocity[:2], [[0.6, 0.8], [0.75, 0]], atol=1e-6)
    assert np.linalg.norm(state.velocity[3]) == pytest.approx(1.3)


def test_what_is_beyond_the_view_radius_reads_as_zeros():
    state = scene([(0, 0), (1.5, 0), (0, -1.6)], prey=(0, 1), obstacles=[(1.1, 1.1), (-1, 0)])
    state = state._replace(velocity=jnp.float32([[0.1, 0.2], [0, 0], [0, 0], [0.3, 0.4]]))
    first, second, _ = predator_prey().observe(state).observations[0].vector.reshape(3, 8, 2)
    # Velocity, position, two obstacles, two allies, the prey and its velocity.
    assert_allclose(
        first, [(0.1, 0.2), (0, 0), (0, 0), (-1, 0), (1.5, 0), (0, 0), (0, 1), (0.3, 0.4)]
    )
    assert_allclose(
        second[1:], [(1.5, 0), (-0.4, 1.1), (0, 0), (-1.5, 0), *[(0, 0)] * 3], atol=1e-6
    )


def test_the_torus_is_seen_across_its_edges_out_to_0_874():
    state = scene([(0.9, 0.9), (-0.23, 0.9), (0.9, -0.22)], prey=(-0.9, -0.8))
    first = predator_prey(variant="torus").observe(state).observations[0].vector.reshape(3, 8, 2)[0]
    assert_allclose(first[4:7], [(0.87, 0), (0, 0), (0.2, 0.3)], atol=1e-6)


def test_bodies_cross_the_edge_of_the_torus_and_collide_over_it():
    state = scene([(0.98, 0.5), (0.95, 0), (-0.95, 0)], prey=(0, 0.5))
    state = state._replace(velocity=state.velocity.at[0, 0].set(1))
    state, _ = jax.jit(predator_prey(variant="torus").step)(state, STILL, KEY)
    assert_allclose(state.position[0], [0.98 + 0.075 - 2, 0.5], atol=1e-6)
    # An overlap of 0.05 pushes with a force of 5.
    assert_allclose(state.velocity[1:3], [[-0.5, 0], [0.5, 0]], atol=1e-4)


@pytest.mark.parametrize(("variant", "expected"), [("released", 10), ("torus", 20)])
def test_each_touching_pair_earns_ten_for_the_team(variant, expected):
    state = scene([(-0.99, 0.4), (0.95, 0.4), (0, 0.4)], prey=(0.98, 0.4))
    world = predator_prey(variant=variant)
    world.top_speed = np.full(4, 1e-3)  # so that the contacts do not part them
    assert_allclose(jax.jit(world.step)(state, STILL, KEY)[1], [expected] * 3)


TORUS = predator_prey(variant="torus")
torus_step = jax.jit(TORUS.step)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 2**32 - 1), arrays(np.float32, 2, elements=st.floats(-1, 1, width=32)))
def test_no_place_on_the_torus_is_special(seed, shift):
    position, velocity, obstacles, move = np.random.default_rng(seed).uniform(-1, 1, (4, 4, 2))

    def after(shift):
        here, there = ((points + shift + 1) % 2 - 1 for points in (position, obstacles[:2]))
        return torus_step(Bodies(here, velocity, there), (move[:3],), KEY)

    (plain, reward), (shifted, shifted_reward) = after(0), after(shift)
    assert_allclose(shifted.velocity, plain.velocity, atol=1e-4)
    assert_allclose(shifted_reward, reward)
    assert np.abs(shifted.position).max() <= 1


def test_bodies_in_one_spot_stay_finite():
    state, _ = jax.jit(predator_prey().step)(scene([(0, 0)] * 3, (0, 0), [(0, 0)] * 2), STILL, KEY)
    assert np.isfinite(state.position).all()


@pytest.mark.parametrize(("variant", "expected"), [("released", 137), ("torus", 4.7)])
def test_running_at_the_prey_scores_as_in_a_separate_implementation(variant, expected):
    vector_env = predator_prey(variant=variant).vector_env(copies=1000, max_steps=25)
    view, total = vector_env.reset(seed=0), 0
    for _ in range(25):
        to_prey = view.observations[0].vector[..., 12:14]
        full_speed = to_prey / np.abs(to_prey).max(axis=-1, keepdims=True).clip(1e-6)
        step = vector_env.step((full_speed,))
        view, total = step.view, total + step.reward.mean()
    assert total == pytest.approx(expected, rel=0.05, abs=1.5)  # both figures are sample means
