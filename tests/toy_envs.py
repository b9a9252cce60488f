"""Tiny PettingZoo environments that record what they receive. None of them imports JAX."""

import os
import random

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete
from pettingzoo import ParallelEnv


def unbounded_box(size):
    return Box(-np.inf, np.inf, (size,))


class Toy(ParallelEnv):
    """Agents observe random points of their spaces and earn 1 a step, for `length` steps.

    Each space is one for all agents, or a list with one for each. Every action is checked against
    its space and appended to `log`. Subclasses change the methods below `step`.
    """

    metadata = {"name": "toy", "render_fps": 5}
    length = 10

    def __init__(
        self,
        observation_space=None,
        action_space=None,
        *,
        agents=2,
        length=None,
        terminates=False,
        log=None,
        render_mode=None,
    ):
        self.possible_agents = [f"agent_{index}" for index in range(agents)]
        self.observation_spaces, self.action_spaces = (
            dict(zip(self.possible_agents, s if type(s) is list else [s] * agents, strict=True))
            for s in (observation_space or unbounded_box(3), action_space or Discrete(3))
        )
        self.length, self.terminates = length or self.length, terminates
        self.log, self.render_mode = [] if log is None else log, render_mode

    def observation_space(self, agent):
        return self.observation_spaces[agent]

    def action_space(self, agent):
        return self.action_spaces[agent]

    def reset(self, seed=None, options=None):
        self.rng, self.time = np.random.default_rng(seed), 0
        self.begin()
        self.agents = [agent for agent in self.possible_agents if self.is_present(agent)]
        return self._each(self.observe), self._each(self.info)

    def step(self, actions):
        assert set(actions) == set(self.agents), f"{list(actions)} acted, not {self.agents}"
        for agent, action in actions.items():
            assert self.action_spaces[agent].contains(action), f"{agent} did {action!r}"
        self.log.append(actions)
        self.time += 1
        self.advance(actions)
        self.agents = [a for a in self.possible_agents if a in actions or self.is_present(a)]
        ended = self._each(lambda agent: self.time >= self.length or not self.is_present(agent))
        never = dict.fromkeys(ended, False)
        flags = (ended, never) if self.terminates else (never, ended)
        result = self._each(self.observe), self._each(self.reward), *flags, self._each(self.info)
        self.agents = [agent for agent in self.agents if not ended[agent]]
        return result

    def begin(self):
        pass

    def advance(self, actions):
        pass

    def is_present(self, agent):
        return True

    def observe(self, agent):
        self.observation_spaces[agent].seed(int(self.rng.integers(2**31)))
        return self.observation_spaces[agent].sample()

    def reward(self, agent):
        return 1.0

    def info(self, agent):
        return {}

    def render(self):
        return np.full((8, 8, 3), self.time, np.uint8) if self.render_mode == "rgb_array" else None

    def _each(self, function):
        return {agent: function(agent) for agent in self.agents}


class Constant(Toy):
    """Nothing to see, so an agent's value depends only on how episodes end."""

    length = 5

    def observe(self, agent):
        return np.ones(3, np.float32)


class Clock(Toy):
    """Agents see (a tag of the episode, their own number, the step). Their reward encodes it."""

    def begin(self):
        self.tag = int(self.rng.integers(1, 100))

    def observe(self, agent):
        return np.array([self.tag, self.possible_agents.index(agent), self.time], np.float32)

    def reward(self, agent):
        return float(self.observe(agent) @ [1000, 100, 1])

    def state(self):
        return np.array([self.tag, self.time], np.float32)

    def info(self, agent):
        return {"ticks": self.time * (1 + self.possible_agents.index(agent))}


class VariableLength(Clock):
    """Each episode's length follows from its tag."""

    def begin(self):
        super().begin()
        self.length = 2 + self.tag % 5


class ReusedArrays(Toy):
    """Counts steps in one array, and returns it in the same dict every time."""

    def reset(self, seed=None, options=None):
        self.count = getattr(self, "count", np.zeros(3, np.float32))
        self.count[:] = 0
        self.shown, infos = super().reset(seed)
        return self.shown, infos

    def step(self, actions):
        self.count += 1
        return self.shown, *super().step(actions)[1:]

    def observe(self, agent):
        return self.count


