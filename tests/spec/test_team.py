import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete

from coterie import EnvSpec, Group, InputError

MOVE = Box(-1, 1, (2,))
GROUPS = (
    Group(("a", "b"), MOVE, Dict(move=MOVE, say=Discrete(3)), masks="info"),
    Group(("c",), MOVE, MOVE),
)


@pytest.mark.parametrize("credit", [None, ((0, 1), (1, 2), (0,)), [[2, 2], np.arange(2), [2]]])
def test_credit_has_an_agents_index_for_each_action_branch(credit):
    assert EnvSpec(GROUPS, credit=credit).credit is credit


@pytest.mark.parametrize(
    ("credit", "message"),
    [
        (((0, 1), (1, 2)), "a row per agent, 3 in all"),
        ((), "a row per agent, 3 in all"),
        (1, "a row per agent, 3 in all"),
        ((0, 1, 2), "0 for agent 'a': give one index per action branch, 2 in all"),
        (((0, 1), (1, 2), (2, 0)), r"\(2, 0\) for agent 'c': .* branch, 1 in all"),
        (((0, 1), (1, 3), (2,)), r"\(1, 3\) for agent 'b': .* from 0 to 2"),
        (((0, -1), (1, 2), (2,)), "agent 'a': .* from 0 to 2"),
        (((0, 1), (1, 2), (2.0,)), "agent 'c': each must be an agent's index"),
        (((0, 1), (1, 2), ("c",)), "agent 'c': each must be an agent's index"),
    ],
)
def test_bad_credit_is_refused_with_its_cause(credit, message):
    with pytest.raises(InputError, match=rf"spec\.credit .*{message}"):
        EnvSpec(GROUPS, credit=credit)


def test_random_actions_are_uniform_over_what_is_legal():
    spec = EnvSpec(GROUPS)
    view = spec.zeros(2000)
    view.observations[0].mask[:, 0, 2] = False
    talkers, mover = spec.random_actions(view, np.random.default_rng(0))
    np.testing.assert_allclose(talkers[..., 2:].mean(0), [[0, 0.5, 0.5], [1 / 3] * 3], atol=0.04)
    assert not talkers[:, 0, 2].any()
    np.testing.assert_allclose(np.quantile(mover, [0, 0.25, 1]), [-1, -0.5, 1], atol=0.04)
