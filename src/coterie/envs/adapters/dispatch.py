"""Choosing the adapter for whatever a user's factory makes."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from gymnasium.vector import VectorEnv

from coterie.envs.adapters.batch import BatchEnvironment, Simulator
from coterie.envs.adapters.gymnasium_vector import GymnasiumSimulator
from coterie.envs.adapters.pettingzoo import PettingZooEnvironment
from coterie.envs.base import Environment
from coterie.envs.vector.isolation import keeping_streams, running_user_code
from coterie.spec import EnvSpec


def adapt(
    factory: Callable[..., Any],
    sized: bool,
    infos: Sequence[str],
    workers: int,
    like: EnvSpec | None,
) -> Environment:
    """A factory that is `sized` takes `num_envs`."""

    def make(copies: int, render: bool = False) -> Any:
        draws = render and "render_mode" in inspect.signature(factory).parameters
        keywords = {"num_envs": copies} if sized else {}
        return factory(**keywords, **({"render_mode": "rgb_array"} if draws else {}))

    with running_user_code(), keeping_streams():
        first = make(2)
    if isinstance(first, Environment):
        return first
    if _comes_from("jaxmarl", first):
        from coterie.envs.adapters.jaxmarl import JaxMarlWorld

        return JaxMarlWorld(first)
    if simulator := _simulator_class(first):
        return BatchEnvironment(lambda *how: simulator(make(*how)), simulator(first), infos)
    others = workers - 1 if workers else None
    return PettingZooEnvironment(factory, first, infos=infos, workers=others, like=like)


def _simulator_class(env: Any) -> Callable[[Any], Simulator] | None:
    if _comes_from("vmas", env) and hasattr(env, "vmas_random_state"):
        from coterie.envs.adapters.vmas import VmasSimulator

        return VmasSimulator
    is_batch = isinstance(env, VectorEnv) or hasattr(env, "single_action_space")
    return GymnasiumSimulator if is_batch else None


def _comes_from(package: str, env: Any) -> bool:
    return any(base.__module__.partition(".")[0] == package for base in type(env).__mro__)
