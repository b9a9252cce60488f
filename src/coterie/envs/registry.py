"""Every environment by name, and users' own by reference. Nothing is imported until it is made."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib import import_module
from typing import Any

from coterie._internal import plugins
from coterie._internal.fingerprints import Fingerprint
from coterie.envs.adapters import libraries
from coterie.envs.base import Environment
from coterie.envs.vector.isolation import hide_banners, keeping_streams
from coterie.errors import InputError, unknown
from coterie.spec import EnvSpec

Source = str | Callable[..., Any] | Environment
"""A name, a `file.py:function` or `module:function`, a factory, or a world or robot."""

BATCH_SIZE = "num_envs"  # the parameter by which a factory offers to make a batch of copies

WORLDS = {
    "speaker-listener": ("particle.talking", "SpeakerListener"),
    "reference": ("particle.talking", "Reference"),
    "spread": ("particle.spread", "Spread"),
    "predator-prey": ("particle.predator_prey", "PredatorPrey"),
    "reference-3d": ("arena.world", "Reference3D"),
    "traffic-junction": ("junction.world", "TrafficJunction"),
}

DESCRIPTIONS = {
    "speaker-listener": "one agent names a landmark, and the other goes there",
    "reference": "each agent knows only the other's goal, and must tell it",
    "spread": "cover all the landmarks without colliding",
    "predator-prey": "catch a scripted prey, each seeing only what is near",
    "reference-3d": "the reference game from a robot's camera",
    "traffic-junction": "blind cars cross a junction; try --set channel.symbols=256",
    "half-cheetah-2x3": "HalfCheetah: back leg, front leg",
    "half-cheetah-6x1": "HalfCheetah: an agent per joint",
    "hopper-3x1": "Hopper: an agent per joint",
    "walker-2x3": "Walker2d: an agent per leg",
    "ant-2x4": "Ant: left legs, right legs",
    "ant-2x4d": "Ant: the diagonal pairs of legs",
    "ant-4x2": "Ant: an agent per leg",
    "humanoid-9-8": "Humanoid: upper body, legs",
    "humanoid-standup-9-8": "HumanoidStandup: upper body, legs",
    "swimmer-2x1": "Swimmer: an agent per joint",
    "reacher-2x1": "Reacher: only the fingertip's agent sees the target",
    "coupled-half-cheetah": "two cheetahs joined by a tendon: an agent each",
}


def make(
    source: Source,
    options: Mapping[str, Any],
    *,
    infos: Sequence[str] = (),
    workers: int = 0,
    like: EnvSpec | None = None,
) -> Environment:
    """`like` is the spec of a policy that is to act in it, if there is one."""
    if isinstance(source, str):
        if source.startswith("<"):
            raise InputError(
                f"The environment {source} was made in Python and cannot be found by name. "
                "Give it again: env=make in Python, or --env file.py:make."
            )
        if _is_built_in(source):
            return _built_in(source, options)
        source = _load(source)
    if isinstance(source, Environment):
        if options:
            raise InputError(f"env.{next(iter(options))} cannot change an environment once made.")
        return _validated(source)
    if not callable(source):
        raise InputError(
            f"Expected a function that makes an environment, but got {type(source).__name__}. "
            "Training makes many copies, so give the function itself and do not call it."
        )
    _check_keywords(source, options)
    from coterie.envs.adapters.dispatch import adapt

    sized = BATCH_SIZE in _keywords(source)[0]
    return _validated(adapt(partial(source, **options), sized, infos, workers, like))


def name_of(source: Source) -> str:
    """What a run's config calls the environment: if possible, a name that `make` takes."""
    if isinstance(source, str):
        if libraries.is_library_name(source):
            return libraries.canonical(source)
        return source if source.startswith("<") else plugins.canonical(source)
    name = getattr(source, "__name__", type(source).__name__)
    return plugins.importable_name(source) or f"<{name.strip('<>')}>"


def fingerprint(source: Source) -> Fingerprint:
    """Of the code behind an environment that is not built in."""
    if isinstance(source, str) and libraries.is_library_name(source):
        source = f"{libraries.module_of(source)}:__name__"
    return plugins.fingerprint(source)


def applicable_options(source: Source, options: Mapping[str, Any]) -> dict[str, Any]:
    """Those of another environment's options that this one takes too."""
    if isinstance(source, str) and _is_built_in(source):
        fields = type(_built_in(source, {}).options).model_fields
        return {key: value for key, value in options.items() if key in fields}
    factory = _load(source) if isinstance(source, str) else source
    named, takes_any = _keywords(factory) if callable(factory) else ({}, False)
    return {key: value for key, value in options.items() if takes_any or key in named}


def _is_built_in(name: str) -> bool:
    return not (libraries.is_library_name(name) or plugins.is_reference(name))


def _load(name: str) -> Any:
    hide_banners()  # before the user's code imports anything that prints one
    with keeping_streams():
        return libraries.factory(name) if libraries.is_library_name(name) else plugins.load(name)


def _built_in(name: str, options: Mapping[str, Any]) -> Environment:
    name = name_of(name)
    if name not in DESCRIPTIONS:
        raise unknown("environment", name, DESCRIPTIONS)
    if name not in WORLDS:
        return import_module("coterie.envs.robots").make(name, options)
    module_name, world = WORLDS[name]
    module = import_module(f"coterie.envs.{module_name}")
    return getattr(module, world)(getattr(module, f"{world}Options").parse(options, "env."))


def _validated(environment: Any) -> Environment:
    if environment.kind != "world":
        return environment
    from coterie.envs.world_validation import validated  # it imports JAX

    return validated(environment)


def _keywords(factory: Callable[..., Any]) -> tuple[dict[str, inspect.Parameter], bool]:
    """A factory's named parameters, and whether it takes any others."""
    parameters = inspect.signature(factory).parameters.values()
    named = {p.name: p for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}
    return named, any(p.kind == p.VAR_KEYWORD for p in parameters)


def _check_keywords(factory: Callable[..., Any], options: Mapping[str, Any]) -> None:
    named, takes_any = _keywords(factory)
    if BATCH_SIZE in named.keys() & options.keys():
        raise InputError(f"env.{BATCH_SIZE} is Coterie's to give. Set run.envs instead.")
    for key in options:
        if key not in named and not takes_any:
            raise unknown("setting", f"env.{key}", (f"env.{name}" for name in named))
    for name, parameter in named.items():
        if parameter.default is parameter.empty and name not in {*options, BATCH_SIZE}:
            raise InputError(f"The environment needs '{name}'. Give it as env.{name}=VALUE.")
