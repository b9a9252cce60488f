"""Reading what a `ParallelEnv` returns, with the liberties that real ones take."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from coterie.errors import InputError
from coterie.spec.observations import MASK_KEY
from coterie.spec.spaces import SpaceMismatch


class Report(NamedTuple):
    """What a reset or a step returned. The environment may reuse all of it in its next call."""

    observations: Mapping[Any, Any]
    rewards: Mapping[Any, Any]
    terminations: Mapping[Any, Any]
    truncations: Mapping[Any, Any]
    infos: Mapping[Any, Any]

    @classmethod
    def of_reset(cls, result: Any) -> "Report":
        observations, infos = _dicts(result, "reset", ("observations", "infos"))
        return cls(observations, {}, {}, {}, infos)

    @classmethod
    def of_step(cls, result: Any) -> "Report":
        return cls(*_dicts(result, "step", cls._fields))

    def playing(self, env: Any) -> list[Any]:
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
        """Where the agent's action mask travels, and the mask; or None twice."""
        observation = self.observations.get(agent)
        if isinstance(observation, dict) and MASK_KEY in observation:
            return "observation", observation[MASK_KEY]
        mask = self.info(agent).get(MASK_KEY)
        return (None, None) if mask is None else ("info", mask)

    def figure(self, name: str) -> float | None:
        """A number in the infos: the team's own entry, or the mean over those who report it."""
        values = [self.info(key).get(name) for key in self.infos]
        if name in self.infos:
            values = [self.infos[name]]
        field = f"infos[{name!r}]"
        numbers = [number(value, field) for value in values if value is not None]
        numbers = [value for value in numbers if np.isfinite(value)]
        return sum(numbers) / len(numbers) if numbers else None

    def figure_names(self) -> set[str]:
        tables = [self.infos, *map(self.info, self.infos)]
        numeric = int | float | np.number | np.bool_
        return {str(k) for table in tables for k, v in table.items() if isinstance(v, numeric)}


def number(value: Any, field: str) -> float:
    try:
        return float(value.item() if isinstance(value, np.ndarray) else value)
    except (TypeError, ValueError):
        raise SpaceMismatch(f"{field} is {value!r:.60}, which is not one number") from None


def flat_state(state: Any) -> np.ndarray:
    try:
        return np.asarray(state, np.float32).ravel()
    except (TypeError, ValueError):
        raise SpaceMismatch("state() is not an array of numbers") from None


def _dicts(result: Any, method: str, names: tuple[str, ...]) -> Any:
    if not isinstance(result, tuple | list) or len(result) != len(names):
        raise InputError(f"The environment's {method}() must return ({', '.join(names)}).")
    for name, value in zip(names, result, strict=True):
        if type(value) is not dict and not isinstance(value, Mapping):
            raise InputError(
                f"The environment's {method}() returned {name} of type {type(value).__name__}. "
                "It must be a dict with an entry for each agent."
            )
    return result
