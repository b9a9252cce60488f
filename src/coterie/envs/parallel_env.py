"""Any built-in environment, or a user's own world or robot, as a PettingZoo `ParallelEnv`."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from pettingzoo import ParallelEnv

from coterie.envs import registry
from coterie.envs.base import Environment
from coterie.errors import InputError, unknown
from coterie.spec import View

NO_LIMIT = 2**31 - 1


def parallel_env(
    env: registry.Source, *, render_mode: str | None = None, **options: Any
) -> ParallelEnv:
    """The environment with PettingZoo's interface. Its options are given as keywords."""
    if render_mode not in (None, "rgb_array"):
        raise unknown("render_mode", str(render_mode), ["rgb_array"])
    return ParallelEnvWrapper(registry.make(env, options), registry.name_of(env), render_mode)


class ParallelEnvWrapper(ParallelEnv):
    def __init__(self, environment: Environment, name: str, render_mode: str | None) -> None:
        self.environment, self.render_mode = environment, render_mode
        self.metadata = {"name": name, "render_modes": ["rgb_array"], "render_fps": environment.fps}
        self._spec = spec = environment.spec
        self._vector_env = environment.vector_env(1, NO_LIMIT, render=render_mode is not None)
        self._seeds = np.random.default_rng()
        # In natural order, whatever the groups: agent_2 comes before agent_10.
        numbered = all(agent.rpartition("_")[2].isdigit() for agent in spec.agents)
        order = sorted(spec.agents, key=lambda a: (len(a), a)) if numbered else spec.agents
        self.possible_agents = list(order)
        self.agents: list[str] = []
        self._locations = {agent: spec.locate(agent) for agent in order}
        # Copies, so that seeding one agent's space leaves the others' alone.
        self.observation_spaces = {a: deepcopy(spec.group_of(a).observation_space) for a in order}
        self.action_spaces = {a: deepcopy(spec.group_of(a).action_space) for a in order}
        size = spec.state_size or sum(group.size * group.vector_size for group in spec.groups)
        self.state_space = spaces.Box(-np.inf, np.inf, (size,), np.float32)

    def observation_space(self, agent: str) -> Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Space:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[dict, dict]:
        if seed is not None:
            self._seeds = np.random.default_rng(seed)
        self._view = self._vector_env.reset(int(self._seeds.integers(2**63)))
        self.agents = self._alive_agents(self._view)
        return self._observations(self.agents), {agent: {} for agent in self.agents}

    def step(self, actions: Mapping[str, Any]) -> tuple[dict, dict, dict, dict, dict]:
        if not self.agents:
            raise InputError("No episode is under way: call reset() first.")
        acted, spec = self.agents, self._spec
        flat = spec.zero_actions(1)
        for agent in acted:
            group, index = self._locations[agent]
            try:
                flat[group][0, index] = spec.groups[group].action_codec.encode(actions[agent])
            except (KeyError, ValueError, TypeError, IndexError) as error:
                wanted, given = self.action_space(agent), actions.get(agent)
                raise InputError(f"{agent} needs an action in {wanted}, not {given!r}.") from error
        step = self._vector_env.step(flat)
        self._view, done = step.next_view, bool(step.done[0])
        alive = self._alive_agents(self._view)
        self.agents = [] if done else alive
        present = [agent for agent in self.possible_agents if agent in acted or agent in alive]
        metrics = {
            name: float(value[0])
            for name, value in (step.summed_metrics | step.final_metrics).items()
        }
        return (
            self._observations(present),
            {agent: float(step.reward[0, spec.agents.index(agent)]) for agent in present},
            {agent: agent not in alive for agent in present},
            {agent: done and agent in alive for agent in present},
            {agent: dict(metrics) for agent in present},
        )

    def state(self) -> np.ndarray:
        if self._view.state is not None:
            return np.array(self._view.state[0])
        return np.concatenate([each.vector.ravel() for each in self._view.observations])

    def render(self) -> np.ndarray | None:
        return self._vector_env.render() if self.render_mode else None

    def close(self) -> None:
        self._vector_env.close()

    def _alive_agents(self, view: View) -> list[str]:
        return [a for a in self.possible_agents if view.alive[0, self._spec.agents.index(a)]]

    def _observations(self, agents: list[str]) -> dict[str, Any]:
        def decode(group: int, index: int) -> Any:
            vector, images, _ = self._view.observations[group]
            codec = self._spec.groups[group].observation_codec
            return codec.decode(vector[0, index].copy(), tuple(i[0, index].copy() for i in images))

        return {agent: decode(*self._locations[agent]) for agent in agents}
