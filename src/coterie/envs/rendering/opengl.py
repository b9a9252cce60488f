"""Finding an OpenGL context for MuJoCo, with or without a display."""

import importlib
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from typing import Any

from coterie.errors import RunError

BACKENDS = ("egl", "osmesa", "cgl", "glfw")


def open_context(width: int, height: int) -> tuple[str, Any]:
    """The backend that MUJOCO_GL names, or else the first that works, and a current context of it.

    MuJoCo picks its own as it is imported, and on Linux its default needs a display. The caller
    must `free` the context.
    """
    wanted = os.environ.get("MUJOCO_GL", "").strip().lower()
    defaults = {"linux": ["egl", "osmesa", "glfw"], "darwin": ["cgl", "glfw"]}
    failures = []
    for backend in [wanted] if wanted in BACKENDS else defaults.get(sys.platform, ["glfw"]):
        try:
            return backend, _open(backend, width, height)
        except Exception as error:  # each backend fails in ways of its own
            failures.append(f"{backend}: {error}")
    raise RunError(
        "Drawing a robot needs an OpenGL library, and none works here. On Debian or Ubuntu run "
        "`apt-get install libegl1 libgl1 libgl1-mesa-dri`; on Fedora, `dnf install mesa-libEGL "
        "mesa-libGL mesa-dri-drivers`.\nTried " + "; ".join(failures)
    )


@contextmanager
def offscreen_mujoco() -> Iterator[None]:
    """Gymnasium's robots try to open a window, even without a display, unless told otherwise."""
    configured = any(map(os.environ.get, ("MUJOCO_GL", "DISPLAY", "WAYLAND_DISPLAY")))
    if configured or sys.platform != "linux" or "mujoco" not in sys.modules or not _backend():
        yield
        return
    os.environ["MUJOCO_GL"] = _backend()
    try:
        yield
    finally:
        del os.environ["MUJOCO_GL"]


@contextmanager
def offscreen_pyglet() -> Iterator[None]:
    """So does pyglet, with which the foraging and warehouse tasks draw."""
    if sys.platform == "linux" and not os.environ.get("DISPLAY") and find_spec("pyglet"):
        importlib.import_module("pyglet").options["headless"] = True
    yield


@cache
def _backend() -> str:
    """The first backend that works, or "" if none does: the environment may not need one."""
    try:
        backend, context = open_context(1, 1)
    except RunError:
        return ""
    context.free()
    return backend


def _open(backend: str, width: int, height: int) -> Any:
    modules, platform = set(sys.modules), os.environ.get("PYOPENGL_PLATFORM")
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("error", module="glfw")  # it only warns that it has failed
            base = importlib.import_module(f"mujoco.{backend}").GLContext
            # Its own destructor prints a traceback when it finds the context half made.
            context = type("Context", (base,), {"__del__": lambda _: None})(width, height)
            context.make_current()
    except Exception:
        # PyOpenGL binds to one platform as it is imported: undo that for the next backend.
        for name in set(sys.modules) - modules:
            if name.startswith(("OpenGL", f"mujoco.{backend}")):
                del sys.modules[name]
        if platform is None:
            os.environ.pop("PYOPENGL_PLATFORM", None)
        raise
    return context
