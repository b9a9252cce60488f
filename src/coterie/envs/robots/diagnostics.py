"""MuJoCo's warnings: keeping them off the terminal, and reading those that must stop a run."""

from typing import Any

import mujoco

ARENA_WARNINGS = (mujoco.mjtWarning.mjWARN_CONTACTFULL, mujoco.mjtWarning.mjWARN_CNSTRFULL)


class Silence:
    """Inside this, MuJoCo writes nothing to the terminal or to MUJOCO_LOG.TXT."""

    def __init__(self) -> None:
        self._silent = mujoco.MjLogConfig.get()
        self._silent.logto_console = self._silent.logto_file = False

    def __enter__(self) -> None:
        self._usual = mujoco.MjLogConfig.get()
        self._silent.set()

    def __exit__(self, *_: object) -> None:
        self._usual.set()


def arena_problem(warnings: Any, error: str = "") -> str | None:
    """What to tell the user if one simulation has run out of memory.

    `warnings` has the last info and the count of each kind, and `error` is any that it raised.
    """
    reasons = [error.strip()] if "memory" in error else []
    for kind in ARENA_WARNINGS:
        info, count = warnings[kind.value]
        if count:
            reasons.append(f"{kind.name}: {mujoco.mju_warningText(kind.value, int(info))}")
    if not reasons:
        return None
    return (
        'The robot\'s arena memory is too small. Raise or remove <size memory="..."/> in its MJCF. '
        f"MuJoCo says: {' '.join(reasons)}"
    )
