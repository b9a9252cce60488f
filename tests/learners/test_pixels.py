"""A policy that is trained with the true state acts on its own picture and vector alone."""

import jax
import numpy as np
import pytest
from tiny_worlds import SMALL_REPLAY

import coterie
from coterie.evaluation.api import open_run


@pytest.mark.slow
def test_an_action_depends_on_the_agents_picture_and_vector_and_on_nothing_else(tmp_path):
    settings = {**SMALL_REPLAY, "env.image_size": 16}
    run = coterie.train("reference-3d", steps=160, settings=settings, out=tmp_path, progress=False)
    opened = open_run(run, False, None, None)
    env = opened.environment.vector_env(8, 40)
    here, elsewhere = (jax.tree.map(np.array, env.reset(seed)) for seed in (0, 1))
    (ours,), (theirs,) = here.observations, elsewhere.observations

    def first_robot(view):
        return opened.player(np.random.default_rng(0))(view).act(None)[0][:, 0]

    # All differs but what the first robot senses: the state, the facts, the goals and its partner.
    usual = first_robot(here)
    theirs.images[0][:, 0] = ours.images[0][:, 0]
    assert (first_robot(elsewhere) != usual).any()
    theirs.vector[:, 0] = ours.vector[:, 0]
    np.testing.assert_array_equal(first_robot(elsewhere), usual)
    theirs.images[0][:, 0] = ours.images[0][:, 1]
    assert (first_robot(elsewhere)[:, :2] != usual[:, :2]).any(-1).all()

    # The saved policy, which knows no world, does the same from those two alone.
    senses = {"image": ours.images[0][3, 0], "vector": ours.vector[3, 0]}
    action = coterie.load(run)({"agent_0": senses})["agent_0"]
    np.testing.assert_allclose(action["move"], usual[3, :2], atol=1e-6)
    assert action["say"] == usual[3, 2:].argmax()
