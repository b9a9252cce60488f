"""`listing`: what there is to train. It imports no JAX, so that it answers at once."""

from typing import Any

from coterie.config import recipes
from coterie.config.curricula import CURRICULA
from coterie.config.presets import PRESETS, Preset
from coterie.envs import registry


def listing() -> dict[str, Any]:
    """The built-in environments, algorithms and curricula."""
    return {
        "environments": {
            name: {"description": text, **_defaults(name)}
            for name, text in registry.DESCRIPTIONS.items()
        },
        "algorithms": {
            name: {"description": preset.description, "learner": preset.learner}
            for name, preset in PRESETS.items()
        },
        "curricula": list(CURRICULA),
    }


def _defaults(environment: str) -> dict[str, Any]:
    preset = Preset.named(algo := recipes.default_algorithm(environment))
    tables = recipes.for_preset(environment, "tuned", preset, str(preset.learner))
    return {"algo": algo, "steps": [table["steps"] for table in tables if "steps" in table][-1]}
