"""Environments such as users write. Each refuses any action that it did not ask for."""

import os

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv

SCOUT, MINER, LATE = "scout/1", 7, "late"
MINER_LEAVES, LATE_JOINS = 3, 2
MOVE = spaces.Box(np.float32([-3, 2]), np.float32([1, 10]))
OPEN = spaces.Box(np.float32([-np.inf, 0, -np.inf, 2]), np.float32([np.inf, np.inf, 5, 2]))
CLOCK = spaces.Box(0, 100, (3,), np.float64)  # the episode's tag, the agent's number, the step


class Declared(ParallelEnv):
    metadata = {}

    def observation_space(self, agent):
        return self.observation_spaces[agent]

    def action_space(self, agent):
        return self.action_spaces[agent]

    def check(self, actions):
        assert set(actions) == set(self.agents)
        for agent, action in actions.items():
            assert self.action_space(agent).contains(action), (agent, action)


class Awkward(Declared):
    """Three agents with nothing in common. One leaves early, one joins late, arrays are reused."""

    metadata = {"speakers": {SCOUT: {"goals": ["even", "odd"], "message": "say"}}, "render_fps": 4}
    possible_agents = [SCOUT, MINER, LATE]
    observation_spaces = {
        SCOUT: spaces.Dict(clock=CLOCK, image=spaces.Box(0, 255, (36, 48, 3), np.uint8)),
        MINER: spaces.Dict(
            clock=CLOCK, tick=spaces.Discrete(19, start=2), action_mask=spaces.MultiBinary(3)
        ),
        LATE: CLOCK,
    }
    action_spaces = {
        SCOUT: spaces.Dict(move=MOVE, say=spaces.Discrete(4)),
        MINER: spaces.Discrete(3, start=1),
        LATE: spaces.Tuple([OPEN, spaces.Discrete(3, start=-1), spaces.MultiDiscrete([5, 10])]),
    }
    made = []  # every copy in this process, for tests to read its `received`

    def __init__(self, tag=None, shade=0, render_mode=None):
        self.fixed_tag, self.shade, self.render_mode = tag, shade, render_mode
        self.clocks, self.observations, self.received = np.zeros((3, 3)), {}, []
        self.made.append(self)

    @staticmethod
    def length(tag):
        return 6 + tag % 5

    @staticmethod
    def reward(tag, number, step):
        return tag + number / 10 + step / 100

    def reset(self, seed=None, options=None):
        self.tag = self.fixed_tag or int(np.random.default_rng(seed).integers(50))
        self.agents, self.time = [SCOUT, MINER], 0
        self.clocks[:] = [(self.tag, number, 0) for number in range(3)]
        return self.observe(self.agents), self.infos(self.agents)

    def step(self, actions):
        self.check(actions)
        assert MINER not in actions or actions[MINER] - 1 != self.forbidden
        assert LATE not in actions or actions[LATE][1] + 1 != self.forbidden
        self.received.append(actions)
        self.time += 1
        self.clocks[:, 2] += 1
        present = self.agents + [LATE] * (self.time == LATE_JOINS)
        dead = {agent: agent == MINER and self.time == MINER_LEAVES for agent in present}
        over = self.time == self.length(self.tag)
        self.agents = [agent for agent in present if not (over or dead[agent])]
        rewards = {
            agent: self.reward(self.tag, self.possible_agents.index(agent), self.time)
            for agent in present
        }
        truncated = dict.fromkeys(present, over)
        return self.observe(present), rewards, dead, truncated, self.infos(present)

    @property
    def forbidden(self):
        return (self.tag + self.time) % 3

    def observe(self, agents):
        image = np.random.default_rng(self.tag).integers(0, 256, (36, 48, 3), np.uint8)
        mask = np.int8(np.arange(3) != self.forbidden)
        observations = {
            SCOUT: {"clock": self.clocks[0], "image": image},
            MINER: {"clock": self.clocks[1], "tick": 2 + self.time, "action_mask": mask},
            LATE: self.clocks[2],
        }
        self.observations.clear()
        self.observations.update({agent: observations[agent] for agent in agents})
        return self.observations

    def infos(self, agents):
        infos = {
            SCOUT: {"goal": self.tag % 2, "deliveries": 2},
            MINER: {},
            LATE: {"action_mask": np.int8(np.arange(3 + 5 + 10) != self.forbidden)},
        }
        return {agent: infos[agent] for agent in agents}

    def render(self):
        return np.full((20, 30, 3), (self.shade, 20 * self.time, 0), np.uint8)


