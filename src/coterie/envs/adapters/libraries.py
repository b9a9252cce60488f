"""Other libraries' environments by name, as in `gym/Pendulum-v1`. The libraries are optional."""

import contextlib
import pkgutil
from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from coterie.errors import InputError, unknown

VMAS_STEPS = 100  # its scenarios have no time limit of their own
SMAX_OPTIONS = {"see_enemy_actions": True, "walls_cause_death": True, "attack_mode": "closest"}


def is_library_name(name: str) -> bool:
    """A user's file in a folder with such a name is not."""
    library, slash, rest = name.strip().partition("/")
    return bool(slash) and library.lower() in LIBRARIES and ".py:" not in rest


def canonical(name: str) -> str:
    library, _, rest = name.strip().partition("/")
    return f"{library.lower()}/{rest}"


def factory(name: str) -> Callable[..., Any]:
    """The function that makes it, whose keywords are the `env.` settings."""
    library, _, rest = canonical(name).partition("/")
    _require(module_of(name), name)
    return partial(LIBRARIES[library], rest)


def module_of(name: str) -> str:
    """The module that holds the environment."""
    library, _, rest = canonical(name).partition("/")
    if library == "gym":
        return rest.partition(":")[0] if ":" in rest else "gymnasium"
    return library


def gym(name: str, /, **options: Any) -> Any:
    """Gymnasium's checker is left out, since it takes a team's rewards for a fault."""
    import gymnasium

    try:
        with _refusing_keywords(name):
            return gymnasium.make(name, **{"disable_env_checker": True, **options})
    except gymnasium.error.Error as error:
        raise InputError(f"Gymnasium cannot make '{name}': {error}") from None


def jaxmarl(name: str, /, **options: Any) -> Any:
    library, (family, _, variant) = _require("jaxmarl", name), name.partition("/")
    if variant and family.lower() == "smax":
        maps = import_module("jaxmarl.environments.smax.smax_env").MAP_NAME_TO_SCENARIO
        name = "HeuristicEnemySMAX"
        options = SMAX_OPTIONS | options | {"scenario": _choose("SMAX map", variant, maps)}
    elif variant and family.lower() == "overcooked":
        layouts = library.environments.overcooked_layouts
        name, options = "overcooked", options | {"layout": _choose("layout", variant, layouts)}
    names = {each: each for each in library.registered_envs}
    with _refusing_keywords(name):
        return library.make(_choose("JaxMARL environment", name, names), **options)


def vmas(name: str, /, *, num_envs: int, **options: Any) -> Any:
    library = _require("vmas", name)
    folders = [str(path) for path in Path(library.__path__[0], "scenarios").glob("**/")]
    names = {module.name: module.name for module in pkgutil.iter_modules(folders)}
    options = {"max_steps": VMAS_STEPS, "seed": 0, **options}
    return library.make_env(_choose("VMAS scenario", name, names), num_envs, **options)


LIBRARIES: dict[str, Callable[..., Any]] = {"gym": gym, "jaxmarl": jaxmarl, "vmas": vmas}


def _require(module: str, name: str) -> ModuleType:
    if not find_spec(package := module.partition(".")[0]):
        raise InputError(f"{name} needs {package}. Install it with: pip install {package}")
    return import_module(module)


def _choose(what: str, name: str, options: Any) -> Any:
    by_lower_case = {key.lower(): key for key in options}
    if name.lower() not in by_lower_case:
        raise unknown(what, name, options)
    return options[by_lower_case[name.lower()]]


@contextlib.contextmanager
def _refusing_keywords(name: str) -> Any:
    try:
        yield
    except TypeError as error:
        # `watch` offers a render_mode, and does without if it is not taken.
        if "unexpected keyword argument" not in str(error) or "render_mode'" in str(error):
            raise
        raise InputError(f"An env. setting does not fit '{name}': {error}") from None
