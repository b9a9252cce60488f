"""What there is to train, and whether an environment is fit for it: `listing` and `check`."""

from collections.abc import Mapping
from typing import Any

from coterie.config import recipes
from coterie.config.curricula import CURRICULA
from coterie.config.presets import PRESETS, Preset
from coterie.config.resolve import fitting, resolve
from coterie.envs import registry


def listing() -> dict[str, Any]:
    """The built-in environments, algorithms and curricula."""

    def steps(name: str) -> int:
        layers = recipes.layers(name, "tuned", Preset.named(recipes.default_algorithm(name)))
        return [layer["steps"] for layer in layers if "steps" in layer][-1]

    return {
        "environments": {
            name: {
                "description": text,
                "algo": recipes.default_algorithm(name),
                "steps": steps(name),
            }
            for name, text in registry.DESCRIPTIONS.items()
        },
        "algorithms": {
            name: {"description": preset.description, "learner": preset.learner}
            for name, preset in PRESETS.items()
        },
        "curricula": list(CURRICULA),
    }


def check(env: registry.Source, *, settings: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Step an environment briefly: its agents, spaces, speed, fitting algorithms and breaches."""
    from coterie._internal.compilation import repairing_cache
    from coterie.envs.check import survey

    config, environment = resolve(env, {}, recipes.flatten(settings or {}))
    with repairing_cache():
        found = survey(environment, max_steps=config.run.max_episode_steps)
    return {**found, "algorithms": fitting(environment.spec), "default": config.top.algo}
