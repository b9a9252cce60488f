"""Two worlds in which each agent sees only what one other agent needs: where that one should go.

coterie train benchmarks/channel_tasks.py:Beacons --set channel.symbols=256
"""

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

import coterie


class Partners(coterie.World):
    """With `sees_all`, each agent sees its own goal as well, and so has no need to listen."""

    def __init__(self, agents, sees_all, goal_space, action_space):
        order = np.random.default_rng(0).permutation(agents)  # so partners are not neighbours
        self.partners = np.roll(order, -1)[np.argsort(order)]
        self.sees_all = sees_all
        seen = {"partners_goal": goal_space, "position": spaces.Box(-1.0, 1.0, (2,))}
        seen |= {"own_goal": goal_space} if sees_all else {}
        names = tuple(f"agent_{index}" for index in range(agents))
        self.spec = coterie.EnvSpec((coterie.Group(names, spaces.Dict(seen), action_space),))

    def view(self, position, goals):
        fields = [*[goals] * self.sees_all, goals[self.partners], position]
        return coterie.View.of(jnp.concatenate(fields, axis=1))


class Beacons(Partners):
    """Continuous moves towards a goal anywhere in a square. Each step costs the distance to it."""

    horizon = 15

    def __init__(self, agents=2, sees_all=False):
        super().__init__(agents, sees_all, spaces.Box(-1.0, 1.0, (2,)), spaces.Box(-1.0, 1.0, (2,)))

    def reset(self, key):
        return jax.random.uniform(key, (2, len(self.partners), 2), minval=-1)

    def step(self, state, actions, key):
        position, goal = jnp.clip(state[0] + 0.4 * actions[0], -1, 1), state[1]
        return jnp.stack([position, goal]), -jnp.linalg.norm(position - goal, axis=1)

    def observe(self, state):
        return self.view(*state)

    def measure(self, state):
        return {"distance": jnp.linalg.norm(state[0] - state[1], axis=1).mean()}


class Doors(Partners):
    """Steps on a 5 by 5 grid. The only reward is for standing at the right door at the end."""

    horizon = 6
    MOVES = np.array([(0, 0), (1, 0), (-1, 0), (0, 1), (0, -1)], np.float32)
    DOORS = 2 * MOVES[1:]

    def __init__(self, agents=2, sees_all=False):
        super().__init__(agents, sees_all, spaces.Discrete(4), spaces.Discrete(5))

    def reset(self, key):
        count = len(self.partners)
        return jnp.zeros((count, 2)), jax.random.randint(key, (count,), 0, 4), jnp.array(0)

    def step(self, state, actions, key):
        position, door, time = state
        state = jnp.clip(position + actions[0] @ self.MOVES, -2, 2), door, time + 1
        return state, self.at_door(state) * (time + 1 == self.horizon)

    def observe(self, state):
        return self.view(state[0] / 2, jax.nn.one_hot(state[1], 4))

    def at_door(self, state):
        return (state[0] == jnp.asarray(self.DOORS)[state[1]]).all(axis=1) * 1.0

    def measure(self, state):
        return {"success": self.at_door(state).mean()}
