"""Users' own worlds: their masks, and whether they return what they declare."""

from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from pettingzoo.test import parallel_api_test
from tiny_worlds import SMALL_REPLAY, Recall, box

import coterie
from coterie import EnvSpec, Group, InputError, View
from coterie.envs import registry
from coterie.envs.world_validation import validated
from coterie.spec import Observation

DECLARED = spaces.Dict(observation=box(1), action_mask=spaces.MultiBinary(3))


class Doors(coterie.World):
    """One of three doors is open, and only the mask says which. Any other door costs 1."""

    horizon = 4

    def __init__(self, masks=None, space=None, dtype=bool):
        self.dtype = dtype
        self.spec = EnvSpec((Group(("a", "b"), space or box(1), spaces.Discrete(3), masks),))

    def reset(self, key):
        return jax.random.randint(key, (2,), 0, 3)

    def step(self, state, actions, key):
        return self.reset(key), -1.0 * (actions[0].argmax(-1) != state)

    def observe(self, state):
        mask = jax.nn.one_hot(state, 3, dtype=self.dtype)
        return View((Observation(jnp.zeros((2, 1)), mask=mask),), jnp.ones(2, bool))

    def measure(self, state):
        return {"action_mask": 7.0}


@pytest.mark.filterwarnings("ignore::UserWarning")  # PettingZoo's advice on style
@pytest.mark.parametrize(
    ("masks", "space", "place"),
    [
        (None, None, "info"),
        ("info", None, "info"),
        ("observation", None, "observation"),
        ("observation", spaces.Dict(seen=box(1)), "observation"),
        (None, DECLARED, "observation"),
    ],
)
def test_masks_pass_through_pettingzoos_interface_and_back(masks, space, place):
    make = partial(coterie.parallel_env, Doors(masks, space))
    parallel_api_test(env := make(), num_cycles=5)
    observations, infos = env.reset(seed=0)
    while env.agents:
        assert all(env.observation_space(a).contains(seen) for a, seen in observations.items())
        found = infos if place == "info" else observations
        actions = {a: env.action_space(a).sample(found[a]["action_mask"]) for a in env.agents}
        observations, rewards, *_, infos = env.step(actions)
        assert (rewards, infos["a"]["env_action_mask"]) == ({"a": 0, "b": 0}, 7)
    (group,) = registry.make(make, {}).spec.groups
    assert (group.masks, group.vector_size) == (place, 1)


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["maddpg", "masac", "qmix", "mappo"])
@pytest.mark.parametrize(("masks", "dtype"), [(None, bool), ("observation", float)])
def test_a_masked_action_is_never_taken(tmp_path, algo, masks, dtype):
    world = Doors(masks, dtype=dtype)
    settings = {"run.steps_per_update": 64} if algo == "mappo" else SMALL_REPLAY
    run = coterie.train(
        world, algo=algo, steps=256, settings=settings, out=tmp_path, progress=False
    )
    last = run.last_record
    assert last["updates"] and last["return_mean"] == last["train_return"] == 0
    env, policy = coterie.parallel_env(world), coterie.load(run)
    observations, infos = env.reset(seed=0)
    while env.agents:
        observations, rewards, *_, infos = env.step(policy(observations, infos))
        assert not any(rewards.values())


def seeing(*images, vector=(2, 2), mask=None, groups=1, **fields):
    observation = Observation(np.zeros(vector), images, mask)
    return {
        "observe": lambda _: View((observation,) * groups, **{"alive": np.ones(2, bool)} | fields)
    }


def declaring(state_size=0, facts_size=0, credit=None, speakers=(), **changes):
    group = replace(Recall().spec.groups[0], **changes)
    spec = EnvSpec((group,), state_size, facts_size=facts_size, credit=credit, speakers=speakers)
    return {"spec": spec}


PICTURED = spaces.Tuple([box(2), spaces.Box(0, 255, (16, 16, 3), np.uint8)])
MISTAKES = {
    r"vector for the group of 'a' is .* \(2, 3\), but .* \(2, 2\)": seeing(vector=(2, 3)),
    "each of the spec's 1 groups, but returns 2": seeing(groups=2),
    "must return a View": {"observe": lambda state: state},
    r"mask .* \(2,\), but .* \(2, 2\)": seeing(mask=np.ones(2, bool)),
    "mask .* is None": declaring(masks="info"),
    "action_mask .* must have 2 entries": declaring(
        observation_space=spaces.Dict(seen=box(2), action_mask=spaces.MultiBinary(5))
    ),
    "tuple of 1 images": declaring(observation_space=PICTURED),
    "is float32 of shape .* must be uint8": declaring(observation_space=PICTURED)
    | seeing(np.zeros((2, 16, 16, 3))),
    "alive flag is int32": seeing(alive=np.ones(2, int)),
    r"state is .* \(4,\), but by the spec's state_size it must be None": seeing(state=np.ones(4)),
    "state is None": declaring(state_size=4),
    "facts is None": declaring(facts_size=4),
    "goals is None": declaring(speakers=(coterie.Speaker("a", 0, ("x", "y")),)),
    "reward_parts, the result is None": declaring(credit=((0,), (1,))),
    r"reward is .* \(\), but": {"step": lambda state, *_: (state, 0.0)},
    "two things": {"step": lambda state, *_: (state, np.zeros(2), False)},
    r"state\[1\] was \(\) and is \(2,\)": {"step": lambda s, *_: ((s[0], s[0]), np.zeros(2))},
    "one number for each name": {"measure": lambda state: {"coins": state[0]}},
    "horizon = None": {"horizon": None},
    "spec must be": {"spec": None},
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_world_that_breaks_its_spec_is_refused(message, tmp_path):
    world = Recall()
    vars(world).update(MISTAKES[message])
    for command in (coterie.check, partial(coterie.train, out=tmp_path / "run")):
        with pytest.raises(InputError, match=message):
            command(world)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("name", registry.WORLDS)
def test_the_built_in_worlds_keep_to_their_specs(name):
    world = registry.make(name, {})
    assert validated(world) is world
