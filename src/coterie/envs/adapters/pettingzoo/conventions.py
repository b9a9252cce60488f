"""Calling an environment with PettingZoo's parallel API, an older one or another framework's."""

import math
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from gymnasium import Space

from coterie.envs.adapters.pettingzoo.results import StepResult, as_number
from coterie.errors import InputError
from coterie.spec.spaces import SpaceMismatch, as_gymnasium, leaves

KINDS = ("observation", "action")
TEAM_KEYS = ("__all__", "__common__", "all", "team", "shared", "common", "global")
OLD_TRUNCATION = "TimeLimit.truncated"  # Gym's info, from before it had two flags


class StandardEnv:
    """`reset` and `step` give a `StepResult` whose rewards and flags are all by agent."""

    def __init__(self, env: Any) -> None:
        self.env, self.unwrapped = env, getattr(env, "unwrapped", env)
        self.metadata = getattr(env, "metadata", None) or {}
        agents = getattr(env, "possible_agents", None)
        if agents is None or not len(agents):  # it may list them only once it has begun
            first = self.reset(0).observations
            agents = list(getattr(env, "possible_agents", None) or first)
        if not len(agents):
            raise InputError(
                "The environment has no possible_agents. List there every agent that can appear."
            )
        self.possible_agents = list(agents)
        self._ids, self._known = {str(agent): agent for agent in agents}, set(agents)

    def spaces(self, agent: Any) -> tuple[Space, Space]:
        """Its observation space and its action space, which may exist only after a reset."""
        try:
            found = [self._space(agent, kind) for kind in KINDS]
        except Exception:
            found = [None]
        if any(space is None for space in found):
            self.reset(0)
            found = [self._space(agent, kind) for kind in KINDS]
        observations, actions = map(partial(_checked_space, agent), KINDS, found, strict=True)
        return observations, actions

    def reset(self, seed: int) -> StepResult:
        result = reset_with_seed(self.env, seed)
        result = (result, {}) if isinstance(result, Mapping) else result
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise InputError("The environment's reset() must return (observations, infos).")
        observations = _require_dict(result[0], "reset", "observations")
        return StepResult(observations, {}, {}, {}, _require_dict(result[1], "reset", "infos"))

    def step(self, actions: Mapping[Any, Any]) -> StepResult:
        result = self.env.step(actions)
        if not isinstance(result, tuple | list) or len(result) not in (4, 5):
            fields = ", ".join(StepResult._fields)
            raise InputError(f"The environment's step() must return ({fields}).")
        observations, rewards, *flags, infos = result
        by_agent = StepResult(
            _require_dict(observations, "step", "observations"),
            self._rewards(rewards, actions),
            self._flags(flags[0], "terminations"),
            self._flags(flags[1], "truncations") if flags[1:] else {},
            _require_dict(infos, "step", "infos"),
        )
        return by_agent if flags[1:] else _with_old_truncations(by_agent)

    @property
    def agents(self) -> Any:
        return self.env.agents

    @property
    def state_space(self) -> Any:
        return self.env.state_space

    def state(self) -> Any:
        if not callable(method := getattr(self.env, "state", None)):  # some keep their own there
            raise NotImplementedError
        return method()

    def render(self) -> Any:
        return getattr(self.env, "render", lambda: None)()

    def close(self) -> None:
        getattr(self.env, "close", lambda: None)()

    def _space(self, agent: Any, kind: str) -> Any:
        declared = getattr(self.env, name := f"{kind}_space", None)
        if callable(declared) and getattr(declared, "__qualname__", "") != f"ParallelEnv.{name}":
            return declared(agent)
        if by_agent := getattr(self.env, f"{name}s", None):
            return by_agent[agent]
        inner = getattr(declared, "spaces", declared)  # one for all, or a Dict of each one's
        if isinstance(inner, Mapping) and agent in inner:
            return inner[agent]
        return None if callable(declared) else declared

    def _rewards(self, rewards: Any, acted: Collection[Any]) -> Mapping[Any, Any]:
        if type(rewards) is dict and rewards.keys() <= self._known:
            return rewards
        own, others = self._split(rewards, "rewards")
        for key, value in others.items():
            if not own and len(others) == 1 and key in TEAM_KEYS:
                return dict.fromkeys(acted, value)
            if not (own.keys() >= set(acted) and _only_sums_up(value, own.values())):
                raise self._no_agent("rewards", key, "Add it to the reward of each who earns it.")
        return own

    def _flags(self, flags: Any, name: str) -> Mapping[Any, Any]:
        if type(flags) is dict and flags.keys() <= self._known:
            return flags
        own, others = self._split(flags, name)
        for key in others:
            if key not in TEAM_KEYS:
                raise self._no_agent(name, key, "To end the episode for all, use '__all__'.")
        return dict.fromkeys(self._known, True) if any(others.values()) else own

    def _split(self, values: Any, name: str) -> tuple[dict[Any, Any], dict[str, Any]]:
        """The agents' entries, and the others. A lone value is the team's."""
        if np.isscalar(values) or getattr(values, "shape", None) == ():
            return {}, {TEAM_KEYS[0]: values}
        items = [(str(key), value) for key, value in _require_dict(values, "step", name).items()]
        own = {self._ids[key]: value for key, value in items if key in self._ids}
        return own, {key: value for key, value in items if key not in self._ids}

    def _no_agent(self, name: str, key: str, remedy: str) -> InputError:
        return InputError(
            f"The environment's step() returned {name} with the key {key!r}, which names no agent "
            f"({', '.join(self._ids):.200}). {remedy}"
        )


def reset_with_seed(env: Any, seed: int) -> Any:
    """Older environments take their seed through a method of its own, if at all."""
    try:
        return env.reset(seed=seed)
    except TypeError as error:
        if "unexpected keyword argument 'seed'" not in str(error):
            raise
    if callable(getattr(env, "seed", None)):
        env.seed(seed)
    return env.reset()


def _checked_space(agent: Any, kind: str, declared: Any) -> Space:
    name = f"The {kind} space of agent '{agent}'"
    if declared is None:
        raise InputError(f"{name} is not declared. Give the environment {kind}_space(agent).")
    space = as_gymnasium(declared)
    if not list(leaves(space, root=f"Agent '{agent}': {kind}_space")):
        raise InputError(f"{name} is empty. Use Discrete(1) for an agent that has no {kind}.")
    return space


def _with_old_truncations(result: StepResult) -> StepResult:
    """Gym's one flag means a termination, unless the infos say that time ran out."""
    timed_out = {
        agent: done
        for agent, done in result.terminations.items()
        if result.info(agent).get(OLD_TRUNCATION) or result.infos.get(OLD_TRUNCATION)
    }
    terminations = {k: done for k, done in result.terminations.items() if k not in timed_out}
    return result._replace(terminations=terminations, truncations=timed_out)


def _only_sums_up(value: Any, rewards: Collection[Any]) -> bool:
    """Whether an entry is the agents' total or their mean, and so adds nothing."""
    with suppress(SpaceMismatch):
        total, given = sum(as_number(x, "reward") for x in rewards), as_number(value, "reward")
        return any(
            math.isclose(given, total / n, abs_tol=1e-5, rel_tol=1e-5) for n in (1, len(rewards))
        )
    return False


def _require_dict(value: Any, method: str, name: str) -> Mapping[Any, Any]:
    if type(value) is not dict and not isinstance(value, Mapping):
        raise InputError(
            f"The environment's {method}() returned {name} of type {type(value).__name__}. "
            "It must be a dict with an entry for each agent."
        )
    return value
