"""Goals, the ring and the channel, on cases worked out by hand."""

import copy

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal

from coterie.envs.particle.physics import Bodies
from coterie.envs.particle.talking import (
    Reference,
    ReferenceOptions,
    SpeakerListener,
    SpeakerListenerOptions,
    TalkingState,
)
from coterie.envs.world import reset_copies
from coterie.errors import InputError

KEY = jax.random.key(0)
LANDMARKS = np.float32([[0.1, 0], [0, 2], [3, 4]])  # 0.1, 2 and 5 from the origin
RED, GREEN, BLUE = A, B, C = np.eye(3).tolist()
NOTHING = [0, 0, 0]


def reference(**options):
    return Reference(ReferenceOptions(**options))


def at_origin(world, goals):
    rest = np.zeros((world.speaker_count, 2), np.float32)
    return TalkingState(Bodies(rest, rest, LANDMARKS), np.int32(goals), world.empty_queue())


def say(world, state, *symbols, key=KEY):
    """One step in which nobody moves."""
    return world.step(state, (np.float32([[0, 0, *symbol] for symbol in symbols]),), key)


def heard(world, state):
    return world.observe(state).observations[0].vector[:, 11:]


def heard_many_times(world):
    state = at_origin(world, [0, 0])
    hear = jax.jit(jax.vmap(lambda key: heard(world, say(world, state, A, C, key=key)[0])))
    return np.asarray(hear(jax.random.split(KEY, 4000)))


def test_each_agent_knows_the_next_ones_goal_and_hears_the_ring_from_there():
    world = reference(agents=3)
    state, reward = say(world, at_origin(world, [0, 1, 2]), A, B, C)

    view = world.observe(state)
    assert_array_equal(
        view.observations[0].vector[:, 8:], [RED + B + C, GREEN + C + A, BLUE + A + B]
    )
    assert_array_equal(view.goals, [0, 1, 2])
    assert_allclose(world.reward_parts(state), [-5, -0.1, -2])
    assert_allclose(reward, [-7.1 / 3] * 3, rtol=1e-6)
    assert world.measure(state) == pytest.approx({"success": 1 / 3, "distance": 7.1 / 3})
    assert world.spec.credit == ((0, 1), (1, 2), (2, 0))


def test_facts_hold_the_own_goal_and_what_its_speaker_said():
    world = reference(agents=3)
    state, _ = say(world, at_origin(world, [0, 1, 2]), B, C, A)
    expected = [[3, 4, *BLUE, *A], [0.1, 0, *RED, *B], [0, 2, *GREEN, *C]]
    assert_allclose(world.observe(state).facts[:, 8:], expected)


@pytest.mark.parametrize(("delay", "expected"), [(0, [A, B, C, A]), (2, [NOTHING, NOTHING, A, B])])
def test_a_message_arrives_after_its_delay(delay, expected):
    world = reference(message_delay=delay)
    state = at_origin(world, [0, 0])
    assert not heard(world, state).any()
    for symbol, arrived in zip([A, B, C, A], expected, strict=True):
        state, _ = say(world, state, symbol, C)
        assert_array_equal(heard(world, state)[1], arrived)


def test_messages_are_lost_whole_and_independently():
    messages = heard_many_times(reference(message_drop=0.3, message_noise=0.1))
    lost = ~messages.any(axis=-1)
    assert_allclose(lost.mean(axis=0), 0.3, atol=0.025)
    assert lost.all(axis=1).mean() == pytest.approx(0.09, abs=0.02)


def test_noise_has_its_deviation_on_every_entry():
    messages = heard_many_times(reference(message_noise=0.4))
    assert_allclose(messages.mean(axis=0), [C, A], atol=0.025)
    assert_allclose(np.cov(messages.reshape(-1, 6).T), 0.16 * np.eye(6), atol=0.015)


def test_without_communication_listeners_hear_zeros_even_from_a_noisy_script():
    world = reference(communication=False, message_noise=1, scripted_speakers=1)
    assert not heard_many_times(world).any()


def test_five_channels_are_none_right_left_up_down():
    world = SpeakerListener(SpeakerListenerOptions(move_channels=5))
    move = np.float32([[0.9, 1.0, 0.2, 0.1, 0.5]])  # (0.8, -0.4), a force of (4, -2)
    state, _ = world.step(at_origin(world, [0]), (np.float32([A]), move), KEY)
    assert_allclose(state.bodies.velocity, [[0.4, -0.2]], rtol=1e-6)
    assert_allclose(state.bodies.position, [[0.04, -0.02]], rtol=1e-6)


