"""A Gymnasium vector environment as a `Simulator`, in any of its three ways of resetting."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import concatenate, create_empty_array, iterate

from coterie.envs.adapters.batch import BatchStep, ByAgent, Seen, Simulator
from coterie.envs.adapters.pettingzoo.gymnasium_agents import agent_keys
from coterie.envs.vector.env_copy import require_picture
from coterie.spec.observations import MASK_KEY
from coterie.spec.spaces import as_array


class GymnasiumSimulator(Simulator):
    """It holds a team if its spaces have an entry for each agent, and its rewards a column."""

    def __init__(self, env: Any) -> None:
        self.env, self.copies = env, env.num_envs
        self.fps = env.metadata.get("render_fps") or self.fps
        self._mode = AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        sees, does = env.single_observation_space, env.single_action_space
        keys = agent_keys(sees, does)
        self._keys = keys if keys and self._rewards_each() else {}
        by_key = {agent: (sees[key], does[key]) for agent, key in self._keys.items()}
        self.spaces = by_key or {"agent_0": (sees, does)}

    def reset(self, seed: int) -> Seen:
        return self._seen(*self.env.reset(seed=seed))

    def step(self, actions: ByAgent) -> BatchStep:
        joint: Any = {key: actions[agent] for agent, key in self._keys.items()}
        if not isinstance(self.env.single_action_space, Mapping):
            joint = tuple(joint.values())
        observations, reward, *flags, info = self.env.step(joint or actions["agent_0"])
        terminated, truncated = (as_array(flag, bool) for flag in flags)
        self._latest = self._seen(observations, info)
        if self._mode == AutoresetMode.SAME_STEP and "final_obs" in info:
            observations = self._with_final(observations, info["final_obs"], terminated | truncated)
        columns = as_array(reward, np.float32).reshape(self.copies, -1).T
        rewards = dict(zip(self.spaces, columns, strict=True))
        seen = self._seen(observations, info)
        return BatchStep(seen, rewards, terminated, truncated, lambda: _numbers(info))

    def restart(self, ended: np.ndarray) -> Seen | None:
        """One that resets itself cannot be told to, so it goes on with an episode that was cut."""
        if self._mode == AutoresetMode.DISABLED:
            return self._seen(*self.env.reset(options={"reset_mask": ended}))
        return self._latest if self._mode == AutoresetMode.SAME_STEP else None

    def render(self) -> np.ndarray:
        return require_picture(lambda: (self.env.render() or [None])[0])

    def close(self) -> None:
        self.env.close()

    def _rewards_each(self) -> bool:
        self.env.reset(seed=0)
        self.env.action_space.seed(0)
        return as_array(self.env.step(self.env.action_space.sample())[1]).ndim == 2

    def _seen(self, observations: Any, info: Mapping[str, Any]) -> Seen:
        by_agent = self._by_agent(observations)
        masks: ByAgent | None = None
        if all(isinstance(seen, Mapping) and MASK_KEY in seen for seen in by_agent.values()):
            masks = {agent: seen[MASK_KEY] for agent, seen in by_agent.items()}
        elif MASK_KEY in info:
            masks = self._by_agent(info[MASK_KEY])
        return Seen(by_agent, masks)

    def _by_agent(self, values: Any) -> ByAgent:
        return {agent: values[key] for agent, key in self._keys.items()} or {"agent_0": values}

    def _with_final(self, observations: Any, final: Any, ended: np.ndarray) -> Any:
        rows = enumerate(iterate(self.env.observation_space, observations))
        space = self.env.single_observation_space
        chosen = [final[index] if ended[index] else row for index, row in rows]
        empty: Any = create_empty_array(space, self.copies)
        return concatenate(space, chosen, empty)


def _numbers(info: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """Gymnasium marks the copies that report `name` in `_name`, and gives the rest 0."""
    found = {k: v for k, v in info.items() if isinstance(v, np.ndarray) and v.dtype.kind in "biuf"}
    final = _numbers(info["final_info"]) if isinstance(info.get("final_info"), Mapping) else {}
    for name, values in final.items():
        found[name] = np.where(info["_final_info"], values, found.get(name, 0))
    return {name: values for name, values in found.items() if values.ndim == 1}
