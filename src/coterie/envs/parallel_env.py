"""Any built-in environment, or a user's own world or robot, as a PettingZoo `ParallelEnv`."""

import pickle
from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from pettingzoo import ParallelEnv

from coterie._internal.pickling import pickle_by_value
from coterie.envs import registry
from coterie.envs.base import NO_LIMIT, Environment, Step
from coterie.errors import InputError, unknown
from coterie.spec import Group, View
from coterie.spec.observations import MASK_KEY, WRAPPED_KEY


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
        self.observation_spaces = {a: deepcopy(_observation_space(spec.group_of(a))) for a in order}
        self.action_spaces = {a: deepcopy(spec.group_of(a).action_space) for a in order}
        size = spec.state_size or sum(group.size * group.vector_size for group in spec.groups)
        self.state_space = spaces.Box(-np.inf, np.inf, (size,), np.float32)

    def __getstate__(self) -> bytes:
        return pickle_by_value(vars(self))  # a robot's reward is often a local function

    def __setstate__(self, state: bytes) -> None:
        self.__dict__.update(pickle.loads(state))

    def __deepcopy__(self, memo: dict[int, Any]) -> ParallelEnvWrapper:
        twin = memo[id(self)] = object.__new__(type(self))
        memo |= {id(fixed): fixed for fixed in (self.environment, self._spec)}
        twin.__dict__.update(deepcopy(vars(self), memo))
        return twin

    def observation_space(self, agent: str) -> Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Space:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[dict, dict]:
        if seed is not None:
            self._seeds = np.random.default_rng(seed)
        self._view = self._vector_env.reset(int(self._seeds.integers(2**63)))
        while not self._view.alive.any():
            self._view = self._vector_env.step(self._spec.zero_actions(1)).view
        self.agents = self._alive_agents(self._view)
        return self._observations(self.agents), self._infos(self.agents, {})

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
        reward = step.reward[0]
        while not (step.done[0] or step.next_view.alive.any()):  # PettingZoo has no empty steps
            step = self._vector_env.step(spec.zero_actions(1))
            reward = reward + step.reward[0]
        self._view, done = step.next_view, bool(step.done[0])
        alive = self._alive_agents(self._view)
        self.agents = [] if done else alive
        present = [agent for agent in self.possible_agents if agent in acted or agent in alive]
        return (
            self._observations(present),
            {agent: float(reward[spec.agents.index(agent)]) for agent in present},
            {agent: agent not in alive for agent in present},
            {agent: done and agent in alive for agent in present},
            self._infos(present, _metrics(step)),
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
        def decode(agent: str) -> Any:
            g, index = self._locations[agent]
            group, (vector, images, _) = self._spec.groups[g], self._view.observations[g]
            pictures = tuple(image[0, index].copy() for image in images)
            mask = self._mask(agent) if group.masks else np.ones(group.action_codec.mask_size)
            seen = group.observation_codec.decode(vector[0, index].copy(), pictures, mask)
            return _with_mask(seen, mask) if _adds_mask(group) else seen

        return {agent: decode(agent) for agent in agents}

    def _infos(self, agents: list[str], metrics: dict[str, float]) -> dict[str, dict[str, Any]]:
        infos: dict[str, dict[str, Any]] = {agent: dict(metrics) for agent in agents}
        for agent in agents:
            if self._spec.group_of(agent).masks == "info":
                infos[agent][MASK_KEY] = self._mask(agent)
        return infos

    def _mask(self, agent: str) -> np.ndarray:
        """One flat array over all the choices' options."""
        g, index = self._locations[agent]
        legal = self._view.observations[g].mask[0, index]
        choices = [legal[b.columns] for b in self._spec.groups[g].branches if b.discrete]
        return np.concatenate([legal[:0], *choices]).astype(bool).astype(np.int8)


def _metrics(step: Step) -> dict[str, float]:
    flags = {} if step.diverged is None else {"diverged": step.diverged}
    metrics = {
        k: float(v[0]) for k, v in (step.summed_metrics | step.final_metrics | flags).items()
    }
    key = MASK_KEY
    while key in metrics:  # a figure with that name would be taken for a mask
        key = f"env_{key}"
    return {key if name == MASK_KEY else name: value for name, value in metrics.items()}


def _adds_mask(group: Group) -> bool:
    """Whether masks belong in the observations, though the group's space has no place for them."""
    return group.masks == "observation" and group.mask_space is None


def _with_mask(observation: Any, mask: Any) -> dict[str, Any]:
    """An observation or its space, with a mask or its space, as PettingZoo lays them out."""
    is_dict = isinstance(observation, Mapping)
    return {**(observation if is_dict else {WRAPPED_KEY: observation}), MASK_KEY: mask}


def _observation_space(group: Group) -> Space:
    if not _adds_mask(group):
        return group.observation_space
    mask_space = spaces.Box(0, 1, (group.action_codec.mask_size,), np.int8)
    return spaces.Dict(list(_with_mask(group.observation_space, mask_space).items()))
