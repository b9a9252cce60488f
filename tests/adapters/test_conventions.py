"""Other APIs and habits are read as the plain environment is, or refused by name."""

import sys
from itertools import islice
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from adapters import habits
from adapters.habits import Cue
from gymnasium import spaces
from toy_envs import Toy

import coterie
from coterie.envs import registry
from coterie.envs.base import CopyLimits, random_play
from coterie.spec import Group


def play(env, steps=25, copies=1):
    environment = registry.make(env, {}, workers=1)
    with environment.vector_env(copies, 1000) as vector_env:
        return [step for step, _ in islice(random_play(vector_env, environment.spec, 0), steps)]


def changed(change, base=Cue):
    """An environment whose steps return `change` of what `base`'s do."""

    class Changed(base):
        def step(self, actions):
            return change(*super().step(actions))

    return Changed


class Tensor:
    """Refuses NumPy, as a PyTorch tensor with a gradient does."""

    detach = None

    def __init__(self, value):
        self.value = np.asarray(value)
        self.item, self.numpy = self.value.item, lambda force: self.value
        self.double, self.is_floating_point = lambda: self, lambda: True

    def __array__(self, *_, **__):
        raise RuntimeError("Can't call numpy() on Tensor that requires grad.")


class SeededApart(Cue):
    def seed(self, seed):
        self.chosen = seed

    def reset(self):
        return super().reset(self.chosen)[0]


class LateSpaces(Cue):
    def __init__(self):
        super().__init__()
        self.later = {k: vars(self).pop(k) for k in ("observation_spaces", "possible_agents")}

    def reset(self, seed=None, options=None):
        vars(self).update(self.later)
        return super().reset(seed)


class ForeignSpaces(Cue):
    def observation_space(self, agent):
        box = type("Box", (SimpleNamespace,), {})
        return box(low=-np.inf, high=np.inf, shape=(3,), dtype=np.float32)

    def action_space(self, agent):
        return type("Discrete", (SimpleNamespace,), {})(n=3)


class Listed(Cue):
    """Never takes an agent off its list, as RLlib's do not."""

    def step(self, actions):
        observations, rewards, over, _, infos = super().step(actions)
        self.agents = self.possible_agents
        return observations, rewards, {"__all__": all(over.values())}, {"__all__": False}, infos


def each(function, values):
    return {agent: function(value) for agent, value in values.items()}


@pytest.mark.parametrize(
    "env",
    [
        SeededApart,
        LateSpaces,
        ForeignSpaces,
        Listed,
        changed(lambda o, r, over, cut, i: (o, r, over, i)),
        changed(lambda o, r, over, cut, i: (o, r, all(over.values()), np.False_, i)),
        changed(lambda o, r, *rest: (o, r | {"total": sum(r.values())}, *rest)),
        changed(lambda o, r, *rest: (each(Tensor, o), each(Tensor, r), *rest)),
        changed(lambda o, r, *rest: (each(jax.numpy.asarray, o), each(jax.numpy.array, r), *rest)),
    ],
)
def test_it_plays_as_the_plain_one_does(env):
    jax.tree.map(np.testing.assert_array_equal, play(env), play(Cue))


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: {"__all__": x}, lambda x: {"team": x}])
def test_a_teams_reward_goes_to_each(wrap):
    (step,) = play(changed(lambda o, r, *rest: (o, wrap(2.5), *rest)), 1)
    assert step.reward.tolist() == [[2.5, 2.5]]


def test_gyms_note_of_a_time_limit_is_a_truncation():
    timed = changed(
        lambda o, r, over, *_: (o, r, over, each(lambda x: {"TimeLimit.truncated": x}, over))
    )
    last = play(timed, 10)[-1]
    assert last.done.all() and last.next_view.alive.all()


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda o, r, *rest: (o, {"agent0": 1, "agent1": 1}, *rest), "rewards .* 'agent0'"),
        (lambda o, r, *rest: (o, r | {"team": 5.0}, *rest), "rewards .* 'team'"),
        (
            lambda o, r, over, *rest: (o, r, {"finished": False}, *rest),
            "terminations .* 'finished'",
        ),
    ],
)
def test_a_key_that_names_no_agent_is_refused_by_check(change, named):
    with pytest.raises(coterie.InputError, match=named):
        coterie.check(changed(change))


