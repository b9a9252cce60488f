"""Reading what a `ParallelEnv` returns, allowing for common departures from the API."""

import time
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from coterie.envs.vector.isolation import IsolatedRandomState
from coterie.spec import Group
from coterie.spec.observations import MASK_KEY
from coterie.spec.spaces import SpaceMismatch, as_array


class StepResult(NamedTuple):
    """What a reset or a step returned. The environment may reuse all of it in its next call."""

    observations: Mapping[Any, Any]
    rewards: Mapping[Any, Any]
    terminations: Mapping[Any, Any]
    truncations: Mapping[Any, Any]
    infos: Mapping[Any, Any]

    def active_agents(self, env: Any) -> list[Any]:
        """Who acts next. Some environments go on listing agents that are done."""
        observations, _, terminations, truncations, _ = self
        return [
            agent
            for agent in getattr(env, "agents", observations)
            if agent in observations and not (terminations.get(agent) or truncations.get(agent))
        ]

    def info(self, agent: Any) -> Mapping[str, Any]:
        info = self.infos.get(agent)
        return info if type(info) is dict or isinstance(info, Mapping) else {}

    def mask(self, agent: Any) -> tuple[Any, Any]:
        """Where the agent's action mask is ("observation" or "info"), and the mask; or Nones."""
        observation = self.observations.get(agent)
        if isinstance(observation, dict) and MASK_KEY in observation:
            return "observation", observation[MASK_KEY]
        mask = self.info(agent).get(MASK_KEY)
        return (None, None) if mask is None else ("info", mask)

    def info_value(self, name: str) -> float | None:
        """A number in the infos: the team's own entry, or the mean over those who report it."""
        values = [self.info(key).get(name) for key in self.infos]
        if name in self.infos and not isinstance(self.infos[name], Mapping):  # not an agent's
            values = [self.infos[name]]
        field = f"infos[{name!r}]"
        numbers = [as_number(value, field) for value in values if value is not None]
        numbers = [value for value in numbers if np.isfinite(value)]
        return sum(numbers) / len(numbers) if numbers else None

    def numeric_info_names(self) -> set[str]:
        tables = [self.infos, *map(self.info, self.infos)]
        numeric = int | float | np.number | np.bool_
        return {str(k) for table in tables for k, v in table.items() if isinstance(v, numeric)}


class RandomStep(NamedTuple):
    """One reset or step of `unchecked_play`."""

    step: int  # within the episode; 0 is its reset
    result: StepResult
    active: list[Any]
    seconds: float  # what the environment took


def unchecked_play(env: Any, groups: Mapping[Any, Group], seed: int) -> Iterator[RandomStep]:
    """Endless random legal play of a `StandardEnv` itself, which goes on past bad values.

    `groups` has each agent's group. Use it inside `running_user_code`.
    """
    random_state, rng = IsolatedRandomState(seed), np.random.default_rng(seed)

    def random_action(agent: Any) -> Any:
        codec = groups[agent].action_codec
        try:
            legal = codec.legal_mask(result.mask(agent)[1])
        except SpaceMismatch:  # `check` lists it, and training stops at it
            legal = codec.legal_mask(None)
        return codec.decode(codec.sample(rng, legal))

    step = 0
    actions: dict[Any, Any] = {}
    while True:
        start = time.perf_counter()
        with random_state:
            result = env.step(actions) if step else env.reset(random_state.next_seed())
        active = [agent for agent in result.active_agents(env) if agent in groups]
        yield RandomStep(step, result, active, time.perf_counter() - start)
        step = step + 1 if active else 0
        actions = {agent: random_action(agent) for agent in active}


def as_number(value: Any, field: str) -> float:
    try:
        return float(value.item() if hasattr(value, "item") else value)
    except TypeError, ValueError, RuntimeError:
        raise SpaceMismatch(f"{field} is {value!r:.60}, which is not one number") from None


def flat_state(state: Any) -> np.ndarray:
    try:
        return as_array(state, np.float32).ravel()
    except TypeError, ValueError:
        raise SpaceMismatch("state() is not an array of numbers") from None
