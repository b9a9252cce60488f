"""The particle worlds, stepped beside mpe2.

mpe2 moves a body with its old velocity and we use the new one, as the original MPE did. `step_mpe2`
corrects that, and nothing else. Each of our steps starts from mpe2's bodies, since contacts would
amplify rounding errors over an episode.
"""

from functools import partial

import jax
import numpy as np
import pytest
from mpe2 import simple_reference_v3, simple_speaker_listener_v4, simple_spread_v4, simple_tag_v4

from coterie.envs.particle.physics import Bodies
from coterie.envs.particle.predator_prey import PredatorPrey, PredatorPreyOptions
from coterie.envs.particle.spread import Spread, SpreadOptions
from coterie.envs.particle.talking import (
    Reference,
    ReferenceOptions,
    SpeakerListener,
    SpeakerListenerOptions,
    TalkingState,
)

KEY = jax.random.key(0)
assert_close = partial(np.testing.assert_allclose, atol=2e-5)


def start_mpe2(task, seed, crowding=1.0, **options):
    env = task.parallel_env(continuous_actions=True, **options)
    env.reset(seed=seed)
    for entity in env.unwrapped.world.entities:
        entity.state.p_pos *= crowding
    return env, env.unwrapped.world


def step_mpe2(env, actions):
    """Every agent's observation after a step in the original MPE's order."""
    agents = env.unwrapped.world.agents
    old = [agent.state.p_vel.copy() for agent in agents]
    env.step({agent.name: np.float32(a) for agent, a in zip(agents, actions, strict=True)})
    for agent, velocity in zip(agents, old, strict=True):
        agent.state.p_pos += 0.1 * (agent.state.p_vel - velocity)
    return [env.unwrapped.observe(agent.name) for agent in agents]


def bodies_of(theirs):
    movers = [agent.state for agent in theirs.agents if agent.movable]
    return Bodies(
        np.float32([mover.p_pos for mover in movers]),
        np.float32([mover.p_vel for mover in movers]),
        np.float32([landmark.state.p_pos for landmark in theirs.landmarks]),
    )


def five_channels(move):
    """mpe2's form of a move: none, -x, +x, -y, +y."""
    x, y = move
    return np.clip([0, -x, x, -y, y], 0, 1)


def test_speaker_listener():
    world = SpeakerListener(SpeakerListenerOptions())
    step, observe = jax.jit(world.step), jax.jit(world.observe)
    for seed in range(3):
        rng, (env, theirs) = (
            np.random.default_rng(seed),
            start_mpe2(simple_speaker_listener_v4, seed),
        )
        goal = theirs.landmarks.index(theirs.agents[0].goal_b)
        state = TalkingState(None, np.int32([goal]), world.empty_queue())
        while env.agents:
            said, move = np.eye(3)[rng.integers(3, size=1)], rng.uniform(-1, 1, (1, 2))
            state, reward = step(state._replace(bodies=bodies_of(theirs)), (said, move), KEY)
            colour, heard = step_mpe2(env, [said[0], five_channels(move[0])])

            speaker, listener = observe(state).observations
            assert_close(speaker.vector[0], (colour - 0.15) / 0.5)
            assert_close(listener.vector[0], heard)
            squared = -env.unwrapped.scenario.reward(theirs.agents[0], theirs)
            assert_close(reward, [-np.sqrt(squared)] * 2)


def test_reference():
    world = Reference(ReferenceOptions(symbols=10))
    step, observe = jax.jit(world.step), jax.jit(world.observe)
    for seed in range(4):
        rng, (env, theirs) = np.random.default_rng(seed), start_mpe2(simple_reference_v3, seed)
        goals = [theirs.landmarks.index(agent.goal_b) for agent in theirs.agents]
        state = TalkingState(None, np.int32(goals), world.empty_queue())
        while env.agents:
            said, move = np.eye(10)[rng.integers(10, size=2)], rng.uniform(-1, 1, (2, 2))
            actions = (np.hstack([move, said]),)
            state, reward = step(state._replace(bodies=bodies_of(theirs)), actions, KEY)
            seen = np.array(step_mpe2(env, np.hstack([list(map(five_channels, move)), said])))

            seen[:, 8:11] = (seen[:, 8:11] - 0.25) / 0.5  # their goal is a colour, ours one-hot
            assert_close(observe(state).observations[0].vector, seen)
            # mpe2 gives each agent its partner's distance.
            parts = [env.unwrapped.scenario.reward(agent, theirs) for agent in theirs.agents][::-1]
            assert_close(world.reward_parts(state), parts)
            assert_close(reward, [np.mean(parts)] * 2)


@pytest.mark.parametrize("agents", [3, 5])
def test_spread(agents):
    world = Spread(SpreadOptions(agents=agents))
    step, observe = jax.jit(world.step), jax.jit(world.observe)
    collisions = 0
    for seed in range(3):
        rng = np.random.default_rng(seed)
        env, theirs = start_mpe2(simple_spread_v4, seed, crowding=0.3, N=agents)
        scenario = env.unwrapped.scenario
        while env.agents:
            move = rng.uniform(-1, 1, (agents, 2))
            state, reward = step(bodies_of(theirs), (move,), KEY)
            seen = np.array(step_mpe2(env, map(five_channels, move)))

            assert_close(observe(state).observations[0].vector, seen[:, : -2 * (agents - 1)])
            own = np.array([scenario.reward(agent, theirs) for agent in theirs.agents])
            assert_close(reward, 0.5 * own + 0.5 * scenario.global_reward(theirs))
            collisions -= own.sum()
    assert collisions > 0


@pytest.mark.parametrize("predators", [3, 6])
def test_predator_prey_with_its_prey_steering_simple_tags(predators):
    world = PredatorPrey(PredatorPreyOptions(predators=predators, view_radius=100))
    step, observe, prey_force = (
        jax.jit(world.step),
        jax.jit(world.observe),
        jax.jit(world.prey_force),
    )
    prey = predators // 3
    cast = {"num_adversaries": predators, "num_good": prey, "num_obstacles": 2 * prey}
    caught = fastest = 0
    for seed in range(3):
        env, theirs = start_mpe2(simple_tag_v4, seed, crowding=0.5, **cast)
        while env.agents:
            before = bodies_of(theirs)
            move = np.sign(before.position[-1] - before.position[:predators])
            state, reward = step(before, (move,), KEY)
            escape = prey_force(before, KEY) / 4  # their prey has an acceleration of 4
            seen = step_mpe2(env, map(five_channels, [*move, *escape]))

            assert_close(observe(state).observations[0].vector, seen[:predators])
            expected = env.unwrapped.scenario.reward(theirs.agents[0], theirs)
            assert_close(reward, [expected] * predators)
            caught += expected
            fastest = max(fastest, np.linalg.norm(state.velocity[0]))
    assert caught > 0
    assert fastest == pytest.approx(1.0)
