"""Every environment by name, and users' own by reference. Nothing is imported until it is made."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib import import_module
from typing import Any

from coterie._internal import plugins
from coterie.envs.base import Environment
from coterie.envs.vector.isolation import hide_banners
from coterie.errors import InputError, unknown

Source = str | Callable[..., Any] | Environment
"""A built-in name, a `file.py:function` or `module:function`, a factory, or a world or robot."""

WORLDS = {
    "speaker-listener": ("particle.talking", "SpeakerListener"),
    "reference": ("particle.talking", "Reference"),
    "spread": ("particle.spread", "Spread"),
    "predator-prey": ("particle.predator_prey", "PredatorPrey"),
    "reference-3d": ("arena.world", "Reference3D"),
}

DESCRIPTIONS = {
    "speaker-listener": "one agent names a landmark, and the other goes there",
    "reference": "each agent knows only the other's goal, and must tell it",
    "spread": "cover all the landmarks without colliding",
    "predator-prey": "catch a scripted prey, each seeing only what is near",
    "reference-3d": "the reference game from a robot's camera",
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
    source: Source, options: Mapping[str, Any], *, infos: Sequence[str] = (), workers: int = 0
) -> Environment:
    """`infos` and `workers` concern PettingZoo environments only."""
    if isinstance(source, str):
        if source.startswith("<"):
            raise InputError(
                f"The environment {source} was made in Python and cannot be found by name. "
                "Give it again: env=make in Python, or --env file.py:make."
            )
        if not plugins.is_reference(source):
            return _built_in(source, options)
        hide_banners()  # before the user's code imports anything that prints one
        source = plugins.load(source)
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
    factory = partial(source, **options)
    if isinstance(first := factory(), Environment):
        return _validated(first)
    from coterie.envs.adapters.pettingzoo import PettingZooEnvironment

    return PettingZooEnvironment(
        factory, first, infos=infos, workers=workers - 1 if workers else None
    )


def name_of(source: Source) -> str:
    """What a run's config calls the environment: if possible, a name that `make` takes."""
    if isinstance(source, str):
        return source if source.startswith("<") else plugins.canonical(source)
    name = getattr(source, "__name__", type(source).__name__)
    return plugins.importable_name(source) or f"<{name.strip('<>')}>"


def applicable_options(source: Source, options: Mapping[str, Any]) -> dict[str, Any]:
    """Those of another environment's options that this one takes too."""
    if isinstance(source, str) and not plugins.is_reference(source):
        fields = type(_built_in(source, {}).options).model_fields
        return {key: value for key, value in options.items() if key in fields}
    factory = plugins.load(source) if isinstance(source, str) else source
    named, takes_any = _keywords(factory) if callable(factory) else ({}, False)
    return {key: value for key, value in options.items() if takes_any or key in named}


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
    for key in options:
        if key not in named and not takes_any:
            raise unknown("setting", f"env.{key}", (f"env.{name}" for name in named))
    for name, parameter in named.items():
        if parameter.default is parameter.empty and name not in options:
            raise InputError(f"The environment needs '{name}'. Give it as env.{name}=VALUE.")
