"""From a user's factory to a `ParallelEnv`."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from farama_notifications import notifications
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils.conversions import aec_to_parallel

from coterie.errors import InputError

Factory = Callable[..., Any]


def hush() -> None:
    """Keep pygame and gymnasium-robotics from announcing themselves. Call before importing them."""
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "hide")
    notifications.pop("gymnasium_robotics", None)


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
    return env


@contextmanager
def _without_mujoco_warnings() -> Iterator[None]:
    """MuJoCo would repeat for every copy what it said of the first, and log it to a file."""
    mujoco = sys.modules.get("mujoco")
    if mujoco is None:
        yield
        return
    handler = mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(lambda _: None)
    try:
        yield
    finally:
        mujoco.set_mju_user_warning(handler)


@_without_mujoco_warnings()
def make(factory: Factory, *, render: bool = False) -> Any:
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