def test_with_one_active_speaker_only_its_listener_hears_and_counts():
    world = reference(agents=3, active_speakers=1)
    state, reward = say(world, at_origin(world, [0, 1, 2]), B, C, C)
    assert_array_equal(heard(world, state), [NOTHING + NOTHING, NOTHING + B, B + NOTHING])
    assert_allclose(reward, [-0.1] * 3, rtol=1e-6)
    assert_allclose(world.reward_parts(state), [0, -0.3, 0], rtol=1e-6)
    assert world.measure(state) == pytest.approx({"success": 1, "distance": 0.1})


@pytest.mark.parametrize(("scripted", "expected"), [(0, [A, A]), (1, [A, C]), (2, [B, C])])
def test_scripted_speakers_name_the_goal_whatever_they_chose(scripted, expected):
    world = reference(scripted_speakers=scripted)
    state, _ = say(world, at_origin(world, [2, 1]), A, A)
    assert_array_equal(heard(world, state), expected)


@pytest.mark.parametrize(("choices", "used"), [(None, 3), (2, 2), (1, 1)])
def test_goals_are_uniform_and_independent_over_copies(choices, used):
    goals = np.asarray(reset_copies(reference(goal_choices=choices), 1024, KEY).states.goals)
    pairs = np.zeros((3, 3))
    np.add.at(pairs, tuple(goals.T), 1 / 1024)
    assert_allclose(pairs[:used, :used], 1 / used**2, atol=0.04)
    assert pairs[:used, :used].sum() == pytest.approx(1)


def test_more_goal_choices_than_landmarks_are_refused():
    with pytest.raises(InputError, match=r"goal_choices = 4 exceeds env\.landmarks = 3"):
        ReferenceOptions.parse({"goal_choices": 4}, "env.")


def test_traced_dials_act_as_the_options_do():
    stage = {"goal_choices": 2, "active_speakers": 2, "scripted_speakers": 1}

    def play(world):
        state, reward = say(world, world.reset(KEY), C, C, C, C)
        return world.observe(state), reward, world.measure(state)

    def turned(dials):
        world = copy.copy(reference(agents=4))
        vars(world).update(dials)
        return play(world)

    assert set(stage) == set(Reference.dials)
    expected = jax.jit(lambda: play(reference(agents=4, **stage)))()
    jax.tree.map(lambda a, b: assert_allclose(a, b, atol=1e-6), jax.jit(turned)(stage), expected)


def test_episodes_last_25_steps_and_end_by_truncation():
    vector_env = reference().vector_env(copies=4, max_steps=1000)
    vector_env.reset(seed=0)
    actions = (np.tile(np.float32([1, 0, *A]), (4, 2, 1)),)
    steps = [vector_env.step(actions) for _ in range(51)]

    assert [(n + 1, s.done.all()) for n, s in enumerate(steps) if s.done.any()] == [
        (25, True),
        (50, True),
    ]
    last, fresh = (view.observations[0].vector for view in (steps[24].next_view, steps[24].view))
    assert steps[24].next_view.alive.all()
    assert_allclose(last[..., 0], 2 * (1 - 0.75**25), rtol=1e-5)
    assert not fresh[..., :2].any()
    assert not fresh[..., 11:].any()


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(2, 8), st.integers(1, 12), st.integers(2, 9), st.sampled_from([2, 5]))
def test_views_have_the_declared_shapes(agents, landmarks, symbols, channels):
    options = {"landmarks": landmarks, "symbols": symbols, "move_channels": channels}
    for world in (
        reference(agents=agents, **options),
        SpeakerListener(SpeakerListenerOptions(**options)),
    ):
        actions = tuple(np.zeros((g.size, g.action_size), np.float32) for g in world.spec.groups)

        def play(key, world=world, actions=actions):
            return world.observe(world.step(world.reset(key), actions, key)[0])

        made, declared = jax.eval_shape(play, KEY), world.spec.zeros()
        assert jax.tree.map(np.shape, made) == jax.tree.map(np.shape, declared)


RING = reference(agents=4)
ring_step = jax.jit(lambda state, actions: RING.observe(RING.step(state, (actions,), KEY)[0]))


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    arrays(np.float32, (11, 2), elements=st.floats(-1, 1, width=32)),
    arrays(np.int32, 4, elements=st.integers(0, 2)),
    arrays(np.float32, (4, 5), elements=st.floats(-1, 1, width=32)),
    st.integers(1, 3),
)
def test_no_place_in_the_ring_is_special(points, goals, actions, turn):
    def view(shift):
        position, velocity, told, done = (
            np.roll(array, shift, axis=0) for array in (points[:4], points[4:8], goals, actions)
        )
        return ring_step(
            TalkingState(Bodies(position, velocity, points[8:]), told, RING.empty_queue()), done
        )

    for plain, turned in zip(*map(jax.tree.leaves, (view(0), view(turn))), strict=True):
        assert_allclose(np.roll(plain, turn, axis=0), turned, atol=1e-6)
