"""Users' PettingZoo environments, stepped in this process."""

import json
import random
from functools import partial

import numpy as np
import pytest
import toy_envs as toys
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Text, Tuple
from pettingzoo.utils.conversions import parallel_to_aec
from toy_envs import unbounded_box

from coterie.envs.adapters.pettingzoo import PettingZooEnvironment
from coterie.envs.check import check_environment
from coterie.errors import InputError, RunError
from coterie.spec import Speaker


def play(factory, steps, *, copies=1, max_steps=1000, seed=0, **options):
    """Each view, with the step that followed it."""
    environment, history = PettingZooEnvironment(factory, workers=0, **options), []
    rng = np.random.default_rng(0)
    with environment.vector_env(copies, max_steps) as vector_env:
        view = vector_env.reset(seed)
        for _ in range(steps):
            step = vector_env.step(environment.spec.random_actions(view, rng))
            history.append((view, step))
            view = step.view
    return history


def vectors(view):
    return view.observations[0].vector


def received(action_space, steps=200, observation_space=None):
    """Each agent's actions as the environment got them, which checks that they are in its space."""
    log = []
    play(
        partial(toys.Toy, observation_space, action_space, log=log),
        steps,
        first=toys.Toy(observation_space, action_space),
    )
    return [[actions[agent] for actions in log] for agent in log[0]]


def subclass(base, **members):
    return type(base.__name__, (base,), members)


def test_random_actions_fill_the_declared_range():
    moves = np.array(received(Box(np.float32([-3, 2]), np.float32([1, 10])))[0])
    assert moves.dtype == np.float32
    assert (moves.min(0) < [-2.6, 2.8]).all() and (moves.max(0) > [0.6, 9.2]).all()


@pytest.mark.parametrize("start", [1, -1])
def test_a_discrete_space_keeps_its_start(start):
    actions = received(Discrete(3, start=start), 40, observation_space=Discrete(19, start=2))
    assert set(actions[0]) == {start, start + 1, start + 2}


def test_open_and_pinned_ranges_get_finite_actions():
    space = Box(np.float32([-np.inf, 0, 4]), np.float32([np.inf, np.inf, 4]))
    moves = np.array(received(space)[0])
    assert np.isfinite(moves).all() and moves[:, 0].min() < -3 and moves[:, 1].max() > 3


def test_unequal_agents_get_their_own_structures():
    move = Box(-1, 1, (2,))
    pairs, nested = received([MultiDiscrete([5, 10]), Dict(move=move, say=Discrete(4))])
    assert [len(set(part)) for part in np.transpose(pairs)] == [5, 10]
    assert {action["say"] for action in nested} == {0, 1, 2, 3}
    tuples, bits = received([Tuple([move, Discrete(4)]), MultiBinary(2)], 40)
    assert type(tuples[0]) is tuple and len({tuple(action) for action in bits}) == 4
    nine, eight = received(
        [Box(-1, 1, (9,)), Box(-1, 1, (8,))], 1, [unbounded_box(5), unbounded_box(4)]
    )
    assert (nine[0].shape, eight[0].shape) == ((9,), (8,))


def test_like_agents_are_grouped_and_each_gets_its_own_action():
    log, action_space = [], [Box(0, 1, (1,)), Box(0, 1.000001, (1,)), Box(0, 1, (1,))]
    environment = PettingZooEnvironment(
        partial(toys.Clock, action_space=action_space, agents=3, log=log)
    )
    assert [group.agents for group in environment.spec.groups] == [
        ("agent_0", "agent_2"),
        ("agent_1",),
    ]
    with environment.vector_env(1, 10) as vector_env:
        vector_env.reset(0)
        step = vector_env.step((np.float32([[[-5], [0]]]), np.float32([[[0.5]]])))
    expected = {"agent_0": 0, "agent_1": 0.75, "agent_2": 0.5}
    assert {agent: move.item() for agent, move in log[-1].items()} == pytest.approx(expected, 1e-5)
    assert (step.reward % 1000).tolist() == [[1, 201, 101]]


