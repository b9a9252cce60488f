"""From a user's factory to a `ParallelEnv`."""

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

from coterie.envs.vector.isolation import without_mujoco_warnings
from coterie.errors import InputError

Factory = Callable[..., Any]
CHECK_WRAPPERS = (OrderEnforcingWrapper, ClipOutOfBoundsWrapper, AssertOutOfBoundsWrapper)


def as_parallel(env: Any) -> Any:
    if isinstance(env, AECEnv):
        try:
            env = aec_to_parallel(env)
        except (AssertionError, AttributeError):  # how PettingZoo says that it cannot
            raise InputError(
                f"{type(env.unwrapped).__name__} is turn-based, and PettingZoo cannot convert it "
                "to a ParallelEnv. If its world changes only once every agent has acted, set "
                "metadata['is_parallelizable'] = True."
            ) from None
    if not isinstance(env, ParallelEnv):
        made = "None" if env is None else f"an object of type {type(env).__name__}"
        raise InputError(
            f"The environment's function returned {made}. It must return a PettingZoo "
            "ParallelEnv, or an AECEnv that PettingZoo can convert."
        )
    if not len(getattr(env, "possible_agents", ())):
        raise InputError(
            "The environment has no possible_agents. List there every agent that can ever appear."
        )
    return _without_check_wrappers(env)


def _without_check_wrappers(env: Any) -> Any:
    """Remove PettingZoo's checks on its caller, which can cost more than the environment does.

    We keep to the order of calls and to the action spaces. Any other wrapper might not, so the
    checks beneath one stay.
    """
    while type(env) is aec_to_parallel_wrapper and type(env.aec_env) in CHECK_WRAPPERS:
        env.aec_env = env.aec_env.env
    return env


@without_mujoco_warnings()
def make_env(factory: Factory, *, render: bool = False) -> Any:
    """One more copy, which with `render` draws into arrays and opens no window."""
    if not render:
        return as_parallel(factory())
    try:
        return as_parallel(factory(render_mode="rgb_array"))
    except TypeError as error:
        if "render_mode" not in str(error):
            raise
    env = as_parallel(factory())
    with suppress(AttributeError):  # most environments only read the mode when they draw
        env.unwrapped.render_mode = "rgb_array"
    return env
