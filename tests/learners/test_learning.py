"""Each algorithm solves a task whose answer is known."""

import pytest
from tiny_worlds import EXAMPLES, LateRoles, Recall, Roles, final_return

import coterie
from coterie.config.presets import PRESETS

DISCRETE_ONLY = ("qmix", "vdn", "iql")


def quick_for(quick, algos):
    return [pytest.param(algo, marks=() if algo in quick else pytest.mark.slow) for algo in algos]


@pytest.mark.parametrize("algo", quick_for(("maddpg", "team-sac", "qmix", "mappo"), PRESETS))
def test_like_agents_take_opposite_roles_for_a_reward_that_comes_two_steps_later(algo, tmp_path):
    world = LateRoles(discrete=algo in DISCRETE_ONLY)
    assert final_return(world, algo, tmp_path, 48_000) > -0.03


@pytest.mark.slow
@pytest.mark.parametrize(("algo", "seeds"), [("facmac", 3), ("masac", 1), ("mappo", 1)])
def test_the_same_with_choices_in_place_of_moves(algo, seeds, tmp_path):
    # About one seed of facmac in three settles on a wrong choice, so most must learn, not all.
    ends = [
        final_return(LateRoles(True), algo, tmp_path / str(s), 32_000, seed=s) for s in range(seeds)
    ]
    assert ends.count(0) > seeds / 2


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["maddpg", "comix-naf"])
def test_that_task_is_not_learned_without_bootstrapping(algo, tmp_path):
    assert final_return(LateRoles(), algo, tmp_path, 48_000, **{"learner.gamma": 0}) < -0.1


@pytest.mark.slow
def test_a_users_preset_and_mixer_learn_and_the_policy_loads_without_their_file(tmp_path):
    file = tmp_path / "mine.py"
    file.write_bytes((EXAMPLES / "own_mixer.py").read_bytes())
    out = tmp_path / "run"
    assert final_return(Roles(), f"{file}:preset", out, 24_000, **{"learner.gamma": 0.0}) > -0.03
    assert coterie.Run(out).config["learner"]["mixer"] == f"{file}:Weighted"
    file.unlink()
    actions = coterie.load(out / "policy.safetensors")({"follower": [1.0], "opposer": [1.0]})
    assert actions["follower"] == pytest.approx(0.5, abs=0.2)
    assert actions["opposer"] == pytest.approx(-0.5, abs=0.2)


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["maddpg", "qmix", "mappo"])
def test_a_cue_from_the_first_step_is_recalled_with_memory_only(algo, tmp_path):
    memory = {"learner.memory": "gru", "learner.memory_size": 16, "learner.sequence_length": 8}
    assert final_return(Recall(), algo, tmp_path / "with", 64_000, **memory) > 0.95
    assert final_return(Recall(), algo, tmp_path / "without", 64_000) == pytest.approx(
        0.5, abs=0.07
    )