@pytest.mark.parametrize("where", ["declared", "undeclared", "wrapped", "info"])
def test_masks_are_found_and_obeyed_wherever_they_are_given(where):
    group = PettingZooEnvironment(partial(toys.Masked, where)).spec.groups[0]
    assert (group.masks, group.vector_size) == ("info" if where == "info" else "observation", 3)
    for view, _ in play(partial(toys.Masked, where), 50, copies=2):  # it asserts legality
        assert (view.observations[0].mask.sum(-1) == 2).all()


def test_reused_arrays_are_copied_and_a_last_observation_precedes_the_reset():
    history = play(toys.ReusedArrays, 25)
    for index, (view, step) in enumerate(history):
        assert (vectors(view) == index % 10).all()
        assert (vectors(step.next_view) == index % 10 + 1).all()


def test_every_field_of_a_row_comes_from_the_same_copy_agent_and_step():
    history = play(toys.VariableLength, 30, copies=3)
    assert any(step.done.any() and not step.done.all() for _, step in history)
    for view, step in history:
        after = vectors(step.next_view)
        np.testing.assert_array_equal(after, vectors(view) + np.array([0, 0, 1]))
        np.testing.assert_array_equal(step.reward, after @ [1000, 100, 1])
        np.testing.assert_array_equal(step.next_view.state, after[:, 0, ::2])
        np.testing.assert_array_equal(step.done, after[:, 0, 2] == 2 + after[:, 0, 0] % 5)


@pytest.mark.parametrize("terminates", [True, False])
def test_only_termination_leaves_nobody_alive(terminates):
    _, last = play(partial(toys.Constant, terminates=terminates), 5)[-1]
    assert last.done[0] and last.view.alive.all() and not last.cut[0]
    assert last.next_view.alive.tolist() == [[not terminates] * 2]


@pytest.mark.parametrize("terminates", [True, False])
@pytest.mark.parametrize(("joins", "leaves"), [(0, 3), (4, 7)])
def test_agents_come_and_go_within_an_episode(joins, leaves, terminates):
    history = play(partial(toys.JoinAndLeave, joins, leaves, terminates), 20)
    for index, (view, step) in enumerate(history):
        time = index % 10
        present = joins <= time < leaves
        assert step.done[0] == (time == 9)
        assert view.alive[0].tolist() == [True, present, True]
        assert vectors(view)[0, 1].any() == (step.reward[0, 1] > 0) == present
        if time == leaves - 1:
            assert step.next_view.alive[0, 1] == (not terminates)
            assert vectors(step.next_view)[0, 1, 2] == (0 if terminates else leaves)


def test_an_absent_agent_may_do_anything():
    leaving = subclass(
        toys.Masked, is_present=lambda env, agent: agent == "agent_0" or env.time < 3
    )
    view, _ = play(partial(leaving, "info"), 5)[-1]
    assert view.observations[0].mask[0].sum(-1).tolist() == [2, 5]


def test_an_environment_that_forgets_its_agents_at_the_time_limit_still_bootstraps():
    class Forgetful(toys.Clock):
        def step(self, actions):
            observations, *rest = super().step(actions)
            return {agent: observations[agent] for agent in self.agents}, *rest

        def state(self):
            return np.concatenate([self.observe(agent)[2:] for agent in self.agents])

    view, last = play(Forgetful, 10)[-1]
    assert last.done[0] and last.next_view.alive.all()
    np.testing.assert_array_equal(vectors(last.next_view), vectors(view))


def test_an_environment_that_keeps_listing_finished_agents_still_ends():
    class Untidy(toys.Clock):
        def step(self, actions):
            result = super().step(actions)
            self.agents = self.possible_agents
            return result

    assert [step.done[0] for _, step in play(partial(Untidy, length=2), 4)] == [False, True] * 2


