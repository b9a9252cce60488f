"""A PettingZoo environment of one's own, with action masks, infos, a language and a picture.

    coterie check examples/own_environment.py:make
    coterie train examples/own_environment.py:make --set 'run.infos=["deliveries"]'

A dispatcher knows which house has ordered, and a courier has the parcel. They share three symbols
that mean nothing yet. Each delivery brings an order from another house.
"""

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

HOUSES = {"red": (214, 69, 65), "green": (62, 160, 96), "blue": (58, 110, 204)}
MOVES = np.array([(-1, 0), (1, 0), (0, -1), (0, 1)])  # up, down, left, right
CELL = 48  # pixels


def make(size=5, shift=30, render_mode=None):
    """A town of `size` by `size` streets, for `shift` steps. Set these as `env.size=7`."""
    return Dispatch(size, shift, render_mode)


class Dispatch(ParallelEnv):
    metadata = {
        "render_modes": ["rgb_array"],
        "render_fps": 5,
        # Optional: with infos["dispatcher"]["goal"], this earns the language figures.
        "speakers": {"dispatcher": {"goals": list(HOUSES)}},
    }

    def __init__(self, size, shift, render_mode):
        self.size, self.shift, self.render_mode = size, shift, render_mode
        self.houses = np.array([(0, 0), (0, size - 1), (size - 1, size // 2)])
        self.possible_agents = ["dispatcher", "courier"]
        self.observation_spaces = {
            "dispatcher": spaces.Discrete(len(HOUSES)),
            "courier": spaces.Dict(
                position=spaces.Box(0, 1, (2,)),
                heard=spaces.Discrete(len(HOUSES)),
                action_mask=spaces.MultiBinary(len(MOVES)),
            ),
        }
        self.action_spaces = {
            "dispatcher": spaces.Discrete(len(HOUSES)),
            "courier": spaces.Discrete(len(MOVES)),
        }

    def observation_space(self, agent):
        return self.observation_spaces[agent]

    def action_space(self, agent):
        return self.action_spaces[agent]

    def reset(self, seed=None, options=None):
        self.rng = np.random.default_rng(seed)
        self.agents, self.time, self.heard = list(self.possible_agents), 0, 0
        self.courier = self.rng.integers(self.size, size=2)
        self.order = int(self.rng.integers(len(HOUSES)))
        return self._observations(), self._infos(delivered=False)

    def step(self, actions):
        before = self._distance()
        self.courier = self.courier + MOVES[actions["courier"]]
        self.heard, self.time = int(actions["dispatcher"]), self.time + 1
        delivered = self._distance() == 0
        reward = delivered + 0.1 * (before - self._distance())
        if delivered:
            self.order = int(self.order + self.rng.integers(1, len(HOUSES))) % len(HOUSES)

        team, over = self.agents, self.time == self.shift
        self.agents = [] if over else team
        return (
            self._observations(),
            dict.fromkeys(team, reward),
            dict.fromkeys(team, False),
            dict.fromkeys(team, over),  # a time limit is a truncation: the town goes on
            self._infos(delivered),
        )

    def render(self):
        picture = np.full((self.size * CELL, self.size * CELL, 3), 245, np.uint8)
        colours = list(HOUSES.values())

        def square(cell, margin, colour):
            top, left = cell * CELL + margin
            picture[top : top + CELL - 2 * margin, left : left + CELL - 2 * margin] = colour

        for house, colour in zip(self.houses, colours, strict=True):
            square(house, 2, colour)
        square(self.courier, 10, (40, 44, 60))
        square(self.courier, 16, colours[self.order])
        return picture

    def _distance(self):
        return int(abs(self.houses[self.order] - self.courier).sum())

    def _observations(self):
        reached = self.courier + MOVES
        courier = {
            "position": (self.courier / (self.size - 1)).astype(np.float32),
            "heard": self.heard,
            "action_mask": ((reached >= 0) & (reached < self.size)).all(axis=1).astype(np.int8),
        }
        return {"dispatcher": self.order, "courier": courier}

    def _infos(self, delivered):
        return {"dispatcher": {"goal": self.order}, "courier": {"deliveries": int(delivered)}}
