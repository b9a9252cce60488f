"""Gymnasium's environments, and Gym's: one agent, or one for each entry of their spaces."""

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from coterie.envs.adapters.pettingzoo.conventions import reset_with_seed
from coterie.errors import InputError
from coterie.spec.observations import MASK_KEY
from coterie.spec.spaces import as_gymnasium


def agent_keys(observation_space: Any, action_space: Any) -> dict[str, Any] | None:
    """Each agent's index or key, if the spaces are laid out as a team's could be."""
    both = observation_space, action_space
    if all(isinstance(space, spaces.Tuple) for space in both) and len(both[0]) == len(both[1]):
        return {f"agent_{index}": index for index in range(len(action_space))}
    if all(isinstance(space, spaces.Dict) for space in both) and set(both[0]) == set(both[1]):
        return {str(key): key for key in action_space}
    return None


class GymnasiumAgents:
    """With PettingZoo's parallel API. It is a team if a step gives a reward for each entry."""

    def __init__(self, env: Any) -> None:
        self.env, self.unwrapped = env, getattr(env, "unwrapped", env)
        self.metadata = getattr(env, "metadata", {})
        if getattr(env, "observation_space", None) is None:
            reset_with_seed(env, 0)
        self._spaces = as_gymnasium(env.observation_space), as_gymnasium(env.action_space)
        keys = agent_keys(*self._spaces)
        self._keys = keys if keys and self._rewards_each() else None
        self.possible_agents = list(self._keys or ["agent_0"])

    def observation_space(self, agent: str) -> Any:
        return self._spaces[0][self._keys[agent]] if self._keys else self._spaces[0]

    def action_space(self, agent: str) -> Any:
        return self._spaces[1][self._keys[agent]] if self._keys else self._spaces[1]

    def reset(self, seed: int) -> tuple[dict, dict]:
        result = reset_with_seed(self.env, seed)
        has_info = isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)
        observation, info = result if has_info else (result, {})
        self.agents = list(self.possible_agents)
        return self._by_agent(observation), self._infos(info)

    def step(self, actions: Mapping[str, Any]) -> tuple[Any, ...]:
        observation, reward, *flags, info = self.env.step(self._joint(actions))
        return *map(self._by_agent, (observation, reward, *flags)), self._infos(info)

    def render(self) -> Any:
        """Some still take Gym's `mode`, which their wrappers do not pass on."""
        if "mode" in inspect.signature(self.unwrapped.render).parameters:
            return self.unwrapped.render(mode="rgb_array")
        return self.env.render()

    def close(self) -> None:
        getattr(self.env, "close", lambda: None)()

    def _rewards_each(self) -> bool:
        reset_with_seed(self.env, 0)
        self._spaces[1].seed(0)
        reward = self.env.step(self._spaces[1].sample())[1]
        return isinstance(reward, Mapping) or np.ndim(reward) > 0

    def _joint(self, actions: Mapping[str, Any]) -> Any:
        if not self._keys:
            return actions["agent_0"]
        if isinstance(self._spaces[1], spaces.Dict):
            return {self._keys[agent]: action for agent, action in actions.items()}
        # A tuple needs an entry even for an agent that has finished.
        return tuple(
            actions[agent] if agent in actions else self.action_space(agent).sample()
            for agent in self._keys
        )

    def _by_agent(self, values: Any) -> Any:
        if not self._keys:
            return {"agent_0": values}
        if isinstance(values, Mapping):
            return {str(key): value for key, value in values.items()}
        if np.isscalar(values) or getattr(values, "shape", None) == ():
            return dict.fromkeys(self._keys, values)
        if len(values) != len(self._keys):
            raise InputError(
                f"The environment returned {len(values)} entries, where its spaces have "
                f"{len(self._keys)} agents."
            )
        return dict(zip(self._keys, values, strict=True))

    def _infos(self, info: Any) -> dict[str, Any]:
        if not isinstance(info, Mapping):
            return self._by_agent(info) if info else {}
        if self._keys and MASK_KEY in info:
            return {a: {**info, MASK_KEY: m} for a, m in self._by_agent(info[MASK_KEY]).items()}
        keys = self._keys or {"agent_0": None}
        return {agent: info.get(key, info) for agent, key in keys.items()}
