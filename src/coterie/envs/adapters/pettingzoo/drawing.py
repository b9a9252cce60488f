"""Pictures from an environment's own `render`."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import numpy as np

from coterie.envs.graphics import open_context
from coterie.errors import InputError, RunError


def draw(env: Any) -> np.ndarray:
    frame: np.ndarray = np.empty(0)
    with _offscreen_mujoco(), suppress(NotImplementedError):
        frame = np.asarray(env.render())
    if frame.ndim != 3 or frame.shape[2] not in (3, 4):
        raise InputError(
            "The environment drew no picture. Let its function take render_mode, and have "
            "render() return a (height, width, 3) array when that is 'rgb_array'."
        )
    return frame[..., :3].astype(np.uint8)


@contextmanager
def _offscreen_mujoco() -> Iterator[None]:
    """Gymnasium's robots try to open a window, even without a display, unless told otherwise."""
    settled = any(map(os.environ.get, ("MUJOCO_GL", "DISPLAY", "WAYLAND_DISPLAY")))
    if settled or sys.platform != "linux" or "mujoco" not in sys.modules or not _backend():
        yield
        return
    os.environ["MUJOCO_GL"] = _backend()
    try:
        yield
    finally:
        del os.environ["MUJOCO_GL"]


@cache
def _backend() -> str:
    """Empty if none works, which is no matter to an environment that draws in another way."""
    try:
        backend, context = open_context(1, 1)
    except RunError:
        return ""
    context.free()
    return backend