def test_a_value_one_past_its_space_has_a_code_of_its_own_and_check_tells():
    codec = Group(("a",), spaces.MultiDiscrete([2]), spaces.Discrete(2)).observation_codec
    assert [codec.vector([x]).tolist() for x in range(3)] == [[1, 0], [0, 1], [0, 0]]
    with pytest.raises(coterie.InputError, match="not in"):
        codec.vector([3])
    assert {each["kind"] for each in coterie.check(habits.TopForCount)["breaches"]} == {"bounds"}


@pytest.mark.parametrize(
    ("space", "shape"),
    [
        (spaces.Box(0, 1, (24, 24, 3)), (24, 24, 3)),
        (spaces.Box(0, 255, (4, 20, 24)), (20, 24, 4)),
        (spaces.Box(0, 255, (4, 20, 24, 3), np.uint8), (20, 24, 12)),
        (spaces.Box(-np.inf, np.inf, (40, 40)), (40, 40, 1)),
        (spaces.Box(-np.inf, np.inf, (20, 20)), None),
        (spaces.Box(0, 1, (30, 16)), None),
    ],
)
def test_preprocessed_pictures_are_images_and_tables_are_not(space, shape):
    (group,) = registry.make(lambda: Toy(space), {}).spec.groups
    assert group.image_shapes == ((shape,) if shape else ())


def test_a_scaled_picture_is_read_as_the_raw_one():
    raw = np.random.default_rng(0).integers(256, size=(16, 16, 3), dtype=np.uint8)
    group = Group(("a",), spaces.Box(0, 1, raw.shape), spaces.Discrete(2), float_images=True)
    np.testing.assert_array_equal(group.observation_codec.images(np.float32(raw / 255))[0], raw)


def test_a_policy_that_read_pictures_as_numbers_goes_on_doing_so():
    env = habits.Pictured()
    old = Group(tuple(env.possible_agents), env.observation_space("agent_0"), spaces.Discrete(3))
    (group,) = registry.make(habits.Pictured, {}, like=coterie.EnvSpec((old,))).spec.groups
    assert (group.vector_size, group.image_shapes) == (2 * 24 * 24 * 3, ())


def test_limits_on_copies_are_found(tmp_path):
    def limits(env, wanted=4):
        return registry.make(env, {}).find_limits(wanted)

    assert limits(Cue) == CopyLimits(4, None, False)
    assert limits(Cue, 1) == CopyLimits(1, None, True)
    assert limits(habits.OnePerProcess, 2) == CopyLimits(2, 1, True)
    assert limits(lambda: habits.Licensed(tmp_path, 5)) == CopyLimits(4, None, True)
    assert limits(lambda: habits.Licensed(tmp_path, 3), 6) == CopyLimits(3, None, True)
    assert not [*tmp_path.iterdir()]


@pytest.mark.parametrize(
    ("file", "line"),
    [
        ("depot/envs/cue.py", "from ..rules import Cue"),
        ("depot/envs/cue.py", "from depot.rules import Cue"),
        ("depot/cue.py", "from .rules import Cue"),
        ("scripts/deep/cue.py", "from depot.rules import Cue"),
    ],
)
def test_a_file_may_import_its_own_package(file, line, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    files = {
        "depot/__init__.py": "",
        "depot/rules.py": "from adapters.habits import Cue",
        file: line,
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    name = f"{tmp_path / file}:Cue"
    try:
        assert len(registry.make(name, {}).spec.agents) == 2
        covered = {version.path for version in registry.fingerprint(name).versions}
        assert tmp_path / "depot/rules.py" in covered
    finally:
        for module in [name for name in sys.modules if name.startswith("depot")]:
            del sys.modules[module]
