"""From a user's factory to a `StandardEnv`."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils.conversions import aec_to_parallel, aec_to_parallel_wrapper
from pettingzoo.utils.wrappers import (
    AssertOutOfBoundsWrapper,
    ClipOutOfBoundsWrapper,
    OrderEnforcingWrapper,
)

from coterie.envs.adapters.pettingzoo.conventions import StandardEnv
from coterie.envs.adapters.pettingzoo.gymnasium_agents import GymnasiumAgents
from coterie.envs.adapters.pettingzoo.turn_based import TurnBasedEnv
from coterie.envs.vector.isolation import without_mujoco_warnings
from coterie.errors import InputError

Factory = Callable[..., Any]
CHECK_WRAPPERS = (OrderEnforcingWrapper, ClipOutOfBoundsWrapper, AssertOutOfBoundsWrapper)


def as_standard(env: Any) -> StandardEnv:
    if not (hasattr(env, "reset") and hasattr(env, "step")):
        made = "None" if env is None else f"an object of type {type(env).__name__}"
        raise InputError(
            f"The environment's function returned {made}. It must return an environment of "
            "PettingZoo, Gymnasium, JaxMARL or VMAS, or a coterie.World."
        )
    if isinstance(env, AECEnv):
        at_once = getattr(env, "metadata", {}).get("is_parallelizable")
        env = aec_to_parallel(env) if at_once else TurnBasedEnv(env)
    elif not _names_its_agents(env):
        env = GymnasiumAgents(env)
    return StandardEnv(_without_check_wrappers(env))


def _names_its_agents(env: Any) -> bool:
    by_agent = callable(getattr(env, "action_space", None)) or hasattr(env, "action_spaces")
    return isinstance(env, ParallelEnv) or by_agent or hasattr(env, "possible_agents")


def _without_check_wrappers(env: Any) -> Any:
    """Remove PettingZoo's checks on its caller, which can cost more than the environment does.

    We keep to the order of calls and to the action spaces. Any other wrapper might not, so the
    checks beneath one stay.
    """
    while type(env) is aec_to_parallel_wrapper and type(env.aec_env) in CHECK_WRAPPERS:
        env.aec_env = env.aec_env.env
    return env


@without_mujoco_warnings()
def make_env(factory: Factory, *, render: bool = False) -> StandardEnv:
    """One more copy, which with `render` draws into arrays and opens no window."""
    if not render:
        return as_standard(factory())
    try:
        return as_standard(factory(render_mode="rgb_array"))
    except TypeError as error:
        if "render_mode" not in str(error):
            raise
    env = as_standard(factory())
    with suppress(AttributeError):  # most environments only read the mode when they draw
        env.unwrapped.render_mode = "rgb_array"
    return env