class Metronome(Declared):
    """Constant observations and a reward of 1, for five steps, with one fault if asked."""

    possible_agents = ["left", "right"]

    def __init__(self, ending="time", fault="", width=2):
        self.ending, self.fault, self.lifetime = ending, fault, 0
        self.observation_spaces = {"left": spaces.Box(0, 1, (2,))}
        self.observation_spaces["right"] = spaces.Box(0, 1, (width,))
        self.action_spaces = dict.fromkeys(self.possible_agents, spaces.Discrete(2))

    def reset(self, seed=None, options=None):
        self.agents, self.time = list(self.possible_agents), 0
        return self.observe(), {agent: {} for agent in self.agents}

    def step(self, actions):
        self.check(actions)
        self.time, self.lifetime = self.time + 1, self.lifetime + 1
        team, over = self.agents, self.time == 5 and self.ending != "never"
        self.agents = [] if over else team
        observations, rewards = self.observe(), dict.fromkeys(team, 1.0)
        match self.fault if self.lifetime == 50 else "":
            case "reward":
                rewards["right"] = np.nan
            case "observation":
                observations["right"][1] = np.inf
            case "shape":
                observations["right"] = np.ones(3, np.float32)
            case "bounds":
                observations["right"][1] = 4
            case "talk":
                print("tick")
                os.write(1, b"tock\n")  # as a simulator written in C would
            case "crash":
                raise ZeroDivisionError("the user's own mistake")
        terminated = dict.fromkeys(team, over and self.ending == "death")
        truncated = dict.fromkeys(team, over and self.ending == "time")
        return observations, rewards, terminated, truncated, {agent: {} for agent in team}

    def observe(self):
        return {a: np.ones(s.shape, np.float32) for a, s in self.observation_spaces.items()}


class Still(Declared):
    """Any spaces, given by agent, with random observations and no reward."""

    def __init__(self, observation_spaces, action_spaces):
        self.observation_spaces, self.action_spaces, self.possible_agents = (
            observation_spaces,
            action_spaces,
            list(observation_spaces),
        )

    def reset(self, seed=None, options=None):
        self.agents, self.time = list(self.possible_agents), 0
        return {a: space.sample() for a, space in self.observation_spaces.items()}, {}

    def step(self, actions):
        self.check(actions)
        team, time = self.agents, self.time + 1
        observations, _ = self.reset()
        self.agents, self.time = team * (time < 5), time
        return observations, dict.fromkeys(team, 0.0), {}, dict.fromkeys(team, time == 5), {}


class TugOfWar(AECEnv):
    """Turn-based and zero-sum: east earns the sum of both pulls, and west pays it."""

    metadata = {"is_parallelizable": True}
    possible_agents, render_mode = ["east", "west"], None
    line = spaces.Box(-1, 1, (1,))

    def observation_space(self, agent):
        return self.line

    def action_space(self, agent):
        return self.line

    def observe(self, agent):
        return np.float32([self.round / 5])

    def reset(self, seed=None, options=None):
        self.agents, self.agent_selection, self.round = list(self.possible_agents), "east", 0
        self.rewards, self._cumulative_rewards = (dict.fromkeys(self.agents, 0.0) for _ in "ab")
        self.terminations, self.truncations = (dict.fromkeys(self.agents, False) for _ in "ab")
        self.infos = {agent: {} for agent in self.agents}

    def step(self, action):
        if self.terminations[self.agent_selection]:
            return self._was_dead_step(action)
        if self.agent_selection == "east":
            self.pull, self.agent_selection = float(action[0]), "west"
            self._clear_rewards()
        else:
            total = self.pull + float(action[0])
            self.rewards, self.agent_selection = {"east": total, "west": -total}, "east"
            self.round += 1
            self.terminations = dict.fromkeys(self.agents, self.round == 5)
        return None
