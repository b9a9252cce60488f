"""Environments as people write them. Each has a known best return. None imports JAX."""

import contextlib

import numpy as np
from gymnasium.spaces import Box, Discrete, MultiDiscrete
from toy_envs import Toy, unbounded_box


class Cue(Toy):
    """Each agent earns 1 for naming the one of three cues that it sees: 10 at best."""

    def __init__(self, observation_space=None, **options):
        super().__init__(observation_space, terminates=True, **options)

    def begin(self):
        self.cues = dict(zip(self.possible_agents, self.rng.integers(3, size=2), strict=True))

    def advance(self, actions):
        self.right = {agent: float(action == self.cues[agent]) for agent, action in actions.items()}
        self.begin()

    def observe(self, agent):
        return np.eye(3, dtype=np.float32)[self.cues[agent]]

    def reward(self, agent):
        return self.right[agent]


class Generous(Cue):
    def reward(self, agent):
        return 100 + self.right[agent]


class Glitchy(Cue):
    def observe(self, agent):
        return np.where(self.rng.random(3) < 0.001, 9999, super().observe(agent))


class FarOff(Cue):
    """Single precision would round every observation to the same number."""

    def __init__(self):
        super().__init__(Box(-np.inf, np.inf, (3,), np.float64))

    def observe(self, agent):
        return 1e7 + 0.1 * super().observe(agent).astype(float)


class TopForCount(Cue):
    def __init__(self):
        super().__init__(MultiDiscrete([2]))

    def observe(self, agent):
        return (int(self.cues[agent]),)


class Forgetful(Cue):
    """The cue stays, but is shown at the start alone."""

    def advance(self, actions):
        self.right = {agent: float(action == self.cues[agent]) for agent, action in actions.items()}

    def observe(self, agent):
        return super().observe(agent) * (self.time == 0)


class Pictured(Cue):
    """A bright bar in one of three places, as a stack of frames of floats."""

    def __init__(self):
        super().__init__(Box(0, 1, (2, 24, 24, 3)))

    def observe(self, agent):
        frames = self.rng.uniform(0, 0.2, (2, 24, 24, 3)).astype(np.float32)
        frames[:, 8 * self.cues[agent] :][:, :8] = 1
        return frames


SIMULATION = {}


class OnePerProcess(Cue):
    cues = property(lambda _: SIMULATION["cues"], lambda _, cues: SIMULATION.update(cues=cues))


class Licensed(Cue):
    """Takes one of a few seats, which all processes share, until it is closed."""

    def __init__(self, folder, seats):
        super().__init__()
        for seat in range(seats):
            with contextlib.suppress(FileExistsError):
                self.seat = folder / str(seat)
                self.seat.mkdir()
                return
        raise RuntimeError("no licence is free")

    def close(self):
        self.seat.rmdir()


class Savings(Toy):
    """Action 0 pays 1 now, and action 1 pays 4 at the end, both over the length: 4 at best."""

    def __init__(self, length=200):
        super().__init__(unbounded_box(2), Discrete(2), length=length, terminates=True)

    def begin(self):
        self.saved = dict.fromkeys(self.possible_agents, 0)

    def advance(self, actions):
        self.actions = actions
        self.saved = {agent: self.saved[agent] + int(actions[agent]) for agent in actions}

    def observe(self, agent):
        return np.float32([self.time, self.saved[agent]]) / self.length

    def reward(self, agent):
        late = 4 * self.saved[agent] * (self.time == self.length)
        return (1 - int(self.actions[agent]) + late) / self.length


class Pension(Toy):
    """`agent_0` earns 0.05 a step, or retires at once, and then both get 1 at the end."""

    def __init__(self):
        super().__init__(unbounded_box(2), Discrete(2), length=6, terminates=True)

    def begin(self):
        self.retired = False

    def advance(self, actions):
        self.retired |= self.time == 1 and bool(actions["agent_0"])

    def is_present(self, agent):
        return not (self.retired and agent == "agent_0")

    def observe(self, agent):
        return np.float32([self.time + 1, self.retired])

    def step(self, actions):
        observations, _, *rest = super().step(actions)
        rewards = dict.fromkeys(self.possible_agents, float(self.retired and self.time == 6))
        rewards["agent_0"] += 0.05 * (not self.retired)
        return observations, rewards, *rest
