"""Games in which the way of acting, or the side, decides the score. None imports JAX."""

import numpy as np
from gymnasium.spaces import Discrete
from toy_envs import Constant, Toy


class Doors(Constant):
    """One of two doors pays, and nothing shows which. A greedy agent may knock at the wrong one
    for ever and score 0.5, while one that tries both scores nearly 1."""

    def __init__(self):
        super().__init__(action_space=Discrete(2), length=6, terminates=True)

    def begin(self):
        self.door, self.opened = self.rng.integers(2, size=2), np.zeros(2, bool)

    def advance(self, actions):
        found = np.array([*actions.values()]) == self.door
        self.paid, self.opened = (found & ~self.opened).mean(), self.opened | found

    def reward(self, agent):
        return self.paid


class Pennies(Constant):
    """The first agent wins a point from the second if their coins match."""

    def __init__(self):
        super().__init__(action_space=Discrete(2))

    def advance(self, actions):
        self.gain = 1.0 if len({*map(int, actions.values())}) == 1 else -1.0

    def reward(self, agent):
        return self.gain if agent == "agent_0" else -self.gain


class Quiz(Toy):
    """Each is shown its answer, and takes a point from the other by giving it."""

    def __init__(self):
        super().__init__(Discrete(2), Discrete(2), length=4)

    def begin(self):
        self.shown = dict(zip(self.possible_agents, self.rng.integers(2, size=2), strict=True))

    def advance(self, actions):
        self.correct = {agent: float(actions[agent] == x) for agent, x in self.shown.items()}
        self.begin()

    def observe(self, agent):
        return self.shown[agent]

    def reward(self, agent):
        return 2 * self.correct[agent] - sum(self.correct.values())


class Counted(Constant):
    """Counts the steps of all its copies, and calls `then` at step number `after`."""

    steps, after, then = 0, None, None

    def advance(self, actions):
        Counted.steps += 1
        if Counted.steps == Counted.after:
            Counted.then()
