"""A VMAS environment as a `Simulator`."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch

from coterie.envs.adapters.batch import BatchStep, ByAgent, Seen, Simulator
from coterie.spec.spaces import as_gymnasium


class VmasSimulator(Simulator):
    fps = 10

    def __init__(self, env: Any) -> None:
        self.env, self.copies, self.horizon = env, env.num_envs, env.max_steps
        self.names = [agent.name for agent in env.agents]
        keys = self.names if env.dict_spaces else range(env.n_agents)
        self.spaces = {
            name: (as_gymnasium(env.observation_space[key]), as_gymnasium(env.action_space[key]))
            for name, key in zip(self.names, keys, strict=True)
        }
        env.dict_spaces, env.terminated_truncated = False, True
        self._random_state = list(env.vmas_random_state)

    def reset(self, seed: int) -> Seen:
        with self._running():
            return self._seen(self.env.reset(seed=seed))

    def step(self, actions: ByAgent) -> BatchStep:
        with self._running():
            tensors = [
                torch.as_tensor(actions[name], device=self.env.device) for name in self.names
            ]
            seen, rewards, terminated, truncated, infos = self.env.step(tensors)
        return BatchStep(
            self._seen(seen),
            dict(zip(self.names, _to_numpy(rewards), strict=True)),
            _to_numpy(terminated),
            _to_numpy(truncated),
            lambda: _mean_infos(_to_numpy(infos)),
        )

    def restart(self, ended: np.ndarray) -> Seen:
        with self._running():
            if ended.all():
                return self._seen(self.env.reset())
            *others, last = np.flatnonzero(ended).tolist()
            for index in others:
                self.env.reset_at(index, return_observations=False)
            return self._seen(self.env.reset_at(last))

    def render(self) -> np.ndarray:
        from coterie.envs.adapters.drawing import draw_vmas

        return draw_vmas(self.env)

    def _seen(self, observations: list[Any]) -> Seen:
        return Seen(dict(zip(self.names, _to_numpy(observations), strict=True)))

    @contextlib.contextmanager
    def _running(self) -> Iterator[None]:
        """All of VMAS's instances share one random state, so evaluating would change training."""
        shared = self.env.vmas_random_state
        before, shared[:] = list(shared), self._random_state
        try:
            with torch.inference_mode():
                yield
        finally:
            self._random_state, shared[:] = list(shared), before


def _to_numpy(tree: Any) -> Any:
    if isinstance(tree, Mapping):
        return {key: _to_numpy(value) for key, value in tree.items()}
    return [*map(_to_numpy, tree)] if isinstance(tree, list) else tree.numpy(force=True)


def _mean_infos(by_agent: list[Mapping[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """Over the agents that report each number."""
    found: dict[str, list[np.ndarray]] = {}
    for name, values in (item for info in by_agent for item in info.items()):
        if isinstance(values, np.ndarray) and values.size == len(values):
            found.setdefault(name, []).append(values.ravel())
    return {name: np.mean(values, axis=0) for name, values in found.items()}