class JoinAndLeave(Clock):
    """Of three agents, `agent_1` is there only from step `joins` until step `leaves`."""

    def __init__(self, joins=0, leaves=3, terminates=True, **options):
        super().__init__(agents=3, terminates=terminates, **options)
        self.joins, self.leaves = joins, leaves

    def is_present(self, agent):
        return agent != "agent_1" or self.joins <= self.time < self.leaves


class Masked(Clock):
    """Two of five actions are legal, and change at every step.

    The mask is in the `info`, or in an observation whose space has it (`declared`), has only the
    `observation` key (`undeclared`), or is that of the bare observation (`wrapped`).
    """

    def __init__(self, where="declared", **options):
        observation_space = {
            "declared": Dict(observation=unbounded_box(3), action_mask=Box(0, 1, (5,), np.int8)),
            "undeclared": Dict(observation=unbounded_box(3)),
        }
        super().__init__(observation_space.get(where), Discrete(5), **options)
        self.where = where

    def begin(self):
        super().begin()
        self.advance({})

    def advance(self, actions):
        assert all(self.masks[agent][action] for agent, action in actions.items()), "illegal move"
        mask = np.array([1, 1, 0, 0, 0], np.int8)
        self.masks = {agent: self.rng.permutation(mask) for agent in self.possible_agents}

    def observe(self, agent):
        vector = super().observe(agent)
        wrapped = {"observation": vector, "action_mask": self.masks[agent]}
        return vector if self.where == "info" else wrapped

    def reward(self, agent):
        return 1.0

    def info(self, agent):
        return {"action_mask": self.masks[agent]} if self.where == "info" else {}


class Faulty(Constant):
    """At step `at`, `agent_1`'s `field` (observation or reward), or the state, is `value`."""

    length = 100

    def __init__(self, field="reward", value=np.nan, at=50, **options):
        super().__init__(**options)
        self.field, self.value, self.at = field, value, at

    def observe(self, agent):
        return self._faulty_value("observation", agent, super().observe(agent))

    def reward(self, agent):
        return self._faulty_value("reward", agent, 1.0)

    def state(self):
        return self._faulty_value("state", "agent_1", np.zeros(2, np.float32))

    def _faulty_value(self, field, agent, usual):
        return (
            self.value if (field, agent, self.time) == (self.field, "agent_1", self.at) else usual
        )


class Failing(Clock):
    """At step `at`, calls `failure`, unless this is the process `safe_pid`."""

    length = 100

    def __init__(self, failure, at=20, safe_pid=None, **options):
        super().__init__(**options)
        self.failure, self.at, self.safe_pid = failure, at, safe_pid

    def advance(self, actions):
        if self.time == self.at and os.getpid() != self.safe_pid:
            self.failure()


class GlobalRandom(Toy):
    """Ignores its seed, and samples from the global generators, even in its constructor."""

    def __init__(self, **options):
        super().__init__(**options)
        self.layout = random.random() + np.random.rand()

    def observe(self, agent):
        return np.array([self.layout, random.random(), np.random.randn()], np.float32)


class Signalling(Toy):
    """`agent_0` sees a goal and names it; both are paid when `agent_1`, who hears it, picks it."""

    metadata = {"speakers": {"agent_0": {"goals": ["red", "green", "blue"]}}}
    length = 2

    def __init__(self, **options):
        super().__init__([Discrete(3), Discrete(4)], Discrete(3), terminates=True, **options)

    def begin(self):
        self.goal, self.heard, self.right = int(self.rng.integers(3)), 3, False

    def advance(self, actions):
        self.heard, self.right = actions["agent_0"], actions["agent_1"] == self.goal

    def observe(self, agent):
        return self.goal if agent == "agent_0" else self.heard

    def reward(self, agent):
        return float(self.right and self.time == self.length)

    def info(self, agent):
        return {"goal": self.goal} if agent == "agent_0" else {"right": self.right}
