"""`check`: whether an environment can be trained, and with which algorithms."""

from collections.abc import Mapping
from typing import Any

from coterie.config.compatibility import compatible_algorithms
from coterie.config.keys import flatten
from coterie.config.resolve import resolve
from coterie.envs import registry
from coterie.envs.base import NO_LIMIT
from coterie.envs.check import check_environment


def check(env: registry.Source, *, settings: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Step an environment briefly: its agents, spaces, speed, fitting algorithms and breaches."""
    brief = {"run.max_episode_steps": NO_LIMIT}  # finding the default limit may take a while
    config, environment = resolve(env, brief, flatten(settings or {}))
    found = check_environment(environment, max_steps=config.run.max_episode_steps)
    algorithms = compatible_algorithms(environment.spec)
    return {
        **found,
        "algorithms": algorithms,
        "default": config.top.algo,
        "choices": config.choices * bool(config.reasons),
    }