def test_endless_episodes_are_cut_and_counted():
    steps = [step for _, step in play(partial(toys.Clock, length=10**9), 8, max_steps=4)]
    assert [step.cut[0] for step in steps] == [0, 0, 0, 1] * 2
    assert steps[3].done[0] and steps[3].next_view.alive.all()
    assert (vectors(steps[3].next_view)[0, 0, 2], vectors(steps[3].view)[0, 0, 2]) == (4, 0)


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("reward", np.nan, "Agent 'agent_1', at step 50 .*reward is nan"),
        ("reward", 1e300, "Agent 'agent_1', at step 50 .*reward is 1e"),
        ("reward", np.ones(2), "Agent 'agent_1', at step 50 .*reward .* not one number"),
        ("observation", [0, np.inf, 0], "Agent 'agent_1', at step 50 .*observation holds inf"),
        ("observation", np.ones(1), r"Agent 'agent_1', at step 50 .*has shape \(1,\)"),
        ("state", [0, np.nan], r"at step 50 .*state\(\)\[1\] is nan"),
        ("state", [0], r"at step 50 .*state\(\) has 1 numbers"),
    ],
)
def test_a_bad_value_stops_the_run_and_is_named(field, value, message):
    with pytest.raises(RunError, match=message):
        play(partial(toys.Faulty, field, value), 50)


def test_a_bad_first_observation_is_caught_at_the_reset():
    with pytest.raises(RunError, match=r"agent_1.*reset.*holds nan"):
        play(partial(toys.Faulty, "observation", [np.nan] * 3, at=0), 0)


def test_a_mask_that_turns_up_late_is_not_ignored():
    late = subclass(
        toys.Clock, info=lambda env, _: {"action_mask": [1, 0, 0]} if env.time > 20 else {}
    )
    with pytest.raises(RunError, match=r"step 21 .*action_mask appears"):
        play(partial(late, length=30), 30)


def test_a_nan_action_is_not_blamed_on_the_environment():
    with PettingZooEnvironment(partial(toys.Toy, action_space=unbounded_box(1))).vector_env(
        1, 10
    ) as vector_env:
        vector_env.reset(0)
        with pytest.raises(RunError, match="action of agent 'agent_1' is NaN"):
            vector_env.step((np.float32([[[0], [np.nan]]]),))


@pytest.mark.parametrize(
    ("factory", "message"),
    [
        (lambda: None, "returned None"),
        (partial(toys.Toy, Dict(note=Text(5))), r"'agent_0': observation_space\['note'\] is Text"),
        (partial(toys.Toy, action_space=[Discrete(2), Text(5)]), "'agent_1': action_space is Text"),
        (partial(toys.Toy, agents=0), "no possible_agents"),
        (subclass(toys.Toy, reset=lambda *_, **__: None), r"reset\(\) must return"),
        (subclass(toys.Toy, step=lambda *_: ({}, [1], {}, {}, {})), "rewards of type list"),
        (subclass(toys.Toy, metadata={"speakers": {"agent0": {}}}), "Did you mean 'agent_0'"),
        (subclass(toys.Toy, metadata={"speakers": {"agent_0": {}}}), "needs 'goals'"),
    ],
)
def test_what_cannot_be_trained_is_refused(factory, message):
    with pytest.raises(InputError, match=message):
        PettingZooEnvironment(factory)


def test_a_factory_must_make_a_new_environment_each_time():
    only = toys.Toy()
    with pytest.raises(InputError, match="same object twice"):
        play(lambda: only, 1, copies=2)


def test_a_turn_based_environment_steps_a_whole_cycle_if_it_may_and_else_a_turn():
    def turn_based(convertible):
        env = parallel_to_aec(toys.Clock()).env
        env.metadata["is_parallelizable"] = convertible
        return env

    assert vectors(play(partial(turn_based, True), 3)[-1][1].view)[0, :, 2].tolist() == [3, 3]
    assert vectors(play(partial(turn_based, False), 4)[-1][1].view)[0, :, 2].tolist() == [2, 2]


