"""Environments in which an agent needs what only another sees."""

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

import coterie


class Swap(coterie.World):
    """Each of two agents sees a coin, and is paid for naming the other's."""

    horizon = 1

    def __init__(self):
        seen, named = spaces.Dict(coin=spaces.Discrete(2)), spaces.Discrete(2)
        self.spec = coterie.EnvSpec((coterie.Group(("a", "b"), seen, named),))

    def reset(self, key):
        return jax.random.randint(key, (2,), 0, 2)

    def step(self, state, actions, key):
        return state, jnp.full(2, (actions[0].argmax(-1) == state[::-1]).mean())

    def observe(self, state):
        return coterie.View.of(jax.nn.one_hot(state, 2))


class Announcement(Swap):
    """A herald sees a coin and leaves at once. Two steps later the other agent must name it."""

    horizon = 3

    def reset(self, key):
        return jax.random.randint(key, (), 0, 2), jnp.array(0)

    def step(self, state, actions, key):
        coin, time = state
        return (coin, time + 1), jnp.full(2, 1.0 * (time == 2) * (actions[0][1].argmax() == coin))

    def observe(self, state):
        coin, time = state
        seen = jnp.stack([jax.nn.one_hot(coin, 2), jax.nn.one_hot(time // 2, 2)])
        return coterie.View.of(seen, alive=jnp.array([time < 1, time < 3]))


class Mixed(ParallelEnv):
    """Unequal agents, one with a mask, of whom the last leaves early."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 5}
    possible_agents = ["scout", "left", "right"]

    def __init__(self, render_mode=None):
        self.render_mode = render_mode
        masked = spaces.Dict(view=spaces.Box(-1, 1, (3,)), action_mask=spaces.MultiBinary(3))
        self.seen = {"scout": masked} | dict.fromkeys(["left", "right"], spaces.Box(-1, 1, (2,)))
        self.done = {"scout": spaces.Discrete(3)}
        self.done |= dict.fromkeys(["left", "right"], spaces.Box(-1, 1, (2,)))

    def observation_space(self, agent):
        return self.seen[agent]

    def action_space(self, agent):
        return self.done[agent]

    def reset(self, seed=None, options=None):
        if seed is not None:
            self.rng = np.random.default_rng(seed)
        self.agents, self.time = list(self.possible_agents), 0
        return self.observe(), {agent: {} for agent in self.agents}

    def step(self, actions):
        self.time, team, observations = self.time + 1, self.agents, self.observe()
        ended = {agent: self.time == (3 if agent == "right" else 5) for agent in team}
        self.agents = [agent for agent in team if not ended[agent]]
        rewards = dict.fromkeys(team, float(actions["left"][0]))
        return observations, rewards, ended, dict.fromkeys(team, False), {a: {} for a in team}

    def observe(self):
        def uniform(size):
            return self.rng.uniform(-1, 1, size).astype(np.float32)

        scout = {"view": uniform(3), "action_mask": np.int8([1, 1, 0])}
        return {agent: scout if agent == "scout" else uniform(2) for agent in self.agents}

    def render(self):
        return np.full((40, 40, 3), 40 * self.time, np.uint8)
