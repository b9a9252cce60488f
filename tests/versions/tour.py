"""Uses each dependency as a user would, in whichever environment runs it.

It leaves exported files in the working directory, with the actions that they must give.
"""

import pickle
from pathlib import Path

import numpy as np
from gymnasium import spaces
from toy_envs import Toy

import coterie
from coterie import cli

SMALL = {"learner.hidden": [16], "run.envs": 8, "run.eval_episodes": 2}
REPLAY = SMALL | {"learner.batch_size": 32, "run.learning_starts": 64, "run.replay_size": 512}
MASK = {"pick": np.int8([1, 0, 1]), "lights": np.int8([2, 1])}
SENSES = spaces.Dict(
    observation=spaces.Box(-1, 1, (3,)),
    action_mask=spaces.Dict(pick=spaces.MultiBinary(3), lights=spaces.Box(0, 2, (2,), np.int8)),
)


class Switches(Toy):
    def __init__(self):
        super().__init__(SENSES, spaces.Dict(pick=spaces.Discrete(3), lights=spaces.MultiBinary(2)))

    def observe(self, agent):
        return {"observation": self.rng.uniform(-1, 1, 3).astype(np.float32), "action_mask": MASK}


def train(env, algo, settings):
    run = coterie.train(env, algo=algo, steps=400, settings=settings, out=f"runs/{algo}")
    assert coterie.resume(run, steps=800, env=env).last_record["updates"]
    return run


def fields(name, value):
    if not isinstance(value, dict):
        return {name: np.asarray(value)[None]}
    return {k: v for key in value for k, v in fields(f"{name}.{key}", value[key]).items()}


def export(run, env):
    """Each agent's file, with an input for it and what `coterie.load` answers."""
    observations, _ = env.reset(seed=0)
    actions = coterie.load(run)(observations)
    return [
        (str(path), fields("observation", observations[agent]), fields("action", actions[agent]))
        for agent, path in coterie.export(run, out=run.path / "exported").items()
    ]


talkers = train("reference", "maddpg", REPLAY | {"run.tensorboard": True})
switches = train(Switches, "mappo", SMALL | {"run.steps_per_update": 160, "run.workers": 2})
robot = train("hopper-3x1", "masac", REPLAY)
cases = [
    *export(talkers, coterie.parallel_env("reference")),
    *export(switches, Switches()),
    *export(robot, coterie.parallel_env("hopper-3x1")),
]
plain = [
    (path, *({k: (v.tolist(), v.dtype.name) for k, v in part.items()} for part in parts))
    for path, *parts in cases
]
Path("cases.pickle").write_bytes(pickle.dumps(plain))  # lists, which any NumPy can read

coterie.sweep("reference", algos="maddpg", seeds=3, steps=400, settings=REPLAY, out="swept")
for command in (
    f"eval {talkers} --episodes 2",
    f"language {talkers}",
    f"watch {talkers} --seconds 1",
    "report swept --svg figures",
    "list",
):
    assert cli.run(command.split()) == 0, command
assert cli.run(["train", "reference", "--set", "learner.gamma=7"]) == cli.BAD_INPUT