@pytest.mark.parametrize(
    ("state", "size"),
    [
        (toys.Clock.state, 2),
        (toys.Toy.state, 0),
        (lambda _: np.zeros((20, 20, 3), np.uint8), 0),
        (lambda _: np.zeros(100_000), 0),
        (lambda env: np.concatenate([env.observe(agent) for agent in env.possible_agents]), 0),
    ],
)
def test_a_state_is_used_only_if_it_adds_something_usable(state, size):
    assert PettingZooEnvironment(subclass(toys.Clock, state=state)).spec.state_size == size


def test_images_are_untouched_unless_the_team_has_too_many_pixels():
    image = np.random.default_rng(0).integers(0, 256, (36, 48, 3), np.uint8)
    pictured = subclass(toys.Toy, observe=lambda *_: image)
    view, _ = play(partial(pictured, Box(0, 255, image.shape, np.uint8)), 1)[0]
    np.testing.assert_array_equal(view.observations[0].images[0][0, 1], image, strict=True)
    crowd = PettingZooEnvironment(
        partial(pictured, Box(0, 255, (457, 120, 3), np.uint8), agents=20)
    )
    assert crowd.spec.groups[0].image_shapes == ((76, 20, 3),)


def test_named_infos_are_averaged_over_those_who_report_them():
    class Reporting(toys.Clock):
        def step(self, actions):
            *rest, infos = super().step(actions)
            if self.time == 2:
                infos["agent_0"]["rare"] = np.array([7])
            return *rest, {**infos, "shared": 5, "common": {"team": True}}

    names = ["ticks", "rare", "shared", "team"]
    steps = [step for _, step in play(partial(Reporting, length=3), 4, infos=names)]
    assert [steps[1].summed_metrics[name][0] for name in names] == [3, 7, 5, 1]
    assert [step.summed_metrics["rare"][0] for step in steps] == [0, 7, 0, 0]
    assert [step.final_metrics["rare_final"][0] for step in steps] == [0, 7, 7, 0]


def test_infos_stay_apart_whatever_their_names():
    values = {"x": 1, "x_final": 2, "x_final_": 3, "agent_0": 4}

    class Reporting(toys.Clock):
        def info(self, agent):
            return values

    ((_, step),) = play(Reporting, 1, infos=list(values))
    finals = {"x_final__": 1, "x_final_final": 2, "x_final__final": 3, "agent_0_final": 4}
    assert step.summed_metrics | step.final_metrics == values | finals


def test_an_info_that_is_never_reported_suggests_the_nearest():
    with pytest.raises(InputError, match=r"Unknown info 'tick'\. Did you mean 'ticks'"):
        PettingZooEnvironment(toys.Clock, infos=["tick"])


def test_declared_speakers_get_their_branch_and_goals():
    speaker = Speaker("agent_0", 0, ("red", "green", "blue"))
    assert PettingZooEnvironment(toys.Signalling).spec.speakers == (speaker,)
    for view, _ in play(toys.Signalling, 6, copies=4):
        np.testing.assert_array_equal(view.goals, vectors(view).argmax(-1))


@pytest.mark.parametrize(
    ("action_space", "message"),
    [(Dict(move=Box(-1, 1, (2,)), say=Discrete(4)), "say"), (MultiDiscrete([5, 10]), 1)],
)
def test_a_message_may_be_one_part_of_an_action(action_space, message):
    talking = subclass(
        toys.Toy, metadata={"speakers": {"agent_1": {"goals": 2, "message": message}}}
    )
    speakers = PettingZooEnvironment(partial(talking, action_space=action_space)).spec.speakers
    assert speakers == (Speaker("agent_1", 1, ("0", "1")),)
    with pytest.raises(RunError, match=r"agent_1.*infos\['goal'\] is None"):
        play(partial(talking, action_space=action_space), 1)


