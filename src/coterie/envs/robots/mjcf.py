"""From an MJCF file, or its text, to a MuJoCo model."""

from pathlib import Path

import mujoco

from coterie.envs.robots.diagnostics import Silence, arena_problem
from coterie.errors import InputError


def resolve_mjcf(mjcf: str | Path) -> str | Path:
    """XML text as it is, and a file's name as an absolute path."""
    if isinstance(mjcf, str) and mjcf.lstrip().startswith("<"):
        return mjcf
    path = Path(mjcf).expanduser().resolve()
    if not path.is_file():
        raise InputError(f"There is no MJCF file at {path}.")
    return path


def parse_mjcf(source: str | Path) -> mujoco.MjSpec:
    if isinstance(source, Path):
        return mujoco.MjSpec.from_file(str(source))
    return mujoco.MjSpec.from_string(source)


def load_model(source: str | Path) -> mujoco.MjModel:
    where = source if isinstance(source, Path) else "the MJCF text"
    try:
        with Silence():
            model = compile_model(parse_mjcf(source))
            mujoco.mj_forward(model, data := mujoco.MjData(model))
    except (ValueError, mujoco.FatalError) as error:
        raise InputError(f"MuJoCo cannot load {where}: {str(error).strip()}") from None
    if problem := arena_problem([(each.lastinfo, each.number) for each in data.warning]):
        raise InputError(problem)
    return model


def compile_model(spec: mujoco.MjSpec) -> mujoco.MjModel:
    # HalfCheetah sets its total mass by an attribute that the compiler warns about.
    total_mass, spec.compiler.settotalmass = spec.compiler.settotalmass, -1
    model = spec.compile()
    if total_mass > 0:
        mujoco.mj_setTotalmass(model, total_mass)
        mujoco.mj_setConst(model, mujoco.MjData(model))
    return model
