import numpy as np
import pytest
from gymnasium import spaces
from own.teams import save_team

import coterie
from coterie.runs.files import load_arrays, save_arrays
from coterie.spec import Group

LINE = spaces.Box(-1, 1, (2,))
GUARDED = spaces.Dict(where=LINE, mood=spaces.Discrete(2), action_mask=spaces.MultiBinary(3))
TEAM = (
    Group(("0", "(1, 2)"), LINE, LINE),
    Group(("told",), LINE, spaces.Discrete(3), masks="info"),
    Group(("shown",), GUARDED, spaces.Discrete(3), masks="observation"),
)
HERE, THERE = np.float32([0.5, -1]), np.float32([-1, 1])


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    return coterie.load(save_team(tmp_path_factory.mktemp("team"), *TEAM, memory="gru"))


@pytest.fixture
def policy(loaded):
    loaded.reset()
    return loaded


def test_any_subset_acts_under_its_own_names_and_on_its_own_observations(policy):
    alone = policy({0: HERE})
    policy.reset()
    together = policy({(1, 2): THERE, 0: HERE})
    assert list(alone) == [0] and list(together) == [(1, 2), 0]
    np.testing.assert_array_equal(alone[0], together[0])
    assert policy({}) == {}


def test_memory_moves_only_for_those_who_act_and_is_cleared_by_reset(policy):
    first, second = (policy({0: HERE})[0].tolist() for _ in range(2))
    assert first != second
    policy.reset()
    assert policy({0: HERE})[0].tolist() == first
    policy({(1, 2): THERE})
    policy.reset((1, 2))
    assert policy({0: HERE})[0].tolist() == second
    policy.reset(0)
    assert policy({0: HERE})[0].tolist() == first


@pytest.mark.parametrize("only", range(3))
def test_masks_are_obeyed_wherever_they_travel(policy, only):
    mask = {"action_mask": np.int8(np.arange(3) == only)}
    actions = policy({"told": HERE, "shown": {"where": HERE, "mood": 0, **mask}}, {"told": mask})
    assert actions == {"told": only, "shown": only}


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        ([{"told": HERE}], r"'told' needs its action_mask: call policy\(observations, infos\)"),
        ([{"told": HERE}, {"told": {}}], "'told' needs its action_mask: its infos have none"),
        ([{"told": HERE}, {"told": {"action_mask": [1, 0]}}], "'told': action_mask has 2 entries"),
        ([{"shown": {"where": HERE, "mood": 0}}], "'shown' needs its action_mask"),
        ([{"shown": {"where": HERE, "action_mask": [1] * 3}}], r"\['mood'\] is missing"),
        ([{"shown": {"where": HERE, "mood": 3, "action_mask": [1] * 3}}], "not in Discrete"),
        ([{0: np.zeros((5, 2))}], r"'0': observation has shape \(5, 2\), but its space has \(2,\)"),
        ([{0: [0, np.nan]}], "'0': observation holds nan"),
        ([{"tolled": HERE}], "Did you mean 'told'"),
        ([({0: HERE}, {})], "a dict of observations by agent, not tuple"),
    ],
)
def test_a_wrong_call_is_explained(policy, arguments, told):
    with pytest.raises(coterie.InputError, match=told):
        policy(*arguments)


def test_loading_runs_no_code_that_the_file_names(tmp_path):
    path = save_team(tmp_path, TEAM[0], kind="q-learning", maximiser="naf")
    (tmp_path / "mixer.py").write_text("raise SystemExit('this file was run')")
    arrays, notes = load_arrays(path)
    notes["settings"] |= dict.fromkeys(
        ["mixer", "torso", "optimiser"], f"{tmp_path}/mixer.py:Mixer"
    )
    save_arrays(path, arrays, notes)
    assert LINE.contains(coterie.load(path)({0: HERE})[0])
    save_arrays(path, arrays, notes | {"learner": f"{tmp_path}/mixer.py:Learner"})
    with pytest.raises(coterie.InputError, match="not built in"):
        coterie.load(path)
