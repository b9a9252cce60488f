from typing import NamedTuple

import pytest
from own.playgrounds import Awkward

import coterie

AWKWARD = {
    "learner.hidden": [8],
    "learner.batch_size": 8,
    "learner.random_steps": 2000,
    "learner.noise": 2.0,  # so that noisy moves press against their bounds
    "learner.raw_penalty": 0.0,  # so that only the critic can move an actor
    "run.envs": 3,
    "run.workers": 1,
    "run.learning_starts": 2000,
    "run.replay_size": 2400,
    "run.eval_every": 2100,
    "run.eval_episodes": 3,
    "run.infos": ["deliveries"],
}


class Trained(NamedTuple):
    run: coterie.Run
    received: list  # for each copy that it trained on, the actions of each step


@pytest.fixture(scope="session")
def awkward(tmp_path_factory):
    """A finished run of `Awkward`, which no test may change."""
    Awkward.made.clear()
    out = tmp_path_factory.mktemp("awkward") / "run"
    run = coterie.train(Awkward, steps=2400, settings=AWKWARD, out=out, progress=False)
    return Trained(run, [env.received for env in Awkward.made if len(env.received) == 800])