def test_global_generators_are_seeded_per_copy_and_left_as_they_were():
    def seen(copies, seed):
        return np.array(
            [vectors(v) for v, _ in play(toys.GlobalRandom, 12, copies=copies, seed=seed)]
        )

    random.seed(1)
    np.random.seed(1)
    three = seen(3, seed=0)
    assert random.random() == random.Random(1).random()
    assert np.random.rand() == np.random.RandomState(1).rand()
    np.testing.assert_array_equal(seen(2, seed=0), three[:, :2])
    assert np.unique(three[..., 1:]).size == three[..., 1:].size
    assert (seen(3, seed=1) != three)[..., 1:].all()


@pytest.mark.parametrize("factory", [toys.Clock, lambda: toys.Clock()])
def test_frames_show_the_last_step_before_the_reset(factory):
    environment, shown = PettingZooEnvironment(factory), []
    with environment.vector_env(1, 2, render=True) as vector_env:
        view = vector_env.reset(0)
        for _ in range(3):
            vector_env.step(environment.spec.random_actions(view, np.random.default_rng(0)))
            shown += [frame.max() for frame in vector_env.frames()]
    assert (shown, environment.fps) == ([1, 2, 1], 5)


def test_an_environment_that_cannot_draw_says_how_to():
    environment = PettingZooEnvironment(subclass(toys.Toy, render=lambda _: None))
    with (
        environment.vector_env(1, 5, render=True) as vector_env,
        pytest.raises(InputError, match="rgb"),
    ):
        vector_env.reset(0)


def test_check_finds_nothing_in_a_correct_environment():
    found = json.loads(json.dumps(check_environment(PettingZooEnvironment(toys.Masked), steps=25)))
    assert (found["agents"], found["episode_lengths"]) == (["agent_0", "agent_1"], [10, 10])
    assert (found["breaches"], found["error"]) == ([], None)
    assert found["groups"][0]["action_space"] == "Discrete(5)" and found["steps_per_second"] > 0


@pytest.mark.parametrize(
    ("field", "value", "kind", "shown", "fatal"),
    [
        ("observation", np.float32([0, 9, 0]), "bounds", "9.0", False),
        ("observation", np.zeros(3), "dtype", "float64", False),
        ("observation", np.zeros(4, np.float32), "shape", "(4,)", True),
        ("observation", "hello", "type", "'hello'", True),
        ("reward", np.inf, "not finite", "inf", True),
    ],
)
def test_check_lists_space_violations_without_raising(field, value, kind, shown, fatal):
    factory = partial(toys.Faulty, field, value, at=2, observation_space=Box(-1, 1, (3,)), length=5)
    found = check_environment(PettingZooEnvironment(factory), steps=12)
    (violation,) = found["breaches"]
    expected = {"agent": "agent_1", "field": field, "step": 2, "kind": kind, "value": shown}
    assert violation.items() >= {**expected, "count": 2}.items()
    assert bool(found["error"]) == fatal


def test_pettingzoos_checks_come_off_and_change_no_result():
    from mpe2 import simple_speaker_listener_v4 as game

    from coterie.envs.adapters.pettingzoo.factory import make_env

    guarded = game.parallel_env(continuous_actions=True)
    bare = make_env(partial(game.parallel_env, continuous_actions=True)).env
    assert bare.aec_env is bare.unwrapped
    np.testing.assert_equal(bare.reset(seed=4), guarded.reset(seed=4))
    while guarded.agents:
        actions = {agent: guarded.action_space(agent).sample() for agent in guarded.agents}
        np.testing.assert_equal(bare.step(actions), guarded.step(actions))
    assert not bare.agents


def test_checks_stay_beneath_a_wrapper_that_may_need_them():
    from mpe2 import simple_speaker_listener_v4 as game
    from pettingzoo.utils.wrappers import BaseParallelWrapper, BaseWrapper, OrderEnforcingWrapper

    from coterie.envs.adapters.pettingzoo.factory import make_env

    assert type(make_env(lambda: BaseWrapper(game.env())).env.aec_env.env) is OrderEnforcingWrapper
    wrapped = make_env(lambda: BaseParallelWrapper(game.parallel_env()))
    assert type(wrapped.env.aec_env) is OrderEnforcingWrapper
