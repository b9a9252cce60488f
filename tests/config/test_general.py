"""What the general default makes of an environment."""

import numpy as np
import pytest
from adapters import habits
from evaluation.games import Pennies
from gymnasium.spaces import Box
from tiny_worlds import Recall
from toy_envs import Constant, Toy, unbounded_box

import coterie
from coterie import cli
from coterie.config.resolve import resolve
from coterie.envs import registry
from coterie.envs.look import Look


class Puck(Toy):
    """Pushed about with little friction. It sees its place, and perhaps its velocity."""

    def __init__(self, columns):
        super().__init__(unbounded_box(columns), Box(-1, 1, (1,)), agents=1, length=50)

    def begin(self):
        self.motion = self.rng.normal(size=2)

    def advance(self, actions):
        self.motion[1] = 0.95 * self.motion[1] + 0.3 * actions["agent_0"][0]
        self.motion[0] += 0.1 * self.motion[1]

    def observe(self, agent):
        return np.float32(self.motion[: self.observation_spaces[agent].shape[0]])


def look(env):
    return Look.at(registry.make(env, {}, workers=1), 10_000)


def test_a_look_finds_lengths_and_kinds_of_reward():
    assert look(Constant) == Look(5, True, 1.0, shared=True, whole_numbers=True)
    assert look(Toy) == Look(10, True, 1.0, shared=True, whole_numbers=False)
    assert not look(habits.Cue).shared
    assert look(habits.Generous).reward_offset == 100
    assert look(habits.Savings).paid_late
    assert look(Pennies).sides == (("agent_0",), ("agent_1",))


@pytest.mark.parametrize(
    ("env", "needed"),
    [
        (habits.Forgetful, True),
        (Recall, True),
        (lambda: Puck(1), True),
        (lambda: Puck(2), False),
        (Toy, False),
    ],
)
def test_memory_is_for_cues_that_vanish_and_velocities_that_are_hidden(env, needed):
    assert resolve(env, {}, {})[0].learner.memory == ("gru" if needed else "none")


def test_a_late_reward_is_discounted_by_under_a_half():
    assert resolve(habits.Savings, {}, {})[0].learner.gamma ** 200 > 0.5


def test_a_users_settings_outrank_it_and_it_says_what_is_used():
    config, _ = resolve(habits.Cue, {}, {"learner.gamma": 0.5, "steps": 2000})
    assert config.choices == (
        "Using mappo, gamma 0.5, no memory, 2,000 steps, for: 2 agents; discrete actions; "
        "episodes of 10 steps; dense, own rewards."
    )


def test_it_goes_by_the_environment_and_not_by_its_name():
    world = registry.make("spread", {})
    named, unnamed = resolve("spread", {}, {"recipe": "general"}), resolve(world, {}, {})
    assert (named[0].learner, named[0].run) == (unnamed[0].learner, unnamed[0].run)
    assert named[0].learner != resolve("spread", {}, {})[0].learner


def test_a_run_that_is_no_better_than_random_play_says_so(tmp_path, capfd):
    words = "train toy_envs:Constant --steps 256 --set run.steps_per_update=128 --out"
    assert cli.run([*words.split(), str(tmp_path)]) == 0
    said = " ".join(capfd.readouterr().out.split())
    assert "No better than random play, which gets 5" in said and "Try more steps" in said
    assert coterie.Run(tmp_path).metrics[-1]["random_return"] == 5


def test_settings_that_its_algorithm_lacks_choose_one_that_has_them():
    assert resolve(habits.Cue, {}, {"learner.tau": 0.1})[0].top.algo == "maddpg"
    with pytest.raises(coterie.InputError, match="cem_samples does not apply to mappo"):
        resolve(habits.Cue, {}, {"learner.cem_samples": 8})
